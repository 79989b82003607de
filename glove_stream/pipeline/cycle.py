"""The stages joined up: count, train, publish. Its owner holds the state lock."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from threadpoolctl import threadpool_limits

from glove_stream.config import Config
from glove_stream.counts.batch import Batch
from glove_stream.counts.editor import CountsEditor
from glove_stream.machine.durable import remove_drafts
from glove_stream.machine.workers import Pulse, Workers
from glove_stream.pipeline.learner import Learner, check_dim
from glove_stream.pipeline.opening import open_for_writing
from glove_stream.pipeline.publish import Publisher
from glove_stream.pipeline.reconcile import adopt_published_rows
from glove_stream.pipeline.starting import adopt_pretrained
from glove_stream.pipeline.steps import Occasion, Owed, Step, next_step
from glove_stream.pipeline.summary import CycleSummary
from glove_stream.snapshots.reader import Snapshot
from glove_stream.snapshots.versions import Versions
from glove_stream.sources.expiry import slide
from glove_stream.sources.forgetting import discard, subtract_leaving
from glove_stream.sources.intake import Intake
from glove_stream.sources.ledger import Ledger
from glove_stream.sources.update import Update
from glove_stream.storage.generations import stray_folders
from glove_stream.storage.header import new_space
from glove_stream.training.model import Model
from glove_stream.training.tiles import Effort

log = logging.getLogger(__name__)

_PETTY_DEBT_CELLS = 1 << 18
# A search for phrases reads all the text. Unless that is petty, it waits until 1/16 of the text is
# new, or for idle time, of which it takes at most 1/16.
_PETTY_TOKENS = 1 << 20
_SEARCH_EVERY = 16


class Pipeline:
    """After any error but a refusal, close it and open another."""

    def __init__(
        self, config: Config, releases: Versions, pulse: Pulse | None, *, retrain: bool = False
    ) -> None:
        """With `retrain`, a new model is begun in place of the one on disk."""
        self.config, self.releases = config, releases
        self.last_cycle: CycleSummary | None = None
        self.update: Update | None = None
        """Documents from Python that are still to be read."""
        self.warnings: dict[str, str] = {}
        """By the path that each is about."""
        self._summary, self._is_in_cycle = CycleSummary(), False
        self._next_search = 0.0
        self._published: tuple[str, str, float | None] | None = None
        with ExitStack() as stack:
            # Our own threads share the work out, repeatably.
            stack.enter_context(threadpool_limits(1, "blas"))
            self.workers = stack.enter_context(closing(Workers(config.training.threads, pulse)))
            remove_drafts(config.state_dir)
            self.database = stack.enter_context(open_for_writing(config, self.workers))
            self.counts = CountsEditor(self.database, self.workers, config.training.memory_mb)
            self.header = self.counts.header
            newest = self._meet_snapshots()
            if adopt_pretrained(config, self.counts, retrain=retrain):
                config.checkpoint_file.unlink(missing_ok=True)
                newest = None
            self.intake = Intake(config, self.database, self.header, self.workers)
            stack.enter_context(closing(self.intake))
            if not self.header.tokens:
                self.header.expiry.keep_days = config.counts.keep_days
            self._owes_slide = self._has_window
            self._drop_unfinished_update()
            self._publisher = Publisher(config, self.counts, releases)
            self._newest_at_start = None if retrain else newest
            self.loaded_learner: Learner | None = None
            if not retrain:
                check_dim(config, self.counts, newest)
            elif self.header.has_vectors:
                self.learner.start_afresh()
            self.close = stack.pop_all().close

    @property
    def learner(self) -> Learner:
        """Its model takes a while to load, which a start need not wait for."""
        if self.loaded_learner is None:
            self.loaded_learner = Learner(self.config, self.counts)
            self.loaded_learner.resume(self._newest_at_start)
            self._newest_at_start = None
        return self.loaded_learner

    @property
    def owed(self) -> Owed:
        header, learner = self.header, self.learner
        training, epochs = learner.is_behind or self._owes_rows, learner.owes_epochs
        is_whole = learner.is_founded and not training and not epochs
        is_tidying = self._owes_slide or self.intake.sweep.is_due
        unsearched = header.token_churn - header.searched_churn
        return Owed(
            subtraction=self._is_subtracting or (is_tidying and not self._is_reading),
            reading=self._is_reading,
            phrases=self.config.counts.phrases and bool(unsearched) and not self._owes_rows,
            are_phrases_pressing=header.tokens <= max(_PETTY_TOKENS, _SEARCH_EVERY * unsearched),
            may_search_when_idle=time.monotonic() >= self._next_search,
            training=training,
            epochs=epochs,
            debt=is_whole and bool(learner.debt),
            is_debt_petty=learner.debt * header.nonzeros < _PETTY_DEBT_CELLS,
            cycle_end=self._is_in_cycle,
            snapshot=is_whole and self._published != self._to_publish,
            checkpoint=learner.owes_checkpoint,
            is_checkpoint_overdue=learner.is_checkpoint_overdue,
        )

    def step(self, occasion: Occasion) -> Step | None:
        """Take the next step, if there is one, and say which it was."""
        match step := next_step(self.owed, occasion):
            case Step.SUBTRACT:
                with self.batch():
                    self.workers.report("subtracting")
            case Step.READ if self.update:
                with self.batch() as batch:
                    if self.update.go_on(batch, Ledger(batch.txn, self.header)):
                        self.update = None
            case Step.READ:
                with self.batch() as batch:
                    self._summary.files += self.intake.read(batch)
            case Step.FIND_PHRASES:
                self._find_phrases()
            case Step.TRAIN if self._owes_rows:
                with self.batch():
                    self.workers.report("admitting words")
            case Step.TRAIN:
                with self._timed("train", "update"):
                    self._note(self.learner.update())
            case Step.EPOCH:
                kind = "update" if self.learner.is_founded else "from nothing"
                with self._timed("train", kind):
                    self._note(self.learner.run_epoch(self._place))
            case Step.CATCH_UP:
                with self._timed("train"):
                    self._note(self.learner.catch_up())
            case Step.PUBLISH:
                self._publish()
            case Step.CHECKPOINT:
                self.learner.save()
        return step

    @contextmanager
    def batch(self) -> Iterator[Batch]:
        """Change the counts, as a part of this cycle."""
        tokens, most = self.header.tokens, self.config.counts.max_words
        with self._timed("ingest", "update"), self.counts.batch(self._min_count, most) as batch:
            yield batch
            subtract_leaving(batch)
            self._expire(batch)
            if self._is_reading:  # half is kept for the words that prove most frequent in the end
                batch.books.most_rows = (most + 1) // 2
            self.workers.report("counting", self.intake.share_done)
        self._summary.tokens += self.header.tokens - tokens

    def leave_space(self) -> None:
        self.header.space, self.header.last_version = new_space(), self.releases.last_version

    def check_files(self) -> Snapshot | None:
        """Owe again whatever has been lost from disk. Returns the newest sound snapshot."""
        newest = self.releases.recover()
        self._published = None
        if newest:
            spelling = newest.manifest["settings"]["training"].get("spelling", 0.0)
            self._published = newest.space, newest.manifest["revision"], spelling
        return newest

    def warm_up(self) -> None:
        """Do now what would otherwise slow the next update."""
        if self.learner.model and self.learner.is_founded:
            self.learner.ready_seen_table()
            self._publisher.maker.warm_up(self.learner.model)

    @property
    def _to_publish(self) -> tuple[str, str, float | None]:
        return self.header.space, self.learner.revision, self._publisher.maker.settings.spelling

    @property
    def _min_count(self) -> int:
        return self.config.counts.min_count

    @property
    def _owes_rows(self) -> bool:
        header, most = self.header, self.config.counts.max_words
        is_lowered = header.min_count is None or self._min_count < header.min_count
        has_room = not self._is_reading and not 0 < most <= header.rows
        return is_lowered or (header.has_turned_away and has_room)

    @property
    def _is_reading(self) -> bool:
        return bool(self.intake.queue or self.update)

    @property
    def _is_subtracting(self) -> bool:
        return bool(self.header.leaving or self.header.expiry.is_under_way)

    @property
    def _has_window(self) -> bool:
        expiry = self.header.expiry
        return bool(self.config.counts.keep_days or expiry.keep_days or expiry.waiting)

    def _find_phrases(self) -> None:
        start = time.monotonic()
        with self._timed("ingest"):
            self.counts.find_phrases(self._min_count, self.config.counts.max_words)
        self._next_search = start + _SEARCH_EVERY * (time.monotonic() - start)

    def _expire(self, batch: Batch) -> None:
        header, keep_days, intake = self.header, self.config.counts.keep_days, self.intake
        expiry, was_waiting = header.expiry, header.expiry.waiting
        # What a cycle's text would expire is judged as a whole, unless nothing is at stake.
        is_early = self._is_reading and bool(expiry.published_tokens or self.update)
        self._owes_slide = self._has_window
        if self._owes_slide and not (is_early or header.leaving):
            slide(batch, keep_days)
            self._owes_slide = False
            if expiry.waiting and expiry.waiting != was_waiting:
                log.warning("%s", expiry.waiting)
        self._summary.expired_tokens += batch.expire()
        if intake.sweep.is_due and not self._is_reading:
            intake.sweep.carry_out(batch, Ledger(batch.txn, header), intake.held_sources)

    def _meet_snapshots(self) -> Snapshot | None:
        """Returns the newest one, if it is in the store's space."""
        newest, header = self.check_files(), self.header
        self.releases.retire(self.config.snapshots)  # lowering `keep` must free a disk that is full
        for folder in stray_folders(self.config.state_dir):
            self._warn(str(folder), "it looks like a store but is not in use; delete it if spare")
        if newest and newest.space == header.space:
            adopt_published_rows(self.counts, newest)
        elif newest and newest.version > header.last_version:
            self._warn(
                str(self.releases.root),
                f"version {newest.version} came from another store. This one takes over latest, "
                "in its own space, and retention will remove the other's versions unless pinned",
            )
        return newest if newest and newest.space == header.space else None

    def _drop_unfinished_update(self) -> None:
        """Its documents went with the process that had them, so it cannot be carried on."""
        if self.header.unfinished_update:
            with self.batch() as batch:
                ledger = Ledger(batch.txn, self.header)
                if source := ledger.source(self.header.unfinished_update):
                    discard(source, batch, ledger)
                self.header.unfinished_update = None

    def _warn(self, path: str, reason: str) -> None:
        log.warning("%s: %s", path, reason)
        self.warnings[path] = reason

    def _place(self, model: Model) -> None:
        newest = self.releases.open_newest()
        if newest and newest.space == self.header.space and newest.vectors.shape[1] != model.dim:
            self.leave_space()
            self.counts.save_header()
            model.progress.space = self.header.space
        if not self.header.start:  # which fixes the space by itself
            self._publisher.align(model)

    def _publish(self) -> None:
        """Publish the model if it has changed, and log the cycle that this ends."""
        summary, model = self._summary, self.learner.model
        if model and self.owed.snapshot:
            training = summary.for_manifest()
            with self._timed("publish"):
                summary.version = self._publisher.publish(model, training)
            self._published = self._to_publish
        if summary.version or summary.tokens or summary.expired_tokens:
            summary.time = time.time()
            self.last_cycle = summary
            log.info("%s", summary.describe())
        self._summary, self._is_in_cycle = CycleSummary(), False

    def _note(self, effort: Effort) -> None:
        self._summary.note_training(effort.cells, effort.cost)

    @contextmanager
    def _timed(self, stage: str, kind: str | None = None) -> Iterator[None]:
        """Work with a `kind` is part of a cycle, which is published as soon as it ends."""
        summary, start = self._summary, time.perf_counter()
        if kind and summary.kind != "from nothing":
            summary.kind = kind
        yield
        spent = summary.seconds.get(stage, 0) + time.perf_counter() - start
        summary.seconds[stage] = round(spent, 4)
        self._is_in_cycle |= bool(kind)
