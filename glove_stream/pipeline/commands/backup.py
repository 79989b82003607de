"""Backups. One is a folder with a compact store, a checkpoint and their checksums."""

import logging
import shutil
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import msgspec

from glove_stream.config import Config, check_fixed
from glove_stream.counts.editor import CountsEditor
from glove_stream.display import printable
from glove_stream.errors import GloveStreamError, StoreError
from glove_stream.machine.durable import replacing, sha256_of
from glove_stream.machine.tracking import Tracker
from glove_stream.machine.workers import Workers
from glove_stream.pipeline.opening import copy_store, open_for_reading
from glove_stream.pipeline.reconcile import ADMIT_NOTHING
from glove_stream.snapshots.versions import Versions
from glove_stream.sources.change import Change
from glove_stream.sources.pairs import erase_with_their_answers
from glove_stream.sources.removal.restoring import ForgottenCopier
from glove_stream.storage import generations
from glove_stream.storage.database import DATA_FILE, Database
from glove_stream.storage.header import PublishState, Window, new_space, read_header, write_header
from glove_stream.training import checkpoint

log = logging.getLogger(__name__)

BACKUP_FORMAT = 1
_CHECKPOINT = "checkpoint"
_RECORD = "backup.json"
_MOST_VERSIONS_A_SECOND = 10


class _BackupRecord(msgspec.Struct):
    format: int
    time: float
    last_version: int
    checksums: dict[str, str]


def back_up(config: Config, folder: Path) -> None:
    """Needs no lock: LMDB copies one transaction's view, and a checkpoint is never rewritten."""
    if folder.resolve().is_relative_to(config.input_dir.resolve()):
        raise GloveStreamError(f"{folder} lies inside the input folder; choose another place")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise GloveStreamError(f"{folder} exists and is not an empty folder; name a new one")
    with ExitStack() as stack:
        # The checkpoint is taken first, since it may be older than the store but never newer.
        model = None
        with suppress(FileNotFoundError):
            model = stack.enter_context(open(config.checkpoint_file, "rb"))
        database = stack.enter_context(open_for_reading(config))
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)  # the store holds the text
        try:
            database.copy_to(folder)
            if model:
                with replacing(folder / _CHECKPOINT) as copy:
                    shutil.copyfileobj(model, copy)
                _drop_if_damaged(folder / _CHECKPOINT)
            checksums = {path.name: sha256_of(path) or "" for path in folder.iterdir()}
            last_version = Versions(config.snapshots_dir).last_version
            with replacing(folder / _RECORD) as file:
                record = _BackupRecord(BACKUP_FORMAT, time.time(), last_version, checksums)
                file.write(msgspec.json.encode(record))
        except BaseException:
            for name in (DATA_FILE, _CHECKPOINT):
                (folder / name).unlink(missing_ok=True)
            raise


def restore(config: Config, folder: Path, versions: Versions, tracker: Tracker) -> list[str]:
    """Replace the store and the checkpoint, under the state lock. Returns what else to say."""
    record = _checked_record(folder)
    model = None
    if _CHECKPOINT in record.checksums:
        with suppress(checkpoint.DamagedCheckpointError):  # then it is rebuilt from the counts
            model = checkpoint.load(folder / _CHECKPOINT)
    with suppress(StoreError):  # a store that cannot be found is left as it lies
        generations.recover(config.state_dir)
    with (
        closing(Workers(config.training.threads, tracker.beat)) as workers,
        generations.new_generation(config.state_dir) as generation,
    ):
        try:
            with Database(folder, writable=False, is_backup=True) as saved:
                copy_store(saved, generation, workers, tracker)
        except StoreError as error:
            cause = str(error).removesuffix("; restore a backup")
            raise StoreError(f"{cause}; nothing was changed") from error
        with Database(generation, writable=True) as database:
            with database.writing() as txn:
                header = read_header(txn)
                check_fixed(header.settings.by_key, config)
                space, publishing = header.publishing.space, header.publishing
                _step_past_later_history(publishing, record, versions)
                header.sources.details.begin_lineage()
                write_header(txn, header)
            notes = _keep_forgotten_out(config, database, record, workers, tracker)
        config.checkpoint_file.unlink(missing_ok=True)
    if model is not None and model.progress.space == space:
        model.progress.space = publishing.space
        model.progress.revision = new_space()  # so that it is published
        checkpoint.save(model, config.checkpoint_file, lambda: None)
    return notes


