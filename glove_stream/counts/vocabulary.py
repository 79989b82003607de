"""Every word ever seen: its id, its frequency and, once admitted, its row."""

import hashlib
from itertools import repeat

import numpy as np

from glove_stream.counts.compression import compress, decompress
from glove_stream.counts.database import Database, Transaction, key_number, number_key
from glove_stream.machine.arrays import Bools, Ids, Longs
from glove_stream.text.marks import HOLE

NO_ROW = -1
_UNKNOWN = -3
_WORDS_PER_VALUE = 8192


class Vocabulary:
    """A copy in memory that writes through. It is void once a transaction has been aborted."""

    def __init__(self, database: Database, txn: Transaction) -> None:
        self._tables = database.tables
        self.words: list[str] = []
        """By id. A forgotten word is the empty string."""
        for _, chunk in txn.cursor(self._tables["words"]):
            self.words += decompress(chunk).decode().split("\n")
        self._ids = dict(zip(self.words, range(len(self.words)), strict=True))
        self._ids.pop("", None)
        self._blocked_digests = {bytes(key) for key, _ in txn.cursor(self._tables["blocked"])}

        rows = b"".join(decompress(chunk) for _, chunk in txn.cursor(self._tables["rows"]))
        self.row_words: Ids = np.frombuffer(rows, np.int32)
        self._by_row: list[str] = []
        self.row_of: Ids = np.full(len(self.words), NO_ROW, np.int32)
        self.row_of[self.row_words] = np.arange(len(self.row_words))
        self.blocked: Bools = np.array([not word for word in self.words], np.bool_)
        self.frequencies: Longs = np.zeros(len(self.words), np.int64)

    def id_of(self, word: str) -> int | None:
        return self._ids.get(word)

    def is_blocked(self, word: str) -> bool:
        return bool(self._blocked_digests) and _digest(word) in self._blocked_digests

    def intern(self, words: list[str]) -> Ids:
        """The ids of distinct words, new ones numbered as they come. `save` makes them last."""
        ids = np.fromiter(map(self._ids.get, words, repeat(_UNKNOWN)), np.int32, len(words))
        for place in np.flatnonzero(ids == _UNKNOWN).tolist():
            word = words[place]
            if self.is_blocked(word):
                ids[place] = HOLE
            else:
                ids[place] = self._ids[word] = len(self.words)
                self.words.append(word)
        return ids

    def save(self, txn: Transaction) -> None:
        saved = len(self.row_of)
        for first in range(saved, len(self.words), _WORDS_PER_VALUE):
            self._put_words(txn, first, first + _WORDS_PER_VALUE)
        if added := len(self.words) - saved:
            self.row_of = np.pad(self.row_of, (0, added), constant_values=NO_ROW)
            self.blocked = np.append(self.blocked, [not word for word in self.words[saved:]])
            self.frequencies = np.pad(self.frequencies, (0, added))

    def due_for_rows(self, min_count: int) -> Longs:
        """Words that are frequent enough and have no row, the most frequent first."""
        due = np.flatnonzero((self.frequencies >= min_count) & (self.row_of == NO_ROW))
        return due[np.argsort(-self.frequencies[due], kind="stable")]

    def give_rows(self, txn: Transaction, ids: Longs | Ids) -> None:
        if len(ids):
            first = len(self.row_words)
            txn.put(
                number_key(first), compress(ids.astype(np.int32).tobytes()), db=self._tables["rows"]
            )
            self.row_of[ids] = np.arange(first, first + len(ids))
            self.row_words = np.concatenate((self.row_words, ids), dtype=np.int32)

    def words_by_row(self) -> list[str]:
        missing = self.row_words[len(self._by_row) :].tolist()
        self._by_row += [self.words[word] for word in missing]
        return self._by_row.copy()

    def add_placeholder(self) -> int:
        """The id of a word that was forgotten before this store ever saw it."""
        self.words.append("")
        return len(self.words) - 1

    def block(self, txn: Transaction, word: str) -> None:
        """Erase a word's spelling and keep only a hash, by which to refuse it from now on."""
        self._blocked_digests.add(_digest(word))
        txn.put(_digest(word), b"", db=self._tables["blocked"])
        if (word_id := self._ids.pop(word, None)) is not None:
            self.words[word_id] = ""
            self.blocked[word_id] = True
            self._by_row.clear()
            firsts = map(key_number, txn.cursor(self._tables["words"]).iternext(values=False))
            edges = np.array([*firsts, len(self.words)])
            chunk = np.searchsorted(edges, word_id, "right")
            self._put_words(txn, int(edges[chunk - 1]), int(edges[chunk]))

    def unblock(self, txn: Transaction, word: str) -> None:
        self._blocked_digests.discard(_digest(word))
        txn.delete(_digest(word), db=self._tables["blocked"])

    def _put_words(self, txn: Transaction, first: int, stop: int) -> None:
        chunk = compress("\n".join(self.words[first:stop]).encode())
        txn.put(number_key(first), chunk, db=self._tables["words"])


def _digest(word: str) -> bytes:
    return hashlib.sha256(word.encode(errors="surrogatepass")).digest()
