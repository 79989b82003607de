"""The first reading of a file: is it text that we can use, and what known texts start it?"""

from collections import deque
from collections.abc import Callable, Iterator

from glove_stream.errors import UnreadableInputError
from glove_stream.sources.fingerprint import Hasher, short_ends
from glove_stream.sources.ledger import Ledger
from glove_stream.sources.source import Source
from glove_stream.text.decoding import TextFile
from glove_stream.text.formats import HEAD_CHARS, format_of

_CHUNKS_KEPT = 8


class Survey:
    """Reads the whole file before any of it is counted, so that a bad file adds nothing."""

    def __init__(
        self,
        name: str,
        file: TextFile,
        previous: Source | None,
        ledger: Ledger,
        beat: Callable[[], None],
    ) -> None:
        """`previous` is what the path held when it was last read."""
        self.name, self.file, self.previous = name, file, previous
        self.starts: list[Source] = []
        """The known texts that this one starts with and goes on from, the longest last."""
        self._beat = beat
        self._hasher = Hasher()
        self._pauses = {previous.length} if previous else set()
        """The lengths at which a known text may end."""
        self._chunk_hashes: list[tuple[int, int]] = []
        self._last_chunks: deque[str] = deque(maxlen=_CHUNKS_KEPT)

        head, self.format = "", ""
        for text in filter(None, file.chunks()):
            beat()
            if not self.format:
                # A log that was truncated under its writer starts with zero bytes.
                head = (head + text).lstrip("\0")[:HEAD_CHARS]
                self.format = format_of(name, head) if len(head) == HEAD_CHARS else ""
            self._hash(text, ledger)
            self._chunk_hashes.append((len(text), hash(text)))
            self._last_chunks.append(text)
        self.format = self.format or format_of(name, head)
        if self._last_chunks and self._last_chunks[-1].endswith("\0" * 4):
            raise UnreadableInputError(
                "it ends in zero bytes, as a download does that is still being filled in"
            )
        self.fingerprint = self._hasher.fingerprint()

    def read_from(self, start: int) -> Iterator[str]:
        """The surveyed text from an offset on, whatever has been appended since."""
        offset = self.fingerprint.length - sum(map(len, self._last_chunks))
        chunks = iter(self._last_chunks)
        if start < offset:
            offset, chunks = 0, self._read_again()
        for text in chunks:
            self._beat()
            if offset + len(text) > start:
                yield text[max(0, start - offset) :]
            offset += len(text)

    def _read_again(self) -> Iterator[str]:
        chunks = filter(None, self.file.chunks())
        for length, expected in self._chunk_hashes:
            text = next(chunks, "")[:length]
            if hash(text) != expected:
                raise UnreadableInputError(
                    "it changed while it was being read; it will be read again"
                )
            yield text

    def _hash(self, text: str, ledger: Ledger) -> None:
        hasher, pauses, done = self._hasher, self._pauses, 0
        if not hasher.length:
            pauses.update(short_ends(text))
        while done < len(text):
            if hasher.length in pauses:
                pauses.remove(hasher.length)
                known = ledger.with_digest(hasher.digest)
                if known and known.length == hasher.length:
                    self.starts.append(known)
            step = min((hasher.next_milestone, *pauses)) - hasher.length
            if hasher.feed(text[done : done + step]):
                pauses.update(ledger.lengths_after(hasher.last_milestone))
            done += step
