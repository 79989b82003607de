"""The one way into the counts: text is added or subtracted, and noted in the change log."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from glove_stream.counts.additions import Additions, Held, Place
from glove_stream.counts.bookkeeping import Bookkeeping
from glove_stream.counts.census import Census, with_phrases
from glove_stream.counts.changelog import ChangeLog
from glove_stream.counts.passages import GAP, Passage, pack
from glove_stream.counts.phrases.known import MOST_WORDS
from glove_stream.counts.store import PASSAGE_OVERHEAD, CountStore
from glove_stream.counts.words import WordChanges
from glove_stream.machine.arrays import Array, Ids, Longs
from glove_stream.storage.header import Backlog, Window
from glove_stream.storage.indexes import BY_DAY, counted_days
from glove_stream.storage.transaction import Transaction
from glove_stream.text.tokens.numbered import BREAK, HOLE, Origin, WordList, count_tokens

WHOLE = np.empty((0, 2), np.int32)


class _Edit(NamedTuple):
    sign: int
    is_in_backlog: bool
    """Then its pairs are left to the backlog, and only the frequencies change now."""


class Batch:
    """The changes of one transaction. They are held in memory until `finish`."""

    def __init__(self, store: CountStore, books: Bookkeeping, txn: Transaction) -> None:
        self._store, self._books, self.txn = store, books, txn
        self.starts_backlog = False
        """Whether the pairs of the added text are to wait, to be counted with later ones."""
        self._totals, self._log = store.totals, ChangeLog(txn, store.totals)
        self._words = WordChanges(store, books, txn)
        self.capacity = store.batch_tokens
        self._empty()

    def _empty(self) -> None:
        self._additions = Additions()
        self._edits = defaultdict[_Edit, list[Passage]](list)
        self._weight = 0

    @property
    def is_full(self) -> bool:
        return self._weight + self._additions.numbering.size >= self.capacity

    def weights_of(self, sizes: Longs) -> Longs:
        """How much of the `capacity` documents take, by their numbers of tokens."""
        return self._store.weights_of(sizes)

    def in_own_numbers(self, words: WordList, tokens: Ids, sizes: Longs, ready_share: float) -> Ids:
        """A copy of the tokens of documents of these sizes. Pass it, or its parts, to `add`."""
        self._weight += int(self.weights_of(sizes).sum())
        self._totals.ready_tokens += round(ready_share * sizes.sum())
        return self._additions.in_own_numbers(words, tokens)

    def add(self, tokens: Ids, count: int, origin: Origin, follows: Place | None = None) -> int:
        """`count` is how many of the tokens are not BREAK. Returns their entry in the log."""
        entry = self._log.reserve_entry()
        self._additions.held[entry] = Held(entry, origin, count, tokens, follows)
        self._weight += PASSAGE_OVERHEAD
        return entry

    def erase(self, entry: int, spans: Array = WHOLE) -> None:
        """Have spans of an entry's tokens, each a start and a size, taken out of the counts.

        That happens in this batch or a later one, even across a kill.
        """
        self._log.note_leaving(entry, spans)
        self._totals.is_subtracting = True

    def note_forgetting(self) -> None:
        """What is erased now must leave no trace in the vectors either."""
        self._totals.forgotten_entry = self._log.reserve_entry()

    def subtract(self, window: Window) -> Counter[int]:
        """Take out erased text and that from before the window, as much as fits.

        Returns how many tokens of each source have expired.
        """
        log, held, expired = self._log, self._additions.held, Counter[int]()
        for each in list(held.values()) if any(window) else ():
            if each.origin.day < window[each.origin.is_dated]:
                expired[each.origin.source] += held.pop(each.entry).count
        # What is held must first be logged, so it waits for the next batch.
        for entry in [each for each in log.leaving() if each not in held]:
            if self.is_full:
                break
            self._erase_now(entry, log.take_leaving(entry))
        while not self.is_full and (old := next(log.before(window), None)):
            origin, passage = log.remove(old[1])
            self._take_out(old[1], passage)
            expired[origin.source] += old[2]
        self._totals.is_subtracting = any(True for _ in chain(log.leaving(), log.before(window)))
        return expired

    def newest_days(self) -> Window:
        """Of the text without a date of its own, and of that with one. 0 if there is none."""
        newest = [(counted_days(self.txn, (table,)) or (0, 0))[1] for table in BY_DAY]
        for held in self._additions.held.values():
            newest[held.origin.is_dated] = max(newest[held.origin.is_dated], held.origin.day)
        return Window(*newest)

    def tokens_before(self, window: Window, entry: int | None = None) -> int:
        """The tokens that a window leaves out and that, given an entry, were added before it."""
        logged = (tokens for _, n, tokens in self._log.before(window) if entry is None or n < entry)
        held = self._additions.held.values() if entry is None else ()
        return sum(logged) + sum(h.count for h in held if h.origin.day < window[h.origin.is_dated])

    def entries_of(self, source: int) -> Iterator[int]:
        """Those that earlier batches have logged."""
        return self._log.entries_of(source)

    def words_at(self, entry: int, span: slice = slice(None)) -> list[str] | None:
        """Some of an entry's tokens, spelled, or None if it has gone.

        BREAK is a line break, and a token that has no spelling is the empty string.
        """
        if held := self._additions.held.get(entry):
            tokens, spell = held.tokens[span], self._additions.numbering.spell
        elif self._log.has(entry):
            tokens = self._log.stored(entry).own_tokens[span]
            spell = partial(self._store.vocabulary.spellings, self.txn)
        else:
            return None
        words = iter(spell(tokens[tokens >= 0]))
        marks = {BREAK: "\n"}
        return [next(words) if t >= 0 else marks.get(t, "") for t in tokens.tolist() if t != GAP]

    def limit_rows(self, most_rows: int) -> None:
        self._books.most_rows = most_rows

    @property
    def words(self) -> WordChanges:
        """Changes to words and phrases, before which the held text is written."""
        self._merge()
        return self._words

    def finish(self) -> None:
        """Write everything, so that the transaction can commit."""
        self._merge()
        self._books.finish()

    def _erase_now(self, entry: int, spans: Array) -> None:
        if not self._log.has(entry):  # it has expired
            return
        if len(spans):
            before, after = self._log.erase(entry, spans)
            self._take_out(entry, before)
            if count_tokens(after.own_tokens):  # a basket that has lost a record
                self._edits[self._edit(1, entry)].append(after)
        else:
            self._take_out(entry, self._log.remove(entry)[1])

    def _take_out(self, entry: int, passage: Passage) -> None:
        self._weight += self._store.weight_of(passage)
        self._edits[self._edit(-1, entry)].append(passage)

    def _edit(self, sign: int, entry: int) -> _Edit:
        backlog = self._totals.backlog
        return _Edit(sign, backlog is not None and entry >= backlog.first_entry)

    def _merge(self) -> None:
        store, books, additions = self._store, self._books, self._additions
        used, uses, words = additions.used_words()
        additions.renumber(used, ids := self._words.intern(words))
        edits = [
            (edit, passages, store.census(passages))
            for edit, passages in sorted(self._edits.items(), reverse=True)
        ]
        if additions.held:
            edits.insert(0, self._log_additions(ids[ids != HOLE], uses[ids != HOLE]))
        self._empty()
        for edit, _, census in edits:
            books.add_census(census, edit.sign)
            if edit.is_in_backlog and self._totals.backlog:
                self._totals.backlog.tokens += edit.sign * census.tokens
        self._words.admit_frequent(ids, words)
        del words, additions
        for edit, passages, _ in edits:
            if not edit.is_in_backlog:
                counter = store.counter(passages)
                passages.clear()  # the counter has its own copy
                books.add_text(counter, edit.sign)

    def _log_additions(self, ids: Ids, uses: Longs) -> tuple[_Edit, list[Passage], Census]:
        """Note the held text, each passage after the context that it needs."""
        all_held, by_entry = [*self._additions.held.values()], dict[int, Passage]()
        for held in all_held:
            by_entry[held.entry] = Passage(held.tokens)
            if held.follows:
                context = self._context(*held.follows, by_entry)
                by_entry[held.entry] = Passage(np.concatenate((context, held.tokens)), len(context))
        passages, first = [*by_entry.values()], all_held[0].entry
        self._log.note_additions(all_held, self._store.workers.map(pack, passages))
        if self.starts_backlog and self._totals.backlog is None:
            self._totals.backlog = Backlog(first)
        tokens = sum(held.count for held in all_held)
        census = with_phrases(ids, uses, tokens, passages, self._store.phrases)
        return self._edit(1, first), passages, census

    def _context(self, entry: int, end: int, held: dict[int, Passage]) -> Ids:
        """The tokens of an unfinished document that a pair with a word or phrase can reach."""
        if entry not in held and not self._log.has(entry):
            return np.empty(0, np.int32)
        earlier = held.get(entry) or self._log.stored(entry)
        reach = self._store.settings.window + MOST_WORDS - 1
        tail = earlier.tokens[: earlier.carried + end][-reach:]
        return tail[np.flatnonzero((tail == BREAK) | (tail == GAP)).max(initial=-1) + 1 :]
