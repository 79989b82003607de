"""A model on disk: a JSON line, its rows in order, its extra tables, and a CRC-32 of them all."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec
import numpy as np

from glove_stream.counts.view import Position
from glove_stream.errors import GloveStreamError
from glove_stream.machine.arrays import Floats
from glove_stream.machine.workers import Mapper
from glove_stream.training import checked_file
from glove_stream.training.model import RESIDUALS, Model, Progress

CHECKPOINT_FORMAT = 4
_ROWS_AT_ONCE = 8192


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

    def arrays() -> Iterator[Floats]:
        for block in mapper(gather, _blocks(head)):
            beat()
            yield block

    shapes = {name: (len(extra), extra.shape[1]) for name, extra in model.extras.items()}
    head = Head(CHECKPOINT_FORMAT, model.dim, model.rows, model.progress, shapes)
    checked_file.write(path, head, arrays())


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
    checked = checked_file.CheckedFile(file)
    head = _read_head(checked.head, path)
    floats = head.rows * Model.row_floats(head.dim) + sum(map(math.prod, head.extras.values()))
    if checked.array_bytes != 4 * floats:
        raise DamagedCheckpointError(f"{path} is damaged: it has the wrong size")

    def blocks() -> Iterator[Floats]:
        for rows, width, _ in _blocks(head):
            yield checked.read_into(np.empty((rows.stop - rows.start, width), "<f4"))
        if not checked.is_sound():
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
