"""timeline, compare and examples: findings from the stored text."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from glove_stream.analysis import charts
from glove_stream.cli import common
from glove_stream.cli.common import ConfigOption, JsonOption, TopOption
from glove_stream.machine.durable import output_file
from glove_stream.snapshots.reader import Snapshot
from glove_stream.sources.identity.ledger import Ledger
from glove_stream.storage.transaction import Transaction
from glove_stream.text.periods import Unit

if TYPE_CHECKING:
    from glove_stream.analysis.comparison import Comparison, Difference
    from glove_stream.analysis.contexts import DatedText
    from glove_stream.analysis.examples import Example
    from glove_stream.analysis.selection import Selector
    from glove_stream.counts.store import CountStore

ByOption = Annotated[Unit, typer.Option("--by", case_sensitive=False, help="A timeline's periods.")]
WhereOption = Annotated[
    list[str] | None, typer.Option(metavar="TAG=VALUE", help="Only documents with this tag.")
]
ExamplesOption = Annotated[
    int, typer.Option("--examples", min=0, max=100, help="Typical uses to show on each side.")
]
_NEIGHBOURS_SHOWN = 5


def timeline(
    words: list[str],
    by: ByOption = "month",
    where: WhereOption = None,
    plot: Annotated[Path | None, typer.Option(help="Also draw it: .png, .svg or .pdf.")] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show some words' frequencies and neighbours in each period that has text."""
    from glove_stream.analysis.selection import read_selection
    from glove_stream.analysis.timeline import timeline as trace

    format = plot.suffix.lower().lstrip(".") if plot else ""
    if plot and format not in charts.PICTURE_FORMATS:
        raise typer.BadParameter("--plot takes a file that ends in .png, .svg or .pdf")
    snapshot, chosen = common.snapshot_of(config, None), read_selection("..", where or ())
    spelled = [common.spelled_as_in(snapshot, word) for word in words]
    with dated_text(config, snapshot) as text:
        text.selector.require_text(chosen)
        found = trace(text, spelled, by, chosen)
    if plot:
        with charts.drawing(), output_file(plot) as file:
            file.write(charts.picture(charts.timeline_axes(found), format))
    points = [(word, point) for word in found for point in found[word]]
    if as_json:
        common.print_json([({"word": w} if len(words) > 1 else {}) | asdict(p) for w, p in points])
        return
    rows = [
        (
            *(word, p.period, f"{p.count:,}", f"{p.documents:,}", f"{p.per_million:.1f}"),
            *("{:.1f} to {:.1f}".format(*p.interval), ", ".join(p.neighbours)),
        )
        for word, p in points
    ]
    heading = ("word", "period", "count", "documents", "per million", "95% interval", "neighbours")
    common.print_table([heading, *rows], right=(2, 3, 4, 5))


def compare(
    old: Annotated[str, typer.Argument(help="Such as 2006..2011, 2020-W09 or country=FRA.")],
    new: str,
    where: WhereOption = None,
    top: TopOption = 30,
    examples: ExamplesOption = 0,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Rank the words whose use changed, rose and fell between two periods or groups."""
    from glove_stream.analysis import comparison
    from glove_stream.analysis.selection import read_selection

    sides = read_selection(old, where or ()), read_selection(new, where or ())
    with dated_text(config, common.snapshot_of(config, None)) as text:
        found = comparison.compare(text, *sides, top, examples)
    if as_json:
        common.print_json(asdict(found, dict_factory=_without_empty_examples))
    else:
        _print_comparison(found, comparison.LEAST_USES)


def examples(
    word: Annotated[str, typer.Argument(help="A word, or several in a row.")],
    period: Annotated[str, typer.Option(help="Such as 2020 or 2006..2011.")] = "..",
    where: WhereOption = None,
    top: TopOption = 10,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show stored uses of a word or phrase, each with its day and source."""
    from glove_stream.analysis.examples import Concordance
    from glove_stream.analysis.selection import read_selection

    chosen = read_selection(period, where or ())
    with common.reading_counts(common.settings(config)) as (store, txn):
        tokenizer, selector = store.settings.tokenizer, _selector(store, txn)
        if store.vocabulary.id_of(txn, spelling := tokenizer.normalize_ready(word.strip())) is None:
            spelling = " ".join(tokenizer.tokenize(word)) or spelling
        selector.require_text(chosen)
        concordance = Concordance(store, txn, selector)
        (uses,) = concordance.find([spelling], chosen, top)
        found = sorted(concordance.examples(uses), key=lambda each: each.day)
    if as_json:
        common.print_json(found)
    elif found:
        common.print_table(map(_example_row, found))
    else:
        common.print_lines(f"No such document holds {spelling!r}.")


@contextmanager
def dated_text(config: Path | None, snapshot: Snapshot) -> Iterator["DatedText"]:
    from glove_stream.analysis.contexts import DatedText

    with common.reading_counts(common.settings(config)) as (store, txn):
        yield DatedText(store, txn, _selector(store, txn), snapshot)


def _selector(store: "CountStore", txn: Transaction) -> "Selector":
    from glove_stream.analysis.selection import Selector

    ledger = Ledger(txn, store.header.sources)
    return Selector(store, txn, lambda n: ledger.present_name(s) if (s := ledger.source(n)) else "")


def _without_empty_examples(items: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in items if value or name != "examples"}


def _print_comparison(found: "Comparison", least_uses: int) -> None:
    sides = zip(
        (found.old, found.new), (found.old_tokens, found.new_tokens), found.documents, strict=True
    )
    lines = [f"{name} has {tokens:,} tokens in {size:,} documents." for name, tokens, size in sides]
    lines += [f'{size:,} documents have no tag "{tag}".' for tag, size in found.untagged.items()]
    if not found.compared:
        lines.append(
            f"No word has the {least_uses} uses in each half of each side that comparing takes."
        )
    if not (found.changed or found.rising or found.falling):
        lines.append("Nothing differs by more than chance would give.")
    common.print_lines("\n".join(lines))
    changed = (
        f"Changed in use, of {found.compared:,} words, above the noise floor of {found.noise_floor}"
    )
    for title, listed in (
        (changed, found.changed),
        ("Rising", found.rising),
        ("Falling", found.falling),
    ):
        print(f"\n{title}:" if listed else f"\n{title}: none")
        _print_differences(listed)
        for each in (each for each in listed if each.examples):
            common.print_lines(f"\n{each.word}")
            shown = zip((found.old, found.new), each.examples.values(), strict=True)
            common.print_table(
                ("", side, *_example_row(use)) for side, uses in shown for use in uses
            )


def _print_differences(differences: list["Difference"]) -> None:
    rows = [
        (
            *(each.word, f"{each.score:.3f}", f"{each.old_count:,} -> {each.new_count:,}"),
            "{:,} -> {:,}".format(*each.documents),
            ", ".join(each.old_neighbours[:_NEIGHBOURS_SHOWN]),
            ", ".join(each.new_neighbours[:_NEIGHBOURS_SHOWN]),
        )
        for each in differences
    ]
    heading = ("word", "score", "count", "documents", "neighbours before", "neighbours after")
    common.print_table([heading, *rows] if rows else [], right=(1, 2, 3))


def _example_row(example: "Example") -> tuple[str, str, str]:
    return example.day, example.source, example.text
