"""Opening a snapshot only if every file of it is as it was written."""

from pathlib import Path
from typing import Any

import msgspec

from glove_stream.errors import SnapshotError
from glove_stream.machine.durable import sha256_of
from glove_stream.snapshots.reader import Snapshot, open_snapshot


class _Manifest(msgspec.Struct):
    time: str
    revision: str
    settings: dict[str, dict[str, Any]]
    totals: dict[str, int]
    training: dict[str, Any]
    movement: dict[str, Any] | None
    scores: dict[str, dict[str, Any]]
    checksums: dict[str, str]


def open_checked(root: Path, version: int | None = None) -> Snapshot:
    snapshot = open_snapshot(root, version)
    try:
        checksums = msgspec.convert(snapshot.manifest, _Manifest).checksums
    except ValueError as error:
        raise SnapshotError(f"{snapshot.path} is damaged: its manifest: {error}") from error
    for name, expected in checksums.items():
        if sha256_of(snapshot.path / name) != expected:
            if not snapshot.path.exists():  # retention has just removed it
                return open_checked(root, version)
            raise SnapshotError(f"{snapshot.path} is damaged: {name} fails its checksum")
    return snapshot
