"""No record is lost in silence: it is counted, left out by a setting, or reported."""

import csv
import io
import json
import random

import pytest

from glove_stream.errors import GloveStreamError
from glove_stream.text import decoding
from tests.support import previewed, slow_counts, texts_in

STRAY = (
    'id\ttext\tlabel\n1\t"ice is cold\tpos\n2\tsteam\tneg\n3\t12" pipe\tpos\n4\t"Rain" fell\tneg\n'
)
MESSAGES = {"chats": [{"messages": [{"text": "a b"}, {"text": "c"}], "n": 12}, {"messages": ["d"]}]}


@pytest.mark.parametrize(
    ("name", "content", "settings", "expected"),
    [
        ("a.tsv", STRAY, {}, ["ice is cold", "steam", "12 pipe", "rain fell"]),
        ("a.tsv", STRAY, {"quoting": "none"}, ["ice is cold", "steam", "12 pipe", "rain fell"]),
        ("a.tsv", 'id\ttext\n1\t"a\n2\tb"\n', {"quoting": "none"}, ["a", "b"]),
        ("a.tsv", 'id\ttext\n1\t"a\n2\tb"\n', {"quoting": "double"}, ["a 2 b"]),
        (
            "a.csv",
            'text,x\n"a \\"b\\", c\\\\",1\nC:\\new\\,2\n',
            {"quoting": "backslash"},
            ["a b c", "c new"],
        ),
        (
            "a.tsv",
            'id\ttext\n1\t"a\\nb\\tc\n2\t\\N\n3\td\\\\new\n',
            {"quoting": "backslash"},
            ["a b c", "d new"],
        ),
        ("a.csv", 'id,text\n1,"a, b" \n2,"c" d\n', {}, ["a b", "c d"]),
        ("a.csv", '3,"a, b",c\n1,2,3\n', {"header": False, "fields": [2, "3"]}, ["a b c", "2 3"]),
        ("a.tsv", "1\ta, b\n2\tc, d\n", {"header": False, "json_field": 2}, ["a b", "c d"]),
        ("a.csv", "S,C,C\na,b,c\nd,,e\n", {"fields": ["s", "c"]}, ["a b c", "d e"]),
        ("a.csv", "sep=~\nid~text\n1~a, b\n", {}, ["a b"]),
        ("a.csv", "text\na b\nemail|text|phone\nc d\n", {}, ["a b", "email text phone", "c d"]),
        ("a.csv", "id,type,format,text\n1,text,text,hello\n", {}, ["hello"]),
        ("a.json", json.dumps(MESSAGES), {"records": "chats.messages"}, ["a b", "c", "d"]),
        (
            "a.jsonl",
            '{"t": "a", "c": [{"b": "b c"}, {"b": "d"}]}',
            {"fields": ["t", "c.b"]},
            ["a b c d"],
        ),
        ("a.xml", "<a><![CDATA[b <i>c</i>\nd]]></a>", {"html": True}, ["b c", "d"]),
        (
            "a.csv",
            "o,i\n1,101.0\n2,1.01E2\n1.0,007\n2,85123E5\n",
            {"fields": ["i"], "group_by": "o"},
            ["101 007", "101 85123e5"],
        ),
    ],
)
def test_tables_are_read_as_their_writers_meant(
    site, monkeypatch, name, content, settings, expected
):
    monkeypatch.setattr(decoding, "CHUNK_BYTES", 11)
    found = previewed(site, name, content, **settings)
    assert texts_in(found) == expected and not found.skipped


@pytest.mark.parametrize(
    ("name", "content", "settings", "message"),
    [
        ("a.tsv", 'id\ttext\n1\t"a\n2\tb"\n', {}, "line 2.*input.quoting"),
        ("a.tsv", 'id\ttext\n1\t"a\n2\tb\n', {}, "line 2.*input.quoting"),
        ("a.tsv", "id\ttext\n1\ta\n2\t\\N\n", {}, "line 3.*input.quoting"),
        ("a.csv", 'text,x\n"a \\"b\\", c",\n', {}, "backslash.*input.quoting"),
        ("a.csv", "3,a b\n4,c d\n", {}, r"input\.header = false.*from 1$"),
        (
            "a.csv",
            "text,b\nc,d\n",
            {"date_field": "day"},
            r'no column "day" \(input.date_field\); its.*b$',
        ),
        ("a.json", json.dumps(MESSAGES), {}, '"chats" holds the records, set input.records$'),
        ("a.json", json.dumps(MESSAGES), {"records": "chat"}, 'no array at "chat"'),
        ("a.jsonl", '{"text": "a"}', {"where": ["lang=en"]}, 'no record has the field "lang"'),
        ("a.csv", "text,d\na,1641600000\nb,811987200000\n", {"date_field": "d"}, "epoch_ms"),
        ("a.vtt", "WEBVTT\n\n00:00.000 --> 00:01.500\nIce.\n", {}, "subtitle"),
    ],
)
def test_what_is_unclear_is_refused_with_the_setting_that_would_help(
    site, name, content, settings, message
):
    with pytest.raises(GloveStreamError, match=message):
        previewed(site, name, content, **settings)


