"""Train on documents, and search, classify and embed with the snapshots that result.

Importing this loads only numpy. Training loads the rest when it is first used.
"""

from typing import TYPE_CHECKING, Any

from glove_stream.errors import GloveStreamError, SnapshotError
from glove_stream.snapshots.live import LiveSnapshot
from glove_stream.snapshots.reader import Changes, Snapshot, open_snapshot
from glove_stream.snapshots.search.hit import Hit

if TYPE_CHECKING:
    from glove_stream.api import Stream, train

__all__ = [
    "Changes",
    "GloveStreamError",
    "Hit",
    "LiveSnapshot",
    "Snapshot",
    "SnapshotError",
    "Stream",
    "open_snapshot",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in ("Stream", "train"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from glove_stream import api

    return getattr(api, name)
