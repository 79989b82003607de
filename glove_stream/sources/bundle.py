"""Small new files, tokenized and recorded together. One by one, each costs far more than its text.

A file that is in any way doubtful is left for `identity.py` and `reading.py`.
"""

import os
import time
from collections import defaultdict

import msgspec
import numpy as np

from glove_stream.counts.batch import Batch
from glove_stream.errors import UnreadableInputError
from glove_stream.sources.fingerprint import DIGEST_BYTES, Fingerprint, fingerprint_of, short_ends
from glove_stream.sources.folder import Signature, signature_of
from glove_stream.sources.ledger import Ledger, Sighting
from glove_stream.text.decoding import read_small_utf8
from glove_stream.text.formats import format_of
from glove_stream.text.piece import BREAK, Origin, Piece, day_of
from glove_stream.text.reader import Reader

BUNDLE_FILES = 256
_MAX_FILE_BYTES = 4096


class _File(msgspec.Struct):
    name: str
    signature: Signature
    text: str
    fingerprint: Fingerprint


def take_bundle(
    root: str, names: list[str], readers: dict[str, Reader], batch: Batch, ledger: Ledger
) -> dict[str, Signature]:
    """Count those of some paths, all unknown to the ledger, that are small and plainly new."""
    contents = [(name, read_small_utf8(f"{root}/{name}", _MAX_FILE_BYTES)) for name in names]
    by_format: dict[str, list[_File]] = defaultdict(list)
    starts: set[bytes] = set()
    for name, (text, status) in ((name, content) for name, content in contents if content):
        fingerprint = fingerprint_of(text)
        start = fingerprint.levels[0][:DIGEST_BYTES] if fingerprint.levels else fingerprint.digest
        if start not in starts and not _is_like_a_known_text(text, fingerprint, ledger):
            starts.add(start)
            try:
                file = _File(name, signature_of(status), text, fingerprint)
                by_format[format_of(name, text)].append(file)
            except UnreadableInputError:
                continue
    taken: dict[str, Signature] = {}
    for format, files in by_format.items():
        taken |= _count(files, format, readers[format], batch, ledger)
    return taken


def _is_like_a_known_text(text: str, fingerprint: Fingerprint, ledger: Ledger) -> bool:
    if not fingerprint.is_short and ledger.knows_start(fingerprint.levels[0][:DIGEST_BYTES]):
        return True
    for end in short_ends(text[:-1]):
        if ledger.with_digest(fingerprint_of(text[:end]).digest):
            return True
    return bool(ledger.with_digest(fingerprint.digest))


def _count(
    files: list[_File], format: str, reader: Reader, batch: Batch, ledger: Ledger
) -> dict[str, Signature]:
    parsed, *more = reader.parse("\n".join([*(file.text for file in files), ""]), 0)
    if more or parsed.problems or parsed.looks_unsegmented:
        return {}
    words, tokens = parsed.scanned
    lines = np.array([file.text.count("\n") + 1 for file in files])
    stops = np.flatnonzero(tokens == BREAK)[np.cumsum(lines) - 1] + 1
    spans, now = (stops.tolist(), np.diff(stops, prepend=0).tolist(), lines.tolist()), time.time()
    day, sources, sightings = day_of(now), [], []
    for file, stop, size, breaks in zip(files, *spans, strict=True):
        source, name = ledger.new_source(format, file.fingerprint), os.fsencode(file.name)
        source.names, source.time, source.is_finished = [name], now, True
        # All of it stays open: if it grows, it is counted again from its start.
        source.open_entry = batch.add(
            Piece(words, tokens[stop - size : stop], Origin(source.id, day), False)
        )
        source.tokens = size - breaks
        sources.append(source)
        sightings.append(Sighting(name, file.signature, source.id))
    ledger.put_new(sources)
    ledger.put_sightings(sightings)
    return {file.name: file.signature for file in files}
