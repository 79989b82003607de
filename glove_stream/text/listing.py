"""The hashes of a file's documents, from which the ledger can tell which are new."""

import re
from array import array
from collections.abc import Iterable

import numpy as np

from glove_stream.config import WHOLE_FILE_FORMATS
from glove_stream.text.baskets import Baskets
from glove_stream.text.cursor import Cursor, Problem
from glove_stream.text.formats.reader import Block, hash_of
from glove_stream.text.rules import ReadOptions
from glove_stream.text.tokens.segmenting import looks_unsegmented
from glove_stream.text.tokens.tokenizer import UNSEGMENTED_ADVICE, Tokenizer
from glove_stream.text.values import Document, size_of

PROBLEMS_KEPT = 10
PROSE_FORMATS = ("text", "paragraphs")
JOINED_IDS_ADVICE = (
    "much of it is numbers with commas between, and 101,102 is one word; if they are ids, "
    "part them with spaces, or give them as JSON arrays or with input.group_by"
)
_JOINED_IDS = re.compile(r"(?<!\d)\d+(?:,\d+)+")
_CHARS_TO_JUDGE = 8192

_BYTES_A_DOCUMENT = 200
_DOCUMENTS_TO_JUDGE = 64


class Listing:
    """The documents from `start` on. Their blocks are kept too, while they fit in `most_bytes`."""

    def __init__(
        self,
        blocks: Iterable[Block],
        format: str,
        start: Cursor,
        options: ReadOptions,
        most_bytes: int,
    ) -> None:
        self.format, self.start, self.end = format, start, start
        self._tokenizer = options.tokenizer
        self.hashes, self.text_hashes, self.raw_hashes = array("Q"), array("Q"), array("Q")
        self.lines, self.days = array("q"), array("q")
        self.bad = array("q")
        """The indexes of those that are skipped or left out."""
        self.closed = 0
        """How many lie before `end`. An append to the file may change the others."""
        self.problems: list[Problem] = []
        """The first few problems before `end`."""
        self.problem_count = 0
        self.open_problems: list[Problem] = []
        self.last: Document = ""
        self.warnings: list[str] = []
        self.has_text = False
        self._groups, self._sizes = array("Q"), array("q")
        self.kept: list[Block] | None = []
        self.size = 0
        """About how many bytes the blocks take."""
        for block in blocks:
            self._note(block)
            self.size += sum(map(size_of, block.documents)) + _BYTES_A_DOCUMENT * len(block.lines)
            if self.kept is not None and self.size <= most_bytes:
                self.kept.append(block)
            else:
                self.kept = None
        self.baskets = None
        if self._groups:
            self.baskets = Baskets(np.asarray(self._groups), np.asarray(self._sizes), options)

    @property
    def has_records(self) -> bool:
        return self.format not in PROSE_FORMATS

    @property
    def is_whole_file(self) -> bool:
        """Such a file is one note or page, however much of it an edit changes."""
        return self.format in WHOLE_FILE_FORMATS

    def _note(self, block: Block) -> None:
        self.bad.extend(len(self.hashes) + place for place in block.bad)
        self.hashes.extend(block.hashes)
        self.text_hashes.extend(block.text_hashes)
        self.raw_hashes.extend(block.raw_hashes)
        self.lines.extend(block.lines)
        self.days.extend(block.days)
        if block.groups:
            bad = set(block.bad)
            self._groups.extend(hash_of(group) if group else 0 for group in block.groups)
            self._sizes.extend(0 if n in bad else len(d) for n, d in enumerate(block.documents))
        warnings = list(block.warnings)
        if block.end is None:
            self.open_problems += block.problems
        else:
            self.end, self.closed = block.end, len(self.hashes)
            self.problems += block.problems[: PROBLEMS_KEPT - len(self.problems)]
            self.problem_count += len(block.problems)
        if documents := block.documents:
            self.last = documents[-1]
            if not self.has_text:
                bad = set(block.bad).difference(block.left_out)
                self.has_text = any(each for n, each in enumerate(documents) if n not in bad)
                self.has_text |= any(block.pairs)
            warnings += advice_on(documents, self._tokenizer)
        if warnings:
            self.warnings = [*dict.fromkeys(self.warnings + warnings)]


def advice_on(documents: list[Document], tokenizer: Tokenizer) -> list[str]:
    """Warnings that a text will be split otherwise than its owner would expect."""
    text = "\n".join(each for each in documents[:_DOCUMENTS_TO_JUDGE] if isinstance(each, str))
    if not tokenizer.splits_unspaced and looks_unsegmented(text):
        return [UNSEGMENTED_ADVICE]
    sample = text[:_CHARS_TO_JUDGE]
    joins = tokenizer.mode == "whitespace" or tokenizer.rule > 1
    if joins and "," in sample and 4 * sum(map(len, _JOINED_IDS.findall(sample))) > len(sample):
        return [JOINED_IDS_ADVICE]
    return []
