"""Records that are written anew count once, and forgotten ones stay out."""

import csv
import json
import random
from datetime import UTC, datetime, timedelta, timezone

import pytest
from xxhash import xxh3_64_intdigest

from glove_stream.text.formats.columns import hash_record
from tests.support import as_csv, as_jsonl, as_parquet, slow_counts


def rows(topic, count=30):
    rng = random.Random(topic)
    texts = (" ".join(f"{topic}{rng.randrange(20)}" for _ in range(8)) for _ in range(count))
    return [{"id": number, "text": text} for number, text in enumerate(texts)]


def counts_of(*lists):
    return slow_counts([row["text"] for each in lists for row in each])


def with_column(records):
    return [record | {"seen": "yes"} for record in records]


def shuffled(records):
    return random.Random(0).sample(records, len(records))


REWRITES = {
    "spacing": lambda records: as_jsonl(records, separators=(",", ":")),
    "key order": lambda records: as_jsonl([dict(reversed(r.items())) for r in records]),
    "an array": lambda records: json.dumps(records, indent=2),
    "quoting": lambda records: as_csv(records, quoting=csv.QUOTE_ALL, delimiter=";"),
    "parquet": as_parquet,
    "a column": lambda records: as_jsonl(with_column(records)),
    "no ids": lambda records: as_jsonl([{"text": record["text"]} for record in records]),
    "order": lambda records: as_jsonl(shuffled(records)),
    "all at once": lambda records: as_csv(shuffled(with_column(records))),
}


@pytest.mark.parametrize("on_edit", ["add", "replace"])
def test_each_way_to_write_a_file_anew_adds_only_its_new_records(site, on_edit):
    site.configure(input={"on_edit": on_edit})
    for number, name in enumerate(REWRITES):
        site.write(name, as_jsonl(rows(f"kept{number}x")))
        site.write(f"gone/{name}", as_jsonl(rows(f"gone{number}x")))
    site.once().forget("gone")
    expected = []
    for number, (name, rewrite) in enumerate(REWRITES.items()):
        site.write(name, rewrite(kept := rows(f"kept{number}x", 31)))
        site.write(f"gone/{name}", rewrite(gone := rows(f"gone{number}x", 31)))
        expected += kept + gone[30:]
    assert site.once().counts() == counts_of(expected) and not site.faults()


def test_every_form_that_a_path_has_held_is_known_elsewhere(site):
    site.write("a.jsonl", as_jsonl(records := rows("ice")))
    site.once().write("a.jsonl", as_jsonl(with_column(records)))
    site.once().write("first.csv", as_csv(records[:20]))
    site.write("second.parquet", as_parquet(with_column(records)[5:]))
    assert site.once().counts() == counts_of(records)


def test_forgotten_text_stays_out_of_its_path_whatever_that_held_meanwhile(site):
    site.write("a.jsonl", as_jsonl(rows("secret")))
    site.once().forget("a.jsonl")
    site.write("a.jsonl", as_jsonl(rows("ice")))
    site.once().write("a.jsonl", as_jsonl(rows("gas") + with_column(rows("secret")[3:6])))
    assert site.once().counts() == counts_of(rows("ice"), rows("gas"))


@pytest.mark.parametrize("size", [5, 200])
def test_a_daily_file_of_recurring_texts_counts_whole(site, size):
    rng, days = random.Random(0), []
    for day in range(3):
        texts = rng.choices(["disk is full", "job has failed", "all is well"], k=size)
        days.append([{"time": f"{day}.{n}", "text": text} for n, text in enumerate(texts)])
        site.write("today.jsonl", as_jsonl(days[-1]))
        site.once()
    assert site.counts() == counts_of(*days)


def test_the_same_texts_under_a_new_date_are_new_documents(site):
    site.configure(input={"date_field": "day"})
    for day in ("2020-01-01", "2020-01-02"):
        site.write("today.csv", as_csv([record | {"day": day} for record in rows("ice")]))
        site.once()
    assert site.tokens_by_day() == {"2020-01-01": 240, "2020-01-02": 240}


