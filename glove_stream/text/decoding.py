"""A file as a stream of text: decompressed, decoded, with one kind of newline."""

import bz2
import codecs
import io
import lzma
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, BinaryIO, cast

from zlib_ng import gzip_ng

from glove_stream.errors import UnreadableInputError
from glove_stream.machine.compression import zstd
from glove_stream.text.cursor import Signature, signature_of
from glove_stream.text.formats.detection import is_parquet, refuse_known_binary

CHUNK_BYTES = 1 << 20
MAX_COMPRESSION_RATIO = 500
_RATIO_APPLIES_FROM = 64 << 20
_PACKED_BYTES = 1 << 16
_SIGNATURE_BYTES = 10
_GZIP, _XZ = b"\x1f\x8b", b"\xfd7zXZ\0"
_BZIP2 = re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)")
_ZSTD = re.compile(rb"\(\xb5/\xfd|[P-_]\*M\x18")  # pzstd starts with a frame that is skipped

BAD_BYTE = "\udfff"
"""Stands in the text for bytes that do not decode. No real character is a lone surrogate."""
ENCODING_ADVICE = (
    "if it is in another encoding, name that in a rule for the files that have it "
    "([[input.rules]]), or in input.encoding if all do"
)
UNDECODABLE = f"it does not decode, and is skipped; {ENCODING_ADVICE}"
CHANGED = "it changed while it was being read; it will be read again"

codecs.register_error(__name__, lambda error: (BAD_BYTE, error.end))


class TextFile:
    """The file is open only while it is being read, so this can pass between threads and hosts."""

    def __init__(
        self,
        path: str,
        encoding: str,
        beat: Callable[[], None] | None = None,
        most_bytes: int = sys.maxsize,
    ) -> None:
        """Past `most_bytes`, once decompressed, reading fails."""
        self._path, self._encoding, self.on_beat = path, encoding, beat
        self._most_bytes = most_bytes
        self.signature: Signature | None = None
        """The file's signature when it was first opened."""
        self.ends_inside_character = False

    def beat(self) -> None:
        if self.on_beat:
            self.on_beat()

    def open_bytes(self) -> BinaryIO:
        try:
            descriptor = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK)  # a pipe must not block
        except OSError as error:
            raise UnreadableInputError(f"it cannot be opened: {error.strerror}") from error
        status = os.fstat(descriptor)
        self.signature = self.signature or signature_of(status)
        if not stat.S_ISREG(status.st_mode):
            os.close(descriptor)
            raise UnreadableInputError(
                "it is a link to a folder, and those are not followed"
                if stat.S_ISDIR(status.st_mode)
                else "it is not a regular file"
            )
        return open(descriptor, "rb", io.DEFAULT_BUFFER_SIZE)

    def check_unchanged(self, raw: BinaryIO) -> None:
        now, then = os.fstat(raw.fileno()), self.signature
        if then and (now.st_size, now.st_mtime_ns) != (then.size, then.modified_ns):
            raise UnreadableInputError(CHANGED)

    def chunks(self) -> Iterator[str]:
        """Yield the text from its start. Parquet gives one character a byte, only to be hashed."""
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
                while data := stream.read(min(CHUNK_BYTES, self._most_bytes + 1)):
                    expanded += len(data)
                    is_large = expanded > _RATIO_APPLIES_FROM
                    if is_large and expanded > MAX_COMPRESSION_RATIO * raw.tell():
                        raise UnreadableInputError(
                            f"it expands more than {MAX_COMPRESSION_RATIO} times, which is the "
                            "limit on the compression ratio; if it is real text, unpack it first"
                        )
                    if expanded > self._most_bytes:
                        raise UnreadableInputError(f"it has over {self._most_bytes:,} bytes")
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
    """Open the file, decompressing by its content and not by its name."""
    head = os.pread(raw.fileno(), _SIGNATURE_BYTES, 0)
    if _BZIP2.match(head):
        return io.BufferedReader(_Streams(raw, bz2.BZ2Decompressor))
    if head.startswith(_XZ):
        return io.BufferedReader(_Streams(raw, partial(lzma.LZMADecompressor, lzma.FORMAT_XZ)))
    if _ZSTD.match(head):
        # As `zstd --long=31` writes. Only a file with such a window takes the memory for it.
        options = {zstd.DecompressionParameter.window_log_max.value: 31}
        return cast(BinaryIO, zstd.ZstdFile(raw, options=options))
    if head.startswith(_GZIP):
        return gzip_ng.open(raw)  # type: ignore[no-untyped-call]
    return raw


class _Streams(io.RawIOBase):
    """`bz2.open` and `lzma.open` would take a damaged later stream for the end of the archive."""

    def __init__(self, raw: BinaryIO, new_decompressor: Callable[[], Any]) -> None:
        self._raw, self._new, self._decompressor = raw, new_decompressor, new_decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            data = b""
            if self._decompressor.eof:
                if not (data := self._decompressor.unused_data or self._raw.read(_PACKED_BYTES)):
                    return 0
                self._decompressor = self._new()
            elif self._decompressor.needs_input and not (data := self._raw.read(_PACKED_BYTES)):
                raise EOFError("the archive breaks off")
            if unpacked := self._decompressor.decompress(data, len(buffer)):
                buffer[: len(unpacked)] = unpacked
                return len(unpacked)
