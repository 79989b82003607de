"""One LMDB file: its format, its tables, its growth and its copies."""

import os
import re
import resource
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, Self

import lmdb
import msgspec
from lmdb.verify import VerifyError, verify

from glove_stream.errors import StoreError
from glove_stream.machine.durable import replacing, sync_path
from glove_stream.storage.transaction import Transaction, damaged, explained

STORE_FORMAT = 4
DATA_FILE = "data.mdb"
SCRATCH_FOLDER = "scratch"

_TABLES = {
    1: "words rows blocked frequencies pairs mirrors journal source_entries sources paths",
    2: "words word_index rows blocked purged frequencies partners pairs mirrors "
    "added removed by_source by_day sources digests starts ends checks troubled paths "
    "records source_records repeats expired free_ids pretrained state",
    3: "words word_index rows blocked purged frequencies partners pairs mirrors free_ids "
    "pretrained added removed leaving by_source by_arrival by_date sources documents records "
    "samples paths absent troubled expired unsettled unlisted tags answers state",
}
_TABLES[4] = f"{_TABLES[3]} aliases forgotten_at details"
_MOST_TABLES = 64
_LOCK_FILE = "lock.mdb"
_SIZE_FILE = "least-size"
_LEFT_FILE = "left-as"
# The verifier's other findings also follow when a value shrinks in the transaction that wrote it.
_BAD_PAGE = re.compile(r"DB:? (\w+ )?page \d+\b(?! header)|both reachable")
_MAP_HEADROOM = 4 << 30  # addresses, not memory; more than any one batch writes


class _Stamp(msgspec.Struct):
    format: int


