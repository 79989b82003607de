"""The daemon: a small loop round one step that does the most urgent piece of work."""

import logging
import time

from glove_stream.config import Config
from glove_stream.display import printable
from glove_stream.errors import DivergedError, StopRequested
from glove_stream.pipeline.writer import Writer
from glove_stream.service.backlog import Backlog
from glove_stream.service.failures import FAILURES, describe
from glove_stream.service.reporter import Reporter
from glove_stream.service.requests import Answer, Mailbox
from glove_stream.service.stopping import StopSwitch
from glove_stream.service.watcher import Watcher

log = logging.getLogger(__name__)

_QUIET_SECONDS = 1.0
"""Catching up starts after this long without a cycle, so that it stays out of a burst's way."""
_IDLE_WAIT_SECONDS = 0.25
_BUSY_WAIT_SECONDS = 0.02
_MAX_RETRY_SECONDS = 30.0


class Daemon:
    def __init__(self, config: Config, stop: StopSwitch) -> None:
        self._stop = stop
        self._reporter = Reporter(config)
        self._writer = Writer(config, self._pulse)
        self._mailbox = Mailbox(config)
        self._watcher = Watcher(config.input_dir, stop.wake.set)
        self._backlog = Backlog(config, self._watcher)
        self._cycle_start = self._cycle_end = float("-inf")
        self._retry_seconds = self._retry_at = 0.0
        self._has_diverged = False

    def run(self) -> None:
        status, notifier = self._reporter.status, self._reporter.notifier
        try:
            self._mailbox.create()
            pipeline = self._writer.pipeline  # a wrong setting ends the start here
            status.running, status.is_service, status.error = True, True, None
            pipeline.warm_up()
            self._reporter.observe(pipeline)
            notifier.send("READY=1")
            log.info("watching %s", self._writer.config.input_dir)
            while True:
                self._guarded_step()
        except StopRequested:
            notifier.send("STOPPING=1")
            self._writer.save_if_possible()
            log.info("stopped")
        finally:
            status.running, status.activity = False, "stopped"
            self._reporter.write()
            self._watcher.stop()
            self._writer.close()

    def _pulse(self, stage: str, _done: float) -> None:
        self._stop.check()
        self._reporter.beat(stage)

    def _guarded_step(self) -> None:
        self._stop.wake.clear()
        self._stop.check()
        status = self._reporter.status
        try:
            self._serve_requests()
            if time.monotonic() >= self._retry_at and self._step():
                status.error, self._retry_seconds = None, 0.0
                self._reporter.observe(self._writer.opened)
                return
        except FAILURES as error:
            self._has_diverged = isinstance(error, DivergedError)
            self._retry_seconds = min(_MAX_RETRY_SECONDS, 2 * self._retry_seconds + 0.5)
            self._retry_at = time.monotonic() + self._retry_seconds
            status.error = printable(f"while {status.activity}: {describe(error)}")
            log.error("%s", status.error)
            self._writer.close()
            self._backlog.scan_soon()
            self._reporter.write()
        self._reporter.beat("idle")
        self._stop.wake.wait(_BUSY_WAIT_SECONDS if self._is_cycle_near else _IDLE_WAIT_SECONDS)

    @property
    def _is_cycle_due(self) -> bool:
        interval = self._writer.config.training.interval_seconds
        return time.monotonic() - self._cycle_start >= interval

    @property
    def _is_cycle_near(self) -> bool:
        return self._is_cycle_due and time.monotonic() - self._watcher.last_event < 0.2

    def _step(self) -> bool:
        """Do one piece of work, and say whether there was any."""
        pipeline, status = self._writer.pipeline, self._reporter.status
        self._backlog.refresh(pipeline.intake)
        self._report_backlog(pipeline.owes_training)
        # A model that diverged would only do so again, so it waits for new text.
        owes_training = pipeline.owes_training and not self._has_diverged
        names = self._backlog.take_ready(pipeline.intake) if self._is_cycle_due else []
        if names or (owes_training and self._is_cycle_due):
            start, batch = time.monotonic(), pipeline.store.header.batch
            try:
                pipeline.cycle(names, catch_up=False)
            finally:
                self._reporter.note_rejections(pipeline.intake.rejections)
            if owes_training or pipeline.store.header.batch != batch:
                self._cycle_start, self._cycle_end = start, time.monotonic()
            self._has_diverged, status.waiting_since = False, None
            status.pending_files = len(self._backlog)
        elif (
            self._has_diverged
            or pipeline.owes_training
            or time.monotonic() - self._cycle_end < _QUIET_SECONDS
        ):
            return False
        elif pipeline.debt:
            pipeline.catch_up()
        elif pipeline.owes_snapshot and self._is_cycle_due:
            pipeline.publish()
        elif pipeline.owes_checkpoint:
            pipeline.save_checkpoint()
        else:
            return status.error is not None  # nothing is owed, so the failure is over
        return True

    def _report_backlog(self, owes_training: bool) -> None:
        status, pending = self._reporter.status, len(self._backlog)
        is_waiting = pending or owes_training
        status.waiting_since = (status.waiting_since or time.time()) if is_waiting else None
        rejections = self._writer.pipeline.intake.rejections
        if self._reporter.note_rejections(rejections) or bool(pending) != bool(
            status.pending_files
        ):
            status.pending_files = pending
            self._reporter.write()
        status.pending_files = pending

    def _serve_requests(self) -> None:
        for request, command in self._mailbox.waiting():
            try:
                answer = Answer(True, self._writer.perform(command))
                self._has_diverged &= self._writer.pipeline.owes_training
            except FAILURES as error:
                answer = Answer(False, describe(error))
                self._writer.save_if_possible()
                self._writer.close()
            # The answer may spell a forgotten word, so it stays out of the log.
            outcome = "done" if answer.succeeded else "refused or failed"
            log.info("%s: %s", type(command).__name__.lower(), outcome)
            self._backlog.scan_soon()
            self._reporter.observe(self._writer.opened)
            answer.text = "\n".join(map(printable, answer.text.split("\n")))
            self._mailbox.answer(request, answer)
