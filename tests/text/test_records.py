"""Tables and records: every form gives the same counts, and keeps every promise of plain text."""

import csv
import gzip
import io
import itertools
import json
import random
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from glove_stream.errors import GloveStreamError
from glove_stream.text import baskets, decoding
from glove_stream.text.formats import cells
from tests.support import random_lines, slow_counts

TEXTS = ['say "hi", then; go', "two\nlines here", "très | bon\tété", "", "the end"]
TOKENS = ["say hi then go", "two lines here", "très bon été", "the end"]
ROWS = [{"id": number, "text": text} for number, text in enumerate(TEXTS)]


def as_csv(rows, **dialect):
    out = io.StringIO()
    writer = csv.DictWriter(out, list(rows[0]), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue()


def as_parquet(rows):
    out = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), out, row_group_size=7)
    return out.getvalue()


def as_json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


WRITERS = {"csv": as_csv, "json": json.dumps, "jsonl": as_json_lines, "parquet": as_parquet}
SAVED = {
    **{f"a.{suffix}": write(ROWS) for suffix, write in WRITERS.items()},
    "excel.CSV": "\ufeffsep=;\r\n" + as_csv(ROWS, delimiter=";").replace("id;text", "ID; Text "),
    "titled.csv": "Text,\nExported today, by us\n,\n" + as_csv(ROWS) + ",\n\n",
    "a.tsv.gz": gzip.compress(as_csv(ROWS, delimiter="\t", quoting=csv.QUOTE_ALL).encode()),
    "no-suffix": as_csv(ROWS, delimiter="|"),
    "one-column.csv": as_csv([{"text": text} for text in TEXTS], delimiter=";"),
    "pandas.csv": pd.DataFrame(ROWS).to_csv().rstrip(),
    "joined.csv": as_csv(ROWS[:2]) + as_csv(ROWS[2:]),
    "pretty.json": "\ufeff" + json.dumps(ROWS, indent=2).replace("\n", "\r\n"),
    "a-line-each.json": "[\n" + ",\n".join(map(json.dumps, ROWS)) + "\n]\n",
    "strings.json": json.dumps(TEXTS),
    "objects": "\n".join(json.dumps(row, indent=1) for row in ROWS),
    "arrays.jsonl": as_json_lines([line.split() for line in TOKENS]),
    "arrays.json": json.dumps([line.split() for line in TOKENS]),
    "gaps": as_parquet([{"TEXT": text or None} for text in TEXTS]),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_to_save_the_documents_gives_the_same_counts(site, name):
    site.write(name, SAVED[name])
    assert site.count_only().counts() == slow_counts(TOKENS) and not site.status().skipped_records


@pytest.mark.parametrize("suffix", ["json", "jsonl", "parquet"])
def test_several_fields_make_one_document(site, suffix):
    site.configure(input={"fields": ["title", "meta.year", "tags"]})
    rows = [
        {"title": "Big News", "meta": {"year": 2020.0}, "tags": ["New York", None]},
        {"title": None, "meta": {"year": 1999.0}, "tags": ["old"]},
        {"title": "only this", "meta": None, "tags": None},
    ]
    site.write(f"a.{suffix}", WRITERS[suffix](rows))
    expected = [["big", "news", "2020", "new york"], "1999 old", "only this"]
    assert site.count_only().counts() == slow_counts(expected)


def test_threads_that_read_long_cells_leave_the_limit_of_csv_as_it_was():
    limit, interval = csv.field_size_limit(), sys.getswitchinterval()
    cell = "x" * (limit + 1)
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            read = pool.map(
                lambda text: cells.whole_rows(text, cells.Dialect(",", None), 1),
                [f"{cell}\n"] * 200,
            )
            assert all(rows.cells == [[cell]] for rows in read)
    finally:
        sys.setswitchinterval(interval)
    assert csv.field_size_limit(limit) == limit


def test_bad_rows_are_reported_by_line(site):
    site.write("a.csv", 'id,text\n1,"two\nlines"\n2,too,many\n3\n4,"never closed\n5,lost\n')
    skipped = site.once().status().skipped
    assert [each.line for each in skipped] == [4, 5, 6] and "never closed" in skipped[2].reason
    assert site.counts() == slow_counts(["two lines"]) and csv.field_size_limit() == 131072


@pytest.mark.parametrize("threads", [1, 3])
def test_odd_rows_among_many_good_ones_are_found_in_any_block(site, monkeypatch, threads):
    monkeypatch.setattr(decoding, "CHUNK_BYTES", 97)
    site.configure(training={"threads": threads})
    odd = {40: b"id,text\n", 80: b"1,too,many\n", 120: b"1,caf\xe9\n", 160: b"1\n", 200: b"\n"}
    content, texts, bad_lines = b"id,text\n", [], []
    for number in range(240):
        bad_lines += [content.count(b"\n") + 1] * (number in (80, 120, 160))
        texts.append(f"w{number % 7}" + ("\n\n" if number % 25 == 0 else " ") + f"w{number % 11}")
        content += odd.get(number, b"") + f'{number},"{texts[-1]}"\n'.encode()
    site.write("a.csv", content)
    assert [each.line for each in site.once().status().skipped] == bad_lines
    assert site.counts() == slow_counts([text.split() for text in texts])


def invoice_lines(seed, invoices=60):
    rng = random.Random(seed)
    return [
        {
            "invoice": number - rng.choice([0, 0, 0, 1, 3]),
            "item": f"I{rng.randrange(30)}",
            "line": f"{seed}-{number}-{n}",
        }
        for number in range(invoices)
        for n in range(rng.choice([1, 3, 3, 40]))
    ]


def baskets_of(rows):
    invoices = {row["invoice"] for row in rows}
    return [[row["item"].lower() for row in rows if row["invoice"] == each] for each in invoices]


def flat_counts(baskets):
    return Counter(pair for each in baskets for pair in itertools.combinations(sorted({*each}), 2))


@pytest.mark.parametrize("weighting", ["flat", "distance"])
@pytest.mark.parametrize("suffix", WRITERS)
def test_baskets_survive_stops_pauses_and_forgetting(
    site, small_parts, small_batches, suffix, weighting
):
    site.configure(
        input={"fields": ["item"], "group_by": "invoice", "unique_by": ["line"]},
        counts={"weighting": weighting},
    )
    rows, count = invoice_lines(0), flat_counts if weighting == "flat" else slow_counts
    content = WRITERS[suffix](rows[:99] + rows[50:])
    cuts = sorted(random.Random(0).sample(range(len(content)), 4))
    for cut in [*cuts, None]:
        site.write(f"a.{suffix}", content[:cut])
        site.count_only(batches=1).count_only(batches=1).count_only()
    assert site.counts() == count(baskets_of(rows)) and not site.status().skipped_records
    site.write(f"b.{suffix}", WRITERS[suffix](invoice_lines(1)))
    site.once().forget(f"a.{suffix}")
    assert site.counts() == count(baskets_of(invoice_lines(1))) and not site.faults()


@pytest.mark.parametrize(("on_edit", "counted"), [("add", "c"), ("replace", "d")])
def test_gathering_baskets_keeps_the_order_of_a_keys_forms(site, small_batches, on_edit, counted):
    settings = {"fields": ["item"], "group_by": "id", "unique_by": ["key"], "on_edit": on_edit}
    site.configure(input=settings, counts={"weighting": "flat"})
    between = "".join(f"x{n},x{n},x\n" for n in range(3000))
    site.write("a.csv", f"id,key,item\n1,1,a\n{between}2,2,b\n2,3,c\n1,3,d\n")
    assert site.once().counts() == {("b" if counted == "c" else "a", counted): 1}


def test_companions_come_from_the_counts(site):
    site.configure(counts={"weighting": "flat"})
    site.write("a.txt", "tea milk tea sugar\nmilk tea\nbeer crisps\n")
    found = [tuple(each.values()) for each in site.once().json("companions", "Tea")]
    assert found == [("milk", 2, round(2 / 6**0.5, 6)), ("sugar", 1, round(1 / 3**0.5, 6))]
    assert site.snapshot().counts[site.snapshot().rows(["tea"])[0]] == 3


def test_popularity_does_not_decide_among_companions(site):
    site.configure(counts={"weighting": "flat"})
    site.write("a.txt", "tea bag\n" * 3 + "tea pot\n" * 2 + "beer bag\n" * 50 + "cup saucer pot\n")

    def companions(*arguments):
        return [each["word"] for each in site.json("companions", *arguments)]

    site.once()
    assert (companions("tea"), companions("tea", "--by", "count")) == (
        ["pot", "bag"],
        ["bag", "pot"],
    )
    assert companions("tea", "cup") == ["pot", "saucer", "bag"]


def test_a_basket_past_the_limit_is_skipped_and_an_endless_group_is_refused(site, monkeypatch):
    monkeypatch.setattr(baskets, "MAX_RECORDS_HELD", 3000)
    site.configure(input={"fields": ["item"], "group_by": "id"}, counts={"weighting": "flat"})
    for name, size in (("large.csv", 2001), ("endless.csv", 3001)):
        rows = [{"id": 1, "item": "a"}, {"id": 1, "item": "b"}, {"id": "", "item": "c"}]
        site.write(name, as_csv(rows + [{"id": 2, "item": f"{size}-{n}"} for n in range(size)]))
    site.write("line.txt", "x y " * 400_000 + "\nc d\n")
    status = site.once().status()
    assert site.counts() == {("a", "b"): 1, ("c", "d"): 1}
    assert sorted((each.line, "2000 tokens" in each.reason) for each in status.skipped) == [
        *((1, True), (4, False), (5, True))
    ]
    assert 'sort the file by "id"' in site.rejections()["endless.csv"]


LINES = [line for line in random_lines(random.Random(0), 40) if line]


def export_of(numbers, write=as_csv):
    return write([{"id": number, "text": LINES[number]} for number in numbers])


def counts_of(numbers):
    return slow_counts(LINES[number] for number in numbers)


@pytest.mark.parametrize("key", ["id", "text"])
def test_a_record_belongs_to_the_first_file_that_held_it(site, key):
    site.configure(input={"unique_by": [key]})
    site.write("monday.csv", export_of([0, 1, 2, 1]))
    site.once().write("tuesday.parquet", export_of([3, 2, 1, 0], as_parquet))
    assert site.once().counts() == counts_of(range(4))
    site.forget("monday.csv")
    site.write("wednesday.json", export_of(range(5), json.dumps))
    assert site.once().counts() == counts_of([3, 4])
    site.forget("monday.csv", undo=True)
    assert site.once().counts() == counts_of(range(5)) and not site.faults()


def test_under_replace_the_latest_form_of_each_record_counts(site):
    site.configure(input={"unique_by": ["id"], "on_edit": "replace"})
    site.write("all.csv", export_of([0, 1, 2]))
    site.once().write(
        "all.csv", as_csv([{"id": 1, "text": "now corrected"}, {"id": 2, "text": LINES[2]}])
    )
    assert site.once().counts() == slow_counts(["now corrected", LINES[2]])
    site.write("other.csv", export_of([0, 1, 2]))
    assert site.once().counts() == counts_of([0, 1, 2])
    site.write("other.csv", export_of([0]))
    assert site.once().counts() == slow_counts(["now corrected", LINES[0], LINES[2]])


@pytest.mark.parametrize("write", [as_csv, as_json_lines])
def test_a_forgotten_table_stays_out_while_it_grows(site, write):
    site.write("feed.csv" if write is as_csv else "feed", export_of(range(20), write))
    (name,) = (path.name for path in site.once().input.iterdir())
    site.forget(name)
    site.write(name, export_of(range(30), write))
    site.write(f"older-{name}", export_of(range(15), write))
    site.once().write(f"copy-{name}", export_of(range(25), write))
    assert site.once().counts() == counts_of(range(20, 30))


@pytest.mark.parametrize("weighting", ["flat", "distance"])
def test_one_huge_group_is_not_held_beyond_the_memory(site, weighting):
    settings = {"fields": ["items"], "group_by": "id"}
    site.configure(input=settings, counts={"weighting": weighting}, training={"memory_mb": 8})
    huge = json.dumps({"id": 1, "items": [f"t{n}" for n in range(200)]}) + "\n"
    site.write("a.jsonl", huge * 400 + '{"id": 2, "items": ["a", "b"]}\n')
    if weighting == "flat":  # the basket is past its limit, so most of it need not be held
        assert site.once().counts() == {("a", "b"): 1} and site.status().skipped_records == 1
    else:
        with pytest.raises(GloveStreamError, match=r"raise training\.memory_mb to 10"):
            site.once()
        site.configure(training={"memory_mb": 10})
        assert site.once().status().tokens == 80_002
