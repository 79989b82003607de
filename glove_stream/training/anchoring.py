"""Holding words near their pretrained vectors, until their text says otherwise."""

import numpy as np

from glove_stream.counts.view import Anchors
from glove_stream.machine.arrays import Bools
from glove_stream.training import kernels
from glove_stream.training.model import Means, Model

_PULL = 10
"""A pretrained vector weighs as much as this many uses of its word."""
_ROWS_AT_ONCE = 16384


def place(model: Model, anchors: Anchors, chosen: Bools) -> None:
    """Put some rows exactly on their anchors."""
    places = np.flatnonzero(chosen)
    for start in range(0, len(places), _ROWS_AT_ONCE):
        some = places[start : start + _ROWS_AT_ONCE]
        model.overwrite(anchors.rows[some], Means.from_sums(anchors.vectors[some]))


def return_unused(model: Model, anchors: Anchors) -> None:
    """Put the words whose text has gone back on their anchors."""
    was_trained = model.means.biases[anchors.rows].any(axis=1)
    place(model, anchors, was_trained & (anchors.counts == 0))


def pull(model: Model, anchors: Anchors, epochs: float) -> None:
    """Move rows towards their anchors before some training. The rarer the word, the further."""
    if len(used := np.flatnonzero(anchors.counts)):
        counts = anchors.counts[used]
        shares = (1 - (counts / (counts + _PULL)) ** min(1, epochs)).astype(np.float32)
        slots = model.slots(anchors.rows[used])
        for side in (model.words, model.contexts):
            kernels.pull(side, slots, anchors.vectors, used, shares)
