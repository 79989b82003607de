"""Telling prose and JSON Lines from the files that must not be counted as either."""

import csv
import json
import re

from glove_stream.config import Config
from glove_stream.errors import UnreadableInputError
from glove_stream.text.json_lines import JsonLinesReader
from glove_stream.text.prose import ProseReader
from glove_stream.text.reader import Reader
from glove_stream.text.tokenizer import Tokenizer

HEAD_CHARS = 1 << 16

_ADVICE = "convert it to plain text or JSON Lines"
_SIGNATURES = {
    rb"%PDF-": "a PDF document",
    rb"PAR1[\x00-\x1f]": "a Parquet file",
    rb"ARROW1\x00": "an Arrow file",
    rb"PK\x03\x04": "a zip archive or Office document",
    rb"\xd0\xcf\x11\xe0": "an old Office document",
    rb"SQLite format 3\x00": "an SQLite database",
    rb"\{\\rtf": "an RTF document",
    rb"%!PS": "a PostScript document",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "an image",
    rb"(?s:.{257})ustar[ \x00][ 0]": "a tar archive",
}
_ANY_SIGNATURE = re.compile(b"|".join(b"(%s)" % signature for signature in _SIGNATURES))
_MARKUP = re.compile(r"<(\?xml|!doctype\s|html[\s>]|svg[\s>])", re.IGNORECASE)
_JSON_START = re.compile(
    r"""\{\s*("|\Z)|\[\s*(\{\s*["}]|\[\s*["\d{\[]|"[^"\n]*"\s*[,\]]|-?[\d.]+\s*,\s*-?\d|\]\s*\Z)"""
)
_RECORD_START = re.compile(r"""[\ufeff\x1e\s]*\{\s*["']""")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_NUMBER = re.compile(r"[-+]?\d[\d.,:/T-]*")
_COLUMN_NAME = re.compile(r"[^\W\d][\w.()%/-]*( [\w.()%/:-]+){0,3}")
_COMPRESSED = {".gz", ".bz2", ".xz", ".zst"}
_JSON_LINES = {".jsonl", ".ndjson", ".jsonlines"}
_SUFFIXES = {
    **dict.fromkeys((".csv", ".tsv"), "a CSV or TSV table"),
    **dict.fromkeys((".html", ".htm", ".xml"), "HTML or XML"),
    **dict.fromkeys((".yaml", ".yml", ".toml"), "YAML or TOML"),
    ".parquet": "a Parquet file",
    ".pdf": "a PDF document",
}
_LINES_TO_JUDGE = 50


def refuse_known_binary(head: bytes) -> None:
    if found := _ANY_SIGNATURE.match(head):
        raise _refusal(list(_SIGNATURES.values())[(found.lastindex or 0) - 1])


def make_readers(config: Config) -> dict[str, Reader]:
    """By the name of the format."""
    tokenizer = Tokenizer(config.tokens.mode, config.tokens.lowercase)
    return {
        "text": ProseReader(tokenizer),
        "jsonl": JsonLinesReader(tokenizer, config.input.json_field),
    }


def format_of(name: str, head: str) -> str:
    """Judge a file by its first HEAD_CHARS characters. One that we do not read raises."""
    controls = len(_CONTROL.findall(head, 0, 4096))
    if controls >= 4 and controls > min(len(head), 4096) * (0.05 if controls >= 16 else 0.3):
        raise UnreadableInputError(
            "it holds binary data, not text; if it is UTF-16 or UTF-32, set input.encoding"
        )
    suffix = _suffix_of(name)
    head = head.lstrip()
    lines = [line for line in head.split("\n") if line.strip()][:_LINES_TO_JUDGE]
    if not lines:
        return "jsonl" if suffix in _JSON_LINES else "text"
    may_be_json = suffix in _JSON_LINES or suffix == ".json" or head[0] == "[" or "{" in head
    if may_be_json and _is_json_lines(suffix, head, lines):
        return "jsonl"
    if _MARKUP.match(head):
        raise _refusal("HTML or XML")
    if suffix in _SUFFIXES:
        raise _refusal(_SUFFIXES[suffix])
    if _is_table(lines):
        raise _refusal("a CSV or TSV table")
    return "text"


def _is_json_lines(suffix: str, head: str, lines: list[str]) -> bool:
    records = [line for line in lines if _RECORD_START.match(line)]
    opens_document = _JSON_START.match(head) and (head[0] == "[" or lines[0].rstrip()[-1] in "{[,")
    if 2 * sum(map(_is_object, records)) > len(lines) and lines[0].strip() != "[":
        return True
    if not opens_document and (suffix in _JSON_LINES or 2 * len(records) >= len(lines)):
        return True
    if opens_document or suffix == ".json":
        raise UnreadableInputError(
            "it is JSON, not JSON Lines; write one record a line, as `jq -c '.[]'` does"
        )
    return False


def _suffix_of(name: str) -> str:
    """The last one, short of any that names a compression."""
    stem, dot, suffix = name.lower().rpartition(".")
    if dot + suffix in _COMPRESSED:
        _, dot, suffix = stem.rpartition(".")
    return dot + suffix


def _refusal(kind: str) -> UnreadableInputError:
    return UnreadableInputError(f"it is {kind}, which is not read; {_ADVICE}")


def _is_object(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False


def _is_table(lines: list[str]) -> bool:
    """Rows of equal width, perhaps below a title, with a header or a column of numbers."""
    if len(lines) < 3:
        return False
    for delimiter in filter("".join(lines).__contains__, ",;\t|"):
        try:
            rows = list(csv.reader((line + "\n" for line in lines), delimiter=delimiter))
        except csv.Error:
            continue
        rows = rows[:-1] if len(rows) > 4 else rows  # the last may be cut short
        title = next((place for place, row in enumerate(rows[:3]) if len(row) > 1), 0)
        header, *body = rows[title:]
        if len(header) < 2 or len(body) < 2 or any(len(row) != len(header) for row in body):
            continue
        columns = list(zip(*body, strict=True))
        numeric = [all(map(_NUMBER.fullmatch, column)) for column in columns]
        named = len(set(header)) == len(header) and all(
            not name or _COLUMN_NAME.fullmatch(name) for name in header
        )
        reads_as_prose = any(cell.startswith(" ") for cell in header)
        if any(numeric) and (named or not (all(numeric) or reads_as_prose)):
            return True
        # Tokens with tabs between them are fair input; fields of several words are not tokens.
        has_phrases = any(" " in cell.strip() for row in body for cell in row)
        if named and all(header[1:]) and header not in body and (delimiter != "\t" or has_phrases):
            return True
    return False
