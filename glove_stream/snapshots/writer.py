"""Writing a snapshot's files."""

import hashlib
import io
import json
import os
from collections.abc import Callable, Container, Iterable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from glove_stream.errors import DivergedError
from glove_stream.machine.arrays import Array, Floats, Longs
from glove_stream.machine.durable import sync_path
from glove_stream.snapshots import layout
from glove_stream.snapshots.layout import Manifest

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

FOLDER_MODE = 0o755
FILE_MODE = 0o644


class Contents(NamedTuple):
    words: list[str]
    counts: Longs
    vectors: Floats
    context_vectors: Floats
    biases: Floats
    unwhitening: Floats
    absent: Longs = np.empty((0, 2), np.int64)
    """The row and the key of each word that keeps its row but has no vector for now."""
    optional: Mapping[str, Array] = MappingProxyType({})
    """Some of `layout.OPTIONAL_ARRAYS`."""


def write_files(
    folder: Path, contents: Contents, mapper: Mapper = map, left_out: Container[str] = ()
) -> dict[str, str]:
    """Write everything but the manifest, and return each file's SHA-256."""
    norms = np.sqrt(np.einsum("ij,ij->i", contents.vectors, contents.vectors))
    if not np.isfinite(norms).all():
        raise DivergedError("a vector is not finite")
    spellings = list(map(str.encode, contents.words))
    lengths = np.fromiter(map(len, spellings), np.int64)
    index = layout.index_keys(spellings) | np.arange(len(spellings), dtype=np.uint64)
    arrays = {
        "vectors": contents.vectors,
        "context_vectors": contents.context_vectors,
        "biases": contents.biases,
        "unwhitening": contents.unwhitening,
        layout.ABSENT: contents.absent,
        "norms": norms,
        "counts": contents.counts,
        "word_offsets": np.concatenate(([0], np.cumsum(lengths + 1))),
        "word_index": np.sort(index[lengths > 0]),
        **contents.optional,
    }
    files = {
        f"{name}.npy": _npy_parts(array) for name, array in arrays.items() if name not in left_out
    }
    files[layout.WORDS] = [b"\n".join(spellings), b"\n"]
    checksums = list(mapper(lambda name: _write(folder / name, files[name]), files))
    list(mapper(lambda name: sync_path(folder / name), files))
    return dict(zip(files, checksums, strict=True))


def write_manifest(folder: Path, manifest: Manifest) -> None:
    _write(folder / layout.MANIFEST, [json.dumps(manifest, indent=2).encode(), b"\n"])
    sync_path(folder / layout.MANIFEST)


def _npy_parts(array: Array) -> list[Any]:
    array = np.ascontiguousarray(array)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(array))
    return [header.getvalue(), array.reshape(-1).view(np.uint8)]


def _write(path: Path, parts: list[Any]) -> str:
    digest = hashlib.sha256()
    with open(path, "wb") as file:
        os.fchmod(file.fileno(), FILE_MODE)  # consumers run under other accounts
        file.writelines(parts)
        file.flush()
        # On Linux this starts the write-back, which then overlaps with the hashing.
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    for part in parts:
        digest.update(part)
    return digest.hexdigest()
