"""From a model to the arrays of a snapshot: whitened, spelled, and blank where there is no word."""

import uuid
from functools import cached_property

import msgspec
import numpy as np

from glove_stream.config import Config, Training
from glove_stream.counts.editor import CountsEditor
from glove_stream.machine.arrays import Floats
from glove_stream.postprocess.subwords import PhraseRows, Subwords
from glove_stream.postprocess.whitening import fit_whitening
from glove_stream.snapshots.files import Contents
from glove_stream.snapshots.versions import Versions
from glove_stream.snapshots.word_hashes import WordHashes
from glove_stream.training.model import Model
from glove_stream.training.tiles import sample_floor
from glove_stream.vocabulary.keys import word_keys

_SPELLING = 3.0
_WHITENING = 0.2
_FORMAT_1_WHITENING = 0.125  # an upgrade must not move the vectors


class ContentsMaker:
    def __init__(self, config: Config, counts: CountsEditor, releases: Versions) -> None:
        self._config, self._header, self._rows = config, counts.header, counts.rows
        self._store, self._workers = counts.store, counts.store.workers
        self._releases = releases
        self._subwords: Subwords | None = None

    @property
    def settings(self) -> Training:
        """With what this store does where a setting is unset."""
        given, header = self._config.training, self._header
        is_prose = header.mode != "whitespace" and header.weighting != "flat"
        is_prose &= 2 * header.ready_tokens <= header.token_churn
        is_usual = is_prose and not given.is_papers_objective and not header.start
        spellings = given.spelling, header.spelling, _SPELLING * is_usual
        usual_whitening = _FORMAT_1_WHITENING if header.is_from_format_1 else _WHITENING
        whitenings = given.whitening, usual_whitening * (not header.start)
        spelling, whitening = (
            next(value for value in values if value is not None)
            for values in (spellings, whitenings)
        )
        floor = sample_floor(given, header.trainable)
        return msgspec.structs.replace(
            given, spelling=spelling, whitening=whitening, sample_floor=floor
        )

    def warm_up(self, model: Model) -> None:
        self._hashes.arrays(self._rows.words.copy())
        if self.settings.spelling:
            self._subwords_of(model)

    def plain(self, model: Model) -> Contents:
        """Without spelling, and with no change to the model."""
        rows, is_present = self._rows, self._rows.is_present
        counts, words = rows.frequencies * is_present, rows.words.copy()
        blank = np.flatnonzero(~is_present)
        absent_rows = [row for row in blank.tolist() if words[row]]
        absent = np.array([absent_rows, word_keys([words[row] for row in absent_rows])], np.int64).T
        for row in absent_rows:
            words[row] = ""
        # What one thread must do comes first, while the others write the model's parts.
        hashes, sums = self._hashes.arrays(words), model.means.vectors
        word_counts = counts * ~rows.are_among(self._store.phrases.ids)
        whitening = fit_whitening(sums, word_counts, self.settings)
        vectors = whitening.apply(sums, self._workers)
        vectors[blank] = 0
        return Contents(words, counts, vectors, whitening.inverse(), absent, hashes)

    def model_parts(self, model: Model) -> dict[str, Floats]:
        """Those that need no working out, so that the disk can start on them at once."""
        if not self._config.snapshots.model_parts:
            return {}
        parts = {"context_vectors": model.means.context_vectors, "biases": model.means.biases}
        if (is_present := self._rows.is_present).all():
            return parts
        return {name: np.where(is_present[:, None], part, 0) for name, part in parts.items()}

    def finished(self, model: Model) -> Contents:
        contents, progress = self.plain(model), model.progress
        if strength := self.settings.spelling:
            subwords = self._subwords_of(model)
            given = self._phrase_rows(model), contents.vectors, contents.counts
            if progress.spelled_revision != progress.revision:
                subwords.refit(self._rows.words, *given)
                progress.spelled_revision = progress.revision = uuid.uuid4().hex
            parts = subwords.mix_into(*given, strength)
            if self._config.snapshots.model_parts:
                return contents._replace(derived={**contents.derived, **parts})
        else:
            self._subwords, model.residuals = None, np.zeros((0, model.dim), np.float32)
            progress.spelled_revision = ""
        return contents

    @cached_property
    def _hashes(self) -> WordHashes:
        newest = self._releases.open_newest()
        if newest and "sketches.npy" in newest.manifest["checksums"]:
            return WordHashes(newest.words, np.load(newest.path / "sketches.npy"))
        return WordHashes()

    def _subwords_of(self, model: Model) -> Subwords:
        if self._subwords is None or self._subwords.model is not model:
            words = self._rows.words[: model.rows]
            self._subwords = Subwords(model, words, self._phrase_rows(model), self._workers)
        return self._subwords

    def _phrase_rows(self, model: Model) -> PhraseRows:
        phrases = self._store.phrases
        rows, parts = self._rows.row_of[phrases.ids], self._rows.of_phrase_words(phrases.words)
        return PhraseRows(rows[rows < model.rows], parts[rows < model.rows])
