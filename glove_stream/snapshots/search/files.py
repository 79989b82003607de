"""A version's `documents` folder: reading, writing, checking and detaching it."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from glove_stream.errors import SnapshotError
from glove_stream.machine.durable import make_folder, replacing, shared_mode, sync_path
from glove_stream.snapshots import layout
from glove_stream.snapshots.layout import DETACHED, DOCUMENTS, MANIFEST, Manifest
from glove_stream.snapshots.loading import spot_checksum
from glove_stream.snapshots.search.bundle import Bundle, bundle_name

_LEAST_BYTES_MAPPED = 1 << 18
"""A smaller file is read, since each mapping holds a file descriptor."""


class SegmentFiles(NamedTuple):
    """Each is replaced by itself, so a rename or a new table leaves the largest one shared."""

    content: Bundle
    vectors: Bundle
    places: Bundle


class DocumentFiles(NamedTuple):
    origin: dict[str, Any]
    """The state of the store that they show. Only the writer looks into it."""
    segments: list[SegmentFiles]

    @property
    def bundles(self) -> Iterator[Bundle]:
        return (bundle for segment in self.segments for bundle in segment)


def load_documents(folder: Path, manifest: Manifest) -> DocumentFiles | str:
    """Map a version's documents, or say why it offers none. Damage raises."""
    if manifest.get("documents"):
        try:
            if not is_detached(folder):
                return _mapped(folder, manifest["documents"]["sha256"])
        except PermissionError:
            return (
                f"this account may not read {folder / DOCUMENTS}; "
                "it needs to be in the group of the snapshots folder"
            )
        except FileNotFoundError:
            if not is_detached(folder):
                raise
        return (
            f"the documents of version {manifest['version']} were taken out, since some of them "
            "have been forgotten; search a later version"
        )
    return (
        f"version {manifest['version']} holds no documents; set search.searchable = true and "
        'publish again with "glove-stream run --once", or from Python pass searchable=True'
    )


def check_documents(documents: DocumentFiles, place: object) -> None:
    for bundle in documents.bundles:
        if not bundle.is_sound:
            name = f"{DOCUMENTS}/{bundle_name(bundle.record)}"
            raise SnapshotError(f"{place} is damaged: {name} fails its checksum")


def is_detached(folder: Path) -> bool:
    return os.path.exists(folder / DETACHED)


def detach(folder: Path) -> None:
    """The note comes first, so that a kill leaves no version that looks damaged."""
    with replacing(folder / DETACHED, mode=shared_mode(folder)) as note:
        note.write(b"This version's documents were taken out.\n")
    with suppress(FileNotFoundError):
        shutil.rmtree(folder / DOCUMENTS)
    sync_path(folder)


class DocumentsWriter:
    """Fills the `documents` folder of a draft. Its files give no rights to other accounts."""

    def __init__(self, draft: Path, earlier: Path | None = None) -> None:
        """The files that the `earlier` version has are linked, and not written again."""
        self._folder, self._earlier = draft / DOCUMENTS, earlier
        self._records: list[dict[str, Any]] = []
        self._count = 0
        mode, self._group = draft.stat().st_mode, draft.parent.stat().st_gid
        make_folder(self._folder, mode & 0o2750)
        self._mode = 0o600 | (mode & 0o040 if self._join_group(self._folder) else 0)

    def add(self, segment: SegmentFiles) -> None:
        self._records.append({kind: self._put(each) for kind, each in segment._asdict().items()})
        self._count += int(segment.places["is_live"].sum())

    def finish(self, origin: dict[str, Any]) -> dict[str, Any]:
        """Returns what the version's own manifest says of its documents."""
        listed = json.dumps({"origin": origin, "segments": self._records}).encode()
        self._write(self._folder / MANIFEST, memoryview(listed))
        sync_path(self._folder)
        return {"count": self._count, "sha256": hashlib.sha256(listed).hexdigest()}

    def _put(self, bundle: Bundle) -> dict[str, Any]:
        path = self._folder / bundle_name(bundle.record)
        if self._earlier and "spot_checksum" in bundle.record:
            with suppress(OSError):  # some file systems have no hard links
                os.link(self._earlier / DOCUMENTS / path.name, path)
        if path.exists():
            self._set_rights(path)
        else:
            self._write(path, bundle.data.data)
        return {"spot_checksum": spot_checksum(path)} | bundle.record

    def _write(self, path: Path, data: memoryview) -> None:
        with open(path, "wb") as file:
            self._set_rights(path)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())

    def _set_rights(self, path: Path) -> None:
        self._join_group(path)
        path.chmod(self._mode)

    def _join_group(self, path: Path) -> bool:
        with suppress(PermissionError):  # we are no member of it
            if path.stat().st_gid != self._group:
                os.chown(path, -1, self._group)
            return True
        return False


def _mapped(version: Path, checksum: str) -> DocumentFiles:
    listed = (version / DOCUMENTS / MANIFEST).read_bytes()
    if hashlib.sha256(listed).hexdigest() != checksum:
        raise ValueError(f"{DOCUMENTS}/{MANIFEST} fails its checksum")
    manifest = json.loads(listed)
    segments = [
        SegmentFiles(**{kind: _bundle(version, record) for kind, record in records.items()})
        for records in manifest["segments"]
    ]
    return DocumentFiles(manifest["origin"], segments)


def _bundle(version: Path, record: dict[str, Any]) -> Bundle:
    path = version / DOCUMENTS / bundle_name(record)
    # A `latest` that is a real folder gets overwritten, which would kill a reader that maps it.
    if version.name == layout.LATEST or path.stat().st_size < _LEAST_BYTES_MAPPED:
        if (bundle := Bundle(np.fromfile(path, np.uint8), record)).is_sound:
            return bundle
    elif spot_checksum(path) == record["spot_checksum"]:
        return Bundle(np.memmap(path, np.uint8, "r"), record)
    raise ValueError(f"{DOCUMENTS}/{path.name} fails its checksum; was it copied whole?")
