"""Telling whether a published segment holds anything that has been forgotten."""

from functools import cached_property

import numpy as np

from glove_stream.documents.opaque_ids import checks_of
from glove_stream.documents.table import Documents, State, is_forgotten
from glove_stream.machine.arrays import Longs
from glove_stream.snapshots.search.bundle import Bundle


class ForgottenFinder:
    def __init__(self, documents: Documents) -> None:
        self._documents = documents
        self._found: dict[str, bool] = {}

    def is_in(self, content: Bundle) -> bool:
        """Dead entries and earlier forms count, and so does one that the store no longer knows."""
        if (name := content.record["sha256"]) not in self._found:
            rows = self._documents.get(content["numbers"])
            keys, sources = self._keys_and_sources
            is_earlier_form = np.isin(rows["key"], keys) | (
                (rows["state"] == State.SUPERSEDED) & np.isin(rows["source"], sources)
            )
            is_earlier_form &= ~self._documents.is_live(rows)
            is_unknown = (rows["state"] == State.GONE) | (checks_of(rows) != content["checks"])
            self._found[name] = bool((is_forgotten(rows) | is_earlier_form | is_unknown).any())
        return self._found[name]

    @cached_property
    def _keys_and_sources(self) -> tuple[Longs, Longs]:
        rows = self._documents.get(self._documents.where(is_forgotten))
        return np.unique(rows["key"][rows["key"] != 0]), np.unique(rows["source"])
