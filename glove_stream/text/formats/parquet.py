"""Parquet, read by pyarrow a few rows at a time."""

from collections.abc import Iterable, Iterator
from itertools import compress
from typing import Any

from glove_stream.config import Input
from glove_stream.errors import GloveStreamError, UnreadableInputError, import_extra
from glove_stream.text.cursor import Cursor
from glove_stream.text.decoding import TextFile
from glove_stream.text.formats.columns import MISSING, Parsed, Records, find_columns, value_at
from glove_stream.text.formats.reader import hash_of
from glove_stream.text.formats.records import RecordReader
from glove_stream.text.tokens.tokenizer import Tokenizer

_BYTES_AT_ONCE = 1 << 20
_MOST_ROWS_AT_ONCE = 8192


class ParquetReader(RecordReader):
    def __init__(self, tokenizer: Tokenizer, input_config: Input, name: str, file: TextFile) -> None:
        super().__init__(tokenizer, input_config, name)
        self._file = file

    def parse(self, chunks: Iterable[str], cursor: Cursor) -> Iterator[Parsed]:
        """The text is of no use here, since a Parquet file cannot grow."""
        try:
            arrow = import_extra("pyarrow.parquet", "parquet")
            with self._file.open_bytes() as raw:
                table = arrow.ParquetFile(raw, buffer_size=_BYTES_AT_ONCE, pre_buffer=False)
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
        schema, row = table.schema_arrow, 1
        paths = {name: path for name in self.columns if (path := _path(schema, name))}
        self.unseen -= paths.keys()
        self.require_columns(schema.names)
        columns = list({_column_for(schema, path) for path in paths.values()})
        for number in range(table.num_row_groups):
            group = table.metadata.row_group(number)
            size = _BYTES_AT_ONCE * group.num_rows // max(1, group.total_byte_size)
            size = max(1, min(_MOST_ROWS_AT_ONCE, size))
            for batch in table.iter_batches(size, [number], columns, use_threads=False):
                first, row = max(row, first_row), row + batch.num_rows
                if row > first:
                    rows = batch.slice(batch.num_rows - (row - first))
                    yield Parsed(self._records(rows, paths, first), Cursor(line=row))

    def _records(self, batch: Any, paths: dict[str, list[str]], first_row: int) -> Records:
        bad: dict[int, str] = {}
        lines, columns = list(range(first_row, first_row + batch.num_rows)), []
        for name in self.columns:
            if name in paths:
                values, unreadable = _values(batch, paths[name])
                bad |= dict.fromkeys(unreadable, f'its value for "{name}" cannot be read')
            else:
                values = [self.partitions.get(name)] * len(lines)
            columns.append(values)
        # Other columns are never read, so a row is known by those that make its document.
        settings = (
            self.settings[name] not in ("input.where", "input.tags") for name in self.columns
        )
        hashes = list(map(hash_of, map(repr, zip(*compress(columns, settings), strict=True))))
        problems = [(lines[place], reason) for place, reason in bad.items()]
        if bad:
            is_good = [place not in bad for place in range(len(lines))]
            lines, hashes, *columns = (
                list(compress(each, is_good)) for each in (lines, hashes, *columns)
            )
        return Records(lines, hashes, columns, problems)


def _path(schema: Any, name: str) -> list[str] | None:
    """The column's own spelling, and then the fields within it."""
    for outer, *inner in ([name], name.split(".")):
        try:
            path = [schema.names[find_columns(schema.names, outer)[0]]]
            kind = schema.field(path[0]).type
            for key in inner:
                while hasattr(kind, "value_type"):
                    kind = kind.value_type
                kind = kind.field(key).type
            return path + inner
        except (LookupError, AttributeError, TypeError):
            continue
    return None


def _column_for(schema: Any, path: list[str]) -> str:
    """As much of a path as pyarrow can read by itself: up to the first list."""
    kind, size = schema.field(path[0]).type, 1
    while size < len(path) and not hasattr(kind, "value_type"):
        kind, size = kind.field(path[size]).type, size + 1
    return ".".join(path[:size])


def _values(batch: Any, path: list[str]) -> tuple[list[Any], list[int]]:
    """Also the places of those that Python cannot hold, such as a date past the year 9999."""
    arrow, column, keys = import_extra("pyarrow", "parquet"), batch.column(path[0]), path[1:]
    while keys and arrow.types.is_struct(column.type):
        column, keys = column.flatten()[column.type.get_field_index(keys[0])], keys[1:]
    if arrow.types.is_timestamp(column.type) and column.type.unit == "ns":  # else it needs pandas
        column = column.cast(arrow.timestamp("us", column.type.tz), safe=False)
    try:
        values = column.to_pylist()
    except (ValueError, OverflowError):
        values = None
    if values is None or bytes in set(map(type, values)):
        values = list(map(_value_of, column))
    unreadable = [n for n, value in enumerate(values) if value is MISSING]
    if keys:
        values = [None if (v := value_at(each, keys)) is MISSING else v for each in values]
    return values, unreadable


def _value_of(scalar: Any) -> Any:
    try:
        value = scalar.as_py()
        return value.decode() if isinstance(value, bytes) else value  # older writers mark no text
    except (ValueError, OverflowError):
        return MISSING
