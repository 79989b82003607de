"""Each word's nearest neighbours, as a synonyms file for Solr, Elasticsearch or OpenSearch."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from glove_stream.machine.durable import output_file
from glove_stream.snapshots.mapped import MappedSnapshot, frequent_rows
from glove_stream.snapshots.similarity import nearest_rows

_SAFE_COSINE, _SAFE_COSINE_OF_A_FORM = 0.8, 0.65
_LEAST_STEM, _MOST_ENDING = 4, 2
_COMMON_SHARE, _MOST_COMMON_WORDS = 0.3, 1500
_MOST_WITH_A_COSINE = 5
_ROWS_AT_ONCE = 4096
_SYNTAX = re.compile(r"[\\,=#]")


class Rules(NamedTuple):
    neighbours: int | None = None
    min_cosine: float | None = None
    """If set, neighbours are chosen by this cosine instead of the default test for safe ones."""
    weight: float | None = None


def export_synonyms(snapshot: MappedSnapshot, out: Path, top: int | None, rules: Rules) -> int:
    """Write a rule for each of the `top` words that has neighbours among them; return how many.

    A rule goes one way, since nearness is not passed on from word to word as equivalence is.
    """
    rows, written, all_words = frequent_rows(snapshot, top), 0, list(snapshot.words)
    boost = "" if rules.weight is None else f"|{rules.weight:g}"
    if boost:  # Solr has no escape for the bar
        rows = rows[["|" not in all_words[row] for row in rows]]
    words, vectors, norms = (
        [all_words[r] for r in rows],
        snapshot.vectors[rows],
        snapshot.norms[rows],
    )
    most = rules.neighbours or (1 if rules.min_cosine is None else _MOST_WITH_A_COSINE)

    common = min(_MOST_COMMON_WORDS, _COMMON_SHARE * len(snapshot))

    def is_taken(place: int, other: int, cosine: float) -> bool:
        if rules.min_cosine is not None:
            return cosine >= rules.min_cosine
        # A rarer word would outweigh the one that was asked for, and a common one needs no help.
        return max(other + 1, common) <= place and cosine >= _safe_cosine(
            words[place], words[other]
        )

    with output_file(out) as file:
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            places = np.arange(start, min(len(rows), start + _ROWS_AT_ONCE))
            found = nearest_rows(vectors, norms, vectors[places], list(places[:, None]), most)
            for place, near in zip(places.tolist(), found, strict=True):
                if taken := [_escaped(words[n]) + boost for n, c in near if is_taken(place, n, c)]:
                    word = _escaped(words[place])
                    file.write(f"{word} => {', '.join([word, *taken])}\n".encode())
                    written += 1
    return written


def _safe_cosine(word: str, other: str) -> float:
    """The least cosine for a safe synonym. It is lower for two forms of one word."""
    stem = max(_LEAST_STEM, min(len(word), len(other)) - _MOST_ENDING)
    return _SAFE_COSINE_OF_A_FORM if word[:stem] == other[:stem] else _SAFE_COSINE


def _escaped(word: str) -> str:
    return _SYNTAX.sub(r"\\\g<0>", word)
