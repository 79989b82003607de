"""The arrays of one version, which the reader, the writers and the exports all build on."""

from collections.abc import Iterator
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from glove_stream.errors import SnapshotError
from glove_stream.machine.arrays import Array, Floats, Longs
from glove_stream.snapshots import layout
from glove_stream.snapshots.loading import load_arrays
from glove_stream.snapshots.search.files import DocumentFiles, check_documents, load_documents
from glove_stream.snapshots.similarity import most_frequent
from glove_stream.snapshots.words import Words, named_rows

if TYPE_CHECKING:
    from glove_stream.text.tokens.tokenizer import Tokenizer

_State = tuple[Path | None, layout.Manifest, dict[str, Array], DocumentFiles | str]
_NOT_OPENED = "this snapshot was opened or pickled without any documents"


class MappedSnapshot:
    def __init__(self, folder: Path, with_documents: bool = True) -> None:
        manifest = layout.read_manifest(folder)
        try:
            documents = load_documents(folder, manifest) if with_documents else _NOT_OPENED
            self.__setstate__((folder, manifest, load_arrays(folder, manifest), documents))
        except OSError:
            raise
        except Exception as error:  # numpy parses a header as Python, which can raise anything
            raise SnapshotError(f"{folder} is damaged: {error}") from error

    def __getstate__(self) -> _State:
        """A pickle holds the vectors themselves, so it outlives their version."""
        return self.path, self.manifest, arrays_of(self), live_documents(self)

    def __setstate__(self, state: _State) -> None:
        # A pickle of 0.3 has three items.
        self.path, self.manifest, self._arrays = _, _, arrays = state[:3]
        self._documents = state[3] if len(state) > 3 else _NOT_OPENED
        for array in arrays.values():
            array.flags.writeable = False
        self.version: int = self.manifest["version"]
        self.space: str = self.manifest["space"]
        self.text_space: str | None = self.manifest.get("text_space")
        self.vectors: Floats = arrays["vectors"]
        self.dim: int = self.vectors.shape[1]
        self.norms: Floats = arrays["norms"]
        self.counts: Longs = arrays["counts"]
        offsets, index = np.asarray(arrays["word_offsets"]), np.asarray(arrays["word_index"])
        self.words = Words(arrays[layout.TEXT], offsets, index)
        self._size = len(index)
        if len(self.words) != len(self.vectors) or offsets[-1] != len(arrays[layout.TEXT]):
            raise ValueError("its files do not agree in size")

    @property
    def context_vectors(self) -> Floats:
        return self._model_part("context_vectors")

    @property
    def biases(self) -> Floats:
        return self._model_part("biases")

    @property
    def text_vectors(self) -> Floats:
        if "text_vectors" not in self._arrays:
            raise SnapshotError(
                f"version {self.version} has no text vectors; set training.text_vectors = true and "
                'publish again with "glove-stream run --once", or use embed'
            )
        return self._arrays["text_vectors"]

    def __len__(self) -> int:
        """The number of words. Absent and purged ones have a row but are not among them."""
        return self._size

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[str]:
        return filter(None, self.words)

    def __contains__(self, word: object) -> bool:
        return (str(word) if isinstance(word, Integral) else word) in self.words

    def _model_part(self, name: str) -> Floats:
        if name not in self._arrays:
            raise SnapshotError(
                f"version {self.version} has no word or context vectors and no biases, "
                "since it was published with snapshots.model_parts = false"
            )
        return self._arrays[name]


def tokenizer_of(snapshot: MappedSnapshot) -> "Tokenizer":
    from glove_stream.text.tokens.tokenizer import RULES, Tokenizer  # it loads `regex`

    settings = snapshot.manifest["settings"]["tokens"]
    if (rule := settings.get("rule", 1)) not in RULES:
        raise SnapshotError(
            f"version {snapshot.version} uses token rule {rule}; upgrade glove-stream"
        )
    return Tokenizer(settings["mode"], settings["lowercase"], rule, settings.get("drop", ""))


def arrays_of(snapshot: MappedSnapshot) -> dict[str, Array]:
    return {name: np.asarray(array) for name, array in snapshot._arrays.items()}


def documents_of(snapshot: MappedSnapshot) -> DocumentFiles | str:
    """Its documents' files, or the reason why it offers none."""
    return snapshot._documents


def live_documents(snapshot: MappedSnapshot) -> DocumentFiles | str:
    """The same for a copy, which must hold nothing that has been replaced or removed."""
    if isinstance(documents := snapshot._documents, str):
        return documents
    from glove_stream.snapshots.search.building import without_dead  # it loads more than numpy

    check_documents(documents, snapshot.path or "the snapshot")
    return without_dead(documents)


def has_phrases(snapshot: MappedSnapshot) -> bool:
    return bool(snapshot.manifest["totals"].get("phrases"))


def frequent_rows(snapshot: MappedSnapshot, top: int | None = None) -> Longs:
    return most_frequent(snapshot.counts, named_rows(snapshot.words), top)


def has_model_parts(snapshot: MappedSnapshot) -> bool:
    return "context_vectors" in snapshot._arrays


def word_vectors(snapshot: MappedSnapshot, rows: Longs) -> Floats:
    """The model's word vectors, which a snapshot holds only as a part of its `vectors`."""
    return summed_vectors(snapshot, rows) - snapshot.context_vectors[rows]


def summed_vectors(snapshot: MappedSnapshot, rows: Longs) -> Floats:
    """Word plus context vectors. Without the model's parts, any spelling stays in them."""
    arrays, plain = snapshot._arrays, snapshot.vectors[rows]
    if "spelling_shifts" in arrays:
        scales = arrays["spelling_scales"][rows]
        plain = plain * scales[:, :1] + arrays["spelling_shifts"][rows] * scales[:, 1:]
    matrix, centre = arrays["unwhitening"][:-1], arrays["unwhitening"][-1]
    return np.asarray(plain @ matrix + centre)
