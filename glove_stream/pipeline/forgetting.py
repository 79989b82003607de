"""Taking files and words out of the counts, and letting them back in."""

import os

from glove_stream.config import Config
from glove_stream.counts.batch import Batch
from glove_stream.counts.ledger import Ledger, Source
from glove_stream.errors import GloveStreamError
from glove_stream.text.tokenizer import Tokenizer


def find_sources(ledger: Ledger, names: list[str], ids: list[int]) -> list[Source]:
    found = [_source_named(ledger, name) for name in names]
    for source_id in ids:
        if (source := ledger.source(source_id)) is None:
            raise GloveStreamError(f'no input has the id {source_id}; see "glove-stream inputs"')
        found.append(source)
    return list({source.id: source for source in found}.values())


def _source_named(ledger: Ledger, name: str) -> Source:
    """What the path holds now or, if the file is gone, what it once held."""
    sighting = ledger.sighting(name)
    if sighting and (source := ledger.source(sighting.source)):
        return source
    matches = [source for source in ledger.sources() if os.fsencode(name) in source.names]
    matches = [source for source in matches if not source.is_forgotten] or matches
    if not matches:
        raise GloveStreamError(f'{name} has not been counted; see "glove-stream inputs"')
    if len(matches) > 1:
        ids = ", ".join(str(source.id) for source in matches[-20:])
        raise GloveStreamError(f"{name} has held several texts ({ids}); choose with --id")
    return matches[0]


def forget_source(batch: Batch, source: Source) -> str:
    """The record stays, so that neither a scan nor a copy brings the text back."""
    if source.is_forgotten:
        return f"{source.name} was already forgotten"
    tokens = source.tokens
    batch.subtract_all(source)
    source.forgotten_length = source.resume = source.length
    source.context, source.problems, source.open_problems = [], [], []
    source.open_entry, source.problem_count, source.looks_unsegmented = None, 0, False
    batch.ledger.put(source)
    return f"forgot {source.name} ({tokens:,} tokens)"


def readmit_source(batch: Batch, source: Source) -> str:
    if not source.forgotten_length:
        raise GloveStreamError(f"{source.name} has not been forgotten")
    batch.subtract_all(source)
    batch.ledger.remove(source.id)
    for name, sighting in batch.ledger.sightings().items():
        if sighting.source == source.id:
            batch.ledger.remove_sighting(name)
    return f"{source.name} will be counted again once it is in the input folder"


def spelling_of(config: Config, batch: Batch, word: str) -> str:
    """The word as the store spells it."""
    tokenizer = Tokenizer(config.tokens.mode, config.tokens.lowercase)
    spelling = tokenizer.normalize(word.strip())
    vocabulary = batch.store.vocabulary
    is_known = vocabulary.id_of(spelling) is not None or vocabulary.is_blocked(spelling)
    if not is_known and (tokens := tokenizer.tokenize(word)) != [spelling]:
        raise GloveStreamError(
            f"{word!r} is not one word to the tokenizer, which makes it {tokens}"
        )
    return spelling
