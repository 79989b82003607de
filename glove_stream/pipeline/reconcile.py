"""Bringing a store that is older than its snapshots, as after a restore, in line with them."""

import logging
from itertools import zip_longest

import numpy as np

from glove_stream.counts.batch import Batch
from glove_stream.counts.database import new_space
from glove_stream.counts.store import CountStore
from glove_stream.snapshots.reader import Snapshot

log = logging.getLogger(__name__)

_ADMIT_NOTHING = 1 << 62


def adopt_published_rows(store: CountStore, newest: Snapshot | None) -> None:
    """Make sure that no published row can ever go to another word in the same space."""
    vocabulary = store.vocabulary
    if newest is None or newest.space != store.header.space:
        return
    published, own = list(newest.words), vocabulary.words_by_row()
    if published == own[: len(published)]:
        return
    shared = list(zip(published, own, strict=False))
    with Batch(store, _ADMIT_NOTHING) as batch:
        if any(theirs and ours and theirs != ours for theirs, ours in shared):
            log.warning("the store's rows differ from the published ones; starting a new space")
            store.header.space = new_space()
            return
        for theirs, ours in shared:
            if ours and not theirs:  # forgotten after the backup was made
                batch.forget_word(ours)
        ids = []
        for theirs, ours in zip_longest(published, own[: len(published)]):
            if ours is None and theirs:
                vocabulary.unblock(batch.txn, theirs)
                ids.append(int(vocabulary.intern([theirs])[0]))
            elif ours is None:
                ids.append(vocabulary.add_placeholder())
        vocabulary.save(batch.txn)
        vocabulary.give_rows(batch.txn, np.array(ids, np.int32))
