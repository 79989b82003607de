"""A model on disk: a JSON line, its rows in order, its extra tables, and a CRC-32 of them all."""

import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec
import numpy as np
from zlib_ng.zlib_ng import crc32

from glove_stream.counts.view import Position
from glove_stream.errors import GloveStreamError
from glove_stream.machine.arrays import Floats
from glove_stream.machine.durable import PRIVATE, replacing
from glove_stream.machine.workers import Mapper
from glove_stream.training.model import RESIDUALS, Model, Progress

CHECKPOINT_FORMAT = 3
_ROWS_AT_ONCE = 8192
_MAX_HEAD_BYTES = 4096


class DamagedCheckpointError(GloveStreamError):
    pass


class Head(msgspec.Struct):
    format: int
    dim: int
    rows: int
    progress: Progress
    extras: dict[str, tuple[int, int]]
    """The number of rows and the width of each extra table."""


class _RowBlock(NamedTuple):
    rows: slice
    width: int
    extra: str
    """The extra table's name. Empty for the model's own rows."""


def save(model: Model, path: Path, beat: Callable[[], None], mapper: Mapper = map) -> None:
    def gather(block: _RowBlock) -> Floats:
        rows, extra = block.rows, block.extra
        return model.extras[extra][rows] if extra else model.get_rows(rows)

    def parts(head: Head) -> Iterator[bytes | memoryview]:
        yield (line := msgspec.json.encode(head) + b"\n")
        checksum = crc32(line)
        for block in mapper(gather, _blocks(head)):
            beat()
            yield block.data
            checksum = crc32(block.data, checksum)
        yield checksum.to_bytes(4, "little")

    shapes = {name: (len(extra), extra.shape[1]) for name, extra in model.extras.items()}
    head = Head(CHECKPOINT_FORMAT, model.dim, model.rows, model.progress, shapes)
    with replacing(path, mode=PRIVATE) as file:
        file.writelines(parts(head))


def load(path: Path, mapper: Mapper = map) -> Model:
    def scatter(read: tuple[_RowBlock, Floats]) -> None:
        (rows, _, extra), block = read
        if extra:
            model.extras[extra][rows] = block
        else:
            model.set_rows(rows, block)

    with open(path, "rb") as file:
        head, blocks = _read(file, path)
        model = Model(head.dim, head.progress)
        model.resize(head.rows)
        model.extras = {name: np.empty(shape, np.float32) for name, shape in head.extras.items()}
        list(mapper(scatter, zip(_blocks(head), blocks, strict=True)))
    return model


def peek(path: Path) -> Head:
    """Read only the checkpoint's header."""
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
    floats = head.rows * Model.row_floats(head.dim) + sum(map(math.prod, head.extras.values()))
    if os.fstat(file.fileno()).st_size != len(line) + 4 * floats + 4:
        raise DamagedCheckpointError(f"{path} is damaged: it has the wrong size")

    def blocks() -> Iterator[Floats]:
        checksum = crc32(line)
        for rows, width, _ in _blocks(head):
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
        if head["format"] <= 2:
            head["extras"] = {RESIDUALS: (head.get("spelled_rows", 0), head["dim"])}
        return msgspec.convert(head, Head)
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedCheckpointError(f"{path} is damaged: its first line cannot be read") from error


def _blocks(head: Head) -> Iterator[_RowBlock]:
    for extra, (rows, width) in {
        "": (head.rows, Model.row_floats(head.dim)),
        **head.extras,
    }.items():
        for start in range(0, rows, _ROWS_AT_ONCE):
            yield _RowBlock(slice(start, min(rows, start + _ROWS_AT_ONCE)), width, extra)
