"""The words that have rows in the model and the snapshots. The writer keeps these in memory."""

from itertools import chain, compress

import numpy as np

from glove_stream.machine.arrays import Array, Bools, Ids, Longs
from glove_stream.storage.header import Totals
from glove_stream.storage.sparse.cells import make_keys
from glove_stream.storage.sparse.table import Table
from glove_stream.storage.transaction import Transaction
from glove_stream.vocabulary.keys import STAND_IN
from glove_stream.vocabulary.lines import Lines
from glove_stream.vocabulary.pretrained import Pretrained

NO_ROW = -1

_LINES = Lines("rows")


class Rows:
    """Changes go straight to the store. It must not be used after an aborted transaction."""

    def __init__(
        self, txn: Transaction, totals: Totals, frequencies: Table, partners: Table
    ) -> None:
        # Each line is an id, a tab and a word.
        fields = "\t".join(chain.from_iterable(_LINES.blocks(txn))).split("\t")
        self.words = fields[1::2]
        """A purged word is the empty string."""
        self.ids: Ids = np.array(fields[: 2 * len(self.words) : 2], np.int32)
        self.stand_ins = _stand_ins(self.ids, self.words)
        self.row_of: Ids = np.full(totals.word_ids, NO_ROW, np.int32)
        """The row of each word id. The array has room to spare."""
        self.row_of[self.ids] = np.arange(len(self))
        self.frequencies = frequencies.look_up(txn, make_keys(self.ids, 0))
        self.partners = partners.values_at(txn, make_keys(np.arange(len(self)), 0))
        """How many cells a word shares with words that have rows; its own cell counts twice."""
        self.pretrained = Pretrained(txn, totals.start.dim if totals.start else 1)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def is_present(self) -> Bools:
        """Whether there is anything to learn a row's vector from."""
        return (self.partners > 0) | self.are_among(self.pretrained.ids)

    @property
    def is_retired(self) -> Bools:
        return (self.frequencies == 0) & ~self.are_among(self.pretrained.ids)

    def are_among(self, ids: Ids) -> Bools:
        """A mask of the rows whose ids are among these. All the ids must have rows."""
        chosen = np.zeros(len(self), np.bool_)
        chosen[self.row_of[ids]] = True
        return chosen

    def of_phrase_words(self, words: Ids) -> Ids:
        """The rows of each phrase's words. A phrase of two has NO_ROW in the empty place."""
        return np.where(words < 0, NO_ROW, self.row_of[words])

    def cover(self, word_ids: int) -> None:
        if word_ids > len(self.row_of):
            added = word_ids + word_ids // 8 - len(self.row_of)  # so that few batches copy it
            self.row_of = np.pad(self.row_of, (0, added), constant_values=NO_ROW)

    def append(self, txn: Transaction, ids: Array, words: list[str], frequencies: Longs) -> None:
        _LINES.write(txn, len(self), list(map("{}\t{}".format, ids.tolist(), words)))
        self.row_of[ids] = len(self) + np.arange(len(ids))
        self.stand_ins += _stand_ins(ids, words)
        self.words += words
        self.ids = np.concatenate((self.ids, ids), dtype=np.int32)
        self.frequencies = np.concatenate((self.frequencies, frequencies))
        self.partners = np.pad(self.partners, (0, len(ids)))

    def keep(self, txn: Transaction, is_kept: Bools) -> None:
        """Number the kept rows afresh, in their order."""
        ids, words = self.ids[is_kept], list(compress(self.words, is_kept))
        frequencies, partners = self.frequencies[is_kept], self.partners[is_kept]
        _LINES.clear(txn)
        self.row_of[self.ids] = NO_ROW
        self.words, self.stand_ins = [], []
        self.ids, self.frequencies = ids[:0], frequencies[:0]
        self.append(txn, ids, words, frequencies)
        self.partners = partners

    def respell(self, txn: Transaction, word_id: int, word: str) -> None:
        if (row := int(self.row_of[word_id])) != NO_ROW:
            self.words[row] = word
            self.stand_ins = [other for other in self.stand_ins if other != word_id]
            _LINES.write(txn, row, [f"{word_id}\t{word}"])

    def blank(self, txn: Transaction, ids: Array) -> None:
        rows = np.setdiff1d(self.row_of[ids], NO_ROW).tolist()
        _LINES.replace(txn, rows, [f"{self.ids[row]}\t" for row in rows])
        self.stand_ins = np.setdiff1d(self.stand_ins, ids).tolist()
        for row in rows:
            self.words[row] = ""


def _stand_ins(ids: Array, words: list[str]) -> list[int]:
    return ids[[word.startswith(STAND_IN) for word in words]].tolist()
