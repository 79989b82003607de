"""A file's fingerprint, and the known texts that it starts with."""

from glove_stream.config import Input
from glove_stream.sources.fingerprint import Hasher, short_ends
from glove_stream.sources.ledger import Ledger
from glove_stream.sources.source import Source
from glove_stream.text.decoding import TextFile
from glove_stream.text.formats.inspection import Inspection


class Survey(Inspection):
    def __init__(
        self, name: str, file: TextFile, recipe: Input, previous: Source | None, ledger: Ledger
    ) -> None:
        """`previous` is what the path held when it was last read."""
        super().__init__(name, file, recipe)
        self.previous = previous
        self.starts: list[Source] = []
        """The known texts that this one starts with and goes on from, the longest last."""
        self._hasher = Hasher()
        self._pauses = {previous.length} if previous else set()
        """The lengths at which a known text may end."""
        self.inspect(ledger.header.is_from_format_1, lambda text: self._hash(text, ledger))
        self.fingerprint = self._hasher.fingerprint()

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
                if not ledger.knows_start(hasher.last_level):  # so no known text ends further on
                    pauses.clear()
                    hasher.feed_all(text, done + step)
                    return
                pauses.update(ledger.lengths_after(hasher.last_milestone))
            done += step
