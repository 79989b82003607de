"""File operations that leave either the old state or the new one after a crash."""

import fcntl
import glob
import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

from glove_stream.errors import GloveStreamError

_BYTES_HASHED_AT_ONCE = 1 << 22
PRIVATE = 0o600


def sync_path(path: Path) -> None:
    """Flush a file, or a folder's list of names, to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path, *, sync: bool = True, mode: int | None = None) -> Iterator[BinaryIO]:
    """Write a file that takes the place of `path` only once it is whole.

    With no `mode`, the umask decides who may read it.
    """
    draft = path.with_name(f".{path.name[:50]}.{os.getpid()}.tmp")
    try:
        with open(draft, "wb") as file:
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            yield file
        if sync:
            sync_path(draft)
        os.replace(draft, path)
        if sync:
            sync_path(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def output_file(out: Path, *, is_private: bool = False) -> AbstractContextManager[BinaryIO]:
    """Where a user asked for output to go: standard output for "-", else atomically.

    A private file gives no rights to other accounts.
    """
    if str(out) == "-":
        return nullcontext(sys.stdout.buffer)
    if out.is_dir():
        raise GloveStreamError(f"{out} is a folder; name a file")
    if out.exists() and not out.is_file():  # a pipe or a device cannot be replaced
        return open(out, "wb")
    if not out.parent.is_dir():
        raise GloveStreamError(f"the folder {out.parent} does not exist")
    return replacing(out.resolve(), mode=shared_mode(out.parent) & 0o640 if is_private else None)


@contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """Fill a folder that takes the place of `folder` only once it is whole."""
    prefix = f".{folder.name[:50]}."
    for earlier in folder.parent.glob(f"{glob.escape(prefix)}{'?' * 8}.tmp"):
        with suppress(OSError), _locked_folder(earlier):  # else its writer is still at work
            shutil.rmtree(earlier)
    scratch = Path(tempfile.mkdtemp(".tmp", prefix, folder.parent))
    try:
        with _locked_folder(scratch):
            (draft := scratch / "new").mkdir()
            yield draft
            sync_path(draft)
            with suppress(FileNotFoundError):
                folder.rename(scratch / "old")
            draft.rename(folder)
            sync_path(folder.parent)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def _locked_folder(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if isinstance(error, BlockingIOError):  # NFS cannot lock a folder at all
                raise
        yield
    finally:
        os.close(descriptor)


def output_files(out: Path, format: str, contents: dict[str, Iterable[bytes | memoryview]]) -> None:
    """Write files that belong together. The first is missing until all the others are new.

    A kill or a full disk so leaves the old files or a set that does not load, never a mixed one.
    """
    if str(out) == "-" or out.is_file():
        raise GloveStreamError(f"the {format} format has several files; name a folder to hold them")
    out.mkdir(exist_ok=True)
    with ExitStack() as stack:
        for name, parts in contents.items():
            (file := stack.enter_context(replacing(out / name))).writelines(parts)
            file.flush()
        (out / next(iter(contents))).unlink(missing_ok=True)
        sync_path(out)


def remove_drafts(folder: Path) -> None:
    """Clear away the hidden drafts that a killed process left."""
    for draft in folder.glob(".*.tmp"):
        shutil.rmtree(draft, ignore_errors=True)
        draft.unlink(missing_ok=True)


def shared_mode(folder: Path) -> int:
    """The mode for a file that may be read by whoever may list its folder."""
    return folder.stat().st_mode & 0o044 | PRIVATE


def make_folder(folder: Path, mode: int) -> None:
    """Whatever the umask. The systemd unit forbids setting a setgid bit, but it is inherited."""
    folder.mkdir(mode & 0o777)
    if folder.stat().st_mode & 0o7777 != mode:
        folder.chmod(mode)


def sha256_of(path: Path) -> str | None:
    """A file's SHA-256, or None if it cannot be read."""
    with suppress(OSError), open(path, "rb") as file:
        # Large reads, since a thread waits for the GIL after each. `file_digest` makes small ones.
        digest = hashlib.sha256()
        block = memoryview(
            bytearray(min(os.fstat(file.fileno()).st_size + 1, _BYTES_HASHED_AT_ONCE))
        )
        while size := file.readinto(block):
            digest.update(block[:size])
        return digest.hexdigest()
    return None


def stamp_of(path: Path) -> tuple[int, ...] | None:
    """A value that changes once a file has been written, replaced or removed."""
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
