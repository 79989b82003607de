"""Counting the documents that the ledger says are due, in chunks of bounded size."""

from collections.abc import Iterator
from itertools import compress, pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np

from glove_stream.counts.batch import Batch
from glove_stream.documents.table import NOWHERE, State, is_due, is_in
from glove_stream.machine.arrays import Array, Bools, Longs
from glove_stream.sources import pairs
from glove_stream.sources.change import Change
from glove_stream.sources.identity import keys
from glove_stream.text.cursor import Problem
from glove_stream.text.formats.reader import Block
from glove_stream.text.tokens.numbered import MAX_FLAT_TOKENS, Origin, Tokenized
from glove_stream.text.tokens.splitter import TOO_LONG
from glove_stream.vocabulary.keys import hash_texts

TOO_MANY = (
    f"the document has more than {MAX_FLAT_TOKENS} tokens, the limit under flat weighting; "
    "it is skipped"
)
_KEPT_OUT = "the record's key is that of a forgotten one"

# For each document of a chunk, what its file says of it.
_FACTS = np.dtype(
    [
        *(("id", "i8"), ("block", "i4"), ("place", "i8"), ("line", "i8"), ("size", "i8")),
        *(("day", "i4"), ("is_dated", "?"), ("has_own_day", "?")),
        *(("key", "i8"), ("replaces", "?"), ("group", "i8"), ("follows", "i8")),
        *(("is_bad", "?"), ("is_left_out", "?"), ("is_too_large", "?"), ("overlong", "i4")),
    ]
)


class Defaults(msgspec.Struct, gc=False):
    """What holds for all the documents of a file or an update, unless a record says otherwise."""

    day: int
    is_dated: bool
    replaces: bool
    problems: list[Problem] = []
    """Those that counting finds are put here."""


class NumberedBlock(NamedTuple):
    """A block with the ids that the ledger has given its documents."""

    defaults: Defaults
    block: Block
    ids: Longs
    previous: int = 0
    """The id of the document before the first."""


class Chunk(NamedTuple):
    """Documents that are counted in one go: a part of a large block, or many small files."""

    blocks: list[NumberedBlock]
    facts: Array
    tokens: Tokenized
    span: slice
    """Which of the tokens are this chunk's."""
    to_rank: Array
    """In the first chunk only: the keyed records of all chunks' baskets, in their files' order."""


