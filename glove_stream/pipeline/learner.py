"""The model's life cycle: loading it, tracking its pending training, and saving it."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np

from glove_stream.config import Config, check_fixed
from glove_stream.counts.editor import CountsEditor
from glove_stream.counts.view import CountsView, Position
from glove_stream.errors import DivergedError
from glove_stream.machine.durable import stamp_of
from glove_stream.machine.memory import release_freed_memory
from glove_stream.machine.tracking import Tracker
from glove_stream.machine.workers import Mapper
from glove_stream.snapshots.mapped import has_model_parts, summed_vectors
from glove_stream.snapshots.reader import Snapshot
from glove_stream.training import checkpoint
from glove_stream.training.model import Means, Model
from glove_stream.training.tiles import Effort
from glove_stream.training.trainer import Trainer

log = logging.getLogger(__name__)

# A checkpoint is twice a snapshot, and a crash costs only the training since the last one.
_LEAST_UNSAVED_SECONDS = 10.0
_TRAINING_PER_SAVING = 20
_FLOATS_SAVED_A_SECOND = 1e8  # at best; no save may have been timed at the present size
_MOST_UNSAVED_STEPS = 100
_FEW_TOKENS = 1 << 16


class Learner:
    def __init__(self, config: Config, counts: CountsEditor, tracker: Tracker) -> None:
        self._config, self._counts, self._tracker = config, counts, tracker
        self._workers = counts.store.workers
        self._trainer = Trainer(config.training, self._workers, tracker, config.seen_file)
        self.model = self._load()
        self._saving_seconds = 0.0
        self._saved_stamp: object = None
        self._note_saved()

    @property
    def is_trained(self) -> bool:
        return self.model is not None and not self.model.progress.is_initial

    @property
    def needs_epochs(self) -> bool:
        if self.model is None or not self._counts.totals.has_vectors:
            return False
        return self.model.progress.is_initial or bool(self.model.progress.epochs_due)

    @property
    def is_behind(self) -> bool:
        if self.model is None or not self._counts.totals.has_vectors:
            return self.model is not None or self._counts.totals.has_vectors
        seen, counted = self.model.progress.position, self._counts.position
        return (seen.batch, seen.rows) != (counted.batch, counted.rows)

    @property
    def pending_epochs(self) -> float:
        """The whole-store epochs that idle time still has to run."""
        return self.model.progress.pending_epochs if self.model else 0.0

    @property
    def _revision(self) -> str:
        """The model's revision. With no model it follows the counts, so `save` trims the log."""
        if self.model is None:
            return str(self._counts.totals.batch)
        progress = self.model.progress
        return f"{progress.revision} {progress.spelled_revision} {progress.text} {progress.labels}"

    @property
    def needs_checkpoint(self) -> bool:
        return self._revision != self._saved_revision

    @property
    def is_checkpoint_overdue(self) -> bool:
        floats = self.model.rows * Model.row_floats(self.model.dim) if self.model else 0
        saving = max(self._saving_seconds, floats / _FLOATS_SAVED_A_SECOND)
        seconds = max(_LEAST_UNSAVED_SECONDS, _TRAINING_PER_SAVING * saving)

        # The store keeps subtracted text until a checkpoint has been trained on it.
        subtracted = self._seen.removed_since(self._saved_seen)
        return (
            self._unsaved_seconds >= seconds
            or self._unsaved_steps >= _MOST_UNSAVED_STEPS
            # Else a restart would go back to an earlier `text_space`.
            or self._text_lineage != self._saved_text_lineage
            or subtracted > max(_FEW_TOKENS, self._seen.tokens // 2)
        )

    def resume(self, newest: Snapshot | None) -> None:
        """`newest` is the last snapshot in the store's space, if there is one."""
        model = self.model
        if model and self.is_trained and newest and model.rows < len(newest.vectors):
            # These rows were published after the checkpoint, so they carry on from there.
            rows = model.rows + np.flatnonzero(newest.norms[model.rows :])
            model.grow(len(newest.vectors), self._config.training.seed)
            sums = summed_vectors(newest, rows)
            if has_model_parts(newest):
                means = Means(sums, newest.context_vectors[rows], newest.biases[rows])
            else:
                means = Means.from_sums(sums)
            model.overwrite(rows, means)

    def ready_seen_table(self) -> None:
        with suppress(OSError), self._counts.view() as counts:
            self._trainer.ready_seen_table(counts, self._seen)

    def start_afresh(self) -> None:
        release_freed_memory()  # what counting has left would add to the peak
        with self._counts.view() as counts:
            self.model = self._trainer.new_model(counts, self._counts.header.publishing.space)

    def update(self) -> Effort:
        totals = self._counts.totals
        if not totals.has_vectors:
            self.model = None  # all that it had learned from is gone
        # A model whose text is mostly forgotten would take longer to mend than to replace.
        elif self.model is None or 2 * totals.tokens < self.model.progress.position.tokens:
            self.start_afresh()
        else:
            self._unsaved_steps += 1
            with self._training() as (model, counts):
                return self._trainer.update(model, counts)
        return Effort()

    def run_epoch(self, place: Callable[[Model], None]) -> Effort:
        """`place` puts a model that has just been trained from nothing into its space."""
        with self._training() as (model, counts):
            effort, was_last = self._trainer.run_epoch(model, counts)
        if was_last:
            if model.progress.is_initial:
                place(model)
                self._unsaved_steps = _MOST_UNSAVED_STEPS
            model.progress.end_epochs()
        return effort

    def catch_up(self) -> Effort:
        with self._training() as (model, counts):
            return self._trainer.catch_up(model, counts)

    def check_file(self) -> None:
        """If the checkpoint file has been changed or removed, make a new one due at once."""
        if self.model and stamp_of(self._config.checkpoint_file) != self._saved_stamp:
            self._saved_revision, self._unsaved_steps = "lost", _MOST_UNSAVED_STEPS

    def save(self) -> None:
        self._write(lambda: self._tracker.report("checkpointing"), self._workers.map_ahead)
        self._counts.note_checkpoint(self._seen)

    def save_at_exit(self) -> None:
        """Save after a stop or a failure, which may have interrupted a batch."""
        if self.model and self.needs_checkpoint and self.model.has_sane_parameters():
            with suppress(OSError):
                self._write(lambda: None, map)

    @property
    def _text_lineage(self) -> str | None:
        text = self.model.progress.text if self.model else None
        return text.lineage if text else None

    @property
    def _seen(self) -> Position:
        return self.model.progress.position if self.model else self._counts.position

    def _write(self, beat: Callable[[], None], mapper: Mapper) -> None:
        start = time.monotonic()
        if self.model is None:
            self._config.checkpoint_file.unlink(missing_ok=True)
            self._config.seen_file.unlink(missing_ok=True)
        elif self.needs_epochs and not self.model.has_sane_parameters():
            raise DivergedError("its parameters ran away")
        else:
            checkpoint.save(self.model, self._config.checkpoint_file, beat, mapper)
            self._trainer.seen.save()
        self._saving_seconds = time.monotonic() - start
        self._note_saved()

    def _note_saved(self) -> None:
        self._saved_revision, self._saved_seen = self._revision, self._seen
        self._saved_stamp = stamp_of(self._config.checkpoint_file)
        self._saved_text_lineage = self._text_lineage
        self._unsaved_seconds, self._unsaved_steps = 0.0, 0

    def _load(self) -> Model | None:
        """The checkpoint, if it is whole and belongs to this store."""
        try:
            _fitting_head(self._config, self._counts)
            return checkpoint.load(self._config.checkpoint_file, self._workers.map_ahead)
        except FileNotFoundError:
            return None
        except checkpoint.DamagedCheckpointError as error:
            log.warning("%s; rebuilding the model from the counts", error)
            return None

    @contextmanager
    def _training(self) -> Iterator[tuple[Model, CountsView]]:
        assert self.model is not None
        start = time.monotonic()
        try:
            with self._counts.view() as counts:
                yield self.model, counts
        except DivergedError:
            self.model = None  # so that nothing saves it
            raise
        self._unsaved_seconds += time.monotonic() - start


def check_dim(config: Config, counts: CountsEditor, newest: Snapshot | None) -> None:
    """Refuse a `training.dim` that is not the model's, without loading the model."""
    dim = newest.vectors.shape[1] if newest else config.training.dim
    with suppress(FileNotFoundError, checkpoint.DamagedCheckpointError):
        dim = _fitting_head(config, counts).dim
    check_fixed({"training.dim": dim}, config)


def _fitting_head(config: Config, counts: CountsEditor) -> checkpoint.Head:
    head = checkpoint.peek(config.checkpoint_file)
    checkpoint.check_fits(head, counts.header.publishing.space, counts.position)
    return head
