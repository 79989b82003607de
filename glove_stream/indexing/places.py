"""Where documents lie now. It follows from what the ledger says that each path holds."""

import os
from functools import cached_property
from typing import NamedTuple

import numpy as np

from glove_stream.documents.hash_index import HashIndex
from glove_stream.documents.spans import to_ids
from glove_stream.documents.table import Documents, State
from glove_stream.machine.arrays import Longs
from glove_stream.snapshots.search.segment import NO_FILE
from glove_stream.sources.identity.ledger import Ledger
from glove_stream.sources.removal.deferred import Holders


class FilePlaces(NamedTuple):
    paths: list[str]
    files: Longs
    """For each document, an index into `paths`, or NO_FILE."""
    lines: Longs


class PlaceFinder:
    """Of several paths that hold a document, the shortest is its place."""

    def __init__(self, ledger: Ledger, documents: Documents, current: HashIndex) -> None:
        self._ledger, self._documents, self._current = ledger, documents, current

    def with_current(self, ids: Longs) -> Longs:
        """Add the records that count in the place of any of these, and so may lie where they do."""
        keys = self._documents.column(ids, "key") if self._current else ids[:0]
        return np.union1d(ids, self._current.look_up(keys[keys != 0]))

    def of(self, ids: Longs) -> FilePlaces:
        """The ids must be in rising order."""
        paths, files, lines = found = self._held(ids)
        rows = self._documents.get(ids[lost := np.flatnonzero(files == NO_FILE)])
        is_keyed = (rows["key"] != 0) & (rows["hash"] != 0)
        if is_keyed.any():  # the file that brought it may have gone, while another repeats it
            lost, hashes = lost[is_keyed], rows["hash"][is_keyed]
            twins = self._duplicates[
                np.isin(self._documents.column(self._duplicates, "hash"), hashes)
            ]
            theirs = self._held(twins)
            held = np.flatnonzero(theirs.files != NO_FILE)
            by_hash = dict(
                zip(self._documents.column(twins[held], "hash").tolist(), held, strict=True)
            )
            for place, twin in zip(lost, map(by_hash.get, hashes.tolist()), strict=True):
                if twin is not None:
                    files[place], lines[place] = len(paths) + theirs.files[twin], theirs.lines[twin]
            paths += theirs.paths
        return found

    @cached_property
    def _holders(self) -> Holders:
        return Holders(self._ledger.paths())

    @cached_property
    def _duplicates(self) -> Longs:
        return self._documents.where(lambda rows: rows["state"] == State.DUPLICATE)

    def _held(self, ids: Longs) -> FilePlaces:
        records = sorted(self._holders.of(ids), key=lambda r: (len(r.name), r.name), reverse=True)
        files, lines = np.full(len(ids), NO_FILE), np.zeros(len(ids), np.int64)
        for number, record in enumerate(records):
            held = to_ids(record.form.ids)
            places = ids.searchsorted(held) % len(ids)
            is_asked = ids[places] == held
            files[places[is_asked]], lines[places[is_asked]] = number, record.form.lines[is_asked]
        return FilePlaces([os.fsdecode(record.name) for record in records], files, lines)
