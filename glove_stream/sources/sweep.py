"""Dropping the records of texts that have expired, once no file in the folder needs them."""

from collections.abc import Iterable

from glove_stream.counts.batch import Batch
from glove_stream.sources import record_keys
from glove_stream.sources.ledger import Ledger
from glove_stream.sources.source import PYTHON

_SOURCES_AT_ONCE = 4096


class Sweep:
    """It waits for the files that a scan found unread: one may be such a text, renamed."""

    def __init__(self) -> None:
        self._sources: list[int] = []
        self._unread: set[str] = set()

    @property
    def is_due(self) -> bool:
        return bool(self._sources) and not self._unread

    def plan(self, ledger: Ledger, held: set[int | None], pending: set[str]) -> None:
        """`held` is the sources that some path holds. An earlier plan stands while it can."""
        if self._sources and self._unread and self._unread <= pending:
            return
        expired = ledger.expired_sources()
        if not held and not pending:  # an empty folder may be a mount that has yet to come
            expired = [n for n in expired if (each := ledger.source(n)) and each.format == PYTHON]
        self._sources, self._unread = _unneeded(expired, ledger, held), pending

    def note_read(self, names: Iterable[str]) -> None:
        self._unread.difference_update(names)

    def carry_out(self, batch: Batch, ledger: Ledger, held: set[int | None]) -> None:
        some, self._sources = self._sources[:_SOURCES_AT_ONCE], self._sources[_SOURCES_AT_ONCE:]
        for source in _unneeded(some, ledger, held):
            ledger.remove(source)
            record_keys.release(batch, source)


def _unneeded(sources: Iterable[int], ledger: Ledger, held: set[int | None]) -> list[int]:
    def is_live(source: int | None) -> bool:
        return source is not None and (source in held or ledger.has_passages(source))

    return [
        each
        for each in sources
        if not is_live(each)
        and not is_live(ledger.last_to_repeat(each))
        and not ((source := ledger.source(each)) and source.is_forgotten)
    ]
