"""The one way into the counts: text is added or subtracted, and noted in the change log."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from glove_stream.counts import pair_kernels
from glove_stream.counts.bookkeeping import Bookkeeping
from glove_stream.counts.changelog import Addition, ChangeLog
from glove_stream.counts.passages import GAP, Passage, pack
from glove_stream.counts.phrases.known import MOST_WORDS
from glove_stream.counts.store import PASSAGE_OVERHEAD, CountStore
from glove_stream.counts.word_counts import WordCounts, with_phrases, word_uses
from glove_stream.counts.words import WordChanges
from glove_stream.machine.arrays import Array, Ids, Longs
from glove_stream.storage.header import Backlog, Window
from glove_stream.storage.indexes import BY_DAY, counted_days
from glove_stream.storage.transaction import Transaction
from glove_stream.text.tokens.numbered import BREAK, HOLE, Origin, Tokenized, count_tokens
from glove_stream.vocabulary.keys import Numbering, Spelled

WHOLE = np.empty((0, 2), np.int32)

_WORD_WEIGHT = 2
"""A distinct word takes as much of a batch's capacity as this many tokens."""


Place = tuple[int, int]
"""An entry of the change log, and a position among its own tokens."""


class _Unlogged(Addition):
    tokens: Ids
    """In the batch's own numbers, so that each word's id is looked up only once."""
    follows: Place | None
    """If it starts inside a document, where the earlier part of that document ends."""


class _Edit(NamedTuple):
    sign: int
    is_in_backlog: bool
    """If True, only word frequencies change now. The pairs are counted with the backlog."""


