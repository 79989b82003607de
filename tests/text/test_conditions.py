"""`input.where` compares values as people write them."""

import json

import pytest

from tests.support import previewed, texts_in


def kept(site, condition, values, separator=",", **settings):
    """The values that are kept, and the lines that are reported."""
    rows = [f'w{n}{separator}"{value}"' for n, value in enumerate(values)]
    content = "\n".join([f"text{separator}v", *rows, f"last{separator}"])
    found = previewed(site, "a.csv", content, where=[condition], **settings)
    return [values[int(each[1:])] for each in texts_in(found)], [
        each["line"] for each in found.skipped
    ]


@pytest.mark.parametrize(
    ("condition", "meeting", "failing"),
    [
        (
            "v>=2021-01-01",
            ["14 March 2022", "2021/1/1", "1640995200"],
            ["25 March 2019", "2020-12"],
        ),
        (
            "v<=2021-03",
            ["2021-03-31T23:59", "Mar 5, 2021"],
            ["2021-04-01", "2021-03-31T23:00-05:00"],
        ),
        ("v>2020", ["1 Jan 2021", "2021"], ["31 Dec 2020", "2020"]),
        ("v=2021-03-05", ["5 March 2021", "2021-03-05 10:00"], ["2021-03-06", "never"]),
        ("v<2021-03-05T10:00", ["2021-03-05 09:59"], ["2021-03-05T12:00+02:00"]),
        (
            "v>=1000",
            ["1,200", "$1,234.50", "1 000", "1.234,5", "1e3"],
            ["999", "4,5", "\u22122000"],
        ),
        ("v>4", ["4,5", "5%", "10"], ["3,5", "4.0"]),
        ("v=1.5", ["1.50", "1.5"], ["15"]),
        ("v=7", ["7", "7.0"], ["007"]),
        ("v=Orl\u00e9ans", ["Orl\u00e9ans", "Orle\u0301ans"], ["Lyon"]),
        ("v>=M", ["Moscow", "Paris"], ["Lyon"]),
    ],
)
def test_dates_numbers_and_text_are_compared_as_such(site, condition, meeting, failing):
    assert kept(site, condition, meeting + failing) == (meeting, [])


def test_a_value_that_cannot_be_compared_is_reported(site):
    assert kept(site, "v>=2021-01-01", ["2022-01-01", "03/04/2021", "soon"]) == (
        ["2022-01-01"],
        [3, 4],
    )
    assert kept(site, "v>=100", ["200,5", "1.200", "many"], ";") == (["200,5"], [3, 4])
    dates = {"date_field": "v", "date_format": "%d/%m/%Y"}
    assert kept(site, "v>=01/04/2021", ["03/04/2021", "04/03/2021"], **dates) == (
        ["03/04/2021"],
        [],
    )


def test_a_json_string_is_no_number(site):
    content = json.dumps([{"text": "a", "v": "1.1"}, {"text": "b", "v": "1.10"}])
    assert texts_in(previewed(site, "a.json", content, where=["v=1.10"])) == ["b"]


def test_a_path_is_found_however_its_dots_are_shared(site):
    forms = [
        {"a": {"b": {"c": 1}}},
        {"a.b.c": 1},
        {"a.b": {"c": 1}},
        {"a": {"b.c": 1}},
        {"a.b": {"c": 2}},
    ]
    content = json.dumps([{"text": f"w{n}"} | form for n, form in enumerate(forms)])
    assert texts_in(previewed(site, "a.json", content, where=["a.b.c=1"])) == [
        "w0",
        "w1",
        "w2",
        "w3",
    ]


def test_a_filter_that_keeps_nothing_is_named_with_the_values_seen(site):
    site.configure(input={"where": ["lang=EN"]})
    site.write("a.csv", "text,lang\na b,en\nc d,de\n")
    status = site.once().status()
    assert "lang has 'en', 'de'" in status.warnings[0].reason and status.problems
    assert "'de'" not in (site.state / "status.json").read_text()  # which others may read
    site.write("a.csv", "text,lang\na b,en\nc d,de\ne f,EN\n")
    assert not site.once().status().warnings and not site.status().problems
