"""The two steps from parcels of tokens to the change log's passages.

They run wherever the tokens lie. Between them, the writer gives the words their ids.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from glove_stream.counts import pair_kernels
from glove_stream.counts.passages import GAP, Passage, pack
from glove_stream.counts.phrases.known import Phrases
from glove_stream.counts.word_counts import WordCounts, with_phrases, word_uses
from glove_stream.errors import GloveStreamError
from glove_stream.machine.arrays import Bools, Ids, Longs
from glove_stream.machine.workers import Mapper
from glove_stream.text.tokens.numbered import BREAK, HOLE, WordList
from glove_stream.vocabulary.keys import Numbering, Spelled

Place = tuple[int, int]
"""An entry of the change log, and a position among its own tokens."""


class Cut(NamedTuple):
    """Some of a parcel's tokens, and the spans of those that make a passage each."""

    holder: int
    key: Hashable
    span: slice
    is_kept: Bools | None
    passages: list[slice]

    def take(self, holders: list[Any]) -> tuple[WordList, Ids]:
        if self.key not in holders[self.holder]:
            raise GloveStreamError(
                "a file changed before its lost worker's work could be done again; "
                "nothing is lost, and the next run carries on from here"
            )
        words, tokens = holders[self.holder][self.key]
        tokens = tokens[self.span] if self.is_kept is None else tokens[self.span][self.is_kept]
        return words, tokens.astype(np.int32)


class Numbered(NamedTuple):
    """A batch's text in its own numbers, so that each word's id is looked up only once."""

    texts: list[Ids]
    numbers: int
    used: Ids
    uses: Longs
    tokens: int


class Order(NamedTuple):
    ids: Ids
    """Of the words that are used."""
    entries: list[int]
    follows: dict[int, Place]
    """For an entry that starts inside a document, where the earlier part of that ends."""
    logged: dict[int, Passage]
    """Those earlier parts that are in the change log already."""
    reach: int
    """How many of their tokens a pair with a word or a phrase can reach."""
    phrases: Phrases


def number_words(cuts: list[Cut], holders: list[Any], _: Mapper) -> tuple[Spelled, Numbered]:
    numbering, texts = Numbering(), list[Ids]()
    last_words, numbers = None, np.empty(0, np.int32)
    for cut in cuts:
        words, tokens = cut.take(holders)
        if words is not last_words:
            last_words, numbers = words, numbering.numbers_of(words)
        pair_kernels.renumber(tokens, numbers)
        texts += [tokens[span] for span in cut.passages]
    used, uses, count = word_uses(texts, numbering.size)
    return numbering.spelled(used), Numbered(texts, numbering.size, used, uses, count)


def pack_passages(
    order: Order, held: list[Numbered], mapper: Mapper
) -> tuple[tuple[list[bytes], WordCounts], None]:
    (numbered,), by_entry = held, dict(order.logged)
    id_of = np.empty(numbered.numbers, np.int32)
    id_of[numbered.used] = order.ids
    for entry, text in zip(order.entries, numbered.texts, strict=True):
        pair_kernels.renumber(tokens := text.copy(), id_of)
        by_entry[entry] = Passage(tokens)
        if (place := order.follows.get(entry)) and place[0] in by_entry:
            context = _context(by_entry[place[0]], place[1], order.reach)
            by_entry[entry] = Passage(np.concatenate((context, tokens)), len(context))
    passages, has_id = [by_entry[entry] for entry in order.entries], order.ids != HOLE
    words = order.ids[has_id], numbered.uses[has_id], numbered.tokens
    return ([*mapper(pack, passages)], with_phrases(*words, passages, order.phrases)), None


def spell_tokens(
    task: tuple[Cut, slice], holders: list[Any], _: Mapper
) -> tuple[tuple[Ids, list[str]], None]:
    """Some tokens of a cut's one passage, and the words among them."""
    cut, span = task
    words, tokens = cut.take(holders)
    tokens = tokens[cut.passages[0]][span]
    return (tokens, [words[number] for number in tokens[tokens >= 0].tolist()]), None


def _context(earlier: Passage, end: int, reach: int) -> Ids:
    tail = earlier.tokens[: earlier.carried + end][-reach:]
    return tail[np.flatnonzero((tail == BREAK) | (tail == GAP)).max(initial=-1) + 1 :]
