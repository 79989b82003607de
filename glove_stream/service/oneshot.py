"""Work that takes the state lock, does one thing and lets go."""

import itertools
import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glove_stream.config import Config
from glove_stream.display import printable
from glove_stream.errors import GloveStreamError, describe
from glove_stream.machine.workers import Pulse, Workers
from glove_stream.pipeline.commands import Command
from glove_stream.pipeline.steps import FINAL
from glove_stream.service.lock import Locks, StateBusyError, is_running, state_lock
from glove_stream.service.requests import Request
from glove_stream.service.status import why_nothing_is_published
from glove_stream.snapshots.versions import Versions

if TYPE_CHECKING:
    from glove_stream.service.desk import Desk

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05


@contextmanager
def running(config: Config, pulse: Pulse) -> Iterator[Locks]:
    """Hold the state as `run` does: wait for a command to end, but never for another `run`."""
    with ExitStack() as stack:
        for attempt in itertools.count():
            try:
                locks = stack.enter_context(state_lock(config))
                break
            except StateBusyError:
                if is_running(config):
                    raise
            if attempt == 20:
                log.info("waiting for another command to finish with %s", config.state_dir)
            pulse("waiting", 0)
            time.sleep(_POLL_SECONDS)
        locks.show_running()
        with suppress(OSError):  # then a scan reports it
            config.input_dir.mkdir(parents=True, exist_ok=True)
        yield locks


def run_once(config: Config, pulse: Pulse, cluster: str | None = None) -> None:
    """`cluster` is the address of a Dask scheduler that does the counting."""
    with running(config, pulse), open_desk(config, pulse) as desk:
        status = desk.reporter.status
        status.running, status.is_service, status.error = True, False, None
        cycle_before = status.last_cycle
        try:
            intake = desk.writer.pipeline.intake
            intake.enqueue(intake.scan())
            status.pending_files = len(intake.queue)
            status.waiting_since = status.waiting_since or time.time()
            if cluster is not None:
                _count_on(cluster, desk)
            desk.finish()
            status.pending_files, status.waiting_since = 0, None
        except Exception as error:
            status.error = printable(describe(error))
            raise
        intake = desk.writer.pipeline.intake
        rejections = intake.rejections
        desk.reporter.note_rejections(rejections)
        desk.reporter.observe()
        if reason := rejections.get("."):
            raise GloveStreamError(f"{config.input_dir}: {reason}")
        if rejections and not intake.has_usable_file:
            name, reason = min(rejections.items())
            raise GloveStreamError(f"every file is set aside ({len(rejections)}); {name}: {reason}")
        if reason := why_nothing_is_published(status):
            log.warning("nothing is published, as %s", reason)
        elif status.last_cycle is cycle_before:
            log.info("nothing new to count")


def update(
    config: Config, documents: Iterable[Any], day: int | None, pulse: Pulse
) -> tuple[int, str | None]:
    """Count documents and publish. Returns their id and, if nothing was published, why."""
    from glove_stream.sources.update import Update

    with running(config, pulse), open_desk(config, pulse) as desk:
        status, pipeline = desk.reporter.status, desk.writer.pipeline
        status.running, status.is_service, status.error = True, False, None
        pipeline.intake.scan()  # finds the earlier updates that have expired
        pipeline.update = given = Update(documents, day, pipeline.intake.splitter, config.input)
        while pipeline.update:  # before any command, which could reopen the pipeline
            pipeline.step(FINAL)
        desk.finish()
        assert given.source is not None
        if desk.writer.pipeline.header.has_vectors:
            return given.source.id, None
        return given.source.id, why_nothing_is_published(status) or "no text"


def submit(config: Config, command: Command, pulse: Pulse) -> str:
    """Carry out a command here or, if another process holds the state, have it do so."""
    with closing(Request(config, command)) as request:
        while (answer := request.collect()) is None:
            with suppress(StateBusyError), state_lock(config):
                request.close()
                if (answer := request.collect()) is not None:  # given just before a stop
                    return answer
                with open_desk(config, pulse) as desk:
                    return desk.perform(command)
            request.post()
            pulse("waiting for the daemon", 0)
            time.sleep(_POLL_SECONDS)
        return answer


def restore(config: Config, folder: Path, pulse: Pulse) -> str:
    from glove_stream.pipeline import backup

    with state_lock(config), open_desk(config, pulse) as desk:
        releases = desk.writer.releases
        with closing(Workers(config.training.threads, pulse)) as workers:
            backup.restore(config, folder, releases, workers)
        desk.reporter.status.error = None
        try:
            desk.finish()
        except GloveStreamError as error:
            raise GloveStreamError(f"the backup is restored but not published: {error}") from error
        header = desk.writer.pipeline.header
        return (
            f"restored {header.tokens:,} tokens from {header.files} files; "
            f"latest is version {releases.latest}, in space {header.space}"
        )


def _count_on(address: str, desk: "Desk") -> None:
    """The cluster is let go before training, which has no use for it."""
    from glove_stream.service.cluster import connect

    writer, threads = desk.writer, desk.writer.config.training.threads
    with connect(address, threads, lambda: writer.pipeline.workers.beat()) as cluster:
        while writer.pipeline.owed.reading:
            store = writer.pipeline.counts.store  # a command may have reopened the pipeline
            store.crew = cluster
            desk.step(FINAL)
            store.crew = store.workers


def open_desk(config: Config, pulse: Pulse, *, is_service: bool = False) -> "closing[Desk]":
    """The newest snapshot is hashed, once, while numba loads."""
    releases, workers = Versions(config.snapshots_dir), Workers(config.training.threads)
    with closing(workers), workers.meanwhile(releases.open_newest):
        # Not at the top: a command that only talks to the daemon need not load numba.
        from glove_stream.service.desk import Desk

    return closing(Desk(config, releases, pulse, is_service=is_service))
