"""Softmax regression by AdaGrad, and the scale that makes its chances honest."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from glove_stream.machine.arrays import Floats, Ids, Longs, ranges
from glove_stream.snapshots.encoding.labels import Classifier, TextFeatures, softmax
from glove_stream.text_vectors.composition import Gradients, WeightedSums

MOST_WEIGHTS = 1 << 24
_LEAST_TEXTS_WITH_A_WORD_PAIR = 2
"""Rarer ones teach little, and would let a reader piece a document together."""
_BATCH, _LEAST_STEPS_AN_EPOCH = 128, 8
_RATE, _DENSE_RATE, _LEAST_SQUARE = 3.0, 0.5, 0.3
_TOKENS_FOR_GOOD_VECTORS = 50_000
_DENSE_DROPOUT = 0.25
"""Some visits go without the text vector, or it would keep a telling word from being learned."""
_EPOCHS, _LEAST_VISITS = (6, 20), 20_000
_SCALES = np.geomspace(0.4, 2.5, 41).astype(np.float32)
_LEAST_TEXTS_TO_SCALE_BY = 50


class LabelFit(NamedTuple):
    model: Classifier
    squares: Floats
    """The AdaGrad sum of each row of its weights."""


def blank_fit(dense_columns: int) -> LabelFit:
    weights = np.zeros((dense_columns, 0), np.float32)
    return LabelFit(
        Classifier([], np.empty(0, np.int32), weights), np.zeros(dense_columns, np.float32)
    )


def only(texts: TextFeatures, chosen: Longs) -> TextFeatures:
    places = ranges(starts := texts.edges[chosen], stops := texts.edges[chosen + 1])
    edges = np.append(0, np.cumsum(stops - starts))
    return TextFeatures(texts.features[places], texts.values[places], edges, texts.dense[chosen])


def extended(fit: LabelFit, names: list[str], features: Ids) -> LabelFit:
    """A copy with just these labels, and with the commonest of the new features that fit."""
    old, (distinct, texts) = fit.model, np.unique(features, return_counts=True)
    is_new = (old.rows_of(distinct) < 0) & (texts >= _LEAST_TEXTS_WITH_A_WORD_PAIR * (distinct & 1))
    room = max(0, MOST_WEIGHTS // len(names) - len(old.features))
    new = distinct[is_new][np.argsort(-texts[is_new], kind="stable")[:room]]
    merged = np.sort(np.append(old.features, new))
    size = len(fit.squares) + len(new)
    rows = np.append(merged.searchsorted(old.features), np.arange(len(merged), size))
    weights, squares = np.zeros((size, len(names)), np.float32), np.zeros(size, np.float32)
    if old.names:
        column_of = {name: column for column, name in enumerate(old.names)}
        columns = np.array([column_of.get(name, -1) for name in names])
        weights[rows], squares[rows] = old.weights[:, columns] * (columns >= 0), fit.squares
    return LabelFit(Classifier(names, merged, weights), squares)


def train(
    fit: LabelFit,
    texts: TextFeatures,
    labels: Longs,
    stored_tokens: int,
    random: np.random.Generator,
    report: Callable[[float], None],
) -> None:
    """`labels` are columns of the weights, which change in place."""
    (model, squares), size = fit, len(labels)
    sums = WeightedSums(
        model.rows_of(texts.features), texts.edges[:-1], texts.edges[1:], texts.values
    )
    dense_rows = np.arange(len(model.features), len(squares))
    dense_weights = model.weights[len(model.features) :]
    each_column = WeightedSums.identity(len(dense_rows))
    dense_rate = _DENSE_RATE * min(1, stored_tokens / _TOKENS_FOR_GOOD_VECTORS) ** 0.5
    epochs = int(np.clip(_LEAST_VISITS / size, *_EPOCHS))
    steps = min(size, max(_LEAST_STEPS_AN_EPOCH, size // _BATCH))
    for epoch in range(epochs):
        report(epoch / epochs)
        for batch in np.array_split(random.permutation(size), steps):
            own, dense = sums.only(batch), texts.dense[batch]
            dense[random.random(len(batch)) < _DENSE_DROPOUT, :-1] = 0
            errors = softmax(own.of(model.weights) + dense @ dense_weights)
            errors[np.arange(len(batch)), labels[batch]] -= 1
            Gradients.through(own, errors).descend(model.weights, squares, _RATE, _LEAST_SQUARE)
            by_column = Gradients(dense_rows, each_column, dense.T @ errors)
            by_column.descend(model.weights, squares, dense_rate, _LEAST_SQUARE)


def honest_scale(scores: Floats, labels: Longs) -> float:
    """The factor for scores under which the right labels of unseen texts are likeliest."""
    if len(labels) < _LEAST_TEXTS_TO_SCALE_BY:
        return 1.0
    right = (softmax(scores * scale)[np.arange(len(labels)), labels] for scale in _SCALES)
    return float(_SCALES[np.argmax([np.log(chances + 1e-9).sum() for chances in right])])
