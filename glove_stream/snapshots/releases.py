"""Which versions exist, which one `latest` names, and which are retired."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from glove_stream.config import Snapshots
from glove_stream.errors import GloveStreamError, SnapshotError
from glove_stream.machine.durable import point_link, remove_drafts, replacing, sync_path
from glove_stream.snapshots import layout
from glove_stream.snapshots.reader import Snapshot, open_snapshot
from glove_stream.snapshots.writer import FOLDER_MODE

_CONTROL_FILE = "releases.json"
_DRAFT = ".draft"
_RETIRED = ".retired"
_DAY, _MONTH = len("2000-01-31"), len("2000-01")


class Hold(msgspec.Struct):
    reason: str
    is_rollback: bool


class Control(msgspec.Struct):
    format: int = 1
    last_version: int = 0
    pinned: list[int] = []
    hold: Hold | None = None


class Releases:
    """Anyone may look. Only the holder of the state lock may change anything."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._times: dict[int, str] = {}
        try:
            self.control = msgspec.json.decode((root / _CONTROL_FILE).read_bytes(), type=Control)
        except FileNotFoundError:
            self.control = Control()
        except msgspec.DecodeError as error:
            raise GloveStreamError(
                f"{root / _CONTROL_FILE} is damaged ({error}); delete it, then set pins again"
            ) from error

    @property
    def versions(self) -> list[int]:
        return layout.list_versions(self.root)

    @property
    def latest(self) -> int | None:
        return layout.latest_version(self.root)

    @property
    def last_version(self) -> int:
        """The highest number ever given out here."""
        return max([self.control.last_version, *self.versions])

    def folder(self, version: int) -> Path:
        return self.root / layout.folder_name(version)

    def open_released(self) -> Snapshot | None:
        with suppress(SnapshotError):
            return open_snapshot(self.root)
        return None

    def open_newest(self) -> Snapshot | None:
        for version in reversed(self.versions):
            with suppress(SnapshotError):
                return open_snapshot(self.root, version)
        return None

    def recover(self) -> None:
        """Finish or clear away whatever a killed process was doing."""
        for leftover in (_DRAFT, _RETIRED):
            shutil.rmtree(self.root / leftover, ignore_errors=True)
        remove_drafts(self.root)
        if not self.control.hold:
            self._release_newest()

    @contextmanager
    def draft(self) -> Iterator[Path]:
        folder = self.root / _DRAFT
        folder.mkdir()
        try:
            folder.chmod(FOLDER_MODE)
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def publish(self, draft: Path, version: int, objection: str | None) -> None:
        """Give a finished draft its name and, unless something holds it back, switch `latest`."""
        control = self.control
        if objection and not self._is_rolled_back:
            control.hold = Hold(f"version {version} is held back: {objection}", is_rollback=False)
        control.last_version = version
        self._save()
        sync_path(draft)
        draft.rename(self.folder(version))
        sync_path(self.root)
        if not objection and not self._is_rolled_back:
            point_link(self.root / layout.LATEST, layout.folder_name(version))
            if control.hold:
                control.hold = None
                self._save()

    def rollback(self, version: int) -> None:
        open_snapshot(self.root, version)
        reason = f'rolled back to version {version}; "glove-stream resume" releases the newest'
        self.control.hold = Hold(reason, is_rollback=True)
        self._save()
        point_link(self.root / layout.LATEST, layout.folder_name(version))

    def resume(self) -> None:
        self.control.hold = None
        self._save()
        self._release_newest()

    def set_pinned(self, version: int, pinned: bool) -> None:
        if pinned or version not in self.control.pinned:
            open_snapshot(self.root, version)
        others = set(self.control.pinned) - {version}
        self.control.pinned = sorted(others | {version} if pinned else others)
        self._save()

    def retire(self, settings: Snapshots) -> None:
        versions = self.versions
        kept = {*versions[-settings.keep :], *self.control.pinned, self.latest}
        for periods, width in ((settings.keep_daily, _DAY), (settings.keep_monthly, _MONTH)):
            if periods:
                last_in = {self._time_of(version)[:width]: version for version in versions}
                kept.update(last_in[period] for period in sorted(last_in)[-periods:])
        for version in set(versions) - kept:
            # Renamed first, so that no reader finds half a version.
            shutil.rmtree(self.folder(version).rename(self.root / _RETIRED))
            self._times.pop(version, None)

    @property
    def _is_rolled_back(self) -> bool:
        return self.control.hold is not None and self.control.hold.is_rollback

    def _release_newest(self) -> None:
        newest = self.open_newest()
        if newest is not None and newest.version != self.latest:
            point_link(self.root / layout.LATEST, layout.folder_name(newest.version))

    def _time_of(self, version: int) -> str:
        if version not in self._times:
            with suppress(OSError, SnapshotError):
                self._times[version] = layout.read_manifest(self.folder(version))["time"]
        return self._times.get(version, "")

    def _save(self) -> None:
        with replacing(self.root / _CONTROL_FILE, public=True) as file:
            file.write(msgspec.json.encode(self.control))
