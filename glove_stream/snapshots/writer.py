"""Writing a snapshot's files."""

import hashlib
import io
import json
import operator
import os
from collections.abc import Container, Mapping
from functools import partial, reduce
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from glove_stream.errors import DivergedError
from glove_stream.machine.arrays import Array, Floats, Longs
from glove_stream.machine.durable import sync_path, write_behind
from glove_stream.machine.workers import Mapper
from glove_stream.snapshots import layout
from glove_stream.snapshots.layout import Manifest

FOLDER_MODE = 0o755
FILE_MODE = 0o644
_BYTES_AT_ONCE = 1 << 23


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
    arrays = {
        "vectors": contents.vectors,
        "context_vectors": contents.context_vectors,
        **contents.optional,
        "biases": contents.biases,
        "unwhitening": contents.unwhitening,
        layout.ABSENT: contents.absent,
        "counts": contents.counts,
    }
    # The large arrays go first, so that the disk is busy while the rest is worked out.
    writes = [
        *(partial(_write_arrays, folder, {n: a}) for n, a in arrays.items() if n not in left_out),
        partial(_write_words, folder, contents.words),
        partial(_write_norms, folder, contents.vectors),
    ]
    checksums: dict[str, str] = reduce(operator.or_, mapper(operator.call, writes))
    list(mapper(lambda name: sync_path(folder / name), checksums))
    return checksums


def write_manifest(folder: Path, manifest: Manifest) -> None:
    _write(folder / layout.MANIFEST, [json.dumps(manifest, indent=2).encode(), b"\n"])
    sync_path(folder / layout.MANIFEST)


def _write_norms(folder: Path, vectors: Floats) -> dict[str, str]:
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    if not np.isfinite(norms).all():
        raise DivergedError("a vector is not finite")
    return _write_arrays(folder, {"norms": norms})


def _write_words(folder: Path, words: list[str]) -> dict[str, str]:
    spellings = list(map(str.encode, words))
    lengths = np.fromiter(map(len, spellings), np.int64)
    index = layout.index_keys(spellings) | np.arange(len(spellings), dtype=np.uint64)
    offsets = np.concatenate(([0], np.cumsum(lengths + 1)))
    arrays = {"word_offsets": offsets, "word_index": np.sort(index[lengths > 0])}
    text = _write(folder / layout.WORDS, [b"\n".join(spellings), b"\n"])
    return _write_arrays(folder, arrays) | {layout.WORDS: text}


def _write_arrays(folder: Path, arrays: Mapping[str, Array]) -> dict[str, str]:
    return {f"{n}.npy": _write(folder / f"{n}.npy", _npy_parts(a)) for n, a in arrays.items()}


def _npy_parts(array: Array) -> list[Any]:
    array = np.ascontiguousarray(array)
    header, data = io.BytesIO(), array.reshape(-1).view(np.uint8)
    np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(array))
    return [header.getvalue(), *np.split(data, range(_BYTES_AT_ONCE, len(data), _BYTES_AT_ONCE))]


def _write(path: Path, parts: list[Any]) -> str:
    digest = hashlib.sha256()
    with open(path, "wb") as file:
        os.fchmod(file.fileno(), FILE_MODE)  # consumers run under other accounts
        for part in parts:
            write_behind(file, part)
        for part in parts:
            digest.update(part)
    return digest.hexdigest()
