"""The documents with their text vectors as Parquet, from which a vector database can load them."""

import json
import os
from collections.abc import Callable
from datetime import date
from itertools import islice
from pathlib import Path
from typing import Any

from glove_stream.errors import import_extra
from glove_stream.machine.arrays import Floats
from glove_stream.machine.durable import output_file
from glove_stream.snapshots.mapped import MappedSnapshot
from glove_stream.snapshots.search.collection import collection_of
from glove_stream.snapshots.search.hit import Hit

_DOCUMENTS_AT_ONCE = 8192


def export_documents(
    snapshot: MappedSnapshot, encode: Callable[[list[str]], Floats], out: Path, top: int | None
) -> int:
    hits, written = islice(collection_of(snapshot), top), 0
    arrow, parquet = (import_extra(name, "parquet") for name in ("pyarrow", "pyarrow.parquet"))
    text = arrow.string()
    columns = {"id": text, "source": text, "line": arrow.int64(), "date": arrow.date32()}
    columns |= {"tags": arrow.list_(text), "fields": text, "text": text}
    if snapshot.text_space:
        columns["vector"] = arrow.list_(arrow.float32(), snapshot.dim)
    schema = arrow.schema(columns, {"text_space": snapshot.text_space or ""})
    with output_file(out, is_private=True) as file, parquet.ParquetWriter(file, schema) as writer:
        while some := list(islice(hits, _DOCUMENTS_AT_ONCE)):
            values = [*zip(*map(_row, some), strict=True)]
            if snapshot.text_space:
                vectors = encode([hit.text for hit in some]).reshape(-1)
                values.append(arrow.FixedSizeListArray.from_arrays(vectors, snapshot.dim))
            writer.write_table(arrow.table(values, schema=schema))
            written += len(some)
    return written


def _row(hit: Hit) -> tuple[Any, ...]:
    return (
        hit.id,
        hit.source and os.fsencode(hit.source).decode(errors="replace"),
        hit.line,
        hit.date and date.fromisoformat(hit.date),
        [f"{field}={value}" for field, values in hit.tags.items() for value in values],
        json.dumps(hit.fields, ensure_ascii=False),
        hit.text,
    )
