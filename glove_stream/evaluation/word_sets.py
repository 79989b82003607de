"""Reading evaluation files, however they were saved."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

from glove_stream.errors import GloveStreamError
from glove_stream.machine.small_files import read_small_text

Question = tuple[str, ...]
ScoredPair = tuple[str, str, float]
Sentence = list[tuple[str, str]]

NO_SECTION = "all"
ALTERNATIVES = "\n"
_HEADING_LINES = 3
_MAX_PAIRS = 1000
_TAG = re.compile(r"O|[BIESLU]-.+")
_CONLLU_COMMENT = re.compile(r"# (\S+( \S+)? = |newdoc|newpar)")
_PART_OF_SPEECH = re.compile(r".-[nvj]$")  # as in MEN's lemma form
_NO_SCORE = re.compile(r"[\W\d]*|#?n/?a|nan|null|none|-?inf", re.IGNORECASE)


class _Row(NamedTuple):
    number: int
    text: str
    cells: list[str]


def read_analogies(path: Path) -> dict[str, list[Question]]:
    """Questions by section: four words a line, under `: section` lines, or else pairs as in BATS.

    An answer may list several right words, split by `ALTERNATIVES`.
    """
    # Mikolov's sections also come as files of their own, named for the section.
    default = path.stem if path.stem.lower().startswith("gram") else NO_SECTION
    lines = [(number, line) for number, line in _content_lines(path) if line[0] != "#"]
    if len(lines) > 1 and all(len(_fields(line, 2)) == 2 and line[0] != ":" for _, line in lines):
        return {default: _questions_from_pairs(path, [_fields(line, 2) for _, line in lines])}
    sections: dict[str, list[Question]] = {}
    section, headings = default, 0
    for number, line in lines:
        if line.startswith(":"):
            section = line[1:].strip(" \t,;")
            if sum(map(len, sections.values())) <= 1 and default in sections:
                del sections[default]  # a title that happened to have four words
        elif len(words := _fields(line, 4)) == 4:
            sections.setdefault(section, []).append(tuple(words))
        elif sections or (headings := headings + 1) > _HEADING_LINES:
            raise _bad_line(path, number, line, "four words or a ': section' line")
    if not sections:
        raise GloveStreamError(f"{path} holds no analogy questions (four words a line)")
    return sections


def _questions_from_pairs(path: Path, pairs: list[list[str]]) -> list[Question]:
    if len(pairs) > _MAX_PAIRS:
        raise GloveStreamError(f"{path}: a file of word pairs may hold {_MAX_PAIRS} at most")
    return [
        (a, b.split("/")[0], c, d.replace("/", ALTERNATIVES))
        for (a, b), (c, d) in permutations(pairs, 2)
    ]


def read_similarities(path: Path) -> list[ScoredPair]:
    """Two words and a score on each line, below any title and header. Other columns are ignored."""
    rows = _without_index([_Row(n, line, _fields(line, 3)) for n, line in _content_lines(path)])
    columns = Counter(_score_column(row.cells) for row in rows)
    del columns[None]
    if not columns:
        raise GloveStreamError(f"{path} holds no scored pairs (word, word, score on each line)")
    # Of equally common ones the first, so that one bad row cannot shift the others.
    column = min(columns, key=lambda place: (-columns[place], place)) or 2
    pairs: list[ScoredPair] = []
    headings: list[_Row] = []
    for row in rows:
        score = _number(row.cells[column]) if column < len(row.cells) else None
        is_comment = row.text.startswith("#") and (score is None or row.text[1] in "# \t")
        if score is not None and not is_comment and all(row.cells[:2]):
            pairs.append((row.cells[0], row.cells[1], score))
        elif not is_comment:
            if pairs or not _is_heading(row, column, headings):
                raise _bad_line(path, row.number, row.text, "a word, a word and a score")
            headings.append(row)
    if all(_PART_OF_SPEECH.search(word) for pair in pairs for word in pair[:2]):
        return [(first[:-2], second[:-2], score) for first, second, score in pairs]
    return pairs


def _without_index(rows: list[_Row]) -> list[_Row]:
    """Drop a first column of row numbers, as pandas saves it."""
    numbers = [int(row.cells[0]) for row in rows if len(row.cells) > 3 and row.cells[0].isdecimal()]
    has_nameless_column = any(row.text[0] in ",;" for row in rows[:_HEADING_LINES])
    counts_up = numbers[:1] in ([0], [1]) and numbers == [
        numbers[0] + n for n in range(len(numbers))
    ]
    if 2 * len(numbers) < len(rows) or not (counts_up or has_nameless_column):
        return rows
    return [row._replace(cells=row.cells[row.cells[0].isdecimal() :]) for row in rows]


def _score_column(cells: list[str]) -> int | None:
    return next((n for n in range(2, len(cells)) if _number(cells[n]) is not None), None)


def _number(text: str) -> float | None:
    with suppress(ValueError):
        return number if math.isfinite(number := float(text.replace(",", "."))) else None
    return None


def _is_heading(row: _Row, column: int, earlier: list[_Row]) -> bool:
    """A title or the header, and not a pair whose score is missing or mistyped."""

    def is_header(other: _Row) -> bool:
        return len(other.cells) > column and other.cells != other.text.split(" ")

    if len(earlier) >= _HEADING_LINES or any(map(is_header, earlier)):
        return False
    return len(row.cells) <= column or not _NO_SCORE.fullmatch(row.cells[column])


def read_conll(path: Path) -> list[Sentence]:
    """Sentences of (token, tag), with empty lines between.

    They are the first and last columns or, if the first numbers the tokens, the next two.
    """
    numbered = enumerate(_lines(path), 1)
    lines = [(number, line) for number, line in numbered if not _CONLLU_COMMENT.match(line)]
    rows = [fields for _, line in lines if (fields := line.split())]
    is_numbered = all(len(fields) > 2 and fields[0].isdecimal() for fields in rows)
    sentences: list[Sentence] = [[]]
    for number, line in lines:
        fields = line.split()
        if is_numbered:
            fields = fields[1:2] + [*filter(_TAG.fullmatch, fields[2:])][:1]
        if not fields or fields[0] == "-DOCSTART-":
            sentences.append([])
        elif len(fields) > 1 and _TAG.fullmatch(fields[-1]):
            sentences[-1].append((fields[0], fields[-1]))
        elif not (len(fields) == 1 and _TAG.fullmatch(fields[0])):  # a token that is a space
            raise _bad_line(path, number, line, "a token and a tag such as O, B-PER or I-PER")
    if not any(sentences):
        raise GloveStreamError(f"{path} holds no tagged tokens")
    return [sentence for sentence in sentences if sentence]


def _lines(path: Path) -> list[str]:
    return read_small_text(path, "an evaluation file", max_mib=256).split("\n")


def _content_lines(path: Path) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(_lines(path), 1):
        if line.strip(" \t,;\x1a"):
            yield number, line.strip()


def _fields(line: str, count: int) -> list[str]:
    """Split by the first separator that gives at least `count` fields."""
    for delimiter in "\t;,|":
        if delimiter in line and len(line) < csv.field_size_limit():
            inner = line.strip(delimiter + " ")
            cells = next(csv.reader([inner], delimiter=delimiter, skipinitialspace=True), [])
            if len(fields := [cell.strip() for cell in cells if cell.strip()]) >= count:
                # Tabs may be doubled to line the columns up. Any other gap is an empty cell.
                is_padded = delimiter == "\t" and len(fields) == count
                return fields if is_padded else [cell.strip() for cell in cells]
    return line.split()


def _bad_line(path: Path, number: int, line: str, expected: str) -> GloveStreamError:
    return GloveStreamError(f"{path}, line {number}: expected {expected}, found {line[:80]!r}")
