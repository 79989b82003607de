"""Prepared text to numbered tokens, many times faster than the pattern itself finds them."""

from bisect import bisect
from functools import cache
from typing import NamedTuple

import numpy as np
import regex

from glove_stream.machine.arrays import Bytes, Ids
from glove_stream.text import scan_kernel
from glove_stream.text.shapes import Shape
from glove_stream.text.tokenizer import MAX_TOKEN_CHARS

_CACHED_SLOTS = 1 << 16
_TABLE_SIZES = (0x3000, 0x20000, 0x110000)  # the whole of Unicode takes a while to classify


class Scanned(NamedTuple):
    words: list[str]
    tokens: Ids
    """Places in `words`, with a BREAK for each newline and a HOLE for each overlong token."""


def scan(text: str, shape: Shape) -> Scanned:
    codes = np.frombuffer((text + "\0").encode("utf-32-le", "surrogatepass"), np.uint32)
    spellings, tokens = np.empty(len(codes), np.uint32), np.empty(len(codes), np.int32)
    classes = _classes(shape, _TABLE_SIZES[bisect(_TABLE_SIZES, codes.max())])
    # Real text repeats itself, and a table that stays in cache is several times faster.
    enough = 2 << len(codes).bit_length()
    for slots in (min(_CACHED_SLOTS, enough), enough):
        size, spelled = scan_kernel.scan(
            codes,
            classes,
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
def _classes(shape: Shape, size: int) -> Bytes:
    characters = str(np.arange(size, dtype=np.uint32).data, "utf-32-le", "surrogatepass")
    table = np.zeros(size, np.uint8)
    for bits, members in shape.classes:
        for run in regex.finditer(f"(?V1){members}+", characters):
            table[run.start() : run.end()] |= bits
    return table
