"""The commands that get vectors, neighbours, counts and phrases out."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from glove_stream.cli import common
from glove_stream.cli.common import (
    ConfigOption,
    JsonOption,
    SnapshotOption,
    TopOption,
    VersionOption,
)
from glove_stream.config import Config
from glove_stream.snapshots.exports import formats
from glove_stream.snapshots.exports.synonyms import Rules
from glove_stream.snapshots.exports.vectors import Format, Part
from glove_stream.snapshots.reader import Neighbours, open_snapshot, open_vectors
from glove_stream.snapshots.similarity import most_frequent
from glove_stream.snapshots.versions import Versions
from glove_stream.storage.transaction import Transaction

if TYPE_CHECKING:
    from glove_stream.counts.store import CountStore

log = logging.getLogger(__name__)


def export(
    out: Annotated[Path, typer.Argument(help="A file, - for stdout, or for some a folder.")],
    format: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.GLOVE,
    part: Annotated[Part, typer.Option(help="What to write for each word.")] = Part.VECTORS,
    top: Annotated[int | None, typer.Option(min=1, help="Only the most frequent words.")] = None,
    neighbours: Annotated[
        int | None, typer.Option(min=1, help="For synonyms: the most that a word gets.")
    ] = None,
    min_cosine: Annotated[
        float | None, typer.Option(min=-1, max=1, help="For synonyms: take all that are this near.")
    ] = None,
    weight: Annotated[
        float | None, typer.Option(min=0, max=1, help="For synonyms: their boost, in Solr.")
    ] = None,
    version: VersionOption = None,
    source: SnapshotOption = None,
    config: ConfigOption = None,
) -> None:
    """Write the vectors, or the documents with theirs, for another tool."""
    unit = "documents" if format is Format.DOCUMENTS else "words"
    opener = open_snapshot if format is Format.DOCUMENTS else open_vectors
    snapshot = opener(common.snapshots_root(config, source), version, verify=True)
    rules = Rules(neighbours, min_cosine, weight)
    written = formats.export(snapshot, snapshot.encode, out, format, part, top, rules)
    log.info("exported %d %s of version %d", written, unit, snapshot.version)


def similar(
    words: list[str],
    negative: Annotated[
        list[str] | None, typer.Option("--not", help="Away from this word.")
    ] = None,
    top: TopOption = 10,
    min_count: Annotated[int, typer.Option(min=0, help="Leave out rarer neighbours.")] = 0,
    as_json: JsonOption = False,
    version: VersionOption = None,
    source: SnapshotOption = None,
    config: ConfigOption = None,
) -> None:
    """Show the nearest neighbours by cosine of a word, or of several together."""
    snapshot = common.snapshot_of(config, version, source)
    towards, away = (
        [common.spelled_as_in(snapshot, w) for w in s] for s in (words, negative or [])
    )
    found = snapshot.most_similar(towards, top, negative=away, min_count=min_count)
    _print_neighbours(found, as_json)


def analogy(
    a: str,
    b: str,
    c: str,
    top: TopOption = 5,
    as_json: JsonOption = False,
    version: VersionOption = None,
    source: SnapshotOption = None,
    config: ConfigOption = None,
) -> None:
    """A is to B as C is to what?"""
    snapshot = common.snapshot_of(config, version, source)
    question = [common.spelled_as_in(snapshot, word) for word in (a, b, c)]
    _print_neighbours(snapshot.analogies([question], top)[0], as_json)


def _print_neighbours(neighbours: Neighbours, as_json: bool) -> None:
    if as_json:
        common.print_json([{"word": word, "cosine": cosine} for word, cosine in neighbours])
    else:
        common.print_table(((word, f"{cosine:.4f}") for word, cosine in neighbours), right=(1,))


def cooccur(a: str, b: str, as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Show X_ab, the weighted count of A near B. It is 0 for a word that was never seen."""
    with _reading_pairs(common.settings(config)) as (store, txn):
        count = store.count_of(txn, *_spelled(store, txn, [a, b]))
    if as_json:
        common.print_json({"count": count})
    else:
        print(f"{count:.12g}")


