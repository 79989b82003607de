"""Which versions exist, which one `latest` names, and which are retired."""

import logging
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec

from glove_stream.config import Snapshots
from glove_stream.errors import GloveStreamError, SnapshotError
from glove_stream.machine.durable import (
    make_folder,
    point_link,
    remove_drafts,
    replacing,
    shared_mode,
    stamp_of,
    sync_path,
)
from glove_stream.machine.sparing import LEAST_BYTES
from glove_stream.machine.workers import Mapper
from glove_stream.snapshots import layout
from glove_stream.snapshots.files import check_arrays
from glove_stream.snapshots.reader import Snapshot, open_snapshot, open_vectors
from glove_stream.snapshots.search.files import detach

log = logging.getLogger(__name__)

_Method = TypeVar("_Method", bound=Callable[..., Any])
_CONTROL_FILE = "releases.json"
_DRAFT = ".draft"
_RETIRED = ".retired"
_SPARE = ".spare"
_DAY, _MONTH = len("2000-01-31"), len("2000-01")


class Hold(msgspec.Struct):
    reason: str
    is_rollback: bool
    version: int | None = None
    """The version that `latest` is held at."""


class Control(msgspec.Struct):
    format: int = 1
    last_version: int = 0
    pinned: list[int] = []
    hold: Hold | None = None
    last_before_forget: int = 0
    """This version and the earlier ones may hold text that was forgotten since."""


def _locked(method: _Method) -> _Method:
    @wraps(method)
    def locked(self: "Versions", *arguments: Any) -> Any:
        with self._lock:
            return method(self, *arguments)

    return cast(_Method, locked)