@pytest.mark.parametrize(
    ("name", "content", "settings", "warning"),
    [
        ("a.jsonl", '{"a": "b c"}\n', {"fields": ["a", "typo"]}, 'no record has the field "typo"'),
        ("a.csv", "text\nb c\n", {"tags": ["shop"]}, 'no record has the field "shop"'),
        ("a.txt", "101,102,103\n104,105\n", {}, "numbers with commas"),
        ("a.tsv", "id\ttext\n1\tb\\nc\n", {}, "input.quoting"),
    ],
)
def test_a_likely_mistake_is_warned_of(site, name, content, settings, warning):
    assert warning in previewed(site, name, content, **settings).warnings[0]
    assert warning in site.once().status().warnings[0].reason


@pytest.mark.parametrize("seed", range(6))
def test_any_cells_come_back_under_each_way_of_quoting(site, monkeypatch, seed):
    rng, out = random.Random(seed), io.StringIO()
    monkeypatch.setattr(decoding, "CHUNK_BYTES", rng.choice([13, 100]))
    marks = ['"', ",", "\n", "\\", " ", "\t", '""', ";", '\\"']
    rows = [
        [f" w{rng.randrange(9)} ".join(rng.choices(marks, k=4)) for _ in "ab"] for _ in range(60)
    ]
    is_doubled = seed % 2 == 0
    dialect = (
        {} if is_doubled else {"doublequote": False, "escapechar": "\\", "quoting": csv.QUOTE_ALL}
    )
    csv.writer(out, **dialect).writerows([["a", "b"], *rows])
    site.configure(input={"fields": ["a", "b"], "quoting": "double" if is_doubled else "backslash"})
    site.write("a.csv", out.getvalue())
    words = [[word for word in " ".join(row).split() if word[0] == "w"] for row in rows]
    assert site.count_only().counts() == slow_counts(words) and not site.status().skipped


def test_the_three_numbers_of_a_file_add_up(site):
    rows = ["1,a b,en,5", "2,c d,de,5", "3,e f,en,3.5", "1,g h,en,4", '4,"i j,en,4', "5,k l,fr,4.0"]
    rows += ['6,"m" n,en,x', "7", ",,,", "8,o p,en,5,extra", ",q r,en,5"]
    content = "\n".join(["id,text,lang,rating", *rows, ""])
    where = ["lang=en", "lang = 'fr'", "rating>=4"]
    found = previewed(site, "a.csv", content, where=where, unique_by=["id"])
    (entry,) = site.once().json("inputs")
    numbers = [entry[f"{kind}_records"] for kind in ("counted", "left_out", "skipped")]
    assert numbers == [found.counted_records, found.left_out_records, found.skipped_records]
    assert numbers == [2, 3, 5] and site.counts() == slow_counts(["a b", "k l"])


@pytest.mark.parametrize(
    ("condition", "kept"),
    [
        ("v=1", [1, 1.0, "1", [2, 1]]),
        ("v!=1", [True, None, 10, "2020-03-01T10:00"]),
        ("v=true", [True]),
        ("v>2", [10]),
        ("v=", [None]),
        ("v<=2020-03-01", ["2020-03-01T10:00"]),
    ],
)
def test_where_compares_values_of_any_type(site, condition, kept):
    values = [1, 1.0, "1", [2, 1], True, None, 10, "2020-03-01T10:00"]
    content = json.dumps([{"text": f"w{n}", "v": value} for n, value in enumerate(values)])
    found = texts_in(previewed(site, "a.json", content, where=[condition]))
    assert repr([values[int(text[1:])] for text in found]) == repr(kept)


def test_a_bare_na_is_a_gap_only_where_strings_are_quoted(site):
    by_r = '"","text","n"\n"1","rain, NA, snow",1e+05\n"2",NA,NA\n"3","NA",TRUE\n'
    assert texts_in(previewed(site, "r.csv", by_r)) == ["rain na snow", "na"]
    assert texts_in(previewed(site, "other.csv", 'text,n\n"a, b",1\nNA,2\nrain,3\n')) == [
        "a b",
        "na",
        "rain",
    ]
