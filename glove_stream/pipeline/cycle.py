"""The stages joined up: count, train, publish. Its owner holds the state lock."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from threadpoolctl import ThreadpoolController

from glove_stream.config import Config
from glove_stream.counts.editor import CountsEditor
from glove_stream.counts.phrases.search import find_phrases
from glove_stream.machine.durable import remove_drafts
from glove_stream.machine.shuffle import Cluster
from glove_stream.machine.stopwatch import Stopwatch
from glove_stream.machine.tracking import Tracker
from glove_stream.machine.workers import Workers
from glove_stream.pipeline import purge
from glove_stream.pipeline.draft import Draft
from glove_stream.pipeline.learner import Learner, check_dim
from glove_stream.pipeline.opening import open_for_writing
from glove_stream.pipeline.precompiling import precompiling
from glove_stream.pipeline.pretrained import adopt_pretrained
from glove_stream.pipeline.publish import Publisher
from glove_stream.pipeline.reconcile import adopt_published_rows
from glove_stream.pipeline.steps import PendingWork, Step, StepOptions, next_step
from glove_stream.pipeline.summary import FROM_NOTHING, CycleSummary
from glove_stream.snapshots.reader import Snapshot
from glove_stream.snapshots.versions import Versions
from glove_stream.sources.change import Change
from glove_stream.sources.details import kept_for
from glove_stream.sources.files.intake import Intake
from glove_stream.sources.removal import expiry
from glove_stream.sources.removal.cleanup import drop_old_records
from glove_stream.sources.removal.deferred import resolve_deferred
from glove_stream.sources.update import Update, drop_unfinished
from glove_stream.storage.generations import stray_folders
from glove_stream.text_vectors.teaching.teacher_queries import TeacherQueries
from glove_stream.training.tiles import Effort

log = logging.getLogger(__name__)

_FEW_PENDING_CELLS = 1 << 18
_THREAD_POOLS = ThreadpoolController()
"""Made once, since it searches all loaded libraries. numpy is the one that matters."""
# A search for phrases reads all the text. Unless there is little, it waits until 1/16 of it is
# new, or for idle time, of which it takes at most 1/16.
_FEW_TOKENS = 1 << 20
_SEARCH_EVERY = 16


class Pipeline:
    """After END_PURGE, or any error but a refusal, close it and open another."""

    def __init__(
        self, config: Config, versions: Versions, tracker: Tracker, *, retrain: bool = False
    ) -> None:
        """With `retrain`, a new model is begun in place of the one on disk."""
        self.config, self.versions, self.tracker = config, versions, tracker
        self.last_cycle: CycleSummary | None = None
        self.update: Update | None = None
        """Documents from Python that are still to be read."""
        self.warnings: dict[str, str] = {}
        """The current warnings, by path."""
        self._summary, self._is_in_cycle = CycleSummary(), False
        self._next_search = 0.0
        self._watch, self._has_rested = Stopwatch(), False
        with ExitStack() as stack, self._watch.stage("load"):
            # Our own threads share the work out, repeatably.
            stack.enter_context(_THREAD_POOLS.limit(limits=1, user_api="blas"))
            workers = stack.enter_context(closing(Workers(config.training.threads, tracker.beat)))
            self.workers = workers
            remove_drafts(config.state_dir)
            self.database = stack.enter_context(open_for_writing(config, workers, tracker))
            self.counts = CountsEditor(self.database, workers, config.training.memory_mb, tracker)
            self.header, self._totals = self.counts.header, self.counts.totals
            self.teacher_queries = TeacherQueries(config, self.counts, tracker)
            self._draft = Draft(config, self.counts, versions, self.teacher_queries, tracker)
            self.publisher = Publisher(
                config, self.counts, versions, self._draft, tracker, self._watch
            )
            newest = self._meet_snapshots()
            if adopt_pretrained(config, self.counts, tracker, retrain=retrain):
                config.checkpoint_file.unlink(missing_ok=True)
                newest = None
            self.intake = Intake(config, self.database, self.header, workers, tracker)
            if not self._totals.tokens:
                expiry.begin(self.header.sources, config.counts.keep_days)
            self._needs_expiry = self._has_window
            if self.header.sources.unfinished_update:
                with self.change() as change:
                    drop_unfinished(change)
            if self.header.sources.details.kept_for != kept_for(config):
                with self.change() as change:
                    change.follow_settings(config)
            self._newest_at_start = None if retrain else newest
            self.loaded_learner: Learner | None = None
            if not retrain:
                check_dim(config, self.counts, newest)
            elif self._totals.has_vectors:
                self.learner.start_afresh()
            stack.enter_context(precompiling(self._draft.settings(), workers))
            self.close = stack.pop_all().close

    @property
    def learner(self) -> Learner:
        """The learner, made on first use, because its model takes a while to load."""
        if self.loaded_learner is None:
            with self._watch.stage("load"):
                self.loaded_learner = Learner(self.config, self.counts, self.tracker)
                self.loaded_learner.resume(self._newest_at_start)
            self._newest_at_start = None
        return self.loaded_learner

    @property
    def pending(self) -> PendingWork:
        totals, learner = self._totals, self.learner
        training, epochs = learner.is_behind or self._needs_rows, learner.needs_epochs
        is_whole = not training and not epochs
        is_tidying = self._needs_expiry or self.header.sources.has_deferred_work
        is_tidying = is_tidying or self.intake.has_deletions
        unsearched = totals.token_churn - totals.searched_churn
        pending_cells = learner.pending_epochs * totals.nonzeros
        is_behind = is_whole and self.publisher.is_behind(learner.model)
        lacks_word_vectors = self._draft.lacks_word_vectors(learner.model)
        return PendingWork(
            subtraction=totals.is_subtracting or (is_tidying and not self._is_reading),
            reading=self._is_reading,
            counting=totals.backlog is not None,
            is_counting_urgent=totals.backlog is not None and totals.backlog.is_closed,
            phrases=self.config.counts.phrases and bool(unsearched) and not self._needs_rows,
            are_phrases_urgent=totals.tokens <= max(_FEW_TOKENS, _SEARCH_EVERY * unsearched),
            may_search_when_idle=time.monotonic() >= self._next_search,
            training=training,
            epochs=epochs,
            pending_epochs=is_whole and bool(learner.pending_epochs),
            are_pending_epochs_cheap=pending_cells < _FEW_PENDING_CELLS,
            questions=self.teacher_queries.is_pending,
            cycle_end=self._is_in_cycle,
            snapshot=is_behind,
            documents=self.publisher.documents.is_behind,
            detaching=self.publisher.documents.must_detach,
            postprocessing=is_behind and lacks_word_vectors,
            text_vectors=is_behind and self._draft.lacks_text_vectors,
            labels=is_behind and self._draft.lacks_labels,
            text_catch_up=is_whole and self._draft.needs_text_catch_up(learner.model),
            checkpoint=learner.needs_checkpoint,
            is_checkpoint_overdue=learner.is_checkpoint_overdue,
            purge=self.header.publishing.purge,
        )

    def step(self, options: StepOptions, cluster: Cluster | None = None) -> Step | None:
        """Take the next step, if there is one, and say which."""
        match step := next_step(self.pending, options):
            case Step.SUBTRACT:
                with self.change():
                    self.tracker.report("subtracting")
            case Step.READ if self.update:
                with self.change() as change:
                    if self.update.go_on(change, self.tracker):
                        self.update = None
            case Step.READ:
                with self.change() as change:
                    change.batch.starts_backlog = cluster is not None
                    self._summary.files += self.intake.read(change, cluster or self.workers)
            case Step.COUNT:
                with self._timed("ingest", "update"):
                    self.counts.count_backlog(cluster)
            case Step.FIND_PHRASES:
                self._find_phrases()
            case Step.TRAIN if self._needs_rows:
                with self.change():
                    self.tracker.report("admitting words")
            case Step.TRAIN:
                with self._timed("train", "update"):
                    self._note(self.learner.update())
            case Step.EPOCH:
                with self._timed("train", "update" if self.learner.is_trained else FROM_NOTHING):
                    self._note(self.learner.run_epoch(self.publisher.place))
            case Step.CATCH_UP:
                with self._timed("train"):
                    self._note(self.learner.catch_up())
            case Step.ASK_TEACHER:
                with self._timed("teacher"):
                    self.teacher_queries.step()
            case Step.POSTPROCESS:
                with self._timed("postprocess"):
                    self._draft.postprocess(self.learner.model)
            case Step.CATCH_UP_TEXT:
                with self._timed("text_vectors"):
                    self._draft.catch_up_text(self.learner.model)
            case Step.LEARN_TEXT_VECTORS:
                with self._timed("text_vectors"):
                    self._draft.learn_text_vectors(self.learner.model)
            case Step.LEARN_LABELS:
                with self._timed("labels"):
                    self._draft.learn_labels(self.learner.model)
            case Step.PUBLISH:
                self._publish()
            case Step.DETACH:
                self.publisher.documents.detach_forgotten()
            case Step.CHECKPOINT:
                with self._timed("checkpoint"):
                    self.learner.save()
            case Step.BEGIN_PURGE:
                self.learner.model = None  # so that nothing saves it
                purge.begin(self.config, self.counts, self.versions)
                if self._totals.has_vectors:
                    self.learner.start_afresh()
            case Step.END_PURGE:
                self.learner.save()  # the store then lets go of the subtracted tokens
                purge.end(self.config, self.counts, self.versions, self.tracker)
        if step is None or not (self._is_in_cycle or options.is_final):
            self._watch.pause()
            self._has_rested = not self._is_in_cycle
        return step

    @contextmanager
    def change(self) -> Iterator[Change]:
        """Change the counts and the ledger in one transaction, as a part of this cycle."""
        tokens, limits = self._totals.tokens, self.config.counts
        with (
            self._timed("ingest", "update"),
            self.counts.editing(limits.min_count, limits.max_words) as (txn, batch),
        ):
            change = Change(txn, batch, self.header.sources, self.workers, self.config.input_dir)
            yield change
            self.intake.note_deletions(change)
            self._tidy(change)
            change.finish()
            self.intake.follow(change.ledger)
            if self._is_reading:
                batch.starts_backlog = True
                # Half of the rows are kept for the words that prove most frequent in the end.
                batch.limit_rows((limits.max_words + 1) // 2)
            elif not (batch.starts_backlog or self._totals.backlog):
                self.tracker.report("counting")
        self._summary.tokens += self._totals.tokens - tokens

    def warm_up(self) -> None:
        """Do now what would otherwise slow the next update."""
        if self.learner.model and self.learner.is_trained:
            self.learner.ready_seen_table()
            self._draft.warm_up(self.learner.model)

    @property
    def _needs_rows(self) -> bool:
        totals, limits = self._totals, self.config.counts
        is_lowered = totals.min_count is None or limits.min_count < totals.min_count
        has_room = not self._is_reading and not 0 < limits.max_words <= totals.rows
        return is_lowered or (totals.has_turned_away and has_room)

    @property
    def _is_reading(self) -> bool:
        return bool(self.intake.waiting or self.update)

    @property
    def _has_window(self) -> bool:
        state = self.header.sources
        return bool(self.config.counts.keep_days or state.keep_days or state.expiry_waiting)

    def _find_phrases(self) -> None:
        start, limits = time.monotonic(), self.config.counts
        with self._timed("ingest"):
            find_phrases(self.counts, limits.min_count, limits.max_words, self.tracker)
        self._next_search = start + _SEARCH_EVERY * (time.monotonic() - start)

    def _tidy(self, change: Change) -> None:
        """Follow up a change: subtract text that must go, and drop needless records."""
        state, published = change.state, self.header.publishing
        if not self._is_reading:
            resolve_deferred(change)
        # What a cycle's text would expire is judged as a whole, unless nothing is at stake.
        is_early = self._is_reading and bool(published.tokens or self.update)
        self._needs_expiry, was_waiting = self._has_window, state.expiry_waiting
        if self._needs_expiry and not (is_early or self._totals.is_subtracting):
            expiry.slide(change, self.config.counts.keep_days, published)
            self._needs_expiry = False
            if state.expiry_waiting and state.expiry_waiting != was_waiting:
                log.warning("%s", state.expiry_waiting)
        self._summary.expired_tokens += expiry.subtract(change)
        if not (self._is_reading or self._totals.is_subtracting):
            drop_old_records(change)
        change.details.journal.drop_up_to(self.publisher.documents.published_changes)

    def _meet_snapshots(self) -> Snapshot | None:
        """Reconcile the store with the snapshots. Returns the newest, if in the same space."""
        newest, publishing = self.publisher.check_files(), self.header.publishing
        self.versions.retire(self.config.snapshots)  # lowering `keep` must free a disk that is full
        for folder in stray_folders(self.config.state_dir):
            self._warn(str(folder), "it looks like a store but is not in use; delete it if spare")
        if newest and newest.space == publishing.space:
            if not adopt_published_rows(self.counts, newest):
                log.warning("the store's rows differ from the published ones; starting a new space")
                self.publisher.leave_space()
                self.counts.save_header()
        elif newest and newest.version > publishing.last_version:
            self._warn(
                str(self.versions.root),
                f"version {newest.version} came from another store. This one takes over latest, "
                "in its own space, and retention will remove the other's versions unless pinned",
            )
        return newest if newest and newest.space == publishing.space else None

    def _warn(self, path: str, reason: str) -> None:
        log.warning("%s: %s", path, reason)
        self.warnings[path] = reason

    def _publish(self) -> None:
        """Publish the model if it has changed, and log the cycle that this ends."""
        summary = self._summary
        if self.pending.snapshot:
            with self._timed("publish"):
                summary.version = self.publisher.publish(self.learner.model, summary.for_manifest())
        if summary.version or summary.tokens or summary.expired_tokens:
            summary.time, summary.seconds = time.time(), self._watch.seconds
            self.last_cycle = summary
            log.info("%s", summary.describe())
        self._summary, self._is_in_cycle = CycleSummary(), False
        self._watch.reset()

    def _note(self, effort: Effort) -> None:
        self._summary.note_training(effort.cells, effort.cost)

    @contextmanager
    def _timed(self, stage: str, kind: str | None = None) -> Iterator[None]:
        """Time some work. With a `kind` it belongs to a cycle, which is published at its end."""
        if kind and self._has_rested:  # what was done in idle time did not delay this cycle
            self._watch.reset()
            self._has_rested = False
        if kind and self._summary.kind != FROM_NOTHING:
            self._summary.kind = kind
        with self._watch.stage(stage):
            yield
        self._is_in_cycle |= bool(kind)
