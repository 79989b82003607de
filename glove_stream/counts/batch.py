"""The one way into the counts: pieces are added or subtracted, and noted in the change log."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain, compress, starmap

import numpy as np

from glove_stream.counts import pair_kernels
from glove_stream.counts.bookkeeping import Bookkeeping
from glove_stream.counts.changelog import Addition, ChangeLog, in_batches, pack_some
from glove_stream.counts.pairs import PairCounter, Passage
from glove_stream.counts.phrases.known import MOST_WORDS, Phrases
from glove_stream.counts.store import CountStore
from glove_stream.machine.arrays import Array, Floats, Ids, Longs
from glove_stream.storage.days import counted_days, note_expired
from glove_stream.storage.header import write_header
from glove_stream.storage.sparse.cells import Cells, make_keys, pair_keys
from glove_stream.storage.transaction import Transaction
from glove_stream.text.piece import BREAK, HOLE, Origin, Piece, WordList, count_tokens
from glove_stream.vocabulary.keys import Numbering, Spelled
from glove_stream.vocabulary.rows import NO_ROW, Rows

# A piece's own objects and ledger records weigh about as much as this many tokens.
_PIECE_OVERHEAD = 32
_PACKS_A_WORKER = 2


class _Held(Addition):
    tokens: Ids
    continues: bool


class Batch:
    """The changes of one transaction. They are held in memory until `finish`."""

    def __init__(self, store: CountStore, rows: Rows, txn: Transaction, min_count: int) -> None:
        self.store, self.txn = store, txn
        self.books = Bookkeeping(store, rows, txn, min_count)
        self._rows = rows
        self._log = ChangeLog(txn, store.header)
        self._empty()

    def _empty(self) -> None:
        self._numbering = Numbering()
        """The batch's own numbers for its words. Their ids are looked up once, at the end."""
        self._renumbering: tuple[WordList, Ids] | None = None
        """For the last piece's list of words, which the next may share."""
        self._added: dict[int, dict[int, _Held]] = {}
        """By source and entry."""
        self._first_entry = self.store.header.next_entry
        self._subtracted: list[Passage] = []
        self._size = 0

    @property
    def is_full(self) -> bool:
        return self._size >= self.store.batch_tokens

    def reserve_entry(self) -> int:
        """A number that orders something else among the entries of the change log."""
        return self._log.reserve_entry()

    def add(self, piece: Piece) -> int:
        """Return its entry in the change log."""
        tokens, count = self.in_own_numbers(piece.words, piece.tokens)
        return self.hold(tokens, count, piece.origin, piece.continues, piece.ready_share)

    def in_own_numbers(self, words: WordList, tokens: Ids) -> tuple[Ids, int]:
        """A copy of some tokens, and how many are not BREAK. Pass it, or its parts, to `hold`."""
        if self._renumbering is None or self._renumbering[0] is not words:
            known = self._numbering.size
            self._renumbering = words, self._numbering.numbers_of(words)
            self._size += self._numbering.size - known
        own = tokens.astype(np.int32)
        return own, pair_kernels.renumber(own, self._renumbering[1])

    def hold(
        self, tokens: Ids, count: int, origin: Origin, continues: bool, ready_share: float
    ) -> int:
        """Add a piece that has just been put in the batch's own numbers."""
        entry = self._log.reserve_entry()
        held = _Held(entry, origin, count, tokens, continues)
        self._added.setdefault(origin.source, {})[entry] = held
        self._size += len(tokens) + _PIECE_OVERHEAD
        if ready_share:
            self.store.header.ready_tokens += round(ready_share * count)
        return entry

    def subtract(self, source: int, entry: int) -> int:
        """Return how many tokens go."""
        if held := self._added.get(source, {}).pop(entry, None):
            return held.count
        return self._subtract_logged(entry)[1]

    def newest_day(self) -> int:
        logged = counted_days(self.txn) or (0, 0)
        return max([logged[1], *(held.origin.day for held in self._held())])

    def tokens_before(self, day: int, entry: int | None = None) -> int:
        """The tokens that are dated before a day and, given an entry, were added before it."""
        logged = (
            each for each in self._log.between(0, day - 1) if entry is None or each[1] < entry
        )
        held = (each.count for each in self._held() if entry is None and each.origin.day < day)
        return sum(starmap(self._log.tokens_of, logged)) + sum(held)

    def expire(self) -> int:
        """Subtract text from before the window, as much as fits. Returns how many tokens go."""
        expiry, gone = self.store.header.expiry, Counter[int]()
        for source, pieces in self._added.items() if expiry.first_day else ():
            for entry in [n for n, held in pieces.items() if held.origin.day < expiry.first_day]:
                gone[source] += self.subtract(source, entry)
        while (old := next(self._log.between(0, expiry.first_day - 1), None)) and not self.is_full:
            source, tokens = self._subtract_logged(old[1])
            gone[source] += tokens
        expiry.is_under_way = old is not None
        for source, tokens in gone.items():
            note_expired(self.txn, source, tokens)
        return gone.total()

    def entries_of(self, source: int, first: int = 0) -> list[int]:
        held = [entry for entry in self._added.get(source, {}) if entry >= first]
        return self._log.entries_of(source, first) + held

    def pieces_of(self, source: int) -> Iterator[Piece]:
        """What a source has added and still counts. A purged word is spelled as nothing."""
        for origin, passage in map(self._log.added, self._log.entries_of(source)):
            ids, tokens = _numbered_afresh(passage.own_tokens)
            words = self.store.vocabulary.spellings(self.txn, ids)
            yield Piece(WordList.of(words), tokens, origin, bool(passage.carried))
        for held in self._added.get(source, {}).values():
            numbers, tokens = _numbered_afresh(held.tokens)
            words = self._numbering.spell(numbers)
            yield Piece(WordList.of(words), tokens, held.origin, held.continues)

    def purge_word(self, word: str) -> None:
        """Subtract all of a word's pairs, erase its spelling and refuse it from now on."""
        self._merge()
        store, txn, phrases = self.store, self.txn, self.store.phrases
        if (word_id := store.vocabulary.id_of(txn, word)) is not None:
            is_gone = (phrases.ids == word_id) | (phrases.words == word_id).any(axis=1)
            for each in sorted({word_id, *phrases.ids[is_gone].tolist()}):
                self._purge(each)
            if is_gone.any():
                store.set_phrases(txn, phrases.records[~is_gone])
        store.vocabulary.block(txn, word)

    def add_phrases(self, records: Array) -> None:
        """Count new phrases in the stored text, and from now on in all that comes or goes."""
        self._merge()
        store, txn = self.store, self.txn
        parts = self._rows.of_phrase_words(records["words"])
        words = [
            " ".join(self._rows.words[r] for r in rows if r != NO_ROW) for rows in parts.tolist()
        ]
        records["id"] = ids = self._intern(spelled := Spelled.of(words))
        phrases = Phrases(np.sort(records[ids != HOLE], order="id"))
        if not phrases:
            return
        for passages in in_batches((p for _, p in self._log.all_added()), store.batch_tokens):
            counter = PairCounter(passages, store.pairing, phrases, store.workers)
            self.books.add_frequencies(counter.census.phrase_frequencies, 1)
            for cells in counter.phrase_slices():
                self.books.add_cells(cells, 1)
        store.set_phrases(txn, np.concatenate((store.phrases.records, phrases.records)))
        self._admit(self.books.frequent_words(), ids, spelled)

    def start_from(self, words: list[str], vectors: Floats) -> None:
        """Give distinct words rows and pretrained vectors, whether or not they have text."""
        self._merge()
        ids = self._intern(Spelled.of(words))
        is_new = (ids != HOLE) & (self._rows.row_of[ids.clip(0)] == NO_ROW)
        self.books.give_rows(ids[is_new], list(compress(words, is_new.tolist())))
        self._rows.pretrained.replace(self.txn, ids[ids != HOLE], vectors[ids != HOLE])

    def finish(self) -> None:
        """Write everything, so that the transaction can commit."""
        self._merge()
        self.books.finish()
        write_header(self.txn, self.store.header)

    def _purge(self, word_id: int) -> None:
        store, txn, ids = self.store, self.txn, np.array([word_id])
        counts = store.counts_with(txn, word_id)
        others = np.flatnonzero(counts)
        self.books.add_cells(Cells(pair_keys(word_id, others), counts[others]), -1)
        self.books.add_frequencies(Cells(make_keys(ids, 0), store.frequencies_of(txn, ids)), -1)
        store.vocabulary.purge(txn, word_id)
        self._rows.respell(txn, word_id, "")
        self._rows.pretrained.remove(txn, word_id)

    def _held(self) -> Iterator[_Held]:
        return (held for pieces in self._added.values() for held in pieces.values())

    def _subtract_logged(self, entry: int) -> tuple[int, int]:
        """Returns its source, and how many tokens go."""
        origin, passage = self._log.note_subtraction(entry)
        self._subtracted.append(passage)
        self._size += len(passage.tokens) + _PIECE_OVERHEAD
        return origin.source, count_tokens(passage.own_tokens)

    def _merge(self) -> None:
        store, header, first_entry = self.store, self.store.header, self._first_entry
        ids, words = self._identify_words()
        counters = {1: self._log_additions()} if any(self._added.values()) else {}
        if self._subtracted:
            counters[-1] = store.counter(self._subtracted)
        is_small_addition = list(counters) == [1] and self._size < store.batch_tokens // 64
        self._empty()
        for sign, counter in counters.items():
            self.books.add_frequencies(counter.census.frequencies, sign)
            header.tokens += sign * counter.census.tokens
            header.token_churn += counter.census.tokens
            store.last_addition = None
        self._admit(self.books.frequent_words(), ids, words)
        del words
        for sign, counter in counters.items():
            totals = self.books.add_text(counter, sign, is_small_addition)
            if is_small_addition:
                store.last_addition = first_entry, totals

    def _identify_words(self) -> tuple[Ids, Spelled]:
        """Put the held pieces into the store's word ids. Returns the words that they use."""
        numbering = self._numbering
        uses, scratch = np.zeros(numbering.size, np.int32), np.empty(numbering.size + 1, np.int32)
        pieces = [held.tokens for held in self._held()]
        for tokens in pieces:
            pair_kernels.tally_words(tokens, uses, scratch)
        used = np.flatnonzero(uses)
        words = Spelled(numbering.keys[used], lambda places: numbering.spell(used[places]))
        scratch[used] = ids = self._intern(words)
        for tokens in pieces:
            pair_kernels.renumber(tokens, scratch)
        return ids, words

    def _admit(self, due: Longs, ids: Ids, words: Spelled) -> None:
        """Unless `min_count` was lowered, the words that are due are among this batch's."""
        places = np.flatnonzero(np.isin(ids, due))
        if len(places) == len(due):
            in_order = places[np.argsort(ids[places])][np.argsort(np.argsort(due))]
            self.books.give_rows(due, words.spell(in_order))
        else:
            self.books.give_rows(due)

    def _log_additions(self) -> PairCounter:
        """Note the held pieces, each after the context that it needs."""
        passages, crew = [], self.store.crew
        for source, pieces in self._added.items():
            previous = None
            for held in pieces.values():
                passage = Passage(held.tokens)
                if held.continues:
                    context = self._context(previous or self._log.last_of(source))
                    passage = Passage(np.concatenate((context, passage.tokens)), len(context))
                passages.append(previous := passage)
        shared = crew.share(partial(list, passages))
        step = len(passages) // (_PACKS_A_WORKER * crew.size) + 1
        spans = [slice(start, start + step) for start in range(0, len(passages), step)]
        packed = chain.from_iterable(crew.map_with(pack_some, shared, spans))
        self._log.note_additions([*self._held()], packed)
        return PairCounter(shared, self.store.pairing, self.store.phrases, crew)

    def _intern(self, words: Spelled) -> Ids:
        ids = self.store.vocabulary.intern(self.txn, words)
        self._rows.cover(self.store.header.word_ids)
        places = np.flatnonzero(np.isin(ids, self._rows.stand_ins))
        for word_id, word in zip(ids[places].tolist(), words.spell(places), strict=True):
            self.store.vocabulary.respell(self.txn, word_id, word)
            self._rows.respell(self.txn, word_id, word)
        return ids

    def _context(self, previous: Passage) -> Ids:
        """The tokens of the unfinished document that a pair with a word or phrase can reach."""
        tail = previous.tokens[-(self.store.header.window + MOST_WORDS - 1) :]
        return tail[np.flatnonzero(tail == BREAK).max(initial=-1) + 1 :]


def _numbered_afresh(tokens: Ids) -> tuple[Ids, Ids]:
    """The distinct numbers among some tokens, and the tokens as places in those."""
    places = tokens.copy()
    numbers, places[tokens >= 0] = np.unique(tokens[tokens >= 0], return_inverse=True)
    return numbers, places
