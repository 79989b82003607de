"""Sources from store formats 1 and 2, which kept hashes of characters and no list of documents.

Such a source has one document, with its own id, that stands for all of its text. `adopting.py`
lists the real ones when it meets a file that holds the text. Until then, this is all that is known.
"""

import hashlib
import zlib
from array import array
from collections.abc import Iterable, Iterator

import msgspec

from glove_stream.sources.identity.cut_lines import DOCUMENT_END
from glove_stream.storage.transaction import Transaction, number_key
from glove_stream.text.file_text import DIGEST_BYTES, SHORT

_MILESTONES_A_LEVEL = 64
_LEAST_SPACING = 32
_GROUP_WORDS = 8
_ANY = 0


class OldText(msgspec.Struct):
    levels: list[bytes]
    """For the first 256, 512, 1024, ... characters: their digest, and then two bytes of the
    digest at each milestone on the way to the next level."""
    start: int
    """The characters before this one are forgotten text."""
    is_finished: bool
    open_entry: int | None
    """The first entry that an append could change, if that entry begins a document."""
    checks: bytes | None
    """For a forgotten text: a checksum of two bytes for every few words."""


class Unlisted:
    def __init__(self, txn: Transaction) -> None:
        self._txn, self._had_any = txn, bool(txn.size("unlisted"))

    def __bool__(self) -> bool:
        """Whether the store had any when the transaction began."""
        return self._had_any

    def get(self, source_id: int) -> OldText | None:
        packed = self._txn.get("unlisted", number_key(source_id))
        return None if packed is None else msgspec.msgpack.decode(packed, type=OldText)

    def put(self, source_id: int, old: OldText) -> None:
        self._txn.put("unlisted", number_key(source_id), msgspec.msgpack.encode(old))

    def remove(self, source_id: int) -> None:
        self._txn.delete("unlisted", number_key(source_id))


def somewhere_from(first_entry: int) -> int:
    """The `entry` of a document that lies among its source's old entries, from this one on."""
    return -2 - first_entry


def first_entry_of(entry: int) -> int:
    return -2 - entry


def levels_of(chunks: Iterable[str]) -> list[bytes]:
    """Compute `OldText.levels` for a text."""
    state, levels, length, milestone = hashlib.sha256(), list[bytes](), 0, SHORT
    for text in chunks:
        done = 0
        while done < len(text):
            part = text[done : done + milestone - length]
            state.update(part.encode(errors="surrogatepass"))
            done, length = done + len(part), length + len(part)
            if length == milestone:
                level = 1 << length.bit_length() - 1
                if length == level:
                    levels.append(state.digest()[:DIGEST_BYTES])
                else:
                    levels[-1] += state.digest()[:2]
                milestone += max(_LEAST_SPACING, level // _MILESTONES_A_LEVEL)
    return levels


def may_be_start_of(levels: list[bytes], old: OldText) -> bool:
    """True if the two agree up to the first one's last milestone. The rest is not known."""
    if not 0 < len(levels) <= len(old.levels):
        return False
    ours, theirs = levels[-1], old.levels[len(levels) - 1]
    return theirs.startswith(ours) or ours.startswith(theirs)


def passes_checks(words: Iterable[str], checks: bytes) -> bool:
    """Whether a text matches the checksums. An unfinished line's last words are unchecked."""
    known = iter(array("H", checks))
    return all(next(known, None) in (check, _ANY) for check in _checks(words))


def _checks(words: Iterable[str]) -> Iterator[int]:
    """A checksum for each group of words that is complete, whatever may follow it."""
    group: list[str] = []
    for word in words:
        if len(group) == _GROUP_WORDS or word == DOCUMENT_END:
            check = zlib.crc32("\t".join(group).encode(), word == DOCUMENT_END) % 0xFFFF + 1
            yield _ANY if "" in group else check
            group = []
        if word != DOCUMENT_END:
            group.append(word)
