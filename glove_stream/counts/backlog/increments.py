"""The pairs of a text as sorted pieces, and the sums of many such pieces.

Nothing here touches the store.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from glove_stream.counts.pairs import PairCounter, Pairing
from glove_stream.counts.passages import unpack
from glove_stream.counts.phrases.known import Phrases
from glove_stream.machine.arrays import Array, Longs
from glove_stream.machine.shuffle import Piece
from glove_stream.storage.sparse import runs
from glove_stream.storage.sparse.cells import Cells, make_keys
from glove_stream.storage.sparse.runs import Run

PIECE_CELLS = 1 << 15
_MARKS = 8
NOTE = np.dtype([("cells", "<i4"), ("marks", "<i4", _MARKS), ("last", "<i4")])
"""A piece's summary: the majors that split its cells into equal parts, and its last major."""


class Text(NamedTuple):
    """About one batch of the change log, in its stored form."""

    packed: list[bytes]
    pairing: Pairing
    phrases: Phrases
    counts_words: bool
    """If False, only pairs with a phrase are counted."""

    def counts(self) -> list[Callable[[], Cells]]:
        passages = [unpack(each).without_gaps() for each in self.packed]
        counter = PairCounter(passages, self.pairing, self.phrases)
        return counter.counts() if self.counts_words else counter.phrase_counts()

    def plan(self, singles: Longs) -> list[Callable[[], list[Piece]]]:
        return [partial(_pieces, count, singles) for count in self.counts()]


def _pieces(count: Callable[[], Cells], singles: Longs) -> list[Piece]:
    cells = count()
    firsts = np.arange(0, cells.size, PIECE_CELLS)
    notes = np.empty(len(firsts), NOTE)
    notes["cells"] = sizes = np.diff(firsts, append=cells.size)
    marked = firsts[:, None] + sizes[:, None] * np.arange(_MARKS) // _MARKS
    notes["marks"], notes["last"] = cells.part(marked).majors, cells.part(firsts + sizes - 1).majors
    return [
        Piece(note.tobytes(), runs.pack(cells.part(slice(first, first + PIECE_CELLS)), singles))
        for note, first in zip(notes, firsts.tolist(), strict=True)
    ]


class PieceIndex:
    """An estimate of how a backlog's cells spread over the majors, from its pieces' summaries."""

    def __init__(self, notes: list[bytes]) -> None:
        self._texts = [np.frombuffer(each, NOTE) for each in notes]
        every = np.frombuffer(b"".join(notes), NOTE)
        order = np.argsort(every["marks"], axis=None)
        self._marks = every["marks"].ravel()[order]
        self._cells = np.append(0, np.cumsum(every["cells"][order // _MARKS], dtype=np.int64))

    def cells_below(self, majors: Array) -> Longs:
        """Estimate the cells below some majors. A pair counts once for each text that has it."""
        return self._cells[self._marks.searchsorted(majors)] // _MARKS

    def cuts(self, cells: int) -> Longs:
        """Majors that split the cells into parts of about the given size."""
        places = self._cells.searchsorted(np.arange(0, self._cells[-1], _MARKS * cells)[1:])
        return np.unique(self._marks[places - 1]).astype(np.int64)

    def picks(self, low: int, high: int) -> list[Longs]:
        """For each text, the pieces that may hold majors with `low` <= major < `high`."""
        return [
            np.flatnonzero((notes["marks"][:, 0] < high) & (notes["last"] >= low))
            for notes in self._texts
        ]


class Increments:
    def __init__(self, pieces: Iterable[memoryview], singles: Longs) -> None:
        self._runs = [Run(piece.toreadonly(), singles) for piece in pieces]
        self._firsts = np.array([run.first_keys[0] for run in self._runs], np.int64)

    def between(self, low: int, high: int) -> Cells:
        """Sum the cells with `low` <= major < `high`."""
        ranges = make_keys(np.array([low]), 0), make_keys(np.array([high]), 0)
        places = np.flatnonzero(self._firsts < ranges[1]).tolist()
        return runs.add_up(self._runs[place].read(ranges) for place in places)