class Batch:
    """The changes of one transaction. They are held in memory until `finish`."""

    def __init__(self, store: CountStore, books: Bookkeeping, txn: Transaction) -> None:
        self._store, self._books, self._txn = store, books, txn
        self.starts_backlog = False
        """Whether the added text's pairs are left to the backlog, to be counted with later text."""
        self._totals, self._log = store.totals, ChangeLog(txn, store.totals)
        self._words = WordChanges(store, books, txn)
        self.capacity, self.redactor = store.batch_tokens, store.redactor
        self._empty()

    def _empty(self) -> None:
        self._added: dict[int, _Unlogged] = {}
        self._edits = defaultdict[_Edit, list[Passage]](list)
        self._weight = 0
        self._numbering = Numbering()

    @property
    def is_full(self) -> bool:
        return max(self._weight, _WORD_WEIGHT * self._numbering.size) >= self.capacity

    def weights_of(self, sizes: Longs) -> Longs:
        """How much of `capacity` each document takes, given its number of tokens."""
        return self._store.weights_of(sizes)

    def number(self, source: Tokenized, tokens: Array, sizes: Longs) -> Ids:
        """Prepare some tokens of `source` for `add`. `sizes` are those of their documents."""
        self._weight += int(self.weights_of(sizes).sum())
        self._totals.ready_tokens += round(source.ready_share * sizes.sum())
        numbered = tokens.astype(np.int32)
        pair_kernels.renumber(numbered, self._numbering.numbers_of(source.words))
        return numbered

    def add(self, tokens: Ids, count: int, origin: Origin, follows: Place | None) -> int:
        """Add tokens, of which `count` are not BREAK. Returns their entry in the change log."""
        entry = self._log.reserve_entry()
        self._added[entry] = _Unlogged(entry, origin, count, tokens, follows)
        self._weight += PASSAGE_OVERHEAD
        return entry

    def erase(self, entry: int, spans: Array = WHOLE) -> None:
        """Mark spans (start, size) of an entry's tokens for subtraction.

        They are subtracted in this batch or a later one, even if the process is killed between.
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
        log, added, expired = self._log, self._added, Counter[int]()
        for each in list(added.values()) if any(window) else ():
            if each.origin.day < window[each.origin.is_dated]:
                expired[each.origin.source] += added.pop(each.entry).count
        # Text that this batch has added must be logged first, so it waits for the next batch.
        for entry in [each for each in log.leaving() if each not in added]:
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
        """The newest day of undated text, and of dated text. 0 where there is none."""
        newest = [(counted_days(self._txn, (table,)) or (0, 0))[1] for table in BY_DAY]
        for added in self._added.values():
            newest[added.origin.is_dated] = max(newest[added.origin.is_dated], added.origin.day)
        return Window(*newest)

    def tokens_before(self, window: Window, entry: int | None = None) -> int:
        """Count the tokens outside a window, optionally only those added before a given entry."""
        logged = (tokens for _, n, tokens in self._log.before(window) if entry is None or n < entry)
        added = self._added.values() if entry is None else ()
        return sum(logged) + sum(h.count for h in added if h.origin.day < window[h.origin.is_dated])

    def entries_of(self, source: int) -> Iterator[int]:
        """A source's entries in the change log, as far as earlier batches have written them."""
        return self._log.entries_of(source)

    def words_at(self, entry: int, span: slice = slice(None)) -> list[str] | None:
        """Spell out some of an entry's tokens, or return None if the entry is gone.

        BREAK becomes a line break, and a token with no spelling becomes the empty string.
        """
        if added := self._added.get(entry):
            tokens = added.tokens[span]
            spelled = self._numbering.spell(tokens[tokens >= 0])
        elif self._log.has(entry):
            tokens = self._log.stored(entry).own_tokens[span]
            spelled = self._store.vocabulary.spellings(self._txn, tokens[tokens >= 0])
        else:
            return None
        words = iter(spelled)
        marks = {BREAK: "\n"}
        return [next(words) if t >= 0 else marks.get(t, "") for t in tokens.tolist() if t != GAP]

    def limit_rows(self, most_rows: int) -> None:
        self._books.most_rows = most_rows

    @property
    def words(self) -> WordChanges:
        """An editor of words and phrases. The batch's pending text is written first."""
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
        store, books, totals = self._store, self._books, self._totals
        edits = sorted(self._edits.items(), reverse=True)
        all_counts = [(edit, store.word_counts(passages)) for edit, passages in edits]
        ids, words = np.empty(0, np.int32), Spelled.of([])
        if additions := [*self._added.values()]:
            if self.starts_backlog and totals.backlog is None:
                totals.backlog = Backlog(additions[0].entry)
            ids, words, passages, word_counts = self._log_additions(additions)
            all_counts.insert(0, (edit := self._edit(1, additions[0].entry), word_counts))
            if not edit.is_in_backlog:
                edits.insert(0, (edit, passages))
            del additions, passages
        self._empty()
        for edit, word_counts in all_counts:
            books.add_word_counts(word_counts, edit.sign)
            if edit.is_in_backlog and totals.backlog:
                totals.backlog.tokens += edit.sign * word_counts.tokens
        self._words.admit_frequent(ids, words)
        del words
        for edit, passages in edits:
            if not edit.is_in_backlog:
                counter = store.counter(passages)
                passages.clear()  # the counter has its own copy
                books.add_text(counter, edit.sign)

    def _log_additions(
        self, additions: list[_Unlogged]
    ) -> tuple[Ids, Spelled, list[Passage], WordCounts]:
        """Returns the ids of the text's words, those words, its passages and its word counts."""
        store, numbering = self._store, self._numbering
        used, uses, tokens = word_uses([each.tokens for each in additions], numbering.size)
        ids = self._words.intern(words := numbering.spelled(used))
        id_of, passages = np.empty(numbering.size, np.int32), dict[int, Passage]()
        id_of[used] = ids
        for each in additions:
            pair_kernels.renumber(each.tokens, id_of)
            passages[each.entry] = self._with_context(each, passages)
        found, has_id = [*passages.values()], ids != HOLE
        self._log.note_additions(additions, store.workers.map(pack, found))
        return (
            ids,
            words,
            found,
            with_phrases(ids[has_id], uses[has_id], tokens, found, store.phrases),
        )

    def _with_context(self, added: _Unlogged, earlier: dict[int, Passage]) -> Passage:
        """Text that continues a document carries the last tokens of that, to pair with."""
        entry, end = added.follows or (-1, 0)
        if entry < 0 or not (entry in earlier or self._log.has(entry)):
            return Passage(added.tokens)
        before = earlier.get(entry) or self._log.stored(entry)
        reach = self._store.settings.window + MOST_WORDS - 1
        tail = before.tokens[: before.carried + end][-reach:]
        context = tail[np.flatnonzero((tail == BREAK) | (tail == GAP)).max(initial=-1) + 1 :]
        return Passage(np.concatenate((context, added.tokens)), len(context))
