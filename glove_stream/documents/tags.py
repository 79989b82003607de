"""Which documents have which tags. Only hashes of the tags are kept, so a value is never stored."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import product

import numpy as np
from xxhash import xxh3_128_digest

from glove_stream.display import printable
from glove_stream.documents.spans import NO_IDS, to_ids, to_spans
from glove_stream.documents.table import Documents, State
from glove_stream.machine.arrays import Longs
from glove_stream.storage.transaction import Transaction, number_key
from glove_stream.text.formats.reader import Tags
from glove_stream.text.values import as_text, normal_forms

_TABLE = "tags"


class TagIndex:
    def __init__(self, txn: Transaction, documents: Documents) -> None:
        self._txn, self._documents = txn, documents

    def add(self, tagged: Iterable[tuple[int, Tags]]) -> None:
        by_tags, by_tag = defaultdict[Tags, list[int]](list), defaultdict[bytes, list[int]](list)
        for document, tags in tagged:
            by_tags[tags].append(document)
        for tags, documents in by_tags.items():
            for prefix in {
                _prefix(_composed(field), each) for field, value in tags for each in (value, "")
            }:
                by_tag[prefix] += documents
        for prefix, documents in by_tag.items():
            key = prefix + number_key(min(documents))
            ids = np.union1d(_unpacked(self._txn.get(_TABLE, key) or b""), documents)
            self._txn.put(_TABLE, key, _packed(ids))

    def remove(self, ids: Longs) -> None:
        """Take all tags off some documents. It reads every tag."""
        for key in list(self._txn.keys(_TABLE)) if len(ids) else ():
            tagged = _unpacked(self._txn.require(_TABLE, key))
            if (is_removed := np.isin(tagged, ids)).all():
                self._txn.delete(_TABLE, key)
            elif is_removed.any():
                self._txn.put(_TABLE, key, _packed(tagged[~is_removed]))

    def documents(self, field: str, value: str = "") -> Longs:
        """Those with a tag or, given no value, with any tag for this field."""
        found = self._with_prefixes({_prefix(_composed(field), value)})
        # Format 3 did not normalise text, and gave every number one spelling.
        spellings = product(normal_forms(field), [*normal_forms(value), as_text(value)])
        older = self._with_prefixes({_prefix(*each) for each in spellings})
        older = np.setdiff1d(older, found, assume_unique=True)
        return np.union1d(found, older[self._documents.column(older, "is_format_3")])

    def drop_unused(self) -> None:
        for key in list(self._txn.keys(_TABLE)):
            ids = _unpacked(self._txn.require(_TABLE, key))
            if (self._documents.column(ids, "state") == State.GONE).all():
                self._txn.delete(_TABLE, key)

    def having(self, tags: Sequence[tuple[str, str]]) -> Longs:
        """The documents that have some tags: any of the values of one field, and all the fields."""
        by_field = defaultdict[str, list[Longs]](list)
        for field, value in tags:
            by_field[field.casefold()].append(self.documents(field, value))
        return reduce(
            np.intersect1d, (np.unique(np.concatenate(each)) for each in by_field.values())
        )

    def count_without(self, field: str) -> int:
        """How many counted documents have no value for a field."""
        counted = self._documents.where(
            lambda rows: self._documents.is_live(rows) & ~(rows["is_rest"] | rows["is_pair"])
        )
        return len(np.setdiff1d(counted, self.documents(field), assume_unique=True))

    def notes(self, tags: Sequence[tuple[str, str]]) -> list[str]:
        lacking = {field: self.count_without(field) for field, _ in tags}
        return [
            f'{size:,} counted documents have no tag "{printable(field)}" (input.tags)'
            for field, size in lacking.items()
        ]

    def _with_prefixes(self, prefixes: set[bytes]) -> Longs:
        keys = (key for prefix in prefixes for key in self._txn.keys(_TABLE, prefix))
        lists = [_unpacked(self._txn.require(_TABLE, key)) for key in keys]
        return np.unique(np.concatenate([NO_IDS, *lists]))


def _prefix(field: str, value: str) -> bytes:
    return xxh3_128_digest(f"{field.casefold()}\x1f{value}".encode(errors="surrogatepass"))


def _composed(field: str) -> str:
    return unicodedata.normalize("NFC", field)


def _packed(ids: Longs) -> bytes:
    return np.array(to_spans(ids), "<i8").tobytes()


def _unpacked(packed: bytes | memoryview) -> Longs:
    return to_ids(np.frombuffer(bytes(packed), "<i8").reshape(-1, 2).tolist())
