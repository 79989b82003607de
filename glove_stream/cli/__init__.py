"""The `glove-stream` command. Each command imports what it needs, so the light ones start fast."""

import atexit
import gc
import sys
from importlib import metadata
from typing import Annotated

import typer

from glove_stream.cli import (
    analysis,
    common,
    encoding,
    periods,
    preview,
    queries,
    running,
    status,
    upkeep,
)
from glove_stream.errors import describe
from glove_stream.service.systemd import log_to_stderr, print_failure

app = typer.Typer(
    help="Keep GloVe word vectors fresh, in one stable space, while text keeps arriving.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for _command in (
    *(running.demo, running.init, preview.preview, running.run, status.status),
    *(encoding.encode, queries.export, queries.similar, queries.analogy),
    *(queries.cooccur, queries.companions, queries.phrases, queries.ratio),
    *(analysis.evaluate, analysis.drift, periods.timeline, periods.compare, analysis.report),
    *(status.versions, upkeep.pin, upkeep.unpin, upkeep.rollback, upkeep.resume),
    *(status.inputs, upkeep.forget, upkeep.expire, upkeep.retrain),
    *(upkeep.verify, upkeep.backup, upkeep.restore, upkeep.compact),
):
    app.command("eval" if _command is analysis.evaluate else None)(_command)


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
