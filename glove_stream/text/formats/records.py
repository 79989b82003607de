"""Records to documents: what tables, JSON and lists from Python have in common."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate, chain, groupby, pairwise
from typing import Any

from glove_stream.config import Input
from glove_stream.display import printable
from glove_stream.errors import UnreadableInputError
from glove_stream.text.cursor import Cursor, Problem
from glove_stream.text.dates import read_day
from glove_stream.text.formats.blocks import Block, Records
from glove_stream.text.formats.markup import strip_markup
from glove_stream.text.formats.prose import ProseReader
from glove_stream.text.formats.reader import Claim, Reader, Split, Stretch, claim_all
from glove_stream.text.tokens.splitter import NOTHING, TOO_MANY, Parsed, Splitter, as_lines
from glove_stream.text.values import Document, as_document, as_token, is_gap

MAX_RECORD_CHARS = 32 << 20
MAX_GROUP_RECORDS = 1_000_000
_CHARS_AT_ONCE = 1 << 20
_CHARS_A_READY_TOKEN = 16


class RecordReader(Reader):
    def __init__(self, splitter: Splitter, recipe: Input) -> None:
        # A claim is written to the batch, so those records must not be read before their turn.
        super().__init__(map if recipe.unique_by else splitter.map)
        self.splitter, self.recipe = splitter, recipe
        self.fields = recipe.fields or (recipe.json_field,)
        others = filter(None, [recipe.date_field, recipe.group_by])
        self.columns = (*self.fields, *recipe.unique_by, *others)
        self._texts = slice(len(self.fields))
        self.fields_key = "input.fields" if recipe.fields else "input.json_field"

    @abstractmethod
    def blocks(self, chunks: Iterable[str], cursor: Cursor) -> Iterator[Block]:
        """The records from the cursor's offset on, a bounded number at a time."""

    def stretches(self, chunks: Iterable[str], cursor: Cursor, claim: Claim) -> Iterator[Stretch]:
        blocks = (_from_line(block, cursor.from_line) for block in self.blocks(chunks, cursor))
        for records, _, end in self._whole_groups(blocks) if self.recipe.group_by else blocks:
            for split, following in pairwise(chain(self._splits(records, claim), [None])):
                assert split is not None
                yield split, None if following else end

    def _whole_groups(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """The last group may go on in the next block, so it is held back, with the way to it."""
        held, held_at = Records.empty(len(self.columns)), Cursor()
        for records, start, end in blocks:
            if end is None:
                held += records
                continue
            first_line = records.lines[0] if records.lines else end.line
            records, held = self._without_last_group(held + records, end.line)
            if not held.lines or held.lines[0] >= first_line:
                line = held.lines[0] if held.lines else end.line
                held_at = Cursor(start.offset, start.line, from_line=line)
            yield Block(records, start, held_at)
        if held.lines or held.problems:
            yield Block(held, held_at, None)

    def _splits(self, records: Records, claim: Claim) -> Iterator[Split]:
        """At least one. Each record or group gives one BREAK, unless it is skipped."""
        days = self._keep_dated(records)
        if self.recipe.group_by:
            self._skip_blank(records, slice(-1, None), "input.group_by")
        if self.recipe.unique_by:
            keys = slice(len(self.fields), len(self.fields) + len(self.recipe.unique_by))
            self._skip_blank(records, keys, "input.unique_by")
            records.keep(claim(["\x1f".join(map(_text, each)) for each in records.values(keys)]))
        return self._splits_of_kept(records, days)

    def _splits_of_kept(self, records: Records, days: dict[int, int]) -> Iterator[Split]:
        documents, lines = self._documents(records), records.lines
        if self.recipe.group_by:
            documents, lines = _grouped(documents, records)
        problems = sorted((line, printable(reason)) for line, reason in records.problems)
        for split, own_lines in self._cut(documents, lines):
            own_days = [days.get(line, 0) for line in own_lines] if days else ()
            yield partial(_split_with, split, problems, own_days)
            problems = []

    def _keep_dated(self, records: Records) -> dict[int, int]:
        """Under `input.date_field`, skip the records that have no day, and give days by line."""
        days: dict[int, int] = {}
        if self.recipe.date_field:
            dates = records.columns[len(self.fields) + len(self.recipe.unique_by)]
            for place, (line, date) in enumerate(zip(records.lines, dates, strict=True)):
                try:
                    days[line] = read_day(date, self.recipe.date_format)
                except ValueError as error:
                    if self._has_text(records, place):
                        records.problems.append((line, f"{error} (input.date_field, date_format)"))
            records.keep([line in days for line in records.lines])
        return days

    def _has_text(self, records: Records, place: int) -> bool:
        return any(_text(column[place]) for column in records.columns[self._texts])

    def _without_last_group(self, records: Records, end_line: int) -> tuple[Records, Records]:
        size, last = 0, ""
        for place, key in enumerate(map(_text, reversed(records.columns[-1])), 1):
            if key and last not in ("", key):
                break
            size, last = place, last or key
        if size > MAX_GROUP_RECORDS:
            raise UnreadableInputError(
                f'more than {MAX_GROUP_RECORDS:,} records in a row have one "{self.columns[-1]}", '
                "which is the limit for input.group_by"
            )
        return records.split(records.lines[-size] if size else end_line)

    def _skip_blank(self, records: Records, keys: slice, setting: str) -> None:
        has_key = [any(map(_text, values)) for values in records.values(keys)]
        if not all(has_key):
            reason = f"the record has no value for {setting}"
            for place, line in enumerate(records.lines):
                if not has_key[place] and self._has_text(records, place):
                    records.problems.append((line, reason))
            records.keep(has_key)

    def _documents(self, records: Records) -> list[Document]:
        if not self.recipe.html and not self.recipe.group_by:
            try:
                return list(map(" ".join, records.values(self._texts)))
            except TypeError:
                pass  # not all are strings
        documents: list[Document] = []
        for line, values in zip(records.lines, records.values(self._texts), strict=True):
            try:
                documents.append(self._document(values))
            except TypeError as error:
                records.problems.append((line, f"{error} ({self.fields_key})"))
                documents.append([] if self.recipe.group_by else "")
        return documents

    def _document(self, values: Sequence[Any]) -> Document:
        parts = [as_document(v) if isinstance(v, list | dict) else _text(v) for v in values]
        if self.recipe.html:
            parts = [strip_markup(part) if isinstance(part, str) else part for part in parts]
        if self.recipe.group_by:
            return [t for part in parts for t in ([part] if isinstance(part, str) else part)]
        texts = [part for part in parts if isinstance(part, str)]
        if len(texts) == len(parts):
            return " ".join(texts)
        tokenize = self.splitter.tokenizer.tokenize
        return [t for part in parts for t in (tokenize(part) if isinstance(part, str) else part)]

    def _cut(
        self, documents: list[Document], lines: list[int]
    ) -> Iterator[tuple[Split, list[int]]]:
        """Parts of bounded size, each with the lines of its documents."""
        with suppress(TypeError):  # most blocks are short texts alone, and need no closer look
            if len(text := as_lines(documents)) <= 2 * _CHARS_AT_ONCE:
                yield partial(self.splitter.split_lines, text, lines), lines
                return
        split_documents, sizes = self.splitter.split_documents, list(map(size_of, documents))
        if sum(sizes) <= 2 * _CHARS_AT_ONCE:
            yield partial(split_documents, documents, lines), lines
            return
        shares = [total // _CHARS_AT_ONCE for total in accumulate(sizes)]
        for (_, is_long), group in groupby(
            range(len(sizes)), lambda n: (shares[n], sizes[n] > _CHARS_AT_ONCE)
        ):
            first, *others = group
            some = slice(first, first + 1 + len(others))
            if is_long:
                for split in self._cut_long(documents[first], lines[first]):
                    yield split, lines[some]
            else:
                yield partial(split_documents, documents[some], lines[some]), lines[some]

    def _cut_long(self, document: Document, line: int) -> Iterator[Split]:
        if self.splitter.is_flat:
            yield partial(Parsed, NOTHING, [(line, TOO_MANY)])
        elif isinstance(document, str):
            starts = range(0, len(document), _CHARS_AT_ONCE)
            slices = (document[n : n + _CHARS_AT_ONCE].replace("\n", " ") for n in starts)
            prose = ProseReader(self.splitter)
            for split, _ in prose.stretches(chain(slices, "\n"), Cursor(line=line), claim_all):
                yield split
        else:
            step = _CHARS_AT_ONCE // _CHARS_A_READY_TOKEN
            for start in range(0, len(document), step):
                yield partial(self.splitter.split_ready, document[start : start + step], line)
            yield partial(self.splitter.split_lines, "\n", [line])


def _from_line(block: Block, line: int) -> Block:
    return (
        block._replace(records=block.records.split(line)[1]) if block.start.line < line else block
    )


def _split_with(split: Split, problems: list[Problem], days: Sequence[int]) -> Parsed:
    parsed = split()
    return parsed._replace(problems=sorted(problems + parsed.problems), days=days)


def size_of(document: Document) -> int:
    """Roughly, in characters."""
    return len(document) * (1 if isinstance(document, str) else _CHARS_A_READY_TOKEN)


def _text(value: Any) -> str:
    """The same for a value from any format."""
    if isinstance(value, str):
        return value.strip()
    if is_gap(value):
        return ""
    try:
        return as_token(value)
    except TypeError:
        return str(value)


def _grouped(documents: list[Document], records: Records) -> tuple[list[Document], list[int]]:
    baskets: list[Document] = []
    lines = []
    for _, group in groupby(range(len(documents)), lambda n: _text(records.columns[-1][n])):
        members = list(group)
        baskets.append([token for member in members for token in documents[member]])
        lines.append(records.lines[members[0]])
    return baskets, lines
