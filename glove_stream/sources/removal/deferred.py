"""Work that depends on all the paths. It waits until they are read, so their order is no matter."""

from collections.abc import Iterable

import numpy as np

from glove_stream.documents.spans import to_ids
from glove_stream.documents.table import State, is_in
from glove_stream.machine.arrays import Bools, Longs
from glove_stream.sources.change import Change
from glove_stream.sources.identity import keys
from glove_stream.sources.identity.source import PathRecord


class Holders:
    """Which paths hold which documents."""

    def __init__(self, records: Iterable[PathRecord]) -> None:
        self.records = list(records)
        spans = [(n, *span) for n, each in enumerate(self.records) for span in each.form.ids]
        self._places, self._firsts, self._stops = np.array(spans, np.int64).reshape(-1, 3).T

    def hold(self, ids: Longs) -> Bools:
        begun, ended = (np.sort(a).searchsorted(ids, "right") for a in (self._firsts, self._stops))
        return begun > ended

    def of(self, ids: Longs) -> list[PathRecord]:
        ids = np.sort(ids)
        has_any = ids.searchsorted(self._firsts) < ids.searchsorted(self._stops)
        return [self.records[place] for place in np.unique(self._places[has_any]).tolist()]


def resolve_deferred(change: Change) -> None:
    """Take out documents that no path holds any more, and queue the files that hold due ones."""
    ledger, documents = change.ledger, change.documents
    while change.state.has_deferred_work:
        work, holders = ledger.take_deferred(), Holders(ledger.paths(with_absent=True))
        dropped, changed = np.unique(to_ids(work.dropped)), np.unique(to_ids(work.changed))
        missing = [each for each in holders.of(dropped) if change.is_missing(each.name)]
        gone = {each.name for each in missing}
        present = Holders(each for each in holders.records if each.name not in gone)
        _drop(change, dropped := dropped[~present.hold(dropped)])
        for record in Holders(missing).of(dropped):  # they count again if its file returns
            change.read_again(record)
        touched = np.union1d(dropped, changed)
        again = np.union1d(changed, keys.repair(change, _keys_of(change, touched)))
        for record in holders.of(again[documents.column(again, "state") == State.WAITING]):
            change.read_again(record)
        in_use = {record.source for record in present.records if record.form.ids}
        for source_id in {*work.sources, *documents.column(dropped, "source").tolist()} - in_use:
            _note_if_replaced(change, source_id)


def _drop(change: Change, ids: Longs) -> None:
    """Take out documents. They keep their hashes and days, so one that returns is not redated."""
    rows = change.documents.get(ids)
    may_go = is_in(rows, State.WAITING, State.COUNTED, State.BAD, State.DUPLICATE)
    is_current = (rows["state"] == State.COUNTED) & (rows["key"] != 0)
    change.documents.set(ids, rank=0)
    change.take_out(ids[may_go & ~is_current], State.WAITING)


def _keys_of(change: Change, ids: Longs) -> Longs:
    return np.append(change.documents.column(ids, "key"), change.unlisted_keys(ids))


def _note_if_replaced(change: Change, source_id: int) -> None:
    if source := change.ledger.source(source_id):
        rows = change.documents.get(to_ids(source.all_ids))
        has_text = (rows["source"] == source_id) & (rows["state"] == State.COUNTED)
        if not has_text.any() and not source.has_forgotten:
            source.is_replaced = True
            source.drop_problems()
            change.ledger.put(source)
