"""encode: a text vector for each line."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from glove_stream.cli import common
from glove_stream.cli.common import ConfigOption, SnapshotOption, VersionOption
from glove_stream.errors import GloveStreamError
from glove_stream.machine.durable import output_file
from glove_stream.snapshots.exports.vectors import as_text


def encode(
    file: Annotated[
        Path | None, typer.Argument(help="UTF-8 text. Default: standard input.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Write a .npy file, and not a JSON array a line.")
    ] = None,
    version: VersionOption = None,
    source: SnapshotOption = None,
    config: ConfigOption = None,
) -> None:
    """Give a text vector for each line of a file or of standard input."""
    snapshot = common.snapshot_of(config, version, source)
    snapshot.encode([])  # a snapshot with no text vectors is refused before anything is read
    lines = _lines(None if file == Path("-") else file)
    if out:
        with output_file(out) as written:
            vectors = snapshot.encode(lines)
            header = np.lib.format.header_data_from_array_1_0(vectors)
            np.lib.format.write_array_header_1_0(written, header)
            written.write(vectors.tobytes())
    else:
        for line in lines:  # one by one, for a caller that waits for each answer
            print(f"[{next(as_text(snapshot.encode([line]), ',')).decode()}]", flush=not file)


def _lines(file: Path | None) -> Iterator[str]:
    try:
        with open(file or sys.stdin.fileno(), encoding="utf-8-sig", closefd=bool(file)) as lines:
            for line in lines:
                if "\0" in line:  # as in UTF-16 with no byte order mark
                    raise UnicodeError
                yield line.removesuffix("\n")
    except UnicodeError as error:
        name = file or "standard input"
        raise GloveStreamError(f"{name} is not plain UTF-8 text; unpack or convert it") from error
