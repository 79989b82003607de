"""demo, init and run."""

import gc
import logging
import os
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from glove_stream.cli.common import ConfigOption, print_lines, settings
from glove_stream.config import Config, load_config, make_config, template
from glove_stream.errors import GloveStreamError, StopRequested
from glove_stream.machine.memory import share_one_heap
from glove_stream.service import oneshot
from glove_stream.service.progress import progress_bars
from glove_stream.service.signals import Signals

log = logging.getLogger(__name__)


def demo(
    folder: Annotated[
        Path | None, typer.Argument(help="Keep the result in this new folder, to explore it.")
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Show the main job on the documentation inside Python and numpy. Reads no config."""
    from glove_stream.cli.demo import run_demo

    with tempfile.TemporaryDirectory(prefix="glove-stream-demo-") as scratch:
        run_demo(folder or Path(scratch))


def init(
    folder: Annotated[Path | None, typer.Argument(help="Default: the current folder.")] = None,
    search: Annotated[
        bool, typer.Option("--search", help="Mirror a folder of notes and tables, for search.")
    ] = False,
    input_dir: Annotated[
        Path | None, typer.Option("--input", help="The folder to watch. Default: data/input.")
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Write a commented config.toml, unless there is one, and make its folders."""
    file = folder / "config.toml" if folder else config or Path("config.toml")
    if (was_there := file.exists()) and (search or input_dir):
        raise GloveStreamError(f"{file} already exists; edit it, or name a new folder")
    if not was_there:
        text = _new_config(search, input_dir)
        make_config(file, tomllib.loads(text))  # a config that would be refused is not written
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, "utf-8")
    loaded = load_config(file)
    for path in (loaded.state_dir, loaded.snapshots_dir, loaded.input_dir):
        path.mkdir(parents=True, exist_ok=True)
    print_lines(f"{file} already exists and is unchanged" if was_there else f"wrote {file}")
    print_lines(f'put text in {loaded.input_dir} and start "glove-stream run --config {file}"')


def _new_config(search: bool, input_dir: Path | None) -> str:
    text = template("search-config.toml" if search else "config.toml")
    if input_dir is None:
        return text
    if not (path := Path(os.path.abspath(input_dir.expanduser()))).is_dir() and path.exists():
        raise GloveStreamError(f"{input_dir} is not a folder")
    line = msgspec.toml.encode({"input": str(path)}).decode().strip()
    return text.replace('input = "data/input"', line, 1)


def run(
    once: Annotated[
        bool, typer.Option("--once", help="Take every file now present, publish and exit.")
    ] = False,
    cluster: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS",
            help='With --once: count on this Dask scheduler. "local" starts one here.',
        ),
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Watch the input folder and keep the vectors fresh."""
    if cluster is not None and not once:
        raise typer.BadParameter("it counts a backlog, so it needs --once", param_hint="--cluster")
    if not once:
        share_one_heap()  # so that an idle daemon can give back all that it has freed
    signals, loaded = Signals(), settings(config)
    gc.set_threshold(100_000)  # each full collection walks numba's many objects, and finds little
    sys.setswitchinterval(0.0005)  # a thread between two kernels must not wait long for its turn
    try:
        if once:
            with progress_bars() as show:

                def on_progress(stage: str, done: float) -> None:
                    signals.check_stop()
                    show(stage, done)

                oneshot.run_once(loaded, on_progress, cluster)
        else:
            _serve(loaded, signals)
    except StopRequested:
        log.info("stopped; the next run carries on from here")


def _serve(config: Config, signals: Signals) -> None:
    def on_progress(_stage: str, _done: float) -> None:
        signals.check_stop()

    with (
        oneshot.running(config, on_progress) as locks,
        oneshot.open_writer(config, on_progress, is_service=True) as writer,
    ):
        from glove_stream.service.daemon import Daemon

        Daemon(writer, locks, signals).run()
    log.info("stopped")
