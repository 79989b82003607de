"""SIGTERM and Ctrl-C stop us at the next report of progress. SIGHUP reloads."""

import logging
import os
import signal
import threading
import time

from glove_stream.errors import StopRequested

log = logging.getLogger(__name__)

_STEP_SECONDS = 4.0
_SAVING_SECONDS = 280.0  # within the unit's TimeoutStopSec
_STOPS = (signal.SIGTERM, signal.SIGINT)
_IGNORED = (signal.SIGUSR1, signal.SIGUSR2)  # as log rotation often sends


class Signals:
    def __init__(self) -> None:
        self.wake = threading.Event()
        """Set by anything that should end an idle wait."""
        self.reload = threading.Event()
        self._is_stopping = self._is_saving = False
        readable, writable = os.pipe()
        os.set_blocking(writable, False)
        # The pipe hears a signal even while the main thread is deep in a library call.
        signal.set_wakeup_fd(writable)
        for number in (*_STOPS, *_IGNORED, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        threading.Thread(target=self._listen, args=(readable,), daemon=True).start()

    def check_stop(self) -> None:
        if self._is_stopping:
            self._is_saving = True
            raise StopRequested

    def _listen(self, readable: int) -> None:
        while (number := os.read(readable, 1)[0]) not in _STOPS:
            if number == signal.SIGHUP:
                self.reload.set()
                self.wake.set()
        self._is_stopping = True
        self.wake.set()
        time.sleep(_STEP_SECONDS)
        if self._is_saving:
            log.info("still saving the model")
            time.sleep(_SAVING_SECONDS)
        log.warning(
            "stopped before the model was saved; no text is lost, and the next run repeats the "
            "training since the last checkpoint"
        )
        os._exit(0)  # safe: the state on disk survives a kill at any moment
