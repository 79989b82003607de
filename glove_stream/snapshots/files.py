"""Writing a snapshot's files."""

import hashlib
import io
import json
import operator
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from glove_stream.errors import DivergedError
from glove_stream.machine.arrays import Array, Floats, Longs
from glove_stream.machine.durable import Write
from glove_stream.machine.workers import Workers
from glove_stream.snapshots import layout
from glove_stream.snapshots.layout import Manifest

FOLDER_MODE = 0o755
FILE_MODE = 0o644
_BYTES_AT_ONCE = 1 << 23


class Contents(NamedTuple):
    words: list[str]
    counts: Longs
    vectors: Floats
    unwhitening: Floats
    absent: Longs = np.empty((0, 2), np.int64)
    """The row and the key of each word that keeps its row but has no vector for now."""
    derived: Mapping[str, Array] = MappingProxyType({})
    """The arrays of `WordHashes` and of the spelling, by name."""


class SnapshotFiles:
    """Fills a folder. Several threads may add to it at once. No array may change until `finish`."""

    def __init__(self, folder: Path, write: Write, workers: Workers) -> None:
        self._folder, self._write, self._workers = folder, write, workers
        self._checksums: dict[str, Callable[[], str]] = {}

    def add_arrays(self, arrays: Mapping[str, Array]) -> None:
        for name, array in arrays.items():
            self._add(f"{name}.npy", _npy_parts(array))

    def add_contents(self, contents: Contents) -> None:
        arrays = {
            **contents.derived,
            "unwhitening": contents.unwhitening,
            layout.ABSENT: contents.absent,
            "counts": contents.counts,
        }
        jobs = [
            partial(self.add_arrays, {"vectors": contents.vectors}),
            partial(self.add_arrays, arrays),
            partial(self._add_words, contents.words),
            partial(self._add_norms, contents.vectors),
        ]
        self._workers.map(operator.call, jobs)

    def finish(self, manifest: Manifest) -> None:
        """Write the manifest, with each file's SHA-256."""
        checksums = {name: result() for name, result in sorted(self._checksums.items())}
        text = json.dumps(manifest | {"checksums": checksums}, indent=2)
        self._write_file(layout.MANIFEST, [text.encode(), b"\n"])

    def _add_norms(self, vectors: Floats) -> None:
        norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        if not np.isfinite(norms).all():
            raise DivergedError("a vector is not finite")
        self.add_arrays({"norms": norms})

    def _add_words(self, words: list[str]) -> None:
        text = "\n".join(words).encode() + b"\n"
        offsets = np.append(0, np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1)
        self._add(layout.WORDS, [text])
        self.add_arrays({"word_offsets": offsets})

    def _add(self, name: str, parts: list[Any]) -> None:
        self._checksums[name] = self._workers.start(_sha256, parts)  # it fills the threads' gaps
        self._write_file(name, parts)

    def _write_file(self, name: str, parts: list[Any]) -> None:
        with open(self._folder / name, "wb") as file:
            os.fchmod(file.fileno(), FILE_MODE)  # consumers run under other accounts
            self._write(file, parts)


def _sha256(parts: list[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()


def _npy_parts(array: Array) -> list[Any]:
    array = np.ascontiguousarray(array)
    header, data = io.BytesIO(), array.reshape(-1).view(np.uint8)
    np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(array))
    return [header.getvalue(), *np.split(data, range(_BYTES_AT_ONCE, len(data), _BYTES_AT_ONCE))]
