"""From a version's folder to its arrays, refusing what a copy or a disk has damaged."""

import hashlib
import io
import os
import zlib
from pathlib import Path

import numpy as np

from glove_stream.errors import SnapshotError
from glove_stream.machine.arrays import Array
from glove_stream.machine.durable import sha256_of
from glove_stream.snapshots import layout
from glove_stream.snapshots.layout import Manifest

_SPOTS, _SPOT_BYTES = 32, 4096
_FIELDS = {
    **dict.fromkeys(("time", "revision"), str),
    **dict.fromkeys(("settings", "totals", "training", "scores", "checksums"), dict),
    "movement": dict | None,
}


def load_arrays(folder: Path, manifest: Manifest) -> dict[str, Array]:
    listed = manifest.get("checksums", ())
    optional = (name for name in layout.OPTIONAL_ARRAYS if layout.file_name(name) in listed)
    paths = {name: folder / layout.file_name(name) for name in (*layout.ARRAYS, *optional)}
    if folder.name == layout.LATEST:
        return {name: _read_checked(path, manifest) for name, path in paths.items()}
    for name, expected in manifest.get("spot_checksums", {}).items():
        if spot_checksum(folder / name) != expected:
            raise ValueError(f"{name} fails its checksum; was it copied whole?")
    arrays = {
        name: _mapped_bytes(path) if name == layout.TEXT else np.load(path, "r")
        for name, path in paths.items()
    }
    if "spot_checksums" not in manifest:
        _check_some_rows(arrays)
    return arrays


def check_everything(folder: Path, manifest: Manifest) -> None:
    for field, kind in _FIELDS.items():
        if not isinstance(manifest.get(field, ()), kind):
            raise SnapshotError(f'{folder} is damaged: its manifest has no sound "{field}"')
    for name, expected in manifest["checksums"].items():
        if sha256_of(folder / name) != expected:
            (folder / name).stat()  # retention may have just removed it
            raise SnapshotError(f"{folder} is damaged: {name} fails its checksum")


def spot_checksum(path: Path) -> int:
    """A quick checksum of a file's size and of evenly spaced blocks, from first to last."""
    with open(path, "rb", buffering=0) as file:
        checksum = size = os.fstat(file.fileno()).st_size
        span = max(0, size - _SPOT_BYTES)
        spots = min(_SPOTS - 1, span // _SPOT_BYTES + 1)
        for start in (span * spot // spots for spot in range(spots + 1)):
            checksum = zlib.crc32(os.pread(file.fileno(), _SPOT_BYTES, start), checksum)
    return checksum


def _mapped_bytes(path: Path) -> Array:
    """An empty file cannot be mapped. A version of very little text has no words."""
    return np.memmap(path, np.uint8, "r") if path.stat().st_size else np.empty(0, np.uint8)


def _read_checked(path: Path, manifest: Manifest) -> Array:
    """Read a file into memory and check it. A `latest` that is a real folder gets overwritten."""
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != manifest["checksums"][path.name]:
        raise ValueError(f"{path.name} fails its checksum; is it still being copied?")
    return (
        np.frombuffer(content, np.uint8)
        if path.name == layout.WORDS
        else np.load(io.BytesIO(content))
    )


def _check_some_rows(arrays: dict[str, Array]) -> None:
    """Spot-check a snapshot of 0.2 or earlier: some vectors must have their noted length."""
    offsets, index = arrays["word_offsets"], arrays["word_index"]
    rows = np.linspace(0, len(offsets) - 2, _SPOTS).astype(np.int64)
    lengths = np.linalg.norm(arrays["vectors"][rows], axis=1)
    is_named = offsets[rows + 1] - offsets[rows] > 1
    is_ended = arrays[layout.TEXT][-1] == ord("\n") and not (len(index) > 1 and index[-1] == 0)
    if not (
        is_ended and np.allclose(lengths, arrays["norms"][rows], 1e-3) and lengths[is_named].all()
    ):
        raise ValueError("its files do not agree; were they copied whole?")
