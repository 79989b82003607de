"""Each format's writer, for the command and for `Snapshot.export` alike."""

from collections.abc import Callable
from pathlib import Path

from glove_stream.errors import GloveStreamError
from glove_stream.machine.arrays import Floats
from glove_stream.snapshots.exports import synonyms, vectors
from glove_stream.snapshots.exports.vectors import Format, Part
from glove_stream.snapshots.mapped import MappedSnapshot


def export(
    snapshot: MappedSnapshot,
    encode: Callable[[list[str]], Floats],
    out: Path,
    format: str,
    part: str,
    top: int | None,
    rules: synonyms.Rules,
) -> int:
    """Returns how many words or documents were written."""
    for name, value, kind in (("format", format, Format), ("part", part, Part)):
        if value.lower() not in list(kind):
            raise ValueError(f"the {name} {value!r} is none of {', '.join(kind)}")
    if top is not None and top < 1:
        raise ValueError("top must be at least 1")
    chosen, chosen_part = Format(format.lower()), Part(part.lower())
    match chosen, chosen_part:
        case Format.SYNONYMS, _:
            return synonyms.export_synonyms(snapshot, out, top, rules)
        case Format.MODEL2VEC, Part.VECTORS:
            from glove_stream.snapshots.exports.model2vec import (
                export_model2vec,  # it loads `regex`
            )

            return export_model2vec(snapshot, out, top)
        case Format.DOCUMENTS, Part.VECTORS:
            from glove_stream.snapshots.exports.documents import export_documents

            return export_documents(snapshot, encode, out, top)
        case Format.MODEL2VEC | Format.DOCUMENTS, _:
            raise GloveStreamError(f"the {chosen} format holds the text vectors, and takes no part")
    return vectors.export(snapshot, out, chosen, chosen_part, top)
