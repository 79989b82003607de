"""The one writer of a state folder: it takes steps, reports on them, and answers commands."""

import time
from pathlib import Path

from msgspec.structs import replace

from glove_stream.config import Config, with_value
from glove_stream.errors import RefusedError, describe
from glove_stream.machine.shuffle import Cluster
from glove_stream.machine.tracking import OnProgress, Tracker
from glove_stream.pipeline.commands import messages, upkeep
from glove_stream.pipeline.commands.messages import Command, ReleaseCommand
from glove_stream.pipeline.commands.upkeep import StartedCommand
from glove_stream.pipeline.cycle import Pipeline
from glove_stream.pipeline.opening import rescue
from glove_stream.pipeline.steps import FINAL, Step, StepOptions
from glove_stream.service.releases import ReleaseThread
from glove_stream.service.reporter import Reporter
from glove_stream.service.requests import Answer, Mailbox
from glove_stream.snapshots.versions import Versions
from glove_stream.storage import generations
from glove_stream.text_vectors.teaching.teacher import load_teacher

_WORTH_A_REPORT_SECONDS = 1.0
_ALWAYS_REPORTED = (Step.PUBLISH, Step.CATCH_UP, Step.CHECKPOINT)


class Writer:
    """Its owner holds the state lock and must close it. The pipeline is opened on first use."""

    def __init__(self, config: Config, on_progress: OnProgress, *, is_service: bool) -> None:
        self.config, self.versions = config, Versions(config.snapshots_dir)
        self.reporter = Reporter(config, self.versions, is_service)
        self.opened: Pipeline | None = None
        self._on_progress, self._mailbox = on_progress, Mailbox(config)
        self._unread: list[str] = []
        self._started: dict[Path, tuple[Command, StartedCommand]] = {}
        self._releases = ReleaseThread(self._mailbox, self.versions)

    @property
    def pipeline(self) -> Pipeline:
        return self.opened or self.open(self.config)

    def close(self) -> None:
        self._releases.close()
        self.reporter.status.note_stop()
        try:
            self.report()
        finally:
            self.close_pipeline()

    def close_pipeline(self) -> None:
        """Save the model if that can be done. The next use starts from what is on disk."""
        if pipeline := self.opened:
            self.opened, self._unread = None, pipeline.intake.unread
            try:
                rescue(pipeline.database, self.config.state_dir)
                if pipeline.loaded_learner:
                    pipeline.loaded_learner.save_at_exit()
            finally:
                pipeline.close()

    def configure(self, config: Config) -> None:
        self.close_pipeline()
        self.config = self.reporter.config = config

    def report(self) -> None:
        self.reporter.observe(self.opened)

    def repair_files(self) -> None:
        """Remake what has been removed or damaged while we run, or start again from the disk."""
        if pipeline := self.opened:
            database, state_dir = pipeline.database, self.config.state_dir
            if not database.is_as_opened() or generations.recover(state_dir) != database.folder:
                self.close_pipeline()
            else:
                pipeline.publisher.check_files()
                pipeline.learner.check_file()

    def perform(self, command: Command) -> str:
        """Carry out our own process's command, and leave nothing for later."""
        if (begun := self._begin(command)).needs_steps:
            self.finish()
        return begun.answer()

    def finish(self) -> None:
        while self.step(FINAL):
            pass

    def step(self, options: StepOptions, cluster: Cluster | None = None) -> bool:
        """Take the next step, and say whether there was one."""
        started = time.monotonic()
        try:
            self.take_requests()
            if self._started:
                may_train = all(begun.needs_training for _, begun in self._started.values())
                options = StepOptions(is_awaited=True, may_train=may_train)
            step = self.pipeline.step(options, cluster)
        except Exception as error:
            for request, (command, _) in list(self._started.items()):
                self._answer(request, command, Answer(False, describe(error)))
            raise
        if step is Step.END_PURGE:
            self.close_pipeline()
        if step is Step.READ:
            self.reporter.note_rejections(self.pipeline.intake.rejections)
        is_long = time.monotonic() - started > _WORTH_A_REPORT_SECONDS
        if step in _ALWAYS_REPORTED or (step in (Step.READ, Step.COUNT, Step.SUBTRACT) and is_long):
            self.report()
        if step is None and options.is_awaited:
            for request, (command, begun) in list(self._started.items()):
                if begun.needs_training == options.may_train:
                    self._answer(request, command, Answer(True, begun.answer()))
            return True
        return step is not None

    def take_requests(self) -> None:
        """Start the commands that change the store. It is called only between two steps."""
        if self._releases.has_answered.is_set():
            self._releases.has_answered.clear()
            self.reporter.write()
        for request, command in self._mailbox.waiting():
            if request in self._started or isinstance(command, ReleaseCommand):
                continue
            try:
                if (begun := self._begin(command)).needs_steps:
                    self._started[request] = command, begun
                else:
                    self._answer(request, command, Answer(True, begun.answer()))
            except Exception as error:
                self._answer(request, command, Answer(False, describe(error)))
                if not isinstance(error, RefusedError):
                    raise

    def open(self, config: Config, *, retrain: bool = False) -> Pipeline:
        """Open the pipeline. Files that were waiting or set aside stay so."""
        self.close_pipeline()
        self.opened = Pipeline(config, self.versions, Tracker(self._beat), retrain=retrain)
        self.opened.intake.enqueue(self._unread)
        self.config = self.reporter.config = config
        return self.opened

    def _begin(self, command: Command) -> StartedCommand:
        match command:
            case messages.Forget():
                return upkeep.forget(self.pipeline, command)
            case messages.Purge():
                return upkeep.purge(self.pipeline, command)
            case messages.Retrain(training):
                newest = self.versions.open_newest()
                config = replace(self.config, training=training)
                if training.teacher:
                    load_teacher(config)  # so that it is refused before the model is given up
                pipeline = self.open(config, retrain=True)
                pipeline.teacher_queries.start()
                return upkeep.retrain(pipeline, command, newest.space if newest else None)
            case messages.Expire(keep_days, is_confirmed):
                if is_confirmed and keep_days != self.config.counts.keep_days:
                    self.open(with_value(self.config, "counts.keep_days", keep_days))
                return upkeep.expire(self.pipeline, command)
            case messages.Compact():
                begun = upkeep.compact(self.pipeline)
                self.close_pipeline()
                return begun
            case _:
                answer = upkeep.release(self.versions, command)
                return StartedCommand(lambda: answer, needs_steps=False)

    def _answer(self, request: Path, command: Command, answer: Answer) -> None:
        self._started.pop(request, None)
        self.reporter.write()
        self._mailbox.answer(request, command, answer)

    def _beat(self, stage: str, done: float) -> None:
        self._on_progress(stage, done)
        self.reporter.beat(stage, done)
