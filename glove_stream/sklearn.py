"""A scikit-learn transformer and a classifier. They need the `sklearn` extra."""

import copy
import os
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from glove_stream.api import Stream
from glove_stream.errors import GloveStreamError, NoVectorsError, SettingError, import_extra
from glove_stream.machine.arrays import Array, Floats
from glove_stream.snapshots.encoding.classifying import SnapshotClassifier
from glove_stream.snapshots.reader import Snapshot, in_memory
from glove_stream.text.values import as_labels, is_gap

if not TYPE_CHECKING:
    import_extra("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_is_fitted, column_or_1d

_LABEL = "label"
_Files = dict[str, bytes | str]
"""By path: the content of a file, or the target of a link."""


class _TextEstimator(BaseEstimator):  # type: ignore[misc]
    """The parameters are keys of `config.toml`; `settings` may hold any others. Once fitted,
    `snapshot_` has the vectors. The text is kept in memory, as tokens, so that `partial_fit` can
    carry on in the same space. A pickle holds it only with `keep_text`.
    """

    snapshot_: Snapshot

    def __init__(
        self,
        dim: int = 100,
        *,
        window: int = 10,
        min_count: int = 5,
        epochs: int = 16,
        lowercase: bool = True,
        seed: int = 0,
        threads: int = 0,
        keep_text: bool = False,
        teacher: str = "",
        settings: dict[str, Any] | None = None,
    ) -> None:
        self.dim = dim
        self.window = window
        self.min_count = min_count
        self.epochs = epochs
        self.lowercase = lowercase
        self.seed = seed
        self.threads = threads
        self.keep_text = keep_text
        self.teacher = teacher
        self.settings = settings

    def __getstate__(self) -> dict[str, Any]:
        """A `_state` of None says that there was text, and that it was left out."""
        state = dict(super().__getstate__())
        return state | {"_state": None} if "_state" in state and not self.keep_text else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        older = {"keep_text": True, "teacher": ""} | (
            {"_state": None} if "snapshot_" in state else {}
        )
        super().__setstate__(older | state)  # pickles of earlier releases lack these

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Unlike a pickle, a copy stays in this process, and so keeps the text."""
        twin = type(self).__new__(type(self))
        twin.__dict__.update(copy.deepcopy(self.__dict__, memo))
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def _state_to_carry_on(self) -> _Files:
        if (state := getattr(self, "_state", {})) is None:
            raise GloveStreamError(
                "this estimator was pickled without its text, so it can only be fitted anew; "
                "set keep_text=True before pickling one that is to carry on"
            )
        return state

    def _update(
        self, documents: Iterable[Any], state: _Files, labels: list[str | None] | None = None
    ) -> Self:
        settings = self.get_params()
        del settings["keep_text"]
        others = settings.pop("settings") or {}
        for key in sorted(others.keys() & settings.keys()):
            if settings[key] not in (others[key], getattr(type(self)(), key)):
                raise ValueError(
                    f"{key} is given both as a parameter and in settings; give it once"
                )
        settings |= {"keep": 1, **others} | ({} if labels is None else {"label": _LABEL})
        fields = None if labels is None else {_LABEL: labels}
        if state and hasattr(self, "snapshot_"):  # later steps were fitted to these features
            settings["text_vectors"] = bool(self.snapshot_.text_space)
        with tempfile.TemporaryDirectory(prefix="glove-stream-") as folder:
            _unpack(state, Path(folder))
            try:
                self.snapshot_ = in_memory(
                    Stream(folder, **settings).update(documents, fields=fields)
                )
            except SettingError as error:
                raise SettingError(type(self).__name__, error.args[1]) from None
            except NoVectorsError:
                self.__dict__.pop("snapshot_", None)
                self._state = _packed(Path(folder))
                raise
            self._state = _packed(Path(folder))
        return self


class TextEmbedder(TransformerMixin, _TextEstimator):  # type: ignore[misc]
    """Learns word vectors from documents, and turns each document into a vector."""

    def fit(self, X: Iterable[Any], y: object = None) -> Self:
        return self._update(X, {})

    def partial_fit(self, X: Iterable[Any], y: object = None) -> Self:
        """Until there is enough text for vectors, the documents are counted and no more."""
        with suppress(NoVectorsError):
            self._update(X, self._state_to_carry_on())
        return self

    def transform(self, X: Iterable[Any]) -> Floats:
        check_is_fitted(self)
        return (self.snapshot_.encode if self.snapshot_.text_space else self.snapshot_.embed)(X)

    def fit_transform(self, X: Iterable[Any], y: object = None) -> Floats:
        documents = list(X) if iter(X) is X else X  # an iterator would be spent by fitting
        return self.fit(documents).transform(documents)

    def get_feature_names_out(self, input_features: object = None) -> Array:
        check_is_fitted(self)
        return np.array(
            [f"textembedder{n}" for n in range(self.snapshot_.vectors.shape[1])], object
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags


class TextClassifier(ClassifierMixin, _TextEstimator):  # type: ignore[misc]
    """Learns labels from documents. One whose label is None or NaN still adds its text."""

    classes_: Array

    def fit(self, X: Iterable[Any], y: Any) -> Self:
        return self._learn(X, y, [], {})

    def partial_fit(self, X: Iterable[Any], y: Any, classes: Any = None) -> Self:
        """New labels may come at any time, so `classes` can be left out."""
        known = [*getattr(self, "classes_", ()), *(() if classes is None else classes)]
        return self._learn(X, y, known, self._state_to_carry_on())

    def predict(self, X: Iterable[Any]) -> Array:
        chances = self.predict_proba(X)
        return self.classes_[chances.argmax(axis=1)]

    def predict_proba(self, X: Iterable[Any]) -> Array:
        check_is_fitted(self, "classes_")
        classifier = SnapshotClassifier(self.snapshot_)
        chances, _ = classifier.chances(X)
        column_of = {_name_of(each): column for column, each in enumerate(self.classes_)}
        by_class = np.zeros((len(chances), len(self.classes_)))
        by_class[:, [column_of[name] for name in classifier.names]] = chances
        return by_class / by_class.sum(axis=1, keepdims=True)

    def _learn(self, X: Iterable[Any], y: Any, known: list[Any], state: _Files) -> Self:
        is_gaps_and_strings = isinstance(y, list | tuple)  # numpy would spell a gap among strings
        given = column_or_1d(np.array(y, object) if is_gaps_and_strings else y, warn=True).tolist()
        labelled = [each for each in given if not is_gap(each)]
        if not (labelled or known):
            raise ValueError("y holds no label")
        classes = unique_labels(np.array(known + labelled))
        if len({*map(_name_of, classes)} - {None}) < len(classes):
            raise ValueError("labels must not be empty, or differ only in their outer spaces")
        self._update(X, state, list(map(_name_of, given)))
        self.classes_ = classes
        return self


def _name_of(label: Any) -> str | None:
    return next(iter(as_labels(label)), None)


def _packed(folder: Path) -> _Files:
    paths = (path for path in folder.rglob("*") if path.is_symlink() or path.is_file())
    return {
        str(path.relative_to(folder)): os.readlink(path) if path.is_symlink() else path.read_bytes()
        for path in paths
    }


def _unpack(files: _Files, folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            (folder / name).symlink_to(content)
        else:
            (folder / name).write_bytes(content)
