"""The `glove-stream` command. Each command imports what it needs, so the light ones start fast."""

import atexit
import gc
import sys
from collections.abc import Callable
from importlib import metadata
from itertools import chain
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from glove_stream.cli import (
    analysis,
    common,
    encoding,
    periods,
    preview,
    queries,
    running,
    search,
    status,
    upkeep,
)
from glove_stream.errors import describe
from glove_stream.service.systemd import log_to_stderr, print_failure

_BY_JOB: dict[str, tuple[Callable[..., None], ...]] = {
    "Start": (running.demo, running.init, preview.preview, running.run, status.status),
    "Use the documents": (search.search, encoding.classify),
    "Use the vectors": (encoding.encode, queries.similar, queries.analogy, queries.export),
    "Ask the counts": (
        queries.cooccur,
        queries.companions,
        queries.phrases,
        queries.ratio,
        periods.examples,
    ),
    "Judge and compare": (
        *(analysis.evaluate, analysis.drift, periods.timeline, periods.compare, analysis.report),
    ),
    "Versions": (status.versions, upkeep.pin, upkeep.unpin, upkeep.rollback, upkeep.resume),
    "Take text out": (status.inputs, upkeep.forget, upkeep.expire, upkeep.retrain),
    "Keep the state": (upkeep.verify, upkeep.backup, upkeep.restore, upkeep.compact),
}


def _name_of(command: Callable[..., None]) -> str:
    return "eval" if command is analysis.evaluate else command.__name__


class _Grouped(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for job, commands in _BY_JOB.items():
            rows = [(_name_of(c).ljust(10), str(c.__doc__).partition("\n")[0]) for c in commands]
            with formatter.section(job):
                formatter.write_dl(rows)


app = typer.Typer(
    cls=_Grouped,
    help="Search, classify and embed your documents, and keep up while more arrive.",
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for _command in chain.from_iterable(_BY_JOB.values()):
    app.command(_name_of(_command))(_command)


def _show_release(wanted: bool) -> None:
    if wanted:
        print(f"glove-stream {metadata.version('glove-stream')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    config: common.ConfigOption = None,
    _release: Annotated[
        bool, typer.Option("--version", callback=_show_release, help="Show the release and exit.")
    ] = False,
) -> None:
    common.remember_config(config)


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    log_to_stderr()
    atexit.register(gc.freeze)  # else Python's last collections walk all of numba's objects
    try:
        app(prog_name="glove-stream")
    except Exception as error:
        print_failure(f"glove-stream: {describe(error)}")
        sys.exit(1)
