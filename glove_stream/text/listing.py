"""A file's documents as a list of hashes, which is all that it takes to say which are new."""

import re
from array import array
from collections.abc import Iterator

import numpy as np

from glove_stream.machine.arrays import Longs
from glove_stream.text.baskets import Baskets
from glove_stream.text.cursor import Cursor, Problem
from glove_stream.text.file_text import FileText
from glove_stream.text.formats.reader import Block, hash_of
from glove_stream.text.tokens.splitter import size_of
from glove_stream.text.tokens.tokenizer import UNSEGMENTED_ADVICE, Tokenizer, looks_unsegmented
from glove_stream.text.values import Document

PROBLEMS_KEPT = 10

_BYTES_A_DOCUMENT = 200
_DOCUMENTS_TO_JUDGE = 64
_INSIDE_CHARACTER = "the file ends inside a character; if it is complete, check input.encoding"


class Listing:
    """Of the documents from a cursor on. They are kept too, as long as they fit in `most_bytes`."""

    def __init__(
        self, text: FileText, format: str, start: Cursor, most_bytes: int, stop: int | None = None
    ) -> None:
        self.text, self.format, self.start, self.end = text, format, start, start
        self._stop = stop
        self.hashes = array("Q")
        self.closed = 0
        """How many of them lie before `end`. More text may change the others."""
        self.problems: list[Problem] = []
        """The first few before `end`."""
        self.problem_count = 0
        self.open_problems: list[Problem] = []
        self.last: Document = ""
        self.warnings: list[str] = []
        self._has_text, self._groups = False, array("Q")
        self.kept: list[Block] | None = []
        self.size = 0
        """About the bytes that they take."""
        for block in text.blocks(format, start, stop):
            self._note(block)
            self.size += sum(map(size_of, block.documents)) + _BYTES_A_DOCUMENT * len(block.lines)
            if self.kept is not None and self.size <= most_bytes:
                self.kept.append(block)
            else:
                self.kept = None
        if text.file.ends_inside_character:
            self.open_problems.append((self.end.line, _INSIDE_CHARACTER))
        self.baskets = None
        if self._groups:
            self.baskets = Baskets(np.asarray(self._groups), text.options.input_config.group_by)

    def in_baskets(self) -> Iterator[tuple[Block, Longs | slice]]:
        """The blocks, with no basket parted, and the places of their documents among `hashes`."""
        if self.baskets:
            yield from self.baskets.whole(self.blocks())
            return
        stop = 0
        for block in self.blocks():
            yield block, slice(stop, stop := stop + len(block.lines))

    def blocks(self) -> Iterator[Block]:
        if self.kept is None:
            return self.text.blocks(self.format, self.start, self._stop)
        return iter(self.kept)

    def refuse_if_useless(self) -> None:
        problems = self.problems + self.open_problems
        if problems and not self._has_text and self.format not in ("text", "paragraphs"):
            raise self.text.refusal("no record can be used; line {}: {}".format(*problems[0]))

    def _note(self, block: Block) -> None:
        self.hashes.extend(block.hashes)
        if block.groups:
            self._groups.extend(hash_of(group) if group else 0 for group in block.groups)
        warnings = list(block.warnings)
        if block.end is None:
            self.open_problems += block.problems
        else:
            self.end, self.closed = block.end, len(self.hashes)
            self.problems += block.problems[: PROBLEMS_KEPT - len(self.problems)]
            self.problem_count += len(block.problems)
        if documents := block.documents:
            self.last = documents[-1]
            if not self._has_text:
                bad = set(block.bad).difference(block.left_out)
                self._has_text = any(each for n, each in enumerate(documents) if n not in bad)
            texts = [each for each in documents[:_DOCUMENTS_TO_JUDGE] if isinstance(each, str)]
            warnings += advice_on("\n".join(texts), self.text.options.tokenizer)
        if warnings:
            self.warnings = [*dict.fromkeys(self.warnings + warnings)]


JOINED_IDS_ADVICE = (
    "much of it is numbers with commas between, and 101,102 is one word; if they are ids, "
    "part them with spaces, or give them as JSON arrays or with input.group_by"
)
_JOINED_IDS = re.compile(r"(?<!\d)\d+(?:,\d+)+")
_CHARS_TO_JUDGE = 8192


def advice_on(text: str, tokenizer: Tokenizer) -> list[str]:
    if tokenizer.mode != "icu" and looks_unsegmented(text):
        return [UNSEGMENTED_ADVICE]
    sample = text[:_CHARS_TO_JUDGE]
    joins = tokenizer.mode == "whitespace" or tokenizer.rule > 1
    if joins and "," in sample and 4 * sum(map(len, _JOINED_IDS.findall(sample))) > len(sample):
        return [JOINED_IDS_ADVICE]
    return []
