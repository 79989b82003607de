"""encode: a text vector for each line or record."""

import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from msgspec.structs import replace

from glove_stream.cli import common
from glove_stream.cli.common import ConfigOption, SnapshotOption, VersionOption
from glove_stream.config import Config, Input
from glove_stream.errors import GloveStreamError
from glove_stream.machine.durable import output_file
from glove_stream.snapshots.exports.vectors import as_text
from glove_stream.snapshots.mapped import tokenizer_of
from glove_stream.text.formats.pages.markup import strip_markup
from glove_stream.text.named_files import each_document
from glove_stream.text.rules import InputRules

_DOCUMENTS_AT_ONCE = 256


def encode(
    file: Annotated[
        Path | None, typer.Argument(help="Text, a table or JSON. Default: standard input.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Write a .npy file, and not a JSON array a line.")
    ] = None,
    fields: Annotated[
        list[str] | None,
        typer.Option("--field", help="A column of the text. Default: as in training."),
    ] = None,
    version: VersionOption = None,
    source: SnapshotOption = None,
    config: ConfigOption = None,
) -> None:
    """Give a text vector for each line or record of a file, or of standard input."""
    snapshot = common.snapshot_of(config, version, source)
    snapshot.encode([])  # a snapshot with no text vectors is refused before anything is read
    file = None if file == Path("-") else file
    settings = Input() if source else _settings_for(common.settings(config), file)
    settings = replace(settings, fields=tuple(fields)) if fields else settings
    is_stream = file is None or not file.is_file()
    if file and not is_stream:
        documents = each_document(file, settings, tokenizer_of(snapshot))
    else:
        documents = map(strip_markup, _lines(file)) if settings.html else _lines(file)
    if out:
        with output_file(out) as written:
            vectors = snapshot.encode(documents)
            header = np.lib.format.header_data_from_array_1_0(vectors)
            np.lib.format.write_array_header_1_0(written, header)
            written.write(vectors.tobytes())
    else:
        # A stream is answered line by line, since its writer may wait for each answer.
        while some := list(islice(documents, 1 if is_stream else _DOCUMENTS_AT_ONCE)):
            for numbers in as_text(snapshot.encode(some), ","):
                print(f"[{numbers.decode()}]", flush=is_stream)


def _settings_for(config: Config, file: Path | None) -> Input:
    return InputRules(config.input).of(common.input_name(config, file)) if file else config.input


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
