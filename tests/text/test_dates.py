import json
from datetime import UTC, date, datetime, timedelta

import pandas as pd
import pytest

import glove_stream
from glove_stream.errors import GloveStreamError
from glove_stream.text.dates import date_in_path, day_of, iso_day, read_day

MARCH = "2020-03-01"


@pytest.mark.parametrize(
    ("value", "format"),
    [
        *((text, "") for text in (MARCH, " 2020/03/01 ", "20200301", "2020-W09-7")),
        *((f"2020-03-01{hour}", "") for hour in ("T23:59:59Z", " 00:00", "t10:00:00.123456789z")),
        *((text, "") for text in ("2020-02-29T23:30:00-05:00", "2020-03-01 10:00:00 UTC")),
        *((1583020800 * ticks, "") for ticks in (1, 1.0, 10**3, 10**6, 10**9)),
        *((value, "") for value in ("1583107199.5", 20200301, 20200301.0, date(2020, 3, 1))),
        (datetime(2020, 3, 1, 12, tzinfo=UTC), "%d.%m.%Y"),
        ("1/3/2020 8:26", "%d/%m/%Y %H:%M"),
        ("Mar 2020", "%b %Y"),
        (1583020800, "%s"),
        *(
            (1583020800 * 1000**n, f"epoch_{unit}")
            for n, unit in enumerate(["s", "ms", "us", "ns"])
        ),
        *((text, "") for text in ("Sat, 29 Feb 2020 22:00:00 EST", "1 March 2020", "2020.3.1")),
        *((text, "") for text in ("Sat Feb 29 21:10:05 PST 2020", "2020-03-02 00:30:00 +0100 CET")),
        *(
            (text, "")
            for text in ("2020-03-02 05:00:00+05:30", "2020-02-29 20:00:00.5-05", "1.5830208E9")
        ),
        ("Mon Mar 02 2020 00:30:00 GMT+0100 (Central European Time)", ""),
        ("2020-03-02T00:30+01:00[Europe/Paris]", ""),
        ("29/02/2020 22:00 EDT", "%d/%m/%Y %H:%M %Z"),
    ],
)
def test_dates_are_read(value, format):
    assert iso_day(read_day(value, format)) == MARCH


def test_old_dates_are_read():
    assert iso_day(read_day(-757382400)) == iso_day(read_day(1946.0, "%Y")) == "1946-01-01"
    assert iso_day(read_day(86400, "%s")) == "1970-01-02"


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        *((value, "missing") for value in (None, "", " ", float("nan"), pd.NaT)),
        *((value, "is not") for value in ("01/03/2020", "1-3-20", "2020-02-30", "2020-03", "soon")),
        *((value, "is not") for value in (2020, 43891, 0, "01032020", 202003011200, True, [MARCH])),
        *((value, "is not") for value in (float("inf"), "9" * 5000, "0001-01-01T00:00+05:00")),
        *(
            (value, "is not")
            for value in ("March 2020", "1 Mar 20", "1 Mar 2020 10:00 IST", "Mar 1")
        ),
        (811987200000, "is not"),
        *((value, "future") for value in ("2999-01-01", 8_000_000_000.5)),
    ],
)
def test_nothing_is_guessed(value, cause):
    with pytest.raises(ValueError, match=cause):
        read_day(value)


@pytest.mark.parametrize(
    ("name", "day"),
    [
        *((name, MARCH) for name in ("feed-2020-03-01.txt", "2020/03/01/a", "2020-03-01T10.log")),
        *((name, MARCH) for name in ("2019-01-01/2020-03-01", "2020-03-01/2999-01-01")),
        *((name, "1970-01-01") for name in ("2999-01-01", "2020-13-01", "a20200301", "2020/03")),
        *((name, MARCH) for name in ("year=2020/month=3/day=01/a", "dt=20200301/a", "2020/3/1/a")),
        *(
            (name, MARCH)
            for name in ("log_20200301T1015Z", "2020_03_01.txt", "2020-03-01/20190101")
        ),
        ("year=2020/month=03/part-0", MARCH),
        *((name, "1970-01-01") for name in ("12020-03-01", "2020-03-011", "2020-03/01")),
    ],
)
def test_a_path_gives_a_day_only_if_that_is_clear(name, day):
    assert iso_day(date_in_path(name) or day_of(0)) == day


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "parquet"])
def test_records_have_their_days_in_any_format(site, suffix):
    dates = ["2020-03-02", "2020-03-01", None, "2020-03-02", "2999-01-01"]
    frame = pd.DataFrame({"text": ["a b", "c d e", "f g", "h i", "j k"], "When": dates})
    content = {
        "jsonl": frame.to_json(orient="records", lines=True),
        "json": frame.to_json(orient="records"),
        "csv": frame.to_csv(),
        "parquet": frame.assign(When=[d and date.fromisoformat(d) for d in frame.When.fillna("")])
        .replace("", None)
        .to_parquet(),
    }
    site.configure(input={"date_field": "When"})
    site.write(f"1999-01-01.{suffix}", content[suffix])
    status = site.once().status()
    assert site.tokens_by_day() == {"2020-03-01": 3, "2020-03-02": 4}
    missing, future = (each.reason for each in status.skipped)
    assert "missing" in missing and "future" in future


def test_small_files_and_baskets_have_their_days(site):
    rule = {"match": "*.csv", "group_by": "basket", "date_format": "%d/%m/%Y"}
    site.configure(input={"date_field": "day", "rules": [rule]})
    site.write("one.jsonl", json.dumps({"text": "a b", "day": MARCH}))
    site.write("2020/03/02/two.txt", "a b c\nd")
    site.write("three.csv", "text,day,basket\na,03/03/2020,1\nb,04/03/2020,1\n,,\n")
    site.write("four.txt", "a b c d e")
    today = datetime.fromtimestamp(site.once().json("inputs")[0]["time"], UTC).date().isoformat()
    assert site.tokens_by_day() == {MARCH: 2, "2020-03-02": 4, "2020-03-03": 2, today: 5}
    assert site.json("versions")[0]["dates"] == {"first": MARCH, "last": today}
    assert site.json("preview", "one.jsonl")["dates"] == {"first": MARCH, "last": MARCH}
    assert not site.status().skipped


@pytest.mark.parametrize("format", ["%d %b", "%Q", "YYYY-MM-DD", "%Y%Y"])
def test_a_format_that_cannot_give_a_day_is_refused(site, format):
    site.configure(input={"date_format": format})
    with pytest.raises(GloveStreamError, match=r"input\.date_format"):
        site.once()


def test_an_update_has_the_day_that_it_is_given(site):
    stream = glove_stream.Stream(site.folder, date_field="unused")
    assert stream.update(["a b"], date=MARCH).manifest["dates"]["last"] == MARCH
    with pytest.raises(ValueError, match="future"):
        stream.update(["c d"], date=date.today() + timedelta(3))
