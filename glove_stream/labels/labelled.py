"""The stored documents that have a label, and their features."""

from collections import Counter

import numpy as np

from glove_stream.counts.view import CountsView
from glove_stream.machine.arrays import Longs
from glove_stream.snapshots.encoding.labels import (
    MOST_TOKENS,
    TextFeatures,
    WordVectors,
    features_of,
)

MOST_LABELS = 1024
MOST_DOCUMENTS = 500_000
_DOCUMENTS_AT_ONCE = 4096


class LabelledDocuments:
    """The latest, in rising order of id. Valid for the life of one view."""

    def __init__(self, counts: CountsView, word_vectors: WordVectors) -> None:
        self._counts, self._word_vectors = counts, word_vectors
        stored = counts.documents.labels(MOST_DOCUMENTS)
        uses = Counter(label.name for label in stored.values())
        self.names = sorted(name for name, _ in uses.most_common(MOST_LABELS))
        self.labels_left_out = len(uses) - len(self.names)
        index_of = {name: index for index, name in enumerate(self.names)}
        found = [
            (id, index_of[each.name], each.change)
            for id, each in stored.items()
            if each.name in index_of
        ]
        self.ids, self.labels, self.changes = np.array(found[::-1], np.int64).reshape(-1, 3).T

    def within(self, places: Longs, tokens: int) -> Longs:
        """The first of some documents, as far as they hold so many tokens."""
        sizes = self._counts.documents.table.column(self.ids[places], "size").clip(1, MOST_TOKENS)
        return places[np.cumsum(sizes) - sizes < tokens]

    def features(self, places: Longs) -> TextFeatures:
        counts, parts = self._counts, []
        documents = counts.documents.first_tokens(self.ids[places], MOST_TOKENS)
        for first in range(0, len(documents), _DOCUMENTS_AT_ONCE):
            found = counts.spelled(documents[first : first + _DOCUMENTS_AT_ONCE])
            parts.append(features_of(found, self._word_vectors))
        features, values, edges, dense = zip(*parts, strict=True)
        joined_edges = np.append(0, np.cumsum(np.concatenate([*map(np.diff, edges)])))
        return TextFeatures(
            np.concatenate(features), np.concatenate(values), joined_edges, np.vstack(dense)
        )
