"""Pairs of a query and its answer. One is a document with no tokens, and goes with its answer."""

import numpy as np

from glove_stream.documents.details import QueryPair, answers_to
from glove_stream.documents.opaque_ids import looks_opaque
from glove_stream.documents.table import State, is_forgotten
from glove_stream.machine.arrays import Longs
from glove_stream.sources.change import Change
from glove_stream.sources.removal.forgetting import keep_out
from glove_stream.text.values import Document
from glove_stream.vocabulary.keys import hash_texts


def keep(change: Change, ids: Longs, given: list[tuple[Document, str, str]]) -> None:
    keys = hash_texts([key for _, _, key in given]).tolist()
    pairs = [
        QueryPair(query, key, answer if looks_opaque(answer) else "")
        for (query, answer, _), key in zip(given, keys, strict=True)
    ]
    change.details.keep_pairs(ids, pairs)
    answers = answers_to(pairs, change.documents, change.current)
    change.take_out(ids[is_forgotten(change.documents.get(answers))], State.ERASED)
    change.details.note_changed(answers)  # their vectors move most, so they are indexed again


def erase_with_their_answers(change: Change) -> int:
    """After a forget. Returns how many pairs that erases."""
    pairs = dict(change.details.pairs.items())
    answers = answers_to([*pairs.values()], change.documents, change.current)
    ids = np.array([*pairs], np.int64)[is_forgotten(change.documents.get(answers))]
    if len(ids := ids[change.documents.column(ids, "state") == State.COUNTED]):
        keep_out(change, ids, State.ERASED)
    return len(ids)
