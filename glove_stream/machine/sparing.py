"""Writing a file that is mostly like an earlier one, without writing its equal blocks again."""

import fcntl
import os
import signal
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import numpy as np

from glove_stream.machine.arrays import Bytes, slices

LEAST_BYTES = 1 << 20
"""A smaller file is not worth linking or writing over."""
_NFS_EXPORTS = Path("/proc/fs/nfs/exports")
"""It is there if the host can serve NFS, whose readers on other hosts a lease may not see."""
_FICLONERANGE = getattr(fcntl, "FICLONERANGE", 0x4020940D)  # Python 3.11 lacks it
_RANGE = struct.Struct("qQQQ")
_BYTES_AT_ONCE = 1 << 19
_Spans = list[tuple[int, int]]


def write_changes(
    path: Path, mode: int, head: bytes, body: Bytes, like: Path | None, spare: Path | None
) -> None:
    """Write `head` and then `body`, unsynced.

    Where the file system can, equal blocks are cloned from `like`. Elsewhere it takes over
    `spare`, if that is not in use, and writes only the blocks that differ. No one may open it anew.
    """
    with open(path, "wb") as file:
        os.fchmod(file.fileno(), mode)
        cloned = _clone_equal_blocks(file, like, len(head), body) if like else None
        if cloned is not None or not (spare and _is_free_for(path, spare)):
            _write_between(file, head, body, cloned or [])
            return
    with open(spare.replace(path), "r+b") as file:
        _write_between(file, head, body, list(_equal_spans(file, len(head), body)))
        file.truncate(len(head) + len(body))


def link_if_equal(path: Path, mode: int, head: bytes, body: Bytes, like: Path) -> bool:
    """Make `path` a hard link to `like` if that has the same bytes and the same readers."""
    path.touch()
    path.chmod(mode)  # to learn the owner and the group that a new file gets
    with suppress(OSError), open(like, "rb") as old:
        if _can_stand_in(like, path) and _holds(old, head, body):
            path.unlink()
            path.hardlink_to(like)
            return True
    return False


def _holds(file: BinaryIO, head: bytes, body: Bytes) -> bool:
    parts = (body[some] for some in slices(len(body), _BYTES_AT_ONCE))
    is_equal = (np.array_equal(np.frombuffer(file.read(len(n)), np.uint8), n) for n in parts)
    return file.read(len(head)) == head and all(is_equal) and not file.read(1)


def _can_stand_in(old: Path, new: Path) -> bool:
    rights = {(each.st_mode, each.st_uid, each.st_gid) for each in (old.stat(), new.stat())}
    return len(rights) == 1 and old.stat().st_size >= LEAST_BYTES


def _is_free_for(path: Path, spare: Path) -> bool:
    """Linux grants a write lease only if no other process has the file open or mapped."""
    with suppress(OSError), open(spare, "r+b") as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # a broken lease's SIGIO would end us
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        is_unshared = spare.stat().st_nlink == 1 and not _NFS_EXPORTS.exists()
        return is_unshared and _can_stand_in(spare, path)
    return False


def _clone_equal_blocks(file: BinaryIO, like: Path, offset: int, body: Bytes) -> _Spans | None:
    """Returns their spans, or None if nothing can be cloned.

    To clone all and overwrite the rest, XFS would set aside 32 blocks for each that is written.
    """
    cloned = None
    with suppress(OSError), open(like, "rb") as old:
        _clone(file, old, 0, _block_bytes(file))  # it raises before anything is compared in vain
        file.truncate(0)
        file.truncate(offset + len(body))
        cloned = []
        for span in _equal_spans(old, offset, body):
            _clone(file, old, *span)
            cloned.append(span)
    return cloned


def _equal_spans(old: BinaryIO, offset: int, body: Bytes) -> Iterator[tuple[int, int]]:
    """The spans of whole blocks, after the first, that are equal. `body` starts at `offset`."""
    block = _block_bytes(old)
    end = min(os.fstat(old.fileno()).st_size, offset + len(body)) // block * block
    step = block * max(1, _BYTES_AT_ONCE // block)
    is_equal = np.zeros(end // block, np.bool_)
    for first in range(block, end if offset <= block else 0, step):
        theirs = np.frombuffer(os.pread(old.fileno(), min(step, end - first), first), np.uint64)
        found = body[first - offset :][: theirs.nbytes].view(np.uint64) == theirs
        is_equal[first // block :][: step // block] = found.reshape(-1, block // 8).all(axis=1)
    edges = block * np.flatnonzero(np.diff(is_equal, prepend=False, append=False))
    yield from list(pairwise(edges.tolist()))[::2]


def _write_between(file: BinaryIO, head: bytes, body: Bytes, present: _Spans) -> None:
    file.write(head)
    edges = [len(head), *(edge for span in present for edge in span), len(head) + len(body)]
    for start, stop in zip(edges[::2], edges[1::2], strict=True):
        file.seek(start)
        file.write(body[start - len(head) : stop - len(head)].data)


def _block_bytes(file: BinaryIO) -> int:
    return os.fstatvfs(file.fileno()).f_bsize


def _clone(file: BinaryIO, old: BinaryIO, start: int, stop: int) -> None:
    fcntl.ioctl(file, _FICLONERANGE, _RANGE.pack(old.fileno(), start, stop - start, start))