def _keep_forgotten_out(
    config: Config, restored: Database, record: _BackupRecord, workers: Workers, tracker: Tracker
) -> list[str]:
    """Forget in the backup whatever the store that it replaces has forgotten."""
    counts = CountsEditor(restored, workers, config.training.memory_mb, tracker)
    counts.finish_closed_backlog()  # here, where its failure is not taken for the old store's
    try:
        with (
            open_for_reading(config) as database,
            database.reading() as old,
            counts.editing(ADMIT_NOTHING) as (txn, batch),
        ):
            header, publishing = read_header(old), counts.header.publishing
            change = Change(txn, batch, counts.header.sources, workers, config.input_dir)
            inseparable = ForgottenCopier(old, header.sources, change, workers).copy_all()
            if batch.words.purge_by_digest(digest for digest, _ in old.items("blocked")):
                change.details.redact_all()
            erase_with_their_answers(change)
            change.finish()
            if header.publishing.detached_entry == header.totals.forgotten_entry:
                publishing.detached_entry = counts.totals.forgotten_entry
            purged = publishing.purged_version = max(
                publishing.purged_version, header.publishing.purged_version
            )
    except GloveStreamError as error:
        cause = str(error).partition(";")[0]
        return [f"repeat any forget made since the backup, as no earlier store says which: {cause}"]
    while counts.totals.is_subtracting:  # so that it is known which words have text left
        with counts.batch(ADMIT_NOTHING) as batch:
            batch.subtract(Window())
    by_key = "it holds a record that was forgotten by key"
    notes = [f"forget {printable(name)}: {by_key}" for name in inseparable]
    if header.publishing.purge or (purged and record.last_version <= purged):
        notes.append('the backup is from before a purge; repeat "glove-stream forget --purge"')
    return notes


def _drop_if_damaged(path: Path) -> None:
    try:
        checkpoint.check(path)
    except checkpoint.DamagedCheckpointError:
        log.warning("the checkpoint is damaged and is left out; a restore rebuilds the model")
        path.unlink()


def _step_past_later_history(
    state: PublishState, record: _BackupRecord, versions: Versions
) -> None:
    """Make sure that row and version numbers published after the backup are not reused."""
    newest = versions.open_newest()
    state.last_version = max(state.last_version, record.last_version)
    if versions.last_version < max(1, state.last_version):
        elapsed = max(0, time.time() - record.time)
        state.last_version += 1000 + int(elapsed * _MOST_VERSIONS_A_SECOND)
    state.last_version = max([state.last_version, *versions.kept])
    if newest is None or newest.space != state.space or newest.version < state.last_version:
        state.space = new_space()


def _checked_record(folder: Path) -> _BackupRecord:
    try:
        record = msgspec.json.decode((folder / _RECORD).read_bytes(), type=_BackupRecord)
    except (OSError, ValueError) as error:
        raise GloveStreamError(f"{folder} is not a complete backup: {error}") from error
    if record.format != BACKUP_FORMAT:
        raise GloveStreamError(f"{folder} has backup format {record.format}; upgrade glove-stream")
    for name in {DATA_FILE} | (record.checksums.keys() & {_CHECKPOINT}):
        if sha256_of(folder / name) != record.checksums.get(name, ""):
            raise GloveStreamError(f"{folder / name} is missing or damaged; nothing was changed")
    return record
