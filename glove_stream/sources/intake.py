"""Which files have been dealt with, and taking in those that have not."""

import logging
import os
import time
from collections import deque
from collections.abc import Iterable
from itertools import filterfalse, islice
from typing import NamedTuple

from glove_stream.config import Config
from glove_stream.counts.batch import Batch
from glove_stream.errors import GloveStreamError, UnreadableInputError, describe
from glove_stream.machine.workers import Workers
from glove_stream.sources import likeness
from glove_stream.sources.ahead import ReadAhead
from glove_stream.sources.bundle import BUNDLE_FILES, take_bundle
from glove_stream.sources.folder import Signature, list_files, look_at, signature_of
from glove_stream.sources.forgetting import discard
from glove_stream.sources.identity import Identifier, Verdict, replaced_by
from glove_stream.sources.ledger import Ledger, Sighting
from glove_stream.sources.reading import Reading
from glove_stream.sources.source import Source
from glove_stream.sources.survey import Survey
from glove_stream.sources.sweep import Sweep
from glove_stream.storage.database import Database
from glove_stream.storage.header import Header
from glove_stream.text.decoding import TextFile
from glove_stream.text.recipes import Recipes
from glove_stream.text.tokens.splitter import Splitter

log = logging.getLogger(__name__)

_RETRY_SECONDS = 600
_FILES_AHEAD = 256


class Rejection(NamedTuple):
    signature: Signature | None
    reason: str
    retry_at: float


