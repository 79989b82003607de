"""Reading evaluation files, however they were saved."""

import csv
import math
import re
from collections.abc import Iterator
from pathlib import Path

from glove_stream.errors import GloveStreamError
from glove_stream.machine.small_files import read_small_text

Question = tuple[str, ...]
ScoredPair = tuple[str, str, float]
Sentence = list[tuple[str, str]]

_HEADING_LINES = 3
_TAG = re.compile(r"O|[BIESLU]-.+")


def read_analogies(path: Path) -> dict[str, list[Question]]:
    """Questions by section: four words a line, under `: section` lines."""
    sections: dict[str, list[Question]] = {}
    section, headings = "all", 0
    for number, line in _content_lines(path):
        if line.startswith(":"):
            section = line[1:].strip(" \t,;")
            if sum(map(len, sections.values())) <= 1 and "all" in sections:
                del sections["all"]  # a title that happened to have four words
        elif len(words := _fields(line, 4)) == 4:
            sections.setdefault(section, []).append(tuple(words))
        elif sections or (headings := headings + 1) > _HEADING_LINES:
            raise _bad_line(path, number, line, "four words or a ': section' line")
    if not sections:
        raise GloveStreamError(f"{path} holds no analogy questions (four words a line)")
    return sections


def read_similarities(path: Path) -> list[ScoredPair]:
    """Word, word and score on each line. A title or header above them is passed over."""
    pairs: list[ScoredPair] = []
    for place, (number, line) in enumerate(_content_lines(path)):
        fields = _fields(line, 3)
        try:
            first, second, text = fields
            score = float(text.replace(",", "."))
        except ValueError:
            score = math.nan
        if math.isfinite(score):
            pairs.append((first, second, score))
        elif pairs or place >= _HEADING_LINES:
            raise _bad_line(path, number, line, "a word, a word and a score")
    if not pairs:
        raise GloveStreamError(f"{path} holds no scored pairs (word, word, score on each line)")
    return pairs


def read_conll(path: Path) -> list[Sentence]:
    """Sentences of (token, tag): the first and last columns, with empty lines between."""
    sentences: list[Sentence] = [[]]
    for number, line in enumerate(_lines(path), 1):
        fields = line.split()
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
        if line.strip(" \t,;\x1a") and not line.lstrip().startswith("#"):
            yield number, line.strip()


def _fields(line: str, count: int) -> list[str]:
    """Split by whichever separator gives `count` fields."""
    for delimiter in "\t;,|":
        if delimiter in line and len(line) < csv.field_size_limit():
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            if len(fields := [cell.strip() for cell in cells if cell.strip()]) == count:
                return fields
    return line.split()


def _bad_line(path: Path, number: int, line: str, expected: str) -> GloveStreamError:
    return GloveStreamError(f"{path}, line {number}: expected {expected}, found {line[:80]!r}")
