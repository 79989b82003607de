"""A file's format: the one that the config names, or else the one that its start shows."""

import csv
import json
import re
from collections.abc import Container

from glove_stream.config import Input
from glove_stream.errors import UnreadableInputError

IF_PLAIN_TEXT = 'if it is plain text, say so in a rule ([[input.rules]]) with format = "text"'
HEAD_CHARS = 1 << 16

_ADVICE = "convert it to plain text, JSON Lines or a table"
_SIGNATURES = {
    rb"%PDF-": "a PDF document",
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
_PARQUET = re.compile(r"PAR1[\x00-\x1f]")
_MARKUP = re.compile(r"<(\?xml|!doctype\s|html[\s>]|svg[\s>])", re.IGNORECASE)
_JSON_START = re.compile(
    r"""\{\s*("|\Z)|\[\s*(\{\s*["}]|\[\s*["\d{\[]|"[^"\n]*"\s*[,\]]|-?[\d.]+\s*,\s*-?\d|\]\s*\Z)"""
)
_TOKEN_ARRAY = re.compile(r"""\[\s*["\d\]-]""")
_RECORD_START = re.compile(r"""[\ufeff\x1e\s]*\{\s*["']""")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_NUMBER = re.compile(r"[-+]?\d[\d.,:/T-]*")
_COLUMN_NAME = re.compile(r"[^\W\d][\w.()%/-]*( [\w.()%/:-]+){0,3}")
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_JSON_LINES = {".jsonl", ".ndjson", ".jsonlines"}
_TABLES = {".csv", ".tsv"}
_PAGES = {".html", ".htm", ".xml"}
_SUFFIXES = {**dict.fromkeys((".yaml", ".yml", ".toml"), "YAML or TOML"), ".pdf": "a PDF document"}
FOREIGN_SUFFIXES = {
    **dict.fromkeys((".srt", ".vtt", ".ass", ".ssa", ".sbv", ".sub", ".ttml"), "a subtitle file"),
    **dict.fromkeys((".mbox", ".mbx", ".eml"), "mail"),
    **dict.fromkeys((".conllu", ".conll"), "a CoNLL treebank"),
    **dict.fromkeys((".warc", ".wet", ".wat", ".mhtml", ".mht"), "a web archive"),
    **dict.fromkeys((".js", ".mjs", ".css"), "JavaScript or CSS"),
    **dict.fromkeys((".ics", ".vcf"), "a calendar or an address book"),
    ".7z": "a 7-Zip archive",
    ".rar": "a RAR archive",
}
_FORMAT_NAMES = {
    "csv": "a CSV or TSV table",
    "json": "JSON, not JSON Lines",
    "arrays": "JSON Lines of arrays",
    "parquet": "a Parquet file",
}
_LINES_TO_JUDGE = 50


def refuse_known_binary(head: bytes) -> None:
    if found := _ANY_SIGNATURE.match(head):
        raise _refusal(list(_SIGNATURES.values())[(found.lastindex or 0) - 1])


def is_parquet(head: str) -> bool:
    return bool(_PARQUET.match(head))


def refuse_foreign_suffix(name: str, input_config: Input, text_suffixes: Container[str]) -> None:
    kind = FOREIGN_SUFFIXES.get(suffix := _suffix_of(name))
    if kind and input_config.format == "auto" and suffix not in text_suffixes:
        raise _refusal(kind, f"{_ADVICE}; {IF_PLAIN_TEXT}")


def format_of(name: str, head: str, input_config: Input, unasked: Container[str]) -> str:
    """Judge a file by its first HEAD_CHARS characters. One that we do not read raises.

    The `unasked` formats are read only if the config asks for them.
    """
    if is_parquet(head):
        found = "parquet"
        if input_config.format not in ("auto", found):
            raise UnreadableInputError(
                f'it is a Parquet file, but input.format is "{input_config.format}"'
            )
    else:
        _refuse_binary(head)
        found = (
            _guess(_suffix_of(name), head, input_config)
            if input_config.format == "auto"
            else input_config.format
        )
    is_asked = input_config.format != "auto" or input_config.fields or input_config.group_by
    if found in unasked and not is_asked:
        advice = f"to have it read, set input.format or input.fields; {IF_PLAIN_TEXT}"
        raise UnreadableInputError(f"it is {_FORMAT_NAMES[found]}; {advice}")
    if input_config.records and found in ("jsonl", "arrays"):
        return "json"  # whose reader also takes objects that follow one another
    return "jsonl" if found == "arrays" else found


def _refuse_binary(head: str) -> None:
    controls = len(_CONTROL.findall(head, 0, 4096))
    if controls >= 4 and controls > min(len(head), 4096) * (0.05 if controls >= 16 else 0.3):
        raise UnreadableInputError(
            "it holds binary data, not text; if it is UTF-16 or UTF-32, name that in a rule "
            "([[input.rules]]) or in input.encoding"
        )


def _guess(suffix: str, head: str, input_config: Input) -> str:
    head = head.lstrip()
    lines = [line for line in head.split("\n") if line.strip()][:_LINES_TO_JUDGE]
    if not lines:
        return "jsonl" if suffix in _JSON_LINES else "text"
    may_be_json = suffix in _JSON_LINES or suffix == ".json" or head[0] == "[" or "{" in head
    if may_be_json and (found := _json_kind(suffix, head, lines)):
        return found
    if _MARKUP.match(head) or suffix in _PAGES:
        if not input_config.html:
            raise _refusal(
                "HTML or XML", "to read its text, set html = true in a rule or in [input]"
            )
        return "text"
    if suffix in _SUFFIXES:
        raise _refusal(_SUFFIXES[suffix], f"{_ADVICE}; {IF_PLAIN_TEXT}")
    if suffix == ".parquet":
        return "parquet"
    is_declared = suffix in _TABLES or (len(lines[0]) == 5 and lines[0].startswith("sep="))
    return "csv" if is_declared or _is_table(lines) else "text"


def _json_kind(suffix: str, head: str, lines: list[str]) -> str | None:
    records = [line for line in lines if _RECORD_START.match(line)]
    opens_document = _JSON_START.match(head) and (head[0] == "[" or lines[0].rstrip()[-1] in "{[,")
    if 2 * sum(map(_is_object, records)) > len(lines) and lines[0].strip() != "[":
        return "jsonl"
    if not opens_document and (suffix in _JSON_LINES or 2 * len(records) >= len(lines)):
        return "jsonl"
    if not opens_document and suffix != ".json":
        return None
    is_one_of_many = suffix in _JSON_LINES or (len(lines) > 1 and lines[1].startswith("["))
    return "arrays" if is_one_of_many and _TOKEN_ARRAY.match(lines[0]) else "json"


def is_named_as_text(name: str) -> bool:
    return _suffix_of(name) in (".txt", ".text", ".md")


def is_named_as_records(name: str) -> bool:
    return _suffix_of(name) in {*_JSON_LINES, *_TABLES, ".json", ".parquet"}


def is_named_as_archive(name: str) -> bool:
    return name.lower().endswith(_COMPRESSED)


def _suffix_of(name: str) -> str:
    """A name's last suffix, ignoring any that names a compression."""
    stem, dot, suffix = name.lower().rpartition(".")
    if dot + suffix in _COMPRESSED:
        _, dot, suffix = stem.rpartition(".")
    return dot + suffix


def _refusal(kind: str, advice: str = _ADVICE) -> UnreadableInputError:
    return UnreadableInputError(f"it is {kind}, which is not read; {advice}")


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
