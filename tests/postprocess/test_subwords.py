import json
import random
import shutil

import numpy as np
import pytest

import glove_stream
from glove_stream.machine.workers import Workers
from glove_stream.pipeline.commands.messages import Retrain
from glove_stream.postprocess import subwords
from glove_stream.snapshots.mapped import word_vectors
from glove_stream.snapshots.similarity import row_cosines, unit_rows
from glove_stream.training.model import Model, Progress
from tests.support import TOPICS, QuickSite, topical_text

NONE = subwords.PhraseRows()
STEMS = {"animals": "beast", "colours": "paint", "metals": "smelt", "rivers": "flood"}
FAMILIES = {topic: [STEMS[topic] + word for word in words] for topic, words in TOPICS.items()}


def strength_of(site):
    return site.snapshot().manifest["settings"]["training"]["spelling"]


def exact_fit(words, vectors, counts):
    """The ridge regression from n-grams to directions, by its normal equations."""
    grams = [
        {f"<{word}>"[n : n + size] for size in (4, 5, 6) for n in range(len(word) + 3 - size)}
        for word in words
    ]
    marks = unit_rows(
        np.array([[gram in own for gram in set().union(*grams)] for own in grams], "f")
    )
    weighted = marks.T * np.square(np.log1p(counts) / np.log1p(counts).mean())
    gram_vectors = np.linalg.solve(weighted @ marks + np.eye(len(weighted)), weighted)
    return marks @ gram_vectors @ unit_rows(vectors)


@pytest.fixture
def planted():
    rng, numbers = random.Random(0), np.random.default_rng(0)
    words = [*{"".join(rng.choices("abc", k=rng.randint(2, 9))): 0 for _ in range(150)}, "a" * 99]
    vectors = numbers.normal(size=(len(words), 7)).astype(np.float32)
    return words, vectors, numbers.integers(5, 3000, len(words))


def test_the_mix_is_that_of_the_exact_regression_and_can_be_undone(planted):
    words, vectors, counts = planted
    fitted, mixed = (
        subwords.Subwords(Model(7, Progress("")), words, NONE, Workers(2)),
        vectors.copy(),
    )
    fitted.refit(words, NONE, vectors, counts)
    shifts, scales = fitted.mix_into(NONE, mixed, counts, 3.0).values()
    lean = 3000 / (1000 + counts[:, None])
    expected = unit_rows(vectors) + lean * exact_fit(words, vectors, counts)
    assert (
        1 - row_cosines(mixed, expected).mean() < (1 - row_cosines(vectors, expected).mean()) / 20
    )
    assert np.allclose(np.linalg.norm(mixed, axis=1), np.linalg.norm(vectors, axis=1))
    assert np.allclose(mixed * scales[:, :1] + shifts * scales[:, 1:], vectors, atol=1e-5)


def test_an_update_fits_only_the_rows_that_moved_came_or_went(planted):
    words, vectors, counts = planted
    model = Model(7, Progress(""))
    fitted = subwords.Subwords(model, words[:-1], NONE, Workers(2))
    fitted.refit(words[:-1], NONE, vectors[:-1], counts[:-1])
    before = model.residuals.copy()
    vectors += 0.001
    vectors[3], vectors[5] = -vectors[3], 0
    fitted.refit(words, NONE, vectors, counts)
    assert np.flatnonzero((model.residuals[:-1] != before).any(axis=1)).tolist() == [3, 5]
    assert model.residuals[-1].any() and not model.residuals[5].any()


def test_a_possessive_neither_leans_on_its_stem_nor_moves_it(planted):
    words, vectors, counts = planted
    words[0], results = f"{max(words[1:-1], key=len)}'s", []
    for sign in (1, -1):
        vectors[0] *= sign
        fitted = subwords.Subwords(Model(7, Progress("")), words, NONE, Workers(1))
        fitted.refit(words, NONE, mixed := vectors.copy(), counts)
        fitted.mix_into(NONE, mixed, counts, 3.0)
        assert row_cosines(mixed[:1], vectors[:1]) > 0.999
        results.append(mixed[1:])
    assert np.allclose(*results)


def test_a_rare_word_joins_its_family_and_the_models_parts_stay_as_they_were(site):
    site.write("a", topical_text(0, topics=FAMILIES) + "beastly the of\n")
    site.configure(training={"spelling": 0})
    plain = site.once().snapshot()
    site.configure(training={"spelling": 3})
    spelled, rows = site.once().snapshot(), np.arange(len(plain))
    assert spelled.similarity("beastly", "beastcat") > plain.similarity("beastly", "beastcat") + 0.2
    assert np.allclose(spelled.norms, plain.norms) and spelled.space == plain.space
    assert np.allclose(word_vectors(spelled, rows), word_vectors(plain, rows), atol=1e-5)
    site.configure(training={"spelling": 0})
    assert (site.once().snapshot().vectors == plain.vectors).all()


def test_the_bytes_repeat_on_any_threads_and_after_a_lost_snapshot(tmp_path):
    found = []
    for threads in (1, 3):
        site = QuickSite(tmp_path / str(threads))
        site.configure(training={"threads": threads})
        for seed in range(2):
            site.write(str(seed), topical_text(seed, 300 // (1 + 9 * seed), FAMILIES))
            site.once()
        found.append(site.snapshot().vectors.tobytes())
        shutil.rmtree(site.snapshot().path)
        found.append(site.once().snapshot().vectors.tobytes())
    assert len(set(found)) == 1 and strength_of(site) == 3


@pytest.mark.parametrize(
    ("settings", "lists", "is_on"),
    [
        ({}, 10, True),
        ({}, 30, False),
        ({"spelling": 3}, 40, True),
        ({"mode": "whitespace"}, 0, False),
        ({"weighting": "flat"}, 0, False),
        ({"unseen_weight": 0, "l2": 0}, 0, False),
    ],
)
def test_it_is_on_by_default_for_prose(settings, lists, is_on):
    lines = topical_text(0, 40).splitlines()
    documents = [line.split() for line in lines[:lists]] + lines[lists:]
    snapshot = glove_stream.train(documents, dim=4, epochs=1, **settings)
    assert snapshot.manifest["settings"]["training"]["spelling"] == 3 * is_on


def test_the_default_is_fixed_at_the_first_publish(site):
    site.write("lists", "".join(json.dumps(["a", "b"]) + "\n" for _ in range(9)))
    site.once().write("prose", topical_text(0, 60))
    site.once().submit(Retrain(site.settings.training, new_space=True))
    assert strength_of(site) == 0 and "cat" in site.snapshot()
