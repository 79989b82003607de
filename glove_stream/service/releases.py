"""Answering `rollback`, `resume`, `pin` and `unpin` on a thread of their own.

They touch only the snapshots, and must not wait for hours of counting or training.
"""

import logging
import threading
from contextlib import suppress

from glove_stream.errors import describe
from glove_stream.pipeline.commands import upkeep
from glove_stream.pipeline.commands.messages import ReleaseCommand
from glove_stream.service.requests import Answer, Mailbox
from glove_stream.snapshots.versions import Versions

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1


class ReleaseThread:
    def __init__(self, mailbox: Mailbox, versions: Versions) -> None:
        self._mailbox, self._versions, self._stop = mailbox, versions, threading.Event()
        self.has_answered = threading.Event()
        """The writer clears it when it has reported the change."""
        self._thread = threading.Thread(target=self._serve, name="releases", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def _serve(self) -> None:
        while not self._stop.wait(_POLL_SECONDS):
            with suppress(OSError):  # the request stays, and is tried again
                for request, command in self._mailbox.waiting():
                    if isinstance(command, ReleaseCommand):
                        self._mailbox.answer(request, command, self._carry_out(command))
                        self.has_answered.set()

    def _carry_out(self, command: ReleaseCommand) -> Answer:
        try:
            return Answer(True, upkeep.release(self._versions, command))
        except Exception as error:
            return Answer(False, describe(error))
