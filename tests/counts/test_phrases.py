import itertools
import json
import math
import random
from collections import Counter

import numpy as np
import pytest

from glove_stream.counts.phrases import terms
from glove_stream.counts.phrases.search import LEAST_COUNT
from glove_stream.errors import GloveStreamError
from glove_stream.pipeline.commands.messages import Retrain
from glove_stream.snapshots.similarity import unit_rows
from tests.support import TOPICS, slow_counts_with, topical_text, uses_of

PLANTED = ["new york", "new york times", "san jose", "ha ha"]


def planted_lines(seed, count, phrases=PLANTED, longest=14):
    rng, words = random.Random(seed), [f"w{n}" for n in range(60)] + ["new", "times"]
    return [" ".join(rng.choices(words + phrases, k=rng.randrange(longest))) for _ in range(count)]


def slow_candidates(lines):
    """All that reach the least count and score. The tests for a term then choose among them."""
    counts = Counter(text for size in (1, 2, 3) for text, _, _ in uses_of(lines, size))
    tokens, found = len(uses_of(lines, 1)), {}
    for text in (text for text in counts if " " in text and counts[text] >= LEAST_COUNT):
        for first, second in (text.split(" ", 1), text.rsplit(" ", 1)):
            ratio = counts[text] * tokens / counts[first] / counts[second]
            if math.log(ratio) >= terms.LEAST_SCORE * math.log(tokens / counts[text]):
                found[text] = counts[text]
    return found


def known_phrases(site):
    with site.store() as (store, txn):
        ids = store.phrases.ids
        counts = store.frequencies_of(txn, ids).tolist()
        return dict(zip(store.vocabulary.spellings(txn, ids), counts, strict=True))


@pytest.fixture
def site(site):
    site.configure(counts={"phrases": True}, training={"epochs": 2})
    return site


@pytest.mark.parametrize("seed", range(3))
def test_phrases_and_their_counts_match_the_definition(site, small_parts, small_batches, seed):
    lines = planted_lines(seed, 150) + planted_lines(seed, 2, longest=900)
    site.write("a", "\n".join(lines))
    found = known_phrases(site.once())
    assert found.items() <= slow_candidates(lines).items() and found.keys() >= set(PLANTED)
    assert site.counts() == slow_counts_with(found, lines) and not site.faults()


@pytest.mark.parametrize("seed", range(3))
def test_counts_stay_exact_as_text_and_phrases_come_and_go(site, small_parts, seed):
    rng, files = random.Random(seed), {}
    site.configure(counts={"keep_days": 3, "min_count": 2})
    for day in range(1, 9):
        lines = [*planted_lines(rng.random(), 60, rng.sample(PLANTED, 2)), f"once{day} w1"]
        files[f"2020-01-0{day}"] = lines
        site.write(f"2020-01-0{day}", "\n".join(lines))
        files.pop(f"2020-01-0{day - 4}", None)
        site.once()
        if day == 6:
            site.forget("2020-01-04")
            del files["2020-01-04"]
        held = [line for each in files.values() for line in each]
        assert site.counts() == slow_counts_with(known_phrases(site), held)
    site.submit(Retrain(site.settings.training, new_space=True))
    assert all(known_phrases(site).values()) and not site.faults()


def test_company_is_as_its_definition_says():
    rng = np.random.default_rng(0)
    tokens, frequencies = rng.integers(-2, 9, 500).astype(np.int32), rng.integers(1, 99, 9)
    pairs = [(a, b) for a, b in itertools.pairwise(tokens) if min(a, b) >= 0]
    logs = np.log(frequencies)
    expected = [
        [np.mean([logs[pair[side]] for pair in pairs if pair[1 - side] == word]) for side in (0, 1)]
        for word in range(9)
    ]
    found = terms.company(frequencies, lambda: [(tokens, np.zeros(500, bool))])
    np.testing.assert_allclose(found, expected - logs[pairs].mean())


