"""Records to documents: what tables, JSON and lists from Python have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import repeat
from typing import Any
from urllib.parse import unquote

from glove_stream.config import ALL_FIELDS
from glove_stream.display import printable
from glove_stream.errors import UnreadableInputError
from glove_stream.text.conditions import RecordFilter
from glove_stream.text.cursor import Cursor
from glove_stream.text.dates import date_in_path, epoch_unit, iso_day, read_day
from glove_stream.text.formats.columns import AllValues, Parsed, Records, find_columns, shown_fields
from glove_stream.text.formats.pages.markup import strip_markup
from glove_stream.text.formats.reader import Block, Details, Tags, hash_of
from glove_stream.text.rules import ReadOptions
from glove_stream.text.values import (
    WRITTEN_NUMBER,
    Document,
    as_document,
    as_key,
    as_labels,
    as_text,
    flattened,
)

OPTIONAL_SETTINGS = ("search.show", "training.label", "input.answer_field")
"""Many a file lacks the fields that only these name, so that is not worth a word."""
PAIR_KEY = "\0pair"
"""It starts a pair's key, which is thus never that of a document."""
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"

_Faults = dict[int, str]
"""By a record's place, the first reason why it cannot be counted."""


class RecordReader(ABC):
    def __init__(self, options: ReadOptions, name: str = "") -> None:
        """`name` is the file's path, whose folders may give fields a value, as in `lang=en/`."""
        self.options, self.input_config = options, options.input_config
        input_config, tokenizer = options.input_config, options.tokenizer
        self._text = partial(as_text, unifies_numbers=tokenizer.unifies_numbers)
        self.filter = RecordFilter(input_config)
        self.fields = input_config.fields or (input_config.json_field,)
        self.fields_key = "input.fields" if input_config.fields else "input.json_field"
        named = {
            self.fields_key: self.fields,
            "input.unique_by": input_config.unique_by,
            "input.date_field": (input_config.date_field,),
            "input.group_by": (input_config.group_by,),
            "input.where": self.filter.fields,
            "input.tags": input_config.tags,
            "input.answer_field": (input_config.answer_field,),
            "training.label": (options.label,),
            "search.show": options.search.show if options.search.searchable else (),
        }
        self.settings: dict[str, str] = {}
        """By each column that is read, the first setting that names it."""
        for setting, columns in named.items():
            self.settings |= {c: setting for c in columns if c and c not in self.settings}
        self.columns = tuple(self.settings)
        self.partitions = (
            _partitions(name, self.columns, input_config.date_field) if "=" in name else {}
        )
        optional = (name for name, key in self.settings.items() if key in OPTIONAL_SETTINGS)
        self.unseen = set(self.columns).difference(self.partitions, optional, [ALL_FIELDS])
        """The columns that no record has had yet. A subclass removes those that it finds."""
        self.warnings: list[str] = []
        self._epoch_units: set[str] = set()
        self._has_pairs = self._has_met_several_labels = False

    @abstractmethod
    def parse(self, chunks: Iterable[str], cursor: Cursor) -> Iterator[Parsed]:
        """The records from the cursor's offset on, a bounded number at a time."""

    def blocks(self, chunks: Iterable[str], cursor: Cursor) -> Iterator[Block]:
        has_records, end = False, None
        for records, end in self.parse(chunks, cursor):
            has_records |= bool(records.lines)
            yield self._block(records, end)
        # The end of a file says nothing of what its earlier records have.
        lacking = self.unseen.difference(self.input_config.unique_by if self._has_pairs else ())
        for name in sorted(lacking) if has_records and cursor.line == 1 else ():
            reason = f'no record has the field "{name}" ({self.settings[name]})'
            if self.settings[name] == "input.where":
                raise UnreadableInputError(reason)
            self.warnings.append(reason)
        if cursor.line == 1 and (warning := self.filter.warning):
            self.warnings.append(warning)
        if self.warnings:
            yield Block([], [], [], [], end, warnings=self.warnings)

    def require_columns(self, present: Sequence[str], advice: str = "") -> None:
        """Refuse a table that lacks a column. A tag can be done without, and for pairs a key."""
        optional, answer_field = ["input.tags"], self.input_config.answer_field
        if answer_field and find_columns(present, answer_field):
            optional.append("input.unique_by")
        if missing := [
            c for c in self.columns if c in self.unseen and self.settings[c] not in optional
        ]:
            named = " and ".join(f'"{name}" ({self.settings[name]})' for name in missing)
            has = ", ".join(name[:40] for name in present[:20]) or "nothing"
            raise UnreadableInputError(
                f"it has no column {named}; its columns seem to be: {has}{advice}"
            )

    def _block(self, records: Records, end: Cursor | None) -> Block:
        input_config, options, faults = self.input_config, self.options, _Faults()
        values = dict(zip(self.columns, records.columns, strict=True))
        texts = [
            list(map(self._joined, values[name])) if name == ALL_FIELDS else values[name]
            for name in self.fields
        ]
        block = Block(records.hashes, records.lines, [], records.problems, end)
        answers = list(map(as_key, values.get(input_config.answer_field, ())))
        if input_config.date_field:
            block.days = self._days(values[input_config.date_field], faults)
        if input_config.group_by:
            groups = map(options.key_part, values[input_config.group_by])
            block.groups = _required(groups, "group_by", faults)
        if input_config.unique_by:
            parts = zip(*(values[name] for name in input_config.unique_by), strict=True)
            keys = list(map(options.key_of, parts))
            block.keys = (
                self._keys_with_pairs(keys, answers, faults)
                if any(answers)
                else _required(keys, "unique_by", faults)
            )
        if input_config.tags:
            tagged = zip(*(values[name] for name in input_config.tags), strict=True)
            block.tags = [tags_of(zip(input_config.tags, each, strict=True)) for each in tagged]
        block.documents = self._documents(texts, faults)
        block.text_hashes, block.raw_hashes = _text_hashes(block), records.raw_hashes

        if options.search.searchable:
            block.details = self._details(block, values)
        if options.label:
            block.labels = list(map(self._label, values[options.label], records.lines))
        if any(answers):
            self.take_pairs(block, answers)
        left_out, uncomparable = self.filter.apply(values)
        faults = uncomparable | faults
        left_out |= {place for place in faults if not any(as_text(each[place]) for each in texts)}
        block.problems += [
            (records.lines[n], why) for n, why in faults.items() if n not in left_out
        ]
        block.problems = sorted((line, printable(reason)) for line, reason in block.problems)
        block.bad, block.left_out = sorted(left_out.union(faults)), sorted(left_out)
        return block

    def _details(self, block: Block, values: dict[str, list[Any]]) -> list[Details]:
        ids = (key.replace("\x1f", "\t") for key in block.keys) if block.keys else repeat("")
        details = list(map(Details, block.documents, ids, block.tags or repeat(())))
        for name in self.options.search.show:
            for each, value in zip(details, values[name], strict=True):
                each.fields.update(shown_fields(name, value))
        return details

    def _joined(self, values: AllValues) -> str:
        """A label or an answer's id would give itself away, and so is no part of the text."""
        left_out = {self.options.label.casefold(), self.input_config.answer_field.casefold()} - {""}
        own = (value for name, value in values if name.casefold() not in left_out)
        return " ".join(each.strip() if isinstance(each, str) else as_text(each) for each in own)

    def take_pairs(self, block: Block, answers: Sequence[str]) -> None:
        """Turn each record that has an answer into a pair."""
        pairs: list[tuple[Document, str, str] | None] = [None] * len(answers)
        block.pairs = pairs
        block.text_hashes = hashes = list(block.text_hashes)
        self._has_pairs = True
        for place, answer in enumerate(answers):
            if answer:
                pairs[place] = block.documents[place], answer, self.options.key_of_id(answer)
                block.documents[place], hashes[place] = "", hash_of(answer, hashes[place])

    def _label(self, value: Any, line: int) -> str:
        if len(labels := set(as_labels(value))) > 1 and not self._has_met_several_labels:
            self._has_met_several_labels = True
            self.warnings.append(
                f'records with several values for "{self.options.label}" (training.label) '
                f"are left unlabelled; the first is at line {line}"
            )
        return labels.pop() if len(labels) == 1 else ""

    def _keys_with_pairs(self, keys: list[str], answers: list[str], faults: _Faults) -> list[str]:
        """A pair has a key only if its file's own rule asks for that."""
        has_own = any(rule.unique_by for rule in self.input_config.rules)
        _required(
            (key or answer for key, answer in zip(keys, answers, strict=True)), "unique_by", faults
        )
        return [
            (f"{PAIR_KEY}\x1f{key}" if key and has_own else "") if answer else key
            for key, answer in zip(keys, answers, strict=True)
        ]

    def _days(self, dates: list[Any], faults: _Faults) -> list[int]:
        days, format = [0] * len(dates), self.input_config.date_format
        for place, date in enumerate(dates):
            try:
                days[place] = read_day(date, format)
            except ValueError as error:
                faults[place] = f"{error} (input.date_field, date_format)"
        if not format:
            self._epoch_units.update(filter(None, map(epoch_unit, {*map(str, dates)})))
        is_unclear = not format and any(epoch_unit(dates[place]) for place in faults)
        if is_unclear or len(self._epoch_units) > 1:
            raise UnreadableInputError(
                "its dates are numbers of unclear unit; set input.date_format "
                'to "epoch_s", "epoch_ms" (milliseconds), "epoch_us" or "epoch_ns"'
            )
        return days

    def _documents(self, texts: list[list[Any]], faults: _Faults) -> list[Document]:
        if not self.input_config.html and not self.input_config.group_by:
            try:
                if not any(any(map(WRITTEN_NUMBER.fullmatch, column)) for column in texts):
                    return list(map(" ".join, zip(*texts, strict=True)))
            except TypeError:
                pass  # not all are strings
        documents: list[Document] = []
        for place, values in enumerate(zip(*texts, strict=True)):
            try:
                documents.append(self._document(values))
            except TypeError as error:
                faults.setdefault(place, f"{error} ({self.fields_key})")
                documents.append("")
        return documents

    def _document(self, values: Sequence[Any]) -> Document:
        flat = flattened(values)
        parts = [as_document(v) if isinstance(v, list | dict) else self._text(v) for v in flat]
        if self.input_config.html:
            parts = [strip_markup(part) if isinstance(part, str) else part for part in parts]
        if self.input_config.group_by:
            return [t for part in parts for t in ([part] if isinstance(part, str) else part)]
        texts = [part for part in parts if isinstance(part, str)]
        if len(texts) == len(parts):
            return " ".join(texts)
        tokenize = self.options.tokenizer.tokenize
        return [t for part in parts for t in (tokenize(part) if isinstance(part, str) else part)]


