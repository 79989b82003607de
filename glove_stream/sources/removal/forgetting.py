"""Taking documents out of the counts for good, and letting them back in."""

import os
import re
from typing import NamedTuple

import numpy as np

from glove_stream.display import printable
from glove_stream.documents.opaque_ids import find_opaque
from glove_stream.documents.spans import NO_IDS, to_ids, to_spans
from glove_stream.documents.table import NOWHERE, State, is_forgotten, is_in
from glove_stream.errors import RefusedError
from glove_stream.machine.arrays import Longs
from glove_stream.sources.change import Change
from glove_stream.sources.identity.ledger import DeferredWork, Ledger
from glove_stream.sources.identity.source import PYTHON, STAYS_OUT, Source
from glove_stream.sources.removal.deferred import Holders
from glove_stream.text.conditions import KEEPS_NOTHING
from glove_stream.text.formats.listed import NO_HASH
from glove_stream.text.formats.records import PAIR_KEY
from glove_stream.text.rules import ReadOptions
from glove_stream.text.values import normal_forms
from glove_stream.vocabulary.keys import hash_texts

_MAY_COUNT = State.WAITING, State.COUNTED, State.BAD, State.DUPLICATE
_NAMES_SHOWN = 20
_NO_FILE = "that came from Python, and the store has no copy of it; send it again with update"
_WITHHELD = "the reason is withheld, since it may have quoted what was forgotten"


class Target(NamedTuple):
    """What a path or an id names within one source."""

    source: Source
    name: bytes
    ids: Longs


def find_targets(ledger: Ledger, paths: list[bytes], ids: list[int], undo: bool) -> list[Target]:
    """Find all that was ever read at or under some paths, and the sources with some ids."""
    known = [source for source in ledger.sources() if source.format != PYTHON] if paths else []
    found: dict[int, Source] = {}
    for path in paths:
        record = ledger.path(path)
        held = record.source if record and record.form.ids else None
        own = [source for source in known if _names_under(source, [path]) or source.id == held]
        if not own:
            raise RefusedError(f'{_shown(path)} has not been counted; see "glove-stream inputs"')
        chosen = [each for each in own if each.has_forgotten or not undo] or own[-1:]
        found |= {source.id: source for source in chosen}
    for source_id in ids:
        if (source := ledger.source(source_id)) is None:
            raise RefusedError(f'no input has the id {source_id}; see "glove-stream inputs"')
        found[source_id] = source
    for source in found.values() if undo else ():
        if not source.has_forgotten:
            raise RefusedError(f"{_shown(source.names[-1])} has not been forgotten")
        if source.format == PYTHON:
            raise RefusedError(_NO_FILE)
    return [_target(source, [] if source.id in ids else paths) for source in found.values()]


def _target(source: Source, paths: list[bytes]) -> Target:
    names = _names_under(source, paths)
    spans = (
        [span for name in names for span in source.ids_held_at(name)] if names else source.all_ids
    )
    return Target(source, (names or source.names)[-1], np.unique(to_ids(spans)))


def forget(change: Change, targets: list[Target]) -> list[str]:
    """Take documents out. Their hashes stay, so that neither a scan nor a copy brings them back."""
    ledger, documents, lines = change.ledger, change.documents, []
    records = list(ledger.paths(with_absent=True)) if targets else []
    going = {target.source.id for target in targets}
    others = Holders(record for record in records if record.source not in going)
    everyone = Holders(records)
    for source, name, held in targets:
        rows = documents.get(ids := _with_equal_records(change, held))
        is_taken = np.isin(rows["source"], list(going)) | ~others.hold(ids)
        taken = ids[is_taken & is_in(rows, *_MAY_COUNT)]
        if source.has_forgotten and not len(taken) and (source.is_forgotten or is_taken.all()):
            lines.append(f"{_shown(name)} was already forgotten")
            continue
        lines.append(f"forgot {_shown(name)} ({_tokens(change, source, taken):,} tokens)")
        also = {
            each for each in source.names if np.isin(to_ids(source.ids_held_at(each)), taken).any()
        }
        if also := also.union(each.name for each in everyone.of(taken)) - {name}:
            lines.append(f"some or all of that text was also read from {_listed(also)}")
        if stay := others.of(ids[~is_taken & documents.is_live(rows)]):
            lines.append(f"the part that came from {_listed({e.name for e in stay})} stays counted")
        keep_out(change, taken, State.FORGOTTEN)
        _free_keys_held_earlier(change, taken, others)
        rest = np.setdiff1d(to_ids(source.all_ids), held)
        mark_forgotten(change, source.id, not is_in(documents.get(rest), *_MAY_COUNT).any())
    return lines


