"""Taking documents out of the counts for good, and letting them back in."""

import os

import numpy as np

from glove_stream.display import printable
from glove_stream.documents.spans import NO_IDS, to_ids, to_spans
from glove_stream.documents.table import State, is_in
from glove_stream.errors import RefusedError
from glove_stream.machine.arrays import Longs
from glove_stream.sources.change import Change
from glove_stream.sources.identity.ledger import DeferredWork, Ledger
from glove_stream.sources.identity.source import PYTHON, Source
from glove_stream.sources.removal.deferred import Holders
from glove_stream.vocabulary.keys import hash_texts

_MAY_COUNT = State.WAITING, State.COUNTED, State.BAD, State.DUPLICATE
_NAMES_SHOWN = 20
_WITHHELD = "the reason is withheld, since it may have quoted what was forgotten"


def find_sources(ledger: Ledger, names: list[bytes], ids: list[int], undo: bool) -> list[Source]:
    """All that was ever read at some paths or under them, and the sources with some ids."""
    known = [source for source in ledger.sources() if source.format != PYTHON] if names else []
    found = []
    for name in names:
        record = ledger.path(name)
        held = record.source if record and record.form.ids else None
        own = [source for source in known if _name_under(source, [name]) or source.id == held]
        if not own:
            raise RefusedError(f'{_shown(name)} has not been counted; see "glove-stream inputs"')
        found += [each for each in own if each.has_forgotten or not undo] or own[-1:]
    for source_id in ids:
        if (source := ledger.source(source_id)) is None:
            raise RefusedError(f'no input has the id {source_id}; see "glove-stream inputs"')
        found.append(source)
    for source in found:
        if undo and not source.has_forgotten:
            raise RefusedError(f"{_shown(source.names[-1])} has not been forgotten")
    return list({source.id: source for source in found}.values())


def forget(change: Change, sources: list[Source], named: list[bytes]) -> list[str]:
    """The hashes stay, so that neither a scan nor a copy brings the documents back."""
    ledger, documents, lines = change.ledger, change.documents, []
    records = list(ledger.paths(with_absent=True)) if sources else []
    going = {source.id for source in sources}
    others = Holders(record for record in records if record.source not in going)
    for source in sources:
        name = _name_under(source, named) or source.names[-1]
        ids = _with_equal_records(change, to_ids(source.all_ids))
        rows = documents.get(ids)
        is_taken = np.isin(rows["source"], list(going)) | ~others.hold(ids)
        taken = ids[is_taken & is_in(rows, *_MAY_COUNT)]
        if source.is_forgotten and not len(taken):
            lines.append(f"{_shown(name)} was already forgotten")
            continue
        lines.append(f"forgot {_shown(name)} ({ledger.tokens(source.id):,} tokens)")
        if also := {*source.names, *(each.name for each in others.of(taken))} - {name}:
            lines.append(f"some or all of that text was also read from {_listed(also)}")
        if stay := others.of(ids[~is_taken & (rows["state"] == State.COUNTED)]):
            lines.append(f"the part that came from {_listed({e.name for e in stay})} stays counted")
        keep_out(change, taken, State.FORGOTTEN)
        mark_forgotten(change, source.id)
    return lines


def keep_out(change: Change, ids: Longs, state: State) -> None:
    rows = change.documents.get(ids)
    change.take_out(ids, state)
    change.batch.note_forgetting()
    if rows["key"].any():
        change.ledger.defer(DeferredWork(changed=to_spans(ids[rows["key"] != 0])))
    for source in filter(None, map(change.ledger.source, set(rows["source"].tolist()))):
        source.has_forgotten = True
        change.ledger.put(source)


def mark_forgotten(change: Change, source_id: int) -> None:
    if source := change.ledger.source(source_id):
        source.has_forgotten = source.is_forgotten = True
        source.drop_problems()
        change.ledger.put(source)


def readmit(change: Change, sources: list[Source]) -> list[str]:
    """Forgotten documents wait again, and count once a file that holds them is read."""
    ledger, documents = change.ledger, change.documents
    id_lists = _with_equal_records(change, np.concatenate([NO_IDS, *(to_ids(s.all_ids) for s in sources)]))
    ids = id_lists[documents.column(id_lists, "state") == State.FORGOTTEN]
    documents.set(ids, state=State.WAITING)
    ledger.defer(DeferredWork(changed=to_spans(ids), sources=[s.id for s in sources]))
    touched = {source.id for source in sources}.union(documents.column(ids, "source").tolist())
    for source_id in touched:
        if source := ledger.source(source_id):
            if change.unlisted.get(source_id):  # which of its documents those are is not known
                change.take_out(to_ids(source.all_ids), State.WAITING)
                change.unlisted.remove(source_id)
                ledger.defer(DeferredWork(changed=source.all_ids))
            states = documents.column(to_ids(source.all_ids), "state")
            source.is_forgotten = False
            source.has_forgotten = bool((states >= State.FORGOTTEN).any())
            ledger.put(source)
    names = dict.fromkeys(_shown(source.names[-1]) for source in sources)
    return [f"{name} will be counted again once it is in the input folder" for name in names]


