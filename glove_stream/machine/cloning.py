"""Writing a file so that it shares the disk blocks that it has in common with another."""

import fcntl
import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import numpy as np

from glove_stream.machine.arrays import Bytes

_FICLONERANGE = getattr(fcntl, "FICLONERANGE", 0x4020940D)  # Python 3.11 lacks it
_RANGE = struct.Struct("qQQQ")
_BYTES_AT_ONCE = 1 << 22


def write_sharing(file: BinaryIO, head: bytes, body: Bytes, like: Path | None) -> None:
    """Write `head` and then `body`. Where the file system cannot clone, it is a plain write.

    Only equal blocks are cloned. To clone all and overwrite the rest, XFS would set aside 32
    blocks for each that is written.
    """
    shared = []
    if like:
        with suppress(OSError), open(like, "rb") as old:
            for start, stop in _equal_spans(file, old, len(head), body):
                _clone(file, old, start, stop)
                shared.append((start - len(head), stop - len(head)))
    file.write(head)
    edges = [0, *(edge for span in shared for edge in span), len(body)]
    for start, stop in zip(edges[::2], edges[1::2], strict=True):
        file.seek(len(head) + start)
        file.write(body[start:stop].data)


def _equal_spans(
    file: BinaryIO, old: BinaryIO, offset: int, body: Bytes
) -> Iterator[tuple[int, int]]:
    """The spans of whole blocks, after the first, that are equal. `body` starts at `offset`."""
    block = os.fstatvfs(file.fileno()).f_bsize
    end = min(os.fstat(old.fileno()).st_size, offset + len(body)) // block * block
    if end <= block or offset > block:
        return
    _clone(file, old, 0, block)  # it raises before anything is compared in vain
    file.truncate(0)
    file.truncate(offset + len(body))
    step = block * max(1, _BYTES_AT_ONCE // block)
    for first in range(block, end, step):
        theirs = np.frombuffer(os.pread(old.fileno(), min(step, end - first), first), np.uint8)
        ours = body[first - offset :][: len(theirs)]
        is_equal = (ours == theirs).reshape(-1, block).all(axis=1)
        edges = first + block * np.flatnonzero(np.diff(is_equal, prepend=False, append=False))
        yield from list(pairwise(edges.tolist()))[::2]


def _clone(file: BinaryIO, old: BinaryIO, start: int, stop: int) -> None:
    fcntl.ioctl(file, _FICLONERANGE, _RANGE.pack(old.fileno(), start, stop - start, start))
