"""Scoring text vectors on search and on classification. Scores run to 100."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from glove_stream.evaluation.text_sets import Labelled, SearchSet
from glove_stream.evaluation.word_scores import Result, scored
from glove_stream.machine.arrays import Floats, Longs
from glove_stream.snapshots.similarity import unit_rows

Encode = Callable[[list[str]], Floats]
"""Gives rows of length 1, or of zeros."""

FEW_LABELS = 5
_DRAWS = 10
_NEIGHBOURS = 10
_DISCOUNTS = 1 / np.log2(np.arange(2, 12))
RECALL_DEPTH = 100
_SCORES_AT_ONCE = 1 << 23


def score_search(encode: Encode, task: SearchSet) -> Result:
    """nDCG@10 and recall@100. A query with no known word is not covered, and scores 0."""
    queries = encode(task.queries)
    is_covered = np.count_nonzero(queries, axis=1) > 0
    rankings = _nearest(queries, encode(task.documents), RECALL_DEPTH + 1)
    kept = (
        each if covered else each[:0] for each, covered in zip(rankings, is_covered, strict=True)
    )
    ndcg, recall = judge(kept, task)
    return scored(ndcg, is_covered) | {"recall": round(100 * recall, 4)}


def judge(rankings: Iterable[Longs], task: SearchSet) -> tuple[float, float]:
    """The mean nDCG@10 and recall of a ranking of the documents for each query."""
    ndcgs, recalls = [], []
    for ranking, gains, own in zip(rankings, task.judgements, task.own_ids, strict=True):
        ids = (task.document_ids[place] for place in ranking)
        found = [gains.get(each, 0) for each in ids if each != own][:RECALL_DEPTH]
        ndcgs.append(_discounted(found) / _discounted(sorted(gains.values(), reverse=True)))
        recalls.append(np.count_nonzero(found) / len(gains))
    return float(np.mean(ndcgs)), float(np.mean(recalls))


def score_classification(encode: Encode, train: Labelled, test: Labelled) -> Result:
    """Accuracy of the nearest neighbours among all labels, and of the nearest mean of a few."""
    known, asked = encode(train.texts), encode(test.texts)
    names, classes = np.unique(train.labels, return_inverse=True)
    voted = [_commonest(classes[near]) for near in _nearest(asked, known, _NEIGHBOURS)]
    members = [np.flatnonzero(classes == each) for each in range(len(names))]
    accuracies = []
    for random in map(np.random.default_rng, range(_DRAWS)):
        means = [known[random.permutation(own)[:FEW_LABELS]].mean(axis=0) for own in members]
        chosen = np.concatenate([*_nearest(asked, unit_rows(np.array(means)), 1)])
        accuracies.append(np.mean(names[chosen] == test.labels))
    with_all = scored(np.mean(names[voted] == test.labels), np.count_nonzero(asked, axis=1) > 0)
    return with_all | {"score_with_5_labels": round(100 * float(np.mean(accuracies)), 4)}


def _discounted(gains: list[float]) -> float:
    return float(np.dot(top := gains[: len(_DISCOUNTS)], _DISCOUNTS[: len(top)]))


def _commonest(classes: Longs) -> int:
    """The commonest label. A tie goes to the one that comes first."""
    return int(classes[np.bincount(classes)[classes].argmax()])


def _nearest(queries: Floats, candidates: Floats, top: int) -> Iterator[Longs]:
    top, step = min(top, len(candidates)), max(1, _SCORES_AT_ONCE // len(candidates))
    for start in range(0, len(queries), step):
        for cosines in queries[start : start + step] @ candidates.T:
            best = cosines.argpartition(-top)[-top:]
            yield best[np.lexsort((best, -cosines[best]))]
