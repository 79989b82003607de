"""Comparing lists of document hashes, and the samples by which the index finds like ones."""

import numpy as np
from xxhash import xxh3_64_digest

from glove_stream.machine.arrays import Array, Bools, Longs
from glove_stream.sources.identity.source import SAMPLE_BYTES

RUN = 8
"""Unrelated files often share lines, but hardly ever this many in a row."""

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_LEAST_RATE = 1 / 64
# All runs near a text's start are indexed. A search tries more, as the start may have shifted.
_FIRST_INDEXED, _FIRST_SOUGHT = 16, 256
_SMALLEST_INDEXED, _SMALLEST_SOUGHT = 4, 32
_MOSTLY = 0.9
_ANY_HEAD = b"records"
"""The first characters of a file of records change with its spacing, so they are left out."""


def whole_sample(digest: bytes) -> bytes:
    return digest[:SAMPLE_BYTES]


def indexed_samples(
    hashes: Array, closed: int, head: bytes, first: int, has_records: bool
) -> list[bytes]:
    """The samples to index a text by, given that its documents from `first` on are new.

    `head` is the digest of its first characters, and is empty if it is short.
    """
    size = min(closed, RUN)
    heads = [_ANY_HEAD if head and has_records and n else head for n in range(size + 1)]
    starts = [_start(b"in", each, hashes, n) for n, each in enumerate(heads)] if head else []
    whole = [_start(b"is", heads[-1], hashes, size)] if head or closed == len(hashes) else []
    return starts + whole + _sampled_runs(hashes, max(0, first - RUN + 1), _FIRST_INDEXED)


def sought_samples(hashes: Array, closed: int, head: bytes, has_records: bool) -> list[bytes]:
    """The samples that find texts which start with this one, start it, or share runs with it."""
    sizes = range(min(len(hashes), RUN) + 1)
    samples = [_start(b"is", b"", hashes, size) for size in sizes[1:]]
    for each in (head, _ANY_HEAD)[: 1 + has_records] if head else ():
        samples += [_start(b"is", each, hashes, size) for size in sizes]
        samples.append(_start(b"in", each, hashes, min(closed, RUN)))
    return samples + _sampled_runs(hashes, 0, _FIRST_SOUGHT)


def common_start(first: Array, second: Array) -> int:
    size = min(len(first), len(second))
    differs = first[:size] != second[:size]
    return int(differs.argmax()) if differs.any() else size


def share_in_runs(first: Array, second: Array, run: int) -> float:
    """How much of the shorter list lies in runs that the other has too."""
    shorter, longer = sorted((first, second), key=len)
    if len(shorter) < run:
        return 0.0
    is_shared = np.isin(_runs(shorter, run), _runs(longer, run))
    return float(np.convolve(is_shared, np.ones(run, np.bool_)).mean())


def matches(wanted: Array, known: Array) -> tuple[Longs, Longs]:
    """Pair up equal hashes, and return their places in both lists. Each is used at most once."""
    order, known_order = np.argsort(wanted, kind="stable"), np.argsort(known, kind="stable")
    wanted, known = wanted[order], known[known_order]
    copy_numbers = np.arange(len(wanted)) - wanted.searchsorted(wanted)
    places = known.searchsorted(wanted) + copy_numbers
    is_known: Bools = places < known.searchsorted(wanted, "right")
    return order[is_known], known_order[places[is_known]]


def smallest_samples(hashes: Array, is_sought: bool) -> list[bytes]:
    """Texts with the same documents share these in any order. More are sought than indexed."""
    if len(hashes) < RUN:
        return []
    size = min(len(hashes), _SMALLEST_SOUGHT if is_sought else _SMALLEST_INDEXED)
    smallest = np.unique(np.partition(hashes, size - 1)[:size])
    return (smallest * _MIXER).view(f"V{SAMPLE_BYTES}").tolist()


def is_reordered(hashes: Array, known: Array) -> bool:
    """Whether nine in ten of the known documents are among these, and nearly all are distinct."""
    return is_mostly_distinct(known) and len(matches(known, hashes)[0]) >= _MOSTLY * len(known)


def is_mostly_distinct(hashes: Array) -> bool:
    return len(np.unique(hashes)) >= _MOSTLY * max(1, len(hashes))


def run_at_own_path(first: Array, second: Array) -> int:
    """A file is likely to continue what its own path held, so a short one needs shorter runs."""
    return min(RUN, max(1, max(len(first), len(second)) // RUN))


def _start(kind: bytes, head: bytes, hashes: Array, size: int) -> bytes:
    return xxh3_64_digest(kind + head + hashes[:size].tobytes())


def _runs(hashes: Array, run: int) -> Array:
    """A hash of each run of so many documents."""
    mixed = np.zeros(len(hashes) - run + 1, np.uint64)
    for offset in range(run):
        mixed = (mixed + hashes[offset : offset + len(mixed)]) * _MIXER
    return mixed


def _sampled_runs(hashes: Array, first: int, all_up_to: int) -> list[bytes]:
    """Sample the runs. A run is chosen by its own hash, so every text that has it chooses it."""
    if len(hashes) - first < RUN:
        return []
    runs = _runs(hashes[first:], RUN)
    rates = np.maximum(_LEAST_RATE, all_up_to / (np.arange(len(runs)) + first + 1))
    chosen = np.unique(runs[runs < rates * 2.0**64])
    return chosen.view(f"V{SAMPLE_BYTES}").tolist()
