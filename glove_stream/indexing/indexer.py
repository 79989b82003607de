"""One version's documents: the last version's segments, brought up to date by the journal."""

from collections.abc import Iterator

import numpy as np

from glove_stream.counts.editor import CountsEditor
from glove_stream.documents.details import Journal, details_table
from glove_stream.documents.hash_index import HashIndex
from glove_stream.documents.table import Documents
from glove_stream.indexing.forgotten import ForgottenFinder
from glove_stream.indexing.merging import SegmentSize, to_rebuild
from glove_stream.indexing.new_segments import DOCUMENT_OVERHEAD, SegmentMaker, whole_documents
from glove_stream.indexing.places import PlaceFinder
from glove_stream.indexing.published import origin_of, present_origin
from glove_stream.indexing.vectors import vectors_of
from glove_stream.machine.arrays import Longs
from glove_stream.machine.tracking import Tracker
from glove_stream.snapshots.files import Contents
from glove_stream.snapshots.search.building import places_of
from glove_stream.snapshots.search.bundle import Bundle
from glove_stream.snapshots.search.files import DocumentFiles, SegmentFiles
from glove_stream.snapshots.search.segment import NO_FILE, Segment
from glove_stream.sources.identity.ledger import Ledger
from glove_stream.storage.transaction import Transaction

_BYTES_A_TOKEN = 128
"""While a segment is being made."""
_LEAST_FULL_SEGMENT = 1 << 20


class Indexer:
    """Valid for the life of one transaction."""

    def __init__(
        self,
        counts: CountsEditor,
        txn: Transaction,
        contents: Contents,
        memory_mb: int,
        tracker: Tracker,
    ) -> None:
        self._counts, self._txn, self._contents, self._tracker = counts, txn, contents, tracker
        self._most_tokens = max(_LEAST_FULL_SEGMENT, (memory_mb << 20) // _BYTES_A_TOKEN)
        state = counts.header.sources
        self._documents, self._journal = Documents(txn, state), Journal(txn, state.details)
        current = HashIndex("records", txn, state, counts.store.workers)
        self._places = PlaceFinder(Ledger(txn, state), self._documents, current)
        self.origin = present_origin(counts.header, contents.text.space if contents.text else None)

    def segments(self, last: DocumentFiles | None) -> Iterator[SegmentFiles]:
        """One at a time, so that only one new segment is in memory."""
        ids, now = None, self.origin
        if last and (then := origin_of(last)).lineage == now.lineage:
            changes = self._journal.since(then.changes) if then.redaction == now.redaction else None
            if changes:
                kept, ids = self._plan(last, *changes, then.forgotten_entry != now.forgotten_entry)
                for each in kept:
                    is_stale = then.text_space != now.text_space
                    yield each._replace(vectors=self._vectors(each.content)) if is_stale else each
        maker = SegmentMaker(self._counts.store, self._documents, self._places)
        found = whole_documents(details_table(self._txn), ids)
        for content, places in maker.make(found, self._most_tokens):
            done = content["numbers"][-1] / self._counts.header.sources.next_document
            self._tracker.report("indexing", float(done) if ids is None else 0.0)
            yield SegmentFiles(content, self._vectors(content), places)

    def _plan(
        self, last: DocumentFiles, changed: Longs, moved: Longs, has_forgotten: bool
    ) -> tuple[list[SegmentFiles], Longs]:
        """The segments that stay, and the documents of the new ones."""
        moved, segments, ids = self._places.with_current(moved), [], [changed]
        for files in last.segments:
            places, renamed = self._places_now(Segment(files), changed, moved)
            segments.append(files._replace(places=places))
            ids.append(renamed)
        forgotten = ForgottenFinder(self._documents)
        sizes = [
            _size_of(each, has_forgotten and forgotten.is_in(each.content)) for each in segments
        ]
        new = np.concatenate(ids)
        tokens = self._documents.column(new, "size").sum() + DOCUMENT_OVERHEAD * len(new)
        rebuilt = to_rebuild(sizes, tokens, self._most_tokens)
        ids += [segments[n].content["numbers"][segments[n].places["is_live"]] for n in rebuilt]
        kept = [each for number, each in enumerate(segments) if number not in rebuilt]
        return kept, np.sort(np.concatenate(ids))

    def _places_now(self, segment: Segment, changed: Longs, moved: Longs) -> tuple[Bundle, Longs]:
        """Also returns the documents that must be indexed again, under another file's name."""
        numbers, places = segment.content["numbers"], segment.files.places
        dying, moving = _indexes(numbers, changed), _indexes(numbers, moved)
        if not (len(dying) or len(moving)):
            return places, numbers[:0]
        is_live, files, lines = (places[name].astype(int) for name in ("is_live", "files", "lines"))
        is_live[dying] = False
        moving = moving[is_live[moving] != 0]
        now, known = self._places.of(numbers[moving]), {p: n for n, p in enumerate(segment.paths)}
        renumbered = np.array([*(known.setdefault(p, len(known)) for p in now.paths), NO_FILE])
        is_renamed = (files[moving] != renumbered[now.files]) & segment.content["is_named"][moving]
        files[moving], lines[moving] = renumbered[now.files], now.lines
        is_live[renamed := moving[is_renamed]] = False
        new = places_of(is_live != 0, [*known], files, lines)
        return places if new.record["sha256"] == places.record["sha256"] else new, numbers[renamed]

    def _vectors(self, content: Bundle) -> Bundle:
        self._tracker.beat()
        return vectors_of(content, self._contents.text, self._rows_of)

    def _rows_of(self, words: list[str]) -> Longs:
        ids = self._counts.store.vocabulary.ids_of(self._txn, words)
        rows = np.append(self._counts.rows.row_of, -1)[ids]
        return np.where(np.append(self._counts.rows.is_present, False)[rows], rows, -1)


def _indexes(numbers: Longs, ids: Longs) -> Longs:
    """Where some of the ids lie among a segment's numbers. Both are in rising order."""
    ids = ids[slice(*ids.searchsorted([numbers[0], numbers[-1] + 1]))]
    places = numbers.searchsorted(ids)
    return places[numbers[places] == ids]


def _size_of(segment: SegmentFiles, holds_forgotten: bool) -> SegmentSize:
    is_live = segment.places["is_live"]
    whole = len(segment.content["tokens"]) + DOCUMENT_OVERHEAD * len(is_live)
    live_share = np.count_nonzero(is_live) / len(is_live)
    return SegmentSize(whole * live_share, 1 - live_share, holds_forgotten)
