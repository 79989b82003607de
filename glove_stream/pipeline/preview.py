"""What a file would give if it were counted. Nothing is changed."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, groupby, islice
from operator import itemgetter
from pathlib import Path

import msgspec

from glove_stream.config import Config
from glove_stream.errors import GloveStreamError, UnreadableInputError
from glove_stream.pipeline.opening import find_store, open_for_reading
from glove_stream.sources.counting import TOO_MANY
from glove_stream.sources.folder import is_temporary
from glove_stream.sources.reading import manner_of
from glove_stream.sources.wording import DOCUMENT_END, spelled
from glove_stream.storage.header import StoreSettings, new_header, read_header
from glove_stream.text.cursor import START, Problem
from glove_stream.text.dates import date_in_path, day_of, iso_span
from glove_stream.text.decoding import TextFile
from glove_stream.text.file_text import FileText
from glove_stream.text.listing import Listing
from glove_stream.text.recipes import Recipes
from glove_stream.text.tokens.numbered import MAX_FLAT_TOKENS
from glove_stream.text.tokens.splitter import TOO_LONG, split
from glove_stream.text.tokens.tokenizer import UNSEGMENTED_ADVICE, looks_unsegmented

_MOST_TOKENS = 1_000_000
_SHOWN = 10
_WORDS_TO_JUDGE = 1000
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
    settings, recipes = _settings(config), Recipes(config.input)
    manner = manner_of(settings, recipes.of(name))
    try:
        found = _read(FileText(TextFile(str(path), manner.recipe.encoding), name, manner))
    except UnreadableInputError as error:
        raise GloveStreamError(f"{path} would be set aside: {error}") from error
    if recipes.ignores(name) or is_temporary(name):
        found.warnings.append("it is not counted under this name, which is ignored or temporary")
    return found


def _settings(config: Config) -> StoreSettings:
    with suppress(PermissionError):  # another account gets a preview by the config alone
        if find_store(config):
            with open_for_reading(config) as database, database.reading() as txn:
                return read_header(txn).settings
    return new_header(config).settings


def _read(text: FileText) -> Preview:
    found, problems = Preview(text.format, text.manner.recipe.encoding), list[Problem]()
    documents, days = list[list[str]](), set[int]()
    for day, words in _documents(text, problems):
        if found.tokens >= _MOST_TOKENS:
            found.is_whole = False
            break
        found.tokens += len(words)
        documents.append(list(filter(None, words)))
        days.add(day)
    if not found.tokens:
        Listing(text, text.format, START, 0).refuse_if_useless()
    if text.manner.tokenizer.mode != "icu":
        start = " ".join(islice(chain.from_iterable(documents), _WORDS_TO_JUDGE))
        found.warnings = [UNSEGMENTED_ADVICE] if looks_unsegmented(start) else []
    found.dates = iso_span((min(days), max(days)) if days else None)
    found.skipped_records = len(problems)
    found.skipped = [{"line": line, "reason": why} for line, why in sorted(problems)[:_SHOWN]]
    found.documents = [each[:_TOKENS_SHOWN] for each in islice(filter(None, documents), _SHOWN)]
    commonest = Counter(chain.from_iterable(documents)).most_common(2 * _SHOWN)
    found.words = [{"word": word, "count": times} for word, times in commonest]
    return found


def _documents(text: FileText, problems: list[Problem]) -> Iterator[tuple[int, list[str]]]:
    """The day and the words of each, as a new store would count them."""
    seen_keys, file_day = set[str](), date_in_path(text.name) or day_of(time.time())
    for block in text.blocks(text.format, START):
        found, bad, kept = split(block.documents, text.manner.tokenizer), set(block.bad), []
        problems += block.problems + [(block.lines[place], TOO_LONG) for place in found.overlong]
        all_words = iter(spelled(found))
        for place in range(len(block.lines)):
            words = list(iter(all_words.__next__, DOCUMENT_END))
            if place not in bad and not (block.keys and block.keys[place] in seen_keys):
                seen_keys.update(block.keys[place : place + 1])
                kept.append((block.groups[place] if block.groups else place, place, words))
        for _, basket in groupby(kept, itemgetter(0)):
            _, (first, *_), parts = zip(*basket, strict=True)
            words = list(chain.from_iterable(parts))
            if text.manner.is_flat and len(words) > MAX_FLAT_TOKENS:
                problems.append((block.lines[first], TOO_MANY))
            elif words:
                yield block.days[first] if block.days else file_day, words
