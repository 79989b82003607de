"""The table's life cycle: when it is learned from nothing, and which results stay comparable."""

from collections.abc import Callable, Iterable

import numpy as np
from msgspec.structs import replace

from glove_stream.config import Training
from glove_stream.counts.editor import CountsEditor
from glove_stream.machine.arrays import Floats
from glove_stream.machine.tracking import Tracker
from glove_stream.snapshots.files import Contents
from glove_stream.snapshots.reader import Snapshot
from glove_stream.snapshots.similarity import best_rotation, most_frequent
from glove_stream.storage.answers import TeacherRecord
from glove_stream.storage.header import new_space
from glove_stream.text_vectors import projection
from glove_stream.text_vectors.training_pass import TextState, TrainingPass
from glove_stream.training.model import Model, TextProgress

_BLOCKS = ("text offsets", "text facts", "text projection")
_ALIGNED_WORDS = 10_000
# Axes from a few documents are fitted again once there are so many times more.
_ENOUGH_DOCUMENTS, _REFITTING_GROWTH = 1000, 4


class TextTable:
    """Its saved state is the model's `progress.text`, and the extra blocks named above."""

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

    def revision(self, settings: Training) -> str:
        """What the table depends on besides the model."""
        record = self._teachers_record()
        learned_from = f"{record.id} {record.calls}" if record else "text"
        return learned_from if settings.text_vectors else ""

    def apply(self, contents: Contents, model: Model | None, settings: Training) -> Contents:
        if not settings.text_vectors:
            _keep(model, None)
            return contents
        record = self._teachers_record()
        teacher, calls = (record.id, record.calls) if record else ("", 0)
        family = f"{self._counts.header.publishing.space}-{teacher or 'text'}-"
        if model is None:
            anchor = self._anchor(family)
            space = anchor.text_space if anchor else family + new_space()
            return contents._replace(text_vectors=np.zeros_like(contents.vectors), text_space=space)
        with self._counts.view() as counts:
            documents = len(counts.answers.places()) if teacher else 0
            kept = _kept(model, teacher, documents)
            state = kept or _blank(model.dim, TextProgress(new_space(), teacher, documents))
            training_pass = TrainingPass(state, contents, counts, settings)
            table, state = training_pass.run(self._counts.store.workers, self._tracker)
        if not kept and (anchor := self._anchor(family)):
            table, state = _placed(table, state, contents, anchor)
        _keep(model, state._replace(progress=replace(state.progress, calls=calls)))
        return contents._replace(text_vectors=table, text_space=family + state.progress.lineage)

    def _anchor(self, family: str) -> Snapshot | None:
        related = (s for s in self._published() if (s.text_space or "").startswith(family))
        return next((each for each in related if len(each)), None)


def _placed(
    table: Floats, state: TextState, contents: Contents, anchor: Snapshot
) -> tuple[Floats, TextState]:
    """Rotate a table that was learned from nothing onto the one that consumers hold."""
    shared = min(len(table), len(anchor.vectors))
    rows = most_frequent(contents.counts, anchor.norms[:shared] > 0, _ALIGNED_WORDS)
    weights = np.sqrt(contents.counts[rows, None] + 1)  # as the words weigh in texts
    rotation = best_rotation(table[rows] * weights, anchor.text_vectors[rows] * weights)
    turned, lineage = table @ rotation, str(anchor.text_space).rpartition("-")[2]
    axes = (
        projection.rotated(state.projection, rotation)
        if state.progress.teacher
        else state.projection
    )
    progress = replace(state.progress, lineage=lineage)
    return turned, TextState(progress, state.offsets + (turned - table), state.facts, axes)


def _kept(model: Model, teacher: str, documents: int) -> TextState | None:
    progress = model.progress.text
    if progress is None or progress.teacher != teacher:
        return None
    fitted_to = progress.fitted_documents
    if fitted_to < _ENOUGH_DOCUMENTS and documents > _REFITTING_GROWTH * fitted_to:
        return None
    return TextState(progress, *(model.extras[name] for name in _BLOCKS))


def _blank(dim: int, progress: TextProgress) -> TextState:
    return TextState(progress, *(np.zeros((0, width), np.float32) for width in (dim, 2, 1)))


def _keep(model: Model | None, state: TextState | None) -> None:
    if model:
        model.progress.text = state.progress if state else None
        others = {name: block for name, block in model.extras.items() if name not in _BLOCKS}
        model.extras = others | dict(zip(_BLOCKS, state[1:], strict=True)) if state else others
