"""The one writer of a state folder: it opens the pipeline when needed and carries out commands."""

import os
from contextlib import suppress

import msgspec

from glove_stream.config import Config
from glove_stream.counts.batch import Batch
from glove_stream.counts.database import new_generation
from glove_stream.display import byte_size
from glove_stream.errors import GloveStreamError
from glove_stream.machine.workers import Pulse
from glove_stream.pipeline import forgetting
from glove_stream.pipeline.commands import Command, Compact, Forget, Pin, Resume, Retrain, Rollback
from glove_stream.pipeline.cycle import Pipeline
from glove_stream.snapshots.releases import Releases

_SHARDS_PER_TRANSACTION = 16


class Writer:
    def __init__(self, config: Config, pulse: Pulse | None = None) -> None:
        self.config = config
        self.opened: Pipeline | None = None
        self._pulse = pulse

    @property
    def pipeline(self) -> Pipeline:
        if self.opened is None:
            self.opened = Pipeline(self.config, self._pulse)
        return self.opened

    def close(self) -> None:
        """Drop everything in memory. The next use starts from what is on disk."""
        if self.opened is not None:
            self.opened.close()
            self.opened = None

    def save_if_possible(self) -> None:
        """Before a close, spare the next start from repeating finished training."""
        if self.opened is not None:
            with suppress(OSError):
                self.opened.save_checkpoint(is_last_act=True)

    def perform(self, command: Command) -> str:
        """Doing a command twice, as after a crash, does no harm."""
        releases = self.opened.releases if self.opened else Releases(self.config.snapshots_dir)
        match command:
            case Forget():
                return self._forget(command)
            case Retrain():
                return self._retrain(command)
            case Compact():
                return self._compact()
            case Rollback(version):
                releases.rollback(version)
                return f'latest is version {version} until "glove-stream resume"'
            case Resume():
                releases.resume()
                return f"releases are on; latest is version {releases.latest}"
            case Pin(version, pinned):
                releases.set_pinned(version, pinned)
                return f"version {version} is {'pinned' if pinned else 'no longer pinned'}"

    def _forget(self, command: Forget) -> str:
        pipeline = self.pipeline
        with Batch(pipeline.store, self.config.counts.min_count) as batch:
            names = [os.fsdecode(name) for name in command.names]
            sources = forgetting.find_sources(batch.ledger, names, command.ids)
            words = [forgetting.spelling_of(self.config, batch, word) for word in command.words]
            act = forgetting.readmit_source if command.undo else forgetting.forget_source
            lines = [act(batch, source) for source in sources]
            for word in words:
                if command.undo:
                    pipeline.store.vocabulary.unblock(batch.txn, word)
                    lines.append(f"{word} counts again in new text")
                else:
                    batch.forget_word(word)
                    lines.append(f"forgot the word {word} and blocked it")
        pipeline.intake.reload()
        pipeline.cycle([], catch_up=True)
        if pipeline.releases.control.hold:
            lines.append('latest is held and does not show this until "glove-stream resume"')
        return "\n".join(lines)

    def _retrain(self, command: Retrain) -> str:
        self.save_if_possible()
        self.close()
        config = msgspec.structs.replace(self.config, training=command.training)
        self.opened = pipeline = Pipeline(config, self._pulse, retrain=True)
        if not pipeline.owes_training:
            raise GloveStreamError('no word has a row yet; add text and run "glove-stream run"')
        space = pipeline.store.header.space
        pipeline.cycle([], catch_up=True)
        self.config = config
        where = "the same space" if space == pipeline.store.header.space else "a new space"
        held = f"; {hold.reason}" if (hold := pipeline.releases.control.hold) else ""
        return f"retrained: version {pipeline.releases.last_version}, in {where}{held}"

    def _compact(self) -> str:
        pipeline = self.pipeline
        pipeline.save_checkpoint()
        database, store = pipeline.database, pipeline.store
        before = database.file_bytes()
        for table in (store.frequencies, store.mirrors, store.pairs):
            with database.reading() as txn:
                shards = list(table.heights(txn).items())
            for first in range(0, len(shards), _SHARDS_PER_TRANSACTION):
                pipeline.workers.report("compacting", first / len(shards))
                with database.writing() as txn:
                    table.fold_fully(txn, dict(shards[first : first + _SHARDS_PER_TRANSACTION]))
        with new_generation(self.config.state_dir) as folder:
            database.copy_to(folder)
        self.close()
        after = self.pipeline.database.file_bytes()
        return f"the store went from {byte_size(before)} to {byte_size(after)}"
