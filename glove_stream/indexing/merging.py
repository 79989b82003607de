"""Which segments a publish makes anew. A document is rewritten a logarithmic number of times."""

from collections.abc import Sequence
from typing import NamedTuple

_MOST_DEAD_SHARE = 0.25
_GROWTH = 2
"""A segment is merged with the smaller ones once together they come to half of it."""


class SegmentSize(NamedTuple):
    live: float
    """In tokens, with some more for each document."""
    dead_share: float
    holds_forgotten: bool


def to_rebuild(sizes: Sequence[SegmentSize], new: float, most: float) -> set[int]:
    """The indexes of the segments to merge with `new` tokens, into segments of up to `most`."""
    chosen = {
        n
        for n, size in enumerate(sizes)
        if size.dead_share > _MOST_DEAD_SHARE or size.holds_forgotten
    }
    total = (new + sum(sizes[n].live for n in chosen)) % most
    for number in sorted(set(range(len(sizes))) - chosen, key=sizes.__getitem__):
        live = sizes[number].live
        if live > _GROWTH * total or live + total > most:
            break
        chosen.add(number)
        total += live
    return chosen
