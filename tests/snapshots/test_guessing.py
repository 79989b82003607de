import pickle
import random
import subprocess
import sys
from functools import cache

import numpy as np
import pytest

from glove_stream.snapshots.grams import hashed_grams
from glove_stream.snapshots.guessing import edit_distances
from tests.support import TOPICS

ODD = ["", " ", "\n", "a\nb", "\0", "\ud800", "北京", "x" * 1_000_000, 7]


@cache
def slow_distance(a, b):
    if not a or not b:
        return len(a + b)
    ways = [slow_distance(a[1:], b) + 1, slow_distance(a, b[1:]) + 1]
    ways += [slow_distance(a[2:], b[2:]) + 1] * (len(a) > 1 and a[:2] == b[:2][::-1])
    return min(*ways, slow_distance(a[1:], b[1:]) + (a[0] != b[0]))


def random_words(seed, count=60):
    rng = random.Random(seed)
    return ["".join(rng.choices("ab é", k=rng.randrange(8))) for _ in range(count)]


def test_edit_distances_match_their_definition():
    words = random_words(0)
    for word in words:
        assert edit_distances(word, words).tolist() == [slow_distance(word, w) for w in words]


def test_equal_grams_and_only_they_have_equal_hashes():
    words = random_words(1)
    expected = [
        (place, f"^{word}^"[start : start + size])
        for size in (2, 3, 4)
        for place, word in enumerate(words)
        for start in range(len(word) + 3 - size if word else 0)
    ]
    places, hashes = hashed_grams(words, range(2, 5))
    grams = [gram for _, gram in expected]
    assert places.tolist() == [place for place, _ in expected]
    assert len({*zip(grams, hashes.tolist(), strict=True)}) == len({*grams}) == len({*hashes})


def test_a_misspelling_leads_to_its_word(trained):
    snapshot = pickle.loads(pickle.dumps(trained.snapshot()))
    for typed, meant in {
        "hrose": "horse",
        "Silvr": "silver",
        "coppper": "copper",
        "tin": "tin",
    }.items():
        assert snapshot.suggest(typed)[0][0] == meant
        assert snapshot.neighbours(snapshot.guess([typed]), 1)[0][0][0] == meant
    assert snapshot.suggest("qqqqqqq") == [] and "hrose" not in snapshot
    assert (snapshot.guess(["cat", "CAT"]) == snapshot["cat"]).all()
    assert not snapshot.lookup(["hrose"])[0].any() and not snapshot.embed(["hrose"]).any()
    guessed = snapshot.embed(["Hrose cat", None], guess=True)
    assert np.allclose(guessed, [snapshot.guess(["hrose", "cat"]).mean(axis=0), np.zeros(12)])


@pytest.mark.parametrize("text", ODD, ids=range(len(ODD)))
def test_any_string_has_a_vector(trained, text):
    assert 0 < np.linalg.norm(trained.snapshot().guess([text])) < 99
    assert len(trained.snapshot().suggest(text, 2)) <= 2


def test_a_purged_word_is_never_suggested(trained):
    row = trained.snapshot().rows(["horse"])[0]
    trained.forget(words=["horse"])
    snapshot = trained.snapshot()
    assert {word for word, _ in snapshot.suggest("horse", 99)} <= set(snapshot)
    assert not np.load(snapshot.path / "sketches.npy")[:, row].any()
    assert not np.load(snapshot.path / "spelling_shifts.npy")[row].any()


def test_guessing_needs_only_numpy(trained):
    program = f"""import sys, glove_stream
snapshot = glove_stream.open_snapshot({str(trained.snapshots)!r})
snapshot.guess(["hrose"]), snapshot.suggest("hrose")
sys.exit(bool({{"regex", "numba", "msgspec"}} & sys.modules.keys()))"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_the_commands_suggest_and_guess(trained):
    for command in ("similar", "companions"):
        assert "did you mean 'horse'" in trained.run(command, "hrose", expect=1).stderr
    pairs = trained.folder / "pairs.txt"
    pairs.write_text(f"hrose {TOPICS['animals'][0]} 9\nhrose red 1\n")
    (result,) = trained.json("eval", "--similarity", pairs, "--guess")["similarity"]
    assert (result["score"], result["covered"]) == (100, 2)


def test_a_long_string_is_compared_whole(site):
    site.write("a.txt", f"cat {'ab' * 40} dog")
    snapshot = site.once().snapshot()
    assert snapshot.suggest("x" * 100) == snapshot.suggest("ab" * 24 + "x" * 90) == []
    assert snapshot.suggest("ab" * 39 + "c")[0][0] == "ab" * 40
