"""One published version of the vectors, mapped and never copied."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from glove_stream.errors import SnapshotError, import_extra
from glove_stream.machine.arrays import Array, Bools, Floats, Longs
from glove_stream.snapshots import layout
from glove_stream.snapshots.similarity import most_frequent, nearest_rows, row_cosines, unit_rows
from glove_stream.snapshots.words import Words, find_rows, named_rows

if TYPE_CHECKING:
    from glove_stream.text.tokenizer import Tokenizer

Neighbours = list[tuple[str, float]]

_ROWS_AT_ONCE = 16384


@dataclass(frozen=True)
class Changes:
    """The rows to patch in an index that was built on an earlier snapshot."""

    added: Longs
    removed: Longs
    moved: Longs


class Snapshot:
    """Immutable, and safe to share between threads. It outlives the deletion of its folder."""

    def __init__(self, folder: Path) -> None:
        self.path = folder
        self.manifest = layout.read_manifest(folder)
        try:
            arrays = {name: np.load(folder / f"{name}.npy", "r") for name in layout.ARRAYS}
            text = np.memmap(folder / layout.WORDS, np.uint8, "r")
            self.version: int = self.manifest["version"]
            self.space: str = self.manifest["space"]
        except OSError:
            raise
        except Exception as error:  # numpy parses a header as Python, which can raise anything
            raise SnapshotError(f"{folder} is damaged: {error}") from error
        self.vectors: Floats = arrays["vectors"]
        self.context_vectors: Floats = arrays["context_vectors"]
        self.biases: Floats = arrays["biases"]
        self._unwhitening: Floats = arrays["unwhitening"]
        self.norms: Floats = arrays["norms"]
        self.counts: Longs = arrays["counts"]
        offsets, index = np.asarray(arrays["word_offsets"]), np.asarray(arrays["word_index"])
        self.words = Words(text, offsets, index)
        self._size = len(index)
        if len(self.words) != len(self.vectors) or offsets[-1] != len(text):
            raise SnapshotError(f"{folder} is damaged: its files do not agree in size")

    def __len__(self) -> int:
        """The number of words. Absent and purged ones have a row but are not among them."""
        return self._size

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[str]:
        return filter(None, self.words)

    def __contains__(self, word: object) -> bool:
        return word in self.words

    def __getitem__(self, word: str) -> Floats:
        return np.asarray(self.vectors[self._known_rows([word])[0]])

    def __repr__(self) -> str:
        return f"<Snapshot {self.version}: {len(self)} words, {self.vectors.shape[1]} dimensions>"

    def rows(self, words: Iterable[str]) -> Longs:
        """The row of each word, or -1 for an unknown one."""
        return find_rows(self.words, _many(words))

    def lookup(self, words: Iterable[str]) -> tuple[Floats, Bools]:
        """A vector for each word, and a mask that is False where it is unknown and so zero."""
        rows = self.rows(words)
        vectors = np.asarray(self.vectors)[rows]
        vectors[rows < 0] = 0
        return vectors, rows >= 0

    def tokenize(self, text: str) -> list[str]:
        """Split text as it was split for counting."""
        return tokenizer_of(self).tokenize(text)

    def embed(self, texts: Iterable[str]) -> Floats:
        """For each text, the mean vector of its known tokens; zero if it has none."""
        looked_up = (self.lookup(self.tokenize(text)) for text in _many(texts))
        means = [vectors.sum(axis=0) / max(1, known.sum()) for vectors, known in looked_up]
        return np.array(means, np.float32).reshape(-1, self.vectors.shape[1])

    def most_similar(self, word: str, topn: int = 10) -> Neighbours:
        return self.neighbours([word], topn)[0]

    def neighbours(self, queries: Iterable[str] | Array, topn: int = 10) -> list[Neighbours]:
        """The nearest words by cosine to each of some words, or to each row of an array."""
        if isinstance(queries, np.ndarray) and queries.dtype.kind in "fiu":
            points = np.atleast_2d(queries)
            return self._nearest(points, np.empty((len(points), 0), np.int64), topn)
        rows = self._known_rows(queries)
        return self._nearest(self.vectors[rows], rows[:, None], topn)

    def analogy(self, a: str, b: str, c: str, topn: int = 10) -> Neighbours:
        """`a` is to `b` as `c` is to what?"""
        return self.analogies([(a, b, c)], topn)[0]

    def analogies(self, questions: Iterable[Sequence[str]], topn: int = 10) -> list[Neighbours]:
        rows = self._known_rows(word for a, b, c in questions for word in (a, b, c)).reshape(-1, 3)
        a, b, c = (unit_rows(self.vectors[column]) for column in rows.T)
        return self._nearest(b - a + c, rows, topn)

    def changes_since(self, earlier: "Snapshot | int", tolerance: float = 0.0) -> Changes:
        """Rows added, removed and moved since a snapshot, or since a version that is still kept.

        A row has moved if it differs at all or, given a `tolerance`, if 1 - cosine exceeds that.
        """
        old = earlier if isinstance(earlier, Snapshot) else open_snapshot(self.path.parent, earlier)
        if old.space != self.space:
            raise SnapshotError(
                f"versions {old.version} and {self.version} are in different spaces, "
                "so their vectors cannot be compared; rebuild from the newer one"
            )
        size = max(len(old.words), len(self.words))
        was, now = (np.pad(named_rows(s.words), (0, size - len(s.words))) for s in (old, self))
        moved = was & now
        shared = min(len(old.words), len(self.words))
        for start in range(0, shared, _ROWS_AT_ONCE):
            some = slice(start, min(shared, start + _ROWS_AT_ONCE))
            before, after = old.vectors[some], self.vectors[some]
            moved[some] &= (before != after).any(axis=1)
            if tolerance:
                moved[some] &= 1 - row_cosines(before, after) > tolerance
        return Changes(*map(np.flatnonzero, (now & ~was, was & ~now, moved)))

    def to_gensim(self) -> Any:
        """A copy as gensim `KeyedVectors`, the most frequent word first as gensim expects."""
        rows, words = frequent_rows(self), list(self.words)
        keyed = import_extra("gensim.models", "gensim").KeyedVectors(self.vectors.shape[1])
        keyed.add_vectors([words[row] for row in rows], np.asarray(self.vectors)[rows])
        keyed.expandos["count"] = np.asarray(self.counts)[rows]
        return keyed

    def _known_rows(self, words: Iterable[str]) -> Longs:
        words = list(_many(words))
        rows = self.rows(words)
        if (rows < 0).any():
            raise KeyError(words[rows.argmin()])
        return rows

    def _nearest(self, points: Floats, excluded: Longs, topn: int) -> list[Neighbours]:
        vectors, norms = np.asarray(self.vectors), np.asarray(self.norms)
        found = nearest_rows(vectors, norms, points, list(excluded), topn)
        return [[(self.words[row], cosine) for row, cosine in answer] for answer in found]


def tokenizer_of(snapshot: Snapshot) -> "Tokenizer":
    from glove_stream.text.tokenizer import RULE_VERSION, Tokenizer  # it loads `regex`

    settings = snapshot.manifest["settings"]["tokens"]
    if (rule := settings.get("rule", 1)) != RULE_VERSION:
        raise SnapshotError(f"{snapshot.path} uses token rule {rule}; upgrade glove-stream")
    return Tokenizer(settings["mode"], settings["lowercase"])


def frequent_rows(snapshot: Snapshot, top: int | None = None) -> Longs:
    return most_frequent(snapshot.counts, named_rows(snapshot.words), top)


def word_vectors(snapshot: Snapshot, rows: Longs) -> Floats:
    """The model's word vectors, which a snapshot holds only as a part of its `vectors`."""
    matrix, centre = snapshot._unwhitening[:-1], snapshot._unwhitening[-1]
    return np.asarray(snapshot.vectors[rows] @ matrix + centre - snapshot.context_vectors[rows])


