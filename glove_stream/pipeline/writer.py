"""The one writer of a state folder: it opens the pipeline when needed and carries out commands."""

import logging
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from glove_stream.config import Config, with_value
from glove_stream.counts.batch import Batch
from glove_stream.display import byte_size
from glove_stream.errors import RefusedError, StoreError, describe
from glove_stream.machine.durable import make_public_folder
from glove_stream.machine.workers import Pulse
from glove_stream.pipeline import commands
from glove_stream.pipeline.cycle import Pipeline
from glove_stream.snapshots.versions import Versions
from glove_stream.sources import expiry, forgetting
from glove_stream.sources.ledger import Ledger
from glove_stream.storage import generations
from glove_stream.storage.database import DATA_FILE, Database
from glove_stream.text.dates import iso_day

log = logging.getLogger(__name__)


class Begun(NamedTuple):
    """A command whose answer is ready once the pipeline has no step left to take for it."""

    answer: Callable[[], str]
    needs_steps: bool = True
    needs_training: bool = True


class Writer:
    def __init__(self, config: Config, releases: Versions, pulse: Pulse) -> None:
        self.config, self.releases = config, releases
        self.opened: Pipeline | None = None
        self._pulse = pulse
        self._unread: list[str] = []

    @property
    def pipeline(self) -> Pipeline:
        return self.opened or self.reopen(self.config)

    def close(self) -> None:
        """Save the model if that can be done. The next use starts from what is on disk."""
        if pipeline := self.opened:
            self.opened, self._unread = None, pipeline.intake.unread
            try:
                self._rescue(pipeline.database)
                if pipeline.loaded_learner:
                    pipeline.loaded_learner.save_in_haste()
            finally:
                pipeline.close()

    def reopen(self, config: Config, *, retrain: bool = False) -> Pipeline:
        """The files that were waiting or set aside stay in line."""
        self.close()
        self.opened = Pipeline(config, self.releases, self._pulse, retrain=retrain)
        self.opened.intake.enqueue(self._unread)
        self.config = config
        return self.opened

    def keep_house(self) -> None:
        """Remake what has been removed or damaged while we run, or start again from the disk."""
        if (pipeline := self.opened) is None:
            return
        database = pipeline.database
        if (
            not database.is_as_opened()
            or generations.recover(self.config.state_dir) != database.folder
        ):
            self.close()
        else:
            pipeline.check_files()
            pipeline.learner.check_file()

    def release(self, command: commands.ReleaseCommand) -> str:
        """These touch only the snapshots, so they can be carried out in the middle of any step."""
        match command:
            case commands.Rollback(version):
                self.releases.rollback(version)
                return f'latest is version {version} until "glove-stream resume"'
            case commands.Resume():
                self.releases.resume()
                return f"releases are on; latest is version {self.releases.latest}"
            case commands.Pin(version, pinned):
                self.releases.set_pinned(version, pinned)
                return f"version {version} is {'pinned' if pinned else 'no longer pinned'}"

    def begin(self, command: commands.StoreCommand) -> Begun:
        """Between two steps. Doing a command twice, as after a crash, does no harm."""
        match command:
            case commands.Forget():
                return self._forget(command)
            case commands.Retrain():
                return self._retrain(command)
            case commands.Expire():
                return self._expire(command)
            case commands.Compact():
                return self._compact()

    def _rescue(self, database: Database) -> None:
        """A store that was removed while we had it open can still be copied."""
        state_dir = self.config.state_dir
        if database.path.exists() or generations.leads_to_a_store(state_dir):
            return
        log.warning("%s has been removed; writing it again from the open file", database.path)
        try:
            make_public_folder(state_dir)
            with generations.new_generation(state_dir) as folder:
                database.copy_to(folder)
        except (OSError, StoreError) as error:
            log.error("that failed: %s", describe(error))

    def _forget(self, command: commands.Forget) -> Begun:
        pipeline = self.pipeline
        with pipeline.batch() as batch:
            ledger = Ledger(batch.txn, pipeline.header)
            sources = forgetting.find_sources(ledger, command.names, command.ids, command.undo)
            words = [self._spelling(batch, word) for word in command.words]
            if command.undo:
                lines = forgetting.readmit(sources, batch, ledger)
                for word in words:
                    batch.store.vocabulary.unblock(batch.txn, word)
                    lines.append(f"{word} counts again in new text")
            else:
                lines = forgetting.forget(sources, command.names, batch, ledger)
                for word in words:
                    batch.purge_word(word)
                    lines.append(f"forgot the word {word} and blocked it")
        pipeline.intake.reload()
        # Training from nothing that is under way already may go on for hours.
        is_quick = pipeline.learner.is_founded
        return Begun(lambda: "\n".join(lines + self._unshown()), needs_training=is_quick)

    def _unshown(self) -> list[str]:
        """Why `latest` does not show a change, if it does not."""
        owed = self.pipeline.owed
        if self.releases.latest is None:
            return []
        if self.releases.control.hold:
            return ['latest is held and does not show this until "glove-stream resume"']
        if not self.pipeline.header.has_vectors:
            return ["no pairs are left, so nothing is published and latest does not show this"]
        return ["latest will show this once training has ended"] * (owed.epochs or owed.training)

    def _spelling(self, batch: Batch, typed: str) -> str:
        """The word as the store spells it."""
        vocabulary = batch.store.vocabulary

        def is_known(word: str) -> bool:
            return vocabulary.id_of(batch.txn, word) is not None or vocabulary.is_blocked(word)

        return batch.store.header.tokenizer.spell(typed, is_known)

    def _retrain(self, command: commands.Retrain) -> Begun:
        newest = self.releases.open_newest()
        self.reopen(msgspec.structs.replace(self.config, training=command.training), retrain=True)
        if not self.pipeline.header.has_vectors and not self.pipeline.owed.training:
            raise RefusedError(
                'there are no pairs to train on; add text and run "glove-stream run"'
            )
        space = newest.space if newest else self.pipeline.header.space
        if command.new_space:
            with self.pipeline.batch() as batch:
                batch.books.drop_retired_rows()
                self.pipeline.leave_space()
            self.pipeline.learner.start_afresh()

        def answer() -> str:
            where = "the same space" if space == self.pipeline.header.space else "a new space"
            held = f"; {hold.reason}" if (hold := self.releases.control.hold) else ""
            return f"retrained: version {self.releases.last_version}, in {where}{held}"

        return Begun(answer)

    def _expire(self, command: commands.Expire) -> Begun:
        keep_days = command.keep_days
        if command.is_confirmed and keep_days != self.config.counts.keep_days:
            self.reopen(with_value(self.config, "counts.keep_days", keep_days))
        with self.pipeline.batch() as batch:
            day = expiry.first_day_for(batch, keep_days)
            tokens = batch.tokens_before(day)
            if command.is_confirmed:
                expiry.slide(batch, keep_days, is_confirmed=True)
        if not tokens:
            return Begun(lambda: "no text is older than counts.keep_days allows", False)
        text = f"{tokens:,} tokens from before {iso_day(day)}"
        if not command.is_confirmed:
            return Begun(lambda: f"{text} would expire; add --yes to let them go", False)
        is_quick = self.pipeline.learner.is_founded
        return Begun(lambda: "\n".join([f"{text} have expired", *self._unshown()]), True, is_quick)

    def _compact(self) -> Begun:
        pipeline = self.pipeline
        if pipeline.learner.owes_checkpoint:
            pipeline.learner.save()  # lets the store drop what it keeps for a crash
        self.releases.retire(self.config.snapshots)
        before = pipeline.database.file_bytes()
        pipeline.counts.fold_fully()
        with generations.new_generation(self.config.state_dir) as folder:
            pipeline.database.copy_to(folder)
        after = (folder / DATA_FILE).stat().st_size
        self.close()
        answer = f"the store went from {byte_size(before)} to {byte_size(after)}"
        return Begun(lambda: answer, needs_steps=False)
