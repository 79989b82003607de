"""Making a segment's arrays from its documents and their tokens."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import compress, pairwise

import msgspec
import numpy as np

from glove_stream.machine import compression
from glove_stream.machine.arrays import Array, Bools, Longs, is_first
from glove_stream.snapshots.search.bundle import Bundle
from glove_stream.snapshots.search.files import DocumentFiles, SegmentFiles
from glove_stream.snapshots.search.keys import id_key, tag_key, terms_of
from glove_stream.snapshots.search.ranking import MOST_IMPACT, saturated
from glove_stream.snapshots.search.segment import NO_FILE, Segment, ShownDocument, words_in
from glove_stream.text.tokens.numbered import DocumentTokens

EXCERPT_TOKENS = 256
COLUMNS = ("numbers", "checks", "days", "is_named")
"""The arrays of a segment's content that have an item for each document."""
_BLOCK_CHARS = 1 << 14
_CHARS_A_DOCUMENT = 64


def content_of(
    documents: Sequence[ShownDocument], found: DocumentTokens, columns: Mapping[str, Array]
) -> Bundle:
    is_used = np.zeros(len(found.words), np.bool_)
    is_used[found.tokens] = True
    words = list(compress(found.words, is_used.tolist()))
    tokens = (np.cumsum(is_used) - 1).astype(np.min_scalar_type(len(words)))[found.tokens]
    first_excerpts, token_offsets = _cut(found.sizes)
    terms, term_words = terms_of(words)
    key_of = cache(tag_key)
    tags = [(key_of(*tag), n) for n, document in enumerate(documents) for tag in document.tags]
    return Bundle.of(
        {
            **columns,
            **_blocks(documents),
            **_index("id", [(id_key(each.id), n) for n, each in enumerate(documents)]),
            **_index("tag", tags),
            "first_excerpts": first_excerpts,
            "token_offsets": token_offsets,
            "tokens": tokens,
            "words": np.frombuffer("\n".join([*words, ""]).encode(), np.uint8),
            "terms": terms,
            "term_words": term_words,
            **_postings(tokens, np.diff(token_offsets), len(words)),
        }
    )


def places_of(is_live: Bools, paths: Sequence[str], files: Array, lines: Array) -> Bundle:
    """`files` are indexes into `paths`. Only the paths of live documents are kept."""
    files = np.where(is_live, files, NO_FILE)
    used = np.unique(files[files != NO_FILE]).tolist()
    kept = {path: number for number, path in enumerate(sorted({paths[file] for file in used}))}
    numbers = np.full(len(paths) + 1, NO_FILE, np.int32)
    numbers[used] = [kept[paths[file]] for file in used]
    joined = os.fsencode("\0".join([*kept, ""]))
    lines = np.where(files == NO_FILE, 0, lines)
    return Bundle.of(
        {
            "is_live": is_live,
            "files": numbers[files],
            "lines": lines.astype(np.min_scalar_type(lines.max(initial=0))),
            "paths": np.frombuffer(joined, np.uint8),
        }
    )


def without_dead(documents: DocumentFiles) -> DocumentFiles:
    """The same documents, with no trace of those that were replaced or removed."""
    return documents._replace(segments=[_live_part(Segment(each)) for each in documents.segments])


def _live_part(segment: Segment) -> SegmentFiles:
    if segment.is_live.all():
        return segment.files
    live, places = np.flatnonzero(segment.is_live), segment.files.places
    excerpts = segment.excerpts_of(live)
    sizes = np.diff(segment.token_offsets[segment.first_excerpts])[live]
    found = DocumentTokens(words_in(segment.content), segment.tokens_of(excerpts)[0], sizes)
    columns = {name: segment.content[name][live] for name in COLUMNS}
    return SegmentFiles(
        content_of(list(segment.shown(live)), found, columns),
        Bundle.of({"vectors": segment.vectors[excerpts]}),
        places_of(
            segment.is_live[live], segment.paths, places["files"][live], places["lines"][live]
        ),
    )


def _cut(sizes: Longs) -> tuple[Array, Longs]:
    """Cut long documents into equal excerpts. Returns each one's first, and where those start."""
    parts = np.maximum(1, -(-sizes // EXCERPT_TOKENS))
    firsts, owners = np.append(0, np.cumsum(parts)), np.arange(len(sizes)).repeat(parts)
    within = sizes[owners] * (np.arange(len(owners)) - firsts[owners]) // parts[owners]
    starts = (np.cumsum(sizes) - sizes)[owners] + within
    return firsts.astype(np.int32), np.append(starts, sizes.sum())


def _postings(tokens: Array, sizes: Longs, words: int) -> dict[str, Array]:
    pairs = tokens.astype(np.int64)
    pairs <<= 32
    pairs |= np.arange(len(sizes), dtype=np.int32).repeat(sizes)
    pairs.sort()
    firsts = np.flatnonzero(is_first(pairs))
    pairs, uses = pairs[firsts], np.diff(firsts, append=len(pairs)).astype(np.float32)
    excerpts = pairs.astype(np.int32)
    lengths = (sizes / max(1, sizes.mean())).astype(np.float32)
    return {
        "posting_offsets": pairs.searchsorted(np.arange(words + 1) << 32),
        "postings": excerpts,
        "impacts": np.ceil(saturated(uses, lengths[excerpts]) * MOST_IMPACT).astype(np.uint8),
    }


def _index(kind: str, keyed: list[tuple[int, int]]) -> dict[str, Array]:
    keys, documents = np.array(keyed, np.uint64).reshape(-1, 2).T
    order = np.argsort(keys, kind="stable")
    return {f"{kind}_keys": keys[order], f"{kind}_documents": documents[order].astype(np.int32)}


def _blocks(documents: Sequence[ShownDocument]) -> dict[str, Array]:
    """Neighbours are compressed together, but so few that a hit is quick to unpack."""
    ends = np.cumsum([len(each.text) + _CHARS_A_DOCUMENT for each in documents])
    firsts = np.flatnonzero(is_first(ends // _BLOCK_CHARS))
    blocks = [
        compression.compress(msgspec.json.encode(documents[first:stop]))
        for first, stop in pairwise([*firsts.tolist(), len(documents)])
    ]
    return {
        "block_firsts": firsts,
        "block_offsets": np.cumsum([0, *map(len, blocks)]),
        "blocks": np.frombuffer(b"".join(blocks), np.uint8),
    }
