"""One self-contained HTML page on how the vectors have developed."""

from importlib import resources
from typing import TYPE_CHECKING

import numpy as np

from glove_stream.analysis.charts import drawing, inline_svg, new_axes, timeline_axes
from glove_stream.analysis.drift import Drift
from glove_stream.display import printable
from glove_stream.errors import import_extra
from glove_stream.snapshots.layout import Manifest
from glove_stream.snapshots.reader import Snapshot

if TYPE_CHECKING:
    from glove_stream.analysis.comparison import Comparison
    from glove_stream.analysis.timeline import Point


def render(
    snapshot: Snapshot,
    history: list[Manifest],
    drift: Drift | None,
    timelines: dict[str, list["Point"]],
    comparison: "Comparison | None",
    where: list[str],
) -> str:
    jinja2 = import_extra("jinja2", "report")
    with drawing():
        plot = inline_svg(timeline_axes(timelines)) if timelines else None
        charts = {
            "Cost of a trained cell, by version": _cost_chart(history),
            "Scores by version": _score_chart(history),
            "Growth of the vocabulary": _growth_chart(history, "vocabulary"),
            "Growth of the nonzeros": _growth_chart(history, "nonzeros"),
        }
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters.update(printable=printable, thousands="{:,}".format)
    template = resources.files("glove_stream.analysis").joinpath("report.html").read_text("utf-8")
    return environment.from_string(template).render(
        manifest=snapshot.manifest,
        charts=charts,
        exponent=growth_exponent(history, "nonzeros"),
        drift=drift,
        timelines=timelines,
        plot=plot,
        where=where,
        comparison=comparison,
    )


def growth_exponent(history: list[Manifest], total: str) -> float | None:
    """The b of total = a x tokens^b, by least squares on the logarithms."""
    tokens, values = _growth(history, total)
    if len(set(tokens)) < 2:
        return None
    return float(np.polyfit(np.log(tokens), np.log(values), 1)[0])


def _growth(history: list[Manifest], total: str) -> tuple[list[int], list[int]]:
    totals = (entry["totals"] for entry in history)
    points = sorted({(t["tokens"], t[total]) for t in totals if t["tokens"] and t[total]})
    return [tokens for tokens, _ in points], [value for _, value in points]


def _cost_chart(history: list[Manifest]) -> str | None:
    series: dict[str, list[tuple[int, float]]] = {}
    for entry in history:
        if (cost := entry["training"]["cost"]) is not None:
            series.setdefault(entry["training"]["kind"], []).append((entry["version"], cost))
    return _version_chart(series, "cost")


def _score_chart(history: list[Manifest]) -> str | None:
    series: dict[str, list[tuple[int, float]]] = {}
    for entry in history:
        for name, result in entry["scores"].items():
            if result["score"] is not None:
                series.setdefault(name, []).append((entry["version"], result["score"]))
    return _version_chart(series, "score")


def _version_chart(series: dict[str, list[tuple[int, float]]], label: str) -> str | None:
    if not series:
        return None
    axes = new_axes("version", label)
    lines = [axes.plot(*zip(*points, strict=True), ".-")[0] for points in series.values()]
    axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    axes.set_ylim(bottom=min(0, axes.get_ylim()[0]))
    names = [printable(name.rpartition("/")[2]) for name in series]
    axes.legend(lines, names, frameon=False, fontsize=9)
    return inline_svg(axes)


def _growth_chart(history: list[Manifest], total: str) -> str | None:
    tokens, values = _growth(history, total)
    if not tokens:
        return None
    axes, ticker = new_axes("tokens", total), import_extra("matplotlib.ticker", "report")
    axes.loglog(tokens, values, ".", label="versions")
    if (exponent := growth_exponent(history, total)) is not None:
        shape = np.array(tokens, float) ** exponent
        fitted = shape * np.exp(np.log(values / shape).mean())
        axes.loglog(tokens, fitted, linewidth=1, label=f"fit: exponent {exponent:.2f}")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(ticker.EngFormatter(sep=""))
        axis.set_minor_formatter(ticker.NullFormatter())
    axes.legend(frameon=False, fontsize=9)
    return inline_svg(axes)
