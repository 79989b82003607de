import json
import random
from datetime import date

import numpy as np
import pytest

from glove_stream.analysis import charts
from glove_stream.analysis.comparison import compare
from glove_stream.analysis.contexts import MOST_USES, Contexts, DatedText
from glove_stream.analysis.selection import Selector, read_selection
from glove_stream.analysis.timeline import Point, timeline
from glove_stream.errors import GloveStreamError
from glove_stream.text.dates import iso_day
from glove_stream.text.periods import period_of, read_period
from tests.support import TOPICS, random_lines, topical_text

LATER = {name: [w for w in words if w not in ("cat", "nile")] for name, words in TOPICS.items()}
LATER["metals"] += ["cat"]
LATER["colours"] += ["teal"]


def dated(site, documents):
    site.configure(input={"date_field": "day"})
    site.write("all", "\n".join(json.dumps({"day": d, "text": t}) for d, t in documents))
    return site.once()


@pytest.fixture
def documents():
    texts = {"2019-12-31": topical_text(0, 600), "2021-03-01": topical_text(1, 400, LATER)}
    found = [(day, line) for day, text in texts.items() for line in text.splitlines()]
    return random.Random(0).sample(found, len(found))


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("2020", "2020-01-01", "2020-12-31"),
        ("2020-2", "2020-02-01", "2020-02-29"),
        ("2020-w01", "2019-12-30", "2020-01-05"),
        ("2006 .. 2011/03/04", "2006-01-01", "2011-03-04"),
        ("..2011", "0001-01-01", "2011-12-31"),
        ("2011..", "2011-01-01", "9999-12-31"),
    ],
)
def test_periods_are_read(text, first, last):
    assert [*map(iso_day, read_period(text)[1:])] == [first, last]


@pytest.mark.parametrize("text", ["", "20", "2020-13", "2006-2011", "2021..2020", "2021-W53"])
def test_anything_else_is_refused(text):
    with pytest.raises(GloveStreamError, match="period"):
        read_period(text)


def test_a_day_lies_in_its_periods():
    day = date(2021, 1, 3).toordinal()
    names = [period_of(day, unit).name for unit in ("day", "week", "month", "year")]
    assert names == ["2021-01-03", "2020-W53", "2021-01", "2021"]


def test_contexts_are_summed_as_their_definition_says(site, monkeypatch):
    monkeypatch.setattr("glove_stream.analysis.contexts.ENOUGH_USES", 9)
    site.configure(counts={"window": 3, "min_count": 4})
    lines = random_lines(random.Random(0), 150)
    site.write("a.txt", "\n".join(lines))
    snapshot = site.once().snapshot()
    with site.store() as (store, txn):
        text = DatedText(store, txn, Selector(store, txn, str), snapshot)
        found = Contexts(text, np.arange(len(snapshot.words))).add(read_selection(".."))
    sums, uses = np.zeros_like(found.sums), np.zeros_like(found.uses)
    for number, line in enumerate(filter(None, lines), 1):
        rows = snapshot.rows(line.split())
        for place in np.flatnonzero(rows >= 0):
            if (rows[:place] == rows[place]).sum() >= MOST_USES:
                continue
            at = number % 2, rows[place]
            stride = 1 + uses[at] // 9
            for other in np.flatnonzero(rows >= 0):
                if 0 < (distance := abs(other - place)) <= 3 and uses[at] % stride == 0:
                    sums[at] += stride * text.vectors[rows[other]] / distance
            uses[at] += 1
    np.testing.assert_allclose(found.sums, sums, atol=1e-4)
    assert (found.uses == uses).all() and found.tally.tokens == len(" ".join(lines).split())


def test_a_long_line_is_counted_once(site, small_parts):
    site.write("a.txt", "one two three " * 12_000)
    snapshot = site.once().snapshot()
    with site.store() as (store, txn):
        (point,) = timeline(
            DatedText(store, txn, Selector(store, txn, str), snapshot),
            ["two"],
            "day",
            read_selection(".."),
        )["two"]
        assert txn.size("added") > 1
    assert (point.count, point.documents, point.per_million) == (12_000, 1, 333333.33)


def test_a_timeline_follows_a_word(site, documents):
    old, new = dated(site, documents).json(
        "timeline", "Cat", "--by", "year", "--plot", site.folder / "cat.PNG"
    )
    assert (old["period"], new["period"]) == ("2019", "2021")
    assert old["count"] == topical_text(0, 600).split().count("cat")
    assert old["per_million"] == pytest.approx(1e6 * old["count"] / 7200)
    assert set(old["neighbours"][:5]) <= set(TOPICS["animals"])
    assert set(new["neighbours"][:5]) <= set(TOPICS["metals"])
    assert (site.folder / "cat.PNG").read_bytes().startswith(b"\x89PNG")
    assert old["interval"][0] < old["per_million"] < old["interval"][1]
    both = site.json("timeline", "cat", "nile")
    assert [each["word"] for each in both] == ["cat", "cat", "nile", "nile"]
    unused = {"period": "2021-03", "count": 0, "documents": 0, "per_million": 0, "neighbours": []}
    assert both[3].items() > unused.items()


def test_a_comparison_finds_what_changed_rose_and_fell(site, documents):
    found = dated(site, documents).json("compare", "..2020", "2021-03")
    first, *others = found["changed"]
    assert first["word"] == "cat" and first["score"] > 10 * found["noise_floor"]
    assert all(first["score"] > 10 * each["score"] for each in others)
    holding = [day for day, text in documents if "cat" in text.split()]
    assert first["documents"] == [holding.count(day) for day in sorted(set(holding))]
    assert set(first["old_neighbours"][:5]) <= set(TOPICS["animals"])
    assert set(first["new_neighbours"][:5]) <= set(TOPICS["metals"])
    assert [found[way][0]["word"] for way in ("rising", "falling")] == ["teal", "nile"]
    assert "overlap" in site.run("compare", "2019..2021", "2021", expect=1).stderr
    assert "2019-12-31..2021-03-01" in site.run("compare", "2019", "2020", expect=1).stderr


def test_shuffled_dates_show_no_change(site, documents):
    days = random.Random(1).sample([day for day, _ in documents], len(documents))
    snapshot = dated(site, zip(days, (text for _, text in documents), strict=True)).snapshot()
    with site.store() as (store, txn):
        found = compare(
            DatedText(store, txn, Selector(store, txn, str), snapshot),
            *map(read_selection, ("2019", "2021")),
            99,
        )
    assert len(found.changed) <= 3 < found.compared
    assert not found.rising and not found.falling


def test_the_report_shows_periods_when_asked_and_else_needs_no_store(site, documents):
    word = "<b>$\\x{$"
    dated(site, [*documents, *[("2021-03-01", [word, "cat"])] * 40])
    page = site.run("report", "-", "--timeline", word, "--compare", "2019", "2021").stdout
    assert "Timeline of <bdi>&lt;b&gt;" in page and "Changed in use" in page and "<b>" not in page
    site.state.rename(site.folder / "elsewhere")
    assert "dated 2019-12-31 to 2021-03-01" in site.run("report", "-").stdout


@pytest.mark.parametrize("days", [["0001-01-01"], ["0001-01-01", "2020-01-01"]])
def test_any_stored_day_can_be_drawn(days):
    with charts.drawing():
        axes = charts.timeline_axes({"ice": [Point(d, 1, 1, 1.0, (0, 2), ["cold"]) for d in days]})
        assert charts.picture(axes, "png").startswith(b"\x89PNG")
