"""Writing a snapshot's files: as a new version, or as a saved copy."""

import hashlib
import io
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from zlib_ng.zlib_ng import crc32

from glove_stream.errors import DivergedError, SnapshotError
from glove_stream.machine.arrays import Array, Floats, Ids, Longs
from glove_stream.machine.cloning import write_sharing
from glove_stream.machine.durable import replacing_folder, shared_mode
from glove_stream.machine.workers import Mapper, Workers
from glove_stream.snapshots import layout
from glove_stream.snapshots.encoding.subwords import SubwordTable
from glove_stream.snapshots.grams import sketch
from glove_stream.snapshots.layout import Manifest
from glove_stream.snapshots.loading import check_everything, spot_checksum
from glove_stream.snapshots.mapped import MappedSnapshot, arrays_of, live_documents
from glove_stream.snapshots.search.files import DocumentsWriter, detach


class TextVectors(NamedTuple):
    words: Floats
    """A row for each word, with its subwords' share added in."""
    subwords: SubwordTable
    space: str
    drift: float = 0.0
    """How far texts' vectors have moved since `space` began, as a mean of 1 - cosine."""
    pairs: dict[str, Any] | None = None
    """What the manifest says of the pairs that it has learned from."""


class LabelModel(NamedTuple):
    features: Ids
    weights: Floats
    described: dict[str, Any]
    """For the manifest: the labels' names, and how well they are told apart."""


class Contents(NamedTuple):
    words: list[str]
    counts: Longs
    vectors: Floats
    unwhitening: Floats
    absent: Longs = np.empty((0, 2), np.int64)
    """The row and the key of each word that keeps its row but has no vector for now."""
    model_parts: Mapping[str, Array] = MappingProxyType({})
    """The arrays that lead back from `vectors` to the model, by name."""
    text: TextVectors | None = None
    labels: LabelModel | None = None


def write_snapshot(
    folder: Path,
    contents: Contents,
    manifest: Manifest,
    workers: Workers,
    last: MappedSnapshot | None = None,
) -> None:
    """Fill an empty folder. It shares what it can with the `last` version."""
    norms = np.sqrt(np.einsum("ij,ij->i", contents.vectors, contents.vectors))
    if not np.isfinite(norms).all():
        raise DivergedError("a vector is not finite")
    text_arrays: dict[str, Array] = {}
    if text := contents.text:
        text_arrays = dict(zip(layout.TEXT_ARRAYS, (text.words, *text.subwords), strict=True))
    arrays = {
        "vectors": contents.vectors,
        **text_arrays,
        **dict(zip(layout.LABEL_ARRAYS, contents.labels or (), strict=False)),
        **contents.model_parts,
        "norms": norms,
        "counts": contents.counts,
        "unwhitening": contents.unwhitening,
        layout.ABSENT: contents.absent,
        **_word_arrays(contents.words, arrays_of(last) if last else {}),
    }
    _write_arrays(folder, arrays, manifest, workers.map, last.path if last else None)


def save(snapshot: MappedSnapshot, path: Path) -> None:
    folder = Path(os.path.realpath(path))
    if folder.exists() and not _may_replace(folder):
        raise SnapshotError(
            f"{path} exists, and is neither empty nor an earlier save; name another"
        )
    folder.parent.mkdir(parents=True, exist_ok=True)
    with replacing_folder(folder) as draft:
        manifest = _with_documents_saved(snapshot, draft)
        checksums = _write_arrays(draft, arrays_of(snapshot), manifest, map, snapshot.path)
        for name, checksum in checksums.items():
            if checksum != snapshot.manifest["checksums"].get(name, checksum):
                place = snapshot.path or "the snapshot"
                raise SnapshotError(f"{place} is damaged: {name} fails its checksum")


def check_arrays(snapshot: MappedSnapshot, mapper: Mapper) -> None:
    """Check every byte, several times faster than by the files' SHA-256."""
    assert snapshot.path
    if (expected := snapshot.manifest.get("array_checksums")) is None:
        check_everything(snapshot.path, snapshot.manifest)
        return
    arrays = {layout.file_name(name): array for name, array in arrays_of(snapshot).items()}
    for name, found in zip(arrays, mapper(_crc32, arrays.values()), strict=True):
        if found != expected.get(name):
            raise SnapshotError(f"{snapshot.path} is damaged: {name} fails its checksum")


def _with_documents_saved(snapshot: MappedSnapshot, draft: Path) -> Manifest:
    """Write its live documents, or note their absence. Returns the manifest for the copy."""
    if not (described := snapshot.manifest.get("documents")):
        return snapshot.manifest
    if isinstance(documents := live_documents(snapshot), str):
        detach(draft)
        return snapshot.manifest
    writer = DocumentsWriter(draft)
    for segment in documents.segments:
        writer.add(segment)
    return snapshot.manifest | {"documents": described | writer.finish(documents.origin)}


def _may_replace(folder: Path) -> bool:
    """Whether a folder may be replaced: never a published version, or one with a user's files."""
    if not folder.is_dir() or folder == Path.cwd() or re.fullmatch(layout.FOLDER_NAME, folder.name):
        return False
    ours = {layout.MANIFEST, layout.DOCUMENTS, layout.DETACHED}
    with suppress(OSError, KeyError, SnapshotError):
        ours.update(layout.read_manifest(folder)["checksums"])
    names = set(os.listdir(folder))
    return not names or (names <= ours and len(ours) > 3)


def _write_arrays(
    folder: Path, arrays: dict[str, Array], manifest: Manifest, mapper: Mapper, like: Path | None
) -> dict[str, str]:
    """Write the arrays, and the manifest with their checksums. Returns each file's SHA-256."""
    files = dict(sorted((layout.file_name(name), array) for name, array in arrays.items()))
    sums = dict(zip(files, mapper(partial(_write_array, folder, like), files.items()), strict=True))
    checksums = {name: digest for name, (digest, _) in sums.items()}
    manifest = manifest | {
        "checksums": checksums,
        "spot_checksums": {name: spot_checksum(folder / name) for name in files},
        "array_checksums": {name: crc for name, (_, crc) in sums.items()},
    }
    described = json.dumps(manifest, indent=2).encode() + b"\n"
    _write(folder / layout.MANIFEST, described, np.empty(0, np.uint8), None)
    return checksums


def _crc32(array: Array) -> int:
    return crc32(array.reshape(-1).view(np.uint8).data)


def _word_arrays(words: list[str], last: dict[str, Array]) -> dict[str, Array]:
    """The words' arrays. The last version's words mostly come first, and are not hashed again."""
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


def _write_array(folder: Path, like: Path | None, named: tuple[str, Array]) -> tuple[str, int]:
    """Returns the file's SHA-256 and the array's CRC-32."""
    name, array, header = named[0], np.ascontiguousarray(named[1]), io.BytesIO()
    if name != layout.WORDS:
        np.lib.format.write_array_header_1_0(
            header, np.lib.format.header_data_from_array_1_0(array)
        )
    body = array.reshape(-1).view(np.uint8)
    _write(folder / name, header.getvalue(), body, like and like / name)
    digest = hashlib.sha256(header.getvalue())
    digest.update(body.data)
    return digest.hexdigest(), _crc32(body)


def _write(path: Path, head: bytes, body: Array, like: Path | None) -> None:
    with open(path, "wb") as file:
        os.fchmod(file.fileno(), shared_mode(path.parent))
        write_sharing(file, head, body, like)
        file.flush()
        os.fsync(file.fileno())
