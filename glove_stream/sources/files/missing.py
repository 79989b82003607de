"""Paths that a scan has missed, until the ledger takes their files for deleted."""

import logging
import os
import time
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

from glove_stream.sources.change import Change
from glove_stream.sources.files.folder import FolderScan
from glove_stream.sources.identity.ledger import DeferredWork
from glove_stream.storage.header import SourceState
from glove_stream.text.rules import InputRules

log = logging.getLogger(__name__)


class _Missed(NamedTuple):
    names: set[str]
    unread: set[str]
    """The files that were waiting then. Any of them may be one of these, renamed."""
    settled_at: float


class MissingFiles:
    def __init__(self, root: Path, rules: InputRules, state: SourceState) -> None:
        self._root, self._rules = root, rules
        self._missed: list[_Missed] = []
        self._mount_points = set(map(os.fsdecode, state.mount_points))
        self._doubted: set[str] = set()

    def note_scan(
        self, scan: FolderScan, gone: set[str], unread: set[str], settle_seconds: float
    ) -> None:
        self._mount_points |= scan.mount_points
        removing = set(filter(self.is_mirrored, gone))
        out_of_sight = self._folders_out_of_sight(scan) if removing else ()
        doubted = {name for name in removing if name.startswith(out_of_sight)}
        if doubted - self._doubted:
            log.warning(
                "%d files are missing from a folder that is empty or cannot be read, "
                "so their documents stay; the first is %s",
                len(doubted),
                min(doubted),
            )
        self._doubted, gone = doubted, gone - doubted
        missed = [_Missed(m.names & gone, m.unread & unread, m.settled_at) for m in self._missed]
        new = gone.difference(*(each.names for each in missed))
        missed.append(_Missed(new & removing, set(unread), time.monotonic() + settle_seconds))
        missed.append(_Missed(new - removing, set(unread), 0.0))
        self._missed = [each for each in missed if each.names]

    def is_mirrored(self, name: str) -> bool:
        return self._rules.of(name).on_delete == "remove"

    def note_read(self, name: str) -> None:
        for each in self._missed:
            each.names.discard(name)
            each.unread.discard(name)

    def settled(self, set_aside: Container[str]) -> list[str]:
        now = time.monotonic()
        return [
            name
            for names, unread, settled_at in self._missed
            if settled_at <= now and all(each in set_aside for each in unread)
            for name in names
        ]

    def let_go(self, change: Change, names: list[str]) -> list[str]:
        """Record that some files have gone. Returns those of them that have not come back."""
        ledger, mirrored = change.ledger, set[bytes]()
        for name in names:
            self.note_read(name)
        names = [n for n in names if change.is_missing(os.fsencode(n)) or self._rules.ignores(n)]
        for name in names:
            if (record := ledger.path(os.fsencode(name))) is None:
                continue
            if not self.is_mirrored(name):
                ledger.put_absent(record)
                continue
            ledger.remove_path(record.name)
            ledger.defer(DeferredWork(record.form.ids, sources=[*filter(None, [record.source])]))
            if self._rules.of(name).on_edit == "add":
                mirrored.add(record.name)
        for source in ledger.sources() if mirrored else ():  # their earlier forms still count
            for raw in mirrored.intersection(source.names):
                ledger.defer(DeferredWork(source.ids_held_at(raw), sources=[source.id]))
        return names

    def note_mount_points(self, state: SourceState) -> None:
        state.mount_points = sorted(map(os.fsencode, self._mount_points))

    def _folders_out_of_sight(self, scan: FolderScan) -> tuple[str, ...]:
        """Those from which a file may be missing for a while, as from a disk that is unplugged."""
        names = [*scan.files, *scan.ignored]
        if not names:
            return ("",)
        self._mount_points = {
            each for each in self._mount_points if os.path.lexists(self._root / each)
        }
        emptied = (
            each for each in self._mount_points if not any(n.startswith(each) for n in names)
        )
        return *emptied, *scan.unreadable_folders