def _tokens(change: Change, source: Source, ids: Longs) -> int:
    rows = change.documents.get(ids)
    if (rows["entry"] < NOWHERE).any():  # an older format did not note each document's tokens
        return change.ledger.tokens(source.id)
    return int(rows["size"][change.documents.is_live(rows)].sum())


def _free_keys_held_earlier(change: Change, ids: Longs, others: Holders) -> None:
    """A forgotten record blocks its key, unless another path brought an equal one before it."""
    keys = np.unique(change.documents.column(ids, "key"))
    current = change.current.of(keys)
    current = current[(keys != 0) & np.isin(current, ids)]
    if not len(current):
        return
    hashes = np.setdiff1d(change.documents.column(current, "hash"), np.array([NO_HASH], np.uint64))
    equal = change.documents.where(
        lambda rows: is_in(rows, State.DUPLICATE) & np.isin(rows["hash"], hashes)
    )
    equal = equal[others.hold(equal)]
    own_keys, places = np.unique(change.documents.column(equal, "key"), return_index=True)
    change.current.put(own_keys[equal[places] < change.current.of(own_keys)], 0)


def keep_out(change: Change, ids: Longs, state: State) -> None:
    rows = change.documents.get(ids)
    change.take_out(ids, state)
    change.batch.note_forgetting()
    if rows["key"].any():
        change.ledger.defer(DeferredWork(changed=to_spans(ids[rows["key"] != 0])))
    for source in filter(None, map(change.ledger.source, set(rows["source"].tolist()))):
        change.ledger.note_forgotten(source)


def mark_forgotten(change: Change, source_id: int, is_whole: bool = True) -> None:
    if source := change.ledger.source(source_id):
        source.is_forgotten = is_whole
        if is_whole:
            source.drop_problems()
        else:
            _withhold_reasons(source)
        change.ledger.note_forgotten(source)


def readmit(change: Change, targets: list[Target]) -> list[str]:
    """Undo a forget. The documents count again once a file that holds them is read."""
    ledger, documents = change.ledger, change.documents
    sources = [target.source for target in targets]
    ids = _with_equal_records(change, np.concatenate([NO_IDS, *(each.ids for each in targets)]))
    ids = ids[documents.column(ids, "state") == State.FORGOTTEN]
    documents.set(ids, state=State.WAITING)
    ledger.defer(DeferredWork(changed=to_spans(ids), sources=[s.id for s in sources]))
    touched = {source.id for source in sources}.union(documents.column(ids, "source").tolist())
    for source_id in touched:
        if source := ledger.source(source_id):
            if change.unlisted.get(source_id):  # which of its documents those are is not known
                change.take_out(to_ids(source.all_ids), State.WAITING)
                change.unlisted.remove(source_id)
                ledger.defer(DeferredWork(changed=source.all_ids))
            source.is_forgotten = False
            source.has_forgotten = bool(is_forgotten(documents.get(to_ids(source.all_ids))).any())
            source.replace_warning(STAYS_OUT, None)
            ledger.put(source)
    names = dict.fromkeys(_shown(target.name) for target in targets)
    return [f"{name} will be counted again once it is in the input folder" for name in names]


def find_records(change: Change, values: list[str], options: ReadOptions, undo: bool) -> Longs:
    """The documents with a key or an id. An older store may know a key by several spellings."""
    keys = [options.key_of_id("\t".join(values))]
    keys = keys if options.has_exact_keys else normal_forms(keys[0])
    keys = [*keys, f"{PAIR_KEY}\x1f{keys[0]}"]
    ids = change.current.of(np.unique(hash_texts(keys)))
    rows = change.documents.get(ids := np.append(ids, find_opaque(change.documents, values[0])))
    is_found = is_in(rows, State.ERASED) if undo else rows["state"] != State.GONE
    if not is_found.any():
        state = "been forgotten by" if undo else "been counted under"
        raise RefusedError(
            f"no record has {state} that key; give a value for each field of input.unique_by"
        )
    ids, rows = ids[is_found], rows[is_found]
    is_separable = (ids >= change.state.first_listed_source) & change.can_take_out(rows)
    for source in map(change.ledger.source, rows["source"][~is_separable].tolist()):
        name = _shown(source.names[-1]) if source else "its file"
        raise RefusedError(
            f"an earlier release counted that record from {name}, without noting which tokens are "
            f'its own; put the file back and "glove-stream run --once", or forget all of {name}'
        )
    return ids


