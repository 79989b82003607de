"""Reading a file, which needs no store. New files are read ahead, by threads or on a cluster."""

from array import array
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from itertools import filterfalse
from typing import Any, NamedTuple

import numpy as np

from glove_stream.config import Input
from glove_stream.errors import GloveStreamError
from glove_stream.machine.workers import Executor, Workers
from glove_stream.sources.files.folder import Signature, look_at, signature_of
from glove_stream.storage.header import StoreSettings
from glove_stream.text.cursor import START, Cursor
from glove_stream.text.decoding import TextFile
from glove_stream.text.file_text import FileText, ReadOptions
from glove_stream.text.formats.detection import is_named_as_archive
from glove_stream.text.formats.reader import Block
from glove_stream.text.listing import Listing
from glove_stream.text.rules import InputRules
from glove_stream.text.tokens.numbered import BREAK, Parcel
from glove_stream.text.tokens.splitter import split
from glove_stream.text.tokens.tokenizer import Tokenizer
from glove_stream.text.values import Document
from glove_stream.vocabulary.keys import KeyedWords

_LEAST_BYTES_AHEAD = 4096
"""Smaller files are tokenized together, since one by one each costs far more than its text."""
_SMALL_CHARS = 1 << 15
_MOST_CHARS_HERE = 1 << 24  # a stop waits for the files that are being read
_MOST_CHARS_ON_A_CLUSTER = 1 << 28
_CHARS_A_TOKEN = 6
_MOST_EXPANSION = 16
"""An archive that grows more is read in its turn, so that files on the way stay bounded."""


class Reading:
    """A file that has been read through. It is parsed when that is asked for, and only once."""

    def __init__(self, text: FileText, most_bytes: int) -> None:
        assert text.file.status
        self.text, self.signature = text, signature_of(text.file.status)
        self._most_bytes = most_bytes
        self._listing: Listing | None = None
        self.parcels: list[Parcel] = []
        """Those of its blocks that were tokenized ahead."""

    @property
    def is_small(self) -> bool:
        return self.signature.size <= _LEAST_BYTES_AHEAD and self.text.length <= _SMALL_CHARS

    def listing(self, format: str, start: Cursor) -> Listing:
        known = self._listing
        if known is None or known.format != format or known.start != start:
            self._listing = known = Listing(self.text, format, start, self._most_bytes)
        return known


def read_options(settings: StoreSettings, input_config: Input) -> ReadOptions:
    habits = settings.is_flat, settings.unasked_formats, settings.text_suffixes
    return ReadOptions(input_config, settings.tokenizer, *habits)


def parcel_of(documents: list[Document], tokenizer: Tokenizer, key: Hashable = None) -> Parcel:
    found = split(documents, tokenizer)
    words = KeyedWords(found.words)
    sizes = np.diff(np.flatnonzero(found.tokens == BREAK), prepend=-1).astype(np.int32) - 1
    tokens = found.tokens.astype(np.min_scalar_type(-2 - len(words.keys)), copy=False)
    holder = {key: (words, tokens)}
    return Parcel(sizes, len(words.keys), found.overlong, found.ready_share, holder, key)


def tokenized(block: Block, tokenizer: Tokenizer, key: Hashable = None) -> Block:
    if block.parcel is None:
        block.parcel, block.documents = parcel_of(block.documents, tokenizer, key), []
        block.hashes, block.lines = array("Q", block.hashes), array("q", block.lines)
    return block


class _Order(NamedTuple):
    path: str
    name: str
    signature: Signature
    options: ReadOptions
    likely_chars: int
    most_chars: int


