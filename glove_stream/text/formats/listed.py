"""Documents that a caller hands over in Python."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import repeat
from types import MappingProxyType
from typing import Any, NamedTuple

from glove_stream.config import ALL_FIELDS, Input
from glove_stream.text.cursor import Cursor
from glove_stream.text.dates import read_day
from glove_stream.text.formats.columns import AllValues, Parsed, Records, find_columns
from glove_stream.text.formats.reader import Block, Tags
from glove_stream.text.formats.records import RecordReader, tags_of
from glove_stream.text.rules import ReadOptions
from glove_stream.text.values import as_document, as_token, is_gap, plain, size_of

_CHARS_AT_ONCE = 1 << 20
_DOCUMENT_OVERHEAD = 16
NO_HASH = 0
"""Each update counts, whatever it holds, so its documents need never be known again."""
_TEXT = "\0text"
_ENDED = object()


class GivenDocuments(NamedTuple):
    """Each column has an item for each document."""

    texts: Iterable[Any]
    ids: Iterable[Any] | None = None
    dates: Iterable[Any] | None = None
    fields: Mapping[str, Iterable[Any]] = MappingProxyType({})
    tags: Tags = ()
    """These hold for all of them, and for the pairs."""
    pairs: Iterable[Any] = ()


class _Extras(NamedTuple):
    id: str
    day: int
    tags: Tags
    answer: str


class ListReader(RecordReader):
    def __init__(self, options: ReadOptions, given: GivenDocuments) -> None:
        only_text = Input(html=options.input_config.html, json_field=_TEXT)
        super().__init__(options._replace(input_config=only_text))
        self._given, self._extras = given, list[_Extras]()
        self.unseen.clear()

    def parse(self, chunks: Iterable[str], cursor: Cursor) -> Iterator[Parsed]:
        given, records, size = self._given, Records.empty(len(self.columns)), 0
        names = [*given.fields, *(name for name, _ in given.tags)]
        places = [find_columns(names, name) for name in self.columns[1:]]
        for number, (text, answer, id, date, *values) in enumerate(_rows(given), 1):
            try:
                row: list[Any] = [document := as_document(text)]
                values = [*map(_as_field, values), *(value for _, value in given.tags)]
                named = [*zip(names, values, strict=True)]
                self._extras.append(_Extras(as_id(id), _day_of(date), tags_of(named), answer))
            except (TypeError, ValueError) as error:
                raise type(error)(f"document {number - 1}: {error}") from None
            for name, own in zip(self.columns[1:], places, strict=True):
                row.append(
                    AllValues.of(named) if name == ALL_FIELDS else values[own[0]] if own else None
                )
            records.append(number, NO_HASH, row)
            size += size_of(document) + _DOCUMENT_OVERHEAD
            if size >= _CHARS_AT_ONCE:
                yield Parsed(records, cursor)
                records, size = Records.empty(len(self.columns)), 0
        yield Parsed(records, cursor)

    def blocks(self, chunks: Iterable[str], cursor: Cursor) -> Iterator[Block]:
        for block in super().blocks(chunks, cursor):
            extras, self._extras = self._extras, []
            if extras:
                ids, days, tags_by_document, answers = zip(*extras, strict=True)
                block.days = days if any(days) else ()
                block.tags = tags_by_document if any(tags_by_document) else ()
                if any(answers):
                    self.take_pairs(block, answers)
                if any(ids):
                    block.keys = list(map(self.options.key_of_id, ids))
                for details, (id, _, tags, _) in zip(block.details, extras, strict=False):
                    details.id, details.tags = id, tags
            yield block


def as_id(value: Any) -> str:
    """A gap gives the empty string, and its document an id of our own."""
    if is_gap(value := plain(value)):
        return ""
    try:
        id = as_token(value)
    except TypeError:
        raise TypeError(f"an id must be a string or a whole number, not {value!r:.40}") from None
    if not id.strip():
        raise ValueError("an id must not be empty")
    return id


def _day_of(date: Any) -> int:
    return 0 if is_gap(date := plain(date)) else read_day(date)


def _as_field(value: Any) -> Any:
    is_array = getattr(value := plain(value), "ndim", 0) or isinstance(value, tuple)
    return list(value) if is_array else sorted(value) if isinstance(value, set) else value


def _rows(given: GivenDocuments) -> Iterator[list[Any]]:
    """The text, any answer, the id, the date and the fields of each document and each pair."""
    columns = {"ids": given.ids, "date": given.dates}
    columns |= {f"fields[{name!r}]": values for name, values in given.fields.items()}
    iterators = [repeat(None) if each is None else iter(each) for each in columns.values()]
    for text in given.texts:
        row = [next(each, _ENDED) for each in iterators]
        for name in (name for name, value in zip(columns, row, strict=True) if value is _ENDED):
            raise ValueError(f"{name} has fewer items than there are documents")
        yield [text, "", *row]
    for (name, column), rest in zip(columns.items(), iterators, strict=True):
        if column is not None and next(rest, _ENDED) is not _ENDED:
            raise ValueError(f"{name} has more items than there are documents")
    for pair in given.pairs:
        if isinstance(pair, str) or len(pair) != 2 or not (answer := as_id(pair[1])):
            raise ValueError(f"a pair is a query and the id of its answer, not {pair!r:.60}")
        yield [pair[0], answer, *[None] * len(columns)]
