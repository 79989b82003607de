"""One table of awkward values, as the common tools write it, gives the same counts and days."""

import json
import os
import re
from collections import Counter
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
import pyarrow.parquet
import pytest

import glove_stream
from glove_stream.pipeline.steps import StepOptions
from tests.support import slow_counts

TEXTS = {
    '"Ice", she said; then | left': "ice she said then left",
    'a 12" pipe\tfroze': "a 12 pipe froze",
    "two\nlines\r\nhere": "two lines here",
    'C:\\ and \\"odd\\" end\\': "c and odd end",
    None: "",
    " naïve café ": "naïve café",
}
IDS = {
    101.0: "101",
    1e16: "10000000000000000",
    None: "",
    12345678.0: "12345678",
    7.5: "7.5",
    3.0: "3",
}
CODES = {"12.50": "12.5", "100.00": "100", "0.00": "0", None: "", "3.25": "3.25", "-4.00": "4"}
LATE = datetime(2020, 2, 29, 23, 30, 1, 250000, timezone(timedelta(hours=-5)))
TIMES = [
    LATE,
    datetime(1995, 9, 25, tzinfo=UTC),
    LATE,
    datetime(1946, 1, 10, 5, tzinfo=UTC),
    LATE,
    LATE,
]
TABLE = pa.table(
    {
        "text": list(TEXTS),
        "id": list(IDS),
        "code": pa.array([c and Decimal(c) for c in CODES], pa.decimal128(9, 2)),
        "time": pa.array(TIMES, pa.timestamp("us", "America/New_York")),
    }
)


def by_duckdb(options):
    def write(path):
        with duckdb.connect() as connection:
            connection.register("rows", TABLE)
            connection.execute(f"SET TimeZone = 'Asia/Kolkata'; COPY rows TO '{path}' ({options})")

    return write


def frame():
    return TABLE.to_pandas()


WRITERS = {
    "pandas.csv": lambda path: frame().to_csv(path),
    "pandas.tsv": lambda path: frame().to_csv(path, sep="\t", index=False),
    "pandas.json": lambda path: frame().to_json(path, orient="records", date_format="iso"),
    "pandas.jsonl": lambda path: frame().to_json(
        path, orient="records", lines=True, date_format="epoch"
    ),
    "pandas-table.json": lambda path: frame().to_json(path, orient="table"),
    "pandas.parquet": lambda path: frame().to_parquet(path),
    "polars.csv": lambda path: pl.from_arrow(TABLE).write_csv(
        path, separator=";", include_bom=True
    ),
    "polars.json": lambda path: pl.from_arrow(TABLE).write_json(path),
    "polars.ndjson": lambda path: pl.from_arrow(TABLE).write_ndjson(path),
    "polars.parquet": lambda path: pl.from_arrow(TABLE).write_parquet(path),
    "arrow.csv": lambda path: pyarrow.csv.write_csv(TABLE, path),
    "arrow.parquet": lambda path: pyarrow.parquet.write_table(
        TABLE, path, use_deprecated_int96_timestamps=True
    ),
    "duckdb.csv": by_duckdb("FORMAT csv"),
    "duckdb.tsv": by_duckdb("FORMAT csv, DELIMITER '\t'"),
    "duckdb-escaped.csv": by_duckdb("FORMAT csv, ESCAPE '\\'"),
    "duckdb.json": by_duckdb("FORMAT json, ARRAY true"),
    "duckdb.jsonl": by_duckdb("FORMAT json"),
    "duckdb.parquet": by_duckdb("FORMAT parquet"),
}
NEEDED = {
    "pandas.jsonl": {"date_format": "epoch_ms"},
    "pandas-table.json": {"records": "data"},
    "duckdb-escaped.csv": {"quoting": "backslash"},
}


