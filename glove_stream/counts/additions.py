"""The text that a batch adds, held in the batch's own word numbers until it is counted."""

import numpy as np

from glove_stream.counts import pair_kernels
from glove_stream.counts.census import word_uses
from glove_stream.counts.changelog import Addition
from glove_stream.machine.arrays import Ids, Longs
from glove_stream.text.tokens.numbered import WordList
from glove_stream.vocabulary.keys import Numbering, Spelled

Place = tuple[int, int]
"""An entry of the change log, and a position among its own tokens."""


class Held(Addition):
    tokens: Ids
    follows: Place | None
    """If it starts inside a document, where the earlier part of that ends."""


class Additions:
    """A word's id is looked up once, at the end, and few words ever have to be spelled out."""

    def __init__(self) -> None:
        self.held: dict[int, Held] = {}
        self.numbering = Numbering()
        self._renumbering: tuple[WordList, Ids] | None = None
        """For the last list of words, which the next tokens may share."""

    def in_own_numbers(self, words: WordList, tokens: Ids) -> Ids:
        if self._renumbering is None or self._renumbering[0] is not words:
            self._renumbering = words, self.numbering.numbers_of(words)
        own = tokens.astype(np.int32)
        pair_kernels.renumber(own, self._renumbering[1])
        return own

    def used_words(self) -> tuple[Ids, Longs, Spelled]:
        """The numbers that the held tokens use, how often, and their words."""
        numbering = self.numbering
        used, uses, _ = word_uses([held.tokens for held in self.held.values()], numbering.size)
        words = Spelled(numbering.keys[used], lambda places: numbering.spell(used[places]))
        return used, uses, words

    def renumber(self, used: Ids, ids: Ids) -> None:
        """Put the held tokens into the store's ids."""
        id_of = np.empty(self.numbering.size, np.int32)
        id_of[used] = ids
        for held in self.held.values():
            pair_kernels.renumber(held.tokens, id_of)
