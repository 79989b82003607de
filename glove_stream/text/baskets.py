"""Bringing together the records of each basket, wherever they lie in their file."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
from msgspec.structs import replace

from glove_stream.errors import UnreadableInputError
from glove_stream.machine.arrays import Array, Longs
from glove_stream.text.formats.reader import Block
from glove_stream.text.rules import ReadOptions
from glove_stream.text.tokens.numbered import MAX_FLAT_TOKENS
from glove_stream.text.values import Document

MAX_RECORDS_HELD = 1_000_000
_BYTES_A_TOKEN = 128
"""A ready token is a Python string until its basket is whole, and is then tokenized."""


class Baskets:
    """Regroups records. Only those between a basket's first and last are in memory at once."""

    def __init__(self, groups: Array, sizes: Longs, options: ReadOptions) -> None:
        """For each record: a hash of its value for `input.group_by` or else 0, and its tokens."""
        places, field = np.arange(len(groups)), options.input_config.group_by
        _, firsts, kinds = np.unique(groups, return_index=True, return_inverse=True)
        self._firsts = np.where(groups == 0, places, firsts[kinds])
        lasts = places.copy()
        np.maximum.at(lasts, self._firsts, places)
        self._cuts = np.append(0, np.flatnonzero(np.maximum.accumulate(lasts) == places) + 1)
        """The places at which no basket is unfinished."""
        self._is_needless = sizes == 0
        """By record, whether its tokens can be dropped: it is bad, or its basket is too large."""
        if options.is_flat:
            self._is_needless |= _tokens_before(self._firsts, sizes) > 2 * MAX_FLAT_TOKENS
        if np.diff(self._cuts).max(initial=0) > MAX_RECORDS_HELD:
            raise UnreadableInputError(
                f"its baskets reach over more than {MAX_RECORDS_HELD:,} records, which is the "
                f'limit for input.group_by; sort the file by "{field}"'
            )
        tokens = np.add.reduceat(sizes * ~self._is_needless, self._cuts[:-1]).max()
        if (needed := math.ceil(tokens * _BYTES_A_TOKEN / 2**20)) > options.memory_mb:
            raise UnreadableInputError(
                f"its baskets hold {tokens:,} tokens that must be gathered at once; "
                f'raise training.memory_mb to {needed}, or sort the file by "{field}"'
            )

    def whole(self, blocks: Iterable[Block]) -> Iterator[tuple[Block, Longs]]:
        """Blocks in which each basket lies together, and their records' places in the file."""
        held, first, done, stop = list[Block](), 0, 0, 0
        # `held` starts at the place `first`, and has been given up to `done`.
        for block in blocks:
            needless = self._is_needless[stop : (stop := stop + len(block.lines))].tolist()
            documents: list[Document] = [
                [] if n else d for d, n in zip(block.documents, needless, strict=True)
            ]
            held.append(block := replace(block, documents=documents))
            cut = int(self._cuts[self._cuts.searchsorted(stop, "right") - 1])
            if cut > done:
                places = done + np.argsort(self._firsts[done:cut], kind="stable")
                yield _chosen(held, (places - first).tolist()), places
                held, first, done = [block], stop - len(block.lines), cut


def _tokens_before(baskets: Longs, sizes: Longs) -> Longs:
    """For each record, how many tokens the earlier records of its basket have."""
    order, before = np.argsort(baskets, kind="stable"), np.empty_like(sizes)
    before[order] = np.cumsum(sizes[order]) - sizes[order]
    return before - before[baskets]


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
    chosen.details, chosen.labels, chosen.pairs = map(column, ("details", "labels", "pairs"))
    return chosen
