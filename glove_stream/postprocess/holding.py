"""Letting a row keep its published bytes until it has moved by `snapshots.tolerance`."""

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
    """Give rows that moved little their bytes from `last`, in place. It has the same space."""
    old, parts = arrays_of(last), dict(contents.model_parts)
    if len(last.vectors) > len(contents.vectors) or any(
        (n in old) != (n in parts) for n in _WITH_VECTORS
    ):
        return contents
    groups = [{"vectors": contents.vectors} | {n: parts[n] for n in _WITH_VECTORS if n in parts}]
    for name in parts.keys() & old.keys() - {*_WITH_VECTORS}:
        parts[name] = parts[name].copy()  # it may be the model's own
        groups.append({name: parts[name]})
    if (text := contents.text) and text.space == last.text_space:
        groups.append({"text_vectors": text.words})
        buckets = old.get("subword_buckets", ())
        if len(buckets) and np.array_equal(buckets, text.subwords.buckets[: len(buckets)]):
            groups.append({"subword_vectors": text.subwords.vectors})

    def hold(tables: dict[str, Array]) -> None:
        name, leading = next(iter(tables.items()))
        is_moved = np.empty(len(old[name]), np.bool_)
        mark_moved(old[name], leading, tolerance, is_moved)
        for name, table in tables.items():
            _put_back(table, old[name], is_moved)

    workers.map(hold, groups)
    return contents._replace(model_parts=parts)


def _put_back(table: Array, old: Array, is_moved: Bools) -> None:
    rows = np.flatnonzero(is_moved)
    moved = table[rows]
    table[: len(old)] = old
    table[rows] = moved
