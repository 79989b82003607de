"""The writer at work: it takes steps, reports on them, and answers commands in between."""

import logging
import time
import weakref
from functools import partial
from pathlib import Path

from glove_stream.config import Config
from glove_stream.display import printable
from glove_stream.errors import RefusedError, describe
from glove_stream.machine.workers import Pulse
from glove_stream.pipeline.commands import Command, ReleaseCommand
from glove_stream.pipeline.steps import FINAL, Occasion, Step
from glove_stream.pipeline.writer import Begun, Writer
from glove_stream.service.reporter import Reporter
from glove_stream.service.requests import Answer, Mailbox
from glove_stream.snapshots.versions import Versions

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.1
_WORTH_A_REPORT_SECONDS = 1.0
_ALWAYS_REPORTED = (Step.PUBLISH, Step.CATCH_UP, Step.CHECKPOINT)


class Desk:
    """Its owner holds the state lock, and closes it."""

    def __init__(
        self, config: Config, releases: Versions, pulse: Pulse, *, is_service: bool
    ) -> None:
        # A cycle of references would keep the newest snapshot's files open long after `close`.
        self.writer = Writer(config, releases, partial(Desk._beat, weakref.proxy(self)))
        self.reporter = Reporter(self.writer, is_service)
        self._pulse = pulse
        self._mailbox = Mailbox(config)
        self._begun: dict[Path, tuple[Command, Begun]] = {}
        self._looked = 0.0

    def close(self) -> None:
        status = self.reporter.status
        status.running, status.activity, status.progress = False, "stopped", None
        try:
            self.reporter.observe()
        finally:
            self.writer.close()

    def perform(self, command: Command) -> str:
        """Carry out our own process's command, and leave nothing for later."""
        if isinstance(command, ReleaseCommand):
            return self.writer.release(command)
        begun = self.writer.begin(command)
        if begun.needs_steps:
            self.finish()
        return begun.answer()

    def finish(self) -> None:
        while self.step(FINAL):
            pass

    def step(self, occasion: Occasion) -> bool:
        """Take the next step, and say whether there was one."""
        started = time.monotonic()
        try:
            self.take_requests()
            if self._begun:
                may_train = all(begun.needs_training for _, begun in self._begun.values())
                occasion = Occasion(is_awaited=True, may_train=may_train)
            step = self.writer.pipeline.step(occasion)
        except Exception as error:
            for request, (command, _) in list(self._begun.items()):
                self._answer(request, command, Answer(False, describe(error)))
            raise
        if step is Step.READ:
            self.reporter.note_rejections(self.writer.pipeline.intake.rejections)
        is_long = time.monotonic() - started > _WORTH_A_REPORT_SECONDS
        if step in _ALWAYS_REPORTED or (step in (Step.READ, Step.SUBTRACT) and is_long):
            self.reporter.observe()
        if step is None and occasion.is_awaited:
            for request, (command, begun) in list(self._begun.items()):
                if begun.needs_training == occasion.may_train:
                    self._answer(request, command, Answer(True, begun.answer()))
            return True
        return step is not None

    def take_requests(self, *, is_mid_step: bool = False) -> None:
        self._looked = time.monotonic()
        for request, command in self._mailbox.waiting():
            if request in self._begun or (is_mid_step and not isinstance(command, ReleaseCommand)):
                continue
            try:
                if isinstance(command, ReleaseCommand):
                    self._answer(request, command, Answer(True, self.writer.release(command)))
                elif (begun := self.writer.begin(command)).needs_steps:
                    self._begun[request] = command, begun
                else:
                    self._answer(request, command, Answer(True, begun.answer()))
            except Exception as error:
                self._answer(request, command, Answer(False, describe(error)))
                if not isinstance(command, ReleaseCommand) and not isinstance(error, RefusedError):
                    raise

    def _answer(self, request: Path, command: Command, answer: Answer) -> None:
        self._begun.pop(request, None)
        # The answer may spell a forgotten word, so it stays out of the log.
        outcome = "done" if answer.succeeded else "refused or failed"
        log.info("%s: %s", type(command).__name__.lower(), outcome)
        self.reporter.write()
        answer.text = "\n".join(map(printable, answer.text.split("\n")))
        self._mailbox.answer(request, answer)

    def _beat(self, stage: str, done: float) -> None:
        self._pulse(stage, done)
        self.reporter.beat(stage, done)
        if time.monotonic() - self._looked > _LOOK_SECONDS:
            self.take_requests(is_mid_step=True)
