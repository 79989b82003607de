"""The commands that change state, as values that one process can hand to another."""

import msgspec

from glove_stream.config import Training


class _Command(msgspec.Struct, tag=True):
    pass


class Forget(_Command):
    names: list[bytes]
    ids: list[int]
    words: list[str]
    undo: bool
    key: list[str] = []
    """The key of one record: a value for each field of `input.unique_by`."""
    where: list[str] = []
    """Each is TAG=VALUE."""


class Purge(_Command):
    """A `forget --purge`. It has a type of its own, so that an older daemon refuses it."""

    forget: Forget


class Retrain(_Command):
    training: Training
    """The caller's settings. A running daemon may have loaded an older config."""
    new_space: bool = False


class Expire(_Command):
    keep_days: int
    """The caller's setting."""
    is_confirmed: bool


class Compact(_Command):
    pass


class Rollback(_Command):
    version: int


class Resume(_Command):
    pass


class Pin(_Command):
    version: int
    pinned: bool


StoreCommand = Forget | Purge | Retrain | Expire | Compact
ReleaseCommand = Rollback | Resume | Pin
Command = StoreCommand | ReleaseCommand
