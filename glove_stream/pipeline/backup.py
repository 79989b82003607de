"""Backups. One is a folder with a compact store, a checkpoint and their checksums."""

import hashlib
import shutil
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

from glove_stream.config import Config
from glove_stream.counts.database import (
    DATA_FILE,
    Database,
    Header,
    check_settings,
    new_generation,
    new_space,
)
from glove_stream.errors import GloveStreamError
from glove_stream.machine.durable import replacing, sync_path
from glove_stream.snapshots.releases import Releases
from glove_stream.training import checkpoint
from glove_stream.training.checkpoint import CHECKPOINT_FILE

BACKUP_FORMAT = 1
_RECORD = "backup.json"
_MOST_VERSIONS_A_SECOND = 10


class _Record(msgspec.Struct):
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
            model = stack.enter_context(open(config.state_dir / CHECKPOINT_FILE, "rb"))
        database = stack.enter_context(Database.for_reading(config.state_dir))
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            database.copy_to(folder)
            if model:
                with replacing(folder / CHECKPOINT_FILE) as copy:
                    shutil.copyfileobj(model, copy)
            checksums = {path.name: _checksum(path) for path in folder.iterdir()}
            last_version = Releases(config.snapshots_dir).last_version
            with replacing(folder / _RECORD) as file:
                record = _Record(BACKUP_FORMAT, time.time(), last_version, checksums)
                file.write(msgspec.json.encode(record))
        except BaseException:
            for name in (DATA_FILE, CHECKPOINT_FILE):
                (folder / name).unlink(missing_ok=True)
            raise


def restore(config: Config, folder: Path) -> None:
    """Replace the store and the checkpoint. The caller holds the state lock."""
    record = _checked_record(folder)
    model = None
    if CHECKPOINT_FILE in record.checksums:
        with suppress(checkpoint.DamagedCheckpointError):  # then it is rebuilt from the counts
            model = checkpoint.load(folder / CHECKPOINT_FILE)
    with new_generation(config.state_dir) as generation:
        shutil.copyfile(folder / DATA_FILE, generation / DATA_FILE)
        sync_path(generation / DATA_FILE)
        with Database(generation, writable=True) as database, database.writing() as txn:
            header = database.header(txn)
            check_settings(header, config)
            space = header.space
            _step_past_later_history(header, record, Releases(config.snapshots_dir))
            database.put_header(txn, header)
        (config.state_dir / CHECKPOINT_FILE).unlink(missing_ok=True)
    if model is not None and model.progress.space == space:
        model.progress.space = header.space
        model.progress.revision = new_space()  # so that it is published
        checkpoint.save(model, config.state_dir / CHECKPOINT_FILE, lambda: None)


def _step_past_later_history(header: Header, record: _Record, releases: Releases) -> None:
    """Rows and versions given out after the backup are known only from the snapshots."""
    newest = releases.open_newest()
    header.last_version = max(header.last_version, record.last_version)
    if releases.last_version < max(1, header.last_version):
        elapsed = max(0, time.time() - record.time)
        header.last_version += 1000 + int(elapsed * _MOST_VERSIONS_A_SECOND)
    if newest is None or newest.space != header.space or newest.version < header.last_version:
        header.space = new_space()


def _checked_record(folder: Path) -> _Record:
    try:
        record = msgspec.json.decode((folder / _RECORD).read_bytes(), type=_Record)
    except (OSError, ValueError) as error:
        raise GloveStreamError(f"{folder} is not a complete backup: {error}") from error
    if record.format != BACKUP_FORMAT:
        raise GloveStreamError(f"{folder} has backup format {record.format}; upgrade glove-stream")
    for name in {DATA_FILE} | (record.checksums.keys() & {CHECKPOINT_FILE}):
        if not (folder / name).is_file() or _checksum(folder / name) != record.checksums.get(name):
            raise GloveStreamError(f"{folder / name} is missing or damaged; nothing was changed")
    return record


def _checksum(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
