"""Parquet, read by pyarrow a few rows at a time."""

from collections.abc import Iterable, Iterator
from typing import Any

from glove_stream.config import Input
from glove_stream.errors import GloveStreamError, UnreadableInputError, import_extra
from glove_stream.text.cursor import Cursor
from glove_stream.text.decoding import TextFile
from glove_stream.text.formats.columns import Parsed, Records
from glove_stream.text.formats.reader import hash_of
from glove_stream.text.formats.records import RecordReader
from glove_stream.text.formats.tables import find_column, no_such_columns
from glove_stream.text.tokens.tokenizer import Tokenizer

_BYTES_AT_ONCE = 1 << 20
_MOST_ROWS_AT_ONCE = 8192


class ParquetReader(RecordReader):
    def __init__(self, tokenizer: Tokenizer, recipe: Input, file: TextFile) -> None:
        super().__init__(tokenizer, recipe)
        self._file = file

    def parse(self, chunks: Iterable[str], cursor: Cursor) -> Iterator[Parsed]:
        """The text is of no use here: a cursor is only the number of a row."""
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
        paths = [self._path(table.schema_arrow, name) for name in self.columns]
        columns, row = list({".".join(path) for path in paths}), 1
        for number in range(table.num_row_groups):
            group = table.metadata.row_group(number)
            if row + group.num_rows <= first_row:
                row += group.num_rows
                continue
            size = _BYTES_AT_ONCE * group.num_rows // max(1, group.total_byte_size)
            size = max(1, min(_MOST_ROWS_AT_ONCE, size))
            for batch in table.iter_batches(size, [number], columns, use_threads=False):
                start, row = Cursor(line=row), row + batch.num_rows
                values = [_values(batch, path) for path in paths]
                # Other columns are never read, so a row is known by these alone.
                hashes = list(map(hash_of, map(repr, zip(*values, strict=True))))
                records = Records(list(range(start.line, row)), hashes, values)
                if row > first_row:
                    yield Parsed(records.split(first_row)[1], start, Cursor(line=row))

    def _path(self, schema: Any, name: str) -> list[str]:
        """The column's own spelling, and then the fields within it."""
        for outer, *inner in ([name], name.split(".")):
            try:
                path = [schema.names[find_column(schema.names, outer)]]
                kind = schema.field(path[0]).type
                for key in inner:
                    kind = kind.field(key).type
                return path + inner
            except (KeyError, AttributeError, TypeError):
                continue
        raise UnreadableInputError(no_such_columns(self, schema.names))


def _values(batch: Any, path: list[str]) -> list[Any]:
    values = batch.column(path[0]).to_pylist()
    for key in path[1:]:
        values = [value and value[key] for value in values]
    if bytes in set(map(type, values)):  # older writers do not mark their strings as text
        return [(value and value.decode(errors="replace")) or None for value in values]
    return values
