"""SIGTERM and Ctrl-C stop us at the next pulse, and within five seconds. SIGHUP reloads."""

import os
import signal
import threading
import time

from glove_stream.errors import StopRequested

_GRACE_SECONDS = 4.0
_STOPS = (signal.SIGTERM, signal.SIGINT)
_IGNORED = (signal.SIGUSR1, signal.SIGUSR2)  # as log rotation often sends


class Signals:
    def __init__(self) -> None:
        self.wake = threading.Event()
        """Set by anything that should end an idle wait."""
        self.reload = threading.Event()
        self._is_stopping = False
        readable, writable = os.pipe()
        os.set_blocking(writable, False)
        # The pipe hears a signal even while the main thread is deep in a library call.
        signal.set_wakeup_fd(writable)
        for number in (*_STOPS, *_IGNORED, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        threading.Thread(target=self._listen, args=(readable,), daemon=True).start()

    def check_stop(self) -> None:
        if self._is_stopping:
            raise StopRequested

    def _listen(self, readable: int) -> None:
        while (number := os.read(readable, 1)[0]) not in _STOPS:
            if number == signal.SIGHUP:
                self.reload.set()
                self.wake.set()
        self._is_stopping = True
        self.wake.set()
        time.sleep(_GRACE_SECONDS)
        os._exit(0)  # safe: the state on disk survives a kill at any moment
