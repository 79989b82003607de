"""A file's documents as a list of hashes, which is all that it takes to say which are new."""

from array import array
from collections.abc import Iterator

from glove_stream.text.cursor import Cursor, Problem
from glove_stream.text.file_text import FileText
from glove_stream.text.formats.reader import Block
from glove_stream.text.tokens.splitter import size_of
from glove_stream.text.tokens.tokenizer import looks_unsegmented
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
        self.looks_unsegmented = self._has_text = False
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
        if block.end is None:
            self.open_problems += block.problems
        else:
            self.end, self.closed = block.end, len(self.hashes)
            self.problems += block.problems[: PROBLEMS_KEPT - len(self.problems)]
            self.problem_count += len(block.problems)
        if documents := block.documents:
            self.last = documents[-1]
            if not self._has_text:
                bad = set(block.bad)
                self._has_text = any(each for n, each in enumerate(documents) if n not in bad)
            if self.text.manner.tokenizer.mode != "icu":
                texts = [each for each in documents[:_DOCUMENTS_TO_JUDGE] if isinstance(each, str)]
                self.looks_unsegmented |= looks_unsegmented("\n".join(texts))
