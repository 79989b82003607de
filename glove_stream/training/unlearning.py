"""Finding the words that subtracted text has pulled. Training on the rest would hardly undo that.

Light cells are left out of account: they pull little, and relearning every word of an ordinary
text would move the vectors more than the text did.
"""

import numpy as np

from glove_stream.counts.view import CountsView
from glove_stream.machine.arrays import Bools

RELEARNING_PASSES = 24
MOST_SHARE_LEFT = 0.5
"""Where text has only expired or been replaced, a word must also have lost this much at once."""
_LEAST_COUNT = 3
_LEAST_WEIGHT_A_PARTNER = 0.003


def pulled_rows(counts: CountsView, since_entry: int, x_max: float) -> Bools:
    """The rows that had heavy cells, for their number of cells, and lost half of them or more."""
    weights = np.zeros(counts.position.rows + 1)  # the last is for the words that have no row
    for lost, left in counts.lost_since(since_entry):
        heavy = lost.part((lost.values >= left) & (lost.values >= _LEAST_COUNT * counts.unit))
        pulls = np.minimum(1, heavy.values / counts.unit / x_max)
        for ids in (heavy.majors, heavy.minors):
            np.add.at(weights, counts.row_of[ids], pulls)
    return (weights[:-1] > _LEAST_WEIGHT_A_PARTNER * counts.partners) & (counts.partners > 0)