def companions(
    words: list[str],
    by: Annotated[
        Literal["score", "count"], typer.Option(help="By count, popular words come first.")
    ] = "score",
    top: TopOption = 10,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Show what goes with one item or with several, from the counts."""
    from glove_stream.analysis.ratios import top_companions

    with _reading_pairs(common.settings(config)) as (store, txn):
        found = top_companions(store, txn, _spelled(store, txn, words), top, by == "count")
    if as_json:
        common.print_json(found)
    else:
        rows = ((each.word, f"{each.count:.12g}", f"{each.score:.4f}") for each in found)
        common.print_table(rows, right=(1, 2))


def phrases(
    top: Annotated[int | None, typer.Option(min=1, help="Only the most frequent.")] = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """List the phrases in the counted text, the most frequent first."""
    loaded = common.settings(config)
    with common.reading_counts(loaded) as (store, txn):
        counts, records = store.frequencies_of(txn, store.phrases.ids), store.phrases.records
        shown = most_frequent(counts, counts > 0, top)
        spellings = store.vocabulary.spellings(txn, records["id"][shown])
    scores = records["score"][shown].astype(float).round(3).tolist()
    found = list(zip(spellings, counts[shown].tolist(), scores, strict=True))
    if not found and not loaded.counts.phrases:
        log.warning("phrases are looked for only with counts.phrases = true")
    if as_json:
        common.print_json([{"phrase": p, "count": count, "score": s} for p, count, s in found])
    else:
        common.print_table(((p, f"{count:,}", f"{s:.3f}") for p, count, s in found), right=(1, 2))


def ratio(
    i: str,
    j: str,
    k: Annotated[list[str] | None, typer.Argument(help="Default: the most telling probes.")] = None,
    top: Annotated[int, typer.Option(min=1, help="How many probes at each end.")] = 6,
    as_json: JsonOption = False,
    version: VersionOption = None,
    config: ConfigOption = None,
) -> None:
    """Show P(k|I), P(k|J) and their ratio from the counts, beside the vectors' prediction."""
    from glove_stream.analysis.ratios import probe_ratios

    loaded = common.settings(config)
    root = loaded.snapshots_dir
    snapshot = (
        open_vectors(root, version, verify=True) if version else Versions(root).open_released()
    )
    with _reading_pairs(loaded) as (store, txn):
        i, j, *probes = _spelled(store, txn, [i, j, *(k or [])])
        table = probe_ratios(store, txn, snapshot, (i, j), probes, top)
    if as_json:
        common.print_json({"i": i, "j": j, "probes": table})
        return
    rows = [
        (
            *(probe.word, f"{probe.p_given_i:.2e}", f"{probe.p_given_j:.2e}"),
            f"{probe.ratio:.3g}" if probe.ratio is not None else "inf" if probe.p_given_i else "-",
            "-" if probe.predicted is None else f"{probe.predicted:.3g}",
        )
        for probe in table
    ]
    heading = ("k", f"P(k|{i})", f"P(k|{j})", "ratio", "predicted")
    common.print_table([heading, *rows], right=(1, 2, 3, 4))


@contextmanager
def _reading_pairs(config: Config) -> Iterator[tuple["CountStore", Transaction]]:
    with common.reading_counts(config) as (store, txn):
        if backlog := store.totals.backlog:
            log.warning("the pairs of %s tokens are not all counted yet", f"{backlog.tokens:,}")
        yield store, txn


def _spelled(store: "CountStore", txn: Transaction, words: list[str]) -> list[str]:
    def is_known(word: str) -> bool:
        return store.vocabulary.id_of(txn, word) is not None

    return [store.settings.tokenizer.spell(word, is_known) for word in words]
