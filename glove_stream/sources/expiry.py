"""The sliding window: when it moves on by itself, and when that waits for a person."""

from glove_stream.counts.batch import Batch
from glove_stream.text.dates import iso_day

_CONFIRM = '"glove-stream expire --yes" lets them go'


def slide(batch: Batch, keep_days: int, *, is_confirmed: bool = False) -> None:
    """Move the window's first day up to the newest text. `Batch.expire` then subtracts."""
    expiry, wanted = batch.store.header.expiry, first_day_for(batch, keep_days)
    is_lowered = keep_days and not 0 < expiry.keep_days <= keep_days
    if is_confirmed or not (is_lowered and batch.tokens_before(wanted)):
        expiry.keep_days = keep_days
    day = first_day_for(batch, expiry.keep_days)
    # A leap goes on waiting, although the text that caused it is soon published too.
    if is_confirmed or not 0 < expiry.leap_day <= day:
        lost = batch.tokens_before(day, expiry.published_entry) if day > expiry.first_day else 0
        expiry.leap_day = day if 2 * lost > expiry.published_tokens and not is_confirmed else 0
    if not expiry.leap_day:
        expiry.first_day = day
    expiry.waiting = None
    if expiry.leap_day:
        expiry.waiting = (
            f"{what_would_go(batch, wanted)}, since text dated {iso_day(batch.newest_day())} has "
            f"come; {_CONFIRM}, or forget that text if its date is wrong"
        )
    elif expiry.keep_days != keep_days:
        expiry.waiting = (
            f"{what_would_go(batch, wanted)} under counts.keep_days = {keep_days}; {_CONFIRM}"
        )


def first_day_for(batch: Batch, keep_days: int) -> int:
    first_day = batch.store.header.expiry.first_day
    return max(first_day, batch.newest_day() - keep_days) if keep_days else first_day


def what_would_go(batch: Batch, first_day: int) -> str:
    tokens = batch.tokens_before(first_day)
    return f"{tokens:,} tokens from before {iso_day(first_day)} would expire"
