"""One cycle: ingest, train, publish. Its owner holds the state lock."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from glove_stream.config import Config
from glove_stream.counts.database import Database, new_space
from glove_stream.counts.store import CountStore
from glove_stream.errors import GloveStreamError
from glove_stream.machine.durable import remove_drafts
from glove_stream.machine.workers import Pulse, Workers
from glove_stream.pipeline.intake import Intake
from glove_stream.pipeline.publish import Publisher
from glove_stream.pipeline.reconcile import adopt_published_rows
from glove_stream.pipeline.summary import CycleSummary
from glove_stream.snapshots.reader import word_vectors
from glove_stream.snapshots.releases import Releases
from glove_stream.training import checkpoint
from glove_stream.training.model import Means, Model
from glove_stream.training.tiles import Effort
from glove_stream.training.trainer import Trainer

log = logging.getLogger(__name__)

_CHECKPOINT_SECONDS = 300
_PETTY_DEBT_CELLS = 1 << 18


class Pipeline:
    """After any error from a method, close it and open another."""

    def __init__(
        self, config: Config, pulse: Pulse | None = None, *, retrain: bool = False
    ) -> None:
        """With `retrain`, the model on disk is left unread."""
        self.config = config
        self.last_cycle: CycleSummary | None = None
        self.releases = Releases(config.snapshots_dir)
        self.workers = Workers(config.training.threads, pulse)
        self.database = Database.for_writing(config)
        try:
            self._open(retrain)
        except BaseException:
            self.close()
            raise

    def _open(self, retrain: bool) -> None:
        config = self.config
        threadpool_limits(1, "blas")  # our own threads share the work out, repeatably
        remove_drafts(config.state_dir)
        self.releases.recover()
        self.releases.retire(config.snapshots)  # lowering `keep` must free a disk that is full
        with self.database.reading() as txn:
            self.store = CountStore(self.database, txn, self.workers, config.training.memory_mb)
        adopt_published_rows(self.store, self.releases.open_newest())
        self.intake = Intake(config, self.store)
        if len(self.store.vocabulary.due_for_rows(config.counts.min_count)):
            self.intake.take([])  # min_count was lowered
        self._publisher = Publisher(config, self.store, self.releases)
        self._trainer = Trainer(self.store, config.training, config.state_dir)
        self._summary, self._effort = CycleSummary(), Effort()
        self._model = None if retrain else self._resume()
        self._is_training = False
        self._saved_revision = self._revision
        self._saved_at = time.monotonic()
        newest = self.releases.open_newest()
        self._published_revision = newest.manifest["revision"] if newest else ""

    def close(self) -> None:
        self.workers.close()
        self.database.close()

    @property
    def owes_training(self) -> bool:
        vocabulary, model = self.store.vocabulary, self._model
        if model is None:
            return bool(len(vocabulary.row_words))
        is_behind = model.progress.batch != self.store.header.batch
        return is_behind or model.progress.rows != len(vocabulary.row_words)

    @property
    def debt(self) -> float:
        """The whole-store epochs that idle time still has to pay."""
        return self._model.progress.debt if self._model else 0.0

    @property
    def owes_snapshot(self) -> bool:
        return self._model is not None and self._revision != self._published_revision

    @property
    def owes_checkpoint(self) -> bool:
        return self._revision != self._saved_revision and not self._is_training

    def warm_up(self) -> None:
        """Do now what would otherwise slow the first update."""
        if self._model is not None:
            with suppress(OSError), self.database.reading() as txn:
                self._trainer.ready_seen_table(txn)

    def cycle(self, names: list[str], *, catch_up: bool) -> None:
        """With `catch_up`, the debt is paid and the checkpoint written here and now."""
        header = self.store.header
        tokens_before, is_first = header.tokens, self._model is None
        self._summary = CycleSummary(kind="update", files=len(names))
        self._effort = Effort()
        with self._timed("ingest"):
            self.intake.take(names)
        self._summary.tokens = header.tokens - tokens_before
        if self.owes_training:
            self._train()
        while self.debt and (catch_up or self.debt * header.nonzeros < _PETTY_DEBT_CELLS):
            self.catch_up()
        self.publish()
        if catch_up or is_first or time.monotonic() - self._saved_at > _CHECKPOINT_SECONDS:
            self.save_checkpoint()

    def catch_up(self) -> None:
        assert self._model is not None
        with self._training():
            self._effort = self._effort.plus(self._trainer.catch_up(self._model))

    def publish(self) -> None:
        """Publish the model if it has changed, and log the cycle that this ends."""
        summary, effort = self._summary, self._effort
        summary.cells_trained, summary.cost = effort.cells, effort.cost if effort.cells else None
        if self._model is not None and self.owes_snapshot:
            training: dict[str, Any] = {
                "kind": summary.kind,
                "cells": summary.cells_trained,
                "cost": summary.cost,
                "seconds": dict(summary.seconds),
            }
            with self._timed("publish"):
                summary.version = self._publisher.publish(self._model, training)
            self._published_revision = self._revision
        if summary.version or summary.tokens:
            summary.time = time.time()
            self.last_cycle = summary
            log.info("%s", summary.describe())
        self._summary, self._effort = CycleSummary(), Effort()

    def save_checkpoint(self, *, is_last_act: bool = False) -> None:
        """As a last act it leaves the store alone, which a stop may have caught mid-batch."""
        if self._model is None or not self.owes_checkpoint:
            return
        path = self.config.state_dir / checkpoint.CHECKPOINT_FILE
        beat = (lambda: None) if is_last_act else lambda: self.workers.report("checkpointing")
        checkpoint.save(self._model, path, beat)
        self._saved_revision, self._saved_at = self._revision, time.monotonic()
        if not is_last_act:
            self.store.header.checkpointed_rows = self._model.progress.rows
            self._save_header()

    @property
    def _revision(self) -> str:
        return self._model.progress.revision if self._model else ""

    def _train(self) -> None:
        with self._training():
            # A model whose text is mostly forgotten would take longer to mend than to replace.
            if self._model and 2 * self.store.header.tokens >= self._model.progress.tokens:
                self._effort = self._trainer.update(self._model)
                return
            self._summary.kind = "from nothing"
            header, newest = self.store.header, self.releases.open_newest()
            model, self._effort = self._trainer.from_nothing(header.space)
            if newest and newest.space == header.space and newest.vectors.shape[1] != model.dim:
                model.progress.space = header.space = new_space()
                self._save_header()
            self._publisher.align(model)
            self._model = model

    def _resume(self) -> Model | None:
        """The checkpoint, if it is whole and belongs to this store."""
        path, header = self.config.state_dir / checkpoint.CHECKPOINT_FILE, self.store.header
        newest = self.releases.open_newest()
        if newest is not None and newest.space != header.space:
            newest = None
        model = None
        try:
            model = checkpoint.load(path)
            checkpoint.check_fits(model, header, len(self.store.vocabulary.row_words))
        except FileNotFoundError:
            pass
        except checkpoint.DamagedCheckpointError as error:
            log.warning("%s; rebuilding the model from the counts", error)
            model = None

        dim = model.dim if model else newest.vectors.shape[1] if newest else None
        if dim not in (None, self.config.training.dim):
            raise GloveStreamError(
                f"{self.config.file}: training.dim is {self.config.training.dim} but the model "
                f'has {dim}; run "glove-stream retrain", or set it back'
            )
        if model and newest and model.rows < len(newest.vectors):
            # These rows were published after the checkpoint, so they carry on from there.
            rows = np.arange(model.rows, len(newest.vectors))
            model.grow(len(newest.vectors), self.config.training.seed)
            contexts = newest.context_vectors[rows]
            sums = word_vectors(newest, rows) + contexts
            model.overwrite(rows, Means(sums, contexts, newest.biases[rows]))
        return model

    def _save_header(self) -> None:
        with self.database.writing() as txn:
            self.database.put_header(txn, self.store.header)

    @contextmanager
    def _training(self) -> Iterator[None]:
        """A model whose training was cut short has not been checked, and is never saved."""
        self._is_training = True
        with self._timed("train"):
            yield
        self._is_training = False

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        seconds, start = self._summary.seconds, time.perf_counter()
        yield
        seconds[stage] = round(seconds.get(stage, 0) + time.perf_counter() - start, 4)
