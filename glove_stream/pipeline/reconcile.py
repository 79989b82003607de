"""Bringing a store that is older than its snapshots, as after a restore, in line with them."""

import operator
from itertools import compress

from glove_stream.counts.editor import CountsEditor
from glove_stream.snapshots import layout
from glove_stream.snapshots.mapped import arrays_of
from glove_stream.snapshots.reader import Snapshot
from glove_stream.vocabulary.keys import stand_in, word_keys

ADMIT_NOTHING = 1 << 62
"""A `min_count` that no word reaches."""


def adopt_published_rows(counts: CountsEditor, newest: Snapshot) -> bool:
    """Make sure that no published row goes to another word. False if that needs a new space."""
    published, own = _words_with_absent(newest), counts.rows.words
    differing = list(compress(zip(published, own, strict=False), map(operator.ne, published, own)))
    if any(all(pair) and len(set(word_keys([*pair]))) > 1 for pair in differing):
        return False
    rows = [
        n for n, pair in enumerate(zip(published, own, strict=False)) if pair[1] and not pair[0]
    ]
    if (later := published[len(own) :]) or rows:
        with counts.batch(ADMIT_NOTHING) as batch:
            batch.words.erase_retired(among=counts.rows.ids[rows])
            # These still have text, so it was `forget --word` that took them out.
            for word in filter(None, [counts.rows.words[row] for row in rows]):
                batch.words.purge(word)
            batch.words.append_rows(later)
    return True


def _words_with_absent(snapshot: Snapshot) -> list[str]:
    """The word of each row. Absent words get a stand-in, so that only purged rows are empty."""
    words, arrays = snapshot.words[:], arrays_of(snapshot)
    for row, key in arrays[layout.ABSENT].tolist() if layout.ABSENT in arrays else ():
        words[row] = stand_in(key)
    return words
