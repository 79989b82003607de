"""Lists of document ids, stored as runs. The documents of one reading have consecutive ids."""

import numpy as np

from glove_stream.machine.arrays import Longs, ranges

Spans = list[tuple[int, int]]
"""Each span is a first id, and the id after the last."""

NO_IDS: Longs = np.empty(0, np.int64)


def to_spans(ids: Longs) -> Spans:
    firsts = np.flatnonzero(np.diff(ids, prepend=-2) != 1)
    lasts = np.flatnonzero(np.diff(ids, append=-2) != 1)
    return list(zip(ids[firsts].tolist(), (ids[lasts] + 1).tolist(), strict=True))


def to_ids(spans: Spans) -> Longs:
    if len(spans) == 1:
        return np.arange(*spans[0])
    firsts, stops = np.array(spans, np.int64).reshape(-1, 2).T
    return ranges(firsts, stops)


def union(first: Spans, second: Spans) -> Spans:
    merged: Spans = []
    for start, stop in sorted(first + second):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(stop, merged[-1][1])
        else:
            merged.append((start, stop))
    return merged
