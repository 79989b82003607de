"""Classifying texts with a snapshot."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

from glove_stream.errors import SnapshotError
from glove_stream.machine.arrays import Bools, Floats
from glove_stream.snapshots.encoding.encoder import snapshot_encoder
from glove_stream.snapshots.encoding.labels import (
    MOST_TOKENS,
    Classifier,
    features_of,
    no_word_vectors,
    softmax,
)
from glove_stream.snapshots.mapped import MappedSnapshot, arrays_of, tokenizer_of
from glove_stream.snapshots.words import find_rows
from glove_stream.text.tokens.numbered import DocumentTokens
from glove_stream.text.values import Document, as_document, column_of

_TEXTS_AT_ONCE = 2048
_MOST_CHARS = 64 * MOST_TOKENS

Guess = tuple[str | None, float]
"""A label and the chance that it is right."""


class SnapshotClassifier:
    def __init__(self, snapshot: MappedSnapshot) -> None:
        if not (described := snapshot.manifest.get("labels")):
            raise SnapshotError(
                f"version {snapshot.version} has learned no labels; set training.label to their "
                'field and publish again with "glove-stream run --once", or from Python pass label='
            )
        if not described["names"]:
            field = snapshot.manifest["settings"]["training"]["label"]
            raise SnapshotError(
                f'no document of version {snapshot.version} has a value for "{field}"'
            )
        arrays = arrays_of(snapshot)
        self.names: list[str] = described["names"]
        self._model = Classifier(self.names, arrays["label_features"], arrays["label_weights"])
        self._words, self._tokenizer = snapshot.words, tokenizer_of(snapshot)
        self._word_vectors = (
            snapshot_encoder(snapshot).of_words if snapshot.text_space else no_word_vectors
        )

    def best(self, texts: Iterable[Any], topn: int) -> list[list[Guess]]:
        chances, is_known = self.chances(texts)
        order = np.argsort(-chances, axis=1, kind="stable")[:, :topn]
        found = zip(
            order.tolist(), np.take_along_axis(chances, order, 1).tolist(), is_known, strict=True
        )
        return [
            [(self.names[n], chance) for n, chance in zip(*own, strict=True)]
            if known
            else [(None, 0.0)]
            for *own, known in found
        ]

    def chances(self, texts: Iterable[Any]) -> tuple[Floats, Bools]:
        """A column for each of `names`; and whether any part of each text is known."""
        documents = map(as_document, column_of(texts, "strings"))
        parts = [(np.empty((0, len(self.names)), np.float32), np.empty(0, np.bool_))]
        while some := [self._tokens(each) for each in islice(documents, _TEXTS_AT_ONCE)]:
            found = DocumentTokens.of(some)
            scores, is_known = self._model.scores(features_of(found, self._word_vectors))
            has_row = (find_rows(self._words, found.words) >= 0)[found.tokens]
            is_known[np.arange(len(some)).repeat(found.sizes)[has_row]] = True
            parts.append((softmax(scores), is_known))
        return np.vstack([chances for chances, _ in parts]), np.hstack(
            [known for _, known in parts]
        )

    def _tokens(self, document: Document) -> list[str]:
        return list(filter(None, self._tokenizer.tokens_of(document[:_MOST_CHARS])[:MOST_TOKENS]))
