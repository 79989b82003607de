"""A Dask cluster that reads files, and that counts a backlog and shuffles its pieces.

Every task carries all that it needs, so the scheduler can run it again if its worker is lost.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from glove_stream.machine.arrays import Bytes
from glove_stream.machine.shuffle import MapJob, Picks
from glove_stream.machine.workers import Result, Task, in_order
from glove_stream.service.cluster.link import Link, pickled

_TASKS_A_THREAD = 2


class DaskCluster:
    def __init__(self, link: Link) -> None:
        self._link, self._depth = link, _TASKS_A_THREAD * link.threads + 1
        self._spread: list[Any] = []

    def start(self, work: Callable[[Task], Result], task: Task) -> Callable[[], Result]:
        return partial(self._link.result, self._link.submit("read", partial(_run, work, task)))

    def spread(self, jobs: Iterable[MapJob]) -> Iterator[bytes]:
        """Run the jobs. Their pieces stay on the workers that made them."""

        def start(job: MapJob) -> Callable[[], bytes]:
            self._spread.append(made := self._link.submit("count", partial(_make_pieces, job)))
            notes = self._link.submit("notes", operator.itemgetter(0), made, priority=1)
            return partial(self._link.result, notes)

        return in_order(map(start, jobs), self._depth)

    def gather(
        self,
        work: Callable[[Iterable[memoryview], Task], Result],
        picks: Sequence[Picks],
        tasks: Iterable[Task],
    ) -> Iterator[Result]:
        """Run the tasks. Pieces are split up first, so that a task fetches only its own."""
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


def _run(work: Callable[[Any], Any], task: Any) -> list[Bytes]:
    return pickled(work(task))


def _make_pieces(job: MapJob) -> tuple[list[Bytes], list[Bytes]]:
    pieces = [piece for call in job.plan() for piece in call()]
    return pickled(b"".join(piece.note for piece in pieces)), [piece.data for piece in pieces]


def _use_pieces(task: Any, work: Callable[..., Any], *shares: list[Bytes]) -> list[Bytes]:
    return pickled(work((piece.data for share in shares for piece in share), task))
