"""Reading the sets that text vectors are scored on: searches, and texts with labels."""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from glove_stream.config import Input, Quoting
from glove_stream.display import some_of
from glove_stream.errors import GloveStreamError
from glove_stream.text.file_text import FileText
from glove_stream.text.formats.headers import find_header
from glove_stream.text.named_files import each_record, each_row, open_named
from glove_stream.text.values import as_key, as_labels

log = logging.getLogger(__name__)

_MAX_BYTES = 1 << 30
_HEADING_ROWS = 30

_LABEL_NAMES = ("label", "category", "class")
_JUDGEMENT_NAMES = (
    {"queryid", "query", "qid", "topic"},
    {"corpusid", "docid", "documentid", "document", "docno", "did", "pid"},
    {"score", "relevance", "rel", "gain", "label"},
)
_BEIR_COLUMNS, _TREC_COLUMNS = (0, 1, 2), (0, 2, 3)
_Cells = tuple[int, list[str]]


class SearchSet(NamedTuple):
    document_ids: list[str]
    documents: list[str]
    queries: list[str]
    judgements: list[dict[str, float]]
    """For each query, the gain of each relevant document, by its id."""
    own_ids: list[str | None]
    """For each query, the id of the document that is that query itself, and so is no result."""


class Labelled(NamedTuple):
    texts: list[str]
    labels: list[str]


def read_search_set(folder: Path, split: str = "test") -> SearchSet:
    """A folder in BEIR's layout. Queries with no relevant document are left out."""
    documents, queries = (_texts_by_id(folder / f"{name}.jsonl") for name in ("corpus", "queries"))
    path, judgements = folder / "qrels" / f"{split}.tsv", dict[str, dict[str, float]]()
    for query, document, gain in _judgements(path, queries, documents):
        if gain > 0:
            judgements.setdefault(query, {})[document] = gain
    if not judgements or not documents:
        raise GloveStreamError(
            f"{folder} has no relevant document; {path.name} needs a query, a document and a score "
            "on each line, with tabs between"
        )
    if unknown := {each for gains in judgements.values() for each in gains} - documents.keys():
        problem = f"{len(unknown):,} judged documents are not in corpus.jsonl, and count as missed"
        log.warning("%s: %s: %s", path, problem, some_of(unknown))
    own_ids = [
        query if queries[query][-1] in documents.get(query, ()) and query not in gains else None
        for query, gains in judgements.items()
    ]
    texts, asked = [each[-1] for each in documents.values()], [queries[q][-1] for q in judgements]
    return SearchSet([*documents], texts, asked, [*judgements.values()], own_ids)


def read_labelled(path: Path) -> Labelled:
    """Records with a field "text", and either one called "label" or just one other."""
    try:
        return _labelled(path, None)
    except GloveStreamError as error:
        if "\t" in _open(path, Input()).head:
            with suppress(GloveStreamError):  # in plain TSV, a quote is a part of the text
                return _labelled(path, "none")
        raise error


def read_labelled_pair(train_path: Path, test_path: Path) -> tuple[Labelled, Labelled]:
    """A test label that differs from a training label only in letter case is taken for that."""
    train, test = read_labelled(train_path), read_labelled(test_path)
    spellings = defaultdict[str, set[str]](set)
    for label in train.labels:
        spellings[label.casefold()].add(label)
    if mixed := {label for each in spellings.values() if len(each) > 1 for label in each}:
        problem = "labels that differ only in letter case are taken for different classes"
        log.warning("%s: %s: %s", train_path, problem, some_of(mixed))
    known = {folded: min(each) for folded, each in spellings.items() if len(each) == 1}
    test = Labelled(test.texts, [known.get(label.casefold(), label) for label in test.labels])
    if unseen := set(test.labels).difference(train.labels):
        problem = f"no row of {train_path.name} has these labels, so their texts count as wrong"
        log.warning("%s: %s: %s", test_path, problem, some_of(unseen))
    return train, test


