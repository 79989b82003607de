"""From texts to their vectors: the sum of their words' rows in a table, at length 1."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, compress, filterfalse, pairwise
from typing import Any

import numpy as np

from glove_stream.machine.arrays import Floats, Longs
from glove_stream.snapshots.similarity import unit_rows
from glove_stream.text.tokens.stretches import stretches
from glove_stream.text.tokens.tokenizer import Tokenizer
from glove_stream.text.values import Document, as_document, column_of, size_of

_TEXTS_AT_ONCE = 1024
_CHARS_AT_ONCE = 1 << 20
_ROWS_AT_ONCE = 4096
_MOST_CHARS_KEPT = 1 << 22


class Encoder:
    """No token spans a space, so what lies between two spaces is tokenized once and remembered."""

    def __init__(
        self, table: Floats, find_rows: Callable[[list[str]], Longs], tokenizer: Tokenizer
    ) -> None:
        """`find_rows` gives -1 for an unknown word."""
        self._table, self._find_rows, self._tokenizer = np.asarray(table), find_rows, tokenizer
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

    def _parts(self, document: Document) -> Iterable[Document]:
        if isinstance(document, str):
            return stretches(document, self._tokenizer.shape)
        return (document[n : n + _ROWS_AT_ONCE] for n in range(0, len(document), _ROWS_AT_ONCE))

    def _sums(self, documents: list[Document]) -> Floats:
        sums = np.zeros((len(documents), self._table.shape[1]), np.float32)
        for total, rows in zip(sums, self._rows_of(documents), strict=True):
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                total += self._table.take(rows[start : start + _ROWS_AT_ONCE], 0).sum(0)
        return sums

    def _rows_of(self, documents: list[Document]) -> Iterable[Longs]:
        tokenizer = self._tokenizer
        # A terminal code is the one thing that may span a space.
        is_plain = [isinstance(each, str) and "\x1b" not in each for each in documents]
        pieces = [str(each).replace("\n", " ").split(" ") for each in compress(documents, is_plain)]
        known = self._with_rows_for(set(chain.from_iterable(pieces))).__getitem__
        packed = (b"".join(map(known, own)) for own in pieces)
        for document, plain in zip(documents, is_plain, strict=True):
            if plain:
                yield np.frombuffer(next(packed), np.int64)
            else:
                rows = self._find_rows(tokenizer.tokens_of(document))
                yield rows[rows >= 0]

    def _with_rows_for(self, pieces: set[str]) -> dict[str, bytes]:
        if self._chars_kept > _MOST_CHARS_KEPT:
            self._kept, self._chars_kept = {}, 0  # another thread may still be using the old one
        kept, find_tokens = self._kept, self._tokenizer.shape.token.findall
        if new := list(filterfalse(kept.__contains__, pieces)):
            prepared = self._tokenizer.prepare("\n".join(new))
            tokens = [
                [piece] if piece.isascii() and piece.isalnum() else find_tokens(piece)
                for piece in prepared.split("\n")
            ]
            rows = self._find_rows(list(chain.from_iterable(tokens)))
            offsets = rows.itemsize * np.append(0, np.cumsum(rows >= 0))
            edges = offsets[np.cumsum([0, *map(len, tokens)])].tolist()
            packed = rows[rows >= 0].tobytes()
            kept.update(zip(new, [packed[a:b] for a, b in pairwise(edges)], strict=True))
            self._chars_kept += len(prepared)
        return kept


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
