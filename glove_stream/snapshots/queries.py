"""What a caller may give in the place of a word, and what is said of one that is unknown."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from glove_stream.machine.arrays import Array, Floats
from glove_stream.text.values import as_token, column_of

Word = str | int
"""An int names the token with that spelling, never a row."""
Query = Word | Array


class UnknownWord(KeyError):
    """Its argument is the word. The hint takes a search, so it is made only if it is shown."""

    def __init__(self, word: Word, similar: Callable[[], list[str]] = list) -> None:
        super().__init__(word)
        self._similar = similar

    def __str__(self) -> str:
        others = " or ".join(map(repr, self._similar()))
        return f"{self.args[0]!r} has no vector" + (f"; did you mean {others}?" if others else "")

    def __reduce__(self) -> tuple[Any, ...]:
        return KeyError, self.args


def spellings(words: Iterable[Word]) -> list[str]:
    return [word if type(word) is str else as_token(word) for word in listed(words)]


def listed(words: Iterable[Word]) -> list[Word]:
    """A mapping of words, such as a Counter, means its keys."""
    return list(words if isinstance(words, Mapping) else column_of(words, "strings"))


def is_several(words: object) -> bool:
    return isinstance(words, Iterable) and not isinstance(words, str | bytes)


def words_and_vectors(queries: Any, dim: int) -> tuple[list[Word], Floats]:
    """Sort a query into words and vectors. It may be one of either, or several."""
    several = list(queries) if is_several(queries) else [queries]
    if _is_vector(several, dim):
        several = [several]
    vectors = [each for each in several if is_several(each)]
    if any(len(each) != dim for each in vectors):
        raise ValueError(f"a vector has {dim} numbers")
    words = [each for each in several if not is_several(each)]
    return words, np.array(vectors, np.float32).reshape(-1, dim)


def _is_vector(values: list[Any], dim: int) -> bool:
    """Whether a value is a vector. Whole numbers are ids, even as floats in a column with gaps."""
    if not values or not all(isinstance(each, float | np.floating) for each in values):
        return False
    return len(values) == dim or any(each % 1 for each in values)
