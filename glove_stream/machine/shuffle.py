"""A shuffle, as in MapReduce: each job makes pieces, and each task gathers some from every job."""

import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, chain
from operator import call
from pathlib import Path
from typing import NamedTuple, Protocol

import msgspec
from zlib_ng.zlib_ng import crc32

from glove_stream.display import byte_size
from glove_stream.errors import GloveStreamError
from glove_stream.machine.arrays import Bytes, Longs
from glove_stream.machine.durable import remove_drafts, replacing
from glove_stream.machine.workers import Executor, Result, Task, Workers

log = logging.getLogger(__name__)

_STORED_SHARE = 0.5
"""About how much of the pieces' size is left when they are merged and stored."""
_NUMBER_BYTES = 8


class Piece(NamedTuple):
    note: bytes
    """A small summary, from which the caller decides which tasks need the piece."""
    data: Bytes


class MapJob(NamedTuple):
    digest: bytes
    """A hash of all that the job's pieces depend on."""
    share: float
    """This job's share of the work of all jobs."""
    plan: Callable[[], list[Callable[[], list[Piece]]]]
    """Returns calls that can run in parallel."""


Picks = Sequence[Longs]
"""For each job, the indexes of the pieces that a task needs."""


class Shuffle(Protocol):
    """Its work needs only its arguments, so threads and a cluster run the same code."""

    def spread(self, jobs: Iterable[MapJob]) -> Iterator[bytes]:
        """Run the jobs and keep their pieces. Yields each job's notes as one array."""

    def gather(
        self,
        work: Callable[[Iterable[memoryview], Task], Result],
        picks: Sequence[Picks],
        tasks: Iterable[Task],
    ) -> Iterator[Result]:
        """Run each task on the pieces that are picked for it. The results come in order."""


class Cluster(Executor, Shuffle, Protocol):
    """Other hosts that read and count in the place of our threads."""


class _Index(msgspec.Struct):
    """The index at the end of a file of pieces. Its length and checksum follow it."""

    digest: bytes
    notes: bytes
    edges: list[int]
    checksums: list[int]


class DiskShuffle:
    """A shuffle on threads, with a file for each job's pieces. A later run reuses whole files."""

    def __init__(self, folder: Path, workers: Workers) -> None:
        self._folder, self._workers = folder, workers
        self._indexes: list[_Index] = []

    def spread(self, jobs: Iterable[MapJob]) -> Iterator[bytes]:
        def begin(
            numbered: tuple[int, MapJob],
        ) -> tuple[MapJob, _Index | list[Callable[[], list[Piece]]]]:
            number, job = numbered
            return job, _whole_index(self._path(number), job.digest) or job.plan()

        self._folder.mkdir(exist_ok=True)
        remove_drafts(self._folder)
        size, share = 0, 0.0
        for job, begun in self._workers.map_ahead(begin, enumerate(jobs), depth=2):
            share += job.share
            if isinstance(begun, list):
                pieces = [*chain.from_iterable(self._workers.map(call, begun))]
                scratch = (size + sum(len(piece.data) for piece in pieces)) / share
                self._check_room(scratch)
                if not self._indexes and share < 1:
                    log.info("the backlog takes about %s in %s", byte_size(scratch), self._folder)
                begun = _write(self._path(len(self._indexes)), job.digest, pieces)
                del pieces
            self._indexes.append(begun)
            size += begun.edges[-1]
            yield begun.notes

    def gather(
        self,
        work: Callable[[Iterable[memoryview], Task], Result],
        picks: Sequence[Picks],
        tasks: Iterable[Task],
    ) -> Iterator[Result]:
        pairs = zip(picks, tasks, strict=True)
        return self._workers.map_ahead(lambda pair: work(self._picked(pair[0]), pair[1]), pairs)

    def _picked(self, picks: Picks) -> Iterator[memoryview]:
        for number, places in enumerate(picks):
            yield from _read(self._path(number), self._indexes[number], places.tolist())

    def _path(self, number: int) -> Path:
        return self._folder / str(number)

    def _check_room(self, scratch: float) -> None:
        taken = sum(path.stat().st_size for path in self._folder.iterdir())
        room, needed = shutil.disk_usage(self._folder).free + taken, scratch * (1 + _STORED_SHARE)
        if room < needed:
            raise GloveStreamError(
                f"counting the backlog needs about {byte_size(needed)} in "
                f"{self._folder.parent}, {byte_size(scratch)} of it as scratch space, and "
                f"there is room for {byte_size(room)}; nothing is lost, and work carries on "
                "once there is disk space"
            )


def _write(path: Path, digest: bytes, pieces: list[Piece]) -> _Index:
    edges = [0, *accumulate(len(piece.data) for piece in pieces)]
    checksums = [crc32(piece.data.data) for piece in pieces]
    index = _Index(digest, b"".join(piece.note for piece in pieces), edges, checksums)
    packed = msgspec.msgpack.encode(index)
    with replacing(path, sync=False) as file:  # what a power cut spoils is made again
        file.writelines(piece.data.data for piece in pieces)
        file.write(packed + (len(packed) << 32 | crc32(packed)).to_bytes(_NUMBER_BYTES, "big"))
    return index


def _read(path: Path, index: _Index, places: Iterable[int]) -> Iterator[memoryview]:
    with open(path, "rb") as file:
        for place in places:
            start, stop = index.edges[place : place + 2]
            data = os.pread(file.fileno(), stop - start, start)
            if crc32(data) != index.checksums[place]:
                raise GloveStreamError(f"{path} is damaged; the next run makes it again")
            yield memoryview(data)


def _whole_index(path: Path, digest: bytes) -> _Index | None:
    with suppress(OSError, ValueError, GloveStreamError), open(path, "rb") as file:
        file.seek(-_NUMBER_BYTES, os.SEEK_END)
        length, checksum = divmod(int.from_bytes(file.read(), "big"), 1 << 32)
        file.seek(-_NUMBER_BYTES - length, os.SEEK_END)
        index = msgspec.msgpack.decode(packed := file.read(length), type=_Index)
        if crc32(packed) == checksum and index.digest == digest:
            for _ in _read(path, index, range(len(index.checksums))):
                pass
            return index
    return None
