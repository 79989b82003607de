"""Dropping the records of texts that have expired or been replaced, once no file needs them."""

import time

import numpy as np

from glove_stream.documents.spans import NO_IDS, to_ids
from glove_stream.sources.change import Change
from glove_stream.sources.identity import keys
from glove_stream.sources.identity.source import PYTHON, Source
from glove_stream.text.dates import day_of


def drop_old_records(change: Change) -> None:
    """Run once a day. A missing file may return, so its text stays known for `keep_days` more."""
    ledger, state, today = change.ledger, change.state, day_of(time.time())
    if state.swept_day == today:
        return
    state.swept_day, going = today, []
    held = {record.source for record in ledger.paths()}
    if unheld := [each for each in ledger.source_ids() if each not in held]:
        held.update(other for n in [*held] if (s := ledger.source(n)) for other in s.shares_with)
    for source in (ledger.source(each) for each in unheld if each not in held):
        if source and _is_spent(change, source):
            source.unheld_since = source.unheld_since or today
            ledger.put(source)
            if today - source.unheld_since > state.keep_days:
                going.append(source)
    remove(change, going)


def note_expired(change: Change, source_id: int, tokens: int) -> None:
    """No file can bring an update from Python back, so it needs no record once it has expired."""
    if source := change.ledger.source(source_id):
        change.ledger.note_expired(source_id, tokens)
        is_ended = source.format == PYTHON and source_id != change.state.unfinished_update
        if is_ended and _is_spent(change, source):
            remove(change, [source])


def remove(change: Change, sources: list[Source]) -> None:
    ledger, freed = change.ledger, [NO_IDS]
    for source in sources:
        rows = change.documents.get(ids := to_ids(source.all_ids))
        change.documents.blank(ids[rows["source"] == source.id])
        freed.append(rows["key"][(rows["source"] == source.id) & (rows["key"] != 0)])
        for record in filter(None, map(ledger.path, source.names)):
            if record.source == source.id:
                ledger.remove_path(record.name)
        ledger.remove(source)
    freed.append(change.unlisted_keys(np.array([source.id for source in sources], np.int64)))
    keys.reassign(change, np.concatenate(freed))
    if sources:
        change.tags.drop_unused()
    if sources and change.aliases:
        aliases = change.aliases.leading_to(to_ids([s for each in sources for s in each.all_ids]))
        change.aliases.put(aliases.keys[change.documents.column(aliases.values, "hash") == 0], 0)


def _is_spent(change: Change, source: Source) -> bool:
    may_go = source.is_replaced or any(change.state.window)
    if not may_go or source.has_forgotten or change.ledger.tokens(source.id):
        return False
    rows = change.documents.get(to_ids(source.all_ids if change.state.details.pair_changes else []))
    return not (rows["is_pair"] & change.documents.is_live(rows)).any()  # those have no tokens
