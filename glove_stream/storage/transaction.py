"""A transaction in which every value is checked as it is read."""

import struct
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import lmdb
from zlib_ng.zlib_ng import crc32  # several times faster than the standard library's

from glove_stream.errors import StoreError

_CHECKSUM = struct.Struct("<I")
_LARGE_BYTES = 1 << 14
_NOT_DAMAGE = {
    lmdb.Error: "check the disk's free space and health",  # a short write is an I/O error to LMDB
    lmdb.DiskError: "nothing is lost, and work carries on once there is disk space",
    lmdb.MemoryError: "too little memory or address space is left; see ulimit -v",
    lmdb.MapFullError: "a batch outgrew the address space; lower training.memory_mb",
    lmdb.ReadonlyError: "this account may not write there; use the account that owns it",
    lmdb.ReadersFullError: "too many commands are reading it at once; try again",
    lmdb.LockError: "its lock.mdb is unusable; stop every glove-stream and try again",
}


class Transaction:
    """Commits when its block ends without an error. A value is valid only until the next write."""

    def __init__(
        self,
        raw: Any,
        tables: dict[str, Any],
        path: Path,
        has_checksums: bool,
        on_commit: Callable[[], None],
    ) -> None:
        self._raw, self._tables, self.path = raw, tables, path
        self._has_checksums, self._on_commit = has_checksums, on_commit
        self._checked_large: set[tuple[str, bytes]] = set()
        """The large values that were checked. A transaction checks each run only once."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        try:
            if error_type is None:
                self._raw.commit()
                self._on_commit()
        except lmdb.Error as error:
            raise explained(self.path, error) from error
        finally:
            self._raw.abort()

    def get(self, table: str, key: bytes) -> memoryview | None:
        stored = self._stored(table, key)
        return None if stored is None else self._checked(table, key, stored)

    def require(self, table: str, key: bytes) -> memoryview:
        if (value := self.get(table, key)) is None:
            raise damaged(self.path, f'a record of "{table}" is missing')
        return value

    def put(self, table: str, key: bytes, value: bytes | memoryview = b"") -> None:
        self.put_many(table, [(key, value)])

    def put_many(self, table: str, items: Iterable[tuple[bytes, bytes | memoryview]]) -> None:
        sealed = ((k, b"".join((v, _CHECKSUM.pack(crc32(v, crc32(k)))))) for k, v in items)
        try:
            self._raw.cursor(self._tables[table]).putmulti(sealed)
        except lmdb.Error as error:
            raise explained(self.path, error) from error

    def delete(self, table: str, key: bytes) -> None:
        try:
            self._raw.delete(key, db=self._tables[table])
        except lmdb.Error as error:
            raise explained(self.path, error) from error

    def clear(self, table: str) -> None:
        for key in list(self.keys(table)):
            self.delete(table, key)

    def keys(self, table: str, prefix: bytes = b"", start: bytes = b"") -> Iterator[bytes]:
        """Yield the keys that begin with `prefix`, from `prefix + start` on, unchecked."""
        try:
            cursor = self._raw.cursor(self._tables[table])
            if cursor.set_range(prefix + start):
                for key in map(bytes, cursor.iternext(values=False)):
                    if not key.startswith(prefix):
                        return
                    yield key
        except lmdb.Error as error:
            raise explained(self.path, error) from error

    def keys_backwards(self, table: str, below: bytes = b"\xff") -> Iterator[bytes]:
        try:
            cursor = self._raw.cursor(self._tables[table])
            if cursor.prev() if cursor.set_range(below) else cursor.last():
                yield from map(bytes, cursor.iterprev(values=False))
        except lmdb.Error as error:
            raise explained(self.path, error) from error

    def items(self, table: str, start: bytes = b"") -> Iterator[tuple[bytes, memoryview]]:
        return ((key, self.require(table, key)) for key in self.keys(table, b"", start))

    @property
    def tables(self) -> list[str]:
        return list(self._tables)

    def size(self, table: str) -> int:
        return self._stat(table)["entries"]

    def check_all(self) -> Iterator[float]:
        """Read and check every record. Yields the share of the tables that is done now and then."""
        for done, table in enumerate(self._tables):
            found = 0
            for found, _ in enumerate(self.items(table), 1):
                if found % 256 == 0:
                    yield done / len(self._tables)
            if found != self.size(table):
                raise damaged(self.path, f'records of "{table}" are missing')

    def live_bytes(self) -> int:
        """The pages in use. The rest of the file is free pages, which later writes take first."""
        return sum(
            stat["psize"] * (stat["branch_pages"] + stat["leaf_pages"] + stat["overflow_pages"])
            for stat in map(self._stat, self._tables)
        )

    def _stat(self, table: str) -> dict[str, int]:
        try:
            return self._raw.stat(self._tables[table])
        except lmdb.Error as error:
            raise explained(self.path, error) from error

    def _stored(self, table: str, key: bytes) -> memoryview | None:
        try:
            return self._raw.get(key, db=self._tables[table])
        except lmdb.Error as error:
            raise explained(self.path, error) from error

    def _checked(self, table: str, key: bytes, stored: memoryview) -> memoryview:
        if not self._has_checksums:
            return stored
        value, checksum = stored[: -_CHECKSUM.size], stored[-_CHECKSUM.size :]
        if len(value) > _LARGE_BYTES and (table, key) in self._checked_large:
            return value
        if _CHECKSUM.pack(crc32(value, crc32(key))) != checksum:
            raise damaged(self.path, f'a record of "{table}" fails its checksum')
        if len(value) > _LARGE_BYTES:
            self._checked_large.add((table, key))
        return value


def damaged(path: Path, fault: str) -> StoreError:
    return StoreError(f"the store {path} is damaged: {fault}; restore a backup")


def explained(path: Path, error: lmdb.Error, action: str = "used") -> StoreError:
    if advice := _NOT_DAMAGE.get(type(error)):
        return StoreError(f"the store {path} cannot be {action} ({error}); {advice}")
    return damaged(path, str(error))


def number_key(number: int) -> bytes:
    """Big-endian, so that LMDB's order is the numbers' order."""
    return number.to_bytes(8, "big")


def key_number(key: bytes | memoryview) -> int:
    """The number with which a key ends."""
    return int.from_bytes(key[-8:], "big")
