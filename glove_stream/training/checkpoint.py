"""A model on disk: a JSON line, its rows in order, its spelling, and a CRC-32 of them all."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np
from zlib_ng.zlib_ng import crc32

from glove_stream.counts.view import Position
from glove_stream.errors import GloveStreamError
from glove_stream.machine.arrays import Floats
from glove_stream.machine.durable import PRIVATE, replacing
from glove_stream.machine.workers import Mapper
from glove_stream.training.model import Model, Progress

CHECKPOINT_FORMAT = 2
_ROWS_AT_ONCE = 8192
_MAX_HEAD_BYTES = 4096


class DamagedCheckpointError(GloveStreamError):
    pass


class Head(msgspec.Struct):
    format: int
    dim: int
    rows: int
    progress: Progress
    spelled_rows: int = 0


def save(model: Model, path: Path, beat: Callable[[], None], mapper: Mapper = map) -> None:
    def gather(block: tuple[slice, bool]) -> Floats:
        rows, is_spelling = block
        return model.residuals[rows] if is_spelling else model.get_rows(rows)

    def parts(head: Head) -> Iterator[bytes | memoryview]:
        yield (line := msgspec.json.encode(head) + b"\n")
        checksum = crc32(line)
        for block in mapper(gather, _blocks(head)):
            beat()
            yield block.data
            checksum = crc32(block.data, checksum)
        yield checksum.to_bytes(4, "little")

    head = Head(CHECKPOINT_FORMAT, model.dim, model.rows, model.progress, len(model.residuals))
    with replacing(path, mode=PRIVATE) as file:
        file.writelines(parts(head))


def load(path: Path, mapper: Mapper = map) -> Model:
    def scatter(read: tuple[tuple[slice, bool], Floats]) -> None:
        (rows, is_spelling), block = read
        if is_spelling:
            model.residuals[rows] = block
        else:
            model.set_rows(rows, block)

    with open(path, "rb") as file:
        head, blocks = _read(file, path)
        model = Model(head.dim, head.progress)
        model.resize(head.rows)
        model.residuals = np.empty((head.spelled_rows, head.dim), np.float32)
        list(mapper(scatter, zip(_blocks(head), blocks, strict=True)))
    return model


def peek(path: Path) -> Head:
    """What `load` would find first."""
    with open(path, "rb") as file:
        return _read(file, path)[0]


def check(path: Path) -> Head:
    """Raise as `load` would, without the memory for a model."""
    with open(path, "rb") as file:
        head, blocks = _read(file, path)
        for _ in blocks:
            pass
    return head


def check_fits(head: Head, space: str, counted: Position) -> None:
    """A checkpoint may lag its store, but never lead it."""
    seen = head.progress.position
    if head.progress.space != space or seen.batch > counted.batch or head.rows > counted.rows:
        raise DamagedCheckpointError("the checkpoint belongs to another store")


def _read(file: BinaryIO, path: Path) -> tuple[Head, Iterator[Floats]]:
    line = file.readline(_MAX_HEAD_BYTES)
    head = _read_head(line, path)
    row_floats = Model.row_floats(head.dim)
    floats = head.rows * row_floats + head.spelled_rows * head.dim
    if os.fstat(file.fileno()).st_size != len(line) + 4 * floats + 4:
        raise DamagedCheckpointError(f"{path} is damaged: it has the wrong size")

    def blocks() -> Iterator[Floats]:
        checksum = crc32(line)
        for rows, is_spelling in _blocks(head):
            width = head.dim if is_spelling else row_floats
            block = file.read((rows.stop - rows.start) * 4 * width)
            checksum = crc32(block, checksum)
            yield np.frombuffer(block, "<f4").reshape(-1, width)
        if file.read() != checksum.to_bytes(4, "little"):
            raise DamagedCheckpointError(f"{path} is damaged: its checksum does not match")

    return head, blocks()


def _read_head(line: bytes, path: Path) -> Head:
    try:
        head = msgspec.json.decode(line)
        if head["format"] > CHECKPOINT_FORMAT:
            raise GloveStreamError(
                f"{path} has checkpoint format {head['format']}, and this release reads formats "
                f"up to {CHECKPOINT_FORMAT}; upgrade glove-stream"
            )
        if head["format"] == 1:
            head["progress"]["position"] = [head["progress"][name] for name in Position._fields]
        return msgspec.convert(head, Head)
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedCheckpointError(f"{path} is damaged: its first line cannot be read") from error


def _blocks(head: Head) -> Iterator[tuple[slice, bool]]:
    """Some rows, and whether it is their residuals that are meant."""
    for rows, is_spelling in ((head.rows, False), (head.spelled_rows, True)):
        for start in range(0, rows, _ROWS_AT_ONCE):
            yield slice(start, min(rows, start + _ROWS_AT_ONCE)), is_spelling
