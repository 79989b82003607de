"""A file as a stream of text: decompressed, decoded, with one kind of newline."""

import bz2
import codecs
import io
import lzma
import os
import re
import stat
from collections.abc import Callable, Iterator
from typing import BinaryIO

from xopen import xopen

from glove_stream.errors import UnreadableInputError
from glove_stream.text.formats.detection import is_parquet, refuse_known_binary

CHUNK_BYTES = 1 << 20
MAX_COMPRESSION_RATIO = 500
_RATIO_APPLIES_FROM = 64 << 20
_SKIPPABLE_FRAME = re.compile(rb"[P-_]\*M\x18")

BAD_BYTE = "\udfff"
"""Stands in the text for bytes that do not decode. No real character is a lone surrogate."""
ENCODING_ADVICE = (
    "if it is in another encoding, name that in a rule for the files that have it "
    "([[input.rules]]), or in input.encoding if all do"
)
UNDECODABLE = f"it does not decode, and is skipped; {ENCODING_ADVICE}"

codecs.register_error(__name__, lambda error: (BAD_BYTE, error.end))


class TextFile:
    """Holds the file open, so that a rename cannot swap it between two readings."""

    def __init__(self, path: str, encoding: str, beat: Callable[[], None]) -> None:
        self._encoding, self.beat = encoding, beat
        try:
            self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a pipe must not block
        except OSError as error:
            raise UnreadableInputError(f"it cannot be opened: {error.strerror}") from error
        self.status = status = os.fstat(self._descriptor)
        self.ends_inside_character = False
        if not stat.S_ISREG(status.st_mode):
            os.close(self._descriptor)
            raise UnreadableInputError(
                "it is a link to a folder, and those are not followed"
                if stat.S_ISDIR(status.st_mode)
                else "it is not a regular file"
            )

    def close(self) -> None:
        os.close(self._descriptor)

    def open_bytes(self) -> BinaryIO:
        os.lseek(self._descriptor, 0, os.SEEK_SET)
        return open(self._descriptor, "rb", closefd=False)

    def check_unchanged(self) -> None:
        now = os.fstat(self._descriptor)
        if (now.st_size, now.st_mtime_ns) != (self.status.st_size, self.status.st_mtime_ns):
            raise self.changed_error()

    def changed_error(self) -> UnreadableInputError:
        return UnreadableInputError("it changed while it was being read; it will be read again")

    def chunks(self) -> Iterator[str]:
        """The text from its start. Parquet has a character for each byte, to be known by."""
        decoder = codecs.getincrementaldecoder(self._encoding)(__name__)
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        for number, data in enumerate(self._byte_chunks()):
            self.beat()
            if number == 0 and is_parquet(data[:8].decode("latin-1")):
                decoder = codecs.getincrementaldecoder("latin-1")()
                newlines = io.IncrementalNewlineDecoder(None, translate=False)
            elif number == 0:
                self._check_head(data)
            try:
                text = decoder.decode(data)
            except UnicodeError as error:
                reason = f"it is not {self._encoding} text ({error}); {ENCODING_ADVICE}"
                raise UnreadableInputError(reason) from error
            if "\r" in text or newlines.getstate()[1]:  # else there is nothing for it to do
                text = newlines.decode(text)
            yield text if number else text.lstrip("\ufeff")
        self.ends_inside_character = bool(decoder.getstate()[0])
        yield newlines.decode("", final=True)

    def _byte_chunks(self) -> Iterator[bytes]:
        expanded = 0
        try:
            with self.open_bytes() as raw:
                stream = decompressed(raw)
                while data := stream.read(CHUNK_BYTES):
                    expanded += len(data)
                    if expanded > max(_RATIO_APPLIES_FROM, MAX_COMPRESSION_RATIO * raw.tell()):
                        raise UnreadableInputError(
                            f"it expands more than {MAX_COMPRESSION_RATIO} times, which is the "
                            "limit on the compression ratio; if it is real text, unpack it first"
                        )
                    yield data
        except UnreadableInputError:
            raise
        except EOFError as error:
            raise UnreadableInputError(
                "the archive is truncated, or other data follows its end; "
                "it will be read once it is whole"
            ) from error
        except Exception as error:  # each decompressor has an error class of its own
            raise UnreadableInputError(f"it is damaged or cannot be read: {error}") from error

    def _check_head(self, data: bytes) -> None:
        refuse_known_binary(data)
        # A one-byte encoding would decode these without complaint, into nonsense.
        is_unicode = codecs.lookup(self._encoding).name.startswith("utf")
        if not is_unicode and data.startswith(
            (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        ):
            raise UnreadableInputError(
                f"it starts with a Unicode byte order mark, not as {self._encoding} text does; "
                + ENCODING_ADVICE
            )


def decompressed(raw: BinaryIO) -> BinaryIO:
    """Given an open file, xopen goes by content, not by name."""
    # pzstd starts an archive with a frame that xopen does not know.
    is_zstd = _SKIPPABLE_FRAME.match(os.pread(raw.fileno(), 4, 0))
    # With threads it would run outside programs, which can end a truncated archive with no error.
    stream = xopen(raw, "rb", threads=0, format="zst" if is_zstd else None)
    if isinstance(stream, bz2.BZ2File | lzma.LZMAFile):
        # Else CPython takes a damaged later stream for the end of the archive.
        stream._buffer.raw._trailing_error = ()  # type: ignore[union-attr]
    return stream


def read_small_utf8(path: str, max_bytes: int) -> tuple[str, os.stat_result] | None:
    """What `TextFile` would give for a small file of plain UTF-8, at less cost. Else None."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            status = os.fstat(descriptor)
            is_small = stat.S_ISREG(status.st_mode) and status.st_size <= max_bytes
            data = os.read(descriptor, max_bytes) if is_small else b""
        finally:
            os.close(descriptor)
        refuse_known_binary(data)
        text = data.decode().lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    except (OSError, ValueError, UnreadableInputError):
        return None
    # No archive passes: each has a zero byte or a byte that is not UTF-8.
    return (text, status) if text and len(data) == status.st_size and "\0" not in text else None
