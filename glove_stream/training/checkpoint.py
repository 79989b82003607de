"""A model on disk: a JSON line, its rows in order, and a CRC-32 of both."""

import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
import numpy as np

from glove_stream.counts.database import Header
from glove_stream.errors import GloveStreamError
from glove_stream.machine.arrays import Floats
from glove_stream.machine.durable import replacing
from glove_stream.training.model import Model, Progress

CHECKPOINT_FILE = "checkpoint"
CHECKPOINT_FORMAT = 1
_ROWS_AT_ONCE = 8192
_MAX_HEAD_BYTES = 4096


class DamagedCheckpointError(GloveStreamError):
    pass


class _Head(msgspec.Struct):
    format: int
    dim: int
    rows: int
    progress: Progress


def save(model: Model, path: Path, beat: Callable[[], None]) -> None:
    head = msgspec.json.encode(_Head(CHECKPOINT_FORMAT, model.dim, model.rows, model.progress))
    with replacing(path) as file:
        file.write(head + b"\n")
        checksum = zlib.crc32(head + b"\n")
        for rows in _blocks(model.rows):
            beat()
            block: Floats = model.get_rows(rows)
            file.write(block.data)
            checksum = zlib.crc32(block.data, checksum)
        file.write(checksum.to_bytes(4, "little"))


def load(path: Path) -> Model:
    with open(path, "rb") as file:
        line = file.readline(_MAX_HEAD_BYTES)
        try:
            head = msgspec.json.decode(line, type=_Head)
        except ValueError as error:
            raise DamagedCheckpointError(f"{path} is damaged: {error}") from error
        row_bytes = 4 * Model.row_floats(head.dim)
        expected = len(line) + head.rows * row_bytes + 4
        if head.format != CHECKPOINT_FORMAT or path.stat().st_size != expected:
            raise DamagedCheckpointError(f"{path} is damaged: it has the wrong size or format")
        model = Model(head.dim, head.progress)
        model.resize(head.rows)
        checksum = zlib.crc32(line)
        for rows in _blocks(head.rows):
            block = file.read((rows.stop - rows.start) * row_bytes)
            checksum = zlib.crc32(block, checksum)
            model.set_rows(rows, np.frombuffer(block, "<f4").reshape(-1, row_bytes // 4))
        if file.read() != checksum.to_bytes(4, "little"):
            raise DamagedCheckpointError(f"{path} is damaged: its checksum does not match")
    return model


def check_fits(model: Model, header: Header, rows: int) -> None:
    """A checkpoint may lag its store, but never lead it."""
    progress = model.progress
    if progress.space != header.space or progress.batch > header.batch or model.rows > rows:
        raise DamagedCheckpointError("the checkpoint belongs to another store")


def _blocks(rows: int) -> Iterator[slice]:
    for start in range(0, rows, _ROWS_AT_ONCE):
        yield slice(start, min(rows, start + _ROWS_AT_ONCE))
