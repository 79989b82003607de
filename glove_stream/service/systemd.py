"""Notices to systemd, and log lines that suit its journal."""

import logging
import os
import socket
import sys
import time
from contextlib import suppress

from glove_stream.display import printable

_SYSLOG_LEVELS = {logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}


class Notifier:
    """Does nothing outside systemd."""

    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._ping_seconds = int(os.environ.get("WATCHDOG_USEC") or 0) / 1e6 / 4
        self._pinged = float("-inf")

    def send(self, notice: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.sendto(printable(notice).encode(), socket.MSG_DONTWAIT, self._address)

    def ping(self) -> None:
        """Called only as work advances, never from a timer: a stuck cycle must fall silent."""
        if self._ping_seconds and time.monotonic() - self._pinged >= self._ping_seconds:
            self._pinged = time.monotonic()
            self.send("WATCHDOG=1")


class _LineHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if "JOURNAL_STREAM" in os.environ and not sys.stderr.isatty():
            prefix = f"<{_SYSLOG_LEVELS.get(record.levelno, 6)}>"
        else:
            level = "" if record.levelno <= logging.INFO else f"{record.levelname.lower()}: "
            prefix = f"{time.strftime('%F %T')} {level}"
        with suppress(OSError):  # a full disk under the log must not stop the work
            print(prefix + printable(record.getMessage()), file=sys.stderr, flush=True)


def log_to_stderr() -> None:
    logger = logging.getLogger("glove_stream")
    logger.handlers = [_LineHandler()]
    logger.setLevel(logging.INFO)
