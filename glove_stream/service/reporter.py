"""Keeping the status file, the metrics, the log and systemd informed while we hold the state."""

import logging
import resource
import sys
import time
from contextlib import suppress

from glove_stream.config import Config
from glove_stream.display import printable
from glove_stream.errors import GloveStreamError, StoreError
from glove_stream.machine.tracking import Forecast
from glove_stream.pipeline.cycle import Pipeline
from glove_stream.service import status as reports
from glove_stream.service.metrics import write_metrics
from glove_stream.service.systemd import Notifier
from glove_stream.snapshots.versions import Versions

log = logging.getLogger(__name__)

_IDLE_REPORT_SECONDS = 15
_BUSY_REPORT_SECONDS = 1
_LEAST_LOG_SECONDS = 5


class Reporter:
    def __init__(self, config: Config, versions: Versions, is_service: bool) -> None:
        self.config, self._versions = config, versions
        self.status = reports.load_report(config)
        self.notifier = Notifier(is_service)
        self._written = float("-inf")
        self._busy_since = self._logged = time.monotonic()
        self._forecast = Forecast()
        self._is_failing = False
        self._bytes_noted = _bytes_written()
        self._rejections: dict[str, str] | None = None

    def beat(self, activity: str, done: float = 0.0) -> None:
        """Report that work advances. It is cheap enough to call between any two pieces of work."""
        self.notifier.ping()
        status, now, is_idle = self.status, time.monotonic(), activity == "idle"
        has_turned = is_idle != (status.activity == "idle")
        status.activity, status.progress = activity, round(done, 3) or None
        left = self._forecast.seconds_left(activity, done, now)
        status.seconds_left = None if left is None else round(left)
        if has_turned or is_idle:
            self._busy_since = self._logged = now
        pause = _IDLE_REPORT_SECONDS if is_idle else _BUSY_REPORT_SECONDS
        if has_turned or now - self._written > pause:
            self.write()
        if now - self._logged > max(_LEAST_LOG_SECONDS, (now - self._busy_since) / 10):
            self._logged = now
            if not sys.stderr.isatty():  # a terminal has bars
                log.info("%s", reports.describe_activity(status))

    def observe(self, pipeline: Pipeline | None) -> None:
        """Report in full. No transaction may be open."""
        status, versions = self.status, self._versions
        if pipeline is not None:
            faults = {str(versions.folder(n)): fault for n, fault in versions.faults.items()}
            if failure := pipeline.teacher_queries.failure:
                faults[str(self.config.file)] = failure
            status.warnings = _notices(pipeline.warnings | faults)
            if learner := pipeline.loaded_learner:
                status.fixed_settings = {"training.dim": learner.model.dim} if learner.model else {}
                pending = pipeline.pending
                is_training = pending.pending_epochs or pending.epochs or pending.text_catch_up
                status.catching_up = is_training or pending.snapshot
            with suppress(OSError, StoreError):
                reports.observe_store(status, pipeline.database)
            status.last_cycle = pipeline.last_cycle or status.last_cycle
        self.write()

    def note_rejections(self, rejections: dict[str, str]) -> bool:
        """Record the files that were set aside, and return whether they have changed."""
        if rejections == self._rejections:
            return False
        self._rejections, self.status.rejected = rejections, _notices(rejections)
        return True

    def write(self) -> None:
        status, config, versions = self.status, self.config, self._versions
        status.updated, self._written = time.time(), time.monotonic()
        hours, hour, total = status.disk.written_by_hour, reports.this_hour(), _bytes_written()
        hours[hour], self._bytes_noted = hours.get(hour, 0) + total - self._bytes_noted, total
        try:
            reports.observe_files(status, config, versions)
            reports.judge(status, config, [])
            reports.save_report(config, status)
            write_metrics(config.metrics_file, status)
            self._is_failing = False
        except (OSError, GloveStreamError) as error:
            if not self._is_failing:
                log.warning("cannot write the status or the metrics: %s", error)
            self._is_failing = True
        summary = f"version {status.version}, {status.vocabulary} words"
        details = [
            reports.describe_activity(status),
            summary,
            f"{status.pending_files} files pending",
        ]
        self.notifier.send(f"STATUS={'; '.join(details + status.problems)}")


def _bytes_written() -> int:
    """What this process has sent towards any disk. Linux counts it in blocks of 512 bytes."""
    return 512 * resource.getrusage(resource.RUSAGE_SELF).ru_oublock


def _notices(reasons: dict[str, str]) -> list[reports.Notice]:
    return [reports.Notice(*map(printable, each)) for each in sorted(reasons.items())]
