"""How long work stays visible and stoppable."""

from collections.abc import Callable

OnProgress = Callable[[str, float], None]
"""Told the stage and the share of it that is done, between short steps. May raise to stop."""

_LEAST_FORECAST_SECONDS = 2


class Tracker:
    def __init__(self, on_progress: OnProgress | None = None) -> None:
        self._on_progress = on_progress
        self._stage, self._done = "starting", 0.0

    def report(self, stage: str, done: float = 0.0) -> None:
        self._stage, self._done = stage, done
        self.beat()

    def beat(self) -> None:
        """The stage is as it was, but work has advanced."""
        if self._on_progress:
            self._on_progress(self._stage, self._done)


class Forecast:
    """How long a stage has to go, at the pace that it has kept so far."""

    def __init__(self) -> None:
        self._stage, self._first, self._last = "", (0.0, 0.0), (0.0, 0.0)

    def seconds_left(self, stage: str, done: float, now: float) -> float | None:
        if stage != self._stage or done < self._last[0]:
            self._stage, self._first, self._last = stage, (done, now), (done, now)
        elif done > self._last[0]:
            self._last = done, now
        (first_done, began), (last_done, then) = self._first, self._last
        if then - began < _LEAST_FORECAST_SECONDS:
            return None
        return max(0, (then - began) * (1 - last_done) / (last_done - first_done) - (now - then))
