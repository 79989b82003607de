"""The daemon: a small loop that feeds settled files to the pipeline and has it take steps."""

import logging
import threading
import time

from glove_stream.config import changed_keys, load_config, with_value
from glove_stream.display import printable
from glove_stream.errors import DivergedError, GloveStreamError, StopRequested, describe
from glove_stream.machine.memory import release_freed_memory
from glove_stream.pipeline.cycle import Pipeline
from glove_stream.pipeline.scoring import EvaluationSets
from glove_stream.pipeline.steps import StepOptions
from glove_stream.service.arrivals import Arrivals
from glove_stream.service.lock import Locks
from glove_stream.service.signals import Signals
from glove_stream.service.watcher import Watcher
from glove_stream.service.writer import Writer

log = logging.getLogger(__name__)

_QUIET_SECONDS = 1.0
"""Catching up starts after this long without a cycle, so that it stays out of a burst's way."""
_IDLE_WAIT_SECONDS = 0.25
_BUSY_WAIT_SECONDS = 0.01
_FILE_CHECK_SECONDS = 2.0
_MAX_RETRY_SECONDS = 30.0
_NOT_RELOADED = (
    "paths.",
    "tokens.",
    "counts.window",
    "counts.weighting",
    "training.dim",
    "training.pretrained",
    "training.teacher",
)


