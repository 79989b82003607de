"""Bringing a store that is older than its snapshots, as after a restore, in line with them."""

import logging
import operator
from itertools import compress

import numpy as np

from glove_stream.counts.editor import CountsEditor
from glove_stream.snapshots import layout
from glove_stream.snapshots.reader import Snapshot
from glove_stream.storage.header import new_space
from glove_stream.vocabulary.keys import Spelled, stand_in, word_keys

log = logging.getLogger(__name__)

_ADMIT_NOTHING = 1 << 62


def adopt_published_rows(counts: CountsEditor, newest: Snapshot) -> None:
    """Make sure that no published row can ever go to another word in the same space."""
    if counts.rows.text_at_start.startswith((newest.path / layout.WORDS).read_bytes()):
        return
    published, own = _words_with_absent(newest), counts.rows.words
    differing = list(compress(zip(published, own, strict=False), map(operator.ne, published, own)))
    if any(all(pair) and len(set(word_keys([*pair]))) > 1 for pair in differing):
        log.warning("the store's rows differ from the published ones; starting a new space")
        counts.header.space = new_space()
        counts.save_header()
        return
    purged, later = [ours for theirs, ours in differing if not theirs], published[len(own) :]
    if not purged and not later:
        return
    with counts.batch(_ADMIT_NOTHING) as batch:
        vocabulary, txn = counts.store.vocabulary, batch.txn
        for word in purged:
            batch.purge_word(word)
        words = list(filter(None, later))
        for word in words:
            vocabulary.unblock(txn, word)
        is_spelled, ids = np.array([*map(bool, later)], np.bool_), np.empty(len(later), np.int64)
        ids[is_spelled] = vocabulary.intern(txn, Spelled.of(words))
        ids[~is_spelled] = vocabulary.append(txn, [""] * (len(later) - len(words)))
        batch.books.give_rows(ids)


def _words_with_absent(snapshot: Snapshot) -> list[str]:
    """By row, with a stand-in for an absent word, so that only a purged one is empty."""
    words, path = snapshot.words[:], snapshot.path / f"{layout.ABSENT}.npy"
    if path.name in snapshot.manifest["checksums"]:
        for row, key in np.load(path).tolist():
            words[row] = stand_in(key)
    return words
