"""Scoring the ranking of `search` on a set's documents, which are indexed in memory."""

from itertools import chain, pairwise

import numpy as np

from glove_stream.evaluation.text_scores import RECALL_DEPTH, judge
from glove_stream.evaluation.text_sets import SearchSet
from glove_stream.machine.arrays import Longs
from glove_stream.snapshots.mapped import tokenizer_of
from glove_stream.snapshots.reader import Snapshot
from glove_stream.snapshots.search.building import content_of, places_of
from glove_stream.snapshots.search.bundle import Bundle
from glove_stream.snapshots.search.collection import Collection, SearchFilter, query_of
from glove_stream.snapshots.search.files import SegmentFiles
from glove_stream.snapshots.search.segment import NO_FILE, ShownDocument
from glove_stream.text.tokens.numbered import DocumentTokens


def score_ranking(snapshot: Snapshot, task: SearchSet) -> dict[str, float]:
    """nDCG@10 and recall@100. The snapshot gives the text vectors, and need hold no documents."""
    collection = Collection([indexed(snapshot, task.documents)])

    def ranking(query: str) -> Longs:
        asked = query_of(snapshot, query, snapshot.encode(query))
        hits = collection.search(asked, RECALL_DEPTH + 1, SearchFilter())
        return np.array([int(hit.id) for hit in hits], np.int64)

    ndcg, recall = judge(map(ranking, task.queries), task)
    return {"score": round(100 * ndcg, 4), "recall": round(100 * recall, 4)}


def indexed(snapshot: Snapshot, texts: list[str]) -> SegmentFiles:
    """A text's id is its index."""
    documents, size = list(map(tokenizer_of(snapshot).tokenize, texts)), len(texts)
    found, all_tokens = DocumentTokens.of(documents), list(chain.from_iterable(documents))
    shown, zeros = [ShownDocument(str(n), "") for n in range(size)], np.zeros(size, np.int32)
    content = content_of(shown, found, {"numbers": np.arange(size), "days": zeros})
    excerpts = (all_tokens[a:b] for a, b in pairwise(content["token_offsets"].tolist()))
    places = places_of(np.ones(size, np.bool_), [], zeros + NO_FILE, zeros)
    return SegmentFiles(content, Bundle.of({"vectors": snapshot.encode(excerpts)}), places)
