"""The queue of files to read: filling it from the input folder, and counting what it holds."""

import logging
import os
import time
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import filterfalse, islice
from typing import NamedTuple

from glove_stream.config import Config
from glove_stream.errors import GloveStreamError, UnreadableInputError, describe
from glove_stream.machine.tracking import Tracker
from glove_stream.machine.workers import Executor, Workers
from glove_stream.sources.change import Change
from glove_stream.sources.counting import Chunk, count
from glove_stream.sources.files.folder import list_files, look_at
from glove_stream.sources.files.missing import MissingFiles
from glove_stream.sources.files.pending import PendingFile, chunks_of_files
from glove_stream.sources.files.reading import CHARS_A_TOKEN, FileReader, is_small, read_options
from glove_stream.sources.identity.ledger import Ledger
from glove_stream.sources.identity.matching import Identifier
from glove_stream.sources.identity.recording import Recorder
from glove_stream.sources.identity.source import UNREAD, PathRecord, Source
from glove_stream.sources.legacy.adopting import adopt
from glove_stream.sources.legacy.raw_hashes import add_text_hashes
from glove_stream.storage.database import Database
from glove_stream.storage.header import Header
from glove_stream.text.cursor import Signature
from glove_stream.text.file_text import FileText
from glove_stream.text.rules import InputRules

log = logging.getLogger(__name__)

_RETRY_SECONDS = 600
_FILES_AHEAD = 256
_BYTES_TOGETHER = 1 << 17
"""Small files are counted together until they come to this."""


class Rejection(NamedTuple):
    signature: Signature | None
    reason: str
    retry_at: float


