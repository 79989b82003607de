"""How far a file has been read, and what was wrong on the way."""

import msgspec

Problem = tuple[int, str]
"""A line number and what was wrong there."""


class Cursor(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """Where reading resumes. Outside the readers, only `offset` has a meaning."""

    offset: int = 0
    """In characters, after decompression and decoding."""
    line: int = 1
    in_document: bool = False
    from_line: int = 0
    """The records before this line are counted, though they lie past `offset`."""
    day: int = 0
    """Of the document at `offset`, if it has been begun. It keeps that day however it goes on."""
