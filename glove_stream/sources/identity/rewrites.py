"""Recognising records by their text alone, in a file that was written anew at its own path.

A further column or a corrected label changes the hash of a record's values, but not of its text.
"""

import numpy as np

from glove_stream.documents.table import (
    NO_DOCUMENT,
    Documents,
    State,
    is_forgotten,
    is_in,
    text_hashes,
)
from glove_stream.machine.arrays import Longs
from glove_stream.sources.identity import samples
from glove_stream.text.listing import Listing

_DAY_MIXER = np.uint64(0xD6E8FEB86659FD93)


class TextMatcher:
    """It fills in `ids`, which has an item for each document of the listing."""

    def __init__(self, documents: Documents, listing: Listing, ids: Longs, taken: Longs) -> None:
        """`taken` are the known documents that the file has been matched with so far."""
        self._documents, self._listing, self._ids, self._taken = documents, listing, ids, taken
        self._texts = np.asarray(listing.text_hashes or listing.hashes)[: len(ids)]

    def continues(self, held: Longs) -> bool:
        """Whether the texts are mostly those that the path held, in runs or in another order."""
        texts, theirs = self._texts, text_hashes(self._documents.get(held))
        # Where a few texts recur, as in a daily log, short runs would agree by chance.
        is_varied = samples.is_mostly_distinct(theirs)
        run = samples.run_at_own_path(texts, theirs) if is_varied else samples.RUN
        return samples.share_in_runs(texts, theirs, run) >= 0.5 or samples.is_reordered(
            texts, theirs
        )

    def match_counted(self, held: Longs, earlier: Longs, has_keys: bool) -> None:
        """With the documents that the path held last, and then with those of its earlier forms."""
        places = np.setdiff1d(np.arange(len(self._ids)), np.asarray(self._listing.bad))
        ours, theirs = samples.matches(self._ids, held)
        if len(ours) and (np.diff(theirs[np.argsort(ours)]) > 0).all():
            # What a log gains at its end is new, even if it has lost such text from its front.
            self._match_unless_keyed(places[places > ours.max()], held[theirs.max() :], has_keys)
            places = places[places < ours.max()]
        self._match_unless_keyed(
            places, np.append(held, earlier[~np.isin(earlier, held)]), has_keys
        )

    def match_forgotten(self, known: Longs) -> None:
        known = known[is_forgotten(self._documents.get(known))]
        self._match(np.arange(len(self._ids)), known, by_day=False)

    def _match_unless_keyed(self, places: Longs, known: Longs, has_keys: bool) -> None:
        """Under `input.unique_by` it is the keys that say which records are the same."""
        rows = self._documents.get(known)
        may_match = is_in(rows, State.WAITING, State.COUNTED) & ~((rows["key"] != 0) & has_keys)
        by_day = bool(
            self._listing.days and (self._listing.is_whole_file or rows["is_dated"].any())
        )
        self._match(places, known[may_match], by_day)

    def _match(self, places: Longs, known: Longs, by_day: bool) -> None:
        places = places[self._ids[places] == NO_DOCUMENT]
        known = known[~np.isin(known, np.append(self._ids, self._taken))]
        rows = self._documents.get(known)
        ours, theirs = self._texts[places], text_hashes(rows)
        if by_day:  # the same text under another date is another document
            ours = ours + np.asarray(self._listing.days)[places].astype(np.uint64) * _DAY_MIXER
            theirs = theirs + rows["day"].astype(np.uint64) * _DAY_MIXER
        found, matched = samples.matches(ours, theirs)
        self._ids[places[found]] = known[matched]
