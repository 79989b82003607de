"""The id that users see for a document with no key.

It holds the document's number in the store, and a check of its text, since after a restore that
number may go to another document.
"""

import re

import numpy as np

from glove_stream.documents.spans import NO_IDS
from glove_stream.documents.table import Documents, text_hashes
from glove_stream.machine.arrays import Array, Longs

_OPAQUE_ID = re.compile(r"([0-9a-f]{8})-([0-9]{1,15})")


def checks_of(rows: Array) -> Array:
    return text_hashes(rows).astype(np.uint32)


def opaque_id(number: int, check: int) -> str:
    return f"{check:08x}-{number}"


def looks_opaque(id: str) -> bool:
    return bool(_OPAQUE_ID.fullmatch(id.strip()))


def find_opaque(documents: Documents, id: str) -> Longs:
    """The document with this id, or none."""
    if not (found := _OPAQUE_ID.fullmatch(id.strip())):
        return NO_IDS
    rows = documents.get(numbers := np.array([int(found[2])]))
    return numbers[
        (checks_of(rows) == int(found[1], 16)) & (rows["key"] == 0) & (rows["source"] != 0)
    ]