def test_fragments_and_runs_of_function_words_are_no_phrases(site):
    rng, nouns = random.Random(0), [f"n{n}" for n in range(300)]
    names = ["rio grande"] * 3 + ["papua neu guinea"]

    def line():
        first, second, third = rng.choices(nouns + names * 2, k=3)
        return f"the {first} {rng.choice(['is a', 'has been', 'has a'])} {second} of {third}"

    site.write("a", "\n".join(lines := [line() for _ in range(2000)]))
    assert {"has been", "papua neu", "neu guinea"} <= slow_candidates(lines).keys()
    assert known_phrases(site.once()).keys() == set(names)


def test_a_purged_word_takes_its_phrases_along(site):
    lines = planted_lines(0, 200)
    site.write("a", "\n".join(lines))
    site.once().forget(words=["York", "san jose"])
    site.write("b", "\n".join(more := planted_lines(1, 50)))
    found = known_phrases(site.once())
    assert "ha ha" in found and "san jose" not in found and "san" in site.snapshot()
    assert not any("york" in word for word in [*found, *site.snapshot()])
    assert site.counts() == slow_counts_with(found, lines + more, ["york"]) and not site.faults()


def test_a_ready_token_may_spell_a_phrase(site):
    site.write("a", "\n".join(lines := planted_lines(0, 200)))
    site.write("b", json.dumps({"text": ["san", "jose", "san jose", "new york", "w1"]}) + "\n")
    site.once().forget("b")
    assert site.counts() == slow_counts_with(known_phrases(site), lines) and not site.faults()


def test_a_late_phrase_gets_its_whole_history_and_the_reader_knows_it(site):
    site.configure(counts={"phrases": False}, training={"epochs": 10})
    topics = TOPICS | {"rivers": [*TOPICS["rivers"], "rio grande"]}
    site.write("a", text := topical_text(0, topics=topics))
    before = site.once().snapshot()
    site.configure(counts={"phrases": True})
    snapshot = site.once().snapshot()
    assert (snapshot.counts[: len(before)] == before.counts).all()
    (found,) = (each for each in site.json("phrases") if each["phrase"] == "rio grande")
    assert found["count"] == text.count("rio grande") and found["score"] == 1
    near = {each["word"] for each in site.json("similar", "Rio Grande", "--top", 5)}
    assert near <= {*TOPICS["rivers"], "rio", "grande"}
    assert snapshot.tokenize("Cat Rio Grande rio") == ["cat", "rio grande", "rio"]
    assert np.allclose(snapshot.embed(["Rio Grande", ["rio", "grande"]]), snapshot["rio grande"])
    assert "\nrio_grande " in site.run("export", "-").stdout
    assert site.json("timeline", "rio grande")[0]["count"] == found["count"]


def test_a_search_may_come_before_any_word_has_a_row(site):
    site.configure(counts={"min_count": 5})
    site.write("a", "ha ha ha ha")  # a count of over five, from four uses
    assert known_phrases(site.once()) == {}
    site.write("b", "\n".join(planted_lines(0, 200)))
    assert "ha ha" in site.once().snapshot()


def test_flat_weighting_has_no_phrases(site):
    site.configure(counts={"weighting": "flat"})
    with pytest.raises(GloveStreamError, match="order of words"):
        site.once()


def test_a_phrase_leans_on_its_words(site):
    site.configure(training={"spelling": 0})
    site.write("a", "\n".join(planted_lines(0, 300)))
    plain = site.once().snapshot()
    site.configure(training={"spelling": 3})
    spelled = site.once().snapshot()
    own, parts = unit_rows(plain["san jose"]), unit_rows(plain.lookup(["san", "jose"])[0])
    lean = 150 / (50 + known_phrases(site)["san jose"])
    expected = unit_rows(own + lean * unit_rows(parts.sum(axis=0)))
    assert np.allclose(unit_rows(spelled["san jose"]), expected, atol=0.02)


def test_the_reader_joins_no_phrase_across_a_dropped_token(site):
    site.configure(counts={"phrases": True}, tokens={"drop": r"\d+"})
    site.write("a.txt", "\n".join(planted_lines(0, 400)))
    snapshot = site.once().snapshot()
    assert snapshot.tokenize("san jose, san 2020 jose") == ["san jose", "san", "jose"]
    apart = (snapshot["san"] + snapshot["jose"]) / 2
    np.testing.assert_allclose(snapshot.embed(["san 2020 jose"])[0], apart, atol=1e-6)
