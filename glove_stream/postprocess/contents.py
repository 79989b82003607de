"""From a model to the arrays of a snapshot, through a list of transforms."""

from typing import Protocol

import numpy as np

from glove_stream.config import Training
from glove_stream.counts.editor import CountsEditor
from glove_stream.machine.arrays import Floats
from glove_stream.machine.tracking import Tracker
from glove_stream.postprocess.subwords import SubwordTransform
from glove_stream.postprocess.whitening import WhiteningTransform
from glove_stream.snapshots.files import Contents
from glove_stream.training.model import Means, Model
from glove_stream.vocabulary.keys import word_keys


class Transform(Protocol):
    def apply(self, contents: Contents, model: Model, settings: Training) -> Contents:
        """It may change the arrays of `contents`, and of the model only its own saved state."""


class ContentsMaker:
    def __init__(self, counts: CountsEditor, tracker: Tracker, has_model_parts: bool) -> None:
        self._rows, self._has_model_parts = counts.rows, has_model_parts
        self._whitening = WhiteningTransform(counts)
        self._subwords = SubwordTransform(counts, tracker)
        self._transforms: list[Transform] = [self._whitening, self._subwords]

    def warm_up(self, model: Model, settings: Training) -> None:
        if settings.spelling:
            self._subwords.fit_of(model)

    def whitened(self, model: Model, settings: Training) -> Contents:
        """The model's vectors with only whitening applied, to compare the model with a snapshot."""
        return self._whitening.apply(self._bare(model.means), model, settings)

    def finished(self, model: Model | None, settings: Training) -> Contents:
        """The contents with every transform applied. With no model, every row is blank."""
        means = model.means if model else Means.from_sums(self._zeros(settings.dim))
        contents = self._bare(means)
        if model:
            for transform in self._transforms:
                contents = transform.apply(contents, model, settings)
        if not self._has_model_parts:
            return contents._replace(model_parts={})
        parts = {"context_vectors": means.context_vectors, "biases": means.biases}
        if not (is_present := self._rows.is_present).all():
            parts = {name: np.where(is_present[:, None], part, 0) for name, part in parts.items()}
        return contents._replace(model_parts=parts | dict(contents.model_parts))

    def _zeros(self, dim: int) -> Floats:
        return np.zeros((len(self._rows), dim), np.float32)

    def _bare(self, means: Means) -> Contents:
        """The contents before any transform. A word with no text keeps a row, but has no name."""
        rows, is_present = self._rows, self._rows.is_present
        words = rows.words.copy()
        absent_rows = [row for row in np.flatnonzero(~is_present).tolist() if words[row]]
        absent = np.array([absent_rows, word_keys([words[row] for row in absent_rows])], np.int64).T
        for row in absent_rows:
            words[row] = ""
        dim = means.vectors.shape[1]
        unchanged = np.eye(dim + 1, dim, dtype=np.float32)
        return Contents(words, rows.frequencies * is_present, means.vectors, unchanged, absent)
