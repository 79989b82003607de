"""Named arrays in one file that never changes, so that versions can share it by a hard link."""

import hashlib
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from glove_stream.machine.arrays import Array, Bytes

_ALIGNMENT = 64
_NAME_DIGITS = 24


class Bundle:
    def __init__(self, data: Bytes, record: dict[str, Any]) -> None:
        """`record` is its entry in a manifest: its checksums, and where each array lies."""
        self.data, self.record = np.asarray(data), record

    @classmethod
    def of(cls, arrays: Mapping[str, Array]) -> Self:
        places, end = {}, 0
        for name, array in arrays.items():
            places[name] = array.dtype.str, array.shape, end
            end += (array.nbytes // _ALIGNMENT + 1) * _ALIGNMENT
        bundle = cls(np.zeros(end, np.uint8), {"arrays": places})
        for name, array in arrays.items():
            bundle[name][...] = array
        bundle.record["sha256"] = hashlib.sha256(bundle.data.data).hexdigest()
        return bundle

    def __getitem__(self, name: str) -> Array:
        dtype, shape, offset = self.record["arrays"][name]
        return np.ndarray(shape, dtype, self.data, offset)

    @property
    def is_sound(self) -> bool:
        """It reads every byte."""
        return hashlib.sha256(self.data.data).hexdigest() == self.record["sha256"]


def bundle_name(record: dict[str, Any]) -> str:
    return f"{record['sha256'][:_NAME_DIGITS]}.bin"
