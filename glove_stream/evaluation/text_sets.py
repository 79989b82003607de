"""Reading the sets that text vectors are scored on: searches, and texts with labels."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from glove_stream.errors import GloveStreamError
from glove_stream.machine.small_files import read_small_text

_MAX_MIB = 1024
_HEADING_ROWS = 30
_LABEL_NAMES = ("label", "category", "class")


class SearchSet(NamedTuple):
    document_ids: list[str]
    documents: list[str]
    queries: list[str]
    judgements: list[dict[str, float]]
    """For each query, the gain of each relevant document, by its id."""


class Labelled(NamedTuple):
    texts: list[str]
    labels: list[str]


class _Record(msgspec.Struct):
    id: str | int = msgspec.field(name="_id")
    text: str | None
    title: str | None = None


def read_search_set(folder: Path, split: str = "test") -> SearchSet:
    """A folder in BEIR's layout. Queries with no relevant document are left out."""
    documents, queries = (_texts_by_id(folder / f"{name}.jsonl") for name in ("corpus", "queries"))
    path, judgements = folder / "qrels" / f"{split}.tsv", dict[str, dict[str, float]]()
    for line, cells in _rows(path, _text_of(path), "\t"):
        try:
            query, document, gain = cells[0], cells[1], float(cells[2])
        except (ValueError, IndexError):
            if not judgements and line <= _HEADING_ROWS:
                continue
            raise GloveStreamError(
                f"{path}, line {line}: expected a query, a document and a score, with tabs between"
            ) from None
        if query not in queries:
            raise GloveStreamError(f"{path}, line {line}: queries.jsonl has no query {query!r}")
        if gain > 0:
            judgements.setdefault(query, {})[document] = gain
    if not judgements or not documents:
        raise GloveStreamError(
            f"{folder} has no relevant document; {path.name} needs a query, a document and a score "
            "on each line, with tabs between"
        )
    asked = [queries[query] for query in judgements]
    return SearchSet([*documents], [*documents.values()], asked, [*judgements.values()])


def read_labelled(path: Path) -> Labelled:
    """A table with a column "text", and either one called "label" or just one other."""
    text = _text_of(path)
    for separator in ",;\t|":
        rows = _rows(path, text, separator)
        for line, header in rows:
            if line > _HEADING_ROWS:
                break
            if columns := _text_and_label([name.lower() for name in header]):
                return _labelled(path, rows, len(header), *columns)
    raise GloveStreamError(f'{path} needs a header with the columns "text" and "label"')


def _text_and_label(names: list[str]) -> tuple[int, int] | None:
    others = [name for name in names if name not in ("text", "")]
    labels = [name for name in _LABEL_NAMES if name in others][:1] or others
    is_header = "text" in names and len(labels) == 1
    return (names.index("text"), names.index(labels[0])) if is_header else None


def _labelled(
    path: Path, rows: Iterator[tuple[int, list[str]]], width: int, text: int, label: int
) -> Labelled:
    found = Labelled([], [])
    for line, cells in rows:
        if len(cells) <= max(text, label) or any(cells[width:]) or not cells[label]:
            raise GloveStreamError(f"{path}, line {line}: expected a text and a label")
        found.texts.append(cells[text])
        found.labels.append(cells[label])
    if not found.texts:
        raise GloveStreamError(f"{path} has a header but no rows")
    return found


def _texts_by_id(path: Path) -> dict[str, str]:
    texts, decode = {}, msgspec.json.Decoder(_Record).decode
    for number, line in enumerate(_text_of(path).split("\n"), 1):
        if line.strip():
            try:
                record = decode(line)
            except (ValueError, RecursionError) as error:
                raise GloveStreamError(f"{path}, line {number}: {error}") from error
            texts[str(record.id)] = " ".join(filter(None, (record.title, record.text)))
    return texts


def _rows(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Those that are not empty, each after its line number."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise GloveStreamError(f"{path}, line {reader.line_num}: {error}") from error


def _text_of(path: Path) -> str:
    return read_small_text(path, "an evaluation file", _MAX_MIB)
