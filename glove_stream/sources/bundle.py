"""Small new files, tokenized and recorded together. One by one, each costs far more than its text.

A file that is in any way doubtful is left for `identity.py` and `reading.py`.
"""

import codecs
import os
import time
from collections import defaultdict
from itertools import compress

import msgspec
import numpy as np

from glove_stream.config import Input
from glove_stream.counts.batch import Batch
from glove_stream.sources.fingerprint import (
    DIGEST_BYTES,
    Fingerprint,
    digest_of,
    fingerprint_of,
    short_ends,
)
from glove_stream.sources.folder import Signature, signature_of
from glove_stream.sources.ledger import Ledger, Sighting
from glove_stream.text.cursor import Cursor
from glove_stream.text.dates import day_of_file
from glove_stream.text.decoding import read_small_utf8
from glove_stream.text.formats.detection import format_of, refuse_foreign_suffix
from glove_stream.text.formats.inspection import line_reader
from glove_stream.text.formats.reader import Reader
from glove_stream.text.piece import BREAK, Origin
from glove_stream.text.tokens.splitter import Splitter
from glove_stream.text.tokens.tokenizer import looks_unsegmented

BUNDLE_FILES = 1024
MAX_FILE_BYTES = 4096


class _File(msgspec.Struct):
    name: str
    signature: Signature
    text: str
    fingerprint: Fingerprint


def take_bundle(
    root: str, recipes: dict[str, Input], splitter: Splitter, batch: Batch, ledger: Ledger
) -> dict[str, Sighting]:
    """Count those of some paths, all unknown to the ledger, that are small and plainly new."""
    contents = [(name, read_small_utf8(f"{root}/{name}", MAX_FILE_BYTES)) for name in recipes]
    alike: dict[tuple[str, int], list[_File]] = defaultdict(list)
    starts: set[bytes] = set()
    for name, (text, status) in ((name, content) for name, content in contents if content):
        fingerprint, recipe = fingerprint_of(text), recipes[name]
        start = fingerprint.levels[0][:DIGEST_BYTES] if fingerprint.levels else fingerprint.digest
        is_known = start in starts or _is_like_a_known_text(text, fingerprint, ledger)
        starts.add(start)
        if not is_known and (format := _line_format(name, text, recipe, ledger)):
            alike[format, id(recipe)].append(_File(name, signature_of(status), text, fingerprint))
    taken: dict[str, Sighting] = {}
    for (format, _), files in alike.items():
        recipe = recipes[files[0].name]
        if codecs.lookup(recipe.encoding).name == "utf-8":
            taken |= _count(files, format, line_reader(format, splitter, recipe), batch, ledger)
    return taken


def _line_format(name: str, text: str, recipe: Input, ledger: Ledger) -> str | None:
    try:
        refuse_foreign_suffix(name, recipe, ledger.header.is_from_format_1)
        format = format_of(name, text, recipe, ledger.header.is_from_format_1)
    except Exception:  # read by itself, it will be set aside with the reason
        return None
    return format if format in ("text", "jsonl") and not looks_unsegmented(text) else None


def _is_like_a_known_text(text: str, fingerprint: Fingerprint, ledger: Ledger) -> bool:
    if not fingerprint.is_short and ledger.knows_start(fingerprint.levels[0][:DIGEST_BYTES]):
        return True
    for end in short_ends(text[:-1]):
        if ledger.with_digest(digest_of(text[:end])):
            return True
    return bool(ledger.with_digest(fingerprint.digest))


def _count(
    files: list[_File], format: str, reader: Reader, batch: Batch, ledger: Ledger
) -> dict[str, Sighting]:
    try:
        parsed = reader.split_whole("\n".join([*(file.text for file in files), ""]))
    except Exception:  # read one by one, the file that is to blame will raise it again
        parsed = None
    if parsed is None:
        return {}
    (tokens, _), ready_share = batch.in_own_numbers(*parsed.scanned), parsed.ready_share
    lines = np.array([file.text.count("\n") + 1 for file in files])
    ends = np.concatenate(([0], np.flatnonzero(tokens == BREAK) + 1)).tolist()
    stops = np.cumsum(lines)
    is_clean = np.full(len(files), not parsed.looks_unsegmented)
    is_clean[stops.searchsorted([line for line, _ in parsed.problems], "right")] = False
    spans = np.column_stack((stops - lines, stops))[is_clean].tolist()
    now, sources, sightings = time.time(), [], {}
    for file, (first, stop) in zip(compress(files, is_clean), spans, strict=True):
        days = {*parsed.days[first:stop]} - {0} or {day_of_file(file.name, now)}
        if len(days) > 1 or ends[stop] - ends[first] == stop - first:
            continue  # it has several days, or no token
        source, name = ledger.new_source(format, file.fingerprint), os.fsencode(file.name)
        source.names, source.time, source.is_finished = [name], now, True
        source.tokens = ends[stop] - ends[first] - (stop - first)
        origin = Origin(source.id, days.pop())
        settled, last = tokens[ends[first] : ends[stop - 1]], tokens[ends[stop - 1] : ends[stop]]
        open_count = len(last) - 1
        if len(settled):
            batch.hold(settled, source.tokens - open_count, origin, False, ready_share)
        if open_count:  # a last line with no line break may yet go on
            source.open_entry = batch.hold(last, open_count, origin, False, ready_share)
        open_day = origin.day if open_count else 0
        source.cursor = Cursor(file.text.rfind("\n") + 1, stop - first, day=open_day)
        sources.append(source)
        sightings[file.name] = Sighting(name, file.signature, source.id, source.length)
    ledger.put_new(sources)
    ledger.put_sightings([*sightings.values()])
    return sightings
