"""Changes to the words of a store: giving them ids and rows, adding phrases, and purging."""

from collections.abc import Iterable
from itertools import compress

import numpy as np

from glove_stream.counts.bookkeeping import Bookkeeping
from glove_stream.counts.phrases.known import MOST_WORDS
from glove_stream.counts.store import CountStore
from glove_stream.machine.arrays import Array, Floats, Ids, Longs
from glove_stream.storage.answers import Answers
from glove_stream.storage.header import Backlog, PretrainedStart
from glove_stream.storage.sparse.cells import Cells, make_keys, pair_keys
from glove_stream.storage.transaction import Transaction
from glove_stream.text.tokens.numbered import HOLE
from glove_stream.vocabulary.keys import Spelled
from glove_stream.vocabulary.rows import NO_ROW


class WordChanges:
    def __init__(self, store: CountStore, books: Bookkeeping, txn: Transaction) -> None:
        self._store, self._books, self._rows, self._txn = store, books, books.rows, txn
        self._vocabulary = store.vocabulary

    def spelling(self, typed: str) -> str:
        """A word or phrase as the store spells it, or would."""

        def is_known(word: str) -> bool:
            has_id = self._vocabulary.id_of(self._txn, word) is not None
            return has_id or self._vocabulary.is_blocked(word) or any(self._phrases_with(word))

        return self._store.settings.tokenizer.spell(typed, is_known)

    def purge(self, word: str) -> None:
        """Subtract its pairs and its phrases', erase its spelling and refuse it from now on."""
        phrases, word_id = self._store.phrases, self._vocabulary.id_of(self._txn, word)
        is_gone = self._phrases_with(word)
        for each in sorted(
            {*phrases.ids[is_gone].tolist(), *([] if word_id is None else [word_id])}
        ):
            self._purge(each)
        if is_gone.any():
            self._store.set_phrases(self._txn, phrases.records[~is_gone])
        self._vocabulary.block(self._txn, word)

    def purge_by_digest(self, digests: Iterable[bytes]) -> bool:
        """Purge the words that another store has blocked. Returns whether any is new here."""
        if has_new := self._vocabulary.block_digests(self._txn, digests):
            phrases = self._vocabulary.spellings(self._txn, self._store.phrases.ids)
            parts = [part for phrase in phrases for part in _pairs_within(phrase)]
            for word in {*self._vocabulary.blocked_words(self._txn), *parts}:
                if self._vocabulary.is_blocked(word):
                    self.purge(word)
        return has_new

    def erase_retired(self, among: Array | None = None) -> None:
        """Erase the spellings of words that have a row but no text left. They are not blocked."""
        rows, phrases = self._rows, self._store.phrases
        ids = np.setdiff1d(rows.ids[rows.is_retired], self._vocabulary.purged)
        self._erase(ids := ids if among is None else np.intersect1d(ids, among))
        if (is_gone := np.isin(phrases.ids, ids)).any():
            self._store.set_phrases(self._txn, phrases.records[~is_gone])

    def unblock(self, word: str) -> None:
        self._vocabulary.unblock(self._txn, word)

    def add_phrases(self, records: Array, uses: Longs) -> None:
        """Count new phrases from now on, as many as there is room for. There must be no backlog.

        `uses` are their uses in the stored text, whose pairs become the backlog.
        """
        store, room = self._store, self._books.room
        records, uses = records[:room], uses[:room]
        parts = self._rows.of_phrase_words(records["words"]).tolist()
        words = [" ".join(self._rows.words[r] for r in rows if r != NO_ROW) for rows in parts]
        is_allowed = [not any(map(self._vocabulary.is_blocked, _pairs_within(w))) for w in words]
        records, spelled = records[is_allowed], Spelled.of(list(compress(words, is_allowed)))
        records["id"] = ids = self.intern(spelled)
        if len(order := np.argsort(ids)[np.count_nonzero(ids == HOLE) :]):
            self._books.add_frequencies(Cells(make_keys(ids[order], 0), uses[is_allowed][order]), 1)
            store.set_phrases(self._txn, np.concatenate((store.phrases.records, records[order])))
            store.totals.backlog = Backlog(0, store.totals.tokens, phrases=len(order))

    def start_from(self, start: PretrainedStart | None, words: list[str], vectors: Floats) -> None:
        """Give distinct words rows and pretrained vectors, in the place of any earlier ones."""
        ids = self.intern(Spelled.of(words))
        is_new = (ids != HOLE) & (self._rows.row_of[ids.clip(0)] == NO_ROW)
        self._books.give_rows(ids[is_new], list(compress(words, is_new.tolist())))
        self._rows.pretrained.replace(self._txn, ids[ids != HOLE], vectors[ids != HOLE])
        self.note_start(start)

    def note_start(self, start: PretrainedStart | None) -> None:
        self._store.totals.start = start

    def append_rows(self, words: list[str]) -> None:
        """Give the next rows to words that have none. An empty one takes a row as a purged word."""
        spelled = list(filter(None, words))
        for word in spelled:
            self.unblock(word)
        is_spelled, ids = np.array([*map(bool, words)], np.bool_), np.empty(len(words), np.int64)
        ids[is_spelled] = self._vocabulary.intern(self._txn, Spelled.of(spelled))
        ids[~is_spelled] = self._vocabulary.append(self._txn, [""] * (len(words) - len(spelled)))
        self._books.give_rows(ids)

    def drop_retired_rows(self) -> None:
        self._books.drop_retired_rows()

    def intern(self, words: Spelled) -> Ids:
        ids = self._vocabulary.intern(self._txn, words)
        self._rows.cover(self._store.totals.word_ids)
        places = np.flatnonzero(np.isin(ids, self._rows.stand_ins))
        for word_id, word in zip(ids[places].tolist(), words.spell(places), strict=True):
            self._vocabulary.respell(self._txn, word_id, word)
            self._rows.respell(self._txn, word_id, word)
        return ids

    def admit_frequent(self, ids: Ids, words: Spelled) -> None:
        """Give rows to the words that reach `min_count`. Only these can, unless it was lowered."""
        due = self._books.frequent_words()
        places = np.flatnonzero(np.isin(ids, due))
        if len(places) == len(due):
            in_order = places[np.argsort(ids[places])][np.argsort(np.argsort(due))]
            self._books.give_rows(due, words.spell(in_order))
        else:
            self._books.give_rows(due)

    def _phrases_with(self, text: str) -> Array:
        """For each known phrase, whether it holds a word or a run of words."""
        words = self._store.phrases.words
        is_found = np.zeros(len(words), np.bool_)
        for run in ([text], text.split(" ")) if len(words) else ():
            ids = self._vocabulary.ids_of(self._txn, run)
            for first in range(MOST_WORDS - len(ids) + 1) if ids.min() >= 0 else ():
                is_found |= (words[:, first : first + len(ids)] == ids).all(axis=1)
        return is_found

    def _purge(self, word_id: int) -> None:
        store, txn, ids = self._store, self._txn, np.array([word_id])
        counts = store.counts_with(txn, word_id)
        others = np.flatnonzero(counts)
        self._books.add_cells(Cells(pair_keys(word_id, others), counts[others]), -1)
        self._books.add_frequencies(Cells(make_keys(ids, 0), store.frequencies_of(txn, ids)), -1)
        Answers(txn).drop_documents_with(word_id)
        self._rows.pretrained.remove(txn, word_id)
        self._erase(ids)

    def _erase(self, ids: Array) -> None:
        self._vocabulary.purge(self._txn, ids)
        self._rows.blank(self._txn, ids)
        Answers(self._txn).drop_words(ids)


def _pairs_within(phrase: str) -> list[str]:
    return [phrase.partition(" ")[2], phrase.rpartition(" ")[0]]
