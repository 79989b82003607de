"""One word's frequency and neighbours, period by period."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from glove_stream.analysis.contexts import Contexts, DatedText
from glove_stream.analysis.periods import ALL_TIME, Unit, period_of
from glove_stream.snapshots.similarity import most_frequent

_ANCHORS = 10_000
"""The words on which the map from contexts to vectors is fitted."""


@dataclass(frozen=True)
class Point:
    period: str
    count: int
    per_million: float
    neighbours: list[str]


def timeline(text: DatedText, word: str, unit: Unit) -> list[Point]:
    """A point for each period that has any text."""
    row, counts = int(text.snapshot.rows([word])[0]), np.asarray(text.snapshot.counts)
    anchors = most_frequent(counts, counts > 0, _ANCHORS)
    rows = np.append(row, anchors[anchors != row])
    contexts, uses = Contexts(text, rows), np.zeros(len(counts), np.int64)
    found, means = [], []
    days = groupby(text.log.between(*ALL_TIME[1:]), lambda each: each[0])
    for period, _ in groupby(days, lambda each: period_of(each[0], unit)):
        contexts.sums[:, 0] = contexts.uses[:, row] = contexts.tokens = uses[row] = 0
        contexts.add(text.passages(period, word))
        own_sum, own_uses = contexts.sums[:, 0].sum(axis=0), contexts.uses.sum(axis=0) - uses
        uses += own_uses
        if contexts.tokens:
            count = int(own_uses[row])
            found.append((period.name, count, round(1e6 * count / contexts.tokens, 2)))
            means.append((text.mean(own_sum) - text.mean_of_text(own_uses)) * own_sum.any())
    if not found:
        return []
    sums = contexts.sums.sum(axis=0)[1:]
    centred = (text.mean(sums) - text.mean_of_text(uses)) * sums.any(axis=1)[:, None]
    points = np.array(means) @ text.fit_map(centred, rows[1:], uses[rows[1:]])
    near = text.neighbours(points, [row] * len(found))
    return [Point(*each, neighbours) for each, neighbours in zip(found, near, strict=True)]
