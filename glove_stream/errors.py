"""Errors that say what is wrong, where, and what to do."""

import errno
import importlib
from traceback import extract_tb
from types import ModuleType

_IF_FULL = "; nothing is lost, and work carries on once there is disk space"
_ADVICE: dict[int | None, str] = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), _IF_FULL),
    errno.EROFS: "; under systemd, name the folder in the unit's ReadWritePaths=",
}


class GloveStreamError(Exception):
    """A failure whose message is meant for the user."""


class SnapshotError(GloveStreamError):
    """A snapshot is missing, damaged or of a format that this release cannot read."""


class StoreError(GloveStreamError):
    """The store cannot be read or written. No input file is to blame."""


class SettingError(GloveStreamError, ValueError):
    """A setting is unknown or not allowed. The arguments are the config file and the reason."""

    def __str__(self) -> str:
        return "{}: {}".format(*self.args)


class RefusedError(GloveStreamError):
    """A command was turned down before it changed anything."""


class UnknownWordError(RefusedError):
    def __init__(self, word: str, problem: str) -> None:
        super().__init__(f"{word!r} {problem}")
        self.word = word


class NoVectorsError(GloveStreamError):
    """An update was counted, but there is too little text to train on."""


class UnreadableInputError(GloveStreamError):
    """An input file has to be set aside; the message is the reason."""


class DivergedError(GloveStreamError):
    """Training produced values that must not be published."""

    def __str__(self) -> str:
        return (
            f"training diverged ({self.args[0]}), so the model was dropped and nothing was "
            'published; lower training.learning_rate, or run "glove-stream retrain"'
        )


class StopRequested(BaseException):
    """Unwinds a cycle after SIGTERM or Ctrl-C. Not a failure, so not an Exception."""


def describe(error: BaseException) -> str:
    """Any failure as one line for the user."""
    if isinstance(error, GloveStreamError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory; lower training.memory_mb"
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror or error}{_ADVICE.get(error.errno, '')}"
    place = "".join(f" at {at.filename}:{at.lineno}" for at in extract_tb(error.__traceback__, -1))
    return f"unexpected {type(error).__name__}{place}: {str(error)[:200]}"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise GloveStreamError(
            f'this needs the "{extra}" extra ({error}); '
            f'run `pip install ".[{extra}]"` in the glove-stream source folder'
        ) from error
