"""SIGTERM and Ctrl-C: stop at the next pulse, and in any case within five seconds."""

import os
import signal
import threading
import time

from glove_stream.errors import StopRequested

_GRACE_SECONDS = 4.0
_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class StopSwitch:
    def __init__(self) -> None:
        self.wake = threading.Event()
        """Set by anything that should end an idle wait."""
        self._is_set = False
        readable, writable = os.pipe()
        os.set_blocking(writable, False)
        # The pipe hears a signal even while the main thread is deep in a library call.
        signal.set_wakeup_fd(writable)
        for number in _SIGNALS:
            signal.signal(number, lambda *_: None)
        threading.Thread(target=self._wait, args=(readable,), daemon=True).start()

    def check(self) -> None:
        if self._is_set:
            raise StopRequested

    def _wait(self, readable: int) -> None:
        while os.read(readable, 1)[0] not in _SIGNALS:
            pass
        self._is_set = True
        self.wake.set()
        time.sleep(_GRACE_SECONDS)
        os._exit(0)  # safe: the state on disk survives a kill at any moment
