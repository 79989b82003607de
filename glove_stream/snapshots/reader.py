"""What a program can ask of one published version. Its files are mapped, and never copied."""

import os
from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from glove_stream.errors import SnapshotError, import_extra
from glove_stream.machine.arrays import Array, Bools, Floats, Longs, slices
from glove_stream.snapshots.grams import sketch
from glove_stream.snapshots.guessing import Speller
from glove_stream.snapshots.layout import find_folder, find_root, why_missing
from glove_stream.snapshots.loading import check_everything
from glove_stream.snapshots.mapped import (
    MappedSnapshot,
    arrays_of,
    documents_of,
    frequent_rows,
    has_phrases,
    tokenizer_of,
)
from glove_stream.snapshots.queries import (
    Query,
    UnknownWord,
    Word,
    is_several,
    listed,
    spellings,
    words_and_vectors,
)
from glove_stream.snapshots.search.files import check_documents
from glove_stream.snapshots.search.hit import Hit
from glove_stream.snapshots.similarity import nearest_rows, row_cosines, unit_rows
from glove_stream.snapshots.words import find_rows, join_phrases, named_rows
from glove_stream.text.values import as_document, as_token, column_of

if TYPE_CHECKING:
    from glove_stream.snapshots.encoding.classifying import Guess, SnapshotClassifier
    from glove_stream.snapshots.encoding.encoder import Encoder
    from glove_stream.snapshots.search.collection import Collection

Neighbours = list[tuple[str, float]]


_ROWS_AT_ONCE = 16384
_SUGGESTIONS = 3


@dataclass(frozen=True)
class Changes:
    """The rows to patch in an index that was built on an earlier snapshot."""

    added: Longs
    removed: Longs
    moved: Longs


