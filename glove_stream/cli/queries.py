"""export, similar, analogy, cooccur and ratio: getting vectors and counts out."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from glove_stream.cli import common
from glove_stream.cli.common import ConfigOption, JsonOption, TopOption, VersionOption
from glove_stream.config import Config
from glove_stream.machine.workers import Workers
from glove_stream.pipeline.opening import open_for_reading
from glove_stream.snapshots import export as exports
from glove_stream.snapshots.checking import open_checked
from glove_stream.snapshots.export import Format, Part
from glove_stream.snapshots.reader import Neighbours
from glove_stream.snapshots.releases import Releases
from glove_stream.storage.transaction import Transaction
from glove_stream.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from glove_stream.counts.store import CountStore

log = logging.getLogger(__name__)


def export(
    out: Annotated[Path, typer.Argument(help="A file, a folder for projector, or - for stdout.")],
    format: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.GLOVE,
    part: Annotated[Part, typer.Option(help="What to write for each word.")] = Part.VECTORS,
    top: Annotated[int | None, typer.Option(min=1, help="Only the most frequent words.")] = None,
    version: VersionOption = None,
    config: ConfigOption = None,
) -> None:
    """Write the vectors for another tool, the most frequent word first."""
    snapshot = common.snapshot_of(config, version)
    written = exports.export(snapshot, out, format, part, top)
    log.info("exported %d words of version %d", written, snapshot.version)


def similar(
    word: str,
    top: TopOption = 10,
    as_json: JsonOption = False,
    version: VersionOption = None,
    config: ConfigOption = None,
) -> None:
    """Show a word's nearest neighbours by cosine."""
    snapshot = common.snapshot_of(config, version)
    _print_neighbours(snapshot.most_similar(common.spelled_as_in(snapshot, word), top), as_json)


def analogy(
    a: str,
    b: str,
    c: str,
    top: TopOption = 5,
    as_json: JsonOption = False,
    version: VersionOption = None,
    config: ConfigOption = None,
) -> None:
    """A is to B as C is to what?"""
    snapshot = common.snapshot_of(config, version)
    question = [common.spelled_as_in(snapshot, word) for word in (a, b, c)]
    _print_neighbours(snapshot.analogies([question], top)[0], as_json)


def _print_neighbours(neighbours: Neighbours, as_json: bool) -> None:
    if as_json:
        common.print_json([{"word": word, "cosine": cosine} for word, cosine in neighbours])
    else:
        common.print_table(((word, f"{cosine:.4f}") for word, cosine in neighbours), right=(1,))


def cooccur(a: str, b: str, as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Show X_ab, the weighted count of A near B. It is 0 for a word that was never seen."""
    with _reading(common.settings(config)) as (store, txn):
        first, second = (store.vocabulary.id_of(txn, word) for word in _spelled(store, [a, b]))
        count = 0.0 if first is None or second is None else store.count(txn, first, second)
    if as_json:
        common.print_json({"count": count})
    else:
        print(f"{count:.12g}")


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
    snapshot = open_checked(root, version) if version else Releases(root).open_released()
    with _reading(loaded) as (store, txn):
        i, j, *probes = _spelled(store, [i, j, *(k or [])])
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
def _reading(config: Config) -> Iterator[tuple["CountStore", Transaction]]:
    from glove_stream.counts.store import CountStore

    with (
        closing(Workers(config.training.threads)) as workers,
        open_for_reading(config) as database,
        database.reading() as txn,
    ):
        yield CountStore(txn, workers, config.training.memory_mb), txn


def _spelled(store: "CountStore", words: list[str]) -> list[str]:
    tokenizer = Tokenizer(store.header.mode, store.header.lowercase)
    return [tokenizer.normalize(word.strip()) for word in words]
