"""Work that takes the state lock, does one thing and lets go."""

import itertools
import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from glove_stream.config import Config
from glove_stream.display import printable
from glove_stream.errors import GloveStreamError
from glove_stream.machine.workers import Pulse
from glove_stream.pipeline.commands import Command
from glove_stream.service.failures import FAILURES, describe
from glove_stream.service.lock import StateBusyError, is_running, running_sign, state_lock
from glove_stream.service.requests import Mailbox

if TYPE_CHECKING:
    from glove_stream.pipeline.writer import Writer
    from glove_stream.service.reporter import Reporter

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05


@contextmanager
def running(config: Config, pulse: Pulse) -> Iterator[None]:
    """Hold the state as `run` does: wait for a command to end, but never for another `run`."""
    with ExitStack() as stack:
        for attempt in itertools.count():
            try:
                stack.enter_context(state_lock(config))
                break
            except StateBusyError:
                if is_running(config):
                    raise
            if attempt == 20:
                log.info("waiting for another command to finish with %s", config.state_dir)
            pulse("waiting", 0)
            time.sleep(_POLL_SECONDS)
        stack.enter_context(running_sign(config))
        with suppress(OSError):  # then a scan reports it
            config.input_dir.mkdir(parents=True, exist_ok=True)
        yield


def run_once(config: Config, pulse: Pulse) -> None:
    with running(config, pulse), _reporting_writer(config, pulse) as (writer, reporter):
        pipeline, status = writer.pipeline, reporter.status
        status.running, status.is_service, status.error = True, False, None
        try:
            names = list(pipeline.intake.scan())
            status.pending_files = len(names)
            status.waiting_since = status.waiting_since or time.time()
            pipeline.cycle(names, catch_up=True)
            status.pending_files, status.waiting_since = 0, None
        except FAILURES as error:
            status.error = printable(describe(error))
            raise
        finally:
            reporter.note_rejections(pipeline.intake.rejections)
        if reason := pipeline.intake.rejections.get("."):
            raise GloveStreamError(f"{config.input_dir}: {reason}")
        if pipeline.releases.latest is None:
            log.warning("no snapshot yet: no word has been seen counts.min_count times")
        elif pipeline.last_cycle is None:
            log.info("nothing new to count")


def submit(config: Config, command: Command, pulse: Pulse) -> str:
    """Carry out a command here or, if the daemon holds the state, have it do so."""
    mailbox, request = Mailbox(config), None
    try:
        while True:
            if request and (answer := mailbox.collect(request)) is not None:
                return answer
            with suppress(StateBusyError), state_lock(config):
                if request:  # the daemon has stopped meanwhile
                    if (answer := mailbox.collect(request)) is not None:
                        return answer
                    request.unlink(missing_ok=True)
                with _reporting_writer(config, pulse) as (writer, _):
                    return writer.perform(command)
            request = request or mailbox.post(command)
            pulse("waiting for the daemon", 0)
            time.sleep(_POLL_SECONDS)
    finally:
        if request:
            request.unlink(missing_ok=True)


def restore(config: Config, folder: Path, pulse: Pulse) -> str:
    from glove_stream.pipeline import backup

    with state_lock(config), _reporting_writer(config, pulse) as (writer, reporter):
        backup.restore(config, folder)
        try:
            writer.pipeline.cycle([], catch_up=True)
        except GloveStreamError as error:
            raise GloveStreamError(f"the backup is restored but not published: {error}") from error
        reporter.status.error = None
        header = writer.pipeline.store.header
        return (
            f"restored {header.tokens:,} tokens from {header.files} files; "
            f"latest is version {writer.pipeline.releases.latest}, in space {header.space}"
        )


@contextmanager
def _reporting_writer(config: Config, pulse: Pulse) -> Iterator[tuple["Writer", "Reporter"]]:
    # Not at the top: a command that only talks to the daemon need not load numba.
    from glove_stream.pipeline.writer import Writer
    from glove_stream.service.reporter import Reporter

    reporter = Reporter(config)

    def report_and_pulse(stage: str, done: float) -> None:
        pulse(stage, done)
        reporter.beat(stage)

    writer = Writer(config, report_and_pulse)
    try:
        yield writer, reporter
    finally:
        reporter.status.running, reporter.status.activity = False, "stopped"
        reporter.observe(writer.opened)
        writer.close()
