"""A running hash of a text, by which the ledger knows it and anything that starts like it."""

import copy
import hashlib

FIRST_MARK = 256
"""Texts shorter than this start alike by chance too often to be taken for one another."""


class Fingerprint:
    def __init__(self) -> None:
        self._hash = hashlib.sha256()
        self.length = 0
        self.marks: list[bytes] = []

    @property
    def digest(self) -> bytes:
        return self._hash.digest()[:16]

    @property
    def next_mark(self) -> int:
        return FIRST_MARK << len(self.marks)

    def feed(self, text: str) -> None:
        while text:
            room = self.next_mark - self.length
            self._hash.update(text[:room].encode(errors="surrogatepass"))
            self.length += min(room, len(text))
            text = text[room:]
            if self.length == self.next_mark:
                self.marks.append(self.digest)

    def copy(self) -> "Fingerprint":
        twin = copy.copy(self)
        twin._hash, twin.marks = self._hash.copy(), self.marks.copy()
        return twin
