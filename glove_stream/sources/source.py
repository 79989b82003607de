"""A source: one known text, with how much of it is counted."""

import os

import msgspec

from glove_stream.sources.fingerprint import Fingerprint
from glove_stream.text.cursor import Cursor, Problem

PYTHON = "python"
"""The format of documents that no file held."""

_NAMES_KEPT = 32
_PROBLEMS_KEPT = 10


class Source(msgspec.Struct, omit_defaults=True):
    id: int
    format: str
    fingerprint: Fingerprint
    short_digests: list[bytes] = []
    """What it was while it was short. A longer start is known by its milestones."""
    names: list[bytes] = []
    """The paths that have held it, the latest last."""
    time: float = 0.0
    tokens: int = 0

    is_forgotten: bool = False
    start: int = 0
    """The characters before this one are forgotten text."""
    start_line: int = 1
    follows: list[int] = []
    """The forgotten sources that those characters belong to."""

    cursor: Cursor = Cursor()
    is_finished: bool = False
    open_entry: int | None = None
    """Its first entry in the change log past the cursor, such as a word that may yet go on."""

    problems: list[Problem] = []
    problem_count: int = 0
    open_problems: list[Problem] = []
    looks_unsegmented: bool = False
    edit_of: int | None = None
    """The source that it replaced at its path, if most of the two is alike."""
    replaces: int | None = None
    """Under `on_edit = "replace"`, the source that goes once this one is counted."""

    @property
    def name(self) -> str:
        return os.fsdecode(self.names[-1])

    @property
    def length(self) -> int:
        return self.fingerprint.length

    @property
    def skipped_records(self) -> int:
        return self.problem_count + len(self.open_problems)

    @property
    def is_troubled(self) -> bool:
        return bool(self.skipped_records or self.looks_unsegmented or self.edit_of)

    def seen_at(self, name: bytes) -> None:
        others = [known for known in self.names if known != name]
        del others[1 : 2 - _NAMES_KEPT]  # the first name is the one that people remember
        self.names = [*others, name]

    def take_over(self, start: "Source") -> None:
        """Answer from now on for a text that has proved to be the start of this one."""
        if start.fingerprint.is_short:
            self.short_digests = [*self.short_digests, start.fingerprint.digest]
        if start is not self:
            self.short_digests = self.short_digests + start.short_digests
            self.names = [name for name in start.names if name not in self.names] + self.names

    def settle(self, cursor: Cursor) -> None:
        """All that has been read so far is final."""
        self.cursor, self.open_entry = cursor, None
        if self.open_problems:
            self.problem_count += len(self.open_problems)
            self.problems = (self.problems + self.open_problems)[:_PROBLEMS_KEPT]
            self.open_problems = []


def edit_advice(old_id: int) -> str:
    return (
        "it was edited and has been counted again, beside its old text; "
        f'"glove-stream forget --id {old_id}" takes the old text out, as input.on_edit can'
    )
