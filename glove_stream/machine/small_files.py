"""Reading a whole text file that the user has named."""

from pathlib import Path

from glove_stream.errors import GloveStreamError


def read_small_text(path: Path, kind: str, max_mib: int) -> str:
    """`kind` names the file in messages, as in "a config file"."""
    try:
        if path.stat().st_size > max_mib << 20:
            raise GloveStreamError(f"{path}: {kind} may be {max_mib} MiB at most")
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise GloveStreamError(f"{path} cannot be read: {error.strerror}") from error
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:  # as in UTF-16 with no byte order mark
        raise GloveStreamError(f"{path} is not UTF-8 text; save it as UTF-8")
    return text