class Intake:
    def __init__(
        self, config: Config, database: Database, header: Header, workers: Workers, tracker: Tracker
    ) -> None:
        self._root, self._rules = config.input_dir, InputRules(config.input)
        self._state = header.sources
        self._workers, self._tracker = workers, tracker
        self.options = read_options(header, config, config.input)
        self._reader = FileReader(str(self._root), self.options, self._rules, tracker.beat)
        self._queue: deque[str] = deque()
        self._queued = 0
        self.has_scanned = False
        self._next: FileText | None = None
        """The first file of the queue, if it is read and waits for earlier ones to be counted."""
        self._pending: list[PendingFile] = []
        self._chunks: Iterator[Chunk] | None = None
        self._counts_singly = 0
        """How many more files to count one at a time, to find the one that caused an error."""
        self._rejected: dict[str, Rejection] = {}
        """The files that were set aside. Each start tries them again, under its settings."""
        self._unreadable_folders: dict[str, str] = {}
        self._missing = MissingFiles(self._root, self._rules, self._state)
        self._is_cycle_begun = False
        """Whether `enqueue` has been called since the last scan. Deletions wait for that too."""
        with database.reading() as txn:
            ledger = Ledger(txn, self._state)
            self._read = {os.fsdecode(each.name): _signature(each) for each in ledger.paths()}
            if "remove" in (config.input.on_delete, *(r.on_delete for r in config.input.rules)):
                names = (os.fsdecode(each.name) for each in ledger.paths(with_absent=True))
                # Those that were deleted under another setting go now.
                self._read = (
                    dict.fromkeys(filter(self._missing.is_mirrored, names), UNREAD) | self._read
                )

    @property
    def rejections(self) -> dict[str, str]:
        files = {name: rejection.reason for name, rejection in self._rejected.items()}
        return files | self._unreadable_folders

    @property
    def unread(self) -> list[str]:
        return list({*self._queue, *(file.name for file in self._pending), *self._rejected})

    @property
    def waiting(self) -> int:
        """The files that this cycle has yet to read or to finish."""
        return len(self._queue) + len(self._pending)

    @property
    def share_done(self) -> float:
        """The share of this cycle's files that is done."""
        within = self._pending[0].share_done if self._pending else 0
        return 1 - (self.waiting - within) / self._queued if self.waiting else 0.0

    @property
    def has_usable_file(self) -> bool:
        return bool(self._read.keys() - self._rejected.keys())

    @property
    def has_deletions(self) -> bool:
        return bool(self._deleted())

    def is_pending(self, name: str, signature: Signature) -> bool:
        if self._rules.ignores(name):
            return False
        if rejection := self._rejected.get(name):
            return rejection.signature != signature or time.monotonic() > rejection.retry_at
        return self._read.get(name) != signature

    def is_mirrored(self, name: str) -> bool:
        """Whether documents would go if this file had been deleted."""
        return name in self._read and self._missing.is_mirrored(name)

    def dismiss(self, name: str) -> None:
        """A file that is gone is no longer a rejected one."""
        self._rejected.pop(name, None)

    def scan(self, settle_seconds: float = 0.0) -> set[str]:
        """Look through the whole input folder and return the files that need reading.

        Under `input.on_delete`, a file's documents go once it has been missing for so long.
        """
        files, unreadable, *_ = scan = list_files(self._root, self._rules.ignores)
        self.has_scanned, self._is_cycle_begun = True, False
        for name in unreadable.keys() - self._unreadable_folders.keys():
            log.warning("%s: %s", self._root / name, unreadable[name])
        self._unreadable_folders = unreadable
        for name in self._rejected.keys() - files:
            self.dismiss(name)
        pending, root = set(self._unknown(files)), str(self._root)

        for name in files - pending:
            if (signature := look_at(root, name)) and self.is_pending(name, signature):
                pending.add(name)
        gone = set() if "." in unreadable else self._read.keys() - files
        self._missing.note_scan(scan, gone, pending, settle_seconds)
        return pending

    def enqueue(self, names: Iterable[str]) -> None:
        wanted, self._is_cycle_begun = set(filterfalse(self._rules.ignores, names)), True
        self._queue += sorted(wanted.difference(self._queue, (file.name for file in self._pending)))
        self._queued = max(self._queued, self.waiting) if self._pending else self.waiting

    def follow(self, ledger: Ledger) -> None:
        """Take note of a transaction's changes to the paths, and queue those that it wants read."""
        unread = []
        for raw, record in ledger.changed_paths.items():
            name = os.fsdecode(raw)
            if record is None:
                self._read.pop(name, None)
            else:
                self._read[name] = _signature(record)
                if record.signature == UNREAD and name not in self._rejected:
                    unread.append(name)
        if unread:
            self.enqueue(unread)

    def note_deletions(self, change: Change) -> None:
        """Call it in each transaction, after its reading."""
        self._missing.note_mount_points(change.state)
        for raw, record in change.ledger.changed_paths.items():
            if record is None or record.signature != UNREAD:
                self._missing.note_read(os.fsdecode(raw))
        for name in self._missing.let_go(change, self._deleted()):
            self._read.pop(name, None)

    def start_over(self) -> None:
        """Drop the work in progress before a command changes the ledger."""
        self._queue.extendleft(file.name for file in reversed(self._pending))
        self._pending, self._chunks, self._next = [], None, None

    def read(self, change: Change, executor: Executor) -> int:
        """Fill a batch from the queue. Returns how many files were read to their end."""
        files = self.waiting
        while self.waiting and not change.batch.is_full:
            if self._chunks is None:
                self._gather(change, executor)
                mapper = self._workers.map_ahead
                self._chunks = chunks_of_files(self._pending, change.batch, self.options, mapper)
            self._count_next(change, self._chunks)
        return files - self.waiting

    def _gather(self, change: Change, executor: Executor) -> None:
        """Identify the next file and, while they are small and plainly new, those after it."""
        size = 0
        while self._queue and size < _BYTES_TOGETHER:
            if len(self._pending) % _FILES_AHEAD == 0:
                self._tracker.report("reading", self.share_done)
            if self._queue[0] not in self._read and self._reader.needs_more(self._queue):
                ahead = self._unknown(islice(self._queue, _FILES_AHEAD))
                self._reader.start_ahead(ahead, executor, change.batch.capacity)
            try:
                if not self._identify(self._queue[0], change):
                    return
            except Exception as error:
                self._reject(self._queue[0], error)
            self._queue.popleft()
            self._next, self._counts_singly = None, max(0, self._counts_singly - 1)
            size += self._pending[-1].size if self._pending else 0
            if self._pending and (self._counts_singly or not self._pending[-1].is_small):
                return

    def _identify(self, name: str, change: Change) -> bool:
        """Identify a file. Returns False if it has to wait until the earlier files are counted."""
        raw = os.fsencode(name)
        record = change.ledger.path(raw)
        text = self._next = self._next or self._reader.read(
            name, record.form.length if record else 0
        )
        if self._pending and (record or not is_small(text)):
            return False
        older_copy = None
        if change.unlisted:
            older_copy, record = adopt(change, text, record), change.ledger.path(raw)
        identifier = Identifier(change, text, record, lambda source: self._has_left(source, change))
        recorder = Recorder(change, text, record)
        if known := older_copy or identifier.same_text():
            if known.source.lacks_text_hashes:
                add_text_hashes(change, text, *known)
            recorder.as_copy(known)
        elif identifier.parse(CHARS_A_TOKEN * change.batch.capacity) and self._pending:
            return False
        else:
            match = identifier.match()
            self._pending.append(PendingFile(text, match, *recorder.as_read(match)))
        self._rejected.pop(name, None)
        return True

    def _count_next(self, change: Change, chunks: Iterator[Chunk]) -> None:
        self._tracker.report("reading", self.share_done)
        try:
            chunk = next(chunks, None)
        except Exception as error:
            if len(self._pending) == 1:
                self._reject(self._pending.pop().name, error)
            self._counts_singly = len(self._pending) + 1
            self.start_over()
            return
        if chunk:
            count(change, chunk)
        for file in self._pending if chunk is None else self._pending[:1]:
            file.note_problems(change.ledger)
        if chunk is None:
            for file in self._pending:
                file.finish(change.ledger)
            self._pending, self._chunks = [], None

    def _unknown(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name not in self._read and name not in self._rejected]

    def _deleted(self) -> list[str]:
        may_go = self._is_cycle_begun and not self.waiting
        return self._missing.settled(self._rejected) if may_go else []

    def _has_left(self, source: Source, change: Change) -> bool:
        return not any(
            record.source == source.id
            and (found := look_at(self._root, os.fsdecode(record.name)))
            and record.signature in (found, UNREAD)
            for record in filter(None, map(change.ledger.path, source.names))
        )

    def _reject(self, name: str, error: Exception) -> None:
        if isinstance(error, GloveStreamError) and not isinstance(error, UnreadableInputError):
            raise error  # the store's fault or a setting's, not the file's
        signature = self._reader.signature_of(name)
        if signature is None:  # it has gone
            return
        reason = describe(error)
        if name not in self._rejected or self._rejected[name].reason != reason:
            log.warning("%s is set aside: %s", name, reason)
        # A failing mount or a permission can mend with no change to the file.
        may_mend = isinstance(error.__cause__, OSError) and error.__cause__.errno is not None
        retry_at = time.monotonic() + _RETRY_SECONDS if may_mend else float("inf")
        self._rejected[name] = Rejection(signature, reason, retry_at)


def _signature(record: PathRecord) -> Signature:
    return record.signature if record.is_listed else UNREAD
