"""Some words' frequencies and neighbours, period by period."""

from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from glove_stream.analysis.contexts import Contexts, DatedText
from glove_stream.analysis.evidence import DOCUMENTS, USES, Tally
from glove_stream.analysis.selection import Selection
from glove_stream.snapshots.similarity import most_frequent
from glove_stream.text.periods import Unit, period_of

_ANCHORS = 10_000
"""The words on which the map from contexts to vectors is fitted."""


@dataclass(frozen=True)
class Point:
    period: str
    count: int
    documents: int
    per_million: float
    interval: tuple[float, float]
    """The 95% confidence interval of `per_million`."""
    neighbours: list[str]


def timeline(
    text: DatedText, words: list[str], unit: Unit, chosen: Selection
) -> dict[str, list[Point]]:
    """For each word, a point for each period that has any text."""
    words = list(dict.fromkeys(words))
    own, counts = text.snapshot.rows(words), np.asarray(text.snapshot.counts)
    anchors = most_frequent(counts, counts > 0, _ANCHORS)
    anchors = anchors[~np.isin(anchors, own)]
    contexts, uses = Contexts(text, np.append(own, anchors)), np.zeros(len(counts))
    points, means = list[list[Point]](), []
    days = text.selector.stored.days_between(*chosen.period[1:])
    for period, _ in groupby(days, lambda day: period_of(day, unit)):
        contexts.sums[:, : len(own)] = contexts.uses[:, own] = 0
        contexts.restart_tally()
        if (tally := contexts.add(chosen._replace(period=period)).tally).tokens:
            uses += tally.words[:, USES]
            sums = contexts.sums[:, : len(own)].sum(axis=0)
            centre = text.mean_of_text(tally.words[:, USES])
            means.append(text.centred(sums, centre))
            points.append(_points(period.name, Tally(tally.words[own], tally.text)))
    if not points:
        return {word: [] for word in words}
    sums = contexts.sums.sum(axis=0)[len(own) :]
    centred = text.centred(sums, text.mean_of_text(uses))
    places = np.array(means) @ text.fit_map(centred, anchors, uses[anchors])
    found = {}
    for number, word in enumerate(words):
        near = text.neighbours(places[:, number], [own[number]] * len(points))
        found[word] = [replace(p[number], neighbours=n) for p, n in zip(points, near, strict=True)]
    return found


def _points(period: str, tally: Tally) -> list[Point]:
    rates = np.column_stack((tally.words[:, USES] / tally.tokens, *tally.intervals()))
    figures = (
        tally.words[:, [USES, DOCUMENTS]].astype(int).tolist(),
        (1e6 * rates).round(2).tolist(),
    )
    return [
        Point(period, count, documents, rate, (low, high), [])
        for (count, documents), (rate, low, high) in zip(*figures, strict=True)
    ]
