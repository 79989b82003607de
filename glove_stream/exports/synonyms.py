"""Each word's nearest neighbours, as a synonyms file for Solr, Elasticsearch or OpenSearch."""

import re
from pathlib import Path

import numpy as np

from glove_stream.machine.durable import output_file
from glove_stream.snapshots.reader import Snapshot, frequent_rows
from glove_stream.snapshots.similarity import nearest_rows

MOST_SYNONYMS = 5
LEAST_COSINE = 0.7
_ROWS_AT_ONCE = 4096
_SYNTAX = re.compile(r"[\\,=#]")


def export_synonyms(
    snapshot: Snapshot, out: Path, top: int | None, most: int, least_cosine: float
) -> int:
    """Write a rule for each of the `top` words that has neighbours among them; return how many.

    A rule goes one way, since nearness is not passed on from word to word as equivalence is.
    """
    rows, written = frequent_rows(snapshot, top), 0
    words = [_SYNTAX.sub(r"\\\g<0>", snapshot.words[row]) for row in rows]
    vectors, norms = snapshot.vectors[rows], snapshot.norms[rows]
    with output_file(out) as file:
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            places = np.arange(start, min(len(rows), start + _ROWS_AT_ONCE))
            found = nearest_rows(vectors, norms, vectors[places], list(places[:, None]), most)
            for place, near in zip(places, found, strict=True):
                if synonyms := [words[other] for other, cosine in near if cosine >= least_cosine]:
                    file.write(
                        f"{words[place]} => {', '.join([words[place], *synonyms])}\n".encode()
                    )
                    written += 1
    return written