def forget_record(change: Change, ids: Longs, undo: bool) -> str:
    if undo:
        _let_wait(change, ids)
        return (
            "the record will be counted again once an input file holds it, or an update brings it"
        )
    rows = change.documents.get(ids)
    tokens = rows["size"][change.documents.is_live(rows)].sum()
    keep_out(change, ids, State.ERASED)
    return f"forgot the record{f' ({tokens:,} tokens)' if tokens else ''} and blocked its key"


def find_tagged(change: Change, conditions: list[tuple[str, str]], undo: bool) -> Longs:
    """The documents that have all of some tags."""
    ids = change.tags.having(conditions)
    rows = change.documents.get(ids)
    is_chosen = is_in(rows, State.ERASED) if undo else is_in(rows, *_MAY_COUNT, State.FORGOTTEN)
    if not len(ids) or (undo and not is_chosen.any()):
        none = "no document has been forgotten by that tag" if undo else "no document has that tag"
        raise RefusedError("; ".join([none, *change.tags.notes(conditions)]))
    if undo:
        sources = filter(None, map(change.ledger.source, set(rows["source"].tolist())))
        is_chosen &= np.isin(rows["source"], [each.id for each in sources if each.format != PYTHON])
        if not is_chosen.any():
            raise RefusedError(_NO_FILE)
    return ids[is_chosen]


def forget_tagged(change: Change, ids: Longs, undo: bool) -> str:
    if undo:
        _let_wait(change, ids)
        return f"{len(ids):,} documents will be counted again once an input file holds them"
    rows = change.documents.get(ids)
    rows = rows[change.documents.is_live(rows)]
    keep_out(change, ids, State.ERASED)
    size = f"{len(rows):,} documents ({rows['size'].sum():,} tokens)"
    return f"forgot {size}; to keep new ones out, use input.where"


def _let_wait(change: Change, ids: Longs) -> None:
    change.documents.set(ids, state=State.WAITING)
    change.ledger.defer(DeferredWork(changed=to_spans(ids)))


def withhold_reasons(ledger: Ledger) -> None:
    """The reason why a record was skipped or left out may quote it."""
    for source in ledger.sources_with_problems():
        _withhold_reasons(source)
        ledger.put(source)


def files_with_forgotten_text(change: Change) -> str:
    """Those that are still in the input folder, as a list to show."""
    records = Holders(change.ledger.paths()).of(change.documents.where(is_forgotten))
    return _listed({each.name for each in records if not change.is_missing(each.name)})


def names_with_blocked_words(change: Change) -> list[str]:
    """Lines that list the ids and the paths, which are published as they are."""
    if not change.details or (redactor := change.batch.redactor()) is None:
        return []
    paths = [os.fsdecode(record.name) for record in change.ledger.paths()]
    lines = []
    for kind, names in (("ids", list(change.details.ids())), ("paths", paths)):
        # A dot or an underscore joins two words, yet a reader sees both.
        texts = [f"{name} {re.sub('[._]', ' ', name)}" for name in names]
        if found := {os.fsencode(names[place]) for place in redactor.holders(texts)}:
            lines.append(f"these {kind} still hold a forgotten word: {_listed(found)}")
    return lines


def _withhold_reasons(source: Source) -> None:
    source.problems = [(line, _WITHHELD) for line, _ in source.problems]
    source.open_problems = [(line, _WITHHELD) for line, _ in source.open_problems]
    source.warnings = [KEEPS_NOTHING if w.startswith(KEEPS_NOTHING) else w for w in source.warnings]


def _with_equal_records(change: Change, ids: Longs) -> Longs:
    """Add the equal records of other files, since the first of them holds the tokens for all."""
    rows = change.documents.get(ids)
    keyed = rows[(rows["key"] != 0) & (rows["hash"] != NO_HASH)]
    current = change.current.look_up(keyed["key"])
    return np.union1d(ids, current[change.documents.column(current, "hash") == keyed["hash"]])


def _names_under(source: Source, paths: list[bytes]) -> list[bytes]:
    """Those of its names that are among these paths, or lie under one."""
    folders = tuple(b"" if path == b"." else path + b"/" for path in paths)
    return [name for name in source.names if name in paths or name.startswith(folders)]


def _shown(name: bytes) -> str:
    return printable(os.fsdecode(name))


def _listed(names: set[bytes]) -> str:
    shown, more = sorted(names)[:_NAMES_SHOWN], len(names) - _NAMES_SHOWN
    return ", ".join(map(_shown, shown)) + (f" and {more:,} more" if more > 0 else "")
