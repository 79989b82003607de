"""What is kept of the text vectors from one version to the next, in the model's checkpoint."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from glove_stream.machine.arrays import Bools, Floats, Ids, Longs
from glove_stream.snapshots.files import Contents
from glove_stream.text_vectors import tasks
from glove_stream.text_vectors.queries import NO_RANKS
from glove_stream.training.model import Model, TextProgress

SQUARE, COUNT = 0, 1
_BLOCKS = ("text table", "text facts", "text buckets", "text projection")
_RANKS = "text ranks"
_FORMAT_3_BLOCK = "text offsets"


class TextState(NamedTuple):
    progress: TextProgress
    table: Floats
    """The words' own rows, and then the subwords' rows."""
    facts: Floats
    """For each row: its AdaGrad sum, and its uses in the text plus 1. Zeros if it is not in use."""
    buckets: Ids
    """For each subword's row, its bucket, or -1 once it has no text left."""
    projection: Floats
    """The projection of the teacher's vectors. It is empty until it has been fitted."""
    ranks: Longs = NO_RANKS
    """For the latest pairs: the id, and the answer's rank before it was learned."""

    @property
    def word_rows(self) -> int:
        return len(self.table) - len(self.buckets)

    def is_used(self, rows: int) -> Bools:
        """Whether each of so many words has a row of its own in use."""
        return np.pad(self.facts[: self.word_rows, COUNT] > 0, (0, rows - self.word_rows))


def blank_state(dim: int, progress: TextProgress) -> TextState:
    table, facts, projection = (np.zeros((0, width), np.float32) for width in (dim, 2, 1))
    return TextState(progress, table, facts, np.empty(0, np.int32), projection)


def load_state(model: Model, contents: Contents) -> TextState:
    assert model.progress.text
    if _FORMAT_3_BLOCK in model.extras:
        return _from_format_3(model.progress.text, model.extras, contents)
    table, facts, buckets, projection = (model.extras[name] for name in _BLOCKS)
    return TextState(
        model.progress.text,
        table,
        facts,
        buckets[:, 0].astype(np.int32),
        projection,
        ranks_in(model),
    )


def ranks_in(model: Model | None) -> Longs:
    return model.extras[_RANKS].view(np.int64) if model and _RANKS in model.extras else NO_RANKS


def keep_state(model: Model, state: TextState | None) -> None:
    model.progress.text = state.progress if state else None
    for name in (*_BLOCKS, _RANKS, _FORMAT_3_BLOCK):
        model.extras.pop(name, None)
    if state:
        buckets = state.buckets[:, None].astype(np.float32)
        blocks = state.table, state.facts, buckets, state.projection
        model.extras.update(zip(_BLOCKS, blocks, strict=True))
        model.extras[_RANKS] = state.ranks.view(np.float32)  # a checkpoint holds only float32


def _from_format_3(then: TextProgress, blocks: dict[str, Floats], contents: Contents) -> TextState:
    """It kept each row as an offset from the word's vector, scaled by the word's rarity."""
    table, facts = blocks[_FORMAT_3_BLOCK], blocks["text facts"]
    if not then.teacher:
        vectors, uses = contents.vectors[: len(table)], facts[:, COUNT] - 1
        documents = max(1, then.position.tokens) / tasks.typical_size(then.strength)
        weights = np.log1p(documents / np.maximum(1, uses)) ** then.strength * (uses >= 0)
        weights *= (uses >= 0).sum() / max(weights @ np.linalg.norm(vectors, axis=1), 1e-30)
        table = table + vectors * weights[:, None].astype(np.float32)
    progress = replace(then, learned=then.position, trained=then.position)
    return TextState(progress, table, facts, np.empty(0, np.int32), blocks["text projection"])
