"""Threads for the kernels."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


class Executor(Protocol):
    """Threads or a cluster. A task needs only its arguments, which must not change meanwhile."""

    def start(self, work: Callable[[Task], Result], task: Task) -> Callable[[], Result]:
        """Returns a call that waits for the result."""


class Workers:
    """A thread pool. The caller's thread is a member, and runs tasks instead of waiting."""

    def __init__(self, threads: int = 0, beat: Callable[[], None] = lambda: None) -> None:
        """`beat` is called in the caller's thread between two tasks. It may raise to stop."""
        self.size, self.beat = threads or usable_cpus(), beat
        self._pool = ThreadPoolExecutor(max(1, self.size - 1), "worker")
        self._not_begun: dict[Future[Any], Callable[[], Any]] = {}

    def map(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
        """Run every task. None outlives the call, since tasks read buffers that LMDB lends us."""
        todo = list(tasks)
        turns, results = iter(range(len(todo))), dict[int, Result]()

        def take_tasks(between: Callable[[], None] = lambda: None) -> None:
            try:
                for place in turns:
                    results[place] = work(todo[place])
                    between()
            finally:
                deque(turns, 0)  # after an error, no more are begun

        helpers = [self._pool.submit(take_tasks) for _ in range(min(self.size, len(todo)) - 1)]
        try:
            take_tasks(self.beat)
        finally:
            wait(begun := [helper for helper in helpers if not helper.cancel()])
        for helper in begun:
            helper.result()
        return [results[place] for place in range(len(todo))]

    def start(self, work: Callable[[Task], Result], task: Task) -> Callable[[], Result]:
        """Start a background task. It may outlive the caller, so it must not touch the store."""
        future = Future[Result]()
        self._not_begun[future] = partial(work, task)
        if self.size > 1:
            self._pool.submit(self._run_next)
        return partial(self._result, future)

    def map_ahead(
        self, work: Callable[[Task], Result], tasks: Iterable[Task], depth: int = 0
    ) -> Iterator[Result]:
        """`start` the next few tasks while the caller uses each result."""
        return in_order((self.start(work, task) for task in tasks), depth or 2 * self.size + 1)

    def close(self) -> None:
        self._not_begun.clear()
        self._pool.shutdown()

    def _result(self, future: Future[Result]) -> Result:
        """Wait for a call. If it has not begun, run it here and leave the others to the threads."""
        while not future.done() and (self._run(future) or self._run_next()):
            self.beat()
        return future.result()

    def _run_next(self) -> bool:
        """Run the first call that no thread has begun, if there is one."""
        return any(map(self._run, list(self._not_begun)))

    def _run(self, future: Future[Any]) -> bool:
        if (call := self._not_begun.pop(future, None)) is None:
            return False
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)
        return True


def in_order(starts: Iterator[Callable[[], Result]], depth: int) -> Iterator[Result]:
    """Yield the results of tasks in order, with `depth` of them started ahead."""
    started: deque[Callable[[], Result]] = deque()
    while True:
        try:
            started.extend(islice(starts, depth - len(started)))
        except Exception:  # it comes in its turn, however many threads there are
            yield from (result() for result in started)
            raise
        if not started:
            return
        yield started.popleft()()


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
