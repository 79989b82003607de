"""The ledger's records: a source for each known text, and what each path last held."""

import os

import msgspec
import numpy as np

from glove_stream.documents.spans import Spans, union
from glove_stream.machine.arrays import Array, Longs
from glove_stream.machine.compression import compress, decompress
from glove_stream.text.cursor import START, Cursor, Problem, Signature

PYTHON = "python"
"""The format name for documents that came from Python, and not from a file."""

UNREAD = Signature(0, 0, 0, 0)
"""No file has this signature, so a path that is given it will be read again."""

STAYS_OUT = "an earlier forget keeps"
"""How the warning about forgotten documents starts."""
SAMPLE_BYTES = 8
_NAMES_KEPT = 32


class Form(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What a file held at one time."""

    ids: Spans = []
    """Its documents, in their order."""
    length: int = 0
    """Its length in characters, after decompression and decoding."""
    digest: bytes = b""
    head_digest: bytes = b""
    cursor: Cursor = START
    open: int = 0
    """How many of its documents lie past the cursor, so that an append may change them."""
    packed_lines: bytes = b""
    """Only while the store keeps details."""

    @property
    def lines(self) -> Longs:
        """The line of each document, or zeros if they were not noted."""
        if not self.packed_lines:
            return np.zeros(sum(stop - first for first, stop in self.ids), np.int64)
        return np.cumsum(np.frombuffer(decompress(self.packed_lines), "<i4"), dtype=np.int64)


def pack_lines(lines: Array) -> bytes:
    return compress(np.diff(lines, prepend=0).astype("<i4").tobytes())


class PathRecord(msgspec.Struct, array_like=True, gc=False):
    name: bytes
    signature: Signature
    source: int | None
    form: Form
    is_listed: bool = True
    """False if an upgrade needs its file to be read once more."""


class Source(msgspec.Struct, omit_defaults=True, gc=False):
    """A text, with its copies, its older copies, and what edits at its own path made of it."""

    id: int
    format: str
    form: Form = Form()
    """Its latest form."""
    all_ids: Spans = msgspec.field(default=[], name="pool")
    """Every document that any of its forms has held, in the order in which they came."""
    shares_with: list[int] = msgspec.field(default=[], name="lenders")
    """The other sources that first brought some of those documents."""
    samples: bytes = b""
    """The samples by which the index finds it; see `samples.py`."""
    names: list[bytes] = []
    """The paths that have held it, the latest last."""
    held_at: dict[bytes, Spans] = {}
    """By path, the documents that it has held. A path that is not here has held them all."""
    first_id: int = 0
    """Its id in the store that a restore has copied it from."""
    lacks_text_hashes: bool = False
    """Whether its records were read by store format 3, and not since."""
    time: float = 0.0
    has_forgotten: bool = False
    is_forgotten: bool = False
    """Whether it has had no new document since it was forgotten."""
    is_replaced: bool = False
    """Whether edits have taken out all that it brought."""
    unheld_since: int = 0
    """The day on which the daily cleanup first found it with no text and in no file."""

    problems: list[Problem] = []
    problem_count: int = 0
    open_problems: list[Problem] = []
    warnings: list[str] = []

    @property
    def name(self) -> str:
        return os.fsdecode(self.names[-1])

    @property
    def skipped_records(self) -> int:
        return self.problem_count + len(self.open_problems)

    def each_sample(self) -> list[bytes]:
        starts = range(0, len(self.samples), SAMPLE_BYTES)
        return [self.samples[start : start + SAMPLE_BYTES] for start in starts]

    def ids_held_at(self, name: bytes) -> Spans:
        return self.held_at.get(name, self.all_ids)

    def add_name(self, name: bytes) -> None:
        """Call it before the source gains the path's documents, and `note_held` after."""
        if others := [known for known in self.names if known != name]:
            del others[1 : 2 - _NAMES_KEPT]  # the first name is the one that people remember
            own = self.ids_held_at(name) if name in self.names else []
            self.held_at = {each: self.ids_held_at(each) for each in others} | {name: own}
        self.names = [*others, name]

    def note_held(self, name: bytes, ids: Spans) -> None:
        if name in self.held_at:
            self.held_at[name] = union(self.held_at[name], ids)

    def replace_warning(self, start: str, warning: str | None) -> None:
        """In the place of any earlier one that starts alike."""
        self.warnings = [each for each in self.warnings if not each.startswith(start)]
        self.warnings += [warning] if warning else []

    def drop_problems(self) -> None:
        self.problems, self.open_problems, self.problem_count = [], [], 0
        self.warnings = []
