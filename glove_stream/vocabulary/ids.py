"""The ids of the words that have text or a row. They are looked up in place, never loaded."""

import hashlib
from collections.abc import Iterable
from itertools import compress

import numpy as np

from glove_stream.machine.arrays import Array, Ids, Longs
from glove_stream.machine.workers import Workers
from glove_stream.storage.header import Totals
from glove_stream.storage.sparse.cells import Cells, distance_weights, make_keys
from glove_stream.storage.sparse.table import Table
from glove_stream.storage.transaction import Transaction, key_number, number_key
from glove_stream.text.tokens.numbered import HOLE
from glove_stream.vocabulary.keys import Spelled, word_keys
from glove_stream.vocabulary.lines import Lines

UNKNOWN = -1


class Vocabulary:
    def __init__(self, txn: Transaction, totals: Totals, workers: Workers) -> None:
        self._totals = totals
        self._spellings = Lines("words")
        self.index = Table("word_index", distance_weights(1), workers)
        """From a word's key to its id plus 1."""
        self.free_ids = Table("free_ids", distance_weights(1), workers)
        self._blocked = {digest for digest, _ in txn.items("blocked")}
        self.purged: Longs = np.array([key_number(key) for key, _ in txn.items("purged")], np.int64)
        """The ids that have lost their spelling for good."""

    def ids_of(self, txn: Transaction, words: list[str]) -> Longs:
        """The id of each word, or UNKNOWN."""
        return self.index.look_up(txn, word_keys(words)) - 1

    def id_of(self, txn: Transaction, word: str) -> int | None:
        word_id = int(self.ids_of(txn, [word])[0])
        return None if word_id == UNKNOWN else word_id

    def spellings(self, txn: Transaction, ids: Array) -> list[str]:
        distinct, places = np.unique(ids, return_inverse=True)
        found = self._spellings.read(txn, distinct)
        return [found[place] for place in places.tolist()]

    @property
    def has_blocked(self) -> bool:
        return bool(self._blocked)

    def is_blocked(self, word: str) -> bool:
        return bool(self._blocked) and _digest(word) in self._blocked

    def intern(self, txn: Transaction, words: Spelled) -> Ids:
        """The ids of the words, new ones numbered as they come. A blocked word is a HOLE."""
        ids, order = np.empty(len(words.keys), np.int32), words.order
        ids[order] = known = self.index.values_at(txn, keys := words.keys[order]) - 1
        new = np.flatnonzero(ids == UNKNOWN)
        ids[new], spellings = HOLE, words.spell(new)
        if self._blocked:
            is_allowed = [not self.is_blocked(word) for word in spellings]
            new, spellings = new[is_allowed], list(compress(spellings, is_allowed))
        reused = self._take_free_ids(txn, len(new))
        self._spellings.replace(txn, reused.tolist(), spellings[: len(reused)])
        ids[new] = np.concatenate((reused, self._new_ids(txn, spellings[len(reused) :])))
        places = np.flatnonzero(known == UNKNOWN)
        given = Cells(keys[places], ids[order[places]].astype(np.int64) + 1)
        self.index.put(txn, given.part(given.values > 0), self._totals.batch)
        return ids

    def append(self, txn: Transaction, words: list[str]) -> Longs:
        """Give ids to words that have none. An empty one takes an id as a purged word."""
        ids = self._new_ids(txn, words)
        is_spelled = np.fromiter(map(bool, words), np.bool_, len(words))
        self._note_purged(txn, ids[~is_spelled])
        self._index(txn, word_keys(words)[is_spelled], ids[is_spelled] + 1)
        return ids

    def free(self, txn: Transaction, ids: Longs) -> None:
        """Erase words that have no text and no row, so that new words can have their rising ids."""
        ids = ids[~np.isin(ids, self.purged)]
        words = self._spellings.replace(txn, ids.tolist(), [""] * len(ids))
        self._index(txn, word_keys(words), np.zeros_like(ids))
        self._mark_free(txn, ids, True)

    def respell(self, txn: Transaction, word_id: int, word: str) -> None:
        self._spellings.write(txn, word_id, [word])

    def purge(self, txn: Transaction, ids: Array) -> None:
        """Erase the spellings of rising ids, which are never given out again."""
        words = self._spellings.replace(txn, ids.tolist(), [""] * len(ids))
        self._index(txn, word_keys(words), np.zeros(len(ids), np.int64))
        self._note_purged(txn, ids)

    def block(self, txn: Transaction, word: str) -> None:
        """Keep only a hash of a word, by which to refuse it from now on."""
        self._blocked.add(_digest(word))
        txn.put("blocked", _digest(word))

    def block_digests(self, txn: Transaction, digests: Iterable[bytes]) -> bool:
        """Block words by their hashes. Returns whether any of them is new."""
        new = set(digests) - self._blocked
        self._blocked |= new
        txn.put_many("blocked", [(digest, b"") for digest in new])
        return bool(new)

    def blocked_words(self, txn: Transaction) -> list[str]:
        """The words that are blocked but still have a spelling."""
        words = (word for block in self._spellings.blocks(txn) for word in block)
        return list(filter(self.is_blocked, words))

    def unblock(self, txn: Transaction, word: str) -> None:
        self._blocked.discard(_digest(word))
        txn.delete("blocked", _digest(word))

    def _new_ids(self, txn: Transaction, words: list[str]) -> Longs:
        self._spellings.write(txn, self._totals.word_ids, words)
        self._totals.word_ids += len(words)
        return np.arange(self._totals.word_ids - len(words), self._totals.word_ids)

    def _take_free_ids(self, txn: Transaction, wanted: int) -> Longs:
        ids, shards = np.empty(0, np.int64), self.free_ids.shards(txn)
        while len(ids) < min(wanted, self._totals.free_ids):
            ids = np.concatenate((ids, next(shards).read().majors))[:wanted]
        self._mark_free(txn, ids, False)
        return ids

    def _mark_free(self, txn: Transaction, ids: Longs, is_free: bool) -> None:
        cells = Cells(make_keys(ids, 0), np.full_like(ids, is_free))
        self.free_ids.put(txn, cells, self._totals.batch)
        self._totals.free_ids += len(ids) if is_free else -len(ids)

    def _index(self, txn: Transaction, keys: Longs, values: Longs) -> None:
        self.index.put(txn, Cells(keys, values).part(np.argsort(keys)), self._totals.batch)

    def _note_purged(self, txn: Transaction, ids: Longs) -> None:
        for word_id in ids.tolist():
            txn.put("purged", number_key(word_id))
        self.purged = np.concatenate((self.purged, ids))


def _digest(word: str) -> bytes:
    return hashlib.sha256(word.encode(errors="surrogatepass")).digest()
