"""Records under `input.unique_by`: correcting one, and erasing one."""

import json

import pytest

from glove_stream.errors import RefusedError
from tests.support import slow_counts


def export(texts, **others):
    return "".join(json.dumps({"id": n, "text": t, **others}) + "\n" for n, t in texts.items())


TEXTS = {number: f"record w{number}" for number in range(20)}


@pytest.fixture
def replacing(site):
    site.configure(input={"unique_by": ["id"], "on_edit": "replace"})
    site.write("first.jsonl", export(TEXTS))
    return site.once()


def test_a_later_file_corrects_a_record_even_if_the_first_is_gone(replacing):
    (replacing.input / "first.jsonl").unlink()
    replacing.once().write("later.csv", "id,text\n3,now corrected\n")
    assert replacing.once().counts() == slow_counts((TEXTS | {3: "now corrected"}).values())


def test_the_newest_date_wins_whatever_the_order_of_arrival(site):
    site.configure(input={"unique_by": ["id"], "on_edit": "replace", "date_field": "day"})
    for name, day in (("a", "2020-01-02"), ("b", "2020-01-03"), ("c", "2020-01-01")):
        site.write(name, export({1: f"from {name}"}, day=day))
        site.once()
    assert site.counts() == slow_counts(["from b"])


def test_a_record_stays_while_another_file_holds_it(replacing):
    replacing.write("archive.jsonl", export(dict(reversed(TEXTS.items()))))
    replacing.once().write("first.jsonl", export({99: "a fresh start"}))
    assert replacing.once().counts() == slow_counts([*TEXTS.values(), "a fresh start"])
    replacing.write("archive.jsonl", "")
    assert replacing.once().counts() == slow_counts(["a fresh start"]) and not replacing.faults()


def test_a_bad_record_does_not_keep_its_mended_form_out(site):
    site.configure(input={"unique_by": ["id"]})
    site.write("a.jsonl", export({1: "a b", 2: ["bad", 1.5]}))
    site.once().write("b.jsonl", export({2: "now mended"}))
    assert site.once().counts() == slow_counts(["a b", "now mended"])


def test_a_forgotten_export_that_is_mended_is_reported_and_counts_once_undone(replacing):
    replacing.forget("first.jsonl")
    replacing.write("first.jsonl", export(mended := {n: f"mended w{n}" for n in TEXTS}))
    assert "forgotten" in replacing.once().status().skipped[0].reason and not replacing.counts()
    replacing.forget("first.jsonl", undo=True)
    assert replacing.once().counts() == slow_counts(mended.values())
    assert not replacing.status().skipped_records


@pytest.mark.parametrize("on_edit", ["add", "replace"])
def test_one_record_is_forgotten_by_its_key_for_good(site, on_edit):
    site.configure(input={"unique_by": ["id", "shop"], "on_edit": on_edit})
    site.write("a.jsonl", export(TEXTS, shop="eu") + export({3: "another shop"}, shop="us"))
    with pytest.raises(RefusedError, match="each field"):
        site.once().forget(key=["3"])
    assert "forgot the record (2 tokens)" in site.run("forget", "--key", 3, "eu").stdout
    assert "w3" not in site.snapshot()
    site.forget("a.jsonl")
    site.forget("a.jsonl", undo=True)
    site.write("b.csv", "shop,id,text\neu,3,another form\n")
    left = [text for number, text in TEXTS.items() if number != 3] + ["another shop"]
    assert site.once().counts() == slow_counts(left) and not site.faults()
    site.forget(key=["3", "eu"], undo=True)
    back = "another form" if on_edit == "replace" else TEXTS[3]
    assert site.once().counts() == slow_counts([*left, back])


def test_a_record_is_taken_out_of_its_basket(site):
    site.configure(input={"fields": ["text"], "unique_by": ["id"], "group_by": "basket"})
    site.write("a.jsonl", export({1: "tea", 2: "gin", 3: "milk"}, basket=1))
    site.once().forget(key=["2"])
    assert site.counts() == slow_counts(["tea milk"]) and not site.faults()


def test_a_key_or_tag_stays_as_written_but_for_accents_and_whole_numbers(site):
    site.configure(input={"unique_by": ["id"], "tags": ["id"]})
    keys = ["1.1", "1.10", "12E3", "12000", "101", "101.0", 101.0, "\u00e9", "e\u0301"]
    site.write("a.json", json.dumps([{"id": key, "text": f"a w{n}"} for n, key in enumerate(keys)]))
    assert sorted(site.once().snapshot()) == ["a", "w0", "w1", "w2", "w3", "w4", "w7"]
    site.forget(key=["1.10"], where=["id=e\u0301", "id=12E3"])
    assert sorted(site.snapshot()) == ["a", "w0", "w3", "w4"]


@pytest.mark.parametrize("on_edit", ["add", "replace"])
def test_preview_shows_the_form_that_is_counted(site, on_edit):
    site.configure(input={"unique_by": ["id"], "on_edit": on_edit, "date_field": "day"})
    rows = [
        "1,2020-01-02,a first",
        "1,2020-01-03,a newest",
        "2,2020-01-01,a other",
        "1,2020-01-01,a last",
    ]
    path = site.write("a.csv", "\n".join(["id,day,text", *rows]))
    shown = {word for words in site.json("preview", path)["documents"] for word in words}
    assert (
        shown
        == {*site.once().snapshot()}
        == {"a", "other", "first" if on_edit == "add" else "newest"}
    )
