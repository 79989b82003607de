"""The day of a document, from a record's field or a file's path. Days are `date.toordinal`s."""

import re
import time
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any

from glove_stream.text.values import is_gap

_FIRST_UNIX_DAY = date(1970, 1, 1).toordinal()
_EARLIEST_ZONE_SECONDS = 14 * 3600
_IN_PATH = re.compile(r"(?<![0-9])([0-9]{4})([-/])([0-9]{2})\2([0-9]{2})(?![0-9])")
_NUMBER = re.compile(r"-?([0-9]+)(\.[0-9]*)?")
_BASIC_ISO_DIGITS = 8
# Other lengths could as well be a year, a spreadsheet's serial day, or a date with its hour.
_TICKS_A_SECOND_BY_DIGITS = {9: 1, 10: 1, 13: 10**3, 16: 10**6, 19: 10**9}


def day_of(unix_time: float) -> int:
    return _FIRST_UNIX_DAY + int(unix_time // 86400)


def iso_day(day: int) -> str:
    return date.fromordinal(day).isoformat()


def iso_span(days: tuple[int, int] | None) -> dict[str, str] | None:
    return {"first": iso_day(days[0]), "last": iso_day(days[1])} if days else None


def date_in_path(name: str) -> int | None:
    """The last one that exists and has come."""
    for year, _, month, day in reversed(_IN_PATH.findall(name)):
        with suppress(ValueError):
            return read_day(f"{year}-{month}-{day}")
    return None


def read_day(value: Any, format: str = "") -> int:
    """A time with a zone falls on its day in UTC. Raises ValueError, and never guesses."""
    if is_gap(value) or not (text := str(value).strip()):
        raise ValueError("the date is missing")
    try:
        day = _utc_day(value) if isinstance(value, date) else _parse(text, format)
    except (ValueError, OverflowError):
        expected = f"a date like {format}" if format else "an ISO date, nor clearly a Unix time"
        raise ValueError(f'"{text[:40]}" is not {expected}') from None
    if day > day_of(time.time() + _EARLIEST_ZONE_SECONDS):
        raise ValueError(f'"{text[:40]}" is in the future')
    return day


def _parse(text: str, format: str) -> int:
    if format and format != "%s":
        # A column with gaps turns 2020 into 2020.0.
        return _utc_day(
            datetime.strptime(text if "." in format else text.removesuffix(".0"), format)
        )
    number = _NUMBER.fullmatch(text)
    if format or (number and len(number[1]) != _BASIC_ISO_DIGITS):
        ticks = _TICKS_A_SECOND_BY_DIGITS.get(len(number[1])) if number and not format else 1
        if ticks is None:
            raise ValueError(text)
        return date.fromordinal(day_of(float(text) / ticks)).toordinal()
    text = text.removesuffix(".0").upper().removesuffix(" UTC").replace("/", "-", 2)
    return _utc_day(datetime.fromisoformat(text))


def _utc_day(moment: date) -> int:
    if isinstance(moment, datetime) and moment.tzinfo:
        moment = moment.astimezone(UTC)
    return moment.toordinal()
