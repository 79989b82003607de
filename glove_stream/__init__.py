"""Read the word vectors that glove-stream publishes. Importing this loads only numpy."""

from glove_stream.errors import GloveStreamError, SnapshotError
from glove_stream.snapshots.live import LiveSnapshot
from glove_stream.snapshots.reader import Changes, Snapshot, open_snapshot

__all__ = [
    "Changes",
    "GloveStreamError",
    "LiveSnapshot",
    "Snapshot",
    "SnapshotError",
    "open_snapshot",
]
