"""Choosing the current record for each key, under `input.unique_by`.

A record has a rank from when it is first counted until no path holds it. The highest rank for a key
counts. Equal records share the current one's tokens, so its `rank_to_beat` is the highest of their
ranks.
"""

import numpy as np

from glove_stream.documents.table import State, is_in
from glove_stream.machine.arrays import Array, Bools, Longs
from glove_stream.sources.change import Change
from glove_stream.storage.header import SourceState
from glove_stream.text.formats.listed import NO_HASH

_ARRIVAL_BITS = 40


def new_ranks(state: SourceState, days: Array, replaces: Bools) -> Longs:
    """Ranks for new records. Under "replace" a later day or arrival wins; under "add" the first."""
    arrivals = state.next_arrival + np.arange(len(days))
    state.next_arrival += len(days)
    by_day = days.astype(np.int64) << _ARRIVAL_BITS | arrivals
    return np.where(replaces, by_day, (1 << _ARRIVAL_BITS) - arrivals)


def choose_current(change: Change, ids: Longs) -> tuple[Longs, Longs]:
    """Of some ranked records, return those that become current, and new forms of forgotten ones."""
    documents = change.documents
    rows = documents.get(ids)
    best = _best(ids, rows)[1]
    # Among records equal to the best, the first one holds the tokens for all.
    is_like_best = rows["hash"] == best["hash"][best["key"].searchsorted(rows["key"])]
    best_ids = ids[is_like_best][np.unique(rows["key"][is_like_best], return_index=True)[1]]
    holder_ids = change.current.of(best["key"].copy())
    holders = documents.get(holder_ids)
    is_held, passes = holders["state"] == State.COUNTED, best["rank"] > holders["rank_to_beat"]
    is_same = is_held & (holders["hash"] == best["hash"])
    beats = is_held & ~is_same & passes
    beats[beats] = change.can_take_out(holders[beats])
    wins = beats | ~is_in(holders, State.COUNTED, State.FORGOTTEN, State.ERASED)

    documents.set(np.setdiff1d(ids, holder_ids[is_held]), state=State.DUPLICATE)
    documents.set(holder_ids[is_same & passes], rank_to_beat=best["rank"][is_same & passes])
    change.take_out(holder_ids[beats & (holders["rank"] > 0)], State.DUPLICATE)
    change.take_out(holder_ids[beats & (holders["rank"] == 0)], State.WAITING)
    documents.set(best_ids[wins], state=State.WAITING, rank_to_beat=best["rank"][wins])
    change.current.put(best["key"][wins], best_ids[wins])
    is_kept_out = is_in(holders, State.FORGOTTEN) & (holders["hash"] != best["hash"])
    return best_ids[wins], best_ids[is_kept_out]


def make_current(change: Change, ids: Longs, keys: Longs) -> None:
    """For documents from Python, which are counted already. The last with each key wins."""
    documents, (distinct, places) = change.documents, np.unique(keys[::-1], return_index=True)
    documents.set(ids, key=keys)
    won, holders = ids[::-1][places], documents.get(holder_ids := change.current.of(distinct))
    beaten = holder_ids[(holders["state"] == State.COUNTED) & change.can_take_out(holders)]
    change.take_out(np.append(np.setdiff1d(ids, won), beaten), State.DUPLICATE)
    days = np.maximum(documents.column(won, "day"), holders["rank_to_beat"] >> _ARRIVAL_BITS)
    ranks = new_ranks(change.state, days, np.ones(len(won), np.bool_))
    documents.set(won, rank=ranks, rank_to_beat=ranks)
    change.current.put(distinct, won)


def repair(change: Change, keys: Longs) -> Longs:
    """After records with these keys have gone, return the records that may now become current.

    A current record that no path holds stays until one of those replaces it. If there is none, it
    goes now.
    """
    documents, keys = change.documents, np.unique(keys[keys != 0])
    holders = documents.get(holder_ids := change.current.of(keys))
    is_held = holders["state"] == State.COUNTED
    is_sure = is_held & (holders["rank"] > 0) & (holders["rank"] == holders["rank_to_beat"])
    is_open = ~is_sure & ~is_in(holders, State.FORGOTTEN, State.ERASED)
    keys, holder_ids, holders, is_held = (a[is_open] for a in (keys, holder_ids, holders, is_held))
    ids, rows = contenders(change, keys)
    best = np.zeros(len(keys), rows.dtype)
    best[keys.searchsorted(np.unique(rows["key"]))] = _best(ids, rows)[1]
    is_free = best["rank"] == 0
    stays = is_held & (holders["hash"] == best["hash"])
    documents.set(
        holder_ids[is_held], rank_to_beat=np.where(stays, best["rank"], holders["rank"])[is_held]
    )
    change.take_out(holder_ids[is_held & is_free], State.WAITING)
    change.current.put(keys[is_free], 0)
    again = ids[np.isin(rows["key"], keys[~stays]) & (rows["state"] != State.COUNTED)]
    documents.set(again, state=State.WAITING)
    return again


def reassign(change: Change, keys: Longs) -> None:
    """Keep keys blocked whose expired current record was dropped, while another file repeats it."""
    keys = np.unique(keys)
    keys = keys[change.documents.column(change.current.of(keys), "state") == State.GONE]
    change.current.put(keys, 0)
    ids, rows = _best(*contenders(change, keys))
    change.documents.set(ids, state=State.COUNTED, rank_to_beat=rows["rank"])
    change.current.put(rows["key"].copy(), ids)


def contenders(change: Change, keys: Longs) -> tuple[Longs, Array]:
    """The ranked records with some keys, which are in rising order. It reads every row."""

    def is_contender(rows: Array) -> Bools:
        has_key = keys[keys.searchsorted(rows["key"]) % len(keys)] == rows["key"]
        may_count = is_in(rows, State.WAITING, State.COUNTED, State.DUPLICATE)
        # A document from Python cannot be counted again.
        may_count &= (rows["hash"] != NO_HASH) | is_in(rows, State.COUNTED)
        return has_key & may_count & (rows["rank"] > 0)

    ids = change.documents.where(is_contender) if len(keys) else keys
    return ids, change.documents.get(ids)


def _best(ids: Longs, rows: Array) -> tuple[Longs, Array]:
    """For each key, in rising order, the document with the highest rank."""
    order = np.lexsort((-rows["rank"], rows["key"]))
    order = order[np.diff(rows["key"][order], prepend=-1) != 0]
    return ids[order], rows[order]
