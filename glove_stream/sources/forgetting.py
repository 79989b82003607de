"""Taking texts out of the counts, and letting them back in."""

import os

from glove_stream.counts.batch import Batch
from glove_stream.errors import RefusedError
from glove_stream.sources import likeness
from glove_stream.sources.ledger import Ledger
from glove_stream.sources.source import Source


def find_sources(ledger: Ledger, names: list[bytes], ids: list[int]) -> list[Source]:
    found = [_source_named(ledger, name) for name in names]
    for source_id in ids:
        if (source := ledger.source(source_id)) is None:
            raise RefusedError(f'no input has the id {source_id}; see "glove-stream inputs"')
        found.append(source)
    return list({source.id: source for source in found}.values())


def _source_named(ledger: Ledger, name: bytes) -> Source:
    """What the path holds now or, if the file is gone, what it once held."""
    sighting, shown = ledger.sighting(name), os.fsdecode(name)
    if sighting and (source := ledger.source(sighting.source)):
        return source
    matches = [source for source in ledger.sources() if name in source.names]
    matches = [source for source in matches if not source.is_forgotten] or matches
    followed = {earlier for source in matches for earlier in source.follows}
    matches = [source for source in matches if source.id not in followed]
    if not matches:
        raise RefusedError(f'{shown} has not been counted; see "glove-stream inputs"')
    if len(matches) > 1:
        ids = ", ".join(str(source.id) for source in matches[-20:])
        raise RefusedError(f"{shown} has held several texts ({ids}); choose with --id")
    return matches[0]


def forget(sources: list[Source], named: list[bytes], batch: Batch, ledger: Ledger) -> list[str]:
    """The records stay, so that neither a scan nor a copy brings the text back."""
    lines = []
    for source in sources:
        name = next((name for name in reversed(source.names) if name in named), source.names[-1])
        if source.is_forgotten:
            lines.append(f"{os.fsdecode(name)} was already forgotten")
            continue
        lines.append(f"forgot {os.fsdecode(name)} ({source.tokens:,} tokens)")
        if others := ", ".join(os.fsdecode(other) for other in source.names if other != name):
            lines.append(f"that is also the text, or the start of it, that was read from {others}")
        words = likeness.words_of(batch.pieces_of(source.id))
        ledger.put_checks(source.id, likeness.make_checks(words))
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