def _labelled(path: Path, quoting: Quoting | None) -> Labelled:
    settings = Input(fields=("text",), tags=_LABEL_NAMES)
    if (text := _open(path, settings)).format in ("csv", "text"):
        label = _label_column(path, find_header(text.head, ("text", *_LABEL_NAMES), quoting).cells)
        settings = Input(format="csv", fields=("text", label), quoting=quoting)
    found = Labelled([], [])
    for line, values in each_record(_open(path, settings), path):
        written, *others = values.values()
        labels = next(filter(None, map(as_labels, others)), [])
        if len(labels) != 1 or not isinstance(written, str | None):
            raise GloveStreamError(f"{path}, line {line}: expected a text and a label")
        found.texts.append((written or "").strip())
        found.labels.append(labels[0])
    if not found.texts:
        raise GloveStreamError(f"{path} has a header but no rows")
    return found


def _label_column(path: Path, header: list[str]) -> str:
    names = [name.strip().casefold() for name in header]
    others = [name for name in names if name not in ("text", "")]
    labels = [name for name in _LABEL_NAMES if name in others][:1] or others
    if "text" not in names or len(labels) != 1:
        raise GloveStreamError(f'{path} needs a header with the columns "text" and "label"')
    return labels[0]


def _texts_by_id(path: Path) -> dict[str, tuple[str, str]]:
    """Each text by itself, and then with its title."""
    texts = dict[str, tuple[str, str]]()
    settings = Input(format="jsonl", fields=("text",), tags=("_id", "title"))
    for line, values in each_record(_open(path, settings), path):
        name, parts = as_key(values["_id"]), (values["title"], values["text"])
        if not name or not all(isinstance(part, str | None) for part in parts):
            raise GloveStreamError(f'{path}, line {line}: expected an "_id" and a string as "text"')
        if name in texts:
            raise GloveStreamError(f"{path}, line {line}: the _id {name!r} comes twice")
        texts[name] = (values["text"] or "").strip(), " ".join(filter(None, parts)).strip()
    return texts


def _judgements(
    path: Path, queries: Container[str], documents: Container[str]
) -> Iterator[tuple[str, str, float]]:
    # TREC's files have spaces between their columns.
    rows = [(n, c if len(c) > 2 else " ".join(c).split()) for n, c in each_row(path)]
    rows = [(line, list(map(as_key, cells))) for line, cells in rows]
    columns, rows = _columns(rows, queries, documents)
    gains = dict[tuple[str, str], float]()
    for line, cells in rows:
        try:
            query, document, written = (cells[column] for column in columns)
            if not math.isfinite(gain := float(written.replace(",", "."))):
                raise ValueError(written)
        except (ValueError, IndexError):
            raise GloveStreamError(
                f"{path}, line {line}: expected a query, a document and a score, with tabs between"
            ) from None
        if query not in queries:
            raise GloveStreamError(f"{path}, line {line}: queries.jsonl has no query {query!r}")
        if gains.setdefault((query, document), gain) != gain:
            raise GloveStreamError(f"{path}, line {line}: that pair is judged twice, differently")
        yield query, document, gain


def _columns(
    rows: list[_Cells], queries: Container[str], documents: Container[str]
) -> tuple[Sequence[int], list[_Cells]]:
    """Those of the query, the document and the gain; and the rows below any title and header."""
    first = 0
    for first, (_, cells) in enumerate(rows[:_HEADING_ROWS]):
        names = [re.sub("[^a-z]", "", cell.lower()) for cell in cells]
        named = [n for known in _JUDGEMENT_NAMES for n, name in enumerate(names) if name in known]
        if len(named) == len(_JUDGEMENT_NAMES):
            return named, [row for row in rows[first:] if row[1] != cells]
        if cells[0] in queries or (len(cells) > 2 and any(c in documents for c in cells[1:3])):
            break
        if len(cells) > 2 and all(map(str.isdecimal, cells[2:])):
            break
    rows = rows[first:]
    wide = [cells for _, cells in rows if len(cells) > 3]
    found = [sum(cells[column] in documents for cells in wide) for column in (1, 2)]
    is_trec = wide and ({cells[1] for cells in wide} <= {"0", "Q0"} or found[1] > found[0])
    return _TREC_COLUMNS if is_trec else _BEIR_COLUMNS, rows


def _open(path: Path, settings: Input) -> FileText:
    if path.is_file() and path.stat().st_size > _MAX_BYTES:
        raise GloveStreamError(f"{path}: an evaluation file may be {_MAX_BYTES >> 20} MiB at most")
    return open_named(path, settings)
