"""The files that wait to be read, and whether they have stopped changing."""

import time
from typing import NamedTuple

from glove_stream.config import Config
from glove_stream.service.watcher import Watcher
from glove_stream.sources.files.folder import look_at
from glove_stream.sources.files.intake import Intake
from glove_stream.text.cursor import Signature

_BURST_GAP_SECONDS = 0.03
_MAX_BURST_SECONDS = 2.0
_PATIENCE = 10
"""A file that keeps changing, such as a busy log, is read after this many settle times."""
_IDLE_PER_SCAN = 300
"""The pause between scans of a huge folder, as a multiple of the processor time of one scan."""


_IDLE_PER_HINTED_SCAN = 10


class _Waiting(NamedTuple):
    signature: Signature
    since: float
    changed: float


class Arrivals:
    def __init__(self, config: Config, watcher: Watcher) -> None:
        self.config, self._watcher = config, watcher
        self._waiting: dict[str, _Waiting] = {}
        self._next_scan = self._soonest_scan = 0.0

    def __len__(self) -> int:
        return len(self._waiting)

    def refresh(self, intake: Intake) -> None:
        hints = self._watcher.take_hints()
        if hints is not None and time.monotonic() < self._next_scan and intake.has_scanned:
            for name in hints:
                self._look(name, intake)
            return
        self._watcher.rearm()
        start = time.thread_time()
        pending = intake.scan(self.config.input.settle_seconds)
        spent, now = time.thread_time() - start, time.monotonic()
        self._next_scan = now + max(self.config.input.scan_seconds, _IDLE_PER_SCAN * spent)
        self._soonest_scan = now + _IDLE_PER_HINTED_SCAN * spent
        for name in self._waiting.keys() - pending:
            del self._waiting[name]
        for name in pending:
            self._look(name, intake)

    def take_ready(self, intake: Intake) -> list[str]:
        """The settled files, unless more of the same burst are about to follow."""
        now, settle = time.monotonic(), self.config.input.settle_seconds
        ready_at = {name: self._ready_at(waiting) for name, waiting in self._waiting.items()}
        if not ready_at or min(ready_at.values()) > now:
            return []
        is_bursting = now - self._watcher.last_event < _BURST_GAP_SECONDS or any(
            now < time_ready < now + settle / 2 for time_ready in ready_at.values()
        )
        if is_bursting and now - min(ready_at.values()) < max(settle, _MAX_BURST_SECONDS):
            return []
        for name in ready_at:  # a network mount sends no events
            self._look(name, intake)
        now = time.monotonic()
        ready = [name for name, waiting in self._waiting.items() if self._ready_at(waiting) <= now]
        for name in ready:
            del self._waiting[name]
        return ready

    def _ready_at(self, waiting: _Waiting) -> float:
        settle = self.config.input.settle_seconds
        return min(waiting.changed + settle, waiting.since + _PATIENCE * settle)

    def _look(self, name: str, intake: Intake) -> None:
        signature = look_at(self.config.input_dir, name)
        if signature is None:
            intake.dismiss(name)
            if intake.is_mirrored(name):  # only a scan can tell that it was deleted
                self._next_scan = min(self._next_scan, self._soonest_scan)
        if signature and intake.is_pending(name, signature):
            self._note(name, signature)
        else:
            self._waiting.pop(name, None)

    def _note(self, name: str, signature: Signature) -> None:
        now, before = time.monotonic(), self._waiting.get(name)
        if before is None or before.signature != signature:
            self._waiting[name] = _Waiting(signature, before.since if before else now, now)
