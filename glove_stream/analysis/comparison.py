"""The words whose use or frequency differs between two periods or groups."""

from dataclasses import dataclass, field

import numpy as np

from glove_stream.analysis.contexts import Contexts, DatedText
from glove_stream.analysis.evidence import DOCUMENTS, USES, Tally, growth
from glove_stream.analysis.examples import Concordance, Example, Uses
from glove_stream.analysis.selection import Selection
from glove_stream.errors import GloveStreamError
from glove_stream.machine.arrays import Array, Longs
from glove_stream.snapshots.similarity import row_cosines, unit_rows

LEAST_USES = 10
"""A word's use is compared only if each half of each side has this many uses."""
_USES_WEIGHED = 200
"""A word's examples on one side are chosen from this many of its uses."""


@dataclass(frozen=True)
class Difference:
    word: str
    score: float
    old_count: int
    new_count: int
    documents: tuple[int, int]
    old_neighbours: list[str]
    new_neighbours: list[str]
    examples: dict[str, list[Example]] = field(default_factory=dict)


@dataclass(frozen=True)
class Comparison:
    old: str
    new: str
    old_tokens: int
    new_tokens: int
    documents: tuple[int, int]
    untagged: dict[str, int]
    """By field, the counted documents that have no such tag."""
    compared: int
    noise_floor: float
    changed: list[Difference]
    rising: list[Difference]
    falling: list[Difference]


def compare(
    text: DatedText, old: Selection, new: Selection, top: int, examples: int = 0
) -> Comparison:
    """Compare two selections. Only differences that chance would not explain are listed."""
    _check(text, old, new)
    sides = _Sides(text, (old, new))
    compared = np.flatnonzero(sides.uses.min(axis=(0, 1)) >= LEAST_USES)
    quarters = (
        sides.points(side, compared, slice(n, n + 1)) for side in range(2) for n in range(2)
    )
    scores, floor = _change(*map(_directions, quarters))
    doublings, is_sure = growth(*sides.tallies)
    sure, is_above = np.flatnonzero(is_sure), scores.round(3) > round(floor, 3)
    lists = (
        sides.ranked(compared[is_above], scores[is_above], top),
        sides.ranked(sure, doublings[sure], top),
        sides.ranked(sure, -doublings[sure], top),
    )
    if examples:
        sides.add_examples([each for found in lists for each in found], examples)
    before, after = sides.tallies
    sizes = before.tokens, after.tokens, (before.documents, after.documents)
    untagged = text.selector.untagged(old, new)
    return Comparison(old.name, new.name, *sizes, untagged, len(compared), round(floor, 3), *lists)


class _Sides:
    """Statistics of both sides. Words are numbered among those that have text."""

    def __init__(self, text: DatedText, selections: tuple[Selection, Selection]) -> None:
        self._text, self._selections = text, selections
        self._rows = rows = np.flatnonzero(np.asarray(text.snapshot.counts) > 0)
        self._contexts = [Contexts(text, rows).add(each) for each in selections]
        self.tallies = [Tally(each.tally.words[rows], each.tally.text) for each in self._contexts]
        self._centres = [text.mean_of_text(each.tally.words[:, USES]) for each in self._contexts]
        self.uses = np.array([each.uses[:, rows] for each in self._contexts])
        """Counts, indexed by side, half and word."""
        counts = self.uses.sum(axis=1)
        known = [np.flatnonzero(each >= min(LEAST_USES, each.max(initial=0))) for each in counts]
        self._to_space = text.fit_map(
            np.vstack([self._centred(side, known[side]) for side in range(2)]),
            rows[np.concatenate(known)],
            np.concatenate([counts[side, known[side]] for side in range(2)]),
        )

    def points(self, side: int, places: Longs, halves: slice = slice(2)) -> Array:
        """The positions in the published space that the words' contexts imply."""
        return self._centred(side, places, halves) @ self._to_space

    def ranked(self, places: Longs, scores: Array, top: int) -> list[Difference]:
        best = np.argsort(-scores, kind="stable")[:top]
        best = best[scores[best] > 0]
        places, text = places[best], self._text
        words = [text.snapshot.words[row] for row in self._rows[places]]
        near = [text.neighbours(self.points(side, places), self._rows[places]) for side in range(2)]
        tallied = np.array([each.words[places] for each in self.tallies], np.int64)
        documents = zip(*tallied[..., DOCUMENTS].tolist(), strict=True)
        rounded = scores[best].round(3).tolist()
        return list(map(Difference, words, rounded, *tallied[..., USES].tolist(), documents, *near))

    def add_examples(self, differences: list[Difference], most: int) -> None:
        """Add the uses that are most typical of each side, and least typical of the other."""
        text, words = self._text, [each.word for each in differences]
        concordance = Concordance(text.store, text.txn, text.selector)
        places = self._rows.searchsorted(text.snapshot.rows(words))
        points = [unit_rows(self.points(side, places)) for side in range(2)]
        for side, name in enumerate(("old", "new")):
            found = concordance.find(words, self._selections[side], max(most, _USES_WEIGHED))
            leanings = points[side] - points[1 - side]
            for difference, (word, uses), leaning in zip(differences, found, leanings, strict=True):
                contexts = text.mean(text.sums_around(uses["around"])) - self._centres[side]
                best = np.argsort(-unit_rows(contexts @ self._to_space) @ leaning, kind="stable")
                difference.examples[name] = concordance.examples(Uses(word, uses[best[:most]]))

    def _centred(self, side: int, places: Longs, halves: slice = slice(2)) -> Array:
        sums = self._contexts[side].sums[halves, places].sum(axis=0)
        return self._text.centred(sums, self._centres[side])


def _check(text: DatedText, old: Selection, new: Selection) -> None:
    if old.tags or new.tags:
        if shared := text.selector.shared_documents(old, new):
            raise GloveStreamError(f"{old.name} and {new.name} overlap in {shared:,} documents")
    elif old.period.first <= new.period.last and new.period.first <= old.period.last:
        raise GloveStreamError(f"the periods {old.name} and {new.name} overlap")
    for each in (old, new):
        text.selector.require_text(each)


def _directions(points: Array) -> Array:
    """Normalise to length 1, but keep short vectors short: their direction is mostly noise."""
    lengths = np.linalg.norm(points, axis=1, keepdims=True)
    return points / np.maximum(lengths, np.median(lengths) + 1e-30) if len(points) else points


def _change(old_a: Array, old_b: Array, new_a: Array, new_b: Array) -> tuple[Array, float]:
    """Each word's score, and the greatest that noise alone gives any of them.

    The score is how far the two halves agree on a word's move, which noise does not inflate.
    The same product of the moves within each side is pure noise. It is scaled to the spread
    that the score would have, which is greater where one side has much less text.
    """
    scores = np.einsum("ij,ij->i", new_a - old_a, new_b - old_b)
    within = old_a - old_b, new_a - new_b
    noise = row_cosines(*within) * sum(np.square(each).sum(axis=1) for each in within) / 2
    return scores, float(np.abs(noise).max(initial=0))
