"""How often each row of the table is used in the stored text, and how much of that has gone."""

from typing import NamedTuple

import numpy as np

from glove_stream.counts.view import CountsView
from glove_stream.machine.arrays import Array, Bools, Floats, Ids, slices
from glove_stream.snapshots.encoding import subwords
from glove_stream.text_vectors.state import COUNT, TextState

_FORGETTING = 8
"""A row starts anew if one in so many of its uses are forgotten."""
_WORDS_AT_ONCE = 1 << 16


class RowUses(NamedTuple):
    """The rows of the next table: one for each word, the old subwords', and the new subwords'."""

    buckets: Ids
    uses: Array
    """-1 for a row that is not in use."""
    kept: Floats
    """The share of its learning that each row keeps: less, the more of its text has gone."""


def count_uses(
    counts: CountsView, state: TextState, word_uses: Array, is_used: Bools, has_forgotten: bool
) -> RowUses:
    then, old_uses = state.progress, state.facts[:, COUNT].astype(float) - 1
    is_update = bool(then.position.next_entry)
    has_lost = is_update and (has_forgotten or bool(counts.position.removed_since(then.position)))
    words_then = np.full(len(word_uses), -1.0)
    words_then[: state.word_rows] = old_uses[: state.word_rows]
    words_ever, subwords_ever = words_then.copy(), np.zeros(subwords.BUCKETS)
    is_live = state.buckets >= 0
    subwords_ever[state.buckets[is_live]] = old_uses[state.word_rows :][is_live]
    if is_update:
        ids, added = _added_since(counts, then.position.next_entry)
        rows = counts.row_of[ids]
        words_ever[rows[rows >= 0]] += added[rows >= 0]
        subwords_ever += _by_bucket(counts.spellings(ids), added)
    subwords_now = subwords_ever * then.has_subwords
    if then.has_subwords and (has_lost or not is_update):
        # The words that have gone can no longer be spelled, so those that are left are counted.
        tallies = (_by_bucket(*some) for some in counts.word_frequencies())
        subwords_now = sum(tallies, np.zeros(subwords.BUCKETS))

    is_new = (subwords_now > 0) & (subwords.rows_by_bucket(state.buckets) < 0)
    buckets = np.append(state.buckets, np.flatnonzero(is_new)).astype(np.int32)
    buckets[subwords_now[buckets] <= 0] = -1
    is_in_use = np.append(is_used, buckets >= 0)
    uses = np.where(is_in_use, np.append(word_uses, subwords_now[buckets]), -1)
    was_in_use = np.append(words_then >= 0, np.arange(len(buckets)) < len(state.buckets))
    kept = (is_in_use & was_in_use).astype(float)
    if has_lost:
        ever = np.append(words_ever, subwords_ever[buckets])
        gone = (ever - uses) / np.maximum(1, ever)
        kept *= np.clip(1 - gone * (_FORGETTING if has_forgotten else 1), 0, 1)
    return RowUses(buckets, uses, kept.astype(np.float32))


def _added_since(counts: CountsView, entry: int) -> tuple[Array, Array]:
    """The ids of the words in the later text, and their uses there."""
    added, stored = np.zeros(len(counts.row_of), np.int64), counts.documents
    entries = stored.entries_among(range(entry, counts.position.next_entry))
    for _, passage in stored.passages(entries):
        np.add.at(added, passage.own_tokens[passage.own_tokens >= 0], 1)
    return (ids := np.flatnonzero(added)), added[ids]


def _by_bucket(words: list[str], uses: Array) -> Array:
    totals = np.zeros(subwords.BUCKETS)
    for some in slices(len(words), _WORDS_AT_ONCE):
        buckets, sizes = subwords.buckets_of(words[some])
        totals += np.bincount(buckets, np.repeat(uses[some], sizes), subwords.BUCKETS)
    return totals
