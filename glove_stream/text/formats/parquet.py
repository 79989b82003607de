"""Parquet, read by pyarrow a few rows at a time."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import compress, islice
from typing import Any

from glove_stream.config import ALL_FIELDS
from glove_stream.errors import GloveStreamError, UnreadableInputError, import_extra
from glove_stream.text.cursor import Cursor
from glove_stream.text.decoding import TextFile
from glove_stream.text.formats.columns import (
    MISSING,
    AllValues,
    Parsed,
    Records,
    find_columns,
    hash_record,
    value_at,
)
from glove_stream.text.formats.reader import hash_of
from glove_stream.text.formats.records import OPTIONAL_SETTINGS, RecordReader
from glove_stream.text.rules import ReadOptions

_BYTES_AT_ONCE = 1 << 20
_MOST_ROWS_AT_ONCE = 8192
_ROWS_TO_MEASURE = 16
_NOT_IN_RAW_HASH = ("input.where", "input.tags", *OPTIONAL_SETTINGS)

_Path = tuple[int, list[str]]
"""The number of a column, and the keys that lead on within its values."""


class ParquetReader(RecordReader):
    """Every column is read, since a row is known by all of its values."""

    def __init__(self, options: ReadOptions, name: str, file: TextFile) -> None:
        super().__init__(options, name)
        self._file = file

    def parse(self, chunks: Iterable[str], cursor: Cursor) -> Iterator[Parsed]:
        """It reads the file itself, and ignores `chunks`."""
        try:
            parquet = import_extra("pyarrow.parquet", "parquet")
            with self._file.open_bytes() as raw:
                table = parquet.ParquetFile(
                    raw,
                    buffer_size=_BYTES_AT_ONCE,
                    pre_buffer=False,
                    coerce_int96_timestamp_unit="us",  # nanoseconds would wrap after 2262
                    page_checksum_verification=True,
                )
                for parsed in self._parse_table(table, cursor.line):
                    self._file.check_unchanged(raw)
                    yield parsed
        except UnreadableInputError:
            raise
        except GloveStreamError as error:
            raise UnreadableInputError(f"it is a Parquet file, and {error}") from error
        except (ValueError, OSError, NotImplementedError) as error:
            raise UnreadableInputError(f"it is not a whole Parquet file: {error}") from error

    def _parse_table(self, table: Any, first_row: int) -> Iterator[Parsed]:
        schema, row = _flat([], table.schema_arrow).schema, 1
        paths = {name: path for name in self.columns if (path := _path(schema, name))}
        self.unseen -= paths.keys()
        self.require_columns(schema.names)
        nested = (name for name, (_, keys) in paths.items() if keys)
        self.unseen.update(name for name in nested if self.settings[name] not in OPTIONAL_SETTINGS)
        for group in range(table.num_row_groups):
            for batch in table.iter_batches(
                _rows_at_once(table, group), [group], use_threads=False
            ):
                first, row = max(row, first_row), row + batch.num_rows
                if row > first:
                    rows = _flat([batch.slice(batch.num_rows - (row - first))], batch.schema)
                    yield Parsed(self._records(rows, paths, first), Cursor(line=row))

    def _records(self, rows: Any, paths: dict[str, _Path], first_row: int) -> Records:
        lines = list(range(first_row, first_row + rows.num_rows))
        texts = {paths[name][0] for name in self.fields if name in paths}
        stored = [_values(column, n in texts) for n, column in enumerate(rows.columns)]
        names, bad, columns = rows.column_names, dict[int, str](), list[list[Any]]()
        for name in self.columns:
            values: list[Any] = [self.partitions.get(name)] * len(lines)
            if name == ALL_FIELDS:
                values = [
                    AllValues.of(zip(names, row, strict=True)) for row in zip(*stored, strict=True)
                ]
            elif name in paths:
                values, keys = stored[paths[name][0]], paths[name][1]
                unreadable = (n for n, value in enumerate(values) if value is MISSING)
                bad |= dict.fromkeys(unreadable, f'its value for "{name}" cannot be read')
                values = self._inner_values(name, values, keys) if keys else values
            columns.append(values)
        hashes = [hash_record(zip(names, row, strict=True)) for row in zip(*stored, strict=True)]
        raw_hashes = self._raw_hashes(columns) if self.options.with_raw_hashes else []
        problems = [(lines[place], reason) for place, reason in bad.items()]
        if bad:
            is_good = [place not in bad for place in range(len(lines))]
            lines, hashes, raw_hashes = (
                [*compress(e, is_good)] for e in (lines, hashes, raw_hashes)
            )
            columns = [list(compress(each, is_good)) for each in columns]
        return Records(lines, hashes, columns, problems, raw_hashes)

    def _inner_values(self, name: str, values: list[Any], keys: Sequence[str]) -> list[Any]:
        found = [value_at(each, keys) for each in values]
        if any(each is not MISSING for each in found):
            self.unseen.discard(name)
        return [None if each is MISSING else each for each in found]

    def _raw_hashes(self, columns: list[list[Any]]) -> list[int]:
        is_hashed = (self.settings[name] not in _NOT_IN_RAW_HASH for name in self.columns)
        return [hash_of(repr(row)) for row in zip(*compress(columns, is_hashed), strict=True)]


def _rows_at_once(table: Any, group: int) -> int:
    """The stored size is that after dictionary encoding, so a few rows are measured as well."""
    facts = table.metadata.row_group(group)
    row_bytes = facts.total_byte_size / max(1, facts.num_rows)
    for batch in islice(table.iter_batches(_ROWS_TO_MEASURE, [group], use_threads=False), 1):
        row_bytes = max(row_bytes, batch.nbytes / max(1, batch.num_rows))
    return max(1, min(_MOST_ROWS_AT_ONCE, int(_BYTES_AT_ONCE / max(1, row_bytes))))


def _flat(batches: list[Any], schema: Any) -> Any:
    """A table in which each field of a struct is a column with a dotted name."""
    arrow = import_extra("pyarrow", "parquet")
    table = arrow.Table.from_batches(batches, schema)
    while any(map(arrow.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _path(schema: Any, name: str) -> _Path | None:
    keys = name.split(".")
    for size in range(len(keys), 0, -1):
        for column in find_columns(schema.names, ".".join(keys[:size])):
            if size == len(keys) or schema.types[column].num_fields:
                return column, keys[size:]
    return None


def _values(column: Any, is_text: bool) -> list[Any]:
    """MISSING stands for a value that Python cannot hold, such as a date past the year 9999."""
    arrow = import_extra("pyarrow", "parquet")
    if arrow.types.is_timestamp(column.type) and column.type.unit == "ns":  # else it needs pandas
        column = column.cast(arrow.timestamp("us", column.type.tz), safe=False)
    options = {"maps_as_pydicts": "lossy"} if "map<" in str(column.type) else {}
    if "binary" not in str(column.type):
        with suppress(ValueError, OverflowError):
            return column.to_pylist(**options)

    def value_of(scalar: Any) -> Any:
        try:
            return _decoded(scalar.as_py(**options), is_text)
        except (ValueError, OverflowError):
            return MISSING

    return list(map(value_of, column))


def _decoded(value: Any, is_text: bool) -> Any:
    """Older writers store text as bytes. Other bytes, such as a digest, are given in hex."""
    if isinstance(value, list):
        return [_decoded(each, is_text) for each in value]
    if isinstance(value, dict):
        return {_decoded(key, False): _decoded(each, is_text) for key, each in value.items()}
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        if is_text:
            raise
        return value.hex()