class Daemon:
    def __init__(self, writer: Writer, locks: Locks, signals: Signals) -> None:
        self._writer, self._locks, self._signals = writer, locks, signals
        self._reporter, self._status = writer.reporter, writer.reporter.status
        config = writer.config
        self._watcher = Watcher(config.input_dir, signals.wake.set)
        self._arrivals = Arrivals(config, self._watcher)
        self._cycle_start = self._cycle_end = self._files_checked = float("-inf")
        self._retry_seconds = self._retry_at = 0.0
        self._open_cycle: tuple[float, int] | None = None
        """When the cycle under way began, and at which batch."""
        self._diverged_at: int | None = None
        """The batch on which training diverged. It is not tried again until there is more text."""
        self._has_worked = True

    def run(self) -> None:
        # Watchdog's threads can die of what is in the folder. The next scan replaces them.
        threading.excepthook = lambda died: log.warning("watching failed: %r", died.exc_value)
        self._status.running, self._status.is_service, self._status.error = True, True, None
        try:
            self._start()
            while True:
                self._guarded_step()
        except StopRequested:
            self._reporter.notifier.send("STOPPING=1")
        except Exception as error:
            self._status.error = printable(describe(error))
            raise
        finally:
            self._watcher.stop()

    def _start(self) -> None:
        self._writer.open(self._writer.config)  # a wrong setting or a damaged store ends it here
        self._writer.pipeline.teacher_queries.start()
        self._writer.report()
        self._reporter.notifier.announce_ready()
        log.info("watching %s", self._writer.config.input_dir)

    def _guarded_step(self) -> None:
        self._signals.wake.clear()
        self._signals.check_stop()
        try:
            if self._signals.reload.is_set():
                self._reload()
            if time.monotonic() < self._retry_at:
                self._writer.take_requests()
            elif self._step():
                return
        except Exception as error:
            self._note_failure(error)
        self._reporter.beat("idle")
        is_cycle_near = self._is_cycle_due and time.monotonic() - self._watcher.last_event < 0.2
        self._signals.wake.wait(_BUSY_WAIT_SECONDS if is_cycle_near else _IDLE_WAIT_SECONDS)

    def _step(self) -> bool:
        """Do one piece of work, and say whether there was any."""
        if time.monotonic() - self._files_checked > _FILE_CHECK_SECONDS:
            self._locks.take()
            self._writer.repair_files()
            if self._has_worked:  # under a steady stream it may never be idle
                release_freed_memory()
            self._files_checked = time.monotonic()
        self._feed(self._writer.pipeline)
        is_idle = time.monotonic() - self._cycle_end >= _QUIET_SECONDS
        may_train = self._writer.pipeline.header.totals.batch != self._diverged_at
        options = StepOptions(
            is_idle=is_idle, may_republish=is_idle and self._is_cycle_due, may_train=may_train
        )
        if self._writer.step(options):
            self._has_worked = True
            return True
        if is_idle and self._has_worked:
            self._has_worked = False
            self._writer.pipeline.warm_up()
            release_freed_memory()
            self._writer.report()
        pending = self._writer.pipeline.pending
        is_waiting = (
            self._status.pending_files or pending.training or pending.epochs or pending.snapshot
        )
        if self._status.error and not is_waiting:
            self._note_recovery()
        return False

    def _feed(self, pipeline: Pipeline) -> None:
        """Follow the input folder, and hand over its settled files between two cycles."""
        pending, intake = pipeline.pending, pipeline.intake
        is_stalled = pipeline.header.totals.batch == self._diverged_at
        is_busy = pending.reading or pending.cycle_end or (pending.training and not is_stalled)
        if self._open_cycle and not is_busy:
            start, batch = self._open_cycle
            if pipeline.header.totals.batch != batch:
                self._cycle_start, self._cycle_end = start, time.monotonic()
                self._note_recovery()
            self._open_cycle = self._status.waiting_since = None
        if not pending.reading:
            self._arrivals.refresh(intake)
        if not is_busy and self._is_cycle_due:
            intake.enqueue(self._arrivals.take_ready(intake))
        if (intake.waiting or intake.has_deletions) and not self._open_cycle:
            self._open_cycle = time.monotonic(), pipeline.header.totals.batch
        files = len(self._arrivals) + intake.waiting
        self._report_waiting(
            files, is_busy or pending.counting or pending.training, intake.rejections
        )

    @property
    def _is_cycle_due(self) -> bool:
        config = self._writer.config
        if time.monotonic() - self._cycle_start < config.training.interval_seconds:
            return False
        limit = config.snapshots.max_gb_per_day
        return not limit or self._writer.versions.allows_another(limit)

    def _report_waiting(self, pending: int, is_behind: bool, rejections: dict[str, str]) -> None:
        status = self._status
        status.waiting_since = (
            (status.waiting_since or time.time()) if pending or is_behind else None
        )
        has_turned, status.pending_files = bool(pending) != bool(status.pending_files), pending
        if self._reporter.note_rejections(rejections) or has_turned:
            self._reporter.write()

    def _note_failure(self, error: Exception) -> None:
        if isinstance(error, DivergedError) and self._writer.opened:
            self._diverged_at = self._writer.opened.header.totals.batch
        self._retry_seconds = min(_MAX_RETRY_SECONDS, 2 * self._retry_seconds + 0.5)
        self._retry_at = time.monotonic() + self._retry_seconds
        self._status.error = printable(f"while {self._status.activity}: {describe(error)}")
        log.error("%s", self._status.error)
        self._writer.report()
        self._writer.close_pipeline()
        self._open_cycle, self._files_checked = None, float("-inf")

    def _note_recovery(self) -> None:
        self._status.error, self._retry_seconds, self._diverged_at = None, 0.0, None
        self._writer.report()

    def _reload(self) -> None:
        self._signals.reload.clear()
        old = self._writer.config
        try:
            new = load_config(old.file)
            EvaluationSets(new)
        except GloveStreamError as error:
            log.error("the settings are not reloaded: %s", error)
            return
        for key in changed_keys(old, new):
            if key.startswith(_NOT_RELOADED):
                log.warning("%s cannot change while the daemon runs, and stays as it was", key)
                new = with_value(new, key, old.value_of(key))
        changed = changed_keys(old, new)
        log.info("reloaded %s: %s changed", old.file, ", ".join(changed) or "nothing")
        if changed:
            self._writer.configure(new)
            self._arrivals.config = new
        self._retry_at, self._diverged_at = 0.0, None
