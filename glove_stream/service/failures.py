"""The failures that we expect and can put into words."""

import errno

import lmdb

from glove_stream.errors import GloveStreamError

FAILURES = (GloveStreamError, OSError, lmdb.Error, MemoryError)


def describe(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "out of memory; lower training.memory_mb"
    if isinstance(error, lmdb.InvalidError | lmdb.CorruptedError | lmdb.PageNotFoundError):
        return f"the store is damaged ({error}); restore a backup"
    if isinstance(error, lmdb.Error):
        # LMDB reports a short write as an I/O error.
        return f"the store cannot be used ({error}); check the disk's free space and permissions"
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = "; nothing is lost, and work carries on once there is disk space" * is_full
        return f"{place}{error.strerror or error}{advice}"
    return str(error)
