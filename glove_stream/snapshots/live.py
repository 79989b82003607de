"""A reader that follows `latest`."""

import logging
import os
import threading
import time
from pathlib import Path

from glove_stream.errors import SnapshotError
from glove_stream.snapshots.layout import LATEST
from glove_stream.snapshots.reader import Snapshot, open_snapshot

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
        self._snapshot = None if wait else open_snapshot(self._root)
        self._checked = time.monotonic()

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
            if previous and Path(os.path.realpath(self._root / LATEST)) == previous.path:
                return False
            try:
                self._snapshot = open_snapshot(self._root)
            except SnapshotError as error:
                if previous:
                    log.warning("staying on version %d: %s", previous.version, error)
                return False
            return previous is None or self._snapshot.path != previous.path
