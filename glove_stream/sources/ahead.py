"""New files read and tokenized ahead of their turn, by threads or on a cluster.

A file that is in any way doubtful is left for `survey.py` and `identity.py`.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import filterfalse, groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from glove_stream.config import Input
from glove_stream.counts.batch import Batch
from glove_stream.errors import GloveStreamError, UnreadableInputError
from glove_stream.sources.bundle import MAX_FILE_BYTES
from glove_stream.sources.fingerprint import (
    DIGEST_BYTES,
    Fingerprint,
    Hasher,
    digest_of,
    short_ends,
)
from glove_stream.sources.folder import Signature, look_at, signature_of
from glove_stream.sources.ledger import Ledger
from glove_stream.text.cursor import Cursor
from glove_stream.text.dates import day_of_file
from glove_stream.text.decoding import TextFile
from glove_stream.text.formats.detection import is_named_as_archive
from glove_stream.text.formats.inspection import Inspection
from glove_stream.text.formats.reader import Claim, Part, claim_all
from glove_stream.text.piece import Origin, count_tokens
from glove_stream.text.recipes import Recipes
from glove_stream.text.tokens.splitter import Splitter
from glove_stream.vocabulary.keys import KeyedWords

_MOST_CHARS_HERE = 1 << 24  # a stop waits for the files that are being read
_MOST_CHARS_ON_A_CLUSTER = 1 << 28
_CHARS_A_TOKEN = 6
_MOST_EXPANSION = 16
"""An archive that grows more is read in its turn, so that files on the way stay bounded."""


class _Order(NamedTuple):
    root: Path
    name: str
    signature: Signature
    recipe: Input
    splitter: Splitter
    is_from_format_1: bool
    day: int
    likely_chars: int
    most_chars: int


class _Whole(NamedTuple):
    format: str
    fingerprint: Fingerprint
    milestones: list[list[bytes]]
    short_digests: list[bytes]
    """Of its starts that could be short texts."""
    parts: list[Part]


class ReadFile(Inspection):
    """It stands in for the survey of a new text."""

    previous = None

    def __init__(self, name: str, file: TextFile, recipe: Input, whole: _Whole) -> None:
        super().__init__(name, file, recipe)
        self.format, self.fingerprint, self._parts = whole.format, whole.fingerprint, whole.parts
        self.length = whole.fingerprint.length

    def read(
        self,
        format: str,
        splitter: Splitter,
        cursor: Cursor,
        origin: Origin,
        claim: Claim = claim_all,
    ) -> Iterator[Part]:
        for part in self._parts:
            own = Origin(origin.source, part.piece.origin.day)
            yield part._replace(piece=part.piece._replace(origin=own))


class ReadAhead:
    def __init__(self, root: Path, recipes: Recipes) -> None:
        self._root, self._recipes = root, recipes
        self._started: dict[str, tuple[_Order, Callable[[], _Whole | str | None]]] = {}
        self._looked_at: set[str] = set()
        self._chars = 0
        self._expansions = {False: 1.0, True: 4.0}
        """Characters for each byte, in the last plain file and in the last archive."""

    def start(self, names: Iterable[str], batch: Batch) -> None:
        """Keep up to a batch of these on the way, so that threads read while the writer stores.

        The ledger knows none of the paths.
        """
        store, header = batch.store, batch.store.header
        budget = _CHARS_A_TOKEN * store.batch_tokens
        most_chars = _MOST_CHARS_ON_A_CLUSTER
        if store.crew is store.workers:
            most_chars = min(_MOST_CHARS_HERE, budget // 8)
        splitter = Splitter(header.tokenizer, store.is_flat)
        for name in filterfalse(self._looked_at.__contains__, names):
            signature, recipe = look_at(self._root, name), self._recipes.of(name)
            # Which records are new depends on the store.
            if signature and MAX_FILE_BYTES < signature.size <= most_chars and not recipe.unique_by:
                chars = round(signature.size * self._expansions[is_named_as_archive(name)])
                if self._started and self._chars + chars > budget:
                    return
                most = min(most_chars, _MOST_EXPANSION * signature.size)
                how = recipe, splitter, header.is_from_format_1, day_of_file(name, time.time())
                order = _Order(self._root, name, signature, *how, chars, most)
                self._started[name] = order, store.crew.start(_read_whole, order)
                self._chars += chars
            self._looked_at.add(name)

    def take(self, name: str, file: TextFile, ledger: Ledger) -> ReadFile | None:
        """The file as it was read, if it has not changed since and is plainly a new text."""
        if name not in self._started:
            return None
        order, result = self._started[name]
        self.drop([name])
        whole = result()
        if whole is None or order.signature != signature_of(file.status):
            return None
        if isinstance(whole, str):
            raise GloveStreamError(
                f"a worker cannot see {self._root / name} ({whole}); "
                "every worker needs the input folder at the same path"
            )
        expansion = max(1.0, whole.fingerprint.length / order.signature.size)
        self._expansions[is_named_as_archive(name)] = expansion
        return ReadFile(name, file, order.recipe, whole) if _is_new(whole, ledger) else None

    def drop(self, names: Iterable[str]) -> None:
        """These have had their turn."""
        for name in self._looked_at.intersection(names):
            self._looked_at.remove(name)
            if name in self._started:
                self._chars -= self._started.pop(name)[0].likely_chars


def _read_whole(order: _Order) -> _Whole | str | None:
    """A string says why the file is not to be seen from here."""
    try:
        file = TextFile(f"{order.root}/{order.name}", order.recipe.encoding, lambda: None)
    except UnreadableInputError as error:
        return str(error)
    with closing(file):
        if _size_and_second(signature_of(file.status)) != _size_and_second(order.signature):
            return "its file there has another size or time"
        try:
            return _tokenized(file, order)
        except Exception:  # the writer will meet it too, and set the file aside with the reason
            return None


def _size_and_second(signature: Signature) -> tuple[int, int]:
    """What a faithful copy on another host keeps."""
    return signature.size, signature.modified_ns // 10**9


def _tokenized(file: TextFile, order: _Order) -> _Whole | None:
    hasher, short_digests = Hasher(), list[bytes]()

    def take_in(text: str) -> None:
        if not hasher.length:
            short_digests.extend(digest_of(text[:end]) for end in short_ends(text))
        hasher.feed_all(text)
        if hasher.length > order.most_chars:
            raise OverflowError

    inspection = Inspection(order.name, file, order.recipe)
    inspection.inspect(order.is_from_format_1, take_in)
    read = inspection.read(inspection.format, order.splitter, Cursor(), Origin(0, order.day))
    parts = list(_made_ready(read))
    if file.ends_inside_character or not any(count_tokens(part.piece.tokens) for part in parts):
        return None
    return _Whole(inspection.format, hasher.fingerprint(), hasher.milestones, short_digests, parts)


def _made_ready(parts: Iterator[Part]) -> Iterator[Part]:
    """Spare the writer the hashing of the words, and half of the bytes of the tokens."""
    for _, sharing in groupby(parts, lambda part: id(part.piece.words)):
        alike = list(sharing)
        words = KeyedWords(alike[0].piece.words)
        kind = np.min_scalar_type(-1 - len(words.keys))
        for part in alike:
            piece = part.piece._replace(words=words, tokens=part.piece.tokens.astype(kind))
            yield part._replace(piece=piece)


def _is_new(whole: _Whole, ledger: Ledger) -> bool:
    """Whether no known text can be the same, a start of it, or longer with the same start."""
    fingerprint = whole.fingerprint
    if any(map(ledger.with_digest, [fingerprint.digest, *whole.short_digests])):
        return False
    for level, milestones in zip(fingerprint.levels, whole.milestones, strict=True):
        if not ledger.knows_start(level[:DIGEST_BYTES]):
            return True
        if any(any(ledger.lengths_after(milestone)) for milestone in milestones):
            return False
    return fingerprint.is_short or not any(ledger.longer_sources(fingerprint))
