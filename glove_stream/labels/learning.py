"""The classifier's life cycle: updating it, learning it anew, and judging it."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from glove_stream.config import Training
from glove_stream.counts.editor import CountsEditor
from glove_stream.labels import fitting
from glove_stream.labels.labelled import LabelledDocuments
from glove_stream.labels.state import LabelState, keep_labels, load_labels
from glove_stream.machine.arrays import Longs
from glove_stream.machine.tracking import Tracker
from glove_stream.snapshots.encoding.encoder import encoder_of
from glove_stream.snapshots.encoding.labels import TextFeatures, no_word_vectors
from glove_stream.snapshots.files import Contents, LabelModel
from glove_stream.training.model import LabelProgress, Model

MOST_JUDGED = 2000
_CHANGED_SHARE = 0.25
"""It is learned anew once this share of its labels has come, gone or changed."""
_REPLAY, _LEAST_REPLAY = 4, 2000
_MOST_TOKENS, _BYTES_A_TOKEN = 4_000_000, 256
_CONFUSIONS_NAMED = 5
_NO_GUESSES = np.empty((0, 2), np.int64)


class LabelLearner:
    """Its saved state is the model's `progress.labels`, and some of the model's extra blocks."""

    def __init__(self, counts: CountsEditor, tracker: Tracker) -> None:
        self._counts, self._header = counts, counts.header
        self._report = partial(tracker.report, "learning labels")
        self._last: tuple[object, LabelModel | None] = None, None
        """The last result with what it depends on, for cycles that bring no label."""

    def revision(self, settings: Training) -> str:
        """What the classifier depends on besides the text vectors. Empty if there is to be none."""
        sources = self._header.sources
        is_on = settings.label and sources.next_document > 1
        return (
            f"{sources.details.label_changes} {self._header.totals.forgotten_entry}"
            if is_on
            else ""
        )

    def apply(self, contents: Contents, model: Model | None, settings: Training) -> Contents:
        state, published, text = None, None, contents.text
        if revision := self.revision(settings):
            made_from = revision, text and text.space
            if made_from == self._last[0] and model and model.progress.labels:
                return contents._replace(labels=self._last[1])
            tokenizer = self._header.settings.tokenizer
            vectors = (
                encoder_of(contents.words, text, tokenizer).of_words if text else no_word_vectors
            )
            with self._counts.view() as counts:
                labelled = LabelledDocuments(counts, vectors)
                if labelled.names:
                    state = self._learn(
                        labelled, load_labels(model), text.space if text else "", settings
                    )
            self._last = made_from, (published := _to_publish(state, labelled))
        if model:
            keep_labels(model, state)
        return contents._replace(labels=published)

    def _learn(
        self,
        labelled: LabelledDocuments,
        old: LabelState | None,
        text_space: str,
        settings: Training,
    ) -> LabelState:
        sources, forgotten_entry = self._header.sources, self._header.totals.forgotten_entry
        changes, size = sources.details.label_changes, len(labelled.ids)
        now = LabelProgress(
            text_space,
            forgotten_entry,
            changes,
            sources.next_document,
            changes,
            size,
        )
        random = np.random.default_rng([settings.seed, changes, 3])
        tokens = min(_MOST_TOKENS, (settings.memory_mb << 20) // _BYTES_A_TOKEN)
        if old is None or bool(old.progress.text_space) != bool(text_space):
            return self._anew(labelled, now, _NO_GUESSES, tokens, random)
        then, guesses = old.progress, _judged(labelled, old)
        is_new = labelled.changes > then.changes
        replayed = max(_LEAST_REPLAY, _REPLAY * int(is_new.sum()))
        is_void = (then.text_space, then.forgotten_entry) != (text_space, forgotten_entry)
        has_changed_much = changes - then.learned_changes > _CHANGED_SHARE * then.learned_documents
        if is_void or has_changed_much or (changes != then.changes and replayed >= size):
            return self._anew(labelled, now, guesses, tokens, random)
        replay = random.permutation(np.flatnonzero(~is_new))[: replayed * is_new.any()]
        places = labelled.within(np.append(np.flatnonzero(is_new), replay), tokens)
        if len(places):
            fit = fitting.extended(
                old.fit, labelled.names, (texts := labelled.features(places)).features
            )
            self._train(fit, texts, labelled.labels[places], random)
        else:
            fit = fitting.extended(old.fit, labelled.names, old.fit.model.features[:0])
        now = replace(then, changes=changes, next_document=now.next_document)
        return LabelState(now, fit, guesses)

    def _anew(
        self,
        labelled: LabelledDocuments,
        progress: LabelProgress,
        guesses: Longs,
        tokens: int,
        random: np.random.Generator,
    ) -> LabelState:
        """A first model leaves out a tenth, to be judged and scaled by. The second has all."""
        places = labelled.within(random.permutation(len(labelled.ids)), tokens)
        texts, labels = labelled.features(places), labelled.labels[places]

        def fit_to(chosen: Longs) -> fitting.LabelFit:
            own = fitting.only(texts, chosen)
            fit = fitting.extended(
                fitting.blank_fit(own.dense.shape[1]), labelled.names, own.features
            )
            self._train(fit, own, labels[chosen], random)
            return fit

        held, rest = np.split(
            everything := np.arange(len(places)), [min(MOST_JUDGED, len(places) // 10)]
        )
        if len(held):
            scores, _ = fit_to(rest).model.scores(fitting.only(texts, held))
            progress = replace(progress, scale=fitting.honest_scale(scores, labels[held]))
            if not len(guesses):
                guesses = np.column_stack((labelled.ids[places[held]], scores.argmax(axis=1)))
        return LabelState(progress, fit_to(everything), guesses)

    def _train(
        self, fit: fitting.LabelFit, texts: TextFeatures, labels: Longs, random: np.random.Generator
    ) -> None:
        fitting.train(fit, texts, labels, self._header.totals.tokens, random, self._report)


def _judged(labelled: LabelledDocuments, old: LabelState) -> Longs:
    """The earlier guesses that still stand, and the old model's for the documents since."""
    guesses = old.guesses
    new = np.flatnonzero(labelled.ids >= old.progress.next_document)[-MOST_JUDGED:]
    if len(new):
        scores, _ = old.fit.model.scores(labelled.features(new))
        guesses = np.vstack((guesses, np.column_stack((labelled.ids[new], scores.argmax(axis=1)))))
    index_of = {name: index for index, name in enumerate(labelled.names)}
    indexes = np.array([index_of.get(name, -1) for name in old.fit.model.names])[guesses[:, 1]]
    stands = (indexes >= 0) & np.isin(guesses[:, 0], labelled.ids)
    return np.column_stack((guesses[:, 0], indexes))[stands][-MOST_JUDGED:]


def _to_publish(state: LabelState | None, labelled: LabelledDocuments) -> LabelModel:
    names, guesses = labelled.names, state.guesses if state else _NO_GUESSES
    right = labelled.labels[labelled.ids.searchsorted(guesses[:, 0])]
    wrong = Counter(
        (a, b) for a, b in zip(right.tolist(), guesses[:, 1].tolist(), strict=True) if a != b
    )
    described: dict[str, Any] = {
        "names": names,
        "left_out": labelled.labels_left_out,
        "documents": len(labelled.ids),
        "judged": len(right),
        "accuracy": round(100 - 100 * wrong.total() / len(right), 2) if len(right) else None,
        "confused": [
            {"label": names[label], "taken_for": names[guess], "times": times}
            for (label, guess), times in wrong.most_common(_CONFUSIONS_NAMED)
        ],
    }
    _, features, weights = (state.fit if state else fitting.blank_fit(0)).model
    return LabelModel(
        features, weights * np.float32(state.progress.scale if state else 1), described
    )
