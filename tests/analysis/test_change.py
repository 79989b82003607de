import json
import re

import pytest

from glove_stream.analysis.drift import measure_drift
from glove_stream.analysis.report import growth_exponent
from tests.support import TOPICS, slow_counts, topical_text


def test_drift_finds_swapped_words_and_lists_new_ones(site):
    site.configure(training={"epochs": 30, "catch_up_epochs": 30})
    site.write("a.txt", topical_text(0))
    old = site.once().snapshot()
    swapped = re.sub("cat|tin", lambda m: {"cat": "tin", "tin": "cat"}[m[0]], topical_text(1, 3000))
    site.write("b.txt", swapped + "dog puppy")
    drift = measure_drift(old, site.once().snapshot(), top=2)
    movers = {mover.word: mover for mover in drift.movers}
    assert movers.keys() == {"cat", "tin"}
    assert set(movers["cat"].old_neighbours) <= set(TOPICS["animals"])
    assert set(movers["cat"].new_neighbours) <= set(TOPICS["metals"])
    assert movers["cat"].new_count == (topical_text(0) + swapped).split().count("cat")
    assert [word.word for word in drift.new_words] == ["puppy"]
    assert measure_drift(old, old, top=5).movers == []


def test_drift_does_not_rank_a_word_down_for_a_surge(site):
    topics = {topic: [f"t{topic}w{n}" for n in range(25)] for topic in range(10)}
    site.write("a.txt", topical_text(0, 1500, topics))
    old = site.once().snapshot()
    surge = topical_text(2, 150, {1: topics[1] + ["t0w0"] * 25})
    site.write("b.txt", topical_text(1, 500, topics) + surge)
    first, second = measure_drift(old, site.once().snapshot(), top=2).movers
    assert first.word == "t0w0" and first.new_count > 10 * first.old_count
    assert first.score > 2 * second.score


def test_ratio_gives_the_probabilities_of_the_counts_beside_the_models(site):
    site.configure(training={"epochs": 100})
    lines = (topical_text(0) + "cat iron the dog gold\n" * 5).split("\n")
    site.write("a.txt", "\n".join(lines))
    counts = slow_counts(lines)

    def probability(k, i):
        row = sum(value for pair, value in counts.items() if i in pair)
        return counts[min(i, k), max(i, k)] / row

    probes = site.once().json("ratio", "Cat", "iron", "dog", "the", "gold")["probes"]
    for probe in probes:
        p_i, p_j = (probability(probe["word"], word) for word in ("cat", "iron"))
        assert (probe["p_given_i"], probe["ratio"]) == pytest.approx((p_i, p_i / p_j))
        assert 0.4 < probe["predicted"] / probe["ratio"] < 2.5
    telling = [probe["word"] for probe in site.json("ratio", "cat", "iron", "--top", 3)["probes"]]
    assert set(telling[:3]) <= set(TOPICS["animals"]) and set(telling[3:]) <= set(TOPICS["metals"])


def test_the_exponent_of_a_power_law_is_recovered():
    history = [{"totals": {"tokens": 10**n, "nonzeros": 3 * 10 ** (0.8 * n)}} for n in range(3, 8)]
    assert growth_exponent(history, "nonzeros") == pytest.approx(0.8)
    assert growth_exponent(history[:1], "nonzeros") is None


def test_the_report_is_self_contained_and_words_stay_text(site):
    name = "$\\bad{<b>.txt"
    (site.folder / name).write_text("cat dog 3\ncat tin 1\nred tin 2\n")
    site.configure(evaluation={"similarity": [name]})
    site.write("a.txt", topical_text(0))
    site.once().write("b.jsonl", json.dumps({"text": ["cat", "<script>alert(1)</script>"]}))
    page = site.once().run("report", "-").stdout
    assert page.count("<svg") == 4 and "fitted exponent" in page
    assert "&lt;script&gt;alert(1)" in page and "<script" not in page and "<b>" not in page
    assert not re.search(r'(src|href)="[^#]', page)


def test_drift_takes_a_word_that_was_absent_and_has_returned_for_a_new_one(trained):
    trained.write("late.txt", "cat kitten")
    trained.once().forget("late.txt")
    absent = trained.snapshot().version
    trained.write("again.txt", "dog kitten")
    found = trained.json("drift", absent, trained.once().snapshot().version, "--min-count", 0)
    assert [each["word"] for each in found["new_words"]] == ["kitten"]
    assert "kitten" not in [each["word"] for each in found["movers"]]
