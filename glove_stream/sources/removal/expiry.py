"""The sliding window: when it moves on by itself, and when that waits for a person."""

from glove_stream.sources.change import Change
from glove_stream.sources.removal.cleanup import note_expired
from glove_stream.storage.header import PublishState, SourceState, Window
from glove_stream.text.dates import iso_day

_CONFIRM = '"glove-stream expire --yes" lets them go'


def begin(state: SourceState, keep_days: int) -> None:
    """Put `keep_days` in force. In a store with no text, that needs no confirming."""
    state.keep_days = keep_days


def slide(change: Change, keep_days: int, published: PublishState) -> None:
    """Move the window up to the newest text. `subtract` then takes out what it leaves behind."""
    batch, state = change.batch, change.state
    is_lowered = keep_days and not 0 < state.keep_days <= keep_days
    if not (is_lowered and batch.tokens_before(_unasked_window(change, keep_days))):
        state.keep_days = keep_days
    window = _unasked_window(change, state.keep_days)
    # A large expiry stays unconfirmed, even once the text that caused it has been published.
    if not state.unconfirmed_window or _latest(window, state.unconfirmed_window) != window:
        lost = batch.tokens_before(window, published.next_entry) if window != state.window else 0
        state.unconfirmed_window = window if 2 * lost > published.tokens else None
    if not state.unconfirmed_window:
        state.window = window
    state.expiry_waiting = _what_waits(change, keep_days)


def confirm(change: Change, keep_days: int) -> None:
    state = change.state
    state.window, state.keep_days = confirmed_window(change, keep_days), keep_days
    state.unconfirmed_window = state.expiry_waiting = None


def confirmed_window(change: Change, keep_days: int) -> Window:
    first_day = max(change.batch.newest_days()) - keep_days if keep_days else 0
    return _latest(change.state.window, Window(first_day, first_day))


def subtract(change: Change) -> int:
    """Take out erased and expired text, as much as fits. Returns the tokens that have expired."""
    expired = change.batch.subtract(change.state.window)
    for source, tokens in expired.items():
        note_expired(change, source, tokens)
    return expired.total()


def _unasked_window(change: Change, keep_days: int) -> Window:
    """The window that the newest text implies. Only a date moves the window of dated text."""
    newest = change.batch.newest_days()
    days = (max(newest) - keep_days, newest.first_date - keep_days) if keep_days else (0, 0)
    return _latest(change.state.window, Window(*days))


def _latest(first: Window, second: Window) -> Window:
    return Window(*map(max, first, second))


def _what_waits(change: Change, keep_days: int) -> str | None:
    state, newest = change.state, change.batch.newest_days()
    if state.unconfirmed_window:
        cause = f", since text dated {iso_day(max(newest))} has come"
        advice = f"{_CONFIRM}, or forget that text if its date is wrong"
    elif state.keep_days != keep_days:
        cause, advice = f" under counts.keep_days = {keep_days}", _CONFIRM
    elif (
        keep_days and max(1, state.window.first_date) <= newest.first_date < max(newest) - keep_days
    ):
        cause = ", since text with no date has come"
        advice = f"{_CONFIRM}, or forget that text if it is a stray"
    else:
        return None
    window = confirmed_window(change, keep_days)
    tokens = change.batch.tokens_before(window)
    return (
        f"{tokens:,} tokens from before {iso_day(window.first_date)} would expire{cause}; {advice}"
    )
