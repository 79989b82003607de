"""Bringing together the records of each basket, wherever they lie in their file."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from glove_stream.errors import UnreadableInputError
from glove_stream.machine.arrays import Array, Longs
from glove_stream.text.formats.reader import Block

MAX_RECORDS_HELD = 1_000_000


class Baskets:
    """Only the records between the first and the last of a basket have to be held at once."""

    def __init__(self, groups: Array, field: str) -> None:
        """`groups` has a hash of each record's value for `input.group_by`, or 0 if it has none."""
        places = np.arange(len(groups))
        _, firsts, kinds = np.unique(groups, return_index=True, return_inverse=True)
        self._firsts = np.where(groups == 0, places, firsts[kinds])
        lasts = places.copy()
        np.maximum.at(lasts, self._firsts, places)
        self._cuts = np.append(0, np.flatnonzero(np.maximum.accumulate(lasts) == places) + 1)
        """Where no basket goes on."""
        if np.diff(self._cuts).max(initial=0) > MAX_RECORDS_HELD:
            raise UnreadableInputError(
                f"its baskets reach over more than {MAX_RECORDS_HELD:,} records, which is the "
                f'limit for input.group_by; sort the file by "{field}"'
            )

    def whole(self, blocks: Iterable[Block]) -> Iterator[tuple[Block, Longs]]:
        """Blocks in which each basket lies together, and their records' places in the file."""
        held, first, done, stop = list[Block](), 0, 0, 0
        # `held` starts at the place `first`, and has been given up to `done`.
        for block in blocks:
            held.append(block)
            stop += len(block.lines)
            cut = int(self._cuts[self._cuts.searchsorted(stop, "right") - 1])
            if cut > done:
                places = done + np.argsort(self._firsts[done:cut], kind="stable")
                yield _chosen(held, (places - first).tolist()), places
                held, first, done = [block], stop - len(block.lines), cut


def _chosen(blocks: list[Block], places: list[int]) -> Block:
    def column(name: str) -> list[Any]:
        values = list(chain.from_iterable(getattr(block, name) for block in blocks))
        return values and [values[place] for place in places]

    def marked(name: str) -> list[int]:
        firsts = np.cumsum([0, *(len(block.lines) for block in blocks)])
        among = [
            first + n
            for first, block in zip(firsts, blocks, strict=False)
            for n in getattr(block, name)
        ]
        return np.flatnonzero(np.isin(places, among)).tolist()

    chosen = Block(column("hashes"), column("lines"), column("documents"), [], None)
    chosen.days, chosen.keys, chosen.groups = column("days"), column("keys"), column("groups")
    chosen.tags, chosen.bad, chosen.left_out = column("tags"), marked("bad"), marked("left_out")
    return chosen
