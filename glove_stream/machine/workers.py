"""Threads for the kernels, and the pulse by which long work stays visible and stoppable."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

Pulse = Callable[[str, float], None]
"""Told the stage and the share of it that is done, between short steps. May raise to stop."""

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


class Crew(Protocol):
    """Threads or a cluster. Its work needs only its arguments, which nothing changes meanwhile."""

    @property
    def size(self) -> int:
        """How many tasks run at once."""

    def start(self, work: Callable[[Task], Result], task: Task) -> Callable[[], Result]:
        """Returns a call that waits for the result."""

    def share(self, make: Callable[..., Any], *shared: Any) -> Any:
        """What `make(*shared)` gives, or a stand-in for it that only this crew can use."""

    def map_with(
        self, work: Callable[[Any, Task], Result], shared: Any, tasks: Iterable[Task]
    ) -> list[Result]:
        """Run every task, on something that has been shared."""


class Workers:
    """The caller's thread is one of them, and works instead of waiting."""

    def __init__(self, threads: int = 0, pulse: Pulse | None = None) -> None:
        self.size = threads or usable_cpus()
        self._pulse = pulse
        self._stage, self._done = "starting", 0.0
        self._pool = ThreadPoolExecutor(max(1, self.size - 1), "worker")
        self._not_begun: deque[tuple[Callable[[], Any], Future[Any]]] = deque()

    def report(self, stage: str, done: float = 0.0) -> None:
        self._stage, self._done = stage, done
        self.beat()

    def beat(self) -> None:
        if self._pulse:
            self._pulse(self._stage, self._done)

    def map(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
        """Run every task. None outlives the call, since tasks read buffers that LMDB lends us."""
        todo = list(tasks)
        turns, results = iter(range(len(todo))), dict[int, Result]()

        def take_tasks(between: Callable[[], None]) -> None:
            try:
                for place in turns:
                    results[place] = work(todo[place])
                    between()
            finally:
                deque(turns, 0)  # after an error, no more are begun

        helpers = min(self.size, len(todo)) - 1
        with self.meanwhile(*[partial(take_tasks, lambda: None)] * helpers):
            take_tasks(self.beat)
        return [results[place] for place in range(len(todo))]

    def share(self, make: Callable[..., Any], *shared: Any) -> Any:
        return make(*shared)

    def map_with(
        self, work: Callable[[Any, Task], Result], shared: Any, tasks: Iterable[Task]
    ) -> list[Result]:
        return self.map(partial(work, shared), tasks)

    def start(self, work: Callable[[Task], Result], task: Task) -> Callable[[], Result]:
        """The task may outlive the caller, so it must not touch the store."""
        return partial(self._result, self._queue(partial(work, task), is_first=False))

    @contextmanager
    def meanwhile(self, *calls: Callable[[], object]) -> Iterator[None]:
        """Run calls beside a block, which ends only when all have."""
        # They go before the work that was started ahead, which is there to fill the gaps.
        futures = [self._queue(call, is_first=True) for call in calls]
        try:
            yield
        finally:
            wait([future for future in futures if not future.cancel()])
        for call, future in zip(calls, futures, strict=True):
            if future.cancelled():
                call()
            else:
                future.result()

    def map_ahead(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        """`start` the next few tasks while the caller uses each result."""
        started: deque[Callable[[], Result]] = deque()
        starts = (self.start(work, task) for task in tasks)
        while True:
            try:
                started.extend(islice(starts, 2 * self.size + 1 - len(started)))
            except Exception:  # it comes in its turn, however many threads there are
                yield from (result() for result in started)
                raise
            if not started:
                return
            yield started.popleft()()

    def close(self) -> None:
        self._not_begun.clear()
        self._pool.shutdown()

    def _queue(self, call: Callable[[], Result], *, is_first: bool) -> Future[Result]:
        future = Future[Result]()
        (self._not_begun.appendleft if is_first else self._not_begun.append)((call, future))
        if self.size > 1:
            self._pool.submit(self._run_next)
        return future

    def _result(self, future: Future[Result]) -> Result:
        while not future.done() and self._run_next():
            self.beat()
        return future.result()

    def _run_next(self) -> bool:
        """Run the first call that no thread has begun, if there is one."""
        try:
            call, future = self._not_begun.popleft()
        except IndexError:
            return False
        try:
            if future.set_running_or_notify_cancel():
                future.set_result(call())
        except Exception as error:
            future.set_exception(error)
        return True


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
