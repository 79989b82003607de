"""Progress bars, for a person who is watching."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from glove_stream.machine.tracking import OnProgress


@contextmanager
def progress_bars() -> Iterator[OnProgress]:
    """A bar for each stage, on a terminal or in a notebook."""
    if not sys.stderr.isatty() and "ipykernel" not in sys.modules:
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
