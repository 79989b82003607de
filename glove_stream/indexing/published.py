"""The documents of earlier versions, as the writer finds them on disk."""

import logging
from contextlib import suppress
from pathlib import Path

import msgspec

from glove_stream.errors import SnapshotError
from glove_stream.machine.durable import stamp_of
from glove_stream.snapshots.layout import DOCUMENTS, MANIFEST, read_manifest
from glove_stream.snapshots.search.bundle import bundle_name
from glove_stream.snapshots.search.files import DocumentFiles, load_documents
from glove_stream.storage.header import Header

log = logging.getLogger(__name__)

_BYTES_CHECKED_A_VERSION = 1 << 25
"""A disk can rot without changing a time, so each publish reads about this much again."""


class IndexOrigin(msgspec.Struct, frozen=True):
    """The state of the store that some published documents show."""

    lineage: str
    changes: int
    redaction: str
    forgotten_entry: int
    text_space: str | None = None

    @property
    def revision(self) -> str:
        return f"{self.lineage} {self.changes} {self.redaction} {self.forgotten_entry}"


def present_origin(header: Header, text_space: str | None = None) -> IndexOrigin:
    state, forgotten_entry = header.sources.details, header.totals.forgotten_entry
    return IndexOrigin(state.lineage, state.changes, state.redaction, forgotten_entry, text_space)


def origin_of(documents: DocumentFiles) -> IndexOrigin:
    return msgspec.convert(documents.origin, IndexOrigin)


def documents_in(folder: Path) -> DocumentFiles | None:
    """None if the version has none, or they cannot be opened."""
    with suppress(OSError, ValueError, KeyError, SnapshotError):
        if not isinstance(found := load_documents(folder, read_manifest(folder)), str):
            return found
    return None


class SoundDocuments:
    """Opens the documents that the next version will share, so that it never inherits damage."""

    def __init__(self) -> None:
        self._checked: tuple[object, bool] = None, False

    def are_in(self, folder: Path) -> bool:
        """It is cheap while no file has changed."""
        stamps = {path: stamp_of(path) for path in (folder / DOCUMENTS).glob("*")}
        if stamps != self._checked[0]:
            self._checked = stamps, self.open(folder) is not None
        return self._checked[1]

    def open(self, folder: Path, turn: int | None = None) -> DocumentFiles | None:
        """Files that are newer than their manifest are checked, and others in their `turn`."""
        if (documents := documents_in(folder)) is None:
            return None
        bundles = list(documents.bundles)
        written = (folder / DOCUMENTS / MANIFEST).stat().st_mtime_ns
        turns = sum(bundle.data.nbytes for bundle in bundles) // _BYTES_CHECKED_A_VERSION + 1
        for number, bundle in enumerate(bundles):
            path = folder / DOCUMENTS / bundle_name(bundle.record)
            is_due = turn is not None and (turn + number) % turns == 0
            if (is_due or path.stat().st_mtime_ns > written) and not bundle.is_sound:
                log.warning("%s fails its checksum; the documents are indexed anew", path)
                return None
        return documents