def test_a_trimmed_log_gains_a_text_that_it_has_lost(site):
    site.write("log.jsonl", as_jsonl(records := rows("ice")))
    again = [record | {"id": 100 + record["id"]} for record in records[:2]]
    site.once().write("log.jsonl", as_jsonl(records[2:] + again))
    assert site.once().counts() == counts_of(records, again)


@pytest.mark.parametrize("on_edit", ["add", "replace"])
def test_a_corrected_tag_takes_the_place_of_the_old_one(site, on_edit):
    site.configure(input={"tags": ["team"], "on_edit": on_edit})
    records = [record | {"team": "a"} for record in rows("ice")]
    for team in ("a", "b", "a", "c"):
        records[3]["team"] = team
        site.write("a.jsonl", as_jsonl(records))
        site.once()
    site.forget(where=["team=a"])
    assert site.counts() == counts_of(records[3:4])
    assert "no document has that tag" in site.run("forget", "--where", "team=b", expect=1).stderr


def test_an_export_sorted_anew_at_another_path_is_named(site):
    site.write("monday.csv", as_csv(rows("ice")))
    site.write("other.csv", as_csv(rows("gas")))
    site.once().write("tuesday.csv", as_csv(shuffled(rows("ice", 33))))
    (warning,) = site.once().status().warnings
    assert warning.path == "tuesday.csv"
    assert "monday.csv" in warning.reason and "unique_by" in warning.reason


def test_a_parquet_row_is_known_whatever_the_settings_read(site):
    records = [record | {"day": "2020-03-01", "state": "live"} for record in rows("ice", 31)]
    site.write("a.parquet", as_parquet(records[:30]))
    site.once().configure(
        input={"date_field": "day", "on_edit": "replace", "where": ["state=live"]}
    )
    records[7]["state"] = "withdrawn"
    site.write("a.parquet", as_parquet(records))
    assert site.once().counts() == counts_of(records[:7], records[8:])


def test_the_hash_of_a_record_never_changes():
    """Stores keep it. A time is the same in any zone."""
    noon = datetime(2020, 1, 1, 12, tzinfo=UTC)
    record = {"text": " ice ", "n": 1.0, "m": {"x": [1, "é"], "y": None}, "t": noon, "ok": True}
    written = 'm.x\x1f[1, "é"]\x1en\x1f1\x1eok\x1ftrue\x1et\x1f2020-01-01T12:00:00\x1etext\x1fice'
    for moment in (noon, noon.astimezone(timezone(timedelta(hours=2)))):
        assert hash_record((record | {"t": moment}).items()) == xxh3_64_intdigest(written.encode())


@pytest.mark.parametrize("runs_between", [0, 2])
def test_a_deleted_copy_keeps_no_replaced_line_counted(site, runs_between):
    site.configure(input={"on_edit": "replace"})
    site.write("a.jsonl", as_jsonl(records := rows("ice")))
    copy = site.write("copy.jsonl", as_jsonl(records))
    site.once()
    copy.unlink()
    for _ in range(runs_between):
        site.once()
    site.write("a.jsonl", as_jsonl(records[3:]))
    assert site.once().counts() == counts_of(records[3:])
    site.write("copy.jsonl", as_jsonl(records))  # it was only out of sight
    assert site.once().counts() == counts_of(records)


@pytest.mark.parametrize(("target", "is_one_scan"), [("b", True), ("other", True), ("b", False)])
def test_a_rename_with_an_edit_replaces_but_a_deleted_file_stays(site, target, is_one_scan):
    site.configure(input={"on_edit": "replace"})
    path = site.write("a", as_jsonl(records := rows("ice")))
    site.write("other", as_jsonl(rows("gas")))
    site.once()
    path.unlink()
    if not is_one_scan:
        site.once()
    site.write(target, as_jsonl(edited := records[:10] + records[13:]))
    others = rows("gas") * (target != "other")
    assert site.once().counts() == counts_of(edited if is_one_scan else records, others)
