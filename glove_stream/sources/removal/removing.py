"""Removing documents by their ids. Unlike a forgotten one, such a document may come back."""

import os

import numpy as np

from glove_stream.display import printable
from glove_stream.documents.opaque_ids import find_opaque
from glove_stream.documents.spans import to_spans
from glove_stream.errors import RefusedError
from glove_stream.sources.change import Change
from glove_stream.sources.identity import keys
from glove_stream.sources.identity.ledger import DeferredWork
from glove_stream.sources.removal.deferred import Holders
from glove_stream.text.rules import ReadOptions
from glove_stream.vocabulary.keys import hash_texts


def remove(change: Change, ids: list[str], options: ReadOptions) -> list[str]:
    """Returns the ids that no document has. One that a file holds is refused, and nothing goes."""
    documents, wanted = change.documents, hash_texts(list(map(options.key_of_id, ids)))
    found = change.current.look_up(wanted)
    for place in np.flatnonzero(found == 0).tolist():
        found[place] = find_opaque(documents, ids[place]).sum()
    is_there = documents.is_live(documents.get(found))
    going = np.union1d(found[is_there], keys.contenders(change, np.unique(wanted[is_there]))[0])
    for record in Holders(change.ledger.paths()).of(going):
        if not change.is_missing(record.name):
            rows = documents.get(held := going[Holders([record]).hold(going)])
            id = ids[int((np.isin(found, held) | np.isin(wanted, rows["key"])).argmax())]
            raise RefusedError(
                f"the file {printable(os.fsdecode(record.name))} holds the document {id!r}; "
                'edit that file, or use "glove-stream forget --key"'
            )
    change.ledger.defer(DeferredWork(to_spans(going)))
    return [id for id, is_known in zip(ids, is_there, strict=True) if not is_known]
