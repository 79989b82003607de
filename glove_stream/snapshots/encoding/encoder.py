"""From texts to their vectors: the sum of their words' vectors, at length 1.

A word with a row has its vector there. Any other is the weighted sum of its subwords' rows.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, compress, filterfalse, pairwise
from typing import Any

import numpy as np

from glove_stream.machine.arrays import Array, Floats, Longs
from glove_stream.snapshots.encoding import subwords
from glove_stream.snapshots.files import TextVectors
from glove_stream.snapshots.mapped import MappedSnapshot, arrays_of, tokenizer_of
from glove_stream.snapshots.similarity import unit_rows
from glove_stream.snapshots.words import find_rows
from glove_stream.text.tokens.stretches import stretches
from glove_stream.text.tokens.tokenizer import MAX_TOKEN_CHARS, Tokenizer
from glove_stream.text.values import Document, as_document, column_of, size_of

_TEXTS_AT_ONCE = 1024
_CHARS_AT_ONCE = 1 << 20
_ROWS_AT_ONCE = 4096
_MOST_CHARS_KEPT = 1 << 21
_TERM = np.dtype([("row", np.int32), ("weight", np.float32)])
"""One row to add: a word's if the weight is 0, and otherwise a subword's."""


class Encoder:
    """No token spans a space, so what lies between two spaces is tokenized once and remembered."""

    def __init__(
        self,
        table: Floats,
        find_rows: Callable[[list[str]], Longs],
        tokenizer: Tokenizer,
        subword_table: subwords.SubwordTable | None,
    ) -> None:
        """`find_rows` gives -1 for an unknown word. With no subwords, such a word adds nothing."""
        self._table, self._find_rows, self._tokenizer = np.asarray(table), find_rows, tokenizer
        vectors, buckets = subword_table or (table[:0], np.empty(0, np.int32))
        self._subwords, self._subword_rows = np.asarray(vectors), subwords.rows_by_bucket(buckets)
        self._kept: dict[str, bytes] = {}
        self._chars_kept = 0

    def __call__(self, texts: Iterable[Any]) -> Floats:
        documents = map(as_document, column_of(texts, "strings"))
        blocks = [self._table[:0]]
        for some in _in_batches(documents):
            if size_of(some[0]) > _CHARS_AT_ONCE:
                sums = sum(self._sums([part]) for part in self._parts(some[0]))
            else:
                sums = self._sums(some)
            blocks.append(unit_rows(np.asarray(sums)))
        return np.concatenate(blocks)

    def of_words(self, words: list[str]) -> Floats:
        """What each word adds to the sum of a text."""
        terms, owners = self._terms_of(words)
        vectors = np.zeros((len(words), self._table.shape[1]), np.float32)
        is_own = terms["weight"] == 0
        vectors[owners[is_own]] = self._table[terms["row"][is_own]]
        terms, owners = terms[~is_own], owners[~is_own]
        places = np.arange(len(owners)) - owners.searchsorted(owners)
        for place in range(places.max(initial=-1) + 1):  # the first subword of each word, and so on
            own = terms[some := np.flatnonzero(places == place)]
            vectors[owners[some]] += self._subwords[own["row"]] * own["weight"][:, None]
        return vectors

    def _parts(self, document: Document) -> Iterable[Document]:
        if isinstance(document, str):
            return stretches(document, self._tokenizer.shape)
        return (document[n : n + _ROWS_AT_ONCE] for n in range(0, len(document), _ROWS_AT_ONCE))

    def _sums(self, documents: list[Document]) -> Floats:
        packed = list(self._packed_terms(documents))
        terms = np.frombuffer(b"".join(packed), _TERM)
        edges = np.cumsum([0, *map(len, packed)]) // _TERM.itemsize
        sums = np.zeros((len(documents), self._table.shape[1]), np.float32)
        for table, is_own in ((self._table, np.equal), (self._subwords, np.not_equal)):
            places = np.flatnonzero(is_own(terms["weight"], 0))
            rows, weights = terms["row"][places].astype(np.intp), terms["weight"][places]
            weights[weights == 0] = 1
            spans = pairwise(places.searchsorted(edges).tolist())
            for total, (first, stop) in zip(sums, spans, strict=True):
                for start in range(first, stop, _ROWS_AT_ONCE):
                    some = slice(start, min(stop, start + _ROWS_AT_ONCE))
                    total += np.einsum("i,ij->j", weights[some], table.take(rows[some], 0))
        return sums

    def _packed_terms(self, documents: list[Document]) -> Iterator[bytes]:
        # A terminal code is the one thing that may span a space.
        is_plain = [isinstance(each, str) and "\x1b" not in each for each in documents]
        pieces = [str(each).replace("\n", " ").split(" ") for each in compress(documents, is_plain)]
        known = self._with_terms_for(set(chain.from_iterable(pieces))).__getitem__
        packed = (b"".join(map(known, own)) for own in pieces)
        for document, plain in zip(documents, is_plain, strict=True):
            if plain:
                yield next(packed)
            else:
                yield self._terms_of(self._tokenizer.tokens_of(document))[0].tobytes()

    def _with_terms_for(self, pieces: set[str]) -> dict[str, bytes]:
        if self._chars_kept > _MOST_CHARS_KEPT:
            self._kept, self._chars_kept = {}, 0  # another thread may still be using the old one
        kept, find_tokens = self._kept, self._tokenizer.shape.token.findall
        if new := list(filterfalse(kept.__contains__, pieces)):
            prepared = self._tokenizer.prepare("\n".join(new))
            tokens = [
                [piece] if piece.isascii() and piece.isalnum() else find_tokens(piece)
                for piece in prepared.split("\n")
            ]
            terms, owners = self._terms_of(list(chain.from_iterable(tokens)))
            edges = _TERM.itemsize * owners.searchsorted(np.cumsum([0, *map(len, tokens)]))
            packed = terms.tobytes()
            kept.update(zip(new, [packed[a:b] for a, b in pairwise(edges.tolist())], strict=True))
            self._chars_kept += len(prepared)
        return kept

    def _terms_of(self, tokens: list[str]) -> tuple[Array, Longs]:
        """The rows that some tokens add, in order, and the index of each one's token."""
        rows, drops = self._find_rows(tokens), self._tokenizer.drops
        known = np.flatnonzero(rows >= 0)
        unknown = np.flatnonzero(rows < 0) if len(self._subwords) else known[:0]
        words = (tokens[place] for place in unknown.tolist())
        buckets, sizes = subwords.buckets_of(
            ["" if len(word) > MAX_TOKEN_CHARS or drops(word) else word for word in words]
        )
        terms = np.zeros(len(known) + len(buckets), _TERM)
        terms["row"] = np.append(rows[known], self._subword_rows[buckets])
        terms["weight"][len(known) :] = np.repeat(subwords.weights_of(sizes, has_row=False), sizes)
        order = np.argsort(owners := np.append(known, np.repeat(unknown, sizes)), kind="stable")
        order = order[terms["row"][order] >= 0]
        return terms[order], owners[order]


