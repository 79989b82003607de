"""Charts, drawn by matplotlib with none of its global state."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import TYPE_CHECKING, Any

import numpy as np

from glove_stream.display import printable
from glove_stream.errors import import_extra
from glove_stream.text.periods import read_period

if TYPE_CHECKING:
    from glove_stream.analysis.timeline import Point

PICTURE_FORMATS = ("png", "svg", "pdf")
_STYLE = {
    "text.parse_math": False,  # words and the names of evaluation sets are users' text
    "svg.fonttype": "none",  # a browser has fonts for more scripts than matplotlib
    "axes.formatter.use_mathtext": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 10,
}
_LABELLED_PERIODS = 7
_WORDS_A_LABEL = 4
_LABEL_CHARS = 20
_YEAR_DAYS = 365.2425


@contextmanager
def drawing() -> Iterator[None]:
    with import_extra("matplotlib", "report").rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def new_axes(x_label: str, y_label: str, inches: tuple[float, float] = (5.4, 2.9)) -> Any:
    figure = import_extra("matplotlib.figure", "report").Figure(inches, layout="constrained")
    return figure.add_subplot(xlabel=x_label, ylabel=y_label)


def picture(axes: Any, format: str) -> bytes:
    out = io.BytesIO()
    unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type")) if format == "svg" else None
    axes.figure.savefig(out, format=format, dpi=110, metadata=unsigned)
    return out.getvalue()


def inline_svg(axes: Any) -> str:
    text = picture(axes, "svg").decode()
    return text[text.index("<svg") :]


def timeline_axes(timelines: dict[str, list["Point"]]) -> Any:
    """Plot each word's frequency over time, with a 95% band. One word also shows neighbours."""
    (first, points), *others = timelines.items()
    label = "per million tokens" if others else f'"{_label(first)}" per million tokens'
    axes = new_axes("", label, (10.0, 4.0))
    days = np.array([read_period(point.period).first for point in points])
    # On an axis of dates, a margin or a tick before the year 1 would be an error.
    is_by_year = np.ptp(days) > 50 * _YEAR_DAYS or days[0] < 100 * _YEAR_DAYS
    dates = list(1 + days / _YEAR_DAYS) if is_by_year else list(map(date.fromordinal, days))
    lines = []
    for own in timelines.values():
        lines += axes.plot(dates, [point.per_million for point in own], ".-", clip_on=False)
        colour, bounds = lines[-1].get_color(), np.transpose([point.interval for point in own])
        draw = axes.fill_between if len(own) > 1 else axes.vlines
        draw(dates, *bounds, color=colour, alpha=0.2, linewidth=0 if len(own) > 1 else 6)
    axes.set_ylim(bottom=0)
    if not is_by_year:
        concise = import_extra("matplotlib.dates", "report").ConciseDateFormatter
        axes.xaxis.set_major_formatter(concise(axes.xaxis.get_major_locator()))
    if others:
        axes.legend(lines, list(map(_label, timelines)), frameon=False)
    else:
        _show_neighbours(axes, points, days, dates)
    return axes


def _show_neighbours(axes: Any, points: list["Point"], days: Any, dates: list[Any]) -> None:
    """Time is cut into equal columns, and each shows its period with the most uses."""
    columns = (days - days[0]) * _LABELLED_PERIODS // (np.ptp(days) + 1)
    for column in np.unique(columns):
        place = max(np.flatnonzero(columns == column), key=lambda n: points[n].count)
        if (point := points[place]).neighbours:
            axes.annotate(
                "\n".join([point.period, *map(_label, point.neighbours[:_WORDS_A_LABEL])]),
                (dates[place], point.per_million),
                ((column + 0.5) / _LABELLED_PERIODS, 1.03),
                textcoords="axes fraction",
                horizontalalignment="center",
                arrowprops={"arrowstyle": "-", "color": "0.8", "relpos": (0.5, 0)},
            )


def _label(word: str) -> str:
    text = printable(word)
    return text if len(text) <= _LABEL_CHARS else text[: _LABEL_CHARS - 1] + "…"
