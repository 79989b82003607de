"""The state of things, as the writer reports it and as anyone can check it."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from glove_stream.config import Config, check_fixed
from glove_stream.display import byte_size, printable, rough_time
from glove_stream.documents.table import Documents
from glove_stream.errors import GloveStreamError, SnapshotError
from glove_stream.machine.durable import PRIVATE, replacing, shared_mode
from glove_stream.pipeline.opening import find_store, open_for_reading
from glove_stream.pipeline.summary import CycleSummary
from glove_stream.service.lock import is_running
from glove_stream.snapshots.layout import DOCUMENTS, LATEST, read_manifest
from glove_stream.snapshots.versions import Versions
from glove_stream.sources.files.folder import list_files, look_at
from glove_stream.sources.identity.ledger import Ledger
from glove_stream.storage.database import SCRATCH_FOLDER, Database
from glove_stream.storage.header import read_header
from glove_stream.storage.indexes import counted_days
from glove_stream.storage.transaction import Transaction
from glove_stream.text.conditions import KEEPS_NOTHING
from glove_stream.text.dates import iso_span
from glove_stream.text.rules import InputRules

_PUBLIC_FILE = "status.json"
_PRIVATE_FILE = "status-private.json"
_WITHHELD = "the account that owns the store can see why"
_TROUBLED_SHOWN = 20
_SILENT_SECONDS = 600
_NEW_SPACE_ADVICE = '"glove-stream retrain --new-space" starts a space without them'


class Notice(msgspec.Struct):
    path: str
    reason: str


class SkippedRecord(msgspec.Struct):
    path: str
    line: int
    reason: str


class Disk(msgspec.Struct):
    store_bytes: int = 0
    store_reusable_bytes: int = 0
    scratch_bytes: int = 0
    checkpoint_bytes: int = 0
    snapshots_bytes: int = 0
    snapshots_kept: int = 0
    free_bytes: int | None = None
    written_bytes_per_day: int = 0
    """Bytes written to the state and the snapshots in the last 24 hours."""
    written_by_hour: dict[int, int] = {}


class Status(msgspec.Struct):
    running: bool = False
    is_service: bool = False
    """Whether the last `run` was the daemon, which should then still be running."""
    activity: str = "stopped"
    progress: float | None = None
    """The share of the activity that is done, where that is known."""
    seconds_left: int | None = None
    """The time that the activity has left, at its pace so far."""
    updated: float | None = None
    tokens: int = 0
    backlog_tokens: int = 0
    """The counted tokens whose pairs are still to be counted."""
    files: int = 0
    words_seen: int = 0
    vocabulary: int = 0
    rows: int = 0
    retired_rows: int = 0
    """The number of rows whose word has no text left."""
    turns_words_away: bool = False
    """Whether `counts.max_words` has left a word without a row."""
    dates: dict[str, str] | None = None
    """The first and the last day of the counted text."""
    expiry_waiting: str | None = None
    nonzeros: int = 0
    trainable_pairs: int | None = None
    """The nonzeros whose words have both been seen `counts.min_count` times."""
    pretrained: str | None = None
    """The name of the file that the space was started from."""
    fixed_settings: dict[str, object] = {}
    """The settings that the store was made with, which the config has to match."""
    documents: int | None = None
    """Those that `search` can find in `latest`. None unless it is searchable."""
    unfilled_documents: int = 0
    """Those counted before `searchable` or `label` was set, whose file could not be read again."""
    labels: dict[str, Any] | None = None
    pairs: dict[str, Any] | None = None
    """How well `latest` has learned these, as its manifest says."""
    ignored_corrections: int = 0
    """Records with a known key and another label, which `input.on_edit = "add"` left out."""
    passed_over: int = 0
    """The files and folders that `input.ignore` leaves out."""
    version: int | None = None
    newest_version: int | None = None
    space: str | None = None
    published: str | None = None
    held: str | None = None
    pending_files: int = 0
    waiting_since: float | None = None
    stale_seconds: float = 0.0
    """How long the oldest text that is in no snapshot has waited."""
    catching_up: bool = False
    rejected: list[Notice] = []
    skipped_records: int = 0
    skipped: list[SkippedRecord] = []
    warnings: list[Notice] = []
    last_cycle: CycleSummary | None = None
    error: str | None = None
    disk: Disk = msgspec.field(default_factory=Disk)
    problems: list[str] = []

    @property
    def needs_no_vectors(self) -> bool:
        """Whether `latest` is of use even with none."""
        return self.documents is not None or self.labels is not None

    def note_stop(self) -> None:
        self.running, self.activity, self.progress, self.seconds_left = False, "stopped", None, None


def load_report(config: Config) -> Status:
    """What the writer last reported, in full if this account may read that."""
    for name in (_PRIVATE_FILE, _PUBLIC_FILE):
        with suppress(FileNotFoundError, PermissionError, ValueError):
            return msgspec.json.decode((config.state_dir / name).read_bytes(), type=Status)
    return Status()


def save_report(config: Config, status: Status) -> None:
    """Save the report. Reasons for skips may quote users' text, so the public copy has none."""
    public = replace(
        status,
        rejected=[replace(each, reason=_WITHHELD) for each in status.rejected],
        skipped=[replace(each, reason=_WITHHELD) for each in status.skipped],
        warnings=[
            replace(each, reason=KEEPS_NOTHING) if each.reason.startswith(KEEPS_NOTHING) else each
            for each in status.warnings
        ],
    )
    folder = config.state_dir
    if public == status:
        (folder / _PRIVATE_FILE).unlink(missing_ok=True)
    else:
        with replacing(folder / _PRIVATE_FILE, sync=False, mode=PRIVATE) as file:
            file.write(msgspec.json.encode(status))
    with replacing(folder / _PUBLIC_FILE, sync=False, mode=shared_mode(folder)) as file:
        file.write(msgspec.json.encode(public))


