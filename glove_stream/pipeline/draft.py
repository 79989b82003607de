"""The next snapshot's tables, made from the model in steps: word vectors, text vectors, labels."""

from typing import NamedTuple

from glove_stream.config import Config, Training
from glove_stream.counts.editor import CountsEditor
from glove_stream.labels.learning import LabelLearner
from glove_stream.machine.tracking import Tracker
from glove_stream.postprocess.contents import ContentsMaker
from glove_stream.postprocess.settings import resolved
from glove_stream.snapshots.files import Contents
from glove_stream.snapshots.versions import Versions
from glove_stream.text_vectors.table import TextTable
from glove_stream.text_vectors.teaching.teacher_queries import TeacherQueries
from glove_stream.training.model import Model

NO_MODEL = "none"


class Revision(NamedTuple):
    """All that a snapshot's tables depend on. A new version is due when this changes."""

    space: str
    model: str
    spelling: float | None
    text: str
    labels: str


class Draft:
    def __init__(
        self,
        config: Config,
        counts: CountsEditor,
        versions: Versions,
        teacher: TeacherQueries,
        tracker: Tracker,
    ) -> None:
        self._config, self._header = config, counts.header
        self._maker = ContentsMaker(counts, tracker, config.snapshots.model_parts)
        self._text_table = TextTable(
            counts, tracker, lambda: teacher.finished_record, versions.sound
        )
        self._labels = LabelLearner(counts, tracker)
        self._contents: Contents | None = None
        self._made_from: tuple[Revision, int] | None = None
        self._has_text_vectors = self._has_labels = self._has_new_text_table = False

    def settings(self, model: Model | None = None) -> Training:
        return resolved(self._config.training, self._header, model)

    def revision(self, model: Model | None) -> Revision:
        settings, own = self.settings(), model.progress.revision if model else NO_MODEL
        text, labels = self._text_table.revision(settings), self._labels.revision(settings)
        return Revision(self._header.publishing.space, own, settings.spelling, text, labels)

    def lacks_word_vectors(self, model: Model | None) -> bool:
        if self._made_from != (self.revision(model), self._header.totals.batch):
            self._contents = None  # other steps have come between
        return self._contents is None

    @property
    def lacks_text_vectors(self) -> bool:
        return not self._has_text_vectors

    @property
    def lacks_labels(self) -> bool:
        return not self._has_labels

    def postprocess(self, model: Model | None) -> None:
        self._contents = self._maker.finished(model, self.settings(model))
        self._made_from = self.revision(model), self._header.totals.batch
        self._has_text_vectors = False

    def learn_text_vectors(self, model: Model | None) -> None:
        assert self._contents
        self._has_new_text_table |= self._text_table.is_successor_ready
        self._contents = self._text_table.apply(self._contents, model, self.settings(model))
        self._has_text_vectors, self._has_labels = True, False
        if not self._config.training.label:  # it only lets go of an earlier classifier
            self.learn_labels(model)

    def learn_labels(self, model: Model | None) -> None:
        assert self._contents
        self._contents = self._labels.apply(self._contents, model, self.settings(model))
        self._has_labels = True

    def needs_text_catch_up(self, model: Model | None) -> bool:
        return self._text_table.needs_catching_up(model, self.settings())

    @property
    def has_new_text_table(self) -> bool:
        """Whether text vectors that were learned anew wait to be published."""
        return self._has_new_text_table or self._text_table.is_successor_ready

    def catch_up_text(self, model: Model | None) -> None:
        """Take one short step of learning the text vectors anew."""
        if self._text_table.has_successor:
            self._text_table.catch_up()
            self._has_text_vectors = False
        elif self.lacks_word_vectors(model):
            self.postprocess(model)
        else:
            assert self._contents
            self._text_table.begin_successor(self._contents, model, self.settings(model))

    def take(self) -> Contents:
        contents, self._contents, self._has_new_text_table = self._contents, None, False
        assert contents and self._has_text_vectors and self._has_labels
        return contents

    def whitened(self, model: Model) -> Contents:
        """Enough to compare a model with a snapshot."""
        return self._maker.whitened(model, self.settings())

    def warm_up(self, model: Model) -> None:
        self._maker.warm_up(model, self.settings())
