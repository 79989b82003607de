"""Taking texts out of the counts, and letting them back in."""

import os

from glove_stream.counts.batch import Batch
from glove_stream.errors import RefusedError
from glove_stream.sources import likeness, record_keys
from glove_stream.sources.ledger import Ledger
from glove_stream.sources.source import PYTHON, Source


def find_sources(ledger: Ledger, names: list[bytes], ids: list[int], undo: bool) -> list[Source]:
    found = [source for name in names for source in _sources_named(ledger, name, undo)]
    for source_id in ids:
        if (source := ledger.source(source_id)) is None:
            raise RefusedError(f'no input has the id {source_id}; see "glove-stream inputs"')
        found.append(source)
    return list({source.id: source for source in found}.values())


def _sources_named(ledger: Ledger, name: bytes, undo: bool) -> list[Source]:
    """What the path holds now or last held. For a folder, all that was ever read in it."""
    sighting, shown = ledger.sighting(name), os.fsdecode(name)
    if sighting and (source := ledger.source(sighting.source)):
        return [source]
    sources = list(ledger.sources())
    matches = [source for source in sources if name in source.names]
    if not matches and (inside := [s for s in sources if _name_under(s, [name])]):
        wanted = [s for s in inside if (s.is_forgotten or s.start if undo else not s.is_forgotten)]
        return wanted or inside
    matches = [source for source in matches if not source.is_forgotten] or matches
    followed = {earlier for source in matches for earlier in source.follows}
    matches = [source for source in matches if source.id not in followed]
    if not matches:
        raise RefusedError(f'{shown} has not been counted; see "glove-stream inputs"')
    if len(matches) > 1:
        ids = ", ".join(str(source.id) for source in matches[-20:])
        raise RefusedError(f"{shown} has held several texts ({ids}); choose with --id")
    return matches


def _name_under(source: Source, paths: list[bytes]) -> bytes | None:
    """The source's latest name that is one of these paths or lies under one."""
    if source.format == PYTHON:
        return None
    folders = tuple(b"" if path == b"." else path + b"/" for path in paths)
    return next((n for n in reversed(source.names) if n in paths or n.startswith(folders)), None)


def forget(sources: list[Source], named: list[bytes], batch: Batch, ledger: Ledger) -> list[str]:
    """The records stay, so that neither a scan nor a copy brings the text back."""
    lines = []
    for source in sources:
        name = _name_under(source, named) or source.names[-1]
        if source.is_forgotten:
            lines.append(f"{os.fsdecode(name)} was already forgotten")
            continue
        lines.append(f"forgot {os.fsdecode(name)} ({ledger.tokens_left(source):,} tokens)")
        if others := ", ".join(os.fsdecode(other) for other in source.names if other != name):
            lines.append(f"that is also the text, or the start of it, that was read from {others}")
        pieces = [] if source.fingerprint.is_short else batch.pieces_of(source.id)
        ledger.put_checks(source.id, likeness.make_checks(likeness.words_of(pieces)))
        source.is_forgotten, source.tokens, source.open_entry = True, 0, None
        source.problems, source.open_problems, source.problem_count = [], [], 0
        source.looks_unsegmented, source.edit_of = False, None
        ledger.put(source)
        batch.store.header.leaving.append(source.id)
    return lines


def readmit(sources: list[Source], batch: Batch, ledger: Ledger) -> list[str]:
    """Make forgotten texts unknown, along with what was counted after their end."""
    for source in sources:
        if not (source.is_forgotten or source.start):
            raise RefusedError(f"{source.name} has not been forgotten")
    ids = {each for source in sources for each in (source.id, *source.follows)}
    going = [
        source
        for source in ledger.sources()
        if source.id in ids or (not source.is_forgotten and ids.intersection(source.follows))
    ]
    for source in going:
        discard(source, batch, ledger)
    ids.update(source.id for source in going)
    for sighting in ledger.sightings().values():
        if sighting.source in ids:
            ledger.remove_sighting(sighting.name)
    names = dict.fromkeys(source.name for source in sources + going)
    return [f"{name} will be counted again once it is in the input folder" for name in names]


def discard(source: Source, batch: Batch, ledger: Ledger) -> None:
    """Make a text unknown. `subtract_leaving` then takes it out of the counts."""
    ledger.remove(source.id)
    record_keys.release(batch, source.id)
    batch.store.header.leaving.append(source.id)


def subtract_leaving(batch: Batch) -> None:
    """Subtract as much as fits in the batch. The rest waits in the header, even across a kill."""
    leaving = batch.store.header.leaving
    while leaving:
        for entry in batch.entries_of(leaving[-1]):
            if batch.is_full:
                return
            batch.subtract(leaving[-1], entry)
        leaving.pop()
