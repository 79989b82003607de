"""Work that takes the state lock, does one thing and releases it."""

import itertools
import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from glove_stream.config import Config
from glove_stream.display import printable, some_of
from glove_stream.errors import GloveStreamError, describe
from glove_stream.machine.tracking import OnProgress, Tracker
from glove_stream.pipeline.commands.messages import Command
from glove_stream.pipeline.steps import FINAL
from glove_stream.service.lock import Locks, StateBusyError, is_running, state_lock
from glove_stream.service.requests import Request
from glove_stream.service.status import why_nothing_is_published
from glove_stream.text.dates import iso_day

if TYPE_CHECKING:
    from glove_stream.service.writer import Writer
    from glove_stream.text.formats.listed import GivenDocuments

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05


class Updated(NamedTuple):
    source_id: int
    why_no_vectors: str | None
    notes: list[str]
    """Warnings, such as why the latest snapshot does not show the documents."""


@contextmanager
def running(config: Config, on_progress: OnProgress) -> Iterator[Locks]:
    """Take the state lock as `run` does: wait for a command to end, but never for another `run`."""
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
            on_progress("waiting", 0)
            time.sleep(_POLL_SECONDS)
        locks.show_running()
        with suppress(OSError):  # then a scan reports it
            config.input_dir.mkdir(parents=True, exist_ok=True)
        yield locks


def run_once(config: Config, on_progress: OnProgress, cluster: str | None = None) -> None:
    """`cluster` is the address of a Dask scheduler that does the counting."""
    with running(config, on_progress), open_writer(config, on_progress) as writer:
        status = writer.reporter.status
        status.running, status.is_service, status.error = True, False, None
        cycle_before = status.last_cycle
        try:
            writer.pipeline.teacher_queries.start()
            intake = writer.pipeline.intake
            intake.enqueue(intake.scan())
            status.pending_files = intake.waiting
            status.waiting_since = status.waiting_since or time.time()
            if cluster is not None:
                _count_on(cluster, writer)
            writer.finish()
            status.pending_files, status.waiting_since = 0, None
        except Exception as error:
            status.error = printable(describe(error))
            raise
        intake = writer.pipeline.intake
        rejections = intake.rejections
        writer.reporter.note_rejections(rejections)
        writer.report()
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
    config: Config, given: "GivenDocuments", day: int | None, on_progress: OnProgress
) -> Updated:
    """Count documents and publish."""
    from glove_stream.sources.update import Update

    with _writing(config, on_progress) as writer:
        pipeline = writer.pipeline
        pipeline.update = own = Update(
            given, day, pipeline.intake.options, pipeline.workers.map_ahead
        )
        while pipeline.update:  # before any command, which could reopen the pipeline
            pipeline.step(FINAL)
        writer.finish()
        assert own.source_id is not None
        header, status, why_not = writer.pipeline.header, writer.reporter.status, None
        if not header.totals.has_vectors and not status.needs_no_vectors:
            why_not = why_nothing_is_published(status) or "no text"
        notes = own.warnings
        if day and day < (first := header.sources.window.first_date):
            notes.append(f"the documents are not counted, as the window begins on {iso_day(first)}")
        elif hold := writer.versions.control.hold:
            notes.append(f"the documents are counted, but latest lacks them: {hold.reason}")
        return Updated(own.source_id, why_not, notes)


def remove(config: Config, ids: list[str], on_progress: OnProgress) -> list[str]:
    """Take documents out and publish. Returns warnings."""
    from glove_stream.sources.removal import removing

    with _writing(config, on_progress) as writer:
        with writer.pipeline.change() as change:
            unknown = removing.remove(change, ids, writer.pipeline.intake.options)
        writer.finish()
        notes = [f"no document has these ids: {some_of(unknown)}"] if unknown else []
        if hold := writer.versions.control.hold:
            notes.append(f"the documents are removed, but latest still has them: {hold.reason}")
        return notes


@contextmanager
def _writing(config: Config, on_progress: OnProgress) -> Iterator["Writer"]:
    with running(config, on_progress), open_writer(config, on_progress) as writer:
        status = writer.reporter.status
        status.running, status.is_service, status.error = True, False, None
        writer.pipeline.teacher_queries.start()
        yield writer


def submit(config: Config, command: Command, on_progress: OnProgress) -> str:
    """Carry out a command here or, if another process holds the state, have it do so."""
    with closing(Request(config, command)) as request:
        while (answer := request.collect()) is None:
            with suppress(StateBusyError), state_lock(config):
                request.close()
                if (answer := request.collect()) is not None:  # given just before a stop
                    return answer
                with open_writer(config, on_progress) as writer:
                    return writer.perform(command)
            request.post()
            on_progress("waiting for the daemon", 0)
            time.sleep(_POLL_SECONDS)
        return answer


def restore(config: Config, folder: Path, on_progress: OnProgress) -> str:
    from glove_stream.pipeline.commands import backup

    with state_lock(config), open_writer(config, on_progress) as writer:
        notes = backup.restore(config, folder, writer.versions, Tracker(on_progress))
        writer.reporter.status.error = None
        try:
            writer.finish()
        except GloveStreamError as error:
            raise GloveStreamError(f"the backup is restored but not published: {error}") from error
        header = writer.pipeline.header
        answer = (
            f"restored {header.totals.tokens:,} tokens from {header.sources.files} files; "
            f"latest is version {writer.versions.latest}, in space {header.publishing.space}"
        )
        return "\n".join([answer, *notes])


def _count_on(address: str, writer: "Writer") -> None:
    """Count on a cluster, and disconnect before training, which has no use for it."""
    from glove_stream.service.cluster.executor import DaskCluster
    from glove_stream.service.cluster.link import connect

    threads = writer.config.training.threads
    with connect(address, threads, lambda: writer.pipeline.tracker.beat()) as link:
        cluster = DaskCluster(link)
        while writer.pipeline.pending.reading or writer.pipeline.pending.counting:
            writer.step(FINAL, cluster)


def open_writer(
    config: Config, on_progress: OnProgress, *, is_service: bool = False
) -> "closing[Writer]":
    # Not at the top: a command that only talks to the daemon need not load numba.
    from glove_stream.service.writer import Writer

    return closing(Writer(config, on_progress, is_service=is_service))