class Versions:
    """Anyone may look. Only the holder of the state lock may change anything, from any thread."""

    def __init__(self, root: Path) -> None:
        self.root, self._lock = root, threading.RLock()
        self._checks: dict[int, tuple[object, str | None]] = {}
        """By version: the stamps of its files when they were checked, and the fault found."""
        self.control_fault: str | None = None
        self.control = self._read_control()

    @property
    def kept(self) -> list[int]:
        return layout.list_versions(self.root)

    @property
    def latest(self) -> int | None:
        return layout.latest_version(self.root)

    @property
    def last_version(self) -> int:
        """The highest number ever given out here."""
        return max([self.control.last_version, *self.kept])

    def folder(self, version: int) -> Path:
        return self.root / layout.folder_name(version)

    @property
    def faults(self) -> dict[int, str]:
        """The kept versions that have been found damaged."""
        kept = self.kept
        return {n: fault for n, (_, fault) in [*self._checks.items()] if fault and n in kept}

    @property
    def link_faults(self) -> list[str]:
        """What is wrong with `latest` or with the record of pins, short of any checksum."""
        faults = [self.control_fault] if self.control_fault else []
        if self.kept or self.latest:
            try:
                open_snapshot(self.root)
            except SnapshotError as error:
                faults.append(f"{self.root / layout.LATEST} cannot be opened ({error})")
        return faults

    def open_sound(self, version: int | None) -> Snapshot | None:
        """Open a version, or None if it is missing or damaged. Only changed files are hashed."""
        if version is None:
            return None
        stamps, (checked, fault) = self._stamps(version), self._checks.get(version, (None, None))
        try:
            if stamps != checked:
                snapshot = open_vectors(self.root, version, verify=True)
                self._checks[version] = stamps, None
                return snapshot
            return None if fault else open_vectors(self.root, version)
        except SnapshotError as error:
            self._note_fault(version, error)
            return None

    def open_released(self) -> Snapshot | None:
        return self.open_sound(self.latest)

    def open_newest(self) -> Snapshot | None:
        return next(filter(None, map(self.open_sound, reversed(self.kept))), None)

    def open_to_copy_from(self, mapper: Mapper) -> Snapshot | None:
        """The newest sound version, checked again: a disk can rot without changing a time."""
        while snapshot := self.open_newest():
            try:
                check_arrays(snapshot, mapper)
                break
            except SnapshotError as error:
                self._note_fault(snapshot.version, error)
        return snapshot

    def sound(self) -> Iterator[Snapshot]:
        """The released version, and then all from the newest back."""
        return filter(None, map(self.open_sound, [self.latest, *reversed(self.kept)]))

    @_locked
    def recover(self) -> Snapshot | None:
        """Clear away what a killed process left, and remake what is missing or damaged.

        Returns the newest sound snapshot.
        """
        for leftover in (_DRAFT, _RETIRED, _SPARE):
            shutil.rmtree(self.root / leftover, ignore_errors=True)
        remove_drafts(self.root)
        if self.control_fault:
            log.warning("%s; every kept version is now pinned, to be safe", self.control_fault)
        if self._read_control() != self.control or self.control_fault:
            self._save()
        newest, hold = self.open_newest(), self.control.hold
        wanted = hold.version if hold else newest.version if newest else None
        if wanted is not None and wanted != self.latest:
            self._point_latest(wanted)
        return newest

    @contextmanager
    def draft(self) -> Iterator[Path]:
        folder = self.root / _DRAFT
        try:
            make_folder(folder, self.root.stat().st_mode & 0o2755)  # as readable as its parent
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    @_locked
    def publish(
        self, draft: Path, version: int, objection: str | None, has_forgotten: bool
    ) -> None:
        """Give a finished draft its name and, unless something holds it back, switch `latest`."""
        hold = self.control.hold
        if objection and not self._is_rolled_back:
            reason = f"version {version} is held back: {objection}"
            hold = Hold(reason, is_rollback=False, version=self.latest)
        before_forget = version - 1 if has_forgotten else self.control.last_before_forget
        self._save(hold=hold, last_version=version, last_before_forget=before_forget)
        sync_path(draft)
        draft.rename(self.folder(version))
        sync_path(self.root)
        self._checks[version] = self._stamps(version), None
        if not objection and not self._is_rolled_back:
            self._point_latest(version)
            if hold:
                self._save(hold=None)

    @_locked
    def rollback(self, version: int) -> None:
        open_snapshot(self.root, version, verify=True)
        reason = f'rolled back to version {version}; "glove-stream resume" releases the newest'
        self._save(hold=Hold(reason, is_rollback=True, version=version))
        self._point_latest(version)

    @_locked
    def resume(self) -> None:
        self._save(hold=None)
        if newest := self.open_newest():
            self._point_latest(newest.version)

    @_locked
    def set_pinned(self, version: int, pinned: bool) -> None:
        if pinned or version not in self.control.pinned:
            open_vectors(self.root, version)
        others = set(self.control.pinned) - {version}
        self._save(pinned=sorted(others | {version} if pinned else others))

    @_locked
    def detach_documents(self, version: int) -> None:
        if version > self.control.last_before_forget:
            self._save(last_before_forget=version)  # by which a pull knows to do the same
        detach(self.folder(version))

    def allows_another(self, gb_per_day: float) -> bool:
        """Whether publishing another version like the last would keep within the write limit."""
        with suppress(OSError, ValueError):  # there is none
            files = [path.stat() for path in self.folder(self.control.last_version).rglob("*")]
            files = [each for each in files if each.st_nlink == 1]  # the others are shared
            # Either way round, or a clock that has been set back would stop all cycles.
            seconds = abs(time.time() - max(each.st_mtime for each in files))
            return seconds >= 86400 * sum(each.st_size for each in files) / (1e9 * gb_per_day)
        return True

    @contextmanager
    def spare(self, settings: Snapshots) -> Iterator[Path | None]:
        """Retire a large version that the next would displace anyway, and lend out its files."""
        with self._lock:
            going = sorted(self._displaced(settings, coming=1))[-1:]
            sizes = (path.stat().st_size for n in going for path in self.folder(n).glob("*.npy"))
            folder = None
            if max(sizes, default=0) >= LEAST_BYTES:
                folder = self.folder(going[0]).rename(self.root / _SPARE)
                self._checks.pop(going[0], None)
        try:
            if folder:
                sync_path(self.root)  # else a crash could bring it back with changed files
            yield folder
        finally:
            shutil.rmtree(self.root / _SPARE, ignore_errors=True)

    @_locked
    def retire(self, settings: Snapshots) -> None:
        self._remove(self._displaced(settings))

    @_locked
    def remove_up_to(self, last: int) -> None:
        """Remove all unpinned versions up to one. If `latest` is held at such a one, that ends."""
        going = {version for version in self.kept if version <= last} - {*self.control.pinned}
        if self.latest in going:
            self.resume()
        self._remove(going)
        sync_path(self.root)

    @property
    def _is_rolled_back(self) -> bool:
        return self.control.hold is not None and self.control.hold.is_rollback

    def _note_fault(self, version: int, error: SnapshotError) -> None:
        log.warning("%s; it is passed over", error)
        self._checks[version] = self._stamps(version), str(error)

    def _displaced(self, settings: Snapshots, coming: int = 0) -> set[int]:
        """The versions that are not to be kept once so many more have come. Never the newest."""
        versions = self.kept
        kept = {*versions[-max(1, settings.keep - coming) :], *self.control.pinned, self.latest}
        for periods, width in ((settings.keep_daily, _DAY), (settings.keep_monthly, _MONTH)):
            if periods:
                last_in = {self._time_of(version)[:width]: version for version in versions}
                kept.update(last_in[period] for period in sorted(last_in)[-periods:])
        return set(versions) - kept

    def _remove(self, versions: Iterable[int]) -> None:
        for version in versions:
            # Renamed first, so that no reader finds half a version.
            shutil.rmtree(self.folder(version).rename(self.root / _RETIRED))
            self._checks.pop(version, None)

    def _point_latest(self, version: int) -> None:
        link = self.root / layout.LATEST
        if link.is_dir() and not link.is_symlink():  # a copy that followed links
            aside = link.rename(f"{link}-{time.time_ns()}")
            log.warning("%s was a folder, not a link; it is now %s", link, aside)
        point_link(link, layout.folder_name(version))

    def _stamps(self, version: int) -> object:
        return {path.name: stamp_of(path) for path in self.folder(version).glob("*")}

    def _read_control(self) -> Control:
        """Read the pins and the hold. If their file is lost, assume that any version was pinned."""
        path, versions, latest = self.root / _CONTROL_FILE, self.kept, self.latest
        try:
            control = msgspec.json.decode(path.read_bytes(), type=Control)
        except (FileNotFoundError, ValueError):
            if versions:
                self.control_fault = f"{path} is missing or damaged"
            reason = f'{path.name} was lost; "glove-stream resume" releases the newest version'
            is_held = latest in versions[:-1]
            return Control(pinned=versions, hold=Hold(reason, True, latest) if is_held else None)
        if control.format != Control().format:
            raise GloveStreamError(f"{path} has format {control.format}; upgrade glove-stream")
        return control

    def _time_of(self, version: int) -> str:
        with suppress(OSError, KeyError, SnapshotError):
            return layout.read_manifest(self.folder(version))["time"]
        return ""

    def _save(self, **changes: object) -> None:
        control = msgspec.structs.replace(self.control, **changes)
        with replacing(self.root / _CONTROL_FILE, mode=shared_mode(self.root)) as file:
            file.write(msgspec.json.encode(control))
        self.control, self.control_fault = control, None
