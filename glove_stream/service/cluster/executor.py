"""A Dask cluster that reads files, and that counts a backlog and shuffles its pieces.

Every task carries all that it needs, so the scheduler can run it again if its worker is lost.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from glove_stream.machine.arrays import Bytes
from glove_stream.machine.shuffle import MapJob, Picks
from glove_stream.machine.workers import Mapper, Result, Task, in_order
from glove_stream.service.cluster.link import Link, pickled

_TASKS_A_THREAD = 2


class DaskCluster:
    def __init__(self, link: Link) -> None:
        self._link, self._depth = link, _TASKS_A_THREAD * link.threads + 1
        self._spread: list[Any] = []

    def start(
        self, work: Callable[[Task], tuple[Result, Any]], task: Task
    ) -> Callable[[], tuple[Result, Any]]:
        return self._keeping("read", partial(work, task), priority=0)

    def run(
        self,
        work: Callable[[Task, list[Any], Mapper], tuple[Result, Any]],
        task: Task,
        kept: list[Any],
    ) -> tuple[Result, Any]:
        """What was made here and not on the cluster goes with the task."""
        futures = [each for each in kept if self._link.is_future(each)]
        own = [None if self._link.is_future(each) else each for each in kept]
        return self._keeping(work.__name__, partial(_use_kept, work, task, own), *futures)()

    def spread(self, jobs: Iterable[MapJob]) -> Iterator[bytes]:
        """The pieces stay on the workers that made them."""
        starts = (self._keeping("count", partial(_make_pieces, job)) for job in jobs)
        for notes, made in in_order(starts, self._depth):
            self._spread.append(made)
            yield notes

    def gather(
        self,
        work: Callable[[Iterable[memoryview], Task], Result],
        picks: Sequence[Picks],
        tasks: Iterable[Task],
    ) -> Iterator[Result]:
        """Each job's pieces are dealt out at once, so that a task fetches only its own."""
        shared = self._link.submit("work", partial(partial, work))
        shares: list[list[Any]] = [[] for _ in picks]
        for number, made in enumerate(self._spread):
            takers = [n for n, each in enumerate(picks) if len(each[number])]
            dealt = self._link.distribute(made, [picks[n][number] for n in takers])
            for taker, future in zip(takers, dealt, strict=True):
                shares[taker].append(future)
        self._spread = []

        def start(task: Task) -> Callable[[], Result]:
            future = self._link.submit("merge", partial(_use_pieces, task), shared, *shares.pop(0))
            return partial(self._link.result, future)

        return in_order(map(start, tasks), self._depth)

    def _keeping(
        self, name: str, call: Callable[..., tuple[Any, Any]], *futures: Any, priority: int = 1
    ) -> Callable[[], tuple[Any, Any]]:
        """The stand-in for what is kept is the future of the pair."""
        pair = self._link.submit(name, partial(_pickled_first, call), *futures, priority=priority)
        first = self._link.submit("answer", operator.itemgetter(0), pair, priority=2)
        return lambda: (self._link.result(first), pair)


def _make_pieces(job: MapJob) -> tuple[bytes, list[Bytes]]:
    pieces = [piece for call in job.plan() for piece in call()]
    return b"".join(piece.note for piece in pieces), [piece.data for piece in pieces]


def _use_pieces(task: Any, work: Callable[..., Any], *shares: list[Bytes]) -> list[Bytes]:
    return pickled(work((piece.data for share in shares for piece in share), task))


def _use_kept(work: Callable[..., Any], task: Any, own: list[Any], *pairs: tuple[Any, Any]) -> Any:
    kept = (each for _, each in pairs)
    return work(task, [next(kept) if each is None else each for each in own], map)


def _pickled_first(call: Callable[..., tuple[Any, Any]], *arguments: Any) -> tuple[Any, Any]:
    result, kept = call(*arguments)
    return pickled(result), kept
