"""The state lock, which only one writer holds, and the sign that a daemon is running."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from glove_stream.config import Config
from glove_stream.errors import GloveStreamError
from glove_stream.machine.durable import PRIVATE, shared_mode

_WRITER_LOCK = "writer.lock"
_RUNNING_SIGN = "running.lock"


class StateBusyError(GloveStreamError):
    """Another process holds the state lock."""

    def __str__(self) -> str:
        return f"another glove-stream is already running on {self.args[0]}; stop it first"


class Locks:
    """File locks. The kernel drops them when the process dies, however it dies."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._held: dict[Path, int] = {}
        self._shows_running = False

    def take(self) -> None:
        """Take the locks or, where their files or folders have been removed, take them again."""
        state_dir, snapshots_dir = self._config.state_dir, self._config.snapshots_dir
        for folder in (state_dir, snapshots_dir):
            folder.mkdir(parents=True, exist_ok=True)
        lock = state_dir / _WRITER_LOCK
        if (lock.exists() or _is_ours(state_dir)) and not self._hold(lock):
            raise StateBusyError(state_dir)
        if not _is_ours(state_dir):
            raise GloveStreamError(
                f"{state_dir} belongs to another account, which could not change files "
                "that root makes; run this as that account, with sudo -u"
            )
        if not self._hold(snapshots_dir / f".{_WRITER_LOCK}"):
            raise GloveStreamError(
                f"a glove-stream with another state folder is publishing to {snapshots_dir}"
            )
        if self._shows_running:
            self.show_running()

    def show_running(self) -> None:
        """Take a second lock, which anyone can test without getting in the writer's way."""
        self._shows_running = True
        for _ in range(100):  # someone may be testing it this instant
            if self._hold(
                self._config.state_dir / _RUNNING_SIGN, shared_mode(self._config.state_dir)
            ):
                break
            time.sleep(0.01)

    def close(self) -> None:
        while self._held:
            os.close(self._held.popitem()[1])

    def _hold(self, lock: Path, mode: int = PRIVATE) -> bool:
        if lock in self._held:
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(self._held[lock]), lock.stat()):
                    return True
            os.close(self._held.pop(lock))
        descriptor = os.open(lock, os.O_RDWR | os.O_CREAT, mode)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return False
        self._held[lock] = descriptor
        with suppress(PermissionError):  # then it is not ours, which `take` reports
            os.fchmod(descriptor, mode)
        return True


@contextmanager
def state_lock(config: Config) -> Iterator[Locks]:
    with closing(Locks(config)) as locks:
        locks.take()
        yield locks


def is_running(config: Config) -> bool:
    return is_locked(config.state_dir / _RUNNING_SIGN)


def refuse_if_running(config: Config) -> None:
    if is_running(config):
        raise StateBusyError(config.state_dir)


def is_locked(path: Path) -> bool:
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def _is_ours(folder: Path) -> bool:
    return os.geteuid() != 0 or folder.stat().st_uid == 0
