"""Which files have been dealt with, and taking in those that have not."""

import logging
import time
from typing import NamedTuple

from glove_stream.config import Config
from glove_stream.counts.batch import Batch
from glove_stream.counts.ledger import Ledger
from glove_stream.counts.store import CountStore
from glove_stream.errors import UnreadableInputError
from glove_stream.pipeline.ingest import Ingester
from glove_stream.text.folder import Listing, Signature, list_files, look_at

log = logging.getLogger(__name__)

_RETRY_SECONDS = 600


class Rejection(NamedTuple):
    signature: Signature | None
    reason: str
    retry_at: float


class Intake:
    def __init__(self, config: Config, store: CountStore) -> None:
        self._config, self._store = config, store
        self._rejected: dict[str, Rejection] = {}
        """Not stored: each start tries these again, as a setting may have changed."""
        self._unreadable_folders: dict[str, str] = {}
        self.reload()

    def reload(self) -> None:
        with self._store.database.reading() as txn:
            sightings = Ledger(self._store.database, txn, self._store.header).sightings()
        self._read = {name: sighting.signature for name, sighting in sightings.items()}

    @property
    def rejections(self) -> dict[str, str]:
        files = {name: rejection.reason for name, rejection in self._rejected.items()}
        return files | self._unreadable_folders

    def is_pending(self, name: str, signature: Signature) -> bool:
        if rejection := self._rejected.get(name):
            return rejection.signature != signature or time.monotonic() > rejection.retry_at
        return self._read.get(name) != signature

    def dismiss(self, name: str) -> None:
        """A file that is gone is no longer a rejected one."""
        self._rejected.pop(name, None)

    def scan(self) -> dict[str, Signature]:
        """Look through the whole input folder and return the files that need reading."""
        listing = list_files(self._config.input_dir)
        for name in listing.unreadable_folders.keys() - self._unreadable_folders.keys():
            log.warning("%s: %s", self._config.input_dir / name, listing.unreadable_folders[name])
        self._unreadable_folders = listing.unreadable_folders
        self._drop_vanished(listing)
        return {name: seen for name, seen in listing.files.items() if self.is_pending(name, seen)}

    def take(self, names: list[str]) -> None:
        with Batch(self._store, self._config.counts.min_count) as batch:
            ingester = Ingester(self._config, batch)
            for number, name in enumerate(sorted(names)):
                self._store.workers.report("reading", number / len(names))
                if (signature := look_at(self._config.input_dir, name)) is None:
                    continue
                try:
                    self._read[name] = ingester.take(name)
                    self._rejected.pop(name, None)
                except UnreadableInputError as error:
                    self._reject(name, signature, error)
            self._store.workers.report("counting")

    def _reject(self, name: str, signature: Signature, error: UnreadableInputError) -> None:
        if name not in self._rejected or self._rejected[name].reason != str(error):
            log.warning("%s is set aside: %s", name, error)
        # A failing mount or a permission can mend with no change to the file.
        may_mend = isinstance(error.__cause__, OSError) and error.__cause__.errno is not None
        retry_at = time.monotonic() + _RETRY_SECONDS if may_mend else float("inf")
        self._rejected[name] = Rejection(signature, str(error), retry_at)

    def _drop_vanished(self, listing: Listing) -> None:
        for name in self._rejected.keys() - listing.files.keys():
            self.dismiss(name)
        if "." not in listing.unreadable_folders and (gone := self._read.keys() - listing.files):
            with self._store.database.writing() as txn:
                ledger = Ledger(self._store.database, txn, self._store.header)
                for name in gone:
                    ledger.remove_sighting(name)
                    del self._read[name]