def chunks_of(
    blocks: list[NumberedBlock], tokens: Tokenized, is_flat: bool, batch: Batch
) -> Iterator[Chunk]:
    """`tokens` are those of all the blocks. No chunk is much over a batch, or cuts a basket."""
    facts, starts = _facts(blocks), np.cumsum(np.append(0, tokens.sizes + 1))
    facts["size"] = tokens.sizes
    np.add.at(facts["overlong"], tokens.overlong, 1)
    good = np.flatnonzero(~facts["is_bad"])
    firsts = np.flatnonzero(_begins_document(facts["group"][good]))
    sizes = np.add.reduceat(facts["size"][good], firsts)
    if is_flat:
        is_too_large = sizes > MAX_FLAT_TOKENS
        facts["is_too_large"][good] = np.repeat(is_too_large, np.diff(firsts, append=len(good)))
        sizes[is_too_large] = 0
    cuts = good[
        firsts[1:][np.diff(np.cumsum(batch.weights_of(sizes)) // batch.capacity) > 0]
    ].tolist()
    keyed = facts[(facts["key"] != 0) & (facts["group"] != 0) & ~facts["is_bad"]]
    to_rank = keyed[np.lexsort((keyed["id"], keyed["line"], keyed["block"]))]
    for first, stop in pairwise([0, *cuts, len(facts)] if len(facts) else []):
        yield Chunk(blocks, facts[first:stop], tokens, slice(starts[first], starts[stop]), to_rank)
        to_rank = to_rank[:0]


def count(change: Change, chunk: Chunk) -> None:
    facts, documents = chunk.facts, change.documents
    if len(chunk.to_rank):  # gathering them into baskets must not change which is the later
        _give_ranks(change, chunk.to_rank)
    rows = documents.get(facts["id"])
    is_tried = _is_tried(rows)
    is_bad = (is_tried & facts["is_bad"] & (rows["state"] != State.COUNTED)) | (
        facts["is_too_large"] & (is_tried | (rows["state"] == State.COUNTED))
    )
    if is_bad.any():
        change.take_out(facts["id"][is_bad], State.BAD)
        documents.set(facts["id"][is_bad], is_left_out=facts["is_left_out"][is_bad])
        is_first = _begins_document(facts["group"][is_bad]) & facts["is_too_large"][is_bad]
        _report(chunk, facts[is_bad][is_first], TOO_MANY)
    is_chosen = is_tried & ~is_bad & ~facts["is_bad"]
    # Unlike indexing, `compress` copies whole records, which is several times faster.
    _give_days(change, facts.compress(is_chosen), rows.compress(is_chosen))
    is_rewritten = _give_tags(change, chunk, rows, is_chosen)
    if (is_keyed := is_chosen & (facts["key"] != 0)).any():
        is_chosen[is_keyed] = _choose_by_key(change, chunk, facts[is_keyed])
    _report(chunk, np.repeat(facts, facts["overlong"] * is_chosen), TOO_LONG)
    if facts["group"].any():
        is_chosen = _with_whole_baskets(change, facts, is_chosen)
    if is_chosen.any():
        _add(change, chunk, is_chosen)
    if any(each.block.pairs for each in chunk.blocks):
        _keep_pairs(change, chunk, is_chosen)
    if change.details:
        _keep_details(change, chunk, is_chosen | is_rewritten, is_tried & (rows["rank"] == 0))


def _facts(blocks: list[NumberedBlock]) -> Array:
    sizes = [len(each.ids) for each in blocks]
    facts, first = np.zeros(sum(sizes), _FACTS), 0
    facts["id"] = np.concatenate([each.ids for each in blocks])
    facts["block"] = np.repeat(np.arange(len(blocks)), sizes)
    facts["place"] = np.arange(len(facts)) - (np.cumsum(sizes) - sizes)[facts["block"]]
    facts["line"] = np.concatenate([each.block.lines for each in blocks])
    for name in ("day", "is_dated", "replaces"):
        facts[name] = np.repeat([getattr(each.defaults, name) for each in blocks], sizes)
    for number, (_, block, ids, previous) in enumerate(blocks):
        if block.days or block.keys or block.groups or block.bad or block.continuing:
            own = facts[first : first + len(ids)]
            if block.days:
                own["has_own_day"] = has_day = np.asarray(block.days) != 0
                own["day"], own["is_dated"] = np.where(has_day, block.days, own["day"]), has_day
            if block.keys:
                own["key"] = hash_texts(list(block.keys)) * np.array([*map(bool, block.keys)])
            if block.groups:
                own["group"] = hash_texts(list(block.groups)) + number + 1
            own["is_bad"][list(block.bad)] = own["is_left_out"][list(block.left_out)] = True
            continuing = list(block.continuing)
            own["follows"][continuing] = np.append(previous, ids)[continuing]
        first += len(ids)
    return facts


def _begins_document(groups: Longs) -> Bools:
    """A mask of the records that begin a document. Adjacent ones of a group form a basket."""
    return (groups == 0) | (np.diff(groups, prepend=0) != 0)


def _report(chunk: Chunk, facts: Array, reason: str) -> None:
    for block, line in facts[["block", "line"]].tolist():
        chunk.blocks[block].defaults.problems.append((line, reason))


def _give_tags(change: Change, chunk: Chunk, rows: Array, is_chosen: Bools) -> Bools:
    """Returns a mask of the known records whose values have changed, as by a corrected label."""
    ids, has_tags = chunk.facts["id"], any(each.block.tags for each in chunk.blocks)
    if not (has_tags or change.details):
        return np.zeros_like(is_chosen)
    now, before = np.array(_column(chunk, "hashes", 0), np.uint64), rows["tagged_hash"]
    is_rewritten = now != np.where(before != 0, before, rows["hash"])
    is_rewritten &= is_chosen | is_in(rows, State.COUNTED)
    change.documents.set(ids[is_rewritten], tagged_hash=now[is_rewritten])
    if has_tags:
        change.tags.remove(ids[is_rewritten])
        is_tagged = is_chosen | is_rewritten | change.details.are_due(rows)
        change.tags.add(
            compress(zip(ids.tolist(), _column(chunk, "tags", ()), strict=True), is_tagged)
        )
    return is_rewritten


def _keep_details(change: Change, chunk: Chunk, is_changed: Bools, is_new: Bools) -> None:
    facts, keeper = chunk.facts, change.details
    ids, rows = facts["id"], change.documents.get(facts["id"])
    is_changed = is_changed & change.documents.is_live(rows) & ~rows["is_pair"]
    is_kept = (is_changed | keeper.are_due(rows)) & ~facts["is_bad"]
    if any(each.block.details for each in chunk.blocks):
        details = list(compress(_column(chunk, "details", None), is_kept))
        keeper.keep(ids[is_kept], details, facts["follows"][is_kept])
    if any(each.block.labels for each in chunk.blocks):
        labels = _column(chunk, "labels", "")
        keeper.keep_labels(ids[is_kept], list(compress(labels, is_kept)))
        is_ignored = is_new & is_in(rows, State.DUPLICATE) & ~facts["replaces"]
        holders = change.current.look_up(facts["key"][is_ignored])
        keeper.note_ignored(holders, list(compress(labels, is_ignored)))
    keeper.note_kept(ids[is_kept])


def _keep_pairs(change: Change, chunk: Chunk, is_chosen: Bools) -> None:
    given, ids = _column(chunk, "pairs", None), chunk.facts["id"]
    is_live = change.documents.is_live(change.documents.get(ids))
    is_kept = is_chosen & is_live & np.array([*map(bool, given)])
    pairs.keep(change, ids[is_kept], list(compress(given, is_kept)))


def _column(chunk: Chunk, name: str, default: object) -> list[Any]:
    """A column of the blocks, for the chunk's documents."""
    columns = [getattr(each.block, name) for each in chunk.blocks]
    places = zip(chunk.facts["block"].tolist(), chunk.facts["place"].tolist(), strict=True)
    return [columns[block][place] if columns[block] else default for block, place in places]


def _give_days(change: Change, facts: Array, rows: Array) -> None:
    """Date the documents. A known one keeps its day, and a stretch has its document's."""
    is_unset = (rows["day"] == 0) | facts["has_own_day"]
    unset = facts.compress(is_unset)
    change.documents.set(unset["id"], day=unset["day"], is_dated=unset["is_dated"])
    for own, earlier in unset[unset["follows"] != 0][["id", "follows"]].tolist():
        (row,) = change.documents.get(np.array([earlier]))
        if row["day"] and row["state"] <= State.COUNTED:
            change.documents.set(np.array([own]), day=row["day"], is_dated=row["is_dated"])


def _is_tried(rows: Array) -> Bools:
    is_bad: Bools = rows["state"] == State.BAD
    return is_due(rows) | is_bad


def _give_ranks(change: Change, facts: Array) -> None:
    rows = change.documents.get(facts["id"])
    is_new = _is_tried(rows) & (rows["rank"] == 0)
    new, rows = facts[is_new], rows[is_new]
    ranks = keys.new_ranks(change.state, new["day"], new["replaces"])
    to_beat = np.maximum(rows["rank_to_beat"], ranks * (rows["state"] == State.COUNTED))
    change.documents.set(new["id"], rank=ranks, rank_to_beat=to_beat)


def _choose_by_key(change: Change, chunk: Chunk, facts: Array) -> Bools:
    _give_ranks(change, facts)
    change.documents.set(facts["id"], key=facts["key"])
    won, kept_out = keys.choose_current(change, facts["id"])
    _report(chunk, facts[np.isin(facts["id"], kept_out)], _KEPT_OUT)
    return np.isin(facts["id"], won)


def _with_whole_baskets(change: Change, facts: Array, is_chosen: Bools) -> Bools:
    """A basket that gains a record is taken out and counted anew."""
    rows = change.documents.get(facts["id"])
    is_counted = is_in(rows, State.COUNTED) & ~facts["is_bad"]
    members = np.flatnonzero(is_chosen | is_counted)
    baskets = np.cumsum(_begins_document(facts["group"][members]))
    again = members[np.isin(baskets, baskets[is_chosen[members]]) & is_counted[members]]
    again = again[change.can_take_out(rows[again])]
    change.take_out(facts["id"][again], State.WAITING)
    is_chosen[again] = True
    return is_chosen


def _add(change: Change, chunk: Chunk, is_chosen: Bools) -> None:
    """Neighbouring documents with one origin make one entry of the change log."""
    facts, batch = chunk.facts.compress(is_chosen), change.batch
    begins = _begins_document(facts["group"])
    is_last = np.append(begins[1:], True)
    rows, leaders = change.documents.get(facts["id"]), np.flatnonzero(begins)[np.cumsum(begins) - 1]
    origins = np.array([rows[name][leaders] for name in ("source", "day", "is_dated")])
    is_first = np.append(True, np.diff(origins).any(axis=0)) | (facts["follows"] != 0)
    firsts = np.flatnonzero(is_first)

    sizes = np.add.reduceat(facts["size"], np.flatnonzero(begins))
    tokens = batch.number(chunk.tokens, _chosen_tokens(chunk, is_chosen, is_last), sizes)
    starts = np.append(0, np.cumsum(facts["size"] + is_last))
    edges, counts = starts[np.append(firsts, len(facts))], np.add.reduceat(facts["size"], firsts)
    entries = np.full(len(facts), NOWHERE, np.int64)
    within = starts[:-1] - starts[firsts][np.cumsum(is_first) - 1]
    pieces = firsts.tolist(), pairwise(edges.tolist()), counts.tolist(), origins.T[firsts].tolist()
    stops, follows = [*firsts[1:].tolist(), len(facts)], facts["follows"][firsts].tolist()
    for first, (start, end), size, (source, day, is_dated), stop, earlier in zip(
        *pieces, stops, follows, strict=True
    ):
        if size:
            place = None
            if earlier and first and earlier == facts["id"][first - 1]:
                place = int(entries[first - 1]), int(within[first - 1] + facts["size"][first - 1])
            elif earlier:
                place = _end_of(change, earlier, source)
            if place and place[0] == NOWHERE:  # the earlier stretch has no token
                place = None
            origin = Origin(source, day, bool(is_dated))
            entries[first:stop] = batch.add(tokens[start:end], size, origin, place)
    change.documents.set(
        facts["id"],
        state=State.COUNTED,
        entry=entries,
        start=within,
        size=facts["size"],
        is_rest=facts["follows"] != 0,
    )


def _chosen_tokens(chunk: Chunk, is_chosen: Bools, is_last: Bools) -> Array:
    """With a BREAK only after the last record of a basket."""
    tokens = chunk.tokens.tokens[chunk.span]
    if is_chosen.all() and is_last.all():
        return tokens
    is_kept = np.repeat(is_chosen, chunk.facts["size"] + 1)
    is_kept[(np.cumsum(chunk.facts["size"] + 1) - 1)[is_chosen][~is_last]] = False
    return tokens[is_kept]


def _end_of(change: Change, stretch: int, source: int) -> tuple[int, int] | None:
    """The context that a document goes on from. Not another source's: that may be forgotten."""
    (row,) = change.documents.get(np.array([stretch]))
    if row["state"] == State.COUNTED and row["source"] == source and row["size"]:
        return int(row["entry"]), int(row["start"] + row["size"])
    return None
