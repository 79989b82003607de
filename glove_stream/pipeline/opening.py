"""Opening the store of a state folder, whatever format and state it is found in."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from glove_stream.config import Config, check_fixed
from glove_stream.errors import GloveStreamError, StoreError, describe
from glove_stream.machine.tracking import Tracker
from glove_stream.machine.workers import Workers
from glove_stream.storage import generations
from glove_stream.storage.database import STORE_FORMAT, Database
from glove_stream.storage.header import new_header, read_header, write_header

log = logging.getLogger(__name__)


def find_store(config: Config) -> Path | None:
    """The store's folder, or None if nothing has been counted. A vanished store is an error."""
    folder = generations.find_store(config.state_dir)
    if folder is None and config.checkpoint_file.exists():
        raise StoreError(
            f"the store {config.state_dir / 'store'} is missing; restore a backup, "
            f"or delete {config.checkpoint_file} to count afresh"
        )
    return folder


def require_store(config: Config) -> Path:
    if (folder := find_store(config)) is None:
        raise GloveStreamError(
            f'{config.state_dir}: nothing is counted yet; run "glove-stream run"'
        )
    return folder


def open_for_writing(config: Config, workers: Workers, tracker: Tracker) -> Database:
    """Make, upgrade and check the store as needed. The caller holds the state lock."""
    generations.recover(config.state_dir)
    if find_store(config) is None:
        with (
            generations.new_generation(config.state_dir) as folder,
            Database(folder, writable=True, is_new=True) as fresh,
            fresh.writing() as txn,
        ):
            write_header(txn, new_header(config))
    database = Database(require_store(config), writable=True)
    if database.format < STORE_FORMAT:
        log.info("upgrading the store from format %d to %d", database.format, STORE_FORMAT)
        with generations.new_generation(config.state_dir) as folder, database:
            copy_store(database, folder, workers, tracker)
        database = Database(require_store(config), writable=True)
    try:
        with database.reading() as txn:
            check_fixed(read_header(txn).settings.by_key, config)
        for done in () if database.is_as_left else database.check_through():
            tracker.report("checking", done)
    except BaseException:
        database.close()
        raise
    return database


@contextmanager
def open_for_reading(config: Config) -> Iterator[Database]:
    """Open without a lock. A store of an older format is read through a temporary copy."""
    try:
        database = Database(require_store(config), writable=False)
    except StoreError:  # a compaction may have just replaced it
        database = Database(require_store(config), writable=False)
    with database:
        if database.format == STORE_FORMAT:
            yield database
            return
        log.info('the store has format %d; "glove-stream run" upgrades it', database.format)
        with (
            tempfile.TemporaryDirectory(".tmp", ".upgrade-", config.state_dir) as folder,
            closing(Workers(config.training.threads)) as workers,
        ):
            copy_store(database, Path(folder), workers, Tracker())
            with Database(Path(folder), writable=False) as copy:
                yield copy


def rescue(database: Database, state_dir: Path) -> None:
    """Copy back a store whose files were removed while we had it open."""
    if database.path.exists() or generations.leads_to_a_store(state_dir):
        return
    log.warning("%s has been removed; writing it again from the open file", database.path)
    try:
        state_dir.mkdir(parents=True, exist_ok=True)
        with generations.new_generation(state_dir) as folder:
            database.copy_to(folder)
    except (OSError, StoreError) as error:
        log.error("that failed: %s", describe(error))


def copy_store(database: Database, folder: Path, workers: Workers, tracker: Tracker) -> None:
    """Write a checked copy in the present format into an empty folder."""
    if database.format == STORE_FORMAT:
        database.copy_to(folder)
    else:
        from glove_stream.pipeline.upgrade import upgrade  # not at the top: it loads numba

        upgrade(database, folder, workers, tracker)
