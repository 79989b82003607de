import random
from collections import Counter

import pytest

from glove_stream.errors import GloveStreamError
from glove_stream.pipeline.commands.messages import Retrain
from tests.support import random_lines, slow_counts


def test_the_most_frequent_words_of_a_backlog_get_the_rows(site, small_parts, small_batches):
    site.configure(counts={"max_words": 40}, training={"epochs": 1})
    lines = random_lines(random.Random(0), 200) + ["late word"] * 100
    site.write("a", "\n".join(lines))
    words, counts = list(site.once().snapshot()), Counter(" ".join(lines).split())
    assert len(words) == 40 and {"late", "word"} <= {*words[20:]}
    assert min(map(counts.get, words[20:])) >= max(counts[w] for w in counts.keys() - {*words})
    assert site.counts() == slow_counts(lines) and not site.faults()
    assert "max_words" in site.status().warnings[0].reason and not site.status().problems

    site.configure(counts={"max_words": 5})
    assert list(site.once().snapshot()) == words
    site.configure(counts={"max_words": 0})
    assert set(site.once().snapshot()) == counts.keys() and not site.faults()
    assert not site.status().warnings


def test_retired_rows_count_until_a_new_space_drops_them(site):
    site.configure(counts={"max_words": 5})
    site.write("old", "a b c d")
    site.once().write("new", "a w x y y z z")
    site.once().forget("old")
    assert set(site.snapshot()) == {"a", "y"}
    assert "turns words away" in site.status().problems[0]
    site.submit(Retrain(site.settings.training, new_space=True))
    assert set(site.snapshot()) == set("awxyz") and not site.status().problems


def test_phrases_and_pretrained_words_need_rows_too(site):
    site.configure(counts={"max_words": 5, "phrases": True})
    site.write("a", "new york\n" * 9 + "san jose\n" * 6 + "new york jose\n")
    assert set(site.once().snapshot()) == {"new", "york", "san", "jose", "new york"}
    assert not site.faults()
    (site.folder / "start").write_text("word" + " 1" * 12)
    site.configure(training={"pretrained": "start"})
    with pytest.raises(GloveStreamError, match="max_words leaves no room"):
        site.submit(Retrain(site.settings.training))
