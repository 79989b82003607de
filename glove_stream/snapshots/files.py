"""Writing a snapshot's files."""

import hashlib
import io
import json
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from glove_stream.errors import DivergedError
from glove_stream.machine.arrays import Array, Floats, Longs
from glove_stream.machine.durable import shared_mode
from glove_stream.machine.workers import Workers
from glove_stream.snapshots import layout
from glove_stream.snapshots.grams import sketch
from glove_stream.snapshots.layout import Manifest


class Contents(NamedTuple):
    words: list[str]
    counts: Longs
    vectors: Floats
    unwhitening: Floats
    absent: Longs = np.empty((0, 2), np.int64)
    """The row and the key of each word that keeps its row but has no vector for now."""
    model_parts: Mapping[str, Array] = MappingProxyType({})
    """The arrays that lead back from `vectors` to the model, by name."""
    text_vectors: Floats | None = None
    text_space: str | None = None


def write_snapshot(folder: Path, contents: Contents, manifest: Manifest, workers: Workers) -> None:
    """Fill an empty folder. The manifest gains each file's SHA-256."""
    norms = np.sqrt(np.einsum("ij,ij->i", contents.vectors, contents.vectors))
    if not np.isfinite(norms).all():
        raise DivergedError("a vector is not finite")
    text = "\n".join([*contents.words, ""]).encode()
    word_arrays = workers.start(partial(_word_arrays, contents.words), text)
    arrays = {
        "vectors": contents.vectors,
        **contents.model_parts,
        "norms": norms,
        "counts": contents.counts,
        "unwhitening": contents.unwhitening,
        layout.ABSENT: contents.absent,
    }
    if contents.text_vectors is not None:
        arrays = {"text_vectors": contents.text_vectors, **arrays}
    checksums = _write_arrays(folder, arrays, workers) | _write_arrays(
        folder, word_arrays(), workers
    )
    checksums[layout.WORDS] = _write(folder / layout.WORDS, [text])
    described = json.dumps(manifest | {"checksums": dict(sorted(checksums.items()))}, indent=2)
    _write(folder / layout.MANIFEST, [described.encode(), b"\n"])


def _write_arrays(folder: Path, arrays: dict[str, Array], workers: Workers) -> dict[str, str]:
    files = {f"{name}.npy": _npy_parts(array) for name, array in arrays.items()}
    digests = workers.map(lambda name: _write(folder / name, files[name]), files)
    return dict(zip(files, digests, strict=True))


def _word_arrays(words: list[str], text: bytes) -> dict[str, Array]:
    offsets = np.append(0, np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1)
    rows = np.flatnonzero(np.diff(offsets) > 1)
    index = np.sort(layout.index_keys(text.split(b"\n"))[rows] | rows.astype(np.uint64))
    return {"word_offsets": offsets, "word_index": index, "sketches": sketch(words)}


def _write(path: Path, parts: list[Any]) -> str:
    """Returns the SHA-256."""
    digest = hashlib.sha256()
    with open(path, "wb") as file:
        os.fchmod(file.fileno(), shared_mode(path.parent))
        for part in parts:
            file.write(part)
            digest.update(part)
        file.flush()
        os.fsync(file.fileno())
    return digest.hexdigest()


def _npy_parts(array: Array) -> list[Any]:
    array, header = np.ascontiguousarray(array), io.BytesIO()
    np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(array))
    return [header.getvalue(), array.reshape(-1).view(np.uint8)]
