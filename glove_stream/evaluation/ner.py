"""Named-entity recognition: a CRF with discrete features, with and without the vectors."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from glove_stream.errors import import_extra
from glove_stream.evaluation.word_scores import Evaluator, Result
from glove_stream.evaluation.word_sets import Sentence
from glove_stream.snapshots.similarity import unit_rows

Features = dict[str, float]
Entity = tuple[int, int, str]

_CRF_SETTINGS = {"c2": 0.1, "max_iterations": 100, "feature.possible_transitions": True}
_WORD_REACH = 2
_VECTOR_REACH = 1
_VECTOR_LENGTH = 3.0  # a unit vector's components would be tiny beside the 0/1 features


def evaluate_ner(evaluator: Evaluator, train: list[Sentence], test: list[Sentence]) -> Result:
    tokens = {token for sentence in train + test for token, _ in sentence}
    vectors = {token: evaluator.vector(token) for token in tokens}
    scaled = {
        t: (_VECTOR_LENGTH * unit_rows(v)).tolist() for t, v in vectors.items() if v is not None
    }

    def with_vectors(words: list[str]) -> list[Features]:
        features = _discrete_features(words)
        for place, own in enumerate(features):
            for other in _around(place, _VECTOR_REACH, len(words)):
                vector = scaled.get(words[other], [])
                own.update({f"{other - place}v{k}": value for k, value in enumerate(vector)})
        return features

    covered = np.array([token in scaled for sentence in test for token, _ in sentence])
    return {
        "score": _train_and_score(with_vectors, train, test),
        "score_without_vectors": _train_and_score(_discrete_features, train, test),
        "covered": int(covered.sum()),
        "total": len(covered),
    }


def entities(tags: list[str]) -> set[Entity]:
    """(start, stop, type) of each entity, from IO, BIO or BIOES tags."""
    found: list[Entity] = []
    previous = "O"
    for place, tag in enumerate(tags):
        if tag[0] in "IEL" and previous[0] in "BI" and tag[2:] == previous[2:]:
            found[-1] = (found[-1][0], place + 1, tag[2:])
        elif tag != "O":
            found.append((place, place + 1, tag[2:]))
        previous = tag
    return set(found)


def entity_f1(true_tags: list[list[str]], guessed_tags: list[list[str]]) -> float:
    hits = both = 0
    for true, guessed in zip(map(entities, true_tags), map(entities, guessed_tags), strict=True):
        hits += len(true & guessed)
        both += len(true) + len(guessed)
    return round(200 * hits / max(1, both), 4)


def _train_and_score(
    describe: Callable[[list[str]], list[Features]], train: list[Sentence], test: list[Sentence]
) -> float:
    crfsuite = import_extra("pycrfsuite", "ner")
    trainer = crfsuite.Trainer(params=_CRF_SETTINGS, verbose=False)
    for sentence in train:
        trainer.append(describe([token for token, _ in sentence]), [tag for _, tag in sentence])
    with tempfile.TemporaryDirectory() as folder:
        model = str(Path(folder, "model"))
        trainer.train(model)
        tagger = crfsuite.Tagger()
        with tagger.open(model):
            guessed = [tagger.tag(describe([token for token, _ in s])) for s in test]
    return entity_f1([[tag for _, tag in sentence] for sentence in test], guessed)


def _discrete_features(words: list[str]) -> list[Features]:
    features = []
    for place, word in enumerate(words):
        names = ["bias", f"prefix={word[:3]}", f"suffix={word[-3:]}", f"ending={word[-2:]}"]
        names += [] if place else ["first"]
        for other in _around(place, _WORD_REACH, len(words)):
            offset = other - place
            names += [
                f"{offset}word={words[other].lower()}",
                f"{offset}shape={_shape(words[other])}",
            ]
        features.append(dict.fromkeys(names, 1.0))
    return features


def _around(place: int, reach: int, size: int) -> range:
    return range(max(0, place - reach), min(size, place + reach + 1))


def _shape(word: str) -> str:
    shape = ""
    for char in word:
        kind = "X" if char.isupper() else "x" if char.isalpha() else "0" if char.isdigit() else char
        shape += kind * (not shape.endswith(kind))
    return shape
