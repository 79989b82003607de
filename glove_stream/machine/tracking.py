"""Progress reports, which keep long work visible and let it be stopped."""

from collections.abc import Callable
from typing import NamedTuple

OnProgress = Callable[[str, float], None]
"""Called between short steps with the stage and its share done. It may raise to stop the work."""

_LEAST_FORECAST_SECONDS = 2


class Tracker:
    def __init__(self, on_progress: OnProgress | None = None) -> None:
        self._on_progress = on_progress
        self._stage, self._done = "starting", 0.0

    def report(self, stage: str, done: float = 0.0) -> None:
        self._stage, self._done = stage, done
        self.beat()

    def beat(self) -> None:
        """Report that work has advanced, with no change of stage."""
        if self._on_progress:
            self._on_progress(self._stage, self._done)


class _Mark(NamedTuple):
    done: float
    time: float


class Forecast:
    """Estimates the time that a stage has left, from its pace so far. Others may interrupt it."""

    def __init__(self) -> None:
        self._stage = ""
        self._marks: dict[str, tuple[_Mark, _Mark]] = {}

    def seconds_left(self, stage: str, done: float, now: float) -> float | None:
        mark = _Mark(done, now)
        first, last = self._marks.get(stage, (mark, mark))
        if done < last.done or (stage != self._stage and not done):
            first = last = mark
        elif done > last.done:
            last = mark
        self._stage, self._marks[stage] = stage, (first, last)
        if last.time - first.time < _LEAST_FORECAST_SECONDS:
            return None
        pace = (last.time - first.time) / (last.done - first.done)
        return max(0, pace * (1 - last.done) - (now - last.time))