def current_status(config: Config, *, reads_everything: bool = False) -> Status:
    """The last report, brought up to date as far as this account may look."""
    status, faults = load_report(config), []
    status.running = is_running(config)
    if not status.running:
        status.note_stop()
    try:
        with suppress(PermissionError):  # the store is its owner's alone
            _observe_input(status, config, reads_everything)
    except GloveStreamError as error:
        faults.append(str(error))
    versions = Versions(config.snapshots_dir)
    observe_files(status, config, versions)
    if reads_everything:
        from glove_stream.pipeline.commands.verify import (
            checksum_faults,  # not at the top: it loads numba
        )

        is_pending = bool(status.version and status.trainable_pairs) and not status.running
        faults += checksum_faults(config, versions, is_pending)
    judge(status, config, versions.link_faults + faults)
    return status


def _observe_input(status: Status, config: Config, reads_everything: bool) -> None:
    read = {}
    if find_store(config):
        with open_for_reading(config) as database:
            observe_store(status, database)
            with database.reading() as txn:
                records = Ledger(txn, read_header(txn).sources).paths()
                read = {os.fsdecode(record.name): record.signature for record in records}
                status.unfilled_documents = _without_details(txn)
            for _ in database.check_through() if reads_everything else ():
                pass
    rejected = {notice.path for notice in status.rejected}
    scan = list_files(config.input_dir, InputRules(config.input).ignores)
    status.passed_over = len(scan.ignored)
    arrivals = [
        signature.changed_ns / 1e9
        for name in scan.files
        if (signature := look_at(config.input_dir, name))
        and read.get(name) != signature
        and printable(name) not in rejected
    ]
    status.pending_files = len(arrivals)
    if arrivals and not status.running:
        status.waiting_since = min(*arrivals, status.waiting_since or time.time())


def _without_details(txn: Transaction) -> int:
    if not (state := read_header(txn).sources).details.kept_for:
        return 0
    documents = Documents(txn, state)
    return int(
        sum(
            np.count_nonzero(
                documents.is_live(rows)
                & ~(rows["is_rest"] | rows["is_pair"])
                & (rows["details_generation"] < state.details.complete_from)
            )
            for _, rows in documents.pages()
        )
    )


def observe_store(status: Status, database: Database) -> None:
    with database.reading() as txn:
        header, live_bytes = read_header(txn), txn.live_bytes()
        ledger, status.dates = Ledger(txn, header.sources), iso_span(counted_days(txn))
        troubled = ledger.sources_with_problems(_TROUBLED_SHOWN)
        names = {source.id: printable(ledger.present_name(source)) for source in troubled}
    totals, state = header.totals, header.sources
    status.tokens, status.files, status.nonzeros = totals.tokens, state.files, totals.nonzeros
    status.words_seen, status.skipped_records = totals.words_seen, state.skipped_records
    status.trainable_pairs = totals.trainable
    status.backlog_tokens = totals.backlog.tokens if totals.backlog else 0
    status.pretrained = totals.start.name if totals.start else None
    status.rows, status.retired_rows = totals.rows, totals.retired_rows
    status.turns_words_away = totals.has_turned_away
    status.expiry_waiting = state.expiry_waiting
    status.ignored_corrections = state.details.ignored_corrections
    status.fixed_settings |= header.settings.by_key
    status.skipped = [
        SkippedRecord(names[source.id], *problem)
        for source in troubled
        for problem in source.problems + source.open_problems
    ]
    # The writer's warnings are about our own folders, and name them in full.
    status.warnings = [notice for notice in status.warnings if os.path.isabs(notice.path)]
    status.warnings += [
        Notice(names[each.id], printable(why)) for each in troubled for why in each.warnings
    ]
    if 2 * totals.retired_rows > totals.rows:
        reason = f"{totals.retired_rows:,} of {totals.rows:,} are retired; {_NEW_SPACE_ADVICE}"
        status.warnings.append(Notice("rows", reason))
    if totals.has_turned_away:
        status.warnings.append(Notice("rows", "counts.max_words leaves some words without one"))
    status.disk.store_bytes = database.file_bytes()
    status.disk.store_reusable_bytes = max(0, status.disk.store_bytes - live_bytes)


