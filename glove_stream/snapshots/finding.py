"""From the path that a user gives to the folder of one version."""

import os
from pathlib import Path

from glove_stream.snapshots import layout


def find_root(path: str | os.PathLike[str]) -> Path:
    """A site's folder stands for the snapshots folder that its config names."""
    root = Path(path)
    is_root = any(os.path.lexists(root / name) for name in (layout.LATEST, layout.MANIFEST))
    if is_root or not os.path.isfile(root / "config.toml"):
        return root
    from glove_stream.config import load_leniently  # it loads more than numpy

    return load_leniently(root / "config.toml")[0].snapshots_dir


def find_folder(root: Path, version: int | None) -> Path:
    """Follow `latest` just once, so that all files come from one version."""
    resolved = Path(os.path.realpath(root))
    if os.path.exists(resolved / layout.MANIFEST):
        return resolved
    name = layout.LATEST if version is None else layout.folder_name(version)
    return Path(os.path.realpath(root / name))


def why_missing(root: Path, folder: Path, version: int | None, error: OSError) -> str:
    if folder.is_dir():
        return f"{folder} is damaged: {error.filename} is missing"
    if version is None:
        return f'there is no snapshot in {root} yet; "glove-stream run" publishes one from text'
    kept = ", ".join(map(str, layout.list_versions(root)[-20:])) or "none"
    return f"there is no version {version} in {root}; the versions kept are: {kept}"
