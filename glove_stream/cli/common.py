"""Options and output that the commands share."""

import json
import os
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from glove_stream.config import Config, find_config, load_config
from glove_stream.display import printable
from glove_stream.errors import GloveStreamError
from glove_stream.machine.workers import Pulse
from glove_stream.snapshots.reader import Snapshot, open_snapshot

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
TopOption = Annotated[int, typer.Option("--top", min=1, help="How many to show.")]
VersionArgument = Annotated[int, typer.Argument(min=1)]


def remember_config(path: Path | None) -> None:
    """Let `--config` also stand before the command."""
    if path:
        os.environ["GLOVE_STREAM_CONFIG"] = str(path)


def settings(path: Path | None) -> Config:
    return load_config(find_config(path))


def snapshot_of(config: Path | None, version: int | None) -> Snapshot:
    return open_snapshot(settings(config).snapshots_dir, version)


def spelled_as_in(snapshot: Snapshot, word: str) -> str:
    """The snapshot's spelling of a word that the user typed."""
    from glove_stream.text.tokenizer import Tokenizer

    tokens = snapshot.manifest["settings"]["tokens"]
    spelling = Tokenizer(tokens["mode"], tokens["lowercase"]).normalize(word.strip())
    if spelling not in snapshot:
        least = snapshot.manifest["settings"]["counts"]["min_count"]
        raise GloveStreamError(
            f"{word!r} has no vector in version {snapshot.version}; "
            f"a word gets one once it has been seen {least} times"
        )
    return spelling


def print_json(value: Any) -> None:
    print(json.dumps(msgspec.to_builtins(value), indent=2))


def print_lines(text: str) -> None:
    for line in text.split("\n"):
        print(printable(line))


def print_table(rows: Iterable[Sequence[object]], right: Sequence[int] = ()) -> None:
    """Columns whose numbers are in `right` are aligned to the right."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [min(60, max(map(_width, column))) for column in zip(*cells, strict=True)]
    for row in cells:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = (gaps[n] + cell if n in right else cell + gaps[n] for n, cell in enumerate(row))
        print("  ".join(padded).rstrip())


def _width(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(char) in "WF" for char in text)


@contextmanager
def progress_bars() -> Iterator[Pulse]:
    """A bar for each stage, on a terminal only."""
    if not sys.stderr.isatty():
        yield lambda _stage, _done: None
        return
    from rich.console import Console
    from rich.progress import Progress, TaskID

    tasks: dict[str, TaskID] = {}
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:

        def show(stage: str, done: float) -> None:
            if stage not in tasks:
                for finished in tasks.values():
                    bars.update(finished, total=1, completed=1)
                tasks[stage] = bars.add_task(stage, total=None)
            if done:
                bars.update(tasks[stage], total=1, completed=done)

        yield show
