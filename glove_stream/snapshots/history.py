"""A short record of each version that outlives retention, thinned as it grows."""

import json
from contextlib import suppress
from pathlib import Path

from glove_stream.errors import SnapshotError
from glove_stream.machine.durable import replacing, shared_mode
from glove_stream.snapshots import layout
from glove_stream.snapshots.layout import Manifest

_FILE = "history.jsonl"
_FIELDS = ("version", "space", "time", "totals", "training", "movement", "scores")
_MAX_BYTES = 1 << 20


def record(root: Path, manifest: Manifest) -> None:
    path = root / _FILE
    if not path.exists() or path.stat().st_size > _MAX_BYTES:
        entries = _recorded(path)
        older = len(entries) // 2
        with replacing(path, mode=shared_mode(root)) as file:
            file.writelines(map(_line, entries[:older:2] + entries[older:]))
    with open(path, "ab") as file:
        file.write(_line(manifest))


def read(root: Path) -> list[Manifest]:
    """The records, oldest first. Those of kept versions come from their manifests."""
    entries = {entry["version"]: entry for entry in _recorded(root / _FILE)}
    for version in layout.list_versions(root):
        with suppress(OSError, KeyError, SnapshotError):
            entries[version] = _summary(layout.read_manifest(root / layout.folder_name(version)))
    return [entries[version] for version in sorted(entries)]


def _line(manifest: Manifest) -> bytes:
    return json.dumps(_summary(manifest)).encode() + b"\n"


def _summary(manifest: Manifest) -> Manifest:
    return {field: manifest[field] for field in _FIELDS}


def _recorded(path: Path) -> list[Manifest]:
    entries = []
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with suppress(ValueError, KeyError, TypeError):  # a crash may have torn a line
            entries.append(_summary(json.loads(line)))
    return entries
