"""Reading files, which needs no store. New files are read ahead, by threads or on a cluster."""

from array import array
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import filterfalse
from typing import NamedTuple

import numpy as np

from glove_stream.config import Config, Input
from glove_stream.errors import GloveStreamError
from glove_stream.machine.workers import Executor, Workers
from glove_stream.sources.files.folder import look_at
from glove_stream.storage.header import Header
from glove_stream.text.cursor import START, Signature
from glove_stream.text.decoding import TextFile
from glove_stream.text.file_text import FileText
from glove_stream.text.formats.detection import is_named_as_archive
from glove_stream.text.formats.reader import Block
from glove_stream.text.rules import InputRules, ReadOptions
from glove_stream.text.tokens.numbered import Tokenized
from glove_stream.text.tokens.splitter import split
from glove_stream.text.tokens.tokenizer import Tokenizer
from glove_stream.text.values import Document
from glove_stream.vocabulary.keys import KeyedWords

_LEAST_BYTES_AHEAD = 4096
"""Smaller files are tokenized together, since one by one each costs far more than its text."""
_SMALL_CHARS = 1 << 15
_MOST_CHARS_HERE = 1 << 24  # a stop waits for the files that are being read
_MOST_CHARS_ON_A_CLUSTER = 1 << 28
CHARS_A_TOKEN = 6
_MOST_EXPANSION = 16
"""An archive that expands more is not read ahead, so that the memory for that stays bounded."""


def read_options(header: Header, config: Config, input_config: Input) -> ReadOptions:
    settings = header.settings
    return ReadOptions(
        input_config,
        settings.tokenizer,
        settings.is_flat,
        settings.unasked_formats,
        settings.text_suffixes,
        settings.has_exact_keys,
        header.sources.has_raw_hashes,
        config.training.memory_mb,
        config.search,
        config.training.label,
    )


def is_small(text: FileText) -> bool:
    return text.signature.size <= _LEAST_BYTES_AHEAD and text.length <= _SMALL_CHARS


def tokenize(documents: list[Document], tokenizer: Tokenizer) -> Tokenized:
    """With the words' keys worked out, and the tokens in the smallest type that holds them."""
    found = split(documents, tokenizer)
    words = KeyedWords(found.words)
    tokens = found.tokens.astype(np.min_scalar_type(-2 - len(words.keys)), copy=False)
    return found._replace(words=words, tokens=tokens)


def tokenized(block: Block, tokenizer: Tokenizer) -> Block:
    if block.tokens is None:
        block.tokens, block.documents = tokenize(block.documents, tokenizer), []
        block.hashes, block.lines = array("Q", block.hashes), array("q", block.lines)
        block.text_hashes = block.raw_hashes = ()  # the listing has them
    return block


class _ReadTask(NamedTuple):
    path: str
    name: str
    signature: Signature
    options: ReadOptions
    likely_chars: int
    most_chars: int


class FileReader:
    def __init__(
        self, root: str, options: ReadOptions, rules: InputRules, beat: Callable[[], None]
    ) -> None:
        self._root, self._options, self._rules, self._beat = root, options, rules, beat
        self._last: tuple[str, TextFile] | None = None
        self._started: dict[str, tuple[_ReadTask, Callable[[], FileText | str | None]]] = {}
        self._looked_at: set[str] = set()
        self._tiny: dict[str, FileText] = {}
        self.chars_ahead = 0
        self._expansions = {False: 1.0, True: 4.0}
        """Characters per byte, in the last plain file and in the last archive."""

    def read(self, name: str, known_length: int) -> FileText:
        """`known_length` is that of the text that the file may start with."""
        self._looked_at.discard(name)
        if text := self._tiny.pop(name, None) or self._collect(name):
            return text
        options = self._options_of(name)
        file = TextFile(f"{self._root}/{name}", options.input_config.encoding, self._beat)
        self._last = name, file
        return FileText(file, name, options, known_length)

    def signature_of(self, name: str) -> Signature | None:
        """As the file was when it was read, so that it is tried again if it has changed since."""
        now = look_at(self._root, name)
        return (
            (self._last[1].signature or now)
            if now and self._last and self._last[0] == name
            else now
        )

    def needs_more(self, names: deque[str]) -> bool:
        """Whether it is time to call `start_ahead` again for the files that wait."""
        return bool(self._started) or names[0] not in self._looked_at

    def start_ahead(self, names: Iterable[str], executor: Executor, batch_tokens: int) -> None:
        """Start reading up to a batch of these, so that workers read while the writer stores."""
        budget, most_chars = CHARS_A_TOKEN * batch_tokens, _MOST_CHARS_ON_A_CLUSTER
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
                task = _ReadTask(f"{self._root}/{name}", name, signature, options, chars, most)
                self._started[name] = task, executor.start(_read_ahead, task)
                self.chars_ahead += chars
            self._looked_at.add(name)
        self._read_tiny(tiny)

    def _read_tiny(self, names: list[str]) -> None:
        """Reading all and then parsing all is a third quicker. One that fails is left to `read`."""
        read = {}
        for name in names:
            options = self._options_of(name)
            file = TextFile(
                f"{self._root}/{name}", options.input_config.encoding, None, _SMALL_CHARS
            )
            with suppress(Exception):
                read[name] = FileText(file, name, options)
        for name, text in read.items():
            with suppress(Exception):
                text.listing(text.format, START, 64 * _SMALL_CHARS)
                self._tiny[name] = text

    def _options_of(self, name: str) -> ReadOptions:
        if (input_config := self._rules.of(name)) is not self._options.input_config:
            self._options = self._options._replace(input_config=input_config)
        return self._options

    def _collect(self, name: str) -> FileText | None:
        """The file as it was read ahead, unless it has changed since."""
        if name not in self._started:
            return None
        task, result = self._started.pop(name)
        self.chars_ahead -= task.likely_chars
        text = result()
        if text is None or task.signature != look_at(self._root, name):
            return None
        if isinstance(text, str):
            raise GloveStreamError(
                f"a worker cannot see {task.path} ({text}); "
                "every worker needs the input folder at the same path"
            )
        text.file.signature, text.file.on_beat = task.signature, self._beat
        self._expansions[is_named_as_archive(name)] = max(1.0, text.length / task.signature.size)
        return text


def _read_ahead(task: _ReadTask) -> FileText | str | None:
    """Read, parse and tokenize a file. A string says why this host cannot see it."""
    if (found := look_at("", task.path)) is None:
        return "it is not there"
    if _size_and_second(found) != _size_and_second(task.signature):
        return "its file there has another size or time"
    file = TextFile(task.path, task.options.input_config.encoding, most_bytes=task.most_chars)
    with suppress(Exception):  # the writer will meet it too, and set the file aside with the reason
        text = FileText(file, task.name, task.options)
        listing = text.listing(text.format, START, 64 * task.most_chars)
        for block in listing.kept if listing.kept and not listing.baskets else ():
            tokenized(block, task.options.tokenizer)
        text.let_go()
        return text
    return None


def _size_and_second(signature: Signature) -> tuple[int, int]:
    """A file's size and its time in whole seconds, which a copy on another host preserves."""
    return signature.size, signature.modified_ns // 10**9
