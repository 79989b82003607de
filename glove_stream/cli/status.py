"""status, versions and inputs: what there is."""

import os
import time
from contextlib import suppress
from typing import Annotated, Any

import typer

from glove_stream.cli.common import (
    ConfigOption,
    JsonOption,
    SnapshotOption,
    print_json,
    print_table,
    settings,
    snapshots_root,
)
from glove_stream.cli.learning import learning_rows
from glove_stream.config import find_config, load_leniently
from glove_stream.display import byte_size, printable, span_text
from glove_stream.documents.spans import to_ids
from glove_stream.documents.table import Documents, State
from glove_stream.errors import GloveStreamError, SnapshotError
from glove_stream.pipeline.opening import find_store, open_for_reading
from glove_stream.service.lock import is_running
from glove_stream.service.status import Status, current_status, describe_activity
from glove_stream.snapshots.layout import find_folder, read_manifest
from glove_stream.snapshots.reader import open_snapshot
from glove_stream.snapshots.versions import Versions
from glove_stream.sources.identity.ledger import Ledger
from glove_stream.sources.identity.source import Source
from glove_stream.storage.header import read_header

_LINES_SHOWN = 20


def status(
    as_json: JsonOption = False,
    check: Annotated[
        bool, typer.Option("--check", help="Also test every checksum. Exit 1 if unhealthy.")
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Show the state, the backlog, rejected files and the last cycle."""
    loaded, typo = load_leniently(find_config(config))
    if typo and not is_running(loaded):
        raise GloveStreamError(typo)
    found = current_status(loaded, reads_everything=check)
    found.problems += [printable(typo)] if typo else []
    if as_json:
        print_json(found)
    else:
        print_table(_status_rows(found))
    if check and found.problems:
        typer.echo(printable(f"glove-stream: unhealthy: {'; '.join(found.problems)}"), err=True)
        raise typer.Exit(1)


def _status_rows(found: Status) -> list[tuple[str, str]]:
    disk = found.disk
    latest = f"version {found.version}, {found.vocabulary:,} words, published {found.published}"
    waited = f"; text has waited {found.stale_seconds:.0f} s" if found.waiting_since else ""
    dates = f", dated {span_text(found.dates)}" if found.dates else ""
    latest += "; catching up" if found.catching_up else ""
    rows = [
        ("daemon", f"running ({describe_activity(found)})" if found.running else "not running"),
        ("latest", latest if found.version else "none yet"),
        ("counted", f"{found.tokens:,} tokens in {found.files:,} files{dates}"),
        ("", f"{found.words_seen:,} distinct words, {found.nonzeros:,} nonzeros"),
        ("backlog", f"{found.pending_files:,} files pending{waited}"),
    ]
    if found.documents is not None:
        rows.append(("search", f"{found.documents:,} documents"))
    rows += learning_rows(found.labels, found.pairs)
    if lacking := found.unfilled_documents:
        rows.append(("left out", f"{lacking:,} documents whose text or label is in no file now"))
    if ignored := found.ignored_corrections:
        advice = 'set input.on_edit = "replace" to take later ones'
        rows.append(("ignored", f"{ignored:,} corrections of labels; {advice}"))
    if found.passed_over:
        rows.append(
            ("ignored", f"{found.passed_over:,} files or folders are passed over (input.ignore)")
        )
    if found.backlog_tokens:
        rows.append(("", f"{found.backlog_tokens:,} tokens are read, with their pairs to count"))
    if cycle := found.last_cycle:
        rows.append(("last", f"{_local_time(cycle.time)} {cycle.describe()}"))
    reusable = byte_size(disk.store_reusable_bytes)
    rows += [
        (
            "disk",
            f'store {byte_size(disk.store_bytes)} ({reusable} free inside; "compact" frees it)',
        ),
        ("", f"checkpoint {byte_size(disk.checkpoint_bytes)}"),
        ("", f"snapshots {byte_size(disk.snapshots_bytes)} in {disk.snapshots_kept} versions"),
        ("", f"written {byte_size(disk.written_bytes_per_day)} in the last day"),
    ]
    if disk.scratch_bytes:
        rows.append(("", f"scratch {byte_size(disk.scratch_bytes)}, until the backlog is counted"))
    if disk.free_bytes is not None:
        rows.append(("", f"free space {byte_size(disk.free_bytes)}"))
    skipped = [f"{each.path}, line {each.line}: {each.reason}" for each in found.skipped]
    for label, lines, total in (
        ("rejected", [f"{each.path}: {each.reason}" for each in found.rejected], 0),
        ("skipped", skipped, found.skipped_records),
        ("warning", [f"{each.path}: {each.reason}" for each in found.warnings], 0),
    ):
        shown = lines[:_LINES_SHOWN]
        rows += [(label, line) for line in shown]
        if more := max(total, len(lines)) - len(shown):
            rows.append((label, f"and {more:,} more"))
    return rows + [("health", problem) for problem in found.problems or ["ok"]]


def versions(
    as_json: JsonOption = False, source: SnapshotOption = None, config: ConfigOption = None
) -> None:
    """List the snapshots that are kept."""
    root, kept = snapshots_root(config, source), []
    known, released = Versions(root), find_folder(root, None)
    is_copy = source and known.control_fault  # it has no record of pins
    if source and not known.kept:
        open_snapshot(root)  # which says so if there is none
    for folder in [*map(known.folder, known.kept)] or [released]:
        with suppress(
            OSError, KeyError, SnapshotError
        ):  # retired meanwhile, or a case for `verify`
            manifest = read_manifest(folder)
            fields = ("version", "time", "space", "totals", "movement", "scores")
            others = {
                "dates": manifest.get("dates"),
                "latest": folder.resolve() == released,
                "pinned": manifest["version"] in known.control.pinned and not is_copy,
            }
            kept.append({field: manifest[field] for field in fields} | others)
    if as_json:
        print_json(kept)
        return
    heading = ("version", "time", "space", "words", "tokens", "cosine", "dates", "")
    print_table([heading, *map(_version_row, kept)], right=(0, 3, 4, 5))


def _version_row(entry: dict[str, Any]) -> tuple[object, ...]:
    totals, movement = entry["totals"], entry["movement"]
    return (
        *(entry["version"], entry["time"], entry["space"]),
        *(f"{totals['vocabulary']:,}", f"{totals['tokens']:,}"),
        f"{movement['mean_cosine']:.4f}" if movement else "",
        span_text(entry["dates"]),
        " ".join(flag for flag in ("latest", "pinned") if entry[flag]),
    )


def inputs(as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """List the texts that were counted or forgotten."""
    loaded, entries = settings(config), []
    if find_store(loaded):
        with open_for_reading(loaded) as database, database.reading() as txn:
            state = read_header(txn).sources
            ledger, documents = Ledger(txn, state), Documents(txn, state)
            entries = [
                _input_entry(s, ledger, documents) for s in ledger.sources() if not s.is_replaced
            ]
    if as_json:
        print_json(entries)
        return
    rows = [
        (
            *(entry["id"], _local_time(entry["time"]), entry["state"], f"{entry['tokens']:,}"),
            *(entry[f"{kind}_records"] for kind in ("counted", "left_out", "skipped")),
            " = ".join(entry["paths"]),
        )
        for entry in entries
    ]
    heading = ("id", "last read", "state", "tokens", "counted", "left out", "skipped", "path")
    print_table([heading, *rows], right=(0, 3, 4, 5, 6))


def _input_entry(source: Source, ledger: Ledger, documents: Documents) -> dict[str, Any]:
    rows = documents.get(to_ids(source.form.ids or source.all_ids))
    rows = rows[~rows["is_rest"] & (rows["is_left_out"] | (rows["state"] != State.BAD))]
    counted = int(documents.is_live(rows).sum())
    tokens, expired = ledger.tokens(source.id), ledger.expired_tokens(source.id)
    state = "expired" if expired and not tokens else "counted"
    problems = source.problems + source.open_problems
    return {
        "id": source.id,
        "path": printable(ledger.present_name(source)),
        "paths": [printable(os.fsdecode(name)) for name in source.names],
        "time": source.time,
        "state": "forgotten" if source.is_forgotten else state,
        "tokens": tokens,
        "expired_tokens": expired,
        "counted_records": counted,
        "left_out_records": len(rows) - counted,
        "warnings": source.warnings,
        "skipped_records": source.skipped_records,
        "skipped": [{"line": line, "reason": reason} for line, reason in problems],
    }


def _local_time(seconds: float) -> str:
    return time.strftime("%F %T", time.localtime(seconds))
