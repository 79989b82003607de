"""Writing a snapshot's files: as a new version, or as a saved copy."""

import hashlib
import io
import json
import os
import re
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from zlib_ng.zlib_ng import crc32

from glove_stream.errors import DivergedError, SnapshotError
from glove_stream.machine.arrays import Array, Bytes, Floats, Ids, Longs
from glove_stream.machine.durable import replacing_folder, shared_mode, sync_path
from glove_stream.machine.sparing import link_if_equal, write_changes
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


class _Earlier(NamedTuple):
    """The files that can spare us some writing."""

    folder: Path | None = None
    manifest: Mapping[str, Any] = MappingProxyType({})
    """If given, a file that has not changed becomes a hard link to that in `folder`."""
    spare: Path | None = None


def write_snapshot(
    folder: Path,
    contents: Contents,
    manifest: Manifest,
    workers: Workers,
    last: MappedSnapshot | None = None,
    spare: Path | None = None,
    last_fields: Callable[[], Manifest] = dict,
) -> None:
    """Fill an empty folder. It shares what it can with the `last` version, which has been checked,
    and may take over the files in `spare`. `last_fields` is called when all else is written.
    """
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
    earlier = _Earlier(last.path, last.manifest, spare) if last else _Earlier()
    sums = _write_arrays(folder, arrays, workers.map, earlier)
    _write_manifest(folder, manifest | last_fields() | sums)


def save(snapshot: MappedSnapshot, path: Path) -> None:
    folder = Path(os.path.realpath(path))
    if folder.exists() and not _may_replace(folder):
        raise SnapshotError(
            f"{path} exists, and is neither empty nor an earlier save; name another"
        )
    folder.parent.mkdir(parents=True, exist_ok=True)
    with replacing_folder(folder) as draft:
        manifest = _with_documents_saved(snapshot, draft)
        sums = _write_arrays(draft, arrays_of(snapshot), map, _Earlier(snapshot.path))
        _write_manifest(draft, manifest | sums)
        for name, checksum in sums["checksums"].items():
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
    folder: Path, arrays: dict[str, Array], mapper: Mapper, earlier: _Earlier
) -> Manifest:
    """Returns the manifest's fields of checksums."""
    files = {layout.file_name(name): array for name, array in arrays.items()}
    largest_first = sorted(files, key=lambda name: -files[name].nbytes)
    with ThreadPoolExecutor(len(files)) as waiting:  # for the disk, while we hash
        syncs = list[Future[None]]()

        def write(name: str) -> tuple[str, int]:
            head, body = _as_bytes(name, files[name])
            digest = _write(folder / name, head, body, crc := _crc32(body), earlier)
            syncs.append(waiting.submit(sync_path, folder / name))
            return digest or _sha256(head, body), crc

        sums = dict(sorted(zip(largest_first, mapper(write, largest_first), strict=True)))
    for sync in syncs:
        sync.result()
    return {
        "checksums": {name: digest for name, (digest, _) in sums.items()},
        "spot_checksums": {name: spot_checksum(folder / name) for name in sums},
        "array_checksums": {name: crc for name, (_, crc) in sums.items()},
    }


def _write_manifest(folder: Path, manifest: Manifest) -> None:
    (path := folder / layout.MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
    path.chmod(shared_mode(folder))
    sync_path(path)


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


def _as_bytes(name: str, array: Array) -> tuple[bytes, Bytes]:
    """A file's header and its body."""
    array, header = np.ascontiguousarray(array), io.BytesIO()
    if name != layout.WORDS:
        described = np.lib.format.header_data_from_array_1_0(array)
        np.lib.format.write_array_header_1_0(header, described)
    return header.getvalue(), array.reshape(-1).view(np.uint8)


def _sha256(head: bytes, body: Bytes) -> str:
    (digest := hashlib.sha256(head)).update(body.data)
    return digest.hexdigest()


def _write(path: Path, head: bytes, body: Bytes, crc: int, earlier: _Earlier) -> str | None:
    """Returns the file's SHA-256 if it has not changed."""
    like, spare = (folder and folder / path.name for folder in (earlier.folder, earlier.spare))
    given = path, shared_mode(path.parent), head, body
    may_be_equal = crc == earlier.manifest.get("array_checksums", {}).get(path.name)
    if like and may_be_equal and link_if_equal(*given, like):
        return earlier.manifest["checksums"][path.name]
    write_changes(*given, like, spare)
    return None
