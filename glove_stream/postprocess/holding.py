"""Letting a row keep its published bytes until it has moved by `snapshots.tolerance`."""

from collections import ChainMap

import numpy as np

from glove_stream.machine.arrays import Array, Bools
from glove_stream.machine.workers import Workers
from glove_stream.postprocess.holding_kernels import mark_moved
from glove_stream.snapshots.files import Contents
from glove_stream.snapshots.mapped import arrays_of
from glove_stream.snapshots.reader import Snapshot

_WITH_VECTORS = ("spelling_shifts", "spelling_scales")
"""Arrays that must stay in step with a row of `vectors`, since they undo its transforms."""


def hold_rows(contents: Contents, last: Snapshot, tolerance: float, workers: Workers) -> Contents:
    """Give rows that moved little their bytes from `last`, which has the same space."""
    old, parts = arrays_of(last), contents.model_parts
    if len(last.vectors) > len(contents.vectors) or any(
        (n in old) != (n in parts) for n in _WITH_VECTORS
    ):
        return contents
    groups = [{"vectors": contents.vectors} | {n: parts[n] for n in _WITH_VECTORS if n in parts}]
    groups += [{name: parts[name]} for name in parts.keys() & old.keys() - {*_WITH_VECTORS}]
    if (text := contents.text) and text.space == last.text_space:
        groups.append({"text_vectors": text.words})
        buckets = old.get("subword_buckets", ())
        if len(buckets) and np.array_equal(buckets, text.subwords.buckets[: len(buckets)]):
            groups.append({"subword_vectors": text.subwords.vectors})

    def hold(tables: dict[str, Array]) -> dict[str, Array]:
        name, leading = next(iter(tables.items()))
        is_moved = np.ones(len(leading), np.bool_)
        mark_moved(old[name], leading, tolerance, is_moved)
        return {name: _held(table, old[name], is_moved) for name, table in tables.items()}

    held = ChainMap(*workers.map(hold, groups))
    if text:
        subwords = text.subwords._replace(
            vectors=held.get("subword_vectors", text.subwords.vectors)
        )
        text = text._replace(words=held.get("text_vectors", text.words), subwords=subwords)
    parts = {name: held.get(name, part) for name, part in parts.items()}
    return contents._replace(vectors=held["vectors"], text=text, model_parts=parts)


def _held(table: Array, old: Array, is_moved: Bools) -> Array:
    """It changes a table that owns its memory. Any other is a part of the model."""
    if not is_moved.any():
        return old
    if not table.flags.owndata:
        table = table.copy()
    row = np.dtype((np.void, table[0].nbytes))  # so that each is copied in one piece
    np.copyto(table[: len(old)].view(row), old.view(row), where=~is_moved[: len(old), None])
    return table
