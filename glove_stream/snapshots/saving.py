"""A snapshot as a folder of its own."""

import os
import re
import shutil
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from glove_stream.errors import SnapshotError
from glove_stream.machine.durable import sync_path
from glove_stream.machine.workers import Workers
from glove_stream.snapshots import layout
from glove_stream.snapshots.files import write_arrays
from glove_stream.snapshots.reader import Snapshot, arrays_of


def save(snapshot: Snapshot, path: Path) -> None:
    folder = Path(os.path.realpath(path))
    if folder.exists() and not _may_replace(folder):
        raise SnapshotError(
            f"{path} exists, and is neither empty nor an earlier save; name another"
        )
    folder.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(".tmp", f".{folder.name[:50]}.", folder.parent))
    try:
        (draft := scratch / "new").mkdir()
        with closing(Workers(1)) as workers:
            write_arrays(draft, arrays_of(snapshot), snapshot.manifest, workers, snapshot.path)
        sync_path(draft)
        with suppress(FileNotFoundError):
            folder.rename(scratch / "old")
        draft.rename(folder)
        sync_path(folder.parent)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _may_replace(folder: Path) -> bool:
    """A published version is never rewritten, and no file of the user's is removed."""
    if not folder.is_dir() or folder == Path.cwd() or re.fullmatch(layout.FOLDER_NAME, folder.name):
        return False
    ours = {layout.MANIFEST}
    with suppress(OSError, KeyError, SnapshotError):
        ours.update(layout.read_manifest(folder)["checksums"])
    names = set(os.listdir(folder))
    return not names or (names <= ours and len(ours) > 1)
