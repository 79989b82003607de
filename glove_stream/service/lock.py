"""The state lock, which only one writer holds, and the sign that a daemon is running."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from glove_stream.config import Config
from glove_stream.errors import GloveStreamError

_WRITER_LOCK = "writer.lock"
_RUNNING_SIGN = "running.lock"


class StateBusyError(GloveStreamError):
    """Another process holds the state lock."""


@contextmanager
def state_lock(config: Config) -> Iterator[None]:
    """The kernel drops these locks when the process dies, however it dies."""
    for folder in (config.state_dir, config.snapshots_dir):
        make_public_folder(folder)
    with ExitStack() as stack:
        lock = config.state_dir / _WRITER_LOCK
        if (lock.exists() or _is_ours(config.state_dir)) and not _hold(stack, lock):
            raise StateBusyError(
                f"another glove-stream is already running on {config.state_dir}; stop it first"
            )
        if not _is_ours(config.state_dir):
            raise GloveStreamError(
                f"{config.state_dir} belongs to another account, which could not change files "
                "that root makes; run this as that account, with sudo -u"
            )
        if not _hold(stack, config.snapshots_dir / f".{_WRITER_LOCK}"):
            raise GloveStreamError(
                f"a glove-stream with another state folder is publishing to {config.snapshots_dir}"
            )
        yield


@contextmanager
def running_sign(config: Config) -> Iterator[None]:
    """A lock apart from the writer's, so that anyone can test it without getting in the way."""
    with open(config.state_dir / _RUNNING_SIGN, "ab") as sign:
        os.fchmod(sign.fileno(), 0o644)
        for _ in range(100):  # someone may be testing it this instant
            try:
                fcntl.flock(sign, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                time.sleep(0.01)
        yield


def is_running(config: Config) -> bool:
    try:
        with open(config.state_dir / _RUNNING_SIGN, "rb") as sign:
            fcntl.flock(sign, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def _hold(stack: ExitStack, lock: Path) -> bool:
    descriptor = os.open(lock, os.O_RDWR | os.O_CREAT, 0o600)
    stack.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _is_ours(folder: Path) -> bool:
    return os.geteuid() != 0 or folder.stat().st_uid == 0


def make_public_folder(folder: Path) -> None:
    """Other accounts read the snapshots and the status, whatever our umask is."""
    if not folder.is_dir():
        make_public_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)
