"""Which records `input.where` keeps. Numbers are compared as numbers, and dates as dates."""

import operator
import re
import unicodedata
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache, partial
from itertools import islice
from typing import Any, NamedTuple

from glove_stream.config import Input, split_condition
from glove_stream.display import printable
from glove_stream.text.dates import read_time
from glove_stream.text.values import as_labels

KEEPS_NOTHING = "input.where keeps none of its records"

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_VALUES_NAMED = 5
_YEAR_OR_MONTH = re.compile(r"([0-9]{4})(?:-(0[1-9]|1[0-2]))?")
_LOOKS_LIKE_A_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}\b")
_UNIT = re.compile(r"[$€£¥₹%]")
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?")
_WITH_DECIMAL_POINT = re.compile(r"[-+]?[1-9]\d{0,2}(?:[, '’]\d\d\d|,\d\d(?=,))+(\.\d+)?")
_WITH_DECIMAL_COMMA = re.compile(r"[-+]?(\d+|[1-9]\d{0,2}([. '’]\d\d\d)+)(,\d+)?")
_LOOKS_LIKE_A_CODE = re.compile(r"[-+]?0\d|\d+[eE]\d|\+")


class _Operand(NamedTuple):
    """The right side of a condition, in each of the ways that it can be read."""

    text: str
    number: Decimal | None
    period: tuple[datetime, datetime] | None
    """From the first and before the second: a year, a month, a day or a second."""


class RecordFilter:
    """All conditions must hold, except that several "=" on one field are alternatives."""

    def __init__(self, settings: Input) -> None:
        self._date_field, self._date_format = settings.date_field, settings.date_format
        self.fields: dict[str, list[tuple[str, _Operand]]] = {}
        for field, sign, value in map(split_condition, settings.where):
            self.fields.setdefault(field, []).append((sign, self._operand(field, value)))
        self.has_typed_values = True
        """Whether the format tells numbers from strings. Then the string "1.10" is not 1.1."""
        self.may_have_decimal_comma = False
        self._has_kept = False
        self._seen: dict[str, dict[str, None]] = {}

    @property
    def warning(self) -> str | None:
        if self._has_kept or not self._seen:
            return None
        seen = (
            f"{field} has {', '.join(map(repr, islice(values, _VALUES_NAMED)))}"
            for field, values in self._seen.items()
        )
        return printable(f"{KEEPS_NOTHING}: {'; '.join(seen)}")

    def apply(self, columns: dict[str, list[Any]]) -> tuple[set[int], dict[int, str]]:
        """The indexes of the records that fail, and the reasons why others cannot be compared."""
        failing, faults = set[int](), dict[int, str]()
        for field in self.fields:
            holds = lru_cache(None)(partial(self._holds, field))
            for place, value in enumerate(columns[field]):
                items = value if isinstance(value, list | tuple) else [value]
                is_string = self.has_typed_values and str in map(type, items)
                try:
                    if not holds(tuple(as_labels(value)) or ("",), is_string):
                        failing.add(place)
                except ValueError as error:
                    faults[place] = f'{error} ("{field}" in input.where)'
        if not self._has_kept:
            self._note_values(columns, failing)
        return failing, faults

    def _note_values(self, columns: dict[str, list[Any]], failing: set[int]) -> None:
        for field in self.fields:
            self._has_kept |= len(failing) < len(columns[field])
            for value in columns[field]:
                if len(seen := self._seen.setdefault(field, {})) < _VALUES_NAMED:
                    seen.update(dict.fromkeys(label[:40] for label in as_labels(value) or [""]))

    def _holds(self, field: str, labels: tuple[str, ...], is_string: bool) -> bool:
        conditions = self.fields[field]
        allowed, barred = ([each for s, each in conditions if s == sign] for sign in ("=", "!="))
        limits = [(_ORDERS[sign], each) for sign, each in conditions if sign in _ORDERS]

        def is_among(label: str, operands: list[_Operand]) -> bool:
            return any(self._is_equal(field, label, each, is_string) for each in operands)

        return not any(is_among(label, barred) for label in labels) and any(
            (not allowed or is_among(label, allowed))
            and all(label and order(self._compare(field, label, each), 0) for order, each in limits)
            for label in labels
        )

    def _is_equal(self, field: str, label: str, operand: _Operand, is_string: bool) -> bool:
        if label == operand.text:
            return True
        if operand.period and (field == self._date_field or operand.number is None):
            moment = self._time(label)
            return moment is not None and operand.period[0] <= moment < operand.period[1]
        is_code = is_string or any(map(_LOOKS_LIKE_A_CODE.match, (label, operand.text)))
        return not is_code and self._numbers(label) == {operand.number}

    def _compare(self, field: str, label: str, operand: _Operand) -> int:
        """-1, 0 or 1 as the value lies below, at or above the operand."""
        is_date = field == self._date_field and operand.period
        if (number := operand.number) is not None and not is_date:
            signs = {(each > number) - (each < number) for each in self._numbers(label)}
            if len(signs) == 1:
                return signs.pop()
        if operand.period and (moment := self._time(label)):
            return (moment >= operand.period[1]) - (moment < operand.period[0])
        if operand.period or number is not None or _LOOKS_LIKE_A_DATE.match(operand.text):
            raise ValueError(f'"{label[:40]}" cannot be compared with {operand.text}')
        start = label[: len(operand.text)]
        return (start > operand.text) - (start < operand.text)

    def _operand(self, field: str, value: str) -> _Operand:
        (text,) = as_labels(value) or [""]
        number = min(_read_numbers(text, may_have_decimal_comma=False), default=None)
        if found := _YEAR_OR_MONTH.fullmatch(text):
            with suppress(ValueError):
                first = datetime(int(found[1]), int(found[2] or 1), 1)
                after = (first + timedelta(31 if found[2] else 366)).replace(day=1)
                return _Operand(text, number, (first, after))
        elif (number is None or field == self._date_field) and (moment := self._time(text)):
            is_day = ":" not in text and moment == datetime.fromordinal(moment.toordinal())
            with suppress(OverflowError):
                after = moment + (timedelta(days=1) if is_day else timedelta(seconds=1))
                return _Operand(text, number, (moment, after))
        return _Operand(text, number, None)

    def _numbers(self, text: str) -> set[Decimal]:
        return _read_numbers(text, self.may_have_decimal_comma)

    def _time(self, text: str) -> datetime | None:
        for format in dict.fromkeys((self._date_format, "", "%Y-%m")):
            with suppress(ValueError, ArithmeticError):
                return read_time(text, format)
        return None


def _read_numbers(text: str, may_have_decimal_comma: bool) -> set[Decimal]:
    """What a text may mean as a number. Only where commas may be decimal has "1,200" two values."""
    text = _UNIT.sub("", unicodedata.normalize("NFKC", text)).replace("\u2212", "-").strip()
    readings = []
    if _PLAIN_NUMBER.fullmatch(text):
        readings.append(text)
    elif _WITH_DECIMAL_POINT.fullmatch(text):
        readings.append(re.sub("[, '’]", "", text))
    if (may_have_decimal_comma or not readings) and _WITH_DECIMAL_COMMA.fullmatch(text):
        readings.append(re.sub("[. '’]", "", text).replace(",", "."))
    return set(map(Decimal, readings))
