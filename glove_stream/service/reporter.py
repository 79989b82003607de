"""Keeping the status file, the metrics and systemd informed while we hold the state lock."""

import logging
import time
from contextlib import suppress

import lmdb

from glove_stream.config import Config
from glove_stream.display import printable
from glove_stream.errors import GloveStreamError
from glove_stream.pipeline.cycle import Pipeline
from glove_stream.service import status as reports
from glove_stream.service.metrics import write_metrics
from glove_stream.service.systemd import Notifier

log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 15


class Reporter:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.status = reports.load_report(config)
        self.notifier = Notifier()
        self._written = float("-inf")
        self._is_failing = False
        self._rejections: dict[str, str] | None = None

    def beat(self, activity: str) -> None:
        """Cheap enough to call between any two steps of work."""
        self.notifier.ping()
        is_news = (activity == "idle") != (self.status.activity == "idle")
        self.status.activity = activity
        if is_news or time.monotonic() - self._written > _HEARTBEAT_SECONDS:
            self.write()

    def observe(self, pipeline: Pipeline | None) -> None:
        """Report in full. No transaction may be open."""
        status = self.status
        if pipeline is not None:
            with suppress(lmdb.Error):
                reports.observe_store(status, pipeline.database)
            status.last_cycle = pipeline.last_cycle or status.last_cycle
            status.catching_up = bool(pipeline.debt) or pipeline.owes_snapshot
        self.write()

    def note_rejections(self, rejections: dict[str, str]) -> bool:
        """Say whether they have changed."""
        if rejections == self._rejections:
            return False
        self._rejections = rejections
        self.status.rejected = [
            reports.Notice(printable(name), printable(reason))
            for name, reason in sorted(rejections.items())
        ]
        return True

    def write(self) -> None:
        status, self._written = self.status, time.monotonic()
        status.updated = time.time()
        try:
            reports.observe_files(status, self._config)
            reports.judge(status, self._config)
            reports.save_report(self._config, status)
            write_metrics(self._config.metrics_file, status)
            self._is_failing = False
        except (OSError, GloveStreamError) as error:
            if not self._is_failing:
                log.warning("cannot write the status or the metrics: %s", error)
            self._is_failing = True
        summary = f"version {status.version}, {status.vocabulary} words"
        details = [status.activity, summary, f"{status.pending_files} files pending"]
        self.notifier.send(f"STATUS={'; '.join(details + status.problems)}")
