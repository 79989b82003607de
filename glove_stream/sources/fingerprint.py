"""How a text is known without keeping it: by hashes of all of it, and of its starts."""

import hashlib

import msgspec

SHORT = 256
"""Texts under this many characters start alike by chance too often to be taken for one another."""

DIGEST_BYTES = 16
MILESTONE_BYTES = 8
_MILESTONES_A_LEVEL = 64
_LEAST_SPACING = 32  # any closer, and the hashes would give the text away


class Fingerprint(msgspec.Struct, array_like=True, gc=False):
    length: int = 0
    """In characters, after decompression and decoding."""
    digest: bytes = b""
    levels: list[bytes] = []
    """For the first 256, 512, 1024, ... characters: their digest, and then two bytes of the
    digest at each milestone on the way to the next level."""
    last_milestone: bytes = b""

    @property
    def is_short(self) -> bool:
        return self.length < SHORT

    def may_be_start_of(self, other: "Fingerprint") -> bool:
        """True if the two agree up to this one's last milestone. The rest is not known."""
        if self.is_short or other.length <= self.length:
            return False
        ours, theirs = self.levels[-1], other.levels[len(self.levels) - 1]
        return theirs.startswith(ours) or ours.startswith(theirs)


class Hasher:
    def __init__(self) -> None:
        self._hash = hashlib.sha256()
        self._levels: list[bytes] = []
        self.length = 0
        self.next_milestone = SHORT
        self.milestones: list[list[bytes]] = []
        """By level."""

    @property
    def last_milestone(self) -> bytes:
        return self.milestones[-1][-1] if self.milestones else b""

    @property
    def digest(self) -> bytes:
        return self._hash.digest()[:DIGEST_BYTES]

    @property
    def last_level(self) -> bytes:
        return self._levels[-1][:DIGEST_BYTES]

    def fingerprint(self) -> Fingerprint:
        return Fingerprint(self.length, self.digest, self._levels, self.last_milestone)

    def feed_all(self, text: str, done: int = 0) -> None:
        """From `done` on, past any number of milestones."""
        offset = done - self.length
        while self.feed(text[offset + self.length : offset + self.next_milestone]):
            pass

    def feed(self, text: str) -> bool:
        """`text` must not pass the next milestone. Returns whether it reached it."""
        self._hash.update(text.encode(errors="surrogatepass"))
        self.length += len(text)
        if self.length < self.next_milestone:
            return False
        digest, level = self.digest, 1 << self.length.bit_length() - 1
        if self.length == level:
            self._levels.append(digest)
            self.milestones.append([])
        else:
            self._levels[-1] += digest[:2]
        self.milestones[-1].append(digest[:MILESTONE_BYTES])
        self.next_milestone += max(_LEAST_SPACING, level // _MILESTONES_A_LEVEL)
        return True


def digest_of(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:DIGEST_BYTES]


def fingerprint_of(text: str) -> Fingerprint:
    if len(text) < SHORT:  # it passes no milestone
        return Fingerprint(len(text), digest_of(text))
    hasher = Hasher()
    hasher.feed_all(text)
    return hasher.fingerprint()


def short_ends(text: str) -> list[int]:
    """The lengths at which a short text may have been paused: the ends of its lines."""
    ends, end = [], 0
    while end := text.find("\n", end, SHORT - 1) + 1:
        ends.append(end)
    return ends
