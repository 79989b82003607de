"""The file form of the checkpoint and the seen table: a JSON line, arrays, and a CRC-32."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import msgspec
from zlib_ng.zlib_ng import crc32

from glove_stream.machine.arrays import Array
from glove_stream.machine.durable import PRIVATE, replacing

_MAX_HEAD_BYTES, _CRC_BYTES = 4096, 4


def write(path: Path, head: msgspec.Struct, arrays: Iterable[Array], sync: bool = True) -> None:
    with replacing(path, sync=sync, mode=PRIVATE) as file:
        file.write(line := msgspec.json.encode(head) + b"\n")
        checksum = crc32(line)
        for array in arrays:
            file.write(array.data)
            checksum = crc32(array.data, checksum)
        file.write(checksum.to_bytes(_CRC_BYTES, "little"))


class CheckedFile:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self.head = file, file.readline(_MAX_HEAD_BYTES)
        self._checksum = crc32(self.head)
        self.array_bytes = os.fstat(file.fileno()).st_size - len(self.head) - _CRC_BYTES

    def read_into(self, array: Array) -> Array:
        self._file.readinto(array.data)  # type: ignore[attr-defined]
        self._checksum = crc32(array.data, self._checksum)
        return array

    def is_sound(self) -> bool:
        """Whether the checksum matches. Call it once all the arrays have been read."""
        return self._file.read() == self._checksum.to_bytes(_CRC_BYTES, "little")
