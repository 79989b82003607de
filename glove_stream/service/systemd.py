"""Notices to systemd, and log lines that suit its journal."""

import logging
import os
import socket
import sys
import time
from contextlib import suppress

from glove_stream.display import printable

_SYSLOG_LEVELS = {logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}
_PING_SECONDS = 30.0
_START_USEC = 600_000_000


class Notifier:
    """Does nothing outside systemd."""

    def __init__(self, is_service: bool = True) -> None:
        """In another program's process, the socket is that program's."""
        address = os.environ.get("NOTIFY_SOCKET", "") if is_service else ""
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._ping_seconds = min(
            _PING_SECONDS, float(os.environ.get("WATCHDOG_USEC") or "inf") / 4e6
        )
        self._pinged = float("-inf")
        self._is_ready = self._has_told_ready = False

    def send(self, notice: str) -> bool:
        """Send a notice. Returns False if it was dropped, as when systemd's queue is full."""
        try:
            if self._address:
                with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                    channel.sendto(printable(notice).encode(), socket.MSG_DONTWAIT, self._address)
        except OSError:
            return False
        return True

    def announce_ready(self) -> None:
        self._is_ready = True
        self.ping()

    def ping(self) -> None:
        """Feed the watchdog. Call it only as work advances, so that a stuck cycle falls silent."""
        if self._is_ready and not self._has_told_ready:
            self._has_told_ready = self.send("READY=1")
        if time.monotonic() - self._pinged >= self._ping_seconds:
            notice = "WATCHDOG=1" if self._is_ready else f"EXTEND_TIMEOUT_USEC={_START_USEC}"
            if self.send(notice):
                self._pinged = time.monotonic()


class _LineHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if _is_stderr_the_journal():
            prefix = f"<{_SYSLOG_LEVELS.get(record.levelno, 6)}>"
        else:
            level = "" if record.levelno <= logging.INFO else f"{record.levelname.lower()}: "
            prefix = f"{time.strftime('%F %T')} {level}"
        with suppress(OSError):  # a full disk under the log must not stop the work
            print(prefix + printable(record.getMessage()), file=sys.stderr, flush=True)


def print_failure(line: str) -> None:
    """Print an error with its level, since the journal files a line without one as information."""
    prefix = f"<{_SYSLOG_LEVELS[logging.ERROR]}>" if _is_stderr_the_journal() else ""
    print(prefix + printable(line), file=sys.stderr)


def _is_stderr_the_journal() -> bool:
    """Whether stderr is the journal. JOURNAL_STREAM alone does not tell, as children inherit it."""
    with suppress(OSError, ValueError):
        status = os.fstat(sys.stderr.fileno())
        return os.environ.get("JOURNAL_STREAM") == f"{status.st_dev}:{status.st_ino}"
    return False


def log_to_stderr() -> None:
    logger = logging.getLogger("glove_stream")
    logger.handlers = [_LineHandler()]
    logger.setLevel(logging.INFO)
