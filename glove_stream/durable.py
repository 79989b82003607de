"""File operations that leave either the old state or the new one after a crash."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def sync_path(path: Path) -> None:
    """Flush a file, or a folder's list of names, to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path, *, sync: bool = True) -> Iterator[BinaryIO]:
    """Write a file that takes the place of `path` only once it is whole."""
    draft = path.with_name(f".{path.name[:50]}.{os.getpid()}.tmp")
    try:
        with open(draft, "wb") as file:
            yield file
        if sync:
            sync_path(draft)
        os.replace(draft, path)
        if sync:
            sync_path(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(folder: Path) -> None:
    """Clear away what `replacing` left when a process was killed."""
    for draft in folder.glob(".*.tmp"):
        draft.unlink(missing_ok=True)


def point_link(link: Path, target: str) -> None:
    draft = link.with_name(f".{link.name}.tmp")
    draft.unlink(missing_ok=True)
    draft.symlink_to(target)
    os.replace(draft, link)
    sync_path(link.parent)
