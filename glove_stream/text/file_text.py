"""A file that has been read through: is it one that we can use, and in which format?"""

import hashlib
from collections import deque
from collections.abc import Iterator

from glove_stream.config import WHOLE_FILE_FORMATS
from glove_stream.errors import UnreadableInputError
from glove_stream.machine.arrays import Longs
from glove_stream.text.cursor import START, Cursor, Signature
from glove_stream.text.decoding import BAD_BYTE, CHANGED, ENCODING_ADVICE, TextFile
from glove_stream.text.formats import detection
from glove_stream.text.formats.json_records import JsonArrayReader, JsonLinesReader
from glove_stream.text.formats.parquet import ParquetReader
from glove_stream.text.formats.prose import ProseReader
from glove_stream.text.formats.reader import Block, Reader, hash_of
from glove_stream.text.formats.tables import TableReader
from glove_stream.text.listing import PROSE_FORMATS, Listing
from glove_stream.text.rules import ReadOptions

SHORT = 256
"""Texts under this many characters start alike by chance too often to be taken for one another."""
DIGEST_BYTES = 16

_CHUNKS_KEPT = 32
_FEW_BAD_LINES = 2
_MOST_BAD_LINES = 0.05
_INSIDE_CHARACTER = "the file ends inside a character; if it is complete, check input.encoding"


