"""Writing a snapshot's files."""

import hashlib
import io
import json
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from glove_stream.errors import DivergedError
from glove_stream.machine.arrays import Array, Floats, Longs
from glove_stream.machine.cloning import write_sharing
from glove_stream.machine.durable import shared_mode
from glove_stream.machine.workers import Workers
from glove_stream.snapshots import layout
from glove_stream.snapshots.grams import sketch
from glove_stream.snapshots.layout import Manifest
from glove_stream.snapshots.loading import spot_checksum
from glove_stream.snapshots.reader import Snapshot, arrays_of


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


def write_snapshot(
    folder: Path,
    contents: Contents,
    manifest: Manifest,
    workers: Workers,
    last: Snapshot | None = None,
) -> None:
    """Fill an empty folder. It shares what it can with the `last` version."""
    norms = np.sqrt(np.einsum("ij,ij->i", contents.vectors, contents.vectors))
    if not np.isfinite(norms).all():
        raise DivergedError("a vector is not finite")
    arrays = {
        "vectors": contents.vectors,
        **({} if contents.text_vectors is None else {"text_vectors": contents.text_vectors}),
        **contents.model_parts,
        "norms": norms,
        "counts": contents.counts,
        "unwhitening": contents.unwhitening,
        layout.ABSENT: contents.absent,
        **_word_arrays(contents.words, arrays_of(last) if last else {}),
    }
    write_arrays(folder, arrays, manifest, workers, last.path if last else None)


def write_arrays(
    folder: Path, arrays: dict[str, Array], manifest: Manifest, workers: Workers, like: Path | None
) -> None:
    """The manifest gains each file's checksums."""
    files = {layout.file_name(name): array for name, array in arrays.items()}
    digests = workers.map(partial(_write_array, folder, like), files.items())
    checksums = dict(sorted(zip(files, digests, strict=True)))
    spots = {name: spot_checksum(folder / name) for name in checksums}
    described = json.dumps(manifest | {"checksums": checksums, "spot_checksums": spots}, indent=2)
    _write(folder / layout.MANIFEST, described.encode() + b"\n", np.empty(0, np.uint8), None)


def _word_arrays(words: list[str], last: dict[str, Array]) -> dict[str, Array]:
    """Mostly the last version's words are the first of these, and need no hashing again."""
    text = "\n".join([*words, ""]).encode()
    offsets = np.append(0, np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1)
    is_longer = "sketches" in last and text.startswith(last[layout.TEXT].data)
    known = len(last["vectors"]) if is_longer else 0
    rows = np.flatnonzero(np.diff(offsets[known:]) > 1)
    index = layout.index_keys(text[offsets[known] :].split(b"\n"))[rows]
    index |= (known + rows).astype(np.uint64)
    sketches = sketch(words[known:])
    if known:
        index, sketches = (
            np.append(last["word_index"], index),
            np.hstack((last["sketches"], sketches)),
        )
    return {
        layout.TEXT: np.frombuffer(text, np.uint8),
        "word_offsets": offsets,
        "word_index": np.sort(index),
        "sketches": sketches,
    }


def _write_array(folder: Path, like: Path | None, named: tuple[str, Array]) -> str:
    """Returns the SHA-256."""
    name, array, header = named[0], np.ascontiguousarray(named[1]), io.BytesIO()
    if name != layout.WORDS:
        np.lib.format.write_array_header_1_0(
            header, np.lib.format.header_data_from_array_1_0(array)
        )
    body = array.reshape(-1).view(np.uint8)
    _write(folder / name, header.getvalue(), body, like and like / name)
    digest = hashlib.sha256(header.getvalue())
    digest.update(body.data)
    return digest.hexdigest()


def _write(path: Path, head: bytes, body: Array, like: Path | None) -> None:
    with open(path, "wb") as file:
        os.fchmod(file.fileno(), shared_mode(path.parent))
        write_sharing(file, head, body, like)
        file.flush()
        os.fsync(file.fileno())