class Intake:
    def __init__(
        self, config: Config, database: Database, header: Header, workers: Workers
    ) -> None:
        self._root, self._recipes = config.input_dir, Recipes(config.input)
        self._database, self._header = database, header
        self.splitter = Splitter(header.tokenizer, header.weighting == "flat", workers.map_ahead)
        self._ahead = ReadAhead(self._root, self._recipes)
        self.queue: deque[str] = deque()
        """The files that this cycle has yet to read. The first may be partly counted."""
        self._queued = self._left_by_bundle = 0
        self._file: TextFile | None = None
        self._reading: Reading | None = None
        self._rejected: dict[str, Rejection] = {}
        """Not stored: each start tries these again, as a setting may have changed."""
        self._unreadable_folders: dict[str, str] = {}
        self.reload()

    def reload(self) -> None:
        """After a change to the ledger from outside. A partly counted file is identified anew."""
        self.close()
        with self._database.reading() as txn:
            self._read = Ledger(txn, self._header).sightings()
        self.sweep = Sweep()
        self.is_scan_due = True

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = self._reading = None

    @property
    def rejections(self) -> dict[str, str]:
        files = {name: rejection.reason for name, rejection in self._rejected.items()}
        return files | self._unreadable_folders

    @property
    def unread(self) -> list[str]:
        return list({*self.queue, *self._rejected})

    @property
    def share_done(self) -> float:
        """Of this cycle's files."""
        source = self._reading.source if self._reading else None
        within = source.cursor.offset / source.length if source else 0
        return 1 - (len(self.queue) - within) / self._queued if self.queue else 0.0

    @property
    def has_usable_file(self) -> bool:
        return bool(self._read.keys() - self._rejected.keys())

    @property
    def held_sources(self) -> set[int | None]:
        return {sighting.source for sighting in self._read.values()}

    def is_pending(self, name: str, signature: Signature) -> bool:
        if self._recipes.ignores(name):
            return False
        if rejection := self._rejected.get(name):
            return rejection.signature != signature or time.monotonic() > rejection.retry_at
        return name not in self._read or self._read[name].signature != signature

    def dismiss(self, name: str) -> None:
        """A file that is gone is no longer a rejected one."""
        self._rejected.pop(name, None)

    def scan(self) -> set[str]:
        """Look through the whole input folder and return the files that need reading."""
        files, unreadable = list_files(self._root, self._recipes.ignores)
        self.is_scan_due = False
        for name in unreadable.keys() - self._unreadable_folders.keys():
            log.warning("%s: %s", self._root / name, unreadable[name])
        self._unreadable_folders = unreadable
        for name in self._rejected.keys() - files:
            self.dismiss(name)
        if "." not in unreadable and (gone := self._read.keys() - files):
            with self._database.writing() as txn:
                for name in gone:
                    Ledger(txn, self._header).remove_sighting(os.fsencode(name))
                    del self._read[name]
        pending, root = set(self._unknown(files)), str(self._root)
        for name in files - pending:
            if (signature := look_at(root, name)) and self.is_pending(name, signature):
                pending.add(name)
        if self._header.expiry.first_day and not unreadable:
            with self._database.reading() as txn:
                self.sweep.plan(Ledger(txn, self._header), self.held_sources, pending.copy())
        return pending

    def enqueue(self, names: Iterable[str]) -> None:
        self.queue += sorted(set(filterfalse(self._recipes.ignores, names)).difference(self.queue))
        self._queued = len(self.queue)

    def read(self, batch: Batch) -> int:
        """Fill a batch from the queue. Returns how many files were read to their end."""
        if self._header.expiry.first_day and not self._read:
            self.is_scan_due = True  # a sweep waits for a scan that finds some file
        ledger, files = Ledger(batch.txn, self._header), 0
        identifier = Identifier(self._root, self.splitter, batch, ledger)
        while self.queue and not batch.is_full:
            batch.store.workers.report("reading", self.share_done)
            if not self._left_by_bundle:
                files += self._bundle(batch, ledger)
                continue
            name = self.queue[0]
            try:
                if not self._take(name, batch, ledger, identifier):
                    break
                files += 1
            except Exception as error:
                if isinstance(error, GloveStreamError) != isinstance(error, UnreadableInputError):
                    raise  # the store's fault or a setting's, not the file's
                if self._reading:
                    self._reading.abandon(ledger)
                self._reject(name, error)
            self.close()
            self._ahead.drop([name])
            self.sweep.note_read([self.queue.popleft()])
            self._left_by_bundle -= 1
        return files

    def _bundle(self, batch: Batch, ledger: Ledger) -> int:
        """Take what can be taken together from the front of the queue, and leave the rest there."""
        names = [self.queue.popleft() for _ in range(min(BUNDLE_FILES, len(self.queue)))]
        recipes = {name: self._recipes.of(name) for name in self._unknown(names)}
        taken = take_bundle(str(self._root), recipes, self.splitter, batch, ledger)
        self._read |= taken
        self._ahead.drop(taken)
        self.sweep.note_read(taken)
        self.queue.extendleft(name for name in reversed(names) if name not in taken)
        self._left_by_bundle = len(names) - len(taken)
        return len(taken)

    def _unknown(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name not in self._read and name not in self._rejected]

    def _take(self, name: str, batch: Batch, ledger: Ledger, identifier: Identifier) -> bool:
        """False if the batch filled before the file's end."""
        file = self._file or self._begin(name, batch, ledger, identifier)
        sighting = Sighting(os.fsencode(name), signature_of(file.status), None)
        if reading := self._reading:
            sighting.source, sighting.length = reading.source.id, reading.survey.length
            if not reading.go_on(batch, ledger):
                # So that `forget` finds this text by its path, and yet a start reads on.
                sighting.signature = Signature(0, 0, 0, 0)
                ledger.put_sightings([sighting])
                return False
            self._take_out(ledger.source(reading.source.replaces), name, batch, ledger)
            reading.source.replaces = None
            ledger.put(reading.source)
        ledger.put_sightings([sighting])
        self._read[name] = sighting
        self._rejected.pop(name, None)
        return True

    def _begin(self, name: str, batch: Batch, ledger: Ledger, identifier: Identifier) -> TextFile:
        self._ahead.start(self._unknown(islice(self.queue, _FILES_AHEAD)), batch)
        recipe = self._recipes.of(name)
        self._file = TextFile(f"{self._root}/{name}", recipe.encoding, batch.store.workers.beat)
        if read := self._ahead.take(name, self._file, ledger):
            source = ledger.new_source(read.format, read.fingerprint)
            source.time = time.time()
            self._reading = Reading(read, Verdict(source, True, []), self.splitter, batch)
            return self._file
        sighting = self._read.get(name)
        previous = ledger.source(sighting.source) if sighting else None
        survey = Survey(name, self._file, recipe, previous, ledger)
        replaced = replaced_by(survey, sighting.length if sighting else None)
        if not survey.length:
            self._take_out(replaced, name, batch, ledger)
            return self._file
        verdict = identifier.identify(survey, replaced)
        if replaced:
            verdict.source.replaces = replaced.id
        if verdict.source.is_forgotten:
            _meet_forgotten(verdict.source, survey, ledger, identifier)
        self._reading = Reading(survey, verdict, self.splitter, batch)
        return self._file

    def _take_out(self, old: Source | None, name: str, batch: Batch, ledger: Ledger) -> None:
        """Discard a text that a rewrite has replaced. Other paths that hold it are read again."""
        if old is None or old.is_forgotten:
            return
        discard(old, batch, ledger)
        self._take_out(ledger.source(old.replaces), name, batch, ledger)
        for other in map(os.fsdecode, old.names):
            if other != name and other in self._read:
                del self._read[other]
                ledger.remove_sighting(os.fsencode(other))
                self.queue.append(other)
                self._queued += 1

    def _reject(self, name: str, error: Exception) -> None:
        signature = signature_of(self._file.status) if self._file else look_at(self._root, name)
        if signature is None:  # it has gone
            return
        reason = describe(error)
        if name not in self._rejected or self._rejected[name].reason != reason:
            log.warning("%s is set aside: %s", name, reason)
        # A failing mount or a permission can mend with no change to the file.
        may_mend = isinstance(error.__cause__, OSError) and error.__cause__.errno is not None
        retry_at = time.monotonic() + _RETRY_SECONDS if may_mend else float("inf")
        self._rejected[name] = Rejection(signature, reason, retry_at)


def _meet_forgotten(source: Source, survey: Survey, ledger: Ledger, identifier: Identifier) -> None:
    if survey.fingerprint.length < source.length:
        log.warning(
            '%s is the start of forgotten text and is not counted; "glove-stream forget --undo" '
            "lets it in",
            survey.name,
        )
    elif not (source.is_finished and ledger.checks(source.id) is not None):
        # It was forgotten before it had been read to its end, or under store format 1.
        ledger.put_checks(source.id, likeness.make_checks(identifier.words_in(survey, source)))
        source.fingerprint, source.is_finished = survey.fingerprint, True