class FileText:
    """Nothing is counted before a file has passed here, so that a bad file adds nothing.

    It stands for the text that was read then, whatever has been appended since.
    """

    def __init__(
        self, file: TextFile, name: str, options: ReadOptions, known_length: int = 0
    ) -> None:
        """The digest of the first `known_length` characters is worked out on the way."""
        self.file, self.name, self.options = file, name, options
        self.format = self.head = ""
        self._listing: Listing | None = None
        self.length = 0
        self.head_digest = b""
        """The digest of the first SHORT characters, if the text has that many."""
        self._start_digests: dict[int, bytes] = {}
        self._earlier_chunks: list[tuple[int, int]] = []
        """The length and hash of each chunk that is not kept."""
        self._last_chunks: deque[str] = deque()
        self._inspect(known_length)

    @property
    def signature(self) -> Signature:
        assert self.file.signature
        return self.file.signature

    def starts_with(self, length: int, digest: bytes) -> bool:
        if length < self.length and length not in self._start_digests:
            state = hashlib.sha256()
            for text in self.chunks(stop=length):
                state.update(_encoded(text))
            self._start_digests[length] = state.digest()[:DIGEST_BYTES]
        return self._start_digests.get(length) == digest

    def blocks(self, format: str, cursor: Cursor, stop: int | None = None) -> Iterator[Block]:
        try:
            yield from self.reader(format).blocks(self.chunks(cursor.offset, stop), cursor)
        except UnreadableInputError as error:
            raise self.refusal(str(error)) from error

    def listing(
        self, format: str, start: Cursor = START, most_bytes: int = 0, stop: int | None = None
    ) -> Listing:
        """Parse the text, unless the last call has done so from the same place to its end."""
        known = self._listing
        if known and (known.format, known.start, stop) == (format, start, None):
            return known
        listing = Listing(self.blocks(format, start, stop), format, start, self.options, most_bytes)
        if self.file.ends_inside_character:
            listing.open_problems.append((listing.end.line, _INSIDE_CHARACTER))
        self._listing = listing if stop is None else known
        return listing

    def listed_blocks(self, listing: Listing) -> Iterator[tuple[Block, Longs | slice]]:
        """Blocks with no basket parted, each with the indexes of its documents in the listing."""
        blocks = (
            self.blocks(listing.format, listing.start) if listing.kept is None else listing.kept
        )
        if listing.baskets:
            yield from listing.baskets.whole(blocks)
            return
        stop = 0
        for block in blocks:
            yield block, slice(stop, stop := stop + len(block.lines))

    def refuse_if_useless(self, listing: Listing) -> None:
        problems = listing.problems + listing.open_problems
        if problems and listing.has_records and not listing.has_text:
            raise self.refusal("no record can be used; line {}: {}".format(*problems[0]))

    def chunks(self, start: int = 0, stop: int | None = None) -> Iterator[str]:
        stop = self.length if stop is None else stop
        offset, chunks = self.length - sum(map(len, self._last_chunks)), iter(self._last_chunks)
        if start < offset:
            offset, chunks = 0, self._read_again()
        while offset < stop:
            text = next(chunks)
            self.file.beat()
            if offset + len(text) > start:
                yield text[max(0, start - offset) : stop - offset]
            offset += len(text)

    def let_go(self, chunks_kept: int = 0) -> None:
        """Free the text. Any that is needed later is read again."""
        while len(self._last_chunks) > chunks_kept:
            text = self._last_chunks.popleft()
            self._earlier_chunks.append((len(text), hash_of(text)))

    def refusal(self, reason: str) -> UnreadableInputError:
        is_guessed = self.options.input_config.format == "auto" and self.format in (
            "csv",
            "json",
            "jsonl",
        )
        if is_guessed and detection.is_named_as_text(self.name):
            reason += f"; {detection.IF_PLAIN_TEXT}"
        return UnreadableInputError(reason)

    def _inspect(self, known_length: int) -> None:
        input_config, state, bad_lines, start = self.options.input_config, hashlib.sha256(), 0, ""
        detection.refuse_foreign_suffix(self.name, input_config, self.options.text_suffixes)
        for text in filter(None, self.file.chunks()):
            if not self.format:
                start += text[: SHORT - len(start)]
                # A log that was truncated under its writer starts with zero bytes.
                self.head = (self.head + text).lstrip("\0")[: detection.HEAD_CHARS]
                if len(self.head) == detection.HEAD_CHARS:
                    self._detect_format()
            if BAD_BYTE in text:
                bad_lines += sum(BAD_BYTE in line for line in text.split("\n"))
            if self.length < known_length <= self.length + len(text):
                known = state.copy()
                known.update(_encoded(text[: known_length - self.length]))
                self._start_digests[known_length] = known.digest()[:DIGEST_BYTES]
            state.update(_encoded(text))
            self._last_chunks.append(text)
            self.length += len(text)
            self.let_go(_CHUNKS_KEPT)
        self.digest = self._start_digests[self.length] = state.digest()[:DIGEST_BYTES]
        if len(start) == SHORT:
            self.head_digest = hashlib.sha256(_encoded(start)).digest()[:DIGEST_BYTES]
        self.ends_line = not self.length or self._last_chunks[-1].endswith("\n")
        if not self.format:
            self._detect_format()
        if self.length and self._last_chunks[-1].endswith("\0" * 4):
            raise UnreadableInputError(
                "it ends in zero bytes, as a download does that is still being filled in"
            )
        if bad_lines:
            self._refuse_many(bad_lines)

    def _detect_format(self) -> None:
        input_config, unasked = self.options.input_config, self.options.unasked_formats
        self.format = detection.format_of(self.name, self.head, input_config, unasked)

    def reader(self, format: str) -> Reader:
        options = self.options
        if format in PROSE_FORMATS:
            return ProseReader(options, is_wrapped=format == "paragraphs")
        if format in WHOLE_FILE_FORMATS:
            from glove_stream.text.formats.pages.whole_files import (
                WholeFileReader,  # it loads slowly
            )

            return WholeFileReader(options, self.name, is_markdown=format == "markdown")
        if format == "csv":
            return TableReader(options, self.name, self.head)
        if format == "parquet":
            return ParquetReader(options, self.name, self.file)
        return (JsonLinesReader if format == "jsonl" else JsonArrayReader)(options, self.name)

    def _read_again(self) -> Iterator[str]:
        chunks = filter(None, self.file.chunks())
        for length, expected in self._earlier_chunks:
            text = next(chunks, "")[:length]
            if hash_of(text) != expected:
                raise UnreadableInputError(CHANGED)
            yield text
        yield from self._last_chunks

    def _refuse_many(self, bad_lines: int) -> None:
        """Refuse a file with many bad lines. Its encoding is wrong, so all lines may be."""
        lines = sum(1 for text in self.chunks() for line in text.split("\n") if line)
        if bad_lines > max(_FEW_BAD_LINES, _MOST_BAD_LINES * lines) or 2 * bad_lines > lines:
            encoding = self.options.input_config.encoding
            raise UnreadableInputError(
                f"it is not {encoding} text ({bad_lines:,} of {lines:,} lines "
                f"do not decode); {ENCODING_ADVICE}"
            )


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")
