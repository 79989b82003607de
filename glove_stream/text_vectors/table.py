"""The table's life cycle: when it is learned anew, and which results stay comparable.

Updates alone fall behind a table that is learned at once. So it is learned anew whenever the text
has changed by a fixed share, which costs the same for each token.
"""

from collections.abc import Callable, Iterable

import numpy as np
from msgspec.structs import replace

from glove_stream.config import Training
from glove_stream.counts.editor import CountsEditor
from glove_stream.counts.view import Position
from glove_stream.machine.arrays import Floats
from glove_stream.machine.tracking import Tracker
from glove_stream.snapshots.encoding.subwords import SubwordTable
from glove_stream.snapshots.files import Contents, TextVectors
from glove_stream.snapshots.reader import Snapshot
from glove_stream.storage.answers import TeacherRecord
from glove_stream.storage.header import new_space
from glove_stream.text_vectors import drift, queries
from glove_stream.text_vectors.composition import SubwordCache
from glove_stream.text_vectors.state import TextState, blank_state, keep_state, load_state, ranks_in
from glove_stream.text_vectors.teaching import projection
from glove_stream.text_vectors.training_pass import TrainingPass
from glove_stream.training.model import Model, TextProgress

_CHANGED_SHARE = 0.5
"""The table is learned anew once this share of its text has been added, or taken out."""
_FEW_PAIRS = 100
_STEPS_A_SLICE = 4
# Axes from a few documents are fitted again once there are so many times more.
_ENOUGH_DOCUMENTS, _REFITTING_GROWTH = 1000, 4