def snapshot_encoder(snapshot: MappedSnapshot, guess: bool = True) -> Encoder:
    arrays, table = arrays_of(snapshot), None
    if guess and "subword_vectors" in arrays:
        table = subwords.SubwordTable(arrays["subword_vectors"], arrays["subword_buckets"])
    rows_of = partial(find_rows, snapshot.words)
    return Encoder(snapshot.text_vectors, rows_of, tokenizer_of(snapshot), table)


def encoder_of(
    words: list[str],
    text: TextVectors,
    tokenizer: Tokenizer,
    beat: Callable[[], None] = lambda: None,
) -> Encoder:
    """For tables that are not published yet."""
    row_of = {word: row for row, word in enumerate(words) if word}

    def rows_of(tokens: list[str]) -> Longs:
        beat()
        return np.array([row_of.get(token, -1) for token in tokens], np.int64)

    return Encoder(text.words, rows_of, tokenizer, text.subwords)


def _in_batches(documents: Iterable[Document]) -> Iterator[list[Document]]:
    """Of bounded size, except that a longer document comes alone."""
    batch, chars = list[Document](), 0
    for document in documents:
        chars += (size := size_of(document))
        if batch and (chars > _CHARS_AT_ONCE or len(batch) == _TEXTS_AT_ONCE):
            yield batch
            batch, chars = [], size
        batch.append(document)
    if batch:
        yield batch
