"""The first reading of a file, all through: is it one that we can use, and in which format?"""

from collections import deque
from collections.abc import Callable, Iterator

from glove_stream.config import Input
from glove_stream.errors import UnreadableInputError
from glove_stream.text.cursor import Cursor, Problem
from glove_stream.text.decoding import BAD_BYTE, ENCODING_ADVICE, TextFile
from glove_stream.text.formats import detection
from glove_stream.text.formats.json_records import JsonArrayReader, JsonLinesReader
from glove_stream.text.formats.parquet import ParquetReader
from glove_stream.text.formats.prose import ProseReader
from glove_stream.text.formats.reader import Claim, Part, Reader, claim_all
from glove_stream.text.formats.tables import TableReader
from glove_stream.text.piece import Origin
from glove_stream.text.tokens.splitter import Splitter

_CHUNKS_KEPT = 8
_FEW_BAD_LINES = 2
_MOST_BAD_LINES = 0.05


def line_reader(format: str, splitter: Splitter, recipe: Input) -> Reader:
    """The reader for a format that needs to know nothing more of its file."""
    if format in ("text", "paragraphs"):
        return ProseReader(splitter, is_html=recipe.html, is_wrapped=format == "paragraphs")
    return (JsonLinesReader if format == "jsonl" else JsonArrayReader)(splitter, recipe)


class Inspection:
    """Nothing of a file is counted before `inspect` has passed, so that a bad file adds nothing."""

    def __init__(self, name: str, file: TextFile, recipe: Input) -> None:
        self.name, self.file, self.recipe = name, file, recipe
        self._earlier_chunks: list[tuple[int, int]] = []
        """The length and hash of each chunk that is not kept."""
        self._last_chunks: deque[str] = deque(maxlen=_CHUNKS_KEPT)
        self.format = self._head = ""
        self.length = 0

    def inspect(self, is_from_format_1: bool, on_text: Callable[[str], None]) -> None:
        name, file, recipe = self.name, self.file, self.recipe
        detection.refuse_foreign_suffix(name, recipe, is_from_format_1)
        bad_lines = 0
        for text in filter(None, file.chunks()):
            if not self.format:
                # A log that was truncated under its writer starts with zero bytes.
                self._head = (self._head + text).lstrip("\0")[: detection.HEAD_CHARS]
                if len(self._head) == detection.HEAD_CHARS:
                    self.format = detection.format_of(name, self._head, recipe, is_from_format_1)
            if BAD_BYTE in text:
                bad_lines += sum(BAD_BYTE in line for line in text.split("\n"))
            on_text(text)
            if len(self._last_chunks) == _CHUNKS_KEPT:
                self._earlier_chunks.append((len(self._last_chunks[0]), hash(self._last_chunks[0])))
            self._last_chunks.append(text)
            self.length += len(text)
        self.format = self.format or detection.format_of(name, self._head, recipe, is_from_format_1)
        if self.length and self._last_chunks[-1].endswith("\0" * 4):
            raise UnreadableInputError(
                "it ends in zero bytes, as a download does that is still being filled in"
            )
        if bad_lines:
            self._refuse_many(bad_lines)

    def read(
        self,
        format: str,
        splitter: Splitter,
        cursor: Cursor,
        origin: Origin,
        claim: Claim = claim_all,
    ) -> Iterator[Part]:
        """The text that was inspected, whatever has been appended since."""
        try:
            reader = self._reader(format, splitter)
            yield from reader.read(self._text_from(cursor.offset), cursor, origin, claim)
        except UnreadableInputError as error:
            raise self._explained(str(error)) from error

    def line_at(self, offset: int) -> int:
        line = 1
        for text in self._text_from(0) if offset else ():
            line += text.count("\n", 0, offset)
            if (offset := offset - len(text)) <= 0:
                break
        return line

    def refuse_if_useless(self, problems: list[Problem], has_text: bool) -> None:
        if problems and not has_text and self.format not in ("text", "paragraphs"):
            raise self._explained("no record can be used; line {}: {}".format(*problems[0]))

    def _explained(self, reason: str) -> UnreadableInputError:
        is_guess = self.recipe.format == "auto" and self.format in ("csv", "json", "jsonl")
        return UnreadableInputError(reason + f"; {detection.IF_PLAIN_TEXT}" * is_guess)

    def _reader(self, format: str, splitter: Splitter) -> Reader:
        if format == "csv":
            return TableReader(splitter, self.recipe, self._head)
        if format == "parquet":
            return ParquetReader(splitter, self.recipe, self.file)
        return line_reader(format, splitter, self.recipe)

    def _text_from(self, start: int) -> Iterator[str]:
        offset, chunks = self.length - sum(map(len, self._last_chunks)), iter(self._last_chunks)
        if start < offset:
            offset, chunks = 0, self._read_again()
        for text in chunks:
            self.file.beat()
            if offset + len(text) > start:
                yield text[max(0, start - offset) :]
            offset += len(text)

    def _read_again(self) -> Iterator[str]:
        chunks = filter(None, self.file.chunks())
        for length, expected in self._earlier_chunks:
            text = next(chunks, "")[:length]
            if hash(text) != expected:
                raise self.file.changed_error()
            yield text
        yield from self._last_chunks

    def _refuse_many(self, bad_lines: int) -> None:
        """Many bad lines mean another encoding, in which the others may be wrong too."""
        lines = sum(1 for text in self._text_from(0) for line in text.split("\n") if line)
        if bad_lines > max(_FEW_BAD_LINES, _MOST_BAD_LINES * lines) or 2 * bad_lines > lines:
            raise UnreadableInputError(
                f"it is not {self.recipe.encoding} text ({bad_lines:,} of {lines:,} lines do not "
                f"decode); {ENCODING_ADVICE}"
            )
