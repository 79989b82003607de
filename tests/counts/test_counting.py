import random
from collections import Counter

import numpy as np
import pytest

from glove_stream.counts.backlog.counter import texts_of
from glove_stream.counts.pairs import PairCounter
from glove_stream.pipeline.commands.messages import Compact
from tests.support import random_lines, slow_counts


@pytest.mark.parametrize("seed", range(8))
def test_counts_equal_the_definition_for_any_split_and_order(site, small_parts, seed):
    rng = random.Random(seed)
    window, lines = rng.choice([1, 2, 5, 10, 17, 40]), random_lines(rng, 400, words=5000)
    site.configure(counts={"window": window, "min_count": 3}, training={"epochs": 1})
    shuffled = rng.sample(lines, len(lines))
    cuts = [0, *sorted(rng.sample(range(1, len(lines)), 12)), len(lines)]
    for number in range(len(cuts) - 1):
        site.write(f"{rng.random()}.txt", "\n".join(shuffled[cuts[number] : cuts[number + 1]]))
        if rng.random() < 0.6:
            site.once()
    expected, tokens = slow_counts(lines, window), Counter(" ".join(lines).split())
    assert site.once().counts() == expected
    status, snapshot = site.status(), site.snapshot()
    assert (status.tokens, status.words_seen) == (tokens.total(), len(tokens))
    assert status.nonzeros == len(expected)
    paired = {word for pair in expected if min(map(tokens.get, pair)) >= 3 for word in pair}
    published = dict(zip(snapshot.words, snapshot.counts, strict=True))
    assert published.pop("", 0) == 0 and published == {word: tokens[word] for word in paired}
    assert not site.faults()
    site.submit(Compact())
    assert site.counts() == expected


def test_a_line_larger_than_the_budget_is_counted_in_pieces(site, small_parts):
    line = " ".join(random_lines(random.Random(0), 4000))
    site.configure(training={"memory_mb": 1, "epochs": 1})
    site.write("one-line.txt", line)
    with site.count_only().store() as (store, _):
        assert store.totals.batch > 2
    assert site.counts() == slow_counts([line])


def test_a_word_next_to_itself_adds_twice_and_no_window_crosses_a_line(site):
    site.write("a.txt", "a a b\nc\n")
    assert site.once().counts() == {("a", "a"): 5040, ("a", "b"): 2520 + 1260}


def test_a_late_word_has_its_whole_history_wherever_its_cells_are_filed(site, small_parts):
    site.configure(counts={"min_count": 5}, training={"epochs": 1})
    batches = [["late w1"], ["x1 late x2", "w2 w3 late"], ["late w3 late x1"]]
    rng, lines = random.Random(1), []
    for number, batch in enumerate(batches):
        lines += (batch := batch + random_lines(rng, 100))
        site.write(f"{number}.txt", "\n".join(batch))
        if number < 2:
            assert "late" not in site.once().snapshot()
    with site.count_only().store() as (store, txn):
        words = store.vocabulary.spellings(txn, np.arange(store.totals.word_ids))
        cells = store.history(txn, np.array([words.index("late")]))
    found = zip(cells.majors, cells.minors, cells.values, strict=True)
    assert {tuple(sorted((words[a], words[b]))): value for a, b, value in found} == {
        pair: value for pair, value in slow_counts(lines).items() if "late" in pair
    }


def test_counts_and_ledger_fail_together(site, monkeypatch):
    site.write("a.txt", "one two three")

    def fail(*_):
        raise OSError("no more")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="no more"):
        patch.setattr(PairCounter, "cells_of", fail)
        site.once()
    assert (site.status().tokens, site.status().files, site.counts()) == (0, 0, {})
    assert site.once().counts() == slow_counts(["one two three"])


def test_a_lower_min_count_admits_words_with_no_new_text(site):
    site.configure(counts={"min_count": 2})
    site.write("a.txt", "a b a")
    site.once().configure(counts={"min_count": 1})
    with site.pipeline() as pipeline:
        assert pipeline.pending.training
    assert list(site.once().snapshot().words) == ["a", "b"]


@pytest.mark.parametrize("counts", [{"weighting": "flat"}, {"window": 100}])
def test_a_batch_is_bounded_by_its_pairs_and_not_only_by_its_tokens(site, counts):
    site.configure(counts=counts, training={"memory_mb": 8})
    lines = [" ".join(f"w{line}x{n}" for n in range(200)) for line in range(200)]
    site.write("a.txt", "\n".join(lines))
    assert 0 < site.count_only(batches=1).status().tokens < 200 * 200
    with site.count_only(batches=1).pipeline() as pipeline, pipeline.database.reading() as txn:
        texts = texts_of(pipeline.counts.totals.backlog, pipeline.counts.store, txn)
        cells = [sum(count().size for count in text.counts()) for text, _ in texts]
    assert len(cells) > 1 and 16 * max(cells) < 4 * (8 << 20)


def test_a_long_line_may_start_with_a_stretch_that_has_no_token(site, short_stretches):
    site.write("a.txt", "- " * 100 + "one two three\n")
    assert site.count_only().counts() == slow_counts(["one two three"])