class TextTable:
    """Its saved state is the model's `progress.text`, and some of the model's extra blocks."""

    def __init__(
        self,
        counts: CountsEditor,
        tracker: Tracker,
        teachers_record: Callable[[], TeacherRecord | None],
        published: Callable[[], Iterable[Snapshot]],
    ) -> None:
        """`published` gives the kept versions, with the one that consumers hold first."""
        self._counts, self._tracker = counts, tracker
        self._teachers_record, self._published = teachers_record, published
        self._tools = counts.store.workers, SubwordCache()
        self._successor: TrainingPass | None = None
        """A table that is being learned anew, while the present one stays in use."""
        self._is_successor_ready = False

    def revision(self, settings: Training) -> str:
        """What the table depends on besides the model."""
        record = self._teachers_record()
        learned_from = f"{record.id} {record.calls}" if record else "text"
        if pair_changes := self._counts.header.sources.details.pair_changes:
            learned_from += f" {pair_changes}"
        return learned_from if settings.text_vectors else ""

    @property
    def is_successor_ready(self) -> bool:
        return self._is_successor_ready and self.has_successor

    @property
    def has_successor(self) -> bool:
        successor = self._successor
        if successor and successor.position.next_entry <= self._counts.totals.forgotten_entry:
            self._successor = None  # it has learned from text that has since been forgotten
        return self._successor is not None

    def needs_catching_up(self, model: Model | None, settings: Training) -> bool:
        then = model.progress.text if model and settings.text_vectors else None
        if then is None or self.is_successor_ready:
            return False
        pair_changes = self._counts.header.sources.details.pair_changes - then.pairs.learned_changes
        has_many_pairs = pair_changes > max(_FEW_PAIRS, _CHANGED_SHARE * then.pairs.learned_count)
        return (
            self.has_successor
            or has_many_pairs
            or self._has_changed_much(then.learned or then.position)
        )

    def begin_successor(self, contents: Contents, model: Model | None, settings: Training) -> None:
        record = self._teachers_record()
        with self._counts.view() as counts:
            documents = len(counts.answers.places()) if record else 0
            progress = TextProgress(new_space(), _name_of(record), documents, has_subwords=True)
            state = blank_state(settings.dim, progress)._replace(ranks=ranks_in(model))
            self._successor = TrainingPass(state, contents, counts, settings, *self._tools)
        self._is_successor_ready = False

    def catch_up(self, to_the_end: bool = False) -> None:
        """Train the successor for a short while, or else to its end."""
        assert self._successor
        most_steps = None if to_the_end else _STEPS_A_SLICE
        self._is_successor_ready = self._train(self._successor, most_steps)

    def apply(self, contents: Contents, model: Model | None, settings: Training) -> Contents:
        record = self._teachers_record()
        family = f"{self._counts.header.publishing.space}-{_name_of(record) or 'text'}-"
        if model is None or not settings.text_vectors:
            self._successor = None
            if model:
                keep_state(model, None)
            blank = self._blank(contents, family) if settings.text_vectors else None
            return contents._replace(text=blank)
        if self._successor and self._successor.teacher != _name_of(record):
            self._successor = None
        if not self.is_successor_ready and self._needs_new_table(model.progress.text, record):
            self.begin_successor(contents, model, settings)
            self.catch_up(to_the_end=True)
        elif self.has_successor:
            self.catch_up()  # so that it gets on even if cycles leave no pause
        if self.is_successor_ready:
            words, state = self._take_over(contents, settings, family)
        else:
            words, state = self._updated(load_state(model, contents), contents, settings)
        progress = replace(state.progress, calls=record.calls if record else 0)
        if progress.drift > drift.MOST_DRIFT:
            progress = replace(progress, lineage=new_space(), drift=0.0)
        keep_state(model, state := state._replace(progress=progress))
        return contents._replace(text=_to_publish(words, state, family))

    def _needs_new_table(self, then: TextProgress | None, record: TeacherRecord | None) -> bool:
        """Whether the present one cannot be updated, or that would cost as much as a new one."""
        if then is None or then.teacher != _name_of(record):
            return True
        has_forgotten = then.position.next_entry <= self._counts.totals.forgotten_entry
        if has_forgotten and then.pairs.changes != self._counts.header.sources.details.pair_changes:
            return True  # nothing says which rows a forgotten query has moved
        if record and then.fitted_documents < _ENOUGH_DOCUMENTS:
            with self._counts.view() as counts:
                if len(counts.answers.places()) > _REFITTING_GROWTH * then.fitted_documents:
                    return True
        return self._has_changed_much(then.position)

    def _has_changed_much(self, since: Position) -> bool:
        now = self._counts.position
        removed = now.removed_since(since)
        added = now.tokens - since.tokens + removed
        return max(added, removed) > _CHANGED_SHARE * since.tokens

    def _train(self, training: TrainingPass, most_steps: int | None = None) -> bool:
        """Returns whether the pass has ended."""
        for taken, done in enumerate(training.steps, 1):
            self._tracker.report("learning text vectors", done)
            if taken == most_steps:
                return False
        return True

    def _updated(
        self, state: TextState, contents: Contents, settings: Training
    ) -> tuple[Floats, TextState]:
        with self._counts.view() as counts:
            training = TrainingPass(state, contents, counts, settings, *self._tools)
        self._train(training)
        return training.result()

    def _take_over(
        self, contents: Contents, settings: Training, family: str
    ) -> tuple[Floats, TextState]:
        """Bring the successor up to date, and rotate it onto the table that consumers hold."""
        successor, self._successor = self._successor, None
        assert successor
        words, state = successor.result()
        pair_changes = self._counts.header.sources.details.pair_changes
        if (successor.position, state.progress.pairs.changes) != (
            self._counts.position,
            pair_changes,
        ):
            words, state = self._updated(state, contents, settings)
        if (anchor := self._anchor(family)) is None:
            return words, state
        rotation, axes = drift.rotation_onto(anchor, words, contents.counts), state.projection
        axes = projection.rotated(axes, rotation) if state.progress.teacher else axes
        words = words @ rotation
        state = state._replace(table=state.table @ rotation, projection=axes)
        with self._counts.view() as counts:
            moved = drift.drift_from(anchor, contents.words, _to_publish(words, state, ""), counts)
        moved += anchor.manifest.get("text_drift") or 0.0
        if moved > drift.MOST_DRIFT_AT_ONCE:
            return words, state._replace(progress=replace(state.progress, drift=0.0))
        lineage = str(anchor.text_space).removeprefix(family)
        return words, state._replace(progress=replace(state.progress, lineage=lineage, drift=moved))

    def _blank(self, contents: Contents, family: str) -> TextVectors:
        anchor, words = self._anchor(family), np.zeros_like(contents.vectors)
        space = str(anchor.text_space) if anchor else family + new_space()
        return TextVectors(words, SubwordTable(words[:0], np.empty(0, np.int32)), space)

    def _anchor(self, family: str) -> Snapshot | None:
        related = (s for s in self._published() if (s.text_space or "").startswith(family))
        return next((each for each in related if len(each)), None)


def _to_publish(words: Floats, state: TextState, family: str) -> TextVectors:
    subwords = SubwordTable(state.table[state.word_rows :], state.buckets)
    progress = state.progress
    pairs = queries.described(progress.pairs, state.ranks)
    return TextVectors(words, subwords, family + progress.lineage, progress.drift, pairs)


def _name_of(teacher: TeacherRecord | None) -> str:
    return teacher.id if teacher else ""
