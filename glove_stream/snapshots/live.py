"""A reader that follows `latest`."""

import logging
import os
import threading
import time
from pathlib import Path

from glove_stream.errors import SnapshotError
from glove_stream.machine.durable import stamp_of
from glove_stream.snapshots.layout import MANIFEST, find_folder, find_root
from glove_stream.snapshots.reader import Snapshot, open_snapshot
from glove_stream.snapshots.search.files import is_detached

log = logging.getLogger(__name__)


class LiveSnapshot:
    """Hands out the latest snapshot, whole, to any thread. Take `current` once a request."""

    def __init__(
        self, path: str | os.PathLike[str], check_seconds: float = 1.0, *, wait: bool = False
    ) -> None:
        """With `wait`, it may start before the first publish; `current` raises until then."""
        self._root = Path(path).absolute()
        self._check_seconds = check_seconds
        self._lock = threading.Lock()
        self._snapshot: Snapshot | None = None
        self._stamp: object = None
        self._refused: object = None
        self._checked = time.monotonic()
        if not wait and not self.refresh():
            self._snapshot = open_snapshot(self._root)  # which says why there is none

    @property
    def current(self) -> Snapshot:
        if self._snapshot is None or time.monotonic() - self._checked >= self._check_seconds:
            self.refresh()
        return self._snapshot or open_snapshot(self._root)  # which says why there is none

    def refresh(self) -> bool:
        """Look at `latest` now and say whether it had moved. On a failure the old one stays."""
        with self._lock:
            self._checked = time.monotonic()
            previous = self._snapshot
            # `latest` may be a real folder that copies overwrite, so its name alone says nothing.
            root = find_root(self._root)
            folder = find_folder(root, None)
            stamp = folder, stamp_of(folder / MANIFEST), is_detached(folder)
            if stamp == self._stamp:
                return False
            try:
                self._snapshot, self._stamp = open_snapshot(root), stamp
            except SnapshotError as error:
                if previous and stamp != self._refused:
                    log.warning("staying on version %d: %s", previous.version, error)
                self._refused = stamp
                return False
            return previous is None or self._snapshot.manifest != previous.manifest
