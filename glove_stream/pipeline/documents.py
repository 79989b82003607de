"""The documents' part in publishing: when it is due, and taking it out of older versions."""

import logging
from pathlib import Path
from typing import Any

import msgspec

from glove_stream.config import Config
from glove_stream.counts.editor import CountsEditor
from glove_stream.documents.table import Documents
from glove_stream.indexing.forgotten import ForgottenFinder
from glove_stream.indexing.indexer import Indexer
from glove_stream.indexing.published import SoundDocuments, documents_in, origin_of, present_origin
from glove_stream.machine.tracking import Tracker
from glove_stream.snapshots.files import Contents
from glove_stream.snapshots.layout import DOCUMENTS
from glove_stream.snapshots.reader import Snapshot
from glove_stream.snapshots.search.files import DocumentsWriter
from glove_stream.snapshots.versions import Versions

log = logging.getLogger(__name__)

_DAMAGED = "damaged"


class DocumentsPublisher:
    def __init__(
        self, config: Config, counts: CountsEditor, versions: Versions, tracker: Tracker
    ) -> None:
        self._config = config
        self._counts = counts
        self._versions = versions
        self._tracker = tracker
        self._header, self._state = counts.header, counts.header.sources.details
        self._sound, self._shown = SoundDocuments(), ""
        self.published_changes = 0
        """The journal is needed only past this."""
        self.detached: list[int] = []

    @property
    def revision(self) -> str:
        """Empty if a version is to hold no documents."""
        is_on = self._config.search.searchable and self._header.sources.next_document > 1
        return present_origin(self._header).revision if is_on else ""

    @property
    def is_behind(self) -> bool:
        return self._shown != self.revision

    @property
    def must_detach(self) -> bool:
        is_due = self._header.publishing.detached_entry < self._header.totals.forgotten_entry
        return is_due and bool(self._state.lineage)

    def meet(self, newest: Snapshot | None) -> None:
        """Note what the newest sound version shows."""
        self._shown = ""
        if newest and newest.path and (described := newest.manifest.get("documents")):
            self._shown = described["revision"] if self._sound.are_in(newest.path) else _DAMAGED
            lineage, changes, *_ = described["revision"].split(" ")
            if lineage == self._state.lineage and int(changes) > self._state.changes:
                self._state.begin_lineage()  # the store has been put back to an earlier state
                self._counts.save_header()

    def write(self, draft: Path, contents: Contents, last: Snapshot | None) -> dict[str, Any]:
        """Returns what the manifest says of them."""
        earlier = last.path if last else None
        base = self._sound.open(earlier, last.version) if earlier and last else None
        writer, memory_mb = DocumentsWriter(draft, earlier), self._config.training.memory_mb
        with self._counts.database.reading() as txn:
            indexer = Indexer(self._counts, txn, contents, memory_mb, self._tracker)
            for segment in indexer.segments(base):
                writer.add(segment)
        return {"revision": self.revision} | writer.finish(msgspec.to_builtins(indexer.origin))

    def note_published(self) -> None:
        self._shown, self.published_changes = self.revision, self._state.changes

    def detach_forgotten(self) -> None:
        """Take the documents out of each version that holds a forgotten one. It can be repeated."""
        versions, now = self._versions, present_origin(self._header)
        with self._counts.database.reading() as txn:
            forgotten = ForgottenFinder(Documents(txn, self._header.sources))
            for version in versions.kept:
                self._tracker.report("detaching documents")
                if not ((folder := versions.folder(version)) / DOCUMENTS).exists():
                    continue
                if found := documents_in(folder):
                    then, contents = origin_of(found), (each.content for each in found.segments)
                    is_redacted = then.redaction == now.redaction
                    if then.revision == now.revision or (
                        is_redacted and not any(map(forgotten.is_in, contents))
                    ):
                        continue
                versions.detach_documents(version)
                self.detached.append(version)
                log.info("version %d held forgotten text, and no longer has documents", version)
        self._header.publishing.detached_entry = now.forgotten_entry
        self._counts.save_header()