def observe_files(status: Status, config: Config, versions: Versions) -> None:
    kept, status.vocabulary = versions.kept, 0
    status.version = status.space = status.published = None
    status.documents = status.labels = status.pairs = None
    with suppress(OSError, KeyError, TypeError, SnapshotError):
        manifest = read_manifest(versions.root / LATEST)
        status.vocabulary, status.published = manifest["totals"]["vocabulary"], manifest["time"]
        status.version, status.space = manifest["version"], manifest["space"]
        status.documents = (manifest.get("documents") or {}).get("count")
        status.pairs, status.labels = manifest.get("pairs"), manifest.get("labels")
    status.newest_version = max(kept, default=None)
    status.held = versions.control.hold.reason if versions.control.hold else None

    disk = status.disk
    disk.scratch_bytes = _bytes_in("", config.state_dir / "store" / SCRATCH_FOLDER)
    disk.checkpoint_bytes = _bytes_in("checkpoint", config.state_dir)
    folders = list(map(versions.folder, kept))
    disk.snapshots_bytes = _bytes_in("", *folders, *(folder / DOCUMENTS for folder in folders))
    disk.snapshots_kept = len(kept)
    hours = {hour: n for hour, n in disk.written_by_hour.items() if hour > this_hour() - 24}
    disk.written_by_hour, disk.written_bytes_per_day = hours, sum(hours.values())
    folders = [folder for folder in (config.state_dir, config.snapshots_dir) if folder.is_dir()]
    disk.free_bytes = min((shutil.disk_usage(folder).free for folder in folders), default=None)


def this_hour() -> int:
    return int(time.time() // 3600)


def describe_activity(status: Status) -> str:
    done = "" if status.progress is None else f", {status.progress:.0%} done"
    left = f", about {rough_time(status.seconds_left)} left" if status.seconds_left else ""
    return status.activity + done + left


def why_nothing_is_published(status: Status) -> str | None:
    may_have_pairs = status.trainable_pairs != 0 or status.backlog_tokens
    if status.needs_no_vectors:
        return None
    if may_have_pairs or status.pretrained or not (status.tokens or status.version):
        return None
    if not status.tokens:
        return "no pairs were found: no text is left"
    if not status.nonzeros:
        return "no pairs were found: no line or record has two tokens; check tokens.mode"
    return "no pairs were found between words that have been seen counts.min_count times"


def judge(status: Status, config: Config, faults: list[str]) -> None:
    try:
        check_fixed(status.fixed_settings, config)
    except GloveStreamError as error:
        faults = [*faults, str(error)]
    unpublished = why_nothing_is_published(status)
    now, health, free = time.time(), config.health, status.disk.free_bytes
    status.stale_seconds = round(max(0, now - (status.waiting_since or now)), 1)
    silence = now - (status.updated or now)
    findings = {
        f"nothing has run yet under {config.file}": status.updated is None and not status.running,
        "the daemon is not running": status.is_service and not status.running,
        f"the daemon has been silent for {silence:.0f} s": (
            status.running and silence > _SILENT_SECONDS
        ),
        f"the last cycle failed ({status.error})": status.error,
        f"stale: text has waited {status.stale_seconds:.0f} s (health.stale_seconds)": (
            status.waiting_since and status.stale_seconds >= health.stale_seconds
        ),
        f"{len(status.rejected)} rejected, and so not counted": status.rejected,
        f"nothing is published, as {unpublished}": unpublished,
        "input.where has left out every record": (
            not status.tokens and any(w.reason.startswith(KEEPS_NOTHING) for w in status.warnings)
        ),
        f"the release is held: {status.held}": status.held,
        f"expiry waits: {status.expiry_waiting}": status.expiry_waiting,
        f"counts.max_words turns words away while most rows are retired; {_NEW_SPACE_ADVICE}": (
            status.turns_words_away and 2 * status.retired_rows > status.rows
        ),
        f"only {byte_size(free or 0)} of disk is free (health.min_free_mb)": (
            free is not None and free < health.min_free_mb << 20
        ),
    }
    status.problems = [problem for problem, holds in findings.items() if holds]
    status.problems += [printable(fault) for fault in faults if fault != status.error]


def _bytes_in(prefix: str, *folders: Path) -> int:
    """A file that several of the folders share counts once."""
    sizes = dict[int, int]()
    for folder in folders:
        with suppress(OSError), os.scandir(folder) as entries:  # retention may remove it meanwhile
            sizes |= {e.inode(): e.stat().st_size for e in entries if e.name.startswith(prefix)}
    return sum(sizes.values())