class FileReader:
    def __init__(
        self, root: str, settings: StoreSettings, rules: InputRules, beat: Callable[[], None]
    ) -> None:
        self._root, self._rules, self._beat = root, rules, beat
        self._options = read_options(settings, rules.of(""))
        self._last: tuple[str, TextFile] | None = None
        self._started: dict[str, tuple[_Order, Callable[[], tuple[Reading | str | None, Any]]]] = {}
        self._looked_at: set[str] = set()
        self._tiny: dict[str, Reading] = {}
        self.chars_ahead = 0
        self._expansions = {False: 1.0, True: 4.0}
        """Characters for each byte, in the last plain file and in the last archive."""

    def read(self, name: str, known_length: int, batch_tokens: int) -> Reading:
        """`known_length` is that of the text that the file may start with."""
        self._looked_at.discard(name)
        if reading := self._tiny.pop(name, None) or self._collect(name):
            return reading
        options = self._options_of(name)
        file = TextFile(f"{self._root}/{name}", options.input_config.encoding, self._beat)
        self._last = name, file
        return Reading(FileText(file, name, options, known_length), _CHARS_A_TOKEN * batch_tokens)

    def signature_of(self, name: str) -> Signature | None:
        """As the file was when it was read, so that a change since has it tried again."""
        now = look_at(self._root, name)
        if now and self._last and self._last[0] == name and (status := self._last[1].status):
            return signature_of(status)
        return now

    def is_short_of(self, names: deque[str]) -> bool:
        """Whether it is time to look further ahead among the files that wait."""
        return bool(self._started) or names[0] not in self._looked_at

    def start_ahead(self, names: Iterable[str], executor: Executor, batch_tokens: int) -> None:
        """Keep up to a batch of these on the way, so that others read while the writer stores."""
        budget, most_chars = _CHARS_A_TOKEN * batch_tokens, _MOST_CHARS_ON_A_CLUSTER
        if isinstance(executor, Workers):
            most_chars = min(_MOST_CHARS_HERE, budget // 8)
        tiny = []
        for name in filterfalse(self._looked_at.__contains__, names):
            signature = look_at(self._root, name)
            if signature and signature.size <= _LEAST_BYTES_AHEAD:
                tiny.append(name)
            elif signature and signature.size <= most_chars:
                chars = round(signature.size * self._expansions[is_named_as_archive(name)])
                if self._started and self.chars_ahead + chars > budget:
                    break
                most = min(most_chars, _MOST_EXPANSION * signature.size)
                options = self._options_of(name)
                order = _Order(f"{self._root}/{name}", name, signature, options, chars, most)
                self._started[name] = order, executor.start(_read_ahead, order)
                self.chars_ahead += chars
            self._looked_at.add(name)
        self._read_tiny(tiny)

    def _read_tiny(self, names: list[str]) -> None:
        """Each step for all of them, which is a third quicker. One that fails waits its turn."""
        read = {}
        for name in names:
            options = self._options_of(name)
            file = TextFile(f"{self._root}/{name}", options.input_config.encoding, None, _SMALL_CHARS)
            with suppress(Exception):
                read[name] = Reading(FileText(file, name, options), 64 * _SMALL_CHARS)
        for name, reading in read.items():
            with suppress(Exception):
                reading.listing(reading.text.format, START)
                self._tiny[name] = reading

    def _options_of(self, name: str) -> ReadOptions:
        if (input_config := self._rules.of(name)) is not self._options.input_config:
            self._options = self._options._replace(input_config=input_config)
        return self._options

    def _collect(self, name: str) -> Reading | None:
        """The file as it was read, unless it has changed since."""
        if name not in self._started:
            return None
        order, result = self._started.pop(name)
        self.chars_ahead -= order.likely_chars
        reading, holder = result()
        if reading is None or order.signature != look_at(self._root, name):
            return None
        if isinstance(reading, str):
            raise GloveStreamError(
                f"a worker cannot see {order.path} ({reading}); "
                "every worker needs the input folder at the same path"
            )
        for parcel in reading.parcels:
            parcel.holder = holder
        reading.signature, reading.text.file.on_beat = order.signature, self._beat
        expansion = reading.text.length / order.signature.size
        self._expansions[is_named_as_archive(name)] = max(1.0, expansion)
        return reading


def _read_ahead(order: _Order) -> tuple[Reading | str | None, dict[Hashable, Any]]:
    """A string says why the file is not to be seen from here. The tokens are kept apart."""
    if (found := look_at("", order.path)) is None:
        return "it is not there", {}
    if _size_and_second(found) != _size_and_second(order.signature):
        return "its file there has another size or time", {}
    file = TextFile(order.path, order.options.input_config.encoding, most_bytes=order.most_chars)
    with suppress(Exception):  # the writer will meet it too, and set the file aside with the reason
        reading = Reading(FileText(file, order.name, order.options), 64 * order.most_chars)
        listing, holder = reading.listing(reading.text.format, START), dict[Hashable, Any]()
        for number, block in enumerate(
            listing.kept if listing.kept and not listing.baskets else ()
        ):
            # If this is done again for a lost worker, no other text can pass for the first.
            parcel = tokenized(block, order.options.tokenizer, (reading.text.digest, number)).parcel
            assert parcel
            holder, parcel.holder = holder | parcel.holder, None
            reading.parcels.append(parcel)
        reading.text.let_go()
        return reading, holder
    return None, {}


def _size_and_second(signature: Signature) -> tuple[int, int]:
    """What a faithful copy on another host keeps."""
    return signature.size, signature.modified_ns // 10**9