def find_record(change: Change, key: str, undo: bool) -> int:
    """The document that stands for a key."""
    (current_id,) = current = change.current.of(hash_texts([key]))
    (row,) = rows = change.documents.get(current)
    if row["state"] == State.GONE or (undo and row["state"] != State.ERASED):
        state = "been forgotten by" if undo else "been counted under"
        raise RefusedError(
            f"no record has {state} that key; give a value for each field of input.unique_by"
        )
    is_listed = current_id >= change.state.first_listed_source
    if not (is_listed and change.can_take_out(rows).all()):
        source = change.ledger.source(int(row["source"]))
        name = _shown(source.names[-1]) if source else "its file"
        raise RefusedError(
            f"an earlier release counted that record from {name}, without noting which tokens are "
            f'its own; put the file back and "glove-stream run --once", or forget all of {name}'
        )
    return int(current_id)


def forget_record(change: Change, document: int, undo: bool) -> str:
    ids = np.array([document])
    if undo:
        _let_wait(change, ids)
        return "the record will be counted again once a file in the input folder holds it"
    tokens = change.documents.column(ids, "size")[0]
    keep_out(change, ids, State.ERASED)
    return f"forgot the record{f' ({tokens:,} tokens)' if tokens else ''} and blocked its key"


def find_tagged(change: Change, conditions: list[tuple[str, str]], undo: bool) -> Longs:
    """The documents that have all of some tags."""
    ids = change.tags.having(conditions)
    rows = change.documents.get(ids)
    is_chosen = is_in(rows, State.ERASED) if undo else is_in(rows, *_MAY_COUNT, State.FORGOTTEN)
    if not len(ids) or (undo and not is_chosen.any()):
        none = "no document has been forgotten by that tag" if undo else "no document has that tag"
        raise RefusedError("; ".join([none, *change.tags.notes(conditions, change.documents)]))
    return ids[is_chosen]


def forget_tagged(change: Change, ids: Longs, undo: bool) -> str:
    if undo:
        _let_wait(change, ids)
        return f"{len(ids):,} documents will be counted again once an input file holds them"
    tokens = change.documents.column(ids, "size").sum()
    keep_out(change, ids, State.ERASED)
    return (
        f"forgot {len(ids):,} documents ({tokens:,} tokens); to keep new ones out, use input.where"
    )


def _let_wait(change: Change, ids: Longs) -> None:
    change.documents.set(ids, state=State.WAITING)
    change.ledger.defer(DeferredWork(changed=to_spans(ids)))


def withhold_reasons(ledger: Ledger) -> None:
    """Why a record was skipped may be said in its own words."""
    for source in ledger.sources_with_problems():
        source.problems = [(line, _WITHHELD) for line, _ in source.problems]
        source.open_problems = [(line, _WITHHELD) for line, _ in source.open_problems]
        ledger.put(source)


def _with_equal_records(change: Change, ids: Longs) -> Longs:
    """A record that two files hold alike has its tokens under the first one's document."""
    rows = change.documents.get(ids)
    keyed = rows[rows["key"] != 0]
    keys, places = np.unique(keyed["key"], return_inverse=True)
    current = change.current.of(keys)[places]
    return np.union1d(ids, current[change.documents.column(current, "hash") == keyed["hash"]])


def _name_under(source: Source, paths: list[bytes]) -> bytes | None:
    """The source's latest name that is one of these paths or lies under one."""
    folders = tuple(b"" if path == b"." else path + b"/" for path in paths)
    return next((n for n in reversed(source.names) if n in paths or n.startswith(folders)), None)


def _shown(name: bytes) -> str:
    return printable(os.fsdecode(name))


def _listed(names: set[bytes]) -> str:
    shown, more = sorted(names)[:_NAMES_SHOWN], len(names) - _NAMES_SHOWN
    return ", ".join(map(_shown, shown)) + (f" and {more:,} more" if more > 0 else "")