def tags_of(values: Iterable[tuple[str, Any]]) -> Tags:
    named = (
        pair
        for name, value in values
        for pair in (value if type(value) is AllValues else [(name, value)])
    )
    return tuple((name, label) for name, value in named for label in as_labels(value))


def _text_hashes(block: Block) -> list[int]:
    """An item of a basket says little by itself, so its basket is hashed with it."""
    texts = [each.strip() if isinstance(each, str) else "\t".join(each) for each in block.documents]
    if block.groups:
        texts = [f"{group}\x1f{text}" for group, text in zip(block.groups, texts, strict=True)]
    # Records with no text are not thereby the same.
    found = zip(texts, block.documents, block.hashes, strict=True)
    return [hash_of(text) if document else own for text, document, own in found]


def _partitions(name: str, columns: Sequence[str], date_field: str) -> dict[str, str | None]:
    folders = (unquote(folder).partition("=") for folder in name.split("/")[:-1])
    given = {key.casefold(): value for key, equals, value in folders if equals}
    found = {column: given[column.casefold()] for column in columns if column.casefold() in given}
    if found.get(date_field, "").isdecimal() and len(found[date_field]) <= 4:  # as in day=14
        found[date_field] = iso_day(day) if (day := date_in_path(name)) else found[date_field]
    return {column: None if value == _NO_PARTITION else value for column, value in found.items()}


def _required(values: Iterable[str], setting: str, faults: _Faults) -> list[str]:
    found = list(values)
    for place in () if all(found) else (n for n, value in enumerate(found) if not value):
        faults.setdefault(place, f"the record has no value for input.{setting}")
    return found
