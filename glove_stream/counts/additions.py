"""The text that a batch adds. The writer knows where its tokens lie, but never handles them."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

import msgspec

from glove_stream.counts.changelog import Addition
from glove_stream.counts.packing import Cut, Place
from glove_stream.machine.arrays import Bools
from glove_stream.text.tokens.numbered import Parcel


class Choice(msgspec.Struct, eq=False, gc=False):
    """A span of a parcel's tokens and, unless all do, which of those count."""

    parcel: Parcel
    span: slice
    is_kept: Bools | None = None


class Held(Addition):
    choice: Choice
    span: slice
    """Among the chosen tokens."""
    follows: Place | None
    """If it starts inside a document, where the earlier part of that ends."""


def cuts_of(all_held: Iterable[Held]) -> tuple[list[Cut], list[Any]]:
    """Also returns the parcels' holders, to which the cuts refer."""
    cuts, holders = list[Cut](), list[Any]()
    for choice, own in groupby(all_held, lambda held: held.choice):
        if not holders or holders[-1] is not choice.parcel.holder:
            holders.append(choice.parcel.holder)
        place = len(holders) - 1, choice.parcel.key
        cuts.append(Cut(*place, choice.span, choice.is_kept, [held.span for held in own]))
    return cuts, holders
