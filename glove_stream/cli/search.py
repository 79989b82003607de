"""search: the documents that best match a query."""

import logging
from dataclasses import asdict
from typing import Annotated

import typer

from glove_stream.cli import common
from glove_stream.cli.common import (
    ConfigOption,
    JsonOption,
    SnapshotOption,
    TopOption,
    VersionOption,
)
from glove_stream.display import printable
from glove_stream.errors import GloveStreamError
from glove_stream.snapshots.mapped import tokenizer_of
from glove_stream.snapshots.reader import Snapshot, open_snapshot
from glove_stream.snapshots.search.hit import Hit

log = logging.getLogger(__name__)


def search(
    query: Annotated[list[str] | None, typer.Argument(help="What to look for.")] = None,
    like: Annotated[
        str | None, typer.Option(metavar="ID", help="Find documents like this stored one.")
    ] = None,
    top: TopOption = 10,
    where: Annotated[
        list[str] | None, typer.Option(metavar="TAG=VALUE", help="Only documents with this tag.")
    ] = None,
    period: Annotated[
        str | None, typer.Option(help="Only those of a time, as in 2026 or 2026-01..2026-03.")
    ] = None,
    within: Annotated[
        str | None, typer.Option("--in", metavar="GLOB", help="Only those in such files.")
    ] = None,
    as_json: JsonOption = False,
    version: VersionOption = None,
    source: SnapshotOption = None,
    config: ConfigOption = None,
) -> None:
    """Find the documents that best match some words, or a stored document."""
    if bool(query) == (like is not None):
        raise typer.BadParameter("give either a query or --like ID")
    # With no `verify`, which would read every document.
    snapshot = open_snapshot(common.snapshots_root(config, source), version)
    text = " ".join(query) if query else None
    try:
        hits = snapshot.search(
            text, top, like=like, where=where or (), period=period, within=within
        )
    except KeyError:
        raise GloveStreamError(
            f"no document has the id {like!r} in version {snapshot.version}"
        ) from None
    if as_json:
        common.print_json(list(map(asdict, hits)))
    elif hits:
        print_hits(snapshot, hits, snapshot.document(like).text if like else text or "")
    else:
        log.info("no document matches")


def print_hits(snapshot: Snapshot, hits: list[Hit], query: str) -> None:
    """Each on two lines: where it lies, and a snippet with the matches in brackets."""
    from glove_stream.snapshots.search.snippets import snippet

    tokenizer = tokenizer_of(snapshot)
    query_words = tokenizer.tokenize(query)
    for hit in hits:
        place = hit.source and (f"{hit.source}:{hit.line}" if hit.line else hit.source)
        fields = (v if isinstance(v, str) else ", ".join(v) for v in hit.fields.values())
        heading = [f"{hit.score:.2f}", place, *fields, hit.date, f"id {hit.id}"]
        print(printable("  ".join(filter(None, heading))))
        pieces = snippet(hit.text, query_words, tokenizer)
        marked = (
            typer.style(f"[{printable(text)}]", bold=True) if is_match else printable(text)
            for text, is_match in pieces
        )
        typer.echo(f"      {''.join(marked)}")  # it drops the style unless this is a terminal
