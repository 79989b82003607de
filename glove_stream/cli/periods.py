"""timeline and compare: change by date, from the stored text."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from glove_stream.analysis import charts
from glove_stream.analysis.periods import Unit, read_period
from glove_stream.cli import common
from glove_stream.cli.common import ConfigOption, JsonOption, TopOption
from glove_stream.machine.durable import output_file
from glove_stream.snapshots.reader import Snapshot

if TYPE_CHECKING:
    from glove_stream.analysis.comparison import Difference
    from glove_stream.analysis.contexts import DatedText

ByOption = Annotated[Unit, typer.Option("--by", case_sensitive=False, help="A timeline's periods.")]
_NEIGHBOURS_SHOWN = 5


def timeline(
    word: str,
    by: ByOption = "month",
    plot: Annotated[Path | None, typer.Option(help="Also draw it: .png, .svg or .pdf.")] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show a word's frequency and neighbours in each period that has text."""
    from glove_stream.analysis.timeline import timeline as trace

    format = plot.suffix.lower().lstrip(".") if plot else ""
    if plot and format not in charts.PICTURE_FORMATS:
        raise typer.BadParameter("--plot takes a file that ends in .png, .svg or .pdf")
    snapshot = common.snapshot_of(config, None)
    word = common.spelled_as_in(snapshot, word)
    with dated_text(config, snapshot) as text:
        points = trace(text, word, by)
    if plot and points:
        with charts.drawing(), output_file(plot) as file:
            file.write(charts.picture(charts.timeline_axes(word, points), format))
    if as_json:
        common.print_json(points)
        return
    rows = [
        (p.period, f"{p.count:,}", f"{p.per_million:.1f}", " ".join(p.neighbours)) for p in points
    ]
    common.print_table([("period", "count", "per million", "neighbours"), *rows], right=(1, 2))


def compare(
    old: Annotated[str, typer.Argument(help="Such as 2006..2011, 2020-03 or 2020-W09.")],
    new: str,
    top: TopOption = 30,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Rank the words whose use changed, rose and fell between two periods."""
    from glove_stream.analysis import comparison

    periods = read_period(old), read_period(new)
    with dated_text(config, common.snapshot_of(config, None)) as text:
        found = comparison.compare(text, *periods, top)
    if as_json:
        common.print_json(found)
        return
    print(f"{found.old} has {found.old_tokens:,} tokens, and {found.new} {found.new_tokens:,}.")
    if found.compared:
        print(f"\nChanged in use, of {found.compared:,} words; noise reaches {found.noise_floor}:")
        _print_differences(found.changed)
    else:
        print(
            f"\nNo word's use can be compared: that takes {comparison.LEAST_USES} uses in each "
            "half of each period's documents."
        )
    for title, differences in (("Rising", found.rising), ("Falling", found.falling)):
        print(f"\n{title}:" if differences else f"\n{title}: none")
        _print_differences(differences)


@contextmanager
def dated_text(config: Path | None, snapshot: Snapshot) -> Iterator["DatedText"]:
    from glove_stream.analysis.contexts import DatedText

    with common.reading_counts(common.settings(config)) as (store, txn):
        yield DatedText(store, txn, snapshot)


def _print_differences(differences: list["Difference"]) -> None:
    rows = [
        (
            *(each.word, f"{each.score:.3f}", f"{each.old_count:,} -> {each.new_count:,}"),
            *(
                " ".join(near[:_NEIGHBOURS_SHOWN])
                for near in (each.old_neighbours, each.new_neighbours)
            ),
        )
        for each in differences
    ]
    heading = ("word", "score", "count", "neighbours before", "neighbours after")
    common.print_table([heading, *rows] if rows else [], right=(1, 2))
