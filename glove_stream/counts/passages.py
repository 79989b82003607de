"""A passage: tokens in the store's word ids, and the form in which they are stored."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec
import numpy as np

from glove_stream.machine.arrays import Array, Bools, Ids
from glove_stream.machine.compression import ZSTD_MAGIC, compress, decompress
from glove_stream.text.tokens.numbered import BREAK

GAP = -3
"""Stands for an erased token, so that the other documents of its passage keep their places."""

_TOKENS_WORTH_COMPRESSING = 64


class Passage(msgspec.Struct, frozen=True, gc=False):
    """Its first `carried` tokens are only context: the end of the document that it continues."""

    tokens: Ids
    carried: int = 0

    @property
    def own_tokens(self) -> Ids:
        return self.tokens[self.carried :]

    def only(self, is_kept: Bools) -> "Passage":
        return Passage(self.tokens[is_kept], int(np.count_nonzero(is_kept[: self.carried])))

    def within(self, starts: Array, sizes: Array) -> Bools:
        """A mask of the tokens inside some spans. Carried tokens go with the first token proper."""
        edges = np.zeros(len(self.tokens) + 1, np.int32)
        np.add.at(edges, self.carried + starts, 1)
        np.add.at(edges, self.carried + starts + sizes, -1)
        is_within = np.cumsum(edges[:-1]) > 0
        is_within[: self.carried] = is_within[self.carried]
        return is_within

    def without_gaps(self) -> "Passage":
        return self.only(self.tokens != GAP) if GAP in self.tokens else self


def erased(passage: Passage, spans: Array) -> tuple[Passage, Passage, Passage]:
    """Turn spans (start, size) of its tokens into gaps.

    Returns the new passage, and the affected documents before and after.
    """
    tokens, is_erased = passage.tokens.copy(), passage.within(spans[:, 0], spans[:, 1])
    documents = np.cumsum(tokens == BREAK) - (tokens == BREAK)
    is_touched = np.isin(documents, np.unique(documents[is_erased]))
    tokens[is_erased] = GAP
    result = Passage(tokens, passage.carried)
    return result, passage.only(is_touched).without_gaps(), result.only(is_touched).without_gaps()


def join(passages: Sequence[Passage]) -> tuple[Ids, Bools]:
    """Join passages, with a BREAK around each. Also returns a mask of the carried tokens."""
    gap = np.array([BREAK], np.int32)
    joined = np.concatenate([gap, *(part for each in passages for part in (each.tokens, gap))])
    is_carried, start = np.zeros(len(joined), np.bool_), 1
    for each in passages:
        if each.carried:
            is_carried[start : start + each.carried] = True
        start += len(each.tokens) + 1
    return joined, is_carried


def in_batches(passages: Iterable[Passage], tokens: int) -> Iterator[list[Passage]]:
    batch: list[Passage] = []
    size = 0
    for passage in passages:
        batch.append(passage)
        size += len(passage.tokens)
        if size >= tokens:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def unpack(packed: bytes | memoryview) -> Passage:
    if packed[: len(ZSTD_MAGIC)] == ZSTD_MAGIC:  # no count of carried tokens looks like it
        planes = np.frombuffer(decompress(packed), np.uint8).reshape(4, -1)
        numbers = np.column_stack([*planes]).view("<i4")[:, 0]
    else:
        numbers = np.frombuffer(bytes(packed), np.int32)
    return Passage(numbers[1:], int(numbers[0]))


def pack(passage: Passage) -> bytes:
    numbers = passage.carried.to_bytes(4, "little") + passage.tokens.tobytes()
    if len(passage.tokens) < _TOKENS_WORTH_COMPRESSING:
        return numbers
    # Like bytes side by side: the high ones are nearly all zero.
    return compress(np.frombuffer(numbers, np.uint8).reshape(-1, 4).T.tobytes())
