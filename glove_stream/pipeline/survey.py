"""The first reading of a file: is it text that we can use, and how much of it is known?"""

from collections import deque
from collections.abc import Iterator

from glove_stream.counts.ledger import Ledger, Source
from glove_stream.errors import UnreadableInputError
from glove_stream.machine.workers import Workers
from glove_stream.text.decoding import TextFile
from glove_stream.text.fingerprint import FIRST_MARK, Fingerprint
from glove_stream.text.formats import is_json_lines

_CHUNKS_KEPT = 8
_HEAD_CHARS = 1 << 16


class Survey:
    """Reads the whole file before any of it is counted, so that a bad file adds nothing."""

    def __init__(self, name: str, file: TextFile, ledger: Ledger, workers: Workers) -> None:
        self.file = file
        self.fingerprint = Fingerprint()
        self.prefixes: list[Source] = []
        """The known texts that this one starts with or equals, the longest last."""
        self.is_json = False
        self._workers = workers
        self._last_chunks: deque[tuple[str, Fingerprint]] = deque(maxlen=_CHUNKS_KEPT)

        for text in filter(None, file.chunks()):
            workers.beat()
            if not self.fingerprint.length:
                self.is_json = is_json_lines(name, text[:_HEAD_CHARS])
            self._match(text, ledger)
            self._last_chunks.append((text, self.fingerprint.copy()))
        if self._last_chunks and self._last_chunks[-1][0].endswith("\0" * 4):
            raise UnreadableInputError(
                "it ends in zero bytes, as a download does that is still being filled in"
            )

    def read_from(self, start: int) -> Iterator[tuple[str, Fingerprint]]:
        """The surveyed text from an offset on, with the fingerprint up to each chunk's end."""
        text, fingerprint = self._last_chunks[0]
        is_kept = fingerprint.length - len(text) <= start
        for text, fingerprint in self._last_chunks if is_kept else self._read_again():
            self._workers.beat()
            if fingerprint.length > start:
                yield text[start - fingerprint.length :], fingerprint

    def _read_again(self) -> Iterator[tuple[str, Fingerprint]]:
        fingerprint = Fingerprint()
        for text in self.file.chunks():
            text = text[: self.fingerprint.length - fingerprint.length]
            fingerprint.feed(text)
            if not self._agrees_with(fingerprint):
                break
            yield text, fingerprint
            if fingerprint.length == self.fingerprint.length:
                return
        raise UnreadableInputError("it changed while it was being read; it will be read again")

    def _agrees_with(self, again: Fingerprint) -> bool:
        if again.length == self.fingerprint.length:
            return again.digest == self.fingerprint.digest
        return again.marks == self.fingerprint.marks[: len(again.marks)]

    def _match(self, text: str, ledger: Ledger) -> None:
        """Hash the text, pausing at each length at which a known text could end."""
        fingerprint, done = self.fingerprint, 0
        while done < len(text):
            pause = fingerprint.length + 1
            if pause > FIRST_MARK:
                known = ledger.next_length(fingerprint.marks[-1], pause)
                pause = min(known or fingerprint.next_mark, fingerprint.next_mark)
            step = pause - fingerprint.length
            fingerprint.feed(text[done : done + step])
            done += step
            if fingerprint.length == pause and (source := ledger.with_digest(fingerprint.digest)):
                self.prefixes.append(source)
