"""Options and output that the commands share."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
import typer

from glove_stream.config import Config, find_config, load_config
from glove_stream.display import printable
from glove_stream.errors import GloveStreamError, UnknownWordError
from glove_stream.machine.workers import Workers
from glove_stream.pipeline.opening import open_for_reading
from glove_stream.snapshots.layout import find_root
from glove_stream.snapshots.mapped import tokenizer_of
from glove_stream.snapshots.reader import Snapshot, open_vectors
from glove_stream.snapshots.versions import Versions
from glove_stream.sources.files.folder import name_within
from glove_stream.storage.transaction import Transaction

if TYPE_CHECKING:
    from glove_stream.counts.store import CountStore

ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config",
        help="Default: $GLOVE_STREAM_CONFIG, ./config.toml, /etc/glove-stream/config.toml.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
VersionOption = Annotated[
    int | None, typer.Option("--version", min=1, help="The snapshot to read. Default: latest.")
]
SnapshotOption = Annotated[
    Path | None,
    typer.Option("--snapshot", help="A version, a snapshots folder or a site. No config is read."),
]
TopOption = Annotated[int, typer.Option("--top", min=1, help="How many to show.")]
VersionArgument = Annotated[int, typer.Argument(min=1)]

_SUGGESTIONS = 3


def remember_config(path: Path | None) -> None:
    """Let `--config` also stand before the command."""
    if path:
        os.environ["GLOVE_STREAM_CONFIG"] = str(path)


def settings(path: Path | None) -> Config:
    return load_config(find_config(path))


def input_name(config: Config, file: Path) -> str:
    """What the rules are matched against. A file elsewhere is taken to lie at the folder's top."""
    name = name_within(config.input_dir, str(file))
    return file.name if name.startswith((os.sep, "../")) else name


def snapshots_root(config: Path | None, source: Path | None) -> Path:
    return find_root(source) if source else settings(config).snapshots_dir


def snapshot_of(config: Path | None, version: int | None, source: Path | None = None) -> Snapshot:
    return open_vectors(snapshots_root(config, source), version, verify=True)


@contextmanager
def reading_counts(config: Config) -> Iterator[tuple["CountStore", Transaction]]:
    from glove_stream.counts.store import CountStore

    with (
        closing(Workers(config.training.threads)) as workers,
        suggesting(lambda: Versions(config.snapshots_dir).open_released()),
        open_for_reading(config) as database,
        database.reading() as txn,
    ):
        yield CountStore(txn, workers, config.training.memory_mb), txn


def spelled_as_in(snapshot: Snapshot, word: str) -> str:
    """The snapshot's spelling of a word that the user typed."""
    with suggesting(lambda: snapshot):
        spelling = tokenizer_of(snapshot).spell(word, snapshot.__contains__)
        if spelling not in snapshot:
            least = snapshot.manifest["settings"]["counts"]["min_count"]
            raise UnknownWordError(
                word,
                f"has no vector in version {snapshot.version}; "
                f"a word gets one once it has been seen {least} times, near other such words",
            )
    return spelling


@contextmanager
def suggesting(opened: Callable[[], Snapshot | None]) -> Iterator[None]:
    """Add the likeliest spellings to an error about a word."""
    try:
        yield
    except UnknownWordError as error:
        snapshot = opened()
        found = snapshot.suggest(error.word, _SUGGESTIONS) if snapshot else []
        others = " or ".join(repr(word) for word, _ in found if word != error.word)
        hint = f"; did you mean {others}?" if others else ""
        raise GloveStreamError(f"{error}{hint}") from error


def print_json(value: Any) -> None:
    print(json.dumps(msgspec.to_builtins(value), indent=2))


def print_lines(text: str) -> None:
    for line in text.split("\n"):
        print(printable(line))


def print_table(rows: Iterable[Sequence[object]], right: Sequence[int] = ()) -> None:
    """Columns whose numbers are in `right` are aligned to the right."""
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    # Each column is one tall cell, since rich takes far longer over many small ones.
    columns = [[printable(str(cell)) for cell in column] for column in zip(*rows, strict=True)]
    table = Table(box=None, show_header=False, pad_edge=False)
    for number, cells in enumerate(columns):
        justify: Literal["left", "right"] = "right" if number in right else "left"
        table.add_column(justify=justify, width=max(1, *map(cell_len, cells)), no_wrap=True)
    if columns:
        table.add_row(*(Text("\n".join(cells)) for cells in columns))  # Text is never markup
    # A line is never wrapped or cut, so that it can be searched and copied.
    for line in Console(width=1 << 20).render_lines(table, pad=False):
        print("".join(segment.text for segment in line).rstrip())