@pytest.mark.filterwarnings("ignore:.*epoch")
@pytest.mark.parametrize("name", WRITERS)
def test_every_writer_gives_the_same_counts_and_days(site, name):
    site.configure(input={"fields": ["text", "id", "code"], "date_field": "time"})
    WRITERS[name](site.input / name)
    for key, value in NEEDED.get(name, {}).items():
        with site.pipeline() as pipeline:
            pipeline.intake.enqueue(pipeline.intake.scan())
            pipeline.step(StepOptions(may_train=False))
            assert re.search(rf"input\.{key}", pipeline.intake.rejections[name])
        site.configure(input={key: value})
    documents = list(map(" ".join, zip(TEXTS.values(), IDS.values(), CODES.values(), strict=True)))
    days = Counter()
    for moment, document in zip(TIMES, documents, strict=True):
        days[moment.astimezone(UTC).date().isoformat()] += len(document.split())
    assert site.count_only().counts() == slow_counts(documents) and site.tokens_by_day() == days
    assert not site.status().skipped_records


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_the_folders_of_a_dataset_give_their_fields_and_its_side_files_are_passed_over(
    site, format
):
    site.configure(input={"date_field": "day", "where": ["lang=en gb"]})
    columns = {"year": [2020] * 3, "month": [3] * 3, "day": [1, 14, 14]}
    table = pa.table({"text": ["a b", "c d e", "f g"], "lang": ["en gb", "en gb", "de"], **columns})
    folders = {"partitioning": ["lang", *columns], "partitioning_flavor": "hive"}
    pyarrow.dataset.write_dataset(table, site.input / "set", format=format, **folders)
    pyarrow.parquet.write_metadata(table.schema, site.input / "set" / "_metadata")
    site.write("set/_SUCCESS", "{}")
    assert not site.once().rejections() and site.tokens_by_day() == {
        "2020-03-01": 2,
        "2020-03-14": 3,
    }


def test_a_bad_value_in_parquet_costs_one_record_and_nanoseconds_need_no_pandas(site, tmp_path):
    (tmp_path / "pandas.py").write_text("raise ImportError")
    site.configure(input={"date_field": "d"})
    texts = pa.array([b"ice is cold", b"ste\xffam", b"far off"]).view(pa.string())
    for unit, ticks in (("ns", [1700000000123456789] * 3), ("ms", [1700000000000] * 2 + [10**16])):
        table = pa.table({"text": texts, "d": pa.array(ticks, pa.timestamp(unit))})
        pyarrow.parquet.write_table(table, site.input / "a.parquet")
        path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
        shown = site.run("preview", "a.parquet", "--json", env=os.environ | {"PYTHONPATH": path})
        found = json.loads(shown.stdout)
        assert [each["line"] for each in found["skipped"]] == ([2] if unit == "ns" else [2, 3])
        assert found["dates"]["last"] == "2023-11-14" and found["documents"][0] == [
            "ice",
            "is",
            "cold",
        ]


@pytest.mark.parametrize(
    "column", [pd.Series, pl.Series, pa.array, lambda v: pa.chunked_array([v])]
)
def test_columns_of_other_libraries_are_documents(column):
    snapshot = glove_stream.train(["cat dog red"] * 9, dim=4)
    for documents in (["cat dog", None, "red"], [["cat", "dog"], None, ["red", None]]):
        assert (snapshot.encode(column(documents)) == snapshot.encode(["cat dog", "", "red"])).all()


def test_other_python_values_are_taken_as_they_are_meant_or_refused(trained):
    snapshot, texts = trained.snapshot(), ["cat dog", "red"]
    orders = pd.DataFrame({"order": [1, 1, 2], "item": pd.array(["cat", "dog", "red"], "string")})
    for documents in (orders.groupby("order")["item"].unique(), np.array(texts).reshape(-1, 1)):
        assert (snapshot.embed(documents) == snapshot.embed(texts)).all()
    with pytest.raises(TypeError, match="mapping"):
        glove_stream.train({"doc": "cat dog"})
