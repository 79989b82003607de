"""Sharing out the time of some work among its stages, so that they add up to the whole."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

OTHER = "other"
"""What lies between two stages."""


class Stopwatch:
    def __init__(self) -> None:
        self._spent = defaultdict[str, float](float)
        self._stage: str | None = None
        self._since = time.perf_counter()

    @property
    def seconds(self) -> dict[str, float]:
        self._switch(self._stage)
        stages = sorted(self._spent, key=OTHER.__eq__)
        return {stage: round(self._spent[stage], 4) for stage in stages}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """It starts the watch. A stage within another is not counted in that one too."""
        outer = self._stage or OTHER
        self._switch(name)
        try:
            yield
        finally:
            self._switch(outer)

    def pause(self) -> None:
        self._switch(None)

    def reset(self) -> None:
        self.pause()
        self._spent.clear()

    def _switch(self, stage: str | None) -> None:
        now = time.perf_counter()
        if self._stage:
            self._spent[self._stage] += now - self._since
        self._stage, self._since = stage, now
