"""Parquet as other writers store it."""

import io
from datetime import datetime

import pyarrow
import pyarrow.parquet
import pytest

from glove_stream.errors import GloveStreamError
from glove_stream.text.formats import parquet
from tests.support import previewed, texts_in


def written(columns, **options):
    pyarrow.parquet.write_table(pyarrow.table(columns), out := io.BytesIO(), **options)
    return out.getvalue()


def test_bytes_are_read_as_tokens_and_as_keys(site):
    ids = [b"\xff\x01", b"\xff\x02", b"\xff\x01"]
    content = written({"text": [[b"101", b"102"], [b"103"], [b"104"]], "id": ids})
    assert texts_in(previewed(site, "a.parquet", content, unique_by=["id"])) == ["101 102", "103"]


def test_a_path_leads_into_maps_and_dotted_fields(site):
    kind = pyarrow.map_(pyarrow.string(), pyarrow.string())
    meta = pyarrow.array([[("lang", "en")], [("lang", "de")]], kind)
    content = written({"meta": meta, "a.b": [{"c": "ice"}, {"c": "eis"}]})
    assert texts_in(
        previewed(site, "a.parquet", content, fields=["a.b.c"], where=["meta.lang=en"])
    ) == ["ice"]


def test_sparks_timestamps_do_not_wrap(site):
    days = [datetime(1611, 5, 2), datetime(9999, 12, 31)]
    content = written({"text": ["old", "late"], "day": days}, use_deprecated_int96_timestamps=True)
    found = previewed(site, "a.parquet", content, date_field="day")
    assert (found.dates["first"], texts_in(found), found.skipped_records) == (
        "1611-05-02",
        ["old"],
        1,
    )


def test_a_page_that_fails_its_checksum_is_refused(site):
    content = written({"text": ["ice is cold"]}, write_page_checksum=True, compression="none")
    with pytest.raises(GloveStreamError, match="not a whole Parquet file"):
        previewed(site, "a.parquet", content.replace(b"ice is", b"ice as", 1))


def test_texts_that_a_dictionary_has_shrunk_come_a_few_at_a_time():
    table = pyarrow.parquet.ParquetFile(io.BytesIO(written({"text": ["word " * 10_000] * 500})))
    assert 10 <= parquet._rows_at_once(table, 0) <= 25
