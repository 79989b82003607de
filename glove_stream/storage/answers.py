"""The teacher's stored vectors for words and documents. Each goes when its text does."""

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from glove_stream.machine.arrays import Array, Floats, Ids, Longs
from glove_stream.storage.transaction import Transaction, key_number, number_key

_TABLE = "answers"
_WORD, _DOCUMENT, _RECORD = b"w", b"d", b"r"
_PLACE = struct.Struct(">QQ")
_DOCUMENT_HEAD = struct.Struct("<QI")

Place = tuple[int, int]
"""An entry of the change log, and the position in it where an excerpt starts."""


class TeacherRecord(msgspec.Struct):
    """Which teacher gave the stored answers, and how far the queries have come."""

    id: str
    probe: list[float]
    """Its vector for a fixed sentence, which identifies the model under any name."""
    calls: int = 0
    """How many batches of answers have been stored."""
    next_entry: int = 0
    token_churn: int = 0
    most: int = 0
    """The `training.teacher_documents` under which the entries before `next_entry` were sampled."""


class TeacherAnswer(NamedTuple):
    call: int
    ids: Ids
    """The document's words."""
    vector: Array


class Answers:
    def __init__(self, txn: Transaction) -> None:
        self._txn = txn

    @property
    def record(self) -> TeacherRecord | None:
        packed = self._txn.get(_TABLE, _RECORD)
        return None if packed is None else msgspec.msgpack.decode(packed, type=TeacherRecord)

    def put_record(self, record: TeacherRecord) -> None:
        self._txn.put(_TABLE, _RECORD, msgspec.msgpack.encode(record))

    def clear(self) -> None:
        self._txn.clear(_TABLE)

    def word_ids(self) -> Longs:
        return np.fromiter(map(key_number, self._txn.keys(_TABLE, _WORD)), np.int64)

    def of_words(self, ids: Array) -> Floats:
        packed = (self._txn.require(_TABLE, _WORD + number_key(each)) for each in ids.tolist())
        return np.frombuffer(b"".join(packed), "<f2").reshape(len(ids), -1).astype(np.float32)

    def put_words(self, ids: Array, vectors: Floats) -> None:
        keys = (_WORD + number_key(each) for each in ids.tolist())
        self._txn.put_many(_TABLE, zip(keys, map(bytes, vectors.astype("<f2")), strict=True))

    def drop_words(self, ids: Array) -> None:
        for each in ids.tolist():
            self._txn.delete(_TABLE, _WORD + number_key(each))

    def places(self, prefix: bytes = b"") -> list[Place]:
        return [_PLACE.unpack(key[1:]) for key in self._txn.keys(_TABLE, _DOCUMENT + prefix)]

    def of_documents(self, places: Iterable[Place]) -> Iterator[TeacherAnswer]:
        for place in places:
            packed = bytes(self._txn.require(_TABLE, _DOCUMENT + _PLACE.pack(*place)))
            call, size = _DOCUMENT_HEAD.unpack_from(packed)
            ids = np.frombuffer(packed, "<i4", size, _DOCUMENT_HEAD.size)
            yield TeacherAnswer(
                call, ids, np.frombuffer(packed, "<f2", -1, _DOCUMENT_HEAD.size + ids.nbytes)
            )

    def put_document(self, place: Place, answer: TeacherAnswer) -> None:
        head = _DOCUMENT_HEAD.pack(answer.call, len(answer.ids))
        value = head + answer.ids.tobytes() + answer.vector.astype("<f2").tobytes()
        self._txn.put(_TABLE, _DOCUMENT + _PLACE.pack(*place), value)

    def drop_documents(self, places: Iterable[Place]) -> None:
        for place in places:
            self._txn.delete(_TABLE, _DOCUMENT + _PLACE.pack(*place))

    def drop_within(self, entry: int, spans: Array | None = None) -> None:
        """Drop the answers for an entry, or for the documents with tokens in some spans of it."""
        places = self.places(number_key(entry))
        if spans is not None:
            starts, stops = spans[:, 0], spans[:, 0] + spans[:, 1]
            places = [
                place
                for place, answer in zip(places, self.of_documents(places), strict=True)
                if ((starts < place[1] + len(answer.ids)) & (stops > place[1])).any()
            ]
        self.drop_documents(places)

    def drop_documents_with(self, word_id: int) -> None:
        """Drop the answers for documents with a purged word, which their vectors could reveal."""
        places = self.places()
        answers = zip(places, self.of_documents(places), strict=True)
        self.drop_documents([place for place, answer in answers if word_id in answer.ids])
