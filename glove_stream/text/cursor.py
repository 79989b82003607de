"""How far a file has been read, what was wrong on the way, and whether it has changed since."""

import os

import msgspec

Problem = tuple[int, str]
"""A line number and what was wrong there."""


class Cursor(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """Where reading resumes. Nothing that is appended can change the documents before it."""

    offset: int = 0
    """The position in characters, after decompression and decoding."""
    line: int = 1
    chain: int = 0
    """Inside a long document, the hash of the stretch that ends here."""


START = Cursor()


class Signature(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A file's size, times and inode. It decides only what is read again, never what is counted."""

    size: int
    modified_ns: int
    changed_ns: int
    inode: int


def signature_of(status: os.stat_result) -> Signature:
    return Signature(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
