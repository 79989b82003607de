"""Prepared text to numbered tokens, many times faster than the pattern itself finds them."""

import sys
from functools import cache
from typing import NamedTuple

import numpy as np
import regex

from glove_stream.machine.arrays import Bools, Ids
from glove_stream.text import scan_kernel
from glove_stream.text.tokenizer import MAX_TOKEN_CHARS

_CACHED_SLOTS = 1 << 16


class Scanned(NamedTuple):
    words: list[str]
    tokens: Ids
    """Places in `words`, with a BREAK for each newline and a HOLE for each overlong token."""


def scan(text: str, pattern: regex.Pattern[str]) -> Scanned:
    codes = np.frombuffer((text + "\0").encode("utf-32-le", "surrogatepass"), np.uint32)
    spellings, tokens = np.empty(len(codes), np.uint32), np.empty(len(codes), np.int32)
    # Real text repeats itself, and a table that stays in cache is several times faster.
    enough = 2 << len(codes).bit_length()
    for slots in (min(_CACHED_SLOTS, enough), enough):
        size, spelled = scan_kernel.scan(
            codes,
            _token_characters(pattern),
            MAX_TOKEN_CHARS,
            np.zeros(slots, np.int32),
            np.empty(slots // 2, np.int32),
            spellings,
            tokens,
        )
        if size >= 0:
            break
    words = str(spellings[:spelled].data, "utf-32-le").split("\n")[:-1]
    return Scanned(words, tokens[:size].copy())  # frees the room to spare


@cache
def _token_characters(pattern: regex.Pattern[str]) -> Bools:
    codes = np.arange(sys.maxunicode + 1, dtype=np.uint32)
    table = np.zeros(len(codes), np.bool_)
    for run in pattern.finditer(str(codes.data, "utf-32-le", "surrogatepass")):
        table[run.start() : run.end()] = True
    return table
