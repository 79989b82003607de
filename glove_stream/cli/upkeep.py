"""The commands that change, check or copy the state."""

import os
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer

from glove_stream.cli import common
from glove_stream.cli.common import (
    ConfigOption,
    JsonOption,
    SnapshotOption,
    VersionArgument,
    settings,
)
from glove_stream.config import Config
from glove_stream.errors import SnapshotError, StoreError
from glove_stream.machine.tracking import Tracker
from glove_stream.machine.workers import Workers
from glove_stream.pipeline.commands import messages
from glove_stream.pipeline.opening import require_store
from glove_stream.service import oneshot
from glove_stream.service.progress import progress_bars
from glove_stream.snapshots.layout import find_root, latest_version, list_versions
from glove_stream.snapshots.reader import open_snapshot
from glove_stream.sources.files.folder import name_within


def _submit(config: Config, command: messages.Command) -> None:
    require_store(config)
    with progress_bars() as on_progress:
        answer = oneshot.submit(config, command, on_progress)
    common.print_lines(answer)


def pin(version: VersionArgument, config: ConfigOption = None) -> None:
    """Protect a version from retention."""
    _submit(settings(config), messages.Pin(version, pinned=True))


def unpin(version: VersionArgument, config: ConfigOption = None) -> None:
    """Let retention remove a version again."""
    _submit(settings(config), messages.Pin(version, pinned=False))


def rollback(version: VersionArgument, config: ConfigOption = None) -> None:
    """Point latest at a version and hold it there. Counting and training go on."""
    _submit(settings(config), messages.Rollback(version))


def resume(config: ConfigOption = None) -> None:
    """End a hold and release the newest version."""
    _submit(settings(config), messages.Resume())


def forget(
    files: Annotated[
        list[str] | None, typer.Argument(help="Files or folders, or names as `inputs` lists them.")
    ] = None,
    word: Annotated[list[str] | None, typer.Option(help="Remove a word and block it.")] = None,
    ids: Annotated[
        list[int] | None, typer.Option("--id", min=1, max=2**62, help="An id from `inputs`.")
    ] = None,
    key: Annotated[
        list[str] | None,
        typer.Option(metavar="VALUE...", help="One record: a value for each field of unique_by."),
    ] = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="TAG=VALUE", help="All documents with this tag.")
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Let these be counted again.")] = False,
    purge: Annotated[
        bool, typer.Option("--purge", help="Also remove every trace of all that was forgotten.")
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Take files, records or words out of the counts and the vectors, and keep them out."""
    if not (files or word or ids or key or where or purge):
        raise typer.BadParameter("name a file, an --id, a --key, a --where or a --word")
    if purge and undo:
        raise typer.BadParameter("--purge and --undo do not go together")
    if key:  # its later values arrive as arguments
        key, files = key + (files or []), []
    loaded = settings(config)
    names = [os.fsencode(name_within(loaded.input_dir, file)) for file in files or []]
    given = word, key, where
    words, values, tags = ([s.encode(errors="replace").decode() for s in a or []] for a in given)
    command = messages.Forget(names, ids or [], words, undo, values, tags)
    _submit(loaded, messages.Purge(command) if purge else command)


def expire(
    yes: Annotated[bool, typer.Option("--yes", help="Let it go, for good.")] = False,
    config: ConfigOption = None,
) -> None:
    """Say what counts.keep_days would expire now, or confirm that it may."""
    loaded = settings(config)
    _submit(loaded, messages.Expire(loaded.counts.keep_days, yes))


def retrain(
    new_space: Annotated[
        bool, typer.Option("--new-space", help="Drop the retired rows. Consumers must rebuild.")
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Train from nothing on the stored counts, and rotate the result onto the last snapshot."""
    loaded = settings(config)
    _submit(loaded, messages.Retrain(loaded.training, new_space))


def compact(config: ConfigOption = None) -> None:
    """Rewrite the store with no free pages, and apply retention."""
    _submit(settings(config), messages.Compact())


def verify(
    as_json: JsonOption = False, source: SnapshotOption = None, config: ConfigOption = None
) -> None:
    """Check the store against a recount, and the checkpoint and snapshots against checksums."""
    faults = _snapshot_faults(find_root(source)) if source else _site_faults(settings(config))
    is_sound = not any(faults.values())
    if as_json:
        common.print_json({"ok": is_sound, **faults})
    else:
        common.print_table((part, line) for part in faults for line in faults[part] or ["ok"])
    if not is_sound:
        typer.echo("glove-stream: verify found damage", err=True)
        raise typer.Exit(1)


def _site_faults(config: Config) -> dict[str, list[str]]:
    from glove_stream.pipeline.commands.verify import verify as find_faults

    with suppress(StoreError):  # a store that is lost is one of the findings
        require_store(config)
    with progress_bars() as on_progress:
        tracker = Tracker(on_progress)
        with closing(Workers(config.training.threads, tracker.beat)) as workers:
            return find_faults(config, workers, tracker)


def _snapshot_faults(root: Path) -> dict[str, list[str]]:
    faults = []
    for version in (None, *(set(list_versions(root)) - {latest_version(root)})):
        try:
            open_snapshot(root, version, verify=True)
        except SnapshotError as error:
            faults.append(str(error))
    return {"snapshots": faults}


def backup(folder: Path, config: ConfigOption = None) -> None:
    """Copy the store and the checkpoint into a new folder. The daemon may keep running."""
    from glove_stream.pipeline.commands.backup import back_up

    back_up(settings(config), folder)
    common.print_lines(f"backed up to {folder}")


def restore(folder: Path, config: ConfigOption = None) -> None:
    """Replace the state with a backup. The daemon must be stopped."""
    with progress_bars() as on_progress:
        answer = oneshot.restore(settings(config), folder, on_progress)
    common.print_lines(answer)
