"""Errors that say what is wrong, where, and what to do."""

import importlib
from types import ModuleType


class GloveStreamError(Exception):
    """A failure whose message is meant for the user."""


class SnapshotError(GloveStreamError):
    """A snapshot is missing, damaged or of a format that this release cannot read."""


class UnreadableInputError(GloveStreamError):
    """An input file has to be set aside; the message is the reason."""


class DivergedError(GloveStreamError):
    """Training produced values that must not be published."""


class StopRequested(BaseException):
    """Unwinds a cycle after SIGTERM or Ctrl-C. Not a failure, so not an Exception."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise GloveStreamError(
            f'this needs the "{extra}" extra ({error}); '
            f'run `pip install ".[{extra}]"` in the glove-stream source folder'
        ) from error
