"""Every word ever seen and its id. It is looked up where it lies, and never loaded."""

import hashlib

import numpy as np

from glove_stream.counts.cells import Cells, distance_weights
from glove_stream.counts.lines import Lines
from glove_stream.counts.table import Table
from glove_stream.counts.word_keys import word_keys
from glove_stream.machine.arrays import Array, Ids, Longs
from glove_stream.machine.workers import Workers
from glove_stream.storage.header import Header
from glove_stream.storage.transaction import Transaction, key_number, number_key
from glove_stream.text.piece import HOLE

UNKNOWN = -1


class Vocabulary:
    def __init__(self, txn: Transaction, header: Header, workers: Workers) -> None:
        self._header = header
        self._spellings = Lines("words")
        self.index = Table("word_index", distance_weights(1), workers)
        """From a word's key to its id plus 1."""
        self._blocked = {digest for digest, _ in txn.items("blocked")}
        self.purged: Longs = np.array([key_number(key) for key, _ in txn.items("purged")], np.int64)
        """The ids that have lost their spelling for good."""

    def ids_of(self, txn: Transaction, words: list[str]) -> Longs:
        """UNKNOWN for a word that has no id."""
        return self.index.look_up(txn, word_keys(words)) - 1

    def id_of(self, txn: Transaction, word: str) -> int | None:
        word_id = int(self.ids_of(txn, [word])[0])
        return None if word_id == UNKNOWN else word_id

    def spellings(self, txn: Transaction, ids: Array) -> list[str]:
        distinct, places = np.unique(ids, return_inverse=True)
        found = self._spellings.read(txn, distinct.tolist())
        return [found[place] for place in places.tolist()]

    def is_blocked(self, word: str) -> bool:
        return bool(self._blocked) and _digest(word) in self._blocked

    def intern(self, txn: Transaction, words: list[str]) -> Ids:
        """The ids of distinct words, new ones numbered as they come. A blocked word is a HOLE."""
        keys = word_keys(words)
        ids = self.index.look_up(txn, keys) - 1
        new = np.flatnonzero(ids == UNKNOWN).tolist()
        if self._blocked:
            new = [place for place in new if not self.is_blocked(words[place])]
        ids[ids == UNKNOWN] = HOLE
        ids[new] = self._append(txn, [words[place] for place in new], keys[new])
        return ids.astype(np.int32)

    def append(self, txn: Transaction, words: list[str]) -> Longs:
        """Give ids to words that have none. An empty one takes an id as a purged word."""
        return self._append(txn, words, word_keys(words))

    def respell(self, txn: Transaction, word_id: int, word: str) -> None:
        self._spellings.write(txn, word_id, [word])

    def purge(self, txn: Transaction, word: str, word_id: int) -> None:
        self.index.add(txn, Cells(word_keys([word]), np.array([-word_id - 1])), 0)
        self.respell(txn, word_id, "")
        self._note_purged(txn, np.array([word_id]))

    def block(self, txn: Transaction, word: str) -> None:
        """Keep only a hash of a word, by which to refuse it from now on."""
        self._blocked.add(_digest(word))
        txn.put("blocked", _digest(word))

    def unblock(self, txn: Transaction, word: str) -> None:
        self._blocked.discard(_digest(word))
        txn.delete("blocked", _digest(word))

    def _append(self, txn: Transaction, words: list[str], keys: Longs) -> Longs:
        ids = self._header.word_ids + np.arange(len(words))
        self._spellings.write(txn, self._header.word_ids, words)
        self._header.word_ids += len(words)
        is_spelled = np.fromiter(map(bool, words), np.bool_, len(words))
        self._note_purged(txn, ids[~is_spelled])
        entries = Cells(keys, ids + 1).part(is_spelled)
        self.index.add(txn, entries.part(np.argsort(entries.keys)), self._header.batch)
        return ids

    def _note_purged(self, txn: Transaction, ids: Longs) -> None:
        for word_id in ids.tolist():
            txn.put("purged", number_key(word_id))
        self.purged = np.concatenate((self.purged, ids))


def _digest(word: str) -> bytes:
    return hashlib.sha256(word.encode(errors="surrogatepass")).digest()
