"""Reading one segment: some documents, their excerpts, and the index of their words.

`docs/formats.md` lists its arrays.
"""

import os
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby

import msgspec
import numpy as np

from glove_stream.errors import SnapshotError
from glove_stream.machine.arrays import Array, Bools, Floats, Ids, Longs, is_first, ranges
from glove_stream.machine.compression import ZstdError, decompress
from glove_stream.snapshots.search.bundle import Bundle
from glove_stream.snapshots.search.files import SegmentFiles
from glove_stream.snapshots.search.hit import Hit
from glove_stream.text.dates import iso_day

NO_FILE = -1


class ShownDocument(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    id: str
    text: str
    tags: tuple[tuple[str, str], ...] = ()
    fields: dict[str, str | list[str]] = {}


_decode_block = msgspec.json.Decoder(list[msgspec.Raw]).decode
_decode_document = msgspec.json.Decoder(ShownDocument).decode


class Segment:
    """A document is named by its index here. A dead one stays until the segment is rebuilt."""

    def __init__(self, files: SegmentFiles) -> None:
        self.files, self.content = files, files.content
        self.is_live: Bools = files.places["is_live"]
        self.vectors: Floats = files.vectors["vectors"]
        self.first_excerpts: Array = self.content["first_excerpts"]
        self.token_offsets: Array = self.content["token_offsets"]
        self.posting_offsets: Array = self.content["posting_offsets"]

    @cached_property
    def dead_excerpts(self) -> Longs:
        return self.excerpts_of(np.flatnonzero(~self.is_live))

    @cached_property
    def live_tokens(self) -> int:
        return len(self.content["tokens"]) - int(self.sizes_of(self.dead_excerpts).sum())

    @cached_property
    def paths(self) -> list[str]:
        return os.fsdecode(self.files.places["paths"].tobytes()).split("\0")[:-1]

    def excerpts_of(self, documents: Longs) -> Longs:
        return ranges(self.first_excerpts[documents], self.first_excerpts[documents + 1])

    def documents_of(self, excerpts: Longs) -> Longs:
        firsts = self.first_excerpts
        return firsts.searchsorted(excerpts.astype(firsts.dtype), "right") - 1

    def sizes_of(self, excerpts: Longs) -> Longs:
        return self.token_offsets[excerpts + 1] - self.token_offsets[excerpts]

    def tokens_of(self, excerpts: Longs) -> tuple[Array, Longs]:
        """Their words, and for each the index of its excerpt among these."""
        starts, stops = self.token_offsets[excerpts], self.token_offsets[excerpts + 1]
        owners = np.arange(len(excerpts)).repeat(stops - starts)
        return self.content["tokens"][ranges(starts, stops)], owners

    def spelling(self, word: int) -> str:
        start, stop = self._word_ends[word : word + 2]
        return self.content["words"][start + 1 : stop].tobytes().decode(errors="replace")

    def words_with(self, terms: Ids) -> tuple[Ids, Longs]:
        """Each word that has any of some terms, once for each, and the index of that term."""
        known = self.content["terms"]
        starts, stops = known.searchsorted(terms), known.searchsorted(terms, "right")
        words = self.content["term_words"][ranges(starts, stops)]
        return words, np.arange(len(terms)).repeat(stops - starts)

    def live_excerpts_with(self, words: Array) -> Longs:
        """How many there are for each word. The dead never count, so no merge moves a score."""
        counts = self.posting_offsets[words + 1] - self.posting_offsets[words]
        return counts - self._dead_excerpts_with[words] if len(self.dead_excerpts) else counts

    def with_key(self, kind: str, key: int) -> Longs:
        """The live documents that have an "id" or a "tag"."""
        keys, wanted = self.content[f"{kind}_keys"], np.uint64(key)
        span = slice(keys.searchsorted(wanted), keys.searchsorted(wanted, "right"))
        documents = self.content[f"{kind}_documents"][span].astype(np.int64)
        return documents[self.is_live[documents]]

    def shown(self, documents: Longs) -> Iterator[ShownDocument]:
        firsts, offsets = self.content["block_firsts"], self.content["block_offsets"]
        blocks = (firsts.searchsorted(documents, "right") - 1).tolist()
        for block, own in groupby(zip(blocks, documents.tolist(), strict=True), lambda p: p[0]):
            packed = self.content["blocks"][offsets[block] : offsets[block + 1]]
            try:
                found, first = _decode_block(decompress(packed.data)), int(firsts[block])
                yield from [_decode_document(found[document - first]) for _, document in own]
            except (ZstdError, ValueError) as error:
                raise SnapshotError(f"the snapshot's documents are damaged: {error}") from error

    def hits(self, documents: Longs, score: float | None = None) -> Iterator[Hit]:
        places = self.files.places
        columns = (
            a[documents].tolist() for a in (places["files"], places["lines"], self.content["days"])
        )
        for shown, file, line, day in zip(self.shown(documents), *columns, strict=True):
            tags = dict[str, list[str]]()
            for field, value in shown.tags:
                tags.setdefault(field, []).append(value)
            source = None if file == NO_FILE else self.paths[file]
            date = iso_day(day) if day else None
            yield Hit(shown.id, score, shown.text, source, line or None, date, tags, shown.fields)

    @cached_property
    def _word_ends(self) -> Longs:
        return np.append(-1, np.flatnonzero(self.content["words"] == ord("\n")))

    @cached_property
    def _dead_excerpts_with(self) -> Longs:
        words, owners = self.tokens_of(self.dead_excerpts)
        pairs = np.sort(words.astype(np.int64) << 32 | owners)
        return np.bincount(pairs[is_first(pairs)] >> 32, minlength=len(self.posting_offsets))


def words_in(content: Bundle) -> list[str]:
    return content["words"].tobytes().decode().split("\n")[:-1]
