"""File operations that leave either the old state or the new one after a crash."""

import hashlib
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, BinaryIO

from glove_stream.errors import GloveStreamError

_BYTES_HASHED_AT_ONCE = 1 << 22
_BYTES_FLUSHED_AT_ONCE = 1 << 23

Write = Callable[[BinaryIO, Iterable[Any]], None]


def sync_path(path: Path) -> None:
    """Flush a file, or a folder's list of names, to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def writing_behind() -> Iterator[Write]:
    """Gives a call that writes parts to a file. They are on disk when the block ends.

    Most of a sync is the flush of the disk's own cache, so another thread syncs as parts come.
    """
    flushes: list[Future[None]] = []

    def write(file: BinaryIO, parts: Iterable[Any]) -> None:
        path, start = Path(file.name), file.tell()
        for part in parts:
            file.write(part)
            if file.tell() - start >= _BYTES_FLUSHED_AT_ONCE:
                # This starts the write-back, even while an earlier sync is under way.
                os.posix_fadvise(file.fileno(), start, 0, os.POSIX_FADV_DONTNEED)
                flushes.append(flusher.submit(sync_path, path))
                start = file.tell()
        file.flush()
        flushes.append(flusher.submit(sync_path, path))

    with ThreadPoolExecutor(1, "flusher") as flusher:
        yield write
    for flush in flushes:
        flush.result()


def uncache(path: Path) -> None:
    with suppress(OSError), open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextmanager
def replacing(path: Path, *, sync: bool = True, public: bool = False) -> Iterator[BinaryIO]:
    """Write a file that takes the place of `path` only once it is whole.

    A public file is readable by every account, whatever the umask.
    """
    draft = path.with_name(f".{path.name[:50]}.{os.getpid()}.tmp")
    try:
        with open(draft, "wb") as file:
            if public:
                os.fchmod(file.fileno(), 0o644)
            yield file
        if sync:
            sync_path(draft)
        os.replace(draft, path)
        if sync:
            sync_path(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def output_file(out: Path) -> AbstractContextManager[BinaryIO]:
    """Where a user asked for output to go: standard output for "-", else atomically."""
    if str(out) == "-":
        return nullcontext(sys.stdout.buffer)
    if out.is_dir():
        raise GloveStreamError(f"{out} is a folder; name a file")
    if out.exists() and not out.is_file():  # a pipe or a device cannot be replaced
        return open(out, "wb")
    if not out.parent.is_dir():
        raise GloveStreamError(f"the folder {out.parent} does not exist")
    return replacing(out.resolve())


def remove_drafts(folder: Path) -> None:
    """Clear away the hidden drafts that a killed process left."""
    for draft in folder.glob(".*.tmp"):
        shutil.rmtree(draft, ignore_errors=True)
        draft.unlink(missing_ok=True)


def make_public_folder(folder: Path) -> None:
    """Other accounts read the snapshots and the status, whatever our umask is."""
    if not folder.is_dir():
        make_public_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)


def sha256_of(path: Path) -> str | None:
    """None if the file cannot be read."""
    with suppress(OSError), open(path, "rb") as file:
        # Large reads, since a thread waits for the GIL after each. `file_digest` makes small ones.
        digest, block = hashlib.sha256(), memoryview(bytearray(_BYTES_HASHED_AT_ONCE))
        while size := file.readinto(block):
            digest.update(block[:size])
        return digest.hexdigest()
    return None


def stamp_of(path: Path) -> tuple[int, ...] | None:
    """Differs once a file has been written, replaced or removed."""
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None


def point_link(link: Path, target: str) -> None:
    draft = link.with_name(f".{link.name}.tmp")
    draft.unlink(missing_ok=True)
    draft.symlink_to(target)
    os.replace(draft, link)
    sync_path(link.parent)
