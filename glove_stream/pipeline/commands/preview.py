"""What a file would give if it were counted. Nothing is changed."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import msgspec
import numpy as np

from glove_stream.config import Config
from glove_stream.errors import GloveStreamError, UnreadableInputError
from glove_stream.machine.arrays import Bools
from glove_stream.pipeline.opening import find_store, open_for_reading
from glove_stream.sources.counting import TOO_MANY
from glove_stream.sources.files.folder import is_temporary
from glove_stream.sources.files.reading import read_options
from glove_stream.sources.identity.cut_lines import DOCUMENT_END, spelled
from glove_stream.sources.identity.keys import new_ranks
from glove_stream.storage.header import Header, SourceState, new_header, read_header
from glove_stream.text.cursor import START, Problem
from glove_stream.text.dates import date_in_path, day_of, iso_span
from glove_stream.text.decoding import TextFile
from glove_stream.text.file_text import FileText
from glove_stream.text.formats.reader import Block
from glove_stream.text.listing import Listing
from glove_stream.text.rules import InputRules
from glove_stream.text.tokens.numbered import MAX_FLAT_TOKENS
from glove_stream.text.tokens.splitter import TOO_LONG, split
from glove_stream.vocabulary.keys import hash_texts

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
    rules = InputRules(config.input)
    options = read_options(_header(config), config, rules.of(name))
    try:
        found = _read(FileText(TextFile(str(path), options.input_config.encoding), name, options))
    except UnreadableInputError as error:
        raise GloveStreamError(f"{path} would be set aside: {error}") from error
    if rules.ignores(name) or is_temporary(name):
        found.warnings.append("it is not counted under this name, which is ignored or temporary")
    return found


def _header(config: Config) -> Header:
    with suppress(PermissionError):  # another account gets a preview by the config alone
        if find_store(config):
            with open_for_reading(config) as database, database.reading() as txn:
                return read_header(txn)
    return new_header(config)


def _read(text: FileText) -> Preview:
    found, listing = (
        Preview(text.format, text.options.input_config.encoding),
        text.listing(text.format),
    )
    text.refuse_if_useless(listing)
    found.warnings, problems = listing.warnings, listing.problems + listing.open_problems
    found.skipped_records = listing.problem_count + len(listing.open_problems)
    found.counted_records = len(listing.hashes)
    days, commonest, is_wanted = set[int](), Counter[str](), _wanted(text, listing)
    file_day = date_in_path(text.name) or day_of(time.time())
    for block, places in text.listed_blocks(listing):
        kept = np.flatnonzero(is_wanted[places]).tolist()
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


def _wanted(text: FileText, listing: Listing) -> Bools:
    """Which records a new store would count. Of those with one key, that is the highest ranked."""
    is_good = ~np.isin(np.arange(len(listing.hashes)), listing.bad)
    settings = text.options.input_config
    if not (settings.unique_by and listing.has_records and is_good.any()):
        return is_good
    blocks = text.blocks(listing.format, START)
    written = [key for block in blocks for key in block.keys]
    keys = np.where(
        [*map(bool, written)], hash_texts(written), np.arange(len(written))
    )  # pairs have none
    days = np.asarray(listing.days) if listing.days else np.ones(len(keys), np.int64)
    ranks = new_ranks(SourceState(), days, np.full(len(keys), settings.on_edit == "replace"))
    places = np.flatnonzero(is_good)
    places = places[np.argsort(-ranks[places])]
    return np.isin(np.arange(len(keys)), places[np.unique(keys[places], return_index=True)[1]])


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