class Database:
    def __init__(
        self, folder: Path, *, writable: bool, is_new: bool = False, is_backup: bool = False
    ) -> None:
        """Open the file. A backup is never written to, so it is opened without a lock file."""
        self.folder, self.path = folder, folder / DATA_FILE
        self._is_writable = writable
        if not is_new:
            self._check_size()
        with self._explaining():
            # Engine 0.9 is the one that every other LMDB tool can open.
            self._env = lmdb.open(
                os.fsencode(folder),
                map_size=_map_size(0 if is_new else self.file_bytes()),
                max_dbs=_MOST_TABLES,
                readonly=not writable,
                lock=not is_backup,
                create=False,
                lib_version=0,
                max_spare_txns=0,
            )
        try:
            with self._explaining():
                self.is_as_left = self._is_as_left()
                """Whether only its writer has changed the file since it was checked through."""
                self._are_pages_checked = False
                if not self.is_as_left:
                    self._check_pages()
                self.format = self._read_stamp(is_new)
                self._tables = self._open_tables(is_new)
            self._identity = self._identify()
        except BaseException:
            self._env.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with suppress(OSError, lmdb.Error):  # it may be closed already, or replaced
            if self._is_writable:
                self._note_size()
        self._env.close()

    def reading(self) -> Transaction:
        with self._explaining():
            while True:
                try:
                    return self._transaction(self._env.begin(buffers=True))
                except lmdb.MapResizedError:  # the writer has outgrown our map
                    self._env.set_mapsize(_map_size(self.file_bytes()))

    def writing(self) -> Transaction:
        """Begin a write. The map may move, so no other transaction may be open."""
        self._check_size()
        self.is_as_left = self.is_as_left and self._is_as_left()
        with self._explaining():
            self._env.reader_check()  # a killed reader would pin freed pages for ever
            self._note_size()
            if self._env.info()["map_size"] < (wanted := _map_size(self.file_bytes())):
                self._env.set_mapsize(wanted)
            return self._transaction(self._env.begin(write=True, buffers=True), self._note_left)

    def check_through(self) -> Iterator[float]:
        """Check every page and record. Yields the share that is done now and then."""
        with self._explaining():
            self._check_pages()
        with self.reading() as txn:
            yield from txn.check_all()
        self.is_as_left = True
        self._note_left()

    def file_bytes(self) -> int:
        return self.path.stat().st_size

    def is_as_opened(self) -> bool:
        """False once a file of the store has been removed, replaced or cut short."""
        with suppress(OSError, StoreError):
            self._check_size()
            return self._identify() == self._identity
        return False

    def copy_to(self, folder: Path) -> None:
        """Write a consistent, checked copy with no free pages into an empty folder."""
        with self._explaining(f"copied to {folder}"):
            if self.path.exists():  # else only our open file is left to copy
                self._check_pages()
            self._env.copy(str(folder), compact=True)
        sync_path(folder / DATA_FILE)
        with Database(folder, writable=False, is_backup=True) as copy, copy.reading() as txn:
            txn.path = self.path  # any damage came from here
            for _ in txn.check_all():
                pass

    def _transaction(self, raw: Any, on_commit: Callable[[], None] = lambda: None) -> Transaction:
        return Transaction(raw, self._tables, self.path, self.format > 1, on_commit)

    def _read_stamp(self, is_new: bool) -> int:
        """Read the format. It is plain JSON in every release, so that any of them can name it."""
        with self._env.begin(self._env.open_db(b"header", create=is_new), write=is_new) as raw:
            if is_new:
                raw.put(b"header", msgspec.json.encode(_Stamp(STORE_FORMAT)))
            self.stamp = bytes(raw.get(b"header", b""))
        try:
            found = msgspec.json.decode(self.stamp, type=_Stamp).format
        except ValueError as error:
            raise damaged(self.path, "its format cannot be read") from error
        if found not in _TABLES:
            raise StoreError(
                f"{self.path}: the store has format {found}, and this release reads formats "
                f"up to {STORE_FORMAT}; upgrade glove-stream"
            )
        return found

    def _open_tables(self, is_new: bool) -> dict[str, Any]:
        names = _TABLES[self.format].split()
        with self._env.begin(write=True) if is_new else nullcontext() as raw:
            return {name: self._env.open_db(name.encode(), raw, create=is_new) for name in names}

    def _identify(self) -> tuple[int, ...]:
        """Identify the files without opening them: closing lock.mdb would drop LMDB's locks."""
        with suppress(FileNotFoundError):  # a read-only mount has no lock file
            lock = (self.folder / _LOCK_FILE).stat()
            return self.path.stat().st_ino, lock.st_ino, lock.st_size
        return ()

    def _check_size(self) -> None:
        """LMDB would take an empty file for a new store, and die of SIGBUS on a short one."""
        try:
            if self.file_bytes() < _noted_size(self.folder):
                raise damaged(self.path, "it is truncated")
        except (FileNotFoundError, NotADirectoryError) as error:
            raise damaged(self.path, "it is missing") from error

    def _check_pages(self) -> None:
        """LMDB aborts the process if a cursor steps onto a bad page, so its trees are walked."""
        if self._are_pages_checked:
            return
        with self._env.begin():  # keeps a running writer from reusing the pages
            # A single check may see a commit that is half made.
            if _bad_page(self.path) and (fault := _bad_page(self.path)):
                raise damaged(self.path, fault)
        self._are_pages_checked = True

    def _size_and_time(self) -> bytes:
        status = self.path.stat()
        return b"%d %d" % (status.st_size, status.st_mtime_ns)

    def _is_as_left(self) -> bool:
        with suppress(OSError):
            return (self.folder / _LEFT_FILE).read_bytes() == self._size_and_time()
        return False

    def _note_left(self) -> None:
        if self._is_writable and self.is_as_left:
            with suppress(OSError), replacing(self.folder / _LEFT_FILE, sync=False) as file:
                file.write(self._size_and_time())

    def _note_size(self) -> None:
        """Record the file's size. LMDB's page count will not do: free pages may be unwritten."""
        pages = self._env.info()["last_pgno"] + 1
        size = min(self.file_bytes(), pages * self._env.stat()["psize"])
        if size > _noted_size(self.folder):
            with suppress(OSError), replacing(self.folder / _SIZE_FILE, sync=False) as file:
                file.write(b"%d" % size)

    @contextmanager
    def _explaining(self, action: str = "used") -> Iterator[None]:
        try:
            yield
        except lmdb.Error as error:
            raise explained(self.path, error, action) from error


def _bad_page(path: Path) -> str | None:
    try:
        findings: list[str] = verify(str(path))  # type: ignore[no-untyped-call]
        return next((each for each in findings if _BAD_PAGE.search(each)), None)
    except VerifyError as error:
        return str(error)


def _map_size(used: int) -> int:
    """A map size with room to spare, in whole steps, and within any limit on address space."""
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    step = _MAP_HEADROOM if limit == resource.RLIM_INFINITY else min(_MAP_HEADROOM, limit // 16)
    return (used // step + 2) * step


def _noted_size(folder: Path) -> int:
    """The last recorded size. The file never shrinks below it."""
    with suppress(FileNotFoundError, ValueError):
        return max(1, int((folder / _SIZE_FILE).read_bytes()))
    return 1
