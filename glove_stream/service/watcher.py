"""File system events, taken only as hints about where to look."""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from glove_stream.sources.files.folder import is_temporary

log = logging.getLogger(__name__)

_MAX_HINTS = 10_000
# Not opens and closes, which our own reading causes.
_EVENTS: list[type[events.FileSystemEvent]] = [
    *(events.FileCreatedEvent, events.FileModifiedEvent, events.FileMovedEvent),
    *(events.FileAttribEvent, events.FileDeletedEvent, events.EventsLostEvent),
    *(events.DirCreatedEvent, events.DirMovedEvent, events.DirDeletedEvent),
]


class Watcher(events.FileSystemEventHandler):
    def __init__(self, root: Path, wake: Callable[[], None]) -> None:
        self._root, self._wake = root, wake
        self._real_root = str(root)
        self._lock = threading.Lock()
        self._hints: set[str] | None = set()
        self._observer: BaseObserver | None = None
        self._watched: tuple[int, int] | None = None
        self.last_event = 0.0

    def take_hints(self) -> set[str] | None:
        """The files named since the last call, or None if the whole folder needs a scan."""
        with self._lock:
            hints, self._hints = self._hints, set()
        return hints

    def rearm(self) -> None:
        """Watch the folder that is at the path now. Watchdog stays with a renamed one."""
        try:
            status = self._root.stat()
        except OSError:
            self.stop()
            return
        threads = [self._observer, *self._observer.emitters] if self._observer else []
        identity = (status.st_dev, status.st_ino)
        if identity == self._watched and all(thread.is_alive() for thread in threads):
            return
        self.stop()
        self._watched, observer = identity, Observer()
        self._real_root = os.path.realpath(self._root)  # watchdog would watch a link itself
        try:
            observer.schedule(self, self._real_root, recursive=True, event_filter=_EVENTS)
            observer.start()
            self._observer = observer
        except (OSError, RecursionError) as error:
            log.warning("cannot watch %s (%s); scans will find new files", self._root, error)

    def stop(self) -> None:
        if self._observer:
            with suppress(OSError):
                self._observer.stop()
        self._observer = self._watched = None

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        paths = [os.fsdecode(path) for path in (event.src_path, event.dest_path) if path]
        within = (os.path.relpath(path, self._real_root) for path in paths)
        names = [name for name in within if not is_temporary(name)]
        needs_scan = event.is_directory or isinstance(event, events.EventsLostEvent)
        if not names and not needs_scan:
            return
        with self._lock:
            if needs_scan or self._hints is None or len(self._hints) > _MAX_HINTS:
                self._hints = None
            else:
                self._hints.update(names)
        self.last_event = time.monotonic()
        self._wake()
