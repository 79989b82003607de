"""The words whose use or frequency differs between two periods."""

from dataclasses import dataclass

import numpy as np

from glove_stream.analysis.contexts import Contexts, DatedText
from glove_stream.analysis.periods import Period
from glove_stream.display import span_text
from glove_stream.errors import GloveStreamError
from glove_stream.machine.arrays import Array, Longs
from glove_stream.snapshots.similarity import row_cosines
from glove_stream.storage.indexes import counted_days
from glove_stream.text.dates import iso_span

LEAST_USES = 10
"""In each half of each period, for a word's use to be compared."""
_STANDARD_ERRORS = 3


@dataclass(frozen=True)
class Difference:
    word: str
    score: float
    old_count: int
    new_count: int
    old_neighbours: list[str]
    new_neighbours: list[str]


@dataclass(frozen=True)
class Comparison:
    old: str
    new: str
    old_tokens: int
    new_tokens: int
    compared: int
    noise_floor: float
    changed: list[Difference]
    rising: list[Difference]
    falling: list[Difference]


def compare(text: DatedText, old: Period, new: Period, top: int) -> Comparison:
    _check(text, old, new)
    rows = np.flatnonzero(np.asarray(text.snapshot.counts) > 0)
    sides = [Contexts(text, rows).add(text.passages(period)) for period in (old, new)]
    uses = np.array([side.uses[:, rows] for side in sides])  # by period, half and word
    counts, centres = uses.sum(axis=1), [text.mean_of_text(s.uses.sum(axis=0)) for s in sides]

    def centred(side: int, places: Longs, halves: slice = slice(2)) -> Array:
        sums = sides[side].sums[halves, places].sum(axis=0)
        return (text.mean(sums) - centres[side]) * sums.any(axis=1)[:, None]

    known = [np.flatnonzero(each >= min(LEAST_USES, each.max(initial=0))) for each in counts]
    to_space = text.fit_map(
        np.vstack([centred(side, known[side]) for side in range(2)]),
        rows[np.concatenate(known)],
        np.concatenate([counts[side, known[side]] for side in range(2)]),
    )

    def ranked(places: Longs, scores: Array) -> list[Difference]:
        best = np.argsort(-scores, kind="stable")[:top]
        best = best[scores[best] > 0]
        places = places[best]
        words = [text.snapshot.words[row] for row in rows[places]]
        near = [
            text.neighbours(centred(side, places) @ to_space, rows[places]) for side in range(2)
        ]
        rounded = scores[best].round(3).tolist()
        return list(map(Difference, words, rounded, *counts[:, places].tolist(), *near))

    compared = np.flatnonzero(uses.min(axis=(0, 1)) >= LEAST_USES)
    quarters = (centred(side, compared, slice(n, n + 1)) for side in range(2) for n in range(2))
    scores, floor = _change(*(_directions(quarter @ to_space) for quarter in quarters))
    tokens, used = [side.tokens for side in sides], np.flatnonzero(counts.any(axis=0))
    growth, error = _growth(counts[:, used], tokens)
    return Comparison(
        *(old.name, new.name, tokens[0], tokens[1], len(compared), round(floor, 3)),
        changed=ranked(compared, scores),
        rising=ranked(used, growth - error),
        falling=ranked(used, -growth - error),
    )


def _check(text: DatedText, old: Period, new: Period) -> None:
    if old.first <= new.last and new.first <= old.last:
        raise GloveStreamError(f"the periods {old.name} and {new.name} overlap")
    for period in (old, new):
        if not any(tokens for _, _, tokens in text.log.between(*period[1:])):
            span = span_text(iso_span(counted_days(text.txn)))
            hint = f"; it covers {span}" if span else ""
            raise GloveStreamError(f"no counted text is dated {period.name}{hint}")


def _directions(points: Array) -> Array:
    """At length 1, but a short one stays short: a word that goes with anything has no direction."""
    lengths = np.linalg.norm(points, axis=1, keepdims=True)
    return points / np.maximum(lengths, np.median(lengths) + 1e-30) if len(points) else points


def _change(old_a: Array, old_b: Array, new_a: Array, new_b: Array) -> tuple[Array, float]:
    """Each word's score, and the greatest that noise alone gives any of them.

    The score is how far the two halves agree on a word's move, which noise does not inflate.
    The same product of the moves within each period is pure noise. It is scaled to the spread
    that the score would have, which is greater where one period has much less text.
    """
    scores = np.einsum("ij,ij->i", new_a - old_a, new_b - old_b)
    within = old_a - old_b, new_a - new_b
    noise = row_cosines(*within) * sum(np.square(each).sum(axis=1) for each in within) / 2
    return scores, float(np.abs(noise).max(initial=0))


def _growth(counts: Longs, tokens: list[int]) -> tuple[Array, Array]:
    """The doublings of each word's frequency, and how much of that chance could explain."""
    old, new = counts + 1
    growth = np.log2(new / tokens[1] * tokens[0] / old)
    return growth, _STANDARD_ERRORS * np.sqrt(1 / old + 1 / new) / np.log(2)
