"""What a file would give if it were counted. Nothing is changed."""

import time
from collections import Counter
from contextlib import closing, suppress
from itertools import chain, count, groupby, islice
from pathlib import Path

import msgspec

from glove_stream.config import Config
from glove_stream.errors import GloveStreamError, UnreadableInputError
from glove_stream.pipeline.opening import find_store, open_for_reading
from glove_stream.sources.folder import is_temporary
from glove_stream.sources.likeness import DOCUMENT_END, words_of
from glove_stream.storage.header import Header, new_header, read_header
from glove_stream.text.cursor import Cursor
from glove_stream.text.dates import day_of_file, iso_span
from glove_stream.text.decoding import TextFile
from glove_stream.text.formats.inspection import Inspection
from glove_stream.text.piece import Origin, count_tokens
from glove_stream.text.recipes import Recipes
from glove_stream.text.tokens.splitter import Splitter
from glove_stream.text.tokens.tokenizer import UNSEGMENTED_ADVICE

_MOST_TOKENS = 1_000_000
_SHOWN = 10
_TOKENS_SHOWN = 100


class Preview(msgspec.Struct):
    format: str
    encoding: str
    tokens: int = 0
    is_whole: bool = True
    """False if the figures are those of its start only."""
    dates: dict[str, str] | None = None
    documents: list[list[str]] = []
    words: list[dict[str, object]] = []
    skipped_records: int = 0
    skipped: list[dict[str, object]] = []
    warnings: list[str] = []


def preview(config: Config, path: Path, name: str) -> Preview:
    """`name` is the file's path within the input folder, which the rules are matched against."""
    header, recipes = _header(config), Recipes(config.input)
    recipe = recipes.of(name)
    try:
        with closing(TextFile(str(path), recipe.encoding, lambda: None)) as file:
            inspection = Inspection(name, file, recipe)
            inspection.inspect(header.is_from_format_1, lambda _: None)
            found = _read(inspection, Splitter(header.tokenizer, header.weighting == "flat"))
    except UnreadableInputError as error:
        raise GloveStreamError(f"{path} would be set aside: {error}") from error
    if recipes.ignores(name) or is_temporary(name):
        found.warnings.append("it is not counted under this name, which is ignored or temporary")
    return found


def _header(config: Config) -> Header:
    with suppress(PermissionError):  # another account gets a preview by the config alone
        if find_store(config):
            with open_for_reading(config) as database, database.reading() as txn:
                return read_header(txn)
    return new_header(config)


def _read(inspection: Inspection, splitter: Splitter) -> Preview:
    found = Preview(inspection.format, inspection.recipe.encoding)
    first_sight: dict[str, int] = {}
    sights = count()

    def claim(keys: list[str]) -> list[bool]:
        return [first_sight.setdefault(key, n) == n for key, n in zip(keys, sights, strict=False)]

    parts, origin = [], Origin(day=day_of_file(inspection.name, time.time()))
    for part in inspection.read(inspection.format, splitter, Cursor(), origin, claim):
        if found.tokens >= _MOST_TOKENS:
            found.is_whole = False
            break
        found.tokens += count_tokens(part.piece.tokens)
        parts.append(part)
    problems = list(chain.from_iterable(part.problems for part in parts))
    inspection.refuse_if_useless(problems, bool(found.tokens))
    days = [part.piece.origin.day for part in parts if count_tokens(part.piece.tokens)]
    found.dates = iso_span((min(days), max(days)) if days else None)
    found.skipped_records = len(problems)
    found.skipped = [{"line": line, "reason": reason} for line, reason in problems[:_SHOWN]]
    found.warnings = [UNSEGMENTED_ADVICE] * any(part.looks_unsegmented for part in parts)

    words = list(filter(None, words_of(part.piece for part in parts)))
    documents = (each for is_end, each in groupby(words, DOCUMENT_END.__eq__) if not is_end)
    found.documents = [list(islice(each, _TOKENS_SHOWN)) for each in islice(documents, _SHOWN)]
    commonest = Counter(filter(DOCUMENT_END.__ne__, words)).most_common(2 * _SHOWN)
    found.words = [{"word": word, "count": times} for word, times in commonest]
    return found
