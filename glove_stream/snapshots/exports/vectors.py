"""Snapshots in the formats that other tools read."""

import logging
import re
import zipfile
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import BinaryIO

import numpy as np

from glove_stream.display import printable
from glove_stream.errors import import_extra
from glove_stream.machine.arrays import Floats, Longs
from glove_stream.machine.durable import output_file, output_files
from glove_stream.snapshots.mapped import MappedSnapshot, frequent_rows, word_vectors

log = logging.getLogger(__name__)

_ROWS_AT_ONCE = 4096
_SPACE = re.compile(r"\s")


class Format(StrEnum):
    GLOVE = "glove"
    WORD2VEC = "word2vec"
    WORD2VEC_BIN = "word2vec-bin"
    NPZ = "npz"
    PROJECTOR = "projector"
    PARQUET = "parquet"
    SYNONYMS = "synonyms"
    MODEL2VEC = "model2vec"
    DOCUMENTS = "documents"


class Part(StrEnum):
    VECTORS = "vectors"
    WORD = "word"
    CONTEXT = "context"
    BIASES = "biases"


_SUGGESTED_BY_SUFFIX = {".bin": Format.WORD2VEC_BIN, ".npz": Format.NPZ, ".parquet": Format.PARQUET}
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")


def export(snapshot: MappedSnapshot, out: Path, format: Format, part: Part, top: int | None) -> int:
    """Write the most frequent words first, and return how many."""
    rows, all_words = frequent_rows(snapshot, top), list(snapshot.words)
    words = [all_words[row] for row in rows]
    if format is Format.PROJECTOR:
        _write_projector(out, words, _values(snapshot, part, rows))
        return len(rows)
    _warn_of_suffix(out, format)
    with output_file(out) as file:
        if format in (Format.NPZ, Format.PARQUET):
            write = _write_npz if format is Format.NPZ else _write_parquet
            write(file, words, _values(snapshot, part, rows), snapshot.counts[rows])
        else:
            file.writelines(_word2vec_lines(snapshot, words, rows, format, part))
    return len(rows)


def _word2vec_lines(
    snapshot: MappedSnapshot, words: list[str], rows: Longs, format: Format, part: Part
) -> Iterator[bytes]:
    if format is not Format.GLOVE:
        yield b"%d %d\n" % (len(rows), _values(snapshot, part, rows[:0]).shape[1])
    names = iter(_without_spaces(words, snapshot))
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        values = _values(snapshot, part, rows[start : start + _ROWS_AT_ONCE])
        is_binary = format is Format.WORD2VEC_BIN
        for line in map(bytes, values.astype("<f4")) if is_binary else as_text(values, " "):
            yield b"%s %s\n" % (next(names).encode(), line)


def _write_parquet(file: BinaryIO, words: list[str], vectors: Floats, counts: Longs) -> None:
    arrow, parquet = (import_extra(name, "parquet") for name in ("pyarrow", "pyarrow.parquet"))
    lists = arrow.FixedSizeListArray.from_arrays(np.ravel(vectors), vectors.shape[1])
    parquet.write_table(arrow.table({"word": words, "count": counts, "vector": lists}), file)


def _warn_of_suffix(out: Path, format: Format) -> None:
    suffix = out.suffix.lower()
    if suffix in _COMPRESSED:
        log.warning("%s is not compressed, despite its name; export to - and pipe that", out)
    elif (suggested := _SUGGESTED_BY_SUFFIX.get(suffix, format)) is not format:
        log.warning("%s is in %s format, despite its name; see --format %s", out, format, suggested)


def _write_npz(file: BinaryIO, words: list[str], vectors: Floats, counts: Longs) -> None:
    """numpy pads every word to the longest, so the words are compressed as they are written."""
    kind = np.dtype(f"<U{max(map(len, words), default=1)}")
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        with archive.open("words.npy", "w", force_zip64=True) as member:
            header = {"descr": kind.str, "fortran_order": False, "shape": (len(words),)}
            np.lib.format.write_array_header_1_0(member, header)
            for start in range(0, len(words), _ROWS_AT_ONCE):
                member.write(np.array(words[start : start + _ROWS_AT_ONCE], kind).tobytes())
        for name, array in (("vectors.npy", vectors), ("counts.npy", counts)):
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                np.save(member, array)


def _values(snapshot: MappedSnapshot, part: Part, rows: Longs) -> Floats:
    if part is Part.WORD:
        return word_vectors(snapshot, rows)
    if part is Part.CONTEXT:
        return snapshot.context_vectors[rows]
    return snapshot.biases[rows] if part is Part.BIASES else snapshot.vectors[rows]


def as_text(values: Floats, separator: str) -> Iterator[bytes]:
    pattern = separator.join(["%.9g"] * values.shape[1])  # nine digits keep a float32 exact
    return ((pattern % tuple(row.tolist())).encode() for row in values)


def _without_spaces(words: list[str], snapshot: MappedSnapshot) -> Iterator[str]:
    """Each space becomes "_", and more are appended while that spells some other word."""
    made: set[str] = set()
    for word in words:
        name = _SPACE.sub("_", printable(word))
        if name != word:
            while name in made or name in snapshot:
                name += "_"
            made.add(name)
        yield name


def _write_projector(folder: Path, words: list[str], values: Floats) -> None:
    lines = (line + b"\n" for line in as_text(values, "\t"))
    output_files(folder, "projector", {"metadata.tsv": map(_label, words), "vectors.tsv": lines})


def _label(word: str) -> bytes:
    # A spreadsheet would run such a cell as a formula.
    guard = "'" if len(word) > 1 and word[0] in '=+-@"' else ""
    # The projector skips a blank line, which would shift every later label.
    label = ascii(word)[1:-1] if word.isspace() else printable(word)
    return f"{guard}{label}\n".encode()
