"""Stored uses of words and phrases."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, tee
from typing import NamedTuple

import numpy as np

from glove_stream.analysis.selection import Selection, Selector
from glove_stream.counts.passages import in_batches, join
from glove_stream.counts.store import CountStore
from glove_stream.display import printable
from glove_stream.errors import UnknownWordError
from glove_stream.machine.arrays import Array, Ids, Longs
from glove_stream.storage.transaction import Transaction
from glove_stream.text.dates import iso_day
from glove_stream.text.tokens.numbered import BREAK

REACH = 12
"""How many tokens are shown on either side."""
_TOKENS_AT_ONCE = 1 << 21
_NO_SPELLING = "_"
_USE = np.dtype([("priority", "f8"), ("entry", "i8"), ("around", "i4", (2, REACH))])


@dataclass(frozen=True)
class Example:
    day: str
    source: str
    source_id: int
    before: str
    word: str
    after: str

    @property
    def text(self) -> str:
        return f"{self.before} [{self.word}] {self.after}".strip()


class Uses(NamedTuple):
    word: str
    found: Array
    """In `around`, the ids before a use and those after it, from the nearest on."""


class Concordance:
    def __init__(self, store: CountStore, txn: Transaction, selector: Selector) -> None:
        self._store, self._txn, self._selector = store, txn, selector

    def find(self, words: Sequence[str], chosen: Selection, most: int) -> list[Uses]:
        """For each, an even sample of the documents that hold it, with the first use in each."""
        wanted, random = list(map(self._ids_of, words)), np.random.default_rng(0)
        kept = [np.empty(0, _USE)] * len(words)
        ahead, behind = tee(self._selector.passages(chosen))
        for passages in in_batches((passage for _, passage in ahead), _TOKENS_AT_ONCE):
            entries = np.array([entry for entry, _ in islice(behind, len(passages))])
            tokens, is_carried = join(passages)
            tokens = np.pad(tokens, REACH, constant_values=BREAK)
            breaks, is_own = np.flatnonzero(tokens == BREAK), ~np.pad(is_carried, REACH)
            ends = REACH + np.cumsum([len(each.tokens) + 1 for each in passages])
            for number, spellings in enumerate(wanted):
                firsts, lasts = np.hstack([_places(tokens, ids) for ids in spellings])
                own = np.flatnonzero(is_own[lasts])
                own = own[np.unique(breaks.searchsorted(lasts[own]), return_index=True)[1]]
                priorities = random.random(len(own))
                own, priorities = own[order := np.argsort(priorities)[:most]], priorities[order]
                uses = np.empty(len(own), _USE)
                uses["priority"], uses["entry"] = priorities, entries[ends.searchsorted(lasts[own])]
                uses["around"] = _around(tokens, firsts[own], lasts[own])
                both = np.append(kept[number], uses)
                kept[number] = both[np.argsort(both["priority"])[:most]]
        return list(map(Uses, words, kept))

    def examples(self, uses: Uses) -> list[Example]:
        examples = []
        for use in uses.found:
            origin = self._selector.stored.origin(int(use["entry"]))
            before, after = (self._spelled(ids[ids != BREAK]) for ids in use["around"])
            name = printable(self._selector.source_name(origin.source))
            text = " ".join(before[::-1]), uses.word, " ".join(after)
            examples.append(Example(iso_day(origin.day), name, origin.source, *text))
        return examples

    def _ids_of(self, word: str) -> list[Longs]:
        """The ids of a text as one token, and as a run of tokens, where those are known."""
        ways = dict.fromkeys([(word,), tuple(word.split(" "))])
        known = [self._store.vocabulary.ids_of(self._txn, [*way]) for way in ways]
        if not (known := [ids for ids in known if ids.min() >= 0]):
            raise UnknownWordError(word, "is not in the counted text")
        return known

    def _spelled(self, ids: Ids) -> list[str]:
        words = iter(self._store.vocabulary.spellings(self._txn, ids[ids >= 0]))
        return [(next(words) if each >= 0 else "") or _NO_SPELLING for each in ids]


def _places(tokens: Ids, ids: Longs) -> Longs:
    """Where each use of some words in a row has its first token, and its last."""
    firsts = np.flatnonzero(tokens == ids[0])
    for offset, word in enumerate(ids[1:], 1):
        firsts = firsts[tokens[firsts + offset] == word]
    return np.array([firsts, firsts + len(ids) - 1])


def _around(tokens: Ids, firsts: Longs, lasts: Longs) -> Ids:
    steps = np.arange(1, REACH + 1)
    around = tokens[np.stack((firsts[:, None] - steps, lasts[:, None] + steps), axis=1)]
    around[np.maximum.accumulate(around == BREAK, axis=2)] = BREAK
    return around