class Snapshot(MappedSnapshot):
    """Immutable, and safe to share between threads. It outlives the deletion of its folder."""

    def __getitem__(self, word: Any) -> Floats:
        """A word's vector, or for several words a row each."""
        rows = self._known_rows(word) if is_several(word) else self._known_rows([word])[0]
        return np.asarray(self.vectors[rows])

    def __repr__(self) -> str:
        return f"<Snapshot {self.version}: {len(self)} words, {self.vectors.shape[1]} dimensions>"

    def rows(self, words: Iterable[Word]) -> Longs:
        """The row of each word, or -1 for an unknown one."""
        return find_rows(self.words, spellings(words))

    def lookup(self, words: Iterable[Word]) -> tuple[Floats, Bools]:
        """A vector for each word, and a mask that is False where it is unknown and so zero."""
        rows = self.rows(words)
        vectors, known = np.zeros((len(rows), self.dim), np.float32), rows >= 0
        vectors[known] = np.asarray(self.vectors)[rows[known]]
        return vectors, known

    def guess(self, words: Iterable[Word]) -> Floats:
        """A vector for any string. An unknown one gets a mean of the words spelled like it."""
        words = [self._in_known_case(word) for word in spellings(words)]
        vectors, known = self.lookup(words)
        for place in np.flatnonzero(~known).tolist():
            matches = self._speller.matches(words[place])
            weights, relatives = matches.as_relatives(), np.asarray(self.vectors)[matches.rows]
            vectors[place] = weights @ unit_rows(relatives) * (weights @ self.norms[matches.rows])
        return vectors

    def suggest(self, word: Word, topn: int = 5) -> Neighbours:
        """The likeliest known spellings with their chances. None is more than half different."""
        if topn < 0:
            raise ValueError("topn must not be negative")
        text = self._in_known_case(as_token(word))
        matches = self._speller.matches(text, topn)
        chances = matches.as_corrections()
        best = np.argsort(-chances, kind="stable")
        best = best[self._speller.whole_edits(text, matches)[best] <= max(1, len(text) // 2)][:topn]
        return [(self.words[matches.rows[place]], float(chances[place])) for place in best]

    def tokenize(self, text: str) -> list[str]:
        """Split text as it was split for counting. The words of a known phrase are one token."""
        return self._with_phrases(tokenizer_of(self).with_holes(text))

    def embed(self, texts: Iterable[Any], *, guess: bool = False) -> Floats:
        """For each string or list of tokens, the mean vector of its known tokens, or with `guess`
        of all of them. It is zero if there are none, and for a gap such as None or NaN.
        """
        tokenizer, means = tokenizer_of(self), []
        for document in map(as_document, column_of(texts, "strings")):
            tokens = self._with_phrases(tokenizer.tokens_of(document))
            if guess:
                vectors = self.guess(each for each in tokens if not tokenizer.drops(each))
            else:
                rows = self.rows(tokens)
                vectors = np.asarray(self.vectors)[rows[rows >= 0]]
            means.append(vectors.sum(axis=0) / max(1, len(vectors)))
        return np.array(means, np.float32).reshape(-1, self.vectors.shape[1])

    def encode(self, texts: str | Iterable[Any], *, guess: bool = True) -> Floats:
        """A vector of length 1 to search or classify by, for one string or for each of several.

        A text may be a list of tokens. A word with no row counts by its subwords, unless `guess`
        is False. The vector is zero if no part is known, and for a gap such as None or NaN.
        """
        encoder = self._guessing_encoder if guess else self._plain_encoder
        return encoder([texts])[0] if isinstance(texts, str) else encoder(texts)

    def search(
        self,
        query: str | Iterable[Any] | None = None,
        topn: int = 10,
        *,
        like: str | int | None = None,
        where: str | Iterable[str] = (),
        period: str | int | None = None,
        within: str | None = None,
    ) -> list[Hit]:
        """The documents that best match a text, or the stored document with the id `like`.

        `where` takes tags as in "team=support", `period` a time as in "2026" or "2026-01..2026-03",
        and `within` a glob for the file's path.
        """
        from glove_stream.snapshots.search.collection import SearchFilter, query_of

        if (query is None) == (like is None):
            raise TypeError("give either a query or like=")
        tags = [where] if isinstance(where, str) else list(column_of(where or (), "tags"))
        chosen = SearchFilter(tags, None if period is None else str(period), within)
        if query is None:
            return self._collection.like(like, topn, chosen)
        collection, document = self._collection, as_document(query)
        vector = self.encode([document])[0] if self.text_space else None
        return collection.search(query_of(self, document, vector), topn, chosen)

    def document(self, id: str | int) -> Hit:
        """The stored document with this id. Raises KeyError if there is none."""
        return self._collection.document(id)

    @overload
    def classify(self, texts: str) -> "Guess": ...

    @overload
    def classify(self, texts: Iterable[Any]) -> "list[Guess]": ...

    def classify(self, texts: str | Iterable[Any]) -> "Guess | list[Guess]":
        """A label and the chance that it is right, for one string or for each of several texts.

        A text with no known part gets (None, 0.0).
        """
        found = [
            best
            for (best,) in self._classifier.best([texts] if isinstance(texts, str) else texts, 1)
        ]
        return found[0] if isinstance(texts, str) else found

    def similarity(self, first: Word, second: Word) -> float:
        """The cosine between two words."""
        return float(row_cosines(self[first][None], self[second][None])[0])

    def most_similar(
        self,
        word: Query | Iterable[Query] = (),
        topn: int = 10,
        *,
        positive: Query | Iterable[Query] = (),
        negative: Query | Iterable[Query] = (),
        min_count: int = 0,
    ) -> Neighbours:
        """The nearest words to some words or vectors together, and away from the `negative`."""
        points, named = [], []
        for sign, queries in ((1, word), (1, positive), (-1, negative)):
            words, vectors = words_and_vectors(queries, self.vectors.shape[1])
            named.append(self._known_rows(words))
            points.append(sign * unit_rows(np.vstack((self.vectors[named[-1]], vectors))))
        if not any(map(len, points)):
            raise ValueError("name at least one word")
        point, excluded = np.vstack(points).sum(axis=0), np.concatenate(named)
        return self._nearest(point[None], excluded[None], topn, min_count)[0]

    def neighbours(
        self, queries: Iterable[Word] | Array, topn: int = 10, *, min_count: int = 0
    ) -> list[Neighbours]:
        """The nearest words by cosine to each of some words, or to each row of an array."""
        if isinstance(queries, np.ndarray) and queries.dtype.kind in "fiu":
            points = np.atleast_2d(queries)
            if points.shape[1:] != self.vectors.shape[1:]:
                raise ValueError(
                    f"a point has {self.vectors.shape[1]} numbers; pass integer ids as a list"
                )
            return self._nearest(points, np.empty((len(points), 0), np.int64), topn, min_count)
        rows = self._known_rows(queries)
        return self._nearest(self.vectors[rows], rows[:, None], topn, min_count)

    def analogy(self, a: Word, b: Word, c: Word, topn: int = 10) -> Neighbours:
        """`a` is to `b` as `c` is to what?"""
        return self.analogies([(a, b, c)], topn)[0]

    def analogies(self, questions: Iterable[Sequence[Word]], topn: int = 10) -> list[Neighbours]:
        rows = self._known_rows(word for a, b, c in questions for word in (a, b, c)).reshape(-1, 3)
        a, b, c = (unit_rows(self.vectors[column]) for column in rows.T)
        return self._nearest(b - a + c, rows, topn)

    def changes_since(self, earlier: "Snapshot | int", tolerance: float = 0.0) -> Changes:
        """Rows added, removed and moved since a snapshot, or since a version that is still kept.

        A row has moved if it differs at all or, given a `tolerance`, if 1 - cosine exceeds that.
        """
        if isinstance(earlier, Snapshot):
            old = earlier
        elif self.path:
            old = open_vectors(self.path.parent, earlier)
        else:
            raise SnapshotError("this snapshot lies in no folder; pass the earlier one itself")
        if old.space != self.space:
            raise SnapshotError(
                f"versions {old.version} and {self.version} are in different spaces, "
                "so their vectors cannot be compared; rebuild from the newer one"
            )
        size = max(len(old.words), len(self.words))
        was, now = (np.pad(named_rows(s.words), (0, size - len(s.words))) for s in (old, self))
        moved = was & now
        shared = min(len(old.words), len(self.words))
        for some in slices(shared, _ROWS_AT_ONCE):
            before, after = old.vectors[some], self.vectors[some]
            moved[some] &= (before != after).any(axis=1)
            if tolerance:
                moved[some] &= 1 - row_cosines(before, after) > tolerance
        return Changes(*map(np.flatnonzero, (now & ~was, was & ~now, moved)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a folder that `open_snapshot` maps. It may take the place of an earlier one."""
        from glove_stream.snapshots.files import save

        save(self, Path(path))

    def export(
        self,
        path: str | os.PathLike[str],
        format: str = "glove",
        *,
        part: str = "vectors",
        top: int | None = None,
        neighbours: int | None = None,
        min_cosine: float | None = None,
        weight: float | None = None,
    ) -> int:
        """Write what `glove-stream export` does. Returns how many words or documents that was."""
        from glove_stream.snapshots.exports.formats import export
        from glove_stream.snapshots.exports.synonyms import Rules

        rules = Rules(neighbours, min_cosine, weight)
        return export(self, self.encode, Path(path), format, part, top, rules)

    def to_gensim(self) -> Any:
        """A copy as gensim `KeyedVectors`, the most frequent word first as gensim expects."""
        rows, words = frequent_rows(self), list(self.words)
        keyed = import_extra("gensim.models", "gensim").KeyedVectors(self.vectors.shape[1])
        keyed.add_vectors([words[row] for row in rows], np.asarray(self.vectors)[rows])
        keyed.expandos["count"] = np.asarray(self.counts)[rows]
        return keyed

    @cached_property
    def _collection(self) -> "Collection":
        from glove_stream.snapshots.search.collection import (
            collection_of,  # it loads more than numpy
        )

        return collection_of(self)

    @cached_property
    def _guessing_encoder(self) -> "Encoder":
        return self._encoder(guess=True)

    @cached_property
    def _plain_encoder(self) -> "Encoder":
        return self._encoder(guess=False)

    def _encoder(self, *, guess: bool) -> "Encoder":
        from glove_stream.snapshots.encoding.encoder import snapshot_encoder  # it loads `regex`

        return snapshot_encoder(self, guess)

    @cached_property
    def _classifier(self) -> "SnapshotClassifier":
        from glove_stream.snapshots.encoding.classifying import SnapshotClassifier

        return SnapshotClassifier(self)

    @cached_property
    def _speller(self) -> Speller:
        """An older snapshot has no sketches, so they are made here."""
        sketches = self._arrays["sketches"] if "sketches" in self._arrays else sketch(self.words)
        return Speller(self.words, np.asarray(self.counts), np.asarray(sketches))

    def _with_phrases(self, tokens: list[str]) -> list[str]:
        """No phrase spans an empty token, which is then left out."""
        return list(filter(None, join_phrases(self.words, tokens) if has_phrases(self) else tokens))

    def _in_known_case(self, word: str) -> str:
        is_lowered = self.manifest["settings"]["tokens"]["lowercase"] and word not in self
        return word.lower() if is_lowered else word

    def _known_rows(self, words: Iterable[Word]) -> Longs:
        words = listed(words)
        rows = self.rows(words)
        if (rows < 0).any():
            unknown = words[rows.argmin()]
            raise UnknownWord(unknown, partial(self._spelled_like, as_token(unknown)))
        return rows

    def _spelled_like(self, word: str) -> list[str]:
        forms = (word.lower(), word.capitalize(), word.upper(), word.lower().replace("_", " "))
        known = [form for form in dict.fromkeys(forms) if form in self]
        return known or [each for each, _ in self.suggest(word, _SUGGESTIONS)]

    def _nearest(
        self, points: Floats, excluded: Longs, topn: int, min_count: int = 0
    ) -> list[Neighbours]:
        vectors, norms = np.asarray(self.vectors), np.asarray(self.norms)
        if min_count:
            norms = norms * (np.asarray(self.counts) >= min_count)  # a zero row is left out
        found = nearest_rows(vectors, norms, points, list(excluded), topn)
        return [[(self.words[row], cosine) for row, cosine in answer] for answer in found]


def in_memory(snapshot: Snapshot) -> Snapshot:
    """A copy that has no folder, for one whose folder is about to go."""
    copy, arrays = Snapshot.__new__(Snapshot), arrays_of(snapshot)
    arrays = {name: array.copy() for name, array in arrays.items()}
    copy.__setstate__((None, snapshot.manifest, arrays, deepcopy(documents_of(snapshot))))
    return copy


def open_snapshot(
    path: str | os.PathLike[str], version: int | None = None, *, verify: bool = False
) -> Snapshot:
    """Map the latest or a given version of a site or a snapshots folder, or one version's folder.

    Parts of each file are checked, and with `verify` every byte.
    """
    return _open(find_root(path), version, verify, with_documents=True)


def open_vectors(root: Path, version: int | None = None, *, verify: bool = False) -> Snapshot:
    """For work that needs no documents, which may be far larger and are checked by themselves."""
    return _open(root, version, verify, with_documents=False)


def _open(root: Path, version: int | None, verify: bool, with_documents: bool) -> Snapshot:
    failed: Path | None = None
    while True:
        folder = find_folder(root, version)
        try:
            snapshot = Snapshot(folder, with_documents)
            if verify:
                check_everything(folder, snapshot.manifest)
                if not isinstance(documents := documents_of(snapshot), str):
                    check_documents(documents, folder)
        except FileNotFoundError as error:
            # Retention may have removed it just now, in which case `latest` has moved on.
            if folder == failed:
                raise SnapshotError(why_missing(root, folder, version, error)) from error
            failed = folder
            continue
        except OSError as error:
            raise SnapshotError(f"{folder} cannot be read: {error.strerror}") from error
        if version is not None and version != snapshot.version:
            raise SnapshotError(f"{root} holds version {snapshot.version}, not {version}")
        return snapshot
