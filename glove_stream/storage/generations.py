"""Which folder is the store. A link names it, so that a new one takes over in one switch.

A folder is deleted only when a note, written before the switch began, says that it is spare.
"""

import logging
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from glove_stream.errors import StoreError
from glove_stream.machine.durable import point_link, replacing, sync_path
from glove_stream.storage.database import DATA_FILE

log = logging.getLogger(__name__)

_LINK = "store"
_NOTE = "switch.json"


class _Switch(msgspec.Struct):
    old: str | None
    new: str


def find_store(state_dir: Path) -> Path | None:
    """The store's folder, or None if nothing has been counted. It changes nothing."""
    link = state_dir / _LINK
    if link.is_symlink() or link.is_dir():
        return Path(os.path.realpath(link))
    unfinished = switch.new if (switch := _read_note(state_dir)) else None
    found = [folder for folder in _generations(state_dir) if folder.name != unfinished]
    if len(found) > 1:
        raise StoreError(
            f"the link {link} is missing, and any of {', '.join(f.name for f in found)} "
            f"may be the store; name the right one with: ln -s NAME {link}"
        )
    return found[0] if found else None


def leads_to_a_store(state_dir: Path) -> bool:
    return (state_dir / _LINK / DATA_FILE).exists()


def recover(state_dir: Path) -> Path | None:
    """Mend the link, end any switch that was cut short, and return the store's folder."""
    link, folder = state_dir / _LINK, find_store(state_dir)
    if folder is not None and not link.is_symlink():
        if link.is_dir():  # a copy that followed links
            folder = link.rename(_new_folder(state_dir))
        log.warning("%s was not a link; it now leads to %s", link, folder.name)
        point_link(link, folder.name)
    _end_switch(state_dir)
    return folder


def stray_folders(state_dir: Path) -> list[Path]:
    """Folders that look like stores but are not in use. They are never deleted."""
    current, switch = find_store(state_dir), _read_note(state_dir)
    known = {current and current.name, *((switch.old, switch.new) if switch else ())}
    return [folder for folder in _generations(state_dir) if folder.name not in known]


@contextmanager
def new_generation(state_dir: Path) -> Iterator[Path]:
    """An empty folder that becomes the store if the block succeeds."""
    folder = _new_folder(state_dir)
    with replacing(state_dir / _NOTE) as note:
        note.write(msgspec.json.encode(_Switch(_linked_name(state_dir), folder.name)))
    try:
        folder.mkdir(mode=0o700)  # the change log holds the text
        yield folder
        sync_path(folder)
        point_link(state_dir / _LINK, folder.name)
    finally:
        _end_switch(state_dir)


def _end_switch(state_dir: Path) -> None:
    if switch := _read_note(state_dir):
        spare = {switch.new: switch.old, switch.old: switch.new}.get(_linked_name(state_dir))
        sync_path(state_dir)  # the link must last before the other folder goes
        for folder in _generations(state_dir):
            if folder.name == spare:
                shutil.rmtree(folder, ignore_errors=True)
    (state_dir / _NOTE).unlink(missing_ok=True)


def _read_note(state_dir: Path) -> _Switch | None:
    with suppress(OSError, ValueError):
        return msgspec.json.decode((state_dir / _NOTE).read_bytes(), type=_Switch)
    return None


def _linked_name(state_dir: Path) -> str | None:
    link = state_dir / _LINK
    return link.readlink().name if link.is_symlink() else None


def _generations(state_dir: Path) -> list[Path]:
    return sorted(state_dir.glob(f"{_LINK}-" + "[0-9a-f]" * 8))


def _new_folder(state_dir: Path) -> Path:
    return state_dir / f"{_LINK}-{uuid.uuid4().hex[:8]}"
