"""From store format 3, which knew a record by its raw text, and not which path held what."""

from functools import partial

import numpy as np

from glove_stream.documents.spans import Spans, to_ids, to_spans, union
from glove_stream.documents.table import PAGE_ROWS, Documents, State
from glove_stream.sources.identity.ledger import Ledger
from glove_stream.sources.identity.source import PYTHON, PathRecord, Source
from glove_stream.sources.legacy.unlisted import Unlisted
from glove_stream.storage.copying import Copier, Items
from glove_stream.storage.header import SourceState, read_header, write_header
from glove_stream.storage.transaction import Transaction, key_number
from glove_stream.text.listing import PROSE_FORMATS


def upgrade(copier: Copier) -> None:
    header = read_header(copier.old)
    copier.copy(*(table for table in copier.old.tables if table not in ("sources", "documents")))
    copier.convert("documents", partial(_copy_documents, header.sources))
    copier.convert("sources", partial(_copy_sources, header.sources))
    with copier.new.writing() as txn:
        write_header(txn, header)


def _copy_documents(state: SourceState, txn: Transaction, pages: Items) -> None:
    txn.put_many("documents", pages)
    documents = Documents(txn, state)
    for key, _ in pages:
        ids = key_number(key) * PAGE_ROWS + np.arange(PAGE_ROWS)
        documents.set(ids[documents.column(ids, "state") != State.GONE], is_format_3=True)
    documents.finish()


def _copy_sources(state: SourceState, txn: Transaction, sources: Items) -> None:
    txn.put_many("sources", sources)
    ledger, unlisted = Ledger(txn, state), Unlisted(txn)
    for source in filter(None, (ledger.source(key_number(key)) for key, _ in sources)):
        if source.has_forgotten:
            ledger.note_forgotten(source)
        if source.format != PYTHON and not unlisted.get(source.id):
            records = [r for r in map(ledger.path, source.names) if r and r.source == source.id]
            source.held_at = _held_at(source, records) if len(source.names) > 1 else {}
            if source.format not in PROSE_FORMATS:
                source.lacks_text_hashes = state.has_raw_hashes = True
                for record in records:
                    record.is_listed = False
                    ledger.update_path(record)
            ledger.put(source)
    ledger.finish()


def _held_at(source: Source, records: list[PathRecord]) -> dict[bytes, Spans]:
    """A path is taken to have held all that no other path holds, besides what it holds itself."""
    in_any_path = to_ids([span for record in records for span in record.form.ids])
    in_none = to_spans(np.setdiff1d(to_ids(source.all_ids), in_any_path))
    return {record.name: union(record.form.ids, in_none) for record in records}
