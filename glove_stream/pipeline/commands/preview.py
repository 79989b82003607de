"""What a file would give if it were counted. Nothing is changed."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import msgspec

from glove_stream.config import Config
from glove_stream.errors import GloveStreamError, UnreadableInputError
from glove_stream.pipeline.opening import find_store, open_for_reading
from glove_stream.sources.counting import TOO_MANY
from glove_stream.sources.files.folder import is_temporary
from glove_stream.sources.files.reading import read_options
from glove_stream.sources.identity.cut_lines import DOCUMENT_END, spelled
from glove_stream.storage.header import StoreSettings, new_header, read_header
from glove_stream.text.cursor import START, Problem
from glove_stream.text.dates import date_in_path, day_of, iso_span
from glove_stream.text.decoding import TextFile
from glove_stream.text.file_text import FileText
from glove_stream.text.formats.reader import Block
from glove_stream.text.listing import Listing
from glove_stream.text.rules import InputRules
from glove_stream.text.tokens.numbered import MAX_FLAT_TOKENS
from glove_stream.text.tokens.splitter import TOO_LONG, split

_MOST_TOKENS = 1_000_000
_SHOWN = 10
_TOKENS_SHOWN = 100


class Preview(msgspec.Struct):
    format: str
    encoding: str
    tokens: int = 0
    is_whole: bool = True
    """False if the tokens, words and dates are those of its start only."""
    dates: dict[str, str] | None = None
    documents: list[list[str]] = []
    words: list[dict[str, object]] = []
    counted_records: int = 0
    left_out_records: int = 0
    skipped_records: int = 0
    skipped: list[dict[str, object]] = []
    warnings: list[str] = []


def preview(config: Config, path: Path, name: str) -> Preview:
    """`name` is the file's path within the input folder, which the rules are matched against."""
    settings, rules = _settings(config), InputRules(config.input)
    options = read_options(settings, rules.of(name))
    try:
        found = _read(FileText(TextFile(str(path), options.input_config.encoding), name, options))
    except UnreadableInputError as error:
        raise GloveStreamError(f"{path} would be set aside: {error}") from error
    if rules.ignores(name) or is_temporary(name):
        found.warnings.append("it is not counted under this name, which is ignored or temporary")
    return found


def _settings(config: Config) -> StoreSettings:
    with suppress(PermissionError):  # another account gets a preview by the config alone
        if find_store(config):
            with open_for_reading(config) as database, database.reading() as txn:
                return read_header(txn).settings
    return new_header(config).settings


def _read(text: FileText) -> Preview:
    found, listing = (
        Preview(text.format, text.options.input_config.encoding),
        Listing(text, text.format, START, 0),
    )
    listing.refuse_if_useless()
    found.warnings, problems = listing.warnings, listing.problems + listing.open_problems
    found.skipped_records = listing.problem_count + len(listing.open_problems)
    found.counted_records = len(listing.hashes)
    days, seen_keys, commonest = set[int](), set[str](), Counter[str]()
    file_day = date_in_path(text.name) or day_of(time.time())
    for block, _ in listing.in_baskets():
        kept = _wanted(block, seen_keys)
        found.counted_records -= len(block.lines) - len(kept) + len(block.continuing)
        found.left_out_records += (
            len(block.lines) - len(kept) - len(block.bad) + len(block.left_out)
        )
        found.is_whole &= found.tokens < _MOST_TOKENS or not kept
        for first, size, words in _documents(block, kept, text, problems) if found.is_whole else ():
            if text.options.is_flat and len(words) > MAX_FLAT_TOKENS:
                problems.append((block.lines[first], TOO_MANY))
                found.counted_records, found.skipped_records = (
                    found.counted_records - size,
                    found.skipped_records + size,
                )
            elif words:
                found.tokens += len(words)
                days.add(block.days[first] if block.days else file_day)
                commonest.update(words := list(filter(None, words)))
                if words and len(found.documents) < _SHOWN:
                    found.documents.append(words[:_TOKENS_SHOWN])
    found.skipped_records += sum(reason == TOO_LONG for _, reason in problems)
    found.dates = iso_span((min(days), max(days)) if days else None)
    found.skipped = [{"line": line, "reason": why} for line, why in sorted(problems)[:_SHOWN]]
    found.words = [
        {"word": word, "count": times} for word, times in commonest.most_common(2 * _SHOWN)
    ]
    return found


def _wanted(block: Block, seen_keys: set[str]) -> list[int]:
    """The places of the records that a new store would count."""
    bad, kept = set(block.bad), []
    for place in range(len(block.lines)):
        if place not in bad and not (block.keys and block.keys[place] in seen_keys):
            seen_keys.update(block.keys[place : place + 1])
            kept.append(place)
    return kept


def _documents(
    block: Block, kept: list[int], text: FileText, problems: list[Problem]
) -> Iterator[tuple[int, int, list[str]]]:
    """For each document or basket: the place of its first record, their number, and its words."""
    found = split([block.documents[place] for place in kept], text.options.tokenizer)
    problems += [(block.lines[kept[number]], TOO_LONG) for number in found.overlong]
    all_words = iter(spelled(found))
    for _, basket in groupby(kept, lambda place: block.groups[place] if block.groups else place):
        places = list(basket)
        yield (
            places[0],
            len(places),
            [w for _ in places for w in iter(all_words.__next__, DOCUMENT_END)],
        )
