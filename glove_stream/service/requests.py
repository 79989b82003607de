"""How a command reaches the process that holds the state: a file in, an answer file out.

The caller keeps its request locked, so one whose caller has died is known, and dropped.
"""

import fcntl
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
from glove_stream.pipeline.commands import Command
from glove_stream.service.lock import is_locked

_UNCLAIMED_SECONDS = 3600


class Answer(msgspec.Struct):
    succeeded: bool
    text: str


class Request:
    """The caller's side."""

    def __init__(self, config: Config, command: Command) -> None:
        self._path = _folder(config) / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.request"
        self._command = command
        self._lock: int | None = None

    def post(self) -> None:
        """Does nothing if it is waiting or answered, or until the writer has made the mailbox."""
        if self._path.exists() or _answer_to(self._path).exists():
            return
        self.close()
        with suppress(FileNotFoundError), replacing(self._path, sync=False, public=True) as file:
            self._lock = os.dup(file.fileno())
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            file.write(msgspec.json.encode(self._command))

    def collect(self) -> str | None:
        path = _answer_to(self._path)
        if not path.exists():
            return None
        answer = msgspec.json.decode(path.read_bytes(), type=Answer)
        path.unlink()
        if not answer.succeeded:
            raise GloveStreamError(answer.text)
        return answer.text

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
        """A request stays here until it is answered, so that it outlives a restart."""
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
                        self.answer(path, Answer(False, f"restart the daemon; it says: {error}"))
                    else:
                        yield path, command
                elif path.suffix == ".request" or _is_old(path):
                    path.unlink()

    def answer(self, request: Path, answer: Answer) -> None:
        """It may spell a purged word, so it is not left for a caller that has gone."""
        if is_locked(request):
            with suppress(OSError), replacing(_answer_to(request), sync=False, public=True) as file:
                file.write(msgspec.json.encode(answer))
        request.unlink(missing_ok=True)


def _folder(config: Config) -> Path:
    return config.state_dir / "requests"


def _answer_to(request: Path) -> Path:
    return request.with_suffix(".answer")


def _is_old(path: Path) -> bool:
    return time.time() - path.stat().st_mtime > _UNCLAIMED_SECONDS
