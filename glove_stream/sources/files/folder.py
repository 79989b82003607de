"""Which files in the input folder count, and how to tell that one has changed."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from glove_stream.text.cursor import Signature, signature_of

# Hidden files (rsync's temporaries among them), editors' leftovers, unfinished downloads, and
# what lies beside the parts of a dataset.
_TEMPORARY = re.compile(
    r"\..*|~\$.*|.*~|#.*#|4913|lost\+found|_temporary|thumbs\.db|desktop\.ini|.*___jb_(tmp|old)___"
    r"|_(common_|spark_)?metadata|_delta_log|_success|_(started|committed)_\d+"
    r"|.*\.(tmp|temp|swp|swx|part|partial|filepart|crdownload|_copying_)",
    re.IGNORECASE | re.DOTALL,
)


class FolderScan(NamedTuple):
    files: set[str]
    """Their paths within the input folder."""
    unreadable_folders: dict[str, str]
    mount_points: set[str]
    ignored: list[str]
    """The files and folders that `input.ignore` leaves out."""


def is_temporary(name: str) -> bool:
    return any(map(_TEMPORARY.fullmatch, name.split("/")))


def look_at(root: Path | str, name: str) -> Signature | None:
    """A file's status. A link gives its target's; a broken link its own, so that it is reported."""
    for follow in (True, False):
        try:
            return signature_of(os.stat(f"{root}/{name}", follow_symlinks=follow))
        except OSError:
            continue
    return None


def list_files(root: Path, ignores: Callable[[str], bool]) -> FolderScan:
    scan = FolderScan(set(), {}, set(), [])
    folders: list[tuple[str, int | None]] = [("", None)]
    while folders:
        folder, parents_device = folders.pop()
        path = str(root / folder)
        try:
            # A folder may show its names, and yet bar the way to them.
            if (device := os.stat(f"{path}/.").st_dev) != parents_device and folder:
                scan.mount_points.add(folder)
            with os.scandir(path) as entries:
                for entry in entries:
                    is_folder = entry.is_dir(follow_symlinks=False)
                    name = f"{folder}{entry.name}/" if is_folder else folder + entry.name
                    if _TEMPORARY.fullmatch(entry.name):
                        continue
                    if ignores(name):
                        scan.ignored.append(name)
                    elif is_folder:
                        folders.append((name, device))
                    else:
                        scan.files.add(name)
        except OSError as error:
            if not (folder and isinstance(error, FileNotFoundError)):
                reason = f"the folder cannot be read: {error.strerror}"
                scan.unreadable_folders[folder or "."] = reason
    return scan


def name_within(root: Path, given: str) -> str:
    """A path as the user typed it, as a name within the input folder."""
    typed = Path(os.path.abspath(given))
    for path in (typed, typed.parent.resolve() / typed.name):
        for folder in (root, root.resolve()):
            if path.is_relative_to(folder):
                return str(path.relative_to(folder))
    return os.path.normpath(given)
