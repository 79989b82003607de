"""Days, weeks, months and years, as people type and read them."""

import calendar
import re
from datetime import date
from typing import Literal, NamedTuple

from glove_stream.errors import GloveStreamError

Unit = Literal["day", "week", "month", "year"]

_PERIOD = re.compile(r"([0-9]{4})(?:-?W([0-9]{1,2})|[-/]([0-9]{1,2})(?:[-/]([0-9]{1,2}))?)?")


class Period(NamedTuple):
    name: str
    first: int
    last: int
    """The last day, inclusive."""


ALL_TIME = Period("..", date.min.toordinal(), date.max.toordinal())


def period_of(day: int, unit: Unit) -> Period:
    moment = date.fromordinal(day)
    if unit == "week":
        name = "{:04}-W{:02}".format(*moment.isocalendar())
    else:
        name = moment.isoformat()[: {"year": 4, "month": 7, "day": 10}[unit]]
    return read_period(name)


def read_period(text: str) -> Period:
    """One period, or two with ".." between them, of which one may be left out."""
    start, dots, end = (part.strip() for part in text.upper().partition(".."))
    try:
        first = _days_of(start)[0] if start or not dots else ALL_TIME.first
        last = _days_of(end or start)[1] if end or not dots else ALL_TIME.last
    except ValueError as error:
        raise GloveStreamError(
            f"{text!r} is not a period; write one as 2020, 2020-03, 2020-W09 or 2020-03-01, "
            "and a range as 2006..2011"
        ) from error
    if first > last:
        raise GloveStreamError(f"the period {text} ends before it starts")
    return Period(start + dots + end, first, last)


def _days_of(text: str) -> tuple[int, int]:
    if not (found := _PERIOD.fullmatch(text)):
        raise ValueError(text)
    year, week, month, day = (None if part is None else int(part) for part in found.groups())
    assert year is not None
    if week is not None:
        first, days = date.fromisocalendar(year, week, 1), 7
    elif month is None:
        first, days = date(year, 1, 1), 365 + calendar.isleap(year)
    elif day is None:
        first, days = date(year, month, 1), calendar.monthrange(year, month)[1]
    else:
        first, days = date(year, month, day), 1
    return first.toordinal(), first.toordinal() + days - 1
