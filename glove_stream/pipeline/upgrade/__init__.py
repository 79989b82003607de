"""Copying a store of an older format into a new one. Ids, rows and counts stay as they are."""

import struct
from pathlib import Path

from glove_stream.machine.compression import ZstdError
from glove_stream.machine.tracking import Tracker
from glove_stream.machine.workers import Workers
from glove_stream.pipeline.upgrade import format_1, format_2, format_3
from glove_stream.storage.copying import Copier
from glove_stream.storage.database import Database
from glove_stream.storage.transaction import damaged

_DAMAGE = (ValueError, KeyError, IndexError, TypeError, struct.error, ZstdError)


def upgrade(old: Database, folder: Path, workers: Workers, tracker: Tracker) -> None:
    with old.reading() as txn, Database(folder, writable=True, is_new=True) as new:
        copier = Copier(txn, new, tracker, "upgrading")
        try:
            if old.format == 1:
                format_1.upgrade(copier, old.stamp, workers)
            elif old.format == 2:
                format_2.upgrade(copier)
            else:
                format_3.upgrade(copier)
        except _DAMAGE as error:
            raise damaged(old.path, f"it cannot be upgraded ({error})") from error