def open_snapshot(path: str | os.PathLike[str], version: int | None = None) -> Snapshot:
    """Map the latest snapshot in a snapshots folder, a given version, or one version's folder."""
    root = Path(path)
    failed: Path | None = None
    while True:
        folder = _resolve(root, version)
        try:
            snapshot = Snapshot(folder)
        except FileNotFoundError as error:
            # Retention may have removed it just now, in which case `latest` has moved on.
            if folder == failed:
                raise SnapshotError(_why_missing(root, folder, version, error)) from error
            failed = folder
            continue
        except OSError as error:
            raise SnapshotError(f"{folder} cannot be read: {error.strerror}") from error
        if version is not None and version != snapshot.version:
            raise SnapshotError(f"{root} holds version {snapshot.version}, not {version}")
        return snapshot


def _resolve(root: Path, version: int | None) -> Path:
    """Follow `latest` just once, so that all files come from one version."""
    resolved = Path(os.path.realpath(root))
    if os.path.exists(resolved / layout.MANIFEST):
        return resolved
    name = layout.LATEST if version is None else layout.folder_name(version)
    return Path(os.path.realpath(root / name))


def _why_missing(root: Path, folder: Path, version: int | None, error: OSError) -> str:
    if folder.is_dir():
        return f"{folder} is damaged: {error.filename} is missing"
    if version is None:
        return f'there is no snapshot in {root} yet; "glove-stream run" publishes one from text'
    kept = ", ".join(map(str, layout.list_versions(root)[-20:])) or "none"
    return f"there is no version {version} in {root}; the versions kept are: {kept}"


def _many(words: Iterable[str]) -> Iterable[str]:
    if isinstance(words, str):
        raise TypeError("expected several strings, such as a list, but got one string")
    return words
