"""How long work stays visible and stoppable."""

from collections.abc import Callable

OnProgress = Callable[[str, float], None]
"""Told the stage and the share of it that is done, between short steps. May raise to stop."""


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
