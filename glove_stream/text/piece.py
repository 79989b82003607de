"""A piece: a stretch of tokenized text that means the same on any thread or host."""

from typing import NamedTuple

import numpy as np

from glove_stream.machine.arrays import Ids

BREAK = -1
"""Among tokens, the end of a document. No window crosses it."""

HOLE = -2
"""A token that keeps its place in the text but forms no pairs."""

MAX_FLAT_TOKENS = 2000
"""In a document, under flat weighting. Its pairs grow with the square of this."""

_NOT_WORDS = np.array([HOLE, BREAK], np.int32)


class Origin(NamedTuple):
    source: int = 0
    day: int = 0
    """As `date.toordinal` counts."""


class Piece(NamedTuple):
    words: list[str]
    tokens: Ids
    """Places in `words`, or BREAK or HOLE."""
    origin: Origin
    continues: bool
    """Whether it starts inside the last document of its source's previous piece."""
    ready_share: float = 0.0
    """About how many of its tokens came in lists."""


def renumbering(numbers: Ids) -> Ids:
    """Indexed by tokens, it gives numbers[n] for word n, and leaves BREAK and HOLE as they are."""
    return np.concatenate((numbers, _NOT_WORDS), dtype=np.int32)


def count_tokens(tokens: Ids) -> int:
    return int(np.count_nonzero(tokens != BREAK))
