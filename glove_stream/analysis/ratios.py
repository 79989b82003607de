"""Questions to the counts: what goes with a word, and the GloVe paper's ratios."""

from dataclasses import dataclass

import numpy as np

from glove_stream.counts.store import CountStore
from glove_stream.errors import GloveStreamError, UnknownWordError
from glove_stream.machine.arrays import Array
from glove_stream.snapshots.mapped import has_model_parts, word_vectors
from glove_stream.snapshots.reader import Snapshot
from glove_stream.storage.transaction import Transaction

_PRIOR_COUNT = 2.0


@dataclass(frozen=True)
class Probe:
    word: str
    p_given_i: float
    p_given_j: float
    ratio: float | None
    """None where P(k|j) is 0."""
    predicted: float | None
    """None where a word has no vector, or the snapshot lacks the model's parts."""


@dataclass(frozen=True)
class Companion:
    word: str
    count: float
    score: float


def probe_ratios(
    store: CountStore,
    txn: Transaction,
    snapshot: Snapshot | None,
    pair: tuple[str, str],
    probes: list[str],
    top: int,
) -> list[Probe]:
    """With no `probes`, take the `top` most telling ones at each end."""
    with_i, with_j = (
        store.counts_with(txn, _id_of(store, txn, word)) / store.unit for word in pair
    )
    total_i, total_j = float(with_i.sum()), float(with_j.sum())
    if not total_i or not total_j:
        raise GloveStreamError(f"{pair[bool(total_i)]!r} has never had a neighbour")
    ids = [_id_of(store, txn, word) for word in probes] or _most_telling(
        with_i, with_j, [_id_of(store, txn, word) for word in pair], top
    )
    table = []
    for probe, word in zip(ids, store.vocabulary.spellings(txn, np.array(ids, int)), strict=True):
        p_i, p_j = float(with_i[probe]) / total_i, float(with_j[probe]) / total_j
        fitted = _fitted_ratio(snapshot, *pair, word) if snapshot else None
        predicted = None if fitted is None else fitted * total_j / total_i
        table.append(Probe(word, p_i, p_j, p_i / p_j if p_j else None, predicted))
    return table


def top_companions(
    store: CountStore, txn: Transaction, words: list[str], top: int, by_count: bool = False
) -> list[Companion]:
    """The score is the shared count over the root of both words' own, summed over `words`."""
    own = np.unique([_id_of(store, txn, word) for word in words])
    counts, pulls = np.zeros((2, store.totals.word_ids))
    for word_id, frequency in zip(own.tolist(), store.frequencies_of(txn, own), strict=True):
        counts += (shared := store.counts_with(txn, word_id) / store.unit)
        pulls += shared / np.sqrt(frequency)
    ids = np.setdiff1d(np.flatnonzero(counts), own)
    counts, scores = counts[ids], pulls[ids] / np.sqrt(store.frequencies_of(txn, ids))
    best = np.argsort(-(counts if by_count else scores), kind="stable")[:top]
    spellings = store.vocabulary.spellings(txn, ids[best])
    return list(map(Companion, spellings, counts[best].tolist(), scores[best].round(6).tolist()))


def _id_of(store: CountStore, txn: Transaction, word: str) -> int:
    word_id = store.vocabulary.id_of(txn, word)
    if word_id is None or not store.frequencies_of(txn, np.array([word_id]))[0]:
        raise UnknownWordError(word, "is not in the counted text")
    return word_id


def _most_telling(with_i: Array, with_j: Array, left_out: list[int], top: int) -> list[int]:
    """Rank by the ratio shrunk towards 1, so that one chance meeting tells nothing."""
    prior = _PRIOR_COUNT / min(with_i.sum(), with_j.sum())
    evidence = (with_i / with_i.sum() + prior) / (with_j / with_j.sum() + prior)
    met = np.setdiff1d(np.flatnonzero(with_i + with_j), left_out)
    ranked: list[int] = met[np.argsort(-evidence[met], kind="stable")].tolist()
    return ranked if len(ranked) <= 2 * top else ranked[:top] + ranked[-top:]


def _fitted_ratio(snapshot: Snapshot, i: str, j: str, k: str) -> float | None:
    """The model's X_ik / X_jk, as the mean of each pair's two orientations."""
    rows = snapshot.rows([i, j, k])
    if (rows < 0).any() or not has_model_parts(snapshot):
        return None
    biases = snapshot.biases[rows]
    fitted = word_vectors(snapshot, rows) @ snapshot.context_vectors[rows].T
    fitted += biases[:, :1] + biases[:, 1]
    log_counts = (fitted + fitted.T) / 2
    return float(np.exp(log_counts[0, 2] - log_counts[1, 2]))
