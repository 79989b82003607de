"""The day of a document, from a record's field or a file's path. Days are `date.toordinal`s."""

import math
import re
import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

from glove_stream.config import TICKS_A_SECOND
from glove_stream.text.values import as_text

_FIRST_UNIX_DAY = date(1970, 1, 1).toordinal()
_EARLIEST_ZONE_SECONDS = 14 * 3600
# From the clearest on. A bare run of digits comes last, since it may be an id.
_IN_PATH = [
    re.compile(pattern, re.ASCII | re.IGNORECASE)
    for pattern in (
        r"(?<!\d)(?P<y>\d{4})([-/_.])(?P<m>\d\d)\2(?P<d>\d\d)(?!\d)",
        r"\b(?:year|yyyy)=(?P<y>\d{4})/(?:.*/)?(?:month|mm)=(?P<m>\d\d?)/(?:.*/)?(?:day|dd)=(?P<d>\d\d?)/",
        r"(?<![a-z\d])(?P<y>(?:19|20)\d\d)([-/])(?P<m>\d\d?)\2(?P<d>\d\d?)(?![a-z\d])",
        r"(?<![a-z\d])(?P<y>(?:19|20)\d\d)(?P<m>\d\d)(?P<d>\d\d)(?:T\d+Z?|\d{6})?(?![a-z\d])",
        r"\b(?:year|yyyy)=(?P<y>\d{4})/(?:(?:month|mm)=(?P<m>\d\d?)/)?",
    )
]
_YEAR = re.compile(r"(?<![0-9:+])[0-9]{4}(?![0-9])")
_FOUR_DIGITS = re.compile("[0-9]{4}")
_NUMBER = re.compile(r"-?([0-9]{1,20})(\.[0-9]*)?")
_BASIC_ISO_DIGITS = 8
_UNIT_BY_DIGITS = {
    9: "s",
    10: "s",
    11: "ms",
    12: "ms",
    13: "ms",
    15: "us",
    16: "us",
    18: "ns",
    19: "ns",
}
# Other lengths could as well be a year, a spreadsheet's serial day, or a date with its hour.
_CLEAR_DIGITS = 9, 10, 13, 16, 19
# Those of RFC 2822, and others that have only one meaning.
_ZONE_HOURS = {"UTC": 0, "UT": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2}
_ZONE_HOURS |= {"EEST": 3, "JST": 9, "EDT": -4, "EST": -5, "CDT": -5, "CST": -6, "MDT": -6}
_ZONE_HOURS |= {"MST": -7, "PDT": -7, "PST": -8}
_NAME_BESIDE_OFFSET = re.compile(r"(?:GMT|UTC)(?=[-+]\d)|(?<=[-+]\d{4}) (?:\(.*\)|[A-Z]+)$")
_ZONE_NAME = re.compile(rf"(?<![A-Z])(?:{'|'.join(_ZONE_HOURS)})\b")
_SPACE_BEFORE_OFFSET = re.compile(r"(?<=\d) (?=[-+]\d)|\[.*\]$")
_YEAR_FIRST = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d\d?(?!\d)")


def day_of(unix_time: float) -> int:
    return _FIRST_UNIX_DAY + int(unix_time // 86400)


def iso_day(day: int) -> str:
    return date.fromordinal(day).isoformat()


def iso_span(days: tuple[int, int] | None) -> dict[str, str] | None:
    return {"first": iso_day(days[0]), "last": iso_day(days[1])} if days else None


def date_in_path(name: str) -> int | None:
    """The date in a path: of the clearest form, the last that is real and not in the future."""
    for pattern in _IN_PATH if _FOUR_DIGITS.search(name) and len(name) > 7 else ():
        for found in reversed([each.groupdict() for each in pattern.finditer(name)]):
            with suppress(ValueError):
                return read_day(date(*(int(found.get(part) or 1) for part in "ymd")))
    return None


def read_day(value: Any, format: str = "") -> int:
    """Parse a date, in UTC if it has a zone. Raises ValueError, and never guesses."""
    if not (text := value.strip() if isinstance(value, str) else as_text(value)):
        raise ValueError("the date is missing")
    try:
        day = (_in_utc(value) if isinstance(value, date) else read_time(text, format)).toordinal()
    except (ValueError, ArithmeticError):
        expected = f"a date like {format}" if format else "clearly one date"
        raise ValueError(f'"{text[:40]}" is not {expected}') from None
    if day > day_of(time.time() + _EARLIEST_ZONE_SECONDS):
        raise ValueError(f'"{text[:40]}" is in the future')
    return day


def epoch_unit(value: Any) -> str:
    """The unit in which a number would be a time between 1973 and today, if there is one."""
    number = _NUMBER.fullmatch(as_text(value))
    return _UNIT_BY_DIGITS.get(len(number[1]), "") if number else ""


@lru_cache(maxsize=4096)
def read_time(text: str, format: str) -> datetime:
    """In UTC, with no zone. Raises ValueError or ArithmeticError, and never guesses."""
    text = text[:200]
    if format and format not in TICKS_A_SECOND:
        if "%z" in format.lower():
            text, format = _with_offset(text), format.replace("%Z", "%z")
        # A column with gaps turns 2020 into 2020.0.
        return _in_utc(datetime.strptime(text if "." in format else as_text(text), format))
    number = _NUMBER.fullmatch(text := as_text(text))
    if format or (number and len(number[1]) != _BASIC_ISO_DIGITS):
        if not number or not (format or len(number[1]) in _CLEAR_DIGITS):
            raise ValueError(text)
        ticks = TICKS_A_SECOND[format or f"epoch_{epoch_unit(text)}"]
        return datetime(1970, 1, 1) + timedelta(seconds=math.floor(Decimal(text)) // ticks)
    with suppress(ValueError):
        return _in_utc(datetime.fromisoformat(text))
    text = _with_offset(text.upper())
    with suppress(ValueError):
        return _in_utc(
            datetime.fromisoformat(_SPACE_BEFORE_OFFSET.sub("", text).replace("/", "-", 2))
        )
    return _spelled_time(text)


def _with_offset(text: str) -> str:
    text = _NAME_BESIDE_OFFSET.sub("", text)
    return _ZONE_NAME.sub(lambda name: f"{_ZONE_HOURS[name[0]]:+03}00", text)


def _spelled_time(text: str) -> datetime:
    """Parse a spelled-out time, if no part is missing and the order of day and month is certain."""
    from dateutil import parser

    def refuse_name(name: str | None, offset: int | None) -> int | None:
        if offset is None and name:
            raise ValueError(name)
        return offset

    words = re.findall("[A-Z]{3,}", text)
    has_month = any(map(parser.parserinfo().month, words))
    if not (_YEAR_FIRST.match(text) or (has_month and _YEAR.search(text))):
        raise ValueError(text)
    defaults = datetime(2000, 1, 1), datetime(2004, 3, 2)
    (moment,) = {parser.parse(text, default=each, tzinfos=refuse_name) for each in defaults}
    return _in_utc(moment)


def _in_utc(moment: date) -> datetime:
    if not isinstance(moment, datetime):
        return datetime.fromordinal(moment.toordinal())
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
