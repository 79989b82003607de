"""Documents with ids and fields, given to `train` and `Stream`."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest

import glove_stream
from glove_stream.errors import GloveStreamError
from tests.support import all_hits, articles, as_csv, with_unpacked


@pytest.fixture
def stream(site):
    site.configure(search={"searchable": True, "show": ["title"]}, training={"epochs": 2})
    return glove_stream.Stream(site.folder)


def texts_by_id(snapshot):
    return {hit.id: hit.text for hit in all_hits(snapshot)}


def test_a_hit_has_its_own_text_id_date_tags_and_fields(stream):
    table = pd.DataFrame(
        {
            "text": pd.Series(
                ["The Printer  JAMS!\nAgain.", "ink \ud800 low", "third"], dtype=object
            ),
            "id": [17, 18, 19],
            "team": [["support", "night"], None, "sales"],
            "title": ["Jam", np.nan, "T"],
            "day": pd.to_datetime(["2026-03-01", None, "2025-01-02"]),
        }
    )
    fields = table[["team", "title"]]
    snapshot = stream.update(table.text, table.day, ids=table.id, fields=fields, tags={"src": "db"})
    tags = {"team": ["support", "night"], "title": ["Jam"], "src": ["db"]}
    expected = "17", None, table.text[0], None, None, "2026-03-01", tags, {"title": "Jam"}
    assert snapshot.document(17) == snapshot.document("17") == glove_stream.Hit(*expected)
    second, today = snapshot.document(18), datetime.datetime.now(datetime.UTC).date().isoformat()
    assert (second.text, second.date, second.tags, second.fields) == (
        "ink ? low",
        today,
        {"src": ["db"]},
        {},
    )
    assert [hit.id for hit in snapshot.search("printer", where="team=night", period="2026-03")] == [
        "17"
    ]
    with pytest.raises(KeyError):
        snapshot.document("20")


def test_an_id_is_replaced_whatever_the_dates_and_the_last_in_a_call_wins(site, stream):
    stream.update(["old one", "other"], "2026-01-01", ids=["a", "b"])
    snapshot = stream.update(["first try", "new one"], ["2021-01-01", "2020-01-01"], ids=["a", "a"])
    assert texts_by_id(snapshot) == {"a": "new one", "b": "other"}
    assert site.counts().keys() == {("new", "one")} and not site.faults()


def test_a_removed_document_goes_from_the_counts_and_may_come_back(site, stream):
    (opaque,) = texts_by_id(stream.update(["no key"]))
    stream.update(["one two", "three four"], ids=["a", "b"])
    with pytest.warns(UserWarning, match="no document has these ids: 'c'"):
        assert texts_by_id(stream.remove(["a", opaque, "c"])) == {"b": "three four"}
    assert site.counts().keys() == {("four", "three")}
    assert stream.update(["back again"], ids=["a"]).document("a").text == "back again"


def test_ids_share_a_namespace_with_the_keys_of_files(site, stream):
    site.configure(input={"unique_by": ["id", "shop"], "on_edit": "replace"})
    file = site.write("a.csv", as_csv([{"id": n, "shop": "x", "text": f"row {n}"} for n in (1, 2)]))
    stream = glove_stream.Stream(site.once().folder)
    assert stream.update(["mine"], ids=["1\tx"]).document("1\tx").text == "mine"
    with pytest.raises(GloveStreamError, match=r"a\.csv holds the document '2"):
        stream.remove(["2\tx"])
    site.write("b.csv", as_csv([{"id": 1, "shop": "x", "text": "theirs"}]))
    assert site.once().snapshot().document("1\tx").text == "theirs"
    file.unlink()
    assert texts_by_id(stream.remove("2\tx")) == {"1\tx": "theirs"}


@pytest.mark.parametrize(
    "columns", [{"ids": ["a"] * 399}, {"fields": {"team": [1] * 401}}, {"date": ["soon"] * 400}]
)
@pytest.mark.usefixtures("small_batches")
def test_a_failed_update_counts_nothing_and_replaces_nothing(site, stream, monkeypatch, columns):
    monkeypatch.setattr("glove_stream.text.formats.listed._CHARS_AT_ONCE", 2000)
    stream.update(["the old text"], ids=["a"])
    with pytest.raises(ValueError, match=r"ids has fewer|'team'] has more|document 0"):
        stream.update(articles(0, 400), **{"ids": ["a"] * 400} | columns)
    assert texts_by_id(site.once().snapshot()) == {"a": "the old text"}
    assert site.published_tokens() == 3


@pytest.mark.parametrize("is_in_backup", [False, True])
def test_a_forgotten_id_stays_out_also_after_a_restore(site, stream, is_in_backup):
    stream.update(["kept text", "first secret"], ids=["a", "b"])
    site.run("backup", site.folder / "early")
    stream.update(["second secret", "more text"], ids=["b", "c"])
    site.run("backup", site.folder / "late")
    site.forget(key=["b"])
    for _ in range(2):
        site.run("restore", site.folder / ("late" if is_in_backup else "early"))
    with pytest.warns(UserWarning, match="forgotten, and stay out: 'b'"):
        snapshot = stream.update(["third secret"], ids=["b"])
    assert texts_by_id(snapshot).keys() == ({"a", "c"} if is_in_backup else {"a"})
    assert not any("secret" in pair for pair in site.counts())
    site.forget(key=["b"], undo=True)
    assert stream.update(["welcome"], ids=["b"]).document("b").text == "welcome"


def test_forgetting_an_earlier_update_leaves_the_later_form_of_its_id(site, stream):
    stream.update(["early text"], ids=["a"])
    early = stream.last_id
    stream.update(["later text"], ids=["a"])
    site.forget(ids=[early])
    assert texts_by_id(site.snapshot()) == {"a": "later text"}


def test_an_opaque_id_never_names_another_document(site, stream):
    stream.update(["first text"])
    site.run("backup", site.folder / "backup")
    lost = stream.update(["second text"]).search("second")[0].id
    site.run("restore", site.folder / "backup")
    with pytest.raises(KeyError):
        stream.update(["third text"]).document(lost)


def test_saves_and_pickles_hold_live_documents_only_and_rank_alike(stream, tmp_path):
    stream.update([*articles(0, 60), "my Hunter2 name1"], ids=range(61), fields={"n": range(61)})
    snapshot = stream.remove([60])
    for _ in range(2):
        snapshot.save(tmp_path / "saved")
    pickled = pickle.dumps(snapshot)
    files = [path.read_bytes() for path in (tmp_path / "saved/documents").iterdir()]
    assert not any(b"hunter2" in with_unpacked(each).lower() for each in files)
    assert b"Hunter2" not in with_unpacked(pickled)
    for copy in (
        glove_stream.open_snapshot(tmp_path / "saved", verify=True),
        pickle.loads(pickled),
    ):
        assert copy.search("name1 s3w3") == snapshot.search("name1 s3w3")
        assert copy.search("the", where="n=7")[0].id == "7"


def test_three_short_documents_are_searchable_with_no_word_vectors(tmp_path):
    snapshot = glove_stream.train(["buy milk", "call Anna", "water plants"], searchable=True)
    assert not len(snapshot) and [hit.text for hit in snapshot.search("plant")] == ["water plants"]
    assert not snapshot.guess(["milk"]).any() and not snapshot.encode("milk").any()
    snapshot.save(tmp_path / "saved")
    assert glove_stream.open_snapshot(tmp_path / "saved").search("anna")


def test_with_no_text_vectors_it_ranks_by_subwords_alone():
    snapshot = glove_stream.train(
        articles(0, 30), ids=range(30), searchable=True, text_vectors=False
    )
    assert snapshot.search("s3w3")[0].score == 1 and snapshot.search(like=3)


def test_a_setting_that_the_commands_would_undo_gives_a_warning(site):
    with pytest.warns(UserWarning, match=r"set search\.searchable in"):
        glove_stream.Stream(site.folder, searchable=True)
