"""The names in a snapshots folder, and its manifests. `docs/formats.md` describes them."""

import json
import os
import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from glove_stream.errors import SnapshotError
from glove_stream.machine.arrays import Array

SNAPSHOT_FORMAT = 3
LATEST = "latest"
MANIFEST = "manifest.json"
WORDS = "words.txt"
ABSENT = "absent"
DOCUMENTS = "documents"
DETACHED = "documents-detached"
"""A version with this file has had its documents taken out, and is sound without them."""
TEXT = "text"
"""The name under which the bytes of the words' file are listed among the arrays."""
FOLDER_NAME = r"v[0-9]{8,}"
ARRAYS = (TEXT, "vectors", "norms", "counts", "word_offsets", "word_index", "unwhitening")
MODEL_PARTS = ("context_vectors", "biases", "spelling_shifts", "spelling_scales")
TEXT_ARRAYS = ("text_vectors", "subword_vectors", "subword_buckets")
LABEL_ARRAYS = ("label_features", "label_weights")
OPTIONAL_ARRAYS = ("sketches", *TEXT_ARRAYS, *LABEL_ARRAYS, ABSENT, *MODEL_PARTS)
"""A snapshot has those that its manifest gives a checksum for."""

Manifest = dict[str, Any]


def folder_name(version: int) -> str:
    return f"v{version:08d}"


def file_name(array: str) -> str:
    return WORDS if array == TEXT else f"{array}.npy"


def list_versions(root: Path) -> list[int]:
    names = os.listdir(root) if root.is_dir() else []
    return sorted(int(name[1:]) for name in names if re.fullmatch(FOLDER_NAME, name))


def latest_version(root: Path) -> int | None:
    with suppress(OSError, ValueError):
        return int((root / LATEST).readlink().name[1:])
    return None


def read_manifest(folder: Path) -> Manifest:
    try:
        manifest: Manifest = json.loads((folder / MANIFEST).read_bytes())
        found = manifest["format"]
    except (ValueError, KeyError, TypeError) as error:
        raise SnapshotError(f"{folder / MANIFEST} is damaged: {error}") from error
    if found not in range(1, SNAPSHOT_FORMAT + 1):
        raise SnapshotError(
            f"{folder} has format {found}, and this release reads formats up to {SNAPSHOT_FORMAT}; "
            "upgrade glove-stream"
        )
    return manifest


def index_keys(spellings: Iterable[bytes]) -> Array:
    """An entry of the word index is this key with the row in its low 32 bits."""
    return np.fromiter(map(zlib.crc32, spellings), np.uint64) << np.uint64(32)


def find_root(path: str | os.PathLike[str]) -> Path:
    """A site's folder stands for the snapshots folder that its config names."""
    root = Path(path)
    is_root = any(os.path.lexists(root / name) for name in (LATEST, MANIFEST))
    if is_root or not os.path.isfile(root / "config.toml"):
        return root
    from glove_stream.config import load_leniently  # it loads more than numpy

    return load_leniently(root / "config.toml")[0].snapshots_dir


def find_folder(root: Path, version: int | None) -> Path:
    """Follow `latest` just once, so that all files come from one version."""
    resolved = Path(os.path.realpath(root))
    if os.path.exists(resolved / MANIFEST):
        return resolved
    name = LATEST if version is None else folder_name(version)
    return Path(os.path.realpath(root / name))


def why_missing(root: Path, folder: Path, version: int | None, error: OSError) -> str:
    if folder.is_dir():
        return f"{folder} is damaged: {error.filename} is missing"
    if version is None:
        return f'there is no snapshot in {root} yet; "glove-stream run" publishes one from text'
    kept = ", ".join(map(str, list_versions(root)[-20:])) or "none"
    return f"there is no version {version} in {root}; the versions kept are: {kept}"
