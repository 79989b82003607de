"""Records that store format 3 knew by a hash of their raw text, not of their values.

They keep that hash. When a file shows such a record, the hash of its values becomes an alias, and
the record gains the hash of its text.
"""

from contextlib import suppress

import numpy as np

from glove_stream.documents.spans import to_ids
from glove_stream.errors import UnreadableInputError
from glove_stream.machine.arrays import Array
from glove_stream.sources.change import Change
from glove_stream.sources.identity import samples
from glove_stream.sources.identity.source import Form, Source
from glove_stream.text.file_text import FileText
from glove_stream.text.listing import Listing


def known_hashes(change: Change, text: FileText, listing: Listing, related: list[Source]) -> Array:
    """A listing's hashes as the ledger has them. `related` sources are likely to share some."""
    hashes = np.frombuffer(listing.hashes, np.uint64)
    if not listing.has_records:
        return hashes
    hashes = change.aliases.resolve(hashes, change.documents)
    if not listing.raw_hashes:
        return hashes
    ledger, documents, raw = change.ledger, change.documents, np.asarray(listing.raw_hashes)
    found = ledger.found_by(samples.sought_samples(raw, listing.closed, text.head_digest, False))
    sources = [*related, *filter(None, map(ledger.source, found))]
    for source in filter(lambda each: each.lacks_text_hashes, related):
        ids = to_ids(source.form.ids)
        # The raw hash of a Parquet row depended on the settings and on library versions.
        if source.form.digest == text.digest and len(ids) == len(raw):
            raw = documents.column(ids, "hash")

    ids = np.unique(to_ids([span for source in sources for span in source.all_ids]))
    rows = documents.get(ids)
    is_shown = rows["is_format_3"] & np.isin(rows["hash"], raw)
    ids, rows, order = ids[is_shown], rows[is_shown], np.argsort(raw)
    places = order[raw[order].searchsorted(rows["hash"])]
    values, texts = np.asarray(listing.hashes)[places], np.asarray(listing.text_hashes)[places]
    is_first = rows["text_hash"] == 0
    change.aliases.add(values[is_first], ids[is_first])
    documents.set(ids[is_first], text_hash=texts[is_first], tagged_hash=values[is_first])
    return np.where(np.isin(raw, rows["hash"]), raw, hashes)


def add_text_hashes(change: Change, text: FileText, source: Source, form: Form) -> None:
    """For a file that needs no counting, since it holds just that form of a source."""
    with suppress(UnreadableInputError):  # the settings may have changed since it was counted
        listing = text.listing(source.format)
        hashes = known_hashes(change, text, listing, [source])
        if form.ids == source.form.ids:
            source.lacks_text_hashes = False
            smallest = samples.smallest_samples(np.asarray(listing.text_hashes), is_sought=False)
            starts = samples.indexed_samples(hashes, listing.closed, text.head_digest, 0, True)
            change.ledger.index(source, starts + smallest)
            change.ledger.put(source)
