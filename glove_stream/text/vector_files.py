"""Files of pretrained vectors: GloVe's text, and word2vec's text or binary."""

import codecs
import logging
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np

from glove_stream.errors import RefusedError, describe
from glove_stream.machine.arrays import Floats
from glove_stream.text.decoding import decompressed
from glove_stream.text.tokens.tokenizer import MAX_TOKEN_CHARS, Tokenizer, clean_ready_token

log = logging.getLogger(__name__)

_MAX_LINE_BYTES = 1 << 18
_MAX_MAGNITUDE = 1e6
_WORDS_A_BEAT = 4096

Entries = Iterator[tuple[bytes, Floats]]


def read_vectors(
    path: Path, dim: int, tokenizer: Tokenizer, beat: Callable[[], None]
) -> tuple[list[str], Floats]:
    """Read vectors, normalising the words as in the text. If two then agree, the first is kept."""
    words: dict[str, None] = {}
    numbers = bytearray()
    try:
        with _opened(path) as file:
            for place, (spelling, vector) in enumerate(_entries(file, dim), 1):
                if not np.abs(vector).max() < _MAX_MAGNITUDE:
                    raise ValueError(f"it is damaged: word {place:,} has an impossible number")
                # word2vec cuts long words in the middle of a character.
                word = clean_ready_token(tokenizer.normalize(spelling.decode(errors="replace")))
                is_token = 0 < len(word) <= MAX_TOKEN_CHARS and not tokenizer.drops(word)
                if is_token and word not in words:
                    words[word] = None
                    numbers += vector.data
                if place % _WORDS_A_BEAT == 0:
                    beat()
        if not words:
            raise ValueError("it holds no vectors")
    except Exception as error:  # each decompressor has errors of its own
        reason = describe(error) if isinstance(error, MemoryError) else str(error)
        raise RefusedError(f"training.pretrained: {path} cannot be used: {reason}") from error
    return list(words), np.frombuffer(numbers, np.float32).reshape(-1, dim)


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    with open(path, "rb") as raw:
        if not raw.peek().startswith(b"PK\x03\x04"):
            with decompressed(raw) as file:
                yield file
            return
        with zipfile.ZipFile(raw) as archive:
            names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX/" not in n]
            if len(names) != 1:
                raise ValueError(f"it is a zip of {', '.join(names[:20]) or 'nothing'}; unpack one")
            with archive.open(names[0]) as member:
                yield cast(BinaryIO, member)


def _entries(file: BinaryIO, dim: int) -> Entries:
    lines = filter(bytes.strip, iter(partial(file.readline, _MAX_LINE_BYTES), b""))
    first = next(lines, b"").removeprefix(codecs.BOM_UTF8)
    fields = first.split()
    if len(fields) != 2 or not all(map(bytes.isdigit, fields)):
        if fields:
            if not _are_numbers(fields[1:]):
                raise ValueError("it is in neither GloVe's format nor word2vec's")
            _check_dim(len(fields) - (not first[:1].isspace() or len(fields) > dim), dim)
            yield from _text_entries(chain([first], lines), dim)
        return
    promised, found = int(fields[0]), 0
    _check_dim(int(fields[1]), dim)
    start = next(lines, b"")
    is_text = _are_numbers(start.split()[1:]) and len(start.split()) + start[:1].isspace() > min(
        dim, 3
    )
    for entry in (
        _text_entries(chain([start], lines), dim) if is_text else _binary(start, file, dim)
    ):
        found += 1
        yield entry
    if found != promised:
        raise ValueError(f"it is damaged: it should hold {promised:,} words, but has {found:,}")


def _text_entries(lines: Iterator[bytes], dim: int) -> Entries:
    for place, line in enumerate(lines, 1):
        word, *fields = line.rsplit(None, dim)  # a word may hold spaces
        if line[:1].isspace() and len(fields) == dim - 1:  # or be one
            word, fields = b"", [word, *fields]
        if not line[-1:].isspace():
            _check_last_number(fields, place)
        last = word.split()[1:][-1:]
        try:
            if len(fields) != dim or (b"." in b"".join(last) and _are_numbers(last)):
                raise ValueError(line)
            yield word, np.array([*map(float, fields)], np.float32)
        except ValueError:
            raise ValueError(f"it is damaged: word {place:,} lacks its {dim} numbers") from None


def _check_last_number(numbers: list[bytes], place: int) -> None:
    """Refuse a last number that looks cut. With no line break after it, only its length tells."""
    *others, last = [len(number.partition(b".")[2]) for number in numbers] or [0]
    if others and last < max(others) == min(others):
        raise ValueError(f"it is damaged: it breaks off in a number of word {place:,}")
    if last < max(others, default=0):
        log.warning("the pretrained vectors end with no line break; is word %d the last?", place)


def _binary(buffered: bytes, file: BinaryIO, dim: int) -> Entries:
    start, size = 0, 4 * dim
    while True:
        if len(buffered) - start < _MAX_LINE_BYTES:
            buffered, start = buffered[start:] + file.read(4 * _MAX_LINE_BYTES), 0
        space = buffered.find(b" ", start, start + _MAX_LINE_BYTES - size)
        if space < 0 or space + size >= len(buffered):
            break
        yield buffered[start:space], np.frombuffer(buffered, "<f4", dim, space + 1)
        start = space + 1 + size
    if buffered[start:].strip():
        raise ValueError("it is damaged: it breaks off in the middle of a word")


def _are_numbers(fields: list[bytes]) -> bool:
    try:
        return bool([*map(float, fields)])
    except ValueError:
        return False


def _check_dim(found: int, dim: int) -> None:
    if found != dim:
        raise ValueError(f"it has {found} dimensions, but training.dim is {dim}")
