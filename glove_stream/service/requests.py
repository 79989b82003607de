"""How a command reaches a running daemon: a durable file in, an answer file out."""

import logging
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

log = logging.getLogger(__name__)

_UNCLAIMED_SECONDS = 3600


class Answer(msgspec.Struct):
    succeeded: bool
    text: str


class Mailbox:
    def __init__(self, config: Config) -> None:
        self._folder = config.state_dir / "requests"

    def create(self) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)

    def post(self, command: Command) -> Path | None:
        """None until a daemon has made the mailbox."""
        if not self._folder.is_dir():
            return None
        request = self._folder / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.request"
        with replacing(request, public=True) as file:
            file.write(msgspec.json.encode(command))
        return request

    def collect(self, request: Path) -> str | None:
        path = request.with_suffix(".answer")
        if not path.exists():
            return None
        answer = msgspec.json.decode(path.read_bytes(), type=Answer)
        path.unlink()
        if not answer.succeeded:
            raise GloveStreamError(answer.text)
        return answer.text

    def waiting(self) -> Iterator[tuple[Path, Command]]:
        for path in sorted(self._folder.iterdir()):
            with suppress(FileNotFoundError):  # withdrawn or collected meanwhile
                if path.suffix == ".request":
                    try:
                        command = msgspec.json.decode(path.read_bytes(), type=Command)
                    except ValueError as error:
                        self.answer(path, Answer(False, f"restart the daemon; it says: {error}"))
                    else:
                        yield path, command
                elif time.time() - path.stat().st_mtime > _UNCLAIMED_SECONDS:
                    path.unlink()

    def answer(self, request: Path, answer: Answer) -> None:
        try:
            with replacing(request.with_suffix(".answer"), public=True) as file:
                file.write(msgspec.json.encode(answer))
        finally:
            request.unlink(missing_ok=True)
