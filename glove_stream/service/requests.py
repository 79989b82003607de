"""How a command reaches the process that holds the state: a file in, an answer file out.

The caller keeps its request locked, so one whose caller has died is known, and dropped.
"""

import fcntl
import logging
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from glove_stream.config import Config
from glove_stream.errors import GloveStreamError
from glove_stream.machine.durable import replacing
from glove_stream.pipeline.commands.messages import Command
from glove_stream.service.lock import is_locked

log = logging.getLogger(__name__)

_UNCLAIMED_SECONDS = 3600
_READABLE = 0o644
"""The mode of a request. Its two sides may be root and the service; the folder keeps others out."""


class Answer(msgspec.Struct):
    succeeded: bool
    text: str


_SHORT_ANSWERS = {
    ".done": Answer(True, "the command succeeded, but there is no disk space for its answer"),
    ".failed": Answer(False, "the command failed, and there is no disk space for its answer"),
}
"""Answers that are given by renaming the request, which works on a full disk."""
_ANSWER_SUFFIXES = ".answer", *_SHORT_ANSWERS


class Request:
    """The caller's side."""

    def __init__(self, config: Config, command: Command) -> None:
        self._path = _folder(config) / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.request"
        self._command = command
        self._lock: int | None = None

    def post(self) -> None:
        """Post the request, unless it is waiting or answered, or there is no mailbox yet."""
        if any(self._path.with_suffix(each).exists() for each in (".request", *_ANSWER_SUFFIXES)):
            return
        self.close()
        with suppress(FileNotFoundError), replacing(self._path, sync=False, mode=_READABLE) as file:
            self._lock = os.dup(file.fileno())
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            file.write(msgspec.json.encode(self._command))

    def collect(self) -> str | None:
        for path in map(self._path.with_suffix, _ANSWER_SUFFIXES):
            if path.exists():
                short = _SHORT_ANSWERS.get(path.suffix)
                answer = short or msgspec.json.decode(path.read_bytes(), type=Answer)
                path.unlink()
                if not answer.succeeded:
                    raise GloveStreamError(answer.text)
                return answer.text
        return None

    def close(self) -> None:
        if self._lock is not None:
            self._path.unlink(missing_ok=True)
            os.close(self._lock)
            self._lock = None


class Mailbox:
    """The writer's side."""

    def __init__(self, config: Config) -> None:
        self._folder = _folder(config)

    def waiting(self) -> Iterator[tuple[Path, Command]]:
        """The unanswered requests. They stay on disk, so that they outlive a restart."""
        paths = []
        with suppress(OSError):  # on a full disk, commands wait and counting goes on
            self._folder.mkdir(mode=0o700, exist_ok=True)
            paths = sorted(self._folder.iterdir())
        for path in paths:
            with suppress(FileNotFoundError):  # withdrawn or collected meanwhile
                if path.suffix == ".request" and is_locked(path):
                    try:
                        command = msgspec.json.decode(path.read_bytes(), type=Command)
                    except ValueError as error:
                        self._write(path, Answer(False, f"restart the daemon; it says: {error}"))
                    else:
                        yield path, command
                elif path.suffix == ".request" or _is_old(path):
                    path.unlink()

    def answer(self, request: Path, command: Command, answer: Answer) -> None:
        # The answer may spell a forgotten word, so it stays out of the log.
        outcome = "done" if answer.succeeded else "refused or failed"
        log.info("%s: %s", type(command).__name__.lower(), outcome)
        self._write(request, answer)

    def _write(self, request: Path, answer: Answer) -> None:
        """Write an answer, unless its caller has gone: it may spell a purged word."""
        if is_locked(request):
            try:
                with replacing(request.with_suffix(".answer"), sync=False, mode=_READABLE) as file:
                    file.write(msgspec.json.encode(answer))
            except OSError:
                with suppress(OSError):
                    request.rename(request.with_suffix(".done" if answer.succeeded else ".failed"))
        request.unlink(missing_ok=True)


def _folder(config: Config) -> Path:
    return config.state_dir / "requests"


def _is_old(path: Path) -> bool:
    return time.time() - path.stat().st_mtime > _UNCLAIMED_SECONDS
