"""encode and classify: a text vector or a label for each line or record."""

import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from msgspec.structs import replace

from glove_stream.cli import common
from glove_stream.cli.common import ConfigOption, JsonOption, SnapshotOption, VersionOption
from glove_stream.config import Config, Input
from glove_stream.display import printable
from glove_stream.errors import GloveStreamError
from glove_stream.machine.durable import output_file
from glove_stream.snapshots.exports.vectors import as_text
from glove_stream.snapshots.mapped import tokenizer_of
from glove_stream.snapshots.reader import Snapshot
from glove_stream.text.formats.pages.markup import strip_markup
from glove_stream.text.named_files import FileDocument, each_document
from glove_stream.text.rules import InputRules, ReadOptions

_DOCUMENTS_AT_ONCE = 256


FileArgument = Annotated[
    Path | None, typer.Argument(help="Text, a table or JSON. Default: standard input.")
]
FieldsOption = Annotated[
    list[str] | None, typer.Option("--field", help="A column of the text. Default: as in training.")
]


def encode(
    file: FileArgument = None,
    out: Annotated[
        Path | None, typer.Option(help="Write a .npy file, and not a JSON array a line.")
    ] = None,
    fields: FieldsOption = None,
    version: VersionOption = None,
    source: SnapshotOption = None,
    config: ConfigOption = None,
) -> None:
    """Give a text vector for each line or record of a file, or of standard input."""
    snapshot = common.snapshot_of(config, version, source)
    snapshot.encode([])  # a snapshot with no text vectors is refused before anything is read
    found, is_stream = _documents(
        snapshot, file, fields, None if source else common.settings(config)
    )
    documents = (each.document for each in found)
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


def classify(
    file: FileArgument = None,
    top: Annotated[int, typer.Option(min=1, help="How many labels to give for each.")] = 1,
    fields: FieldsOption = None,
    as_json: JsonOption = False,
    version: VersionOption = None,
    source: SnapshotOption = None,
    config: ConfigOption = None,
) -> None:
    """Give a label and a confidence for each line or record of a file, or of standard input."""
    from glove_stream.snapshots.encoding.classifying import SnapshotClassifier

    snapshot, rows = common.snapshot_of(config, version, source), []
    classifier = SnapshotClassifier(snapshot)
    found, is_stream = _documents(
        snapshot, file, fields, None if source else common.settings(config)
    )
    while some := list(islice(found, 1 if is_stream else _DOCUMENTS_AT_ONCE)):
        guessed = classifier.best([each.document for each in some], top)
        for (line, id, _), guesses in zip(some, guessed, strict=True):
            if as_json:
                best = [{"label": label, "confidence": chance} for label, chance in guesses]
                rows.append({"line": line, "id": id} | best[0] | ({"top": best} if top > 1 else {}))
            else:
                cells = [f"{printable(label or '')}\t{chance:.3f}" for label, chance in guesses]
                print(line, printable(id or ""), *cells, sep="\t", flush=is_stream)
    if as_json:
        common.print_json(rows)


def _documents(
    snapshot: Snapshot, file: Path | None, fields: list[str] | None, config: Config | None
) -> tuple[Iterator[FileDocument], bool]:
    """Also returns whether they come from a stream."""
    file = None if file == Path("-") else file
    settings = _settings_for(config, file) if config else Input()
    settings = replace(settings, fields=tuple(fields)) if fields else settings
    if file and file.is_file():
        label = snapshot.manifest["settings"]["training"].get("label", "")
        return each_document(
            file, ReadOptions(settings, tokenizer_of(snapshot), label=label)
        ), False
    lines = map(strip_markup, _lines(file)) if settings.html else _lines(file)
    return (FileDocument(number, None, line) for number, line in enumerate(lines, 1)), True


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
