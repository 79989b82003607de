"""Evidence, groups and examples."""

import json

import numpy as np
import pytest

from glove_stream.analysis.evidence import Tally, growth
from tests.support import TOPICS, topical_text

MOVED = TOPICS | {"animals": TOPICS["animals"][1:], "metals": [*TOPICS["metals"], "cat"]}


def tally_of(uses):
    """From a table of documents by words."""
    sizes = uses.sum(axis=1)
    sums = uses.sum(axis=0), (uses > 0).sum(axis=0), (uses**2).sum(axis=0), sizes @ uses
    text = sizes.sum(), len(sizes), *[(sizes**2).sum()] * 2
    return Tally(np.column_stack(sums).astype(float), np.array(text, float))


def bursty_uses(rng, documents):
    return rng.poisson(rng.gamma(0.1, 10, (documents, 400)))


def test_bursty_words_make_no_finding_and_a_real_rise_does():
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(20):
        old, new = bursty_uses(rng, 600), bursty_uses(rng, 300)
        new[:, 0] += rng.poisson(3, 300)
        old[:, 1], new[:, 1], new[7, 1] = 0, 0, 500
        doublings, is_sure = growth(tally_of(old), tally_of(new))
        assert is_sure[0] and doublings[0] > 1 and not is_sure[1]
        alarms += is_sure[2:].any()
    assert alarms <= 3


def test_an_interval_mostly_holds_the_true_share():
    low, high = tally_of(bursty_uses(np.random.default_rng(0), 1000)).intervals()
    assert 0.9 < np.mean((low < 1 / 400) & (high > 1 / 400)) < 0.995


@pytest.fixture
def venues(site):
    site.configure(input={"date_field": "day", "tags": ["venue", "half"]})
    texts = {
        ("2019-01-01", "acl"): topical_text(0, 600),
        ("2021-01-01", "kdd"): topical_text(1, 400, MOVED),
    }
    records = [
        {"day": day, "venue": venue, "half": number % 2, "text": line}
        for (day, venue), text in texts.items()
        for number, line in enumerate(text.splitlines())
    ]
    records.append({"day": "2022-01-01", "text": "one lone cat sat down"})
    site.write("papers.jsonl", "\n".join(map(json.dumps, records)))
    return site.once()


def test_two_tags_give_what_two_periods_give(venues):
    by_tag, by_date = (
        venues.json("compare", *s) for s in (("venue=acl", "venue=kdd"), (2019, 2021))
    )
    assert by_tag["changed"][0]["word"] == "cat" and by_tag["untagged"] == {"venue": 1}
    for name in ("changed", "rising", "falling", "noise_floor", "documents"):
        assert by_tag[name] == by_date[name]


def test_where_narrows_and_a_wrong_group_is_named(venues):
    assert venues.json("compare", 2019, 2021, "--where", "half=0")["documents"] == [300, 200]
    (point,) = venues.json("timeline", "cat", "--where", "venue=kdd")
    assert point["count"] == topical_text(1, 400, MOVED).split().count("cat")
    assert "overlap in 300" in venues.run("compare", "venue=acl", "half=0", expect=1).stderr
    assert "has venue=www" in venues.run("compare", "venue=acl", "venue=www", expect=1).stderr


def test_the_command_says_when_nothing_differs(venues):
    shown = venues.run("compare", "half=0", "half=1").stdout
    assert "Rising: none" in shown and "Falling: none" in shown


def test_examples_are_stored_uses_with_their_day_and_source(venues):
    (found,) = venues.json("examples", "Lone Cat")
    assert (found["day"], found["source"]) == ("2022-01-01", "papers.jsonl")
    assert (found["before"], found["word"], found["after"]) == ("one", "lone cat", "sat down")
    lines = topical_text(1, 400, MOVED).splitlines()
    for each in venues.json("examples", "cat", "--where", "venue=kdd"):
        assert "{before} {word} {after}".format(**each).strip() in lines
    assert "No such document" in venues.run("examples", "lone", "--period", 2019).stdout


def test_a_comparison_shows_the_uses_that_are_typical_of_each_side(venues):
    shown = venues.json("compare", 2019, 2021, "--examples", 2)["changed"][0]["examples"]
    for side, topic in (("old", "animals"), ("new", "metals")):
        assert len(shown[side]) == 2
        for each in shown[side]:
            around = f"{each['before']} {each['after']}".split()
            assert sum(word in TOPICS[topic] for word in around) > len(around) / 3
