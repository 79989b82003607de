"""Threads for the kernels, and the pulse by which long work stays visible and stoppable."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import chain, pairwise
from pathlib import Path
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

_SHARES_A_THREAD = 8

Pulse = Callable[[str, float], None]
"""Told the stage and the share of it that is done, between short steps. May raise to stop."""


class Workers:
    def __init__(self, threads: int = 0, pulse: Pulse | None = None) -> None:
        self.threads = threads or usable_cpus()
        self._pulse = pulse
        self._stage, self._done = "starting", 0.0
        self._pool = ThreadPoolExecutor(self.threads, "worker")

    def report(self, stage: str, done: float = 0.0) -> None:
        self._stage, self._done = stage, done
        self.beat()

    def beat(self) -> None:
        if self._pulse:
            self._pulse(self._stage, self._done)

    def map(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
        """Run every task. None outlives the call, since tasks read buffers that LMDB lends us."""
        todo = list(tasks)
        size = len(todo) // (_SHARES_A_THREAD * self.threads) + 1  # a hand-over costs a short task
        shares = (map(work, todo[start : start + size]) for start in range(0, len(todo), size))
        futures: list[Future[list[Result]]] = [self._pool.submit(list, each) for each in shares]
        try:
            results = []
            for future in futures:
                results += future.result()
                self.beat()
            return results
        finally:
            wait([future for future in futures if not future.cancel()])

    def map_ahead(
        self, work: Callable[[Task], Result], groups: Iterable[Iterable[Task]]
    ) -> Iterator[list[Result]]:
        """Like `map` for each group, working on the next while the caller uses the last.

        These tasks may outlive the call, so they must not touch the store.
        """
        started = ([self._pool.submit(work, task) for task in group] for group in groups)
        for futures, _ in pairwise(chain(started, [[]])):
            self.beat()
            yield [future.result() for future in futures]

    def close(self) -> None:
        self._pool.shutdown()


def usable_cpus() -> int:
    cpus = len(os.sched_getaffinity(0))
    with suppress(OSError):
        membership = Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
        return min(cpus, cpu_quota(Path("/sys/fs/cgroup"), Path(membership)) or cpus)
    return cpus


def cpu_quota(root: Path, group: Path) -> int | None:
    """The tightest cgroup v2 quota on a group or above it, which CPU affinity does not show."""
    quotas = []
    for level in (group, *group.parents):
        with suppress(OSError, ValueError):  # no file, or "max"
            allowed, period = (root / level / "cpu.max").read_text().split()
            quotas.append(math.ceil(int(allowed) / int(period)))
    return min(quotas, default=None)
