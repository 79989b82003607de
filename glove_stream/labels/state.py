"""What is kept of the classifier from one version to the next, in the model's checkpoint."""

import json
from typing import NamedTuple

import numpy as np

from glove_stream.labels.fitting import LabelFit
from glove_stream.machine.arrays import Longs
from glove_stream.snapshots.encoding.labels import Classifier
from glove_stream.training.model import LabelProgress, Model

_BLOCKS = ("label names", "label features", "label weights", "label squares", "label guesses")


class LabelState(NamedTuple):
    progress: LabelProgress
    fit: LabelFit
    guesses: Longs
    """For the latest documents: the id, and the index of the name guessed before it was learned."""


def load_labels(model: Model | None) -> LabelState | None:
    if model is None or (progress := model.progress.labels) is None:
        return None
    names, features, weights, squares, guesses = (model.extras[name] for name in _BLOCKS)
    classifier = Classifier(json.loads(names.tobytes()), features[:, 0].view(np.int32), weights)
    return LabelState(progress, LabelFit(classifier, squares[:, 0]), guesses.view(np.int64))


def keep_labels(model: Model, state: LabelState | None) -> None:
    model.progress.labels = state.progress if state else None
    for name in _BLOCKS:
        model.extras.pop(name, None)
    if state:
        (names, features, weights), squares = state.fit
        listed = json.dumps(names).encode()
        padded = np.frombuffer(listed + b" " * (-len(listed) % 4), np.uint8).reshape(-1, 4)
        blocks = padded, features[:, None], weights, squares[:, None], state.guesses
        # A checkpoint holds only float32, so all else goes in by its bytes.
        model.extras.update(zip(_BLOCKS, (each.view(np.float32) for each in blocks), strict=True))
