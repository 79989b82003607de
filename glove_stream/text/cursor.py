"""How far a file has been read, and what was wrong on the way."""

import msgspec

Problem = tuple[int, str]
"""A line number and what was wrong there."""


class Cursor(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """Where reading resumes. Nothing that is appended can change the documents before it."""

    offset: int = 0
    """In characters, after decompression and decoding."""
    line: int = 1
    chain: int = 0
    """Inside a long document, the hash of the stretch that ends here."""


START = Cursor()
