"""The LMDB environment: its tables, its header, its growth and its copies."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self, TypeAlias

import lmdb
import msgspec

from glove_stream.config import Config
from glove_stream.errors import GloveStreamError
from glove_stream.machine.durable import point_link, replacing, sync_path
from glove_stream.text.tokenizer import RULE_VERSION

STORE_FORMAT = 1
STORE_LINK = "store"
DATA_FILE = "data.mdb"
Transaction: TypeAlias = "lmdb.Transaction[Any]"

_SIZE_FILE = "least-size"
_TABLES = (
    *("header", "words", "rows", "blocked", "frequencies", "pairs", "mirrors"),
    *("journal", "source_entries", "sources", "digests", "prefixes", "troubled", "paths"),
)
_MAP_HEADROOM = 4 << 30  # addresses, not memory; more than any one batch writes


class Header(msgspec.Struct):
    """What the counts mean, and their totals."""

    format: int
    window: int
    mode: str
    lowercase: bool
    token_rule: int
    space: str
    batch: int = 0
    tokens: int = 0
    words_seen: int = 0
    nonzeros: int = 0
    files: int = 0
    skipped_records: int = 0
    next_source: int = 1
    next_entry: int = 0
    token_churn: int = 0
    """Tokens ever added or taken out."""
    cell_churn: int = 0
    """Cells ever written."""
    checkpointed_rows: int = 0
    last_version: int = 0


def new_space() -> str:
    return uuid.uuid4().hex[:12]


class Database:
    def __init__(self, folder: Path, *, writable: bool, is_new: bool = False) -> None:
        self.folder = folder
        self._is_writable = writable
        # LMDB would take an empty file for a new store, and die of SIGBUS on a short one.
        if not is_new and self.file_bytes() < _noted_size(folder):
            raise lmdb.CorruptedError(f"{folder / DATA_FILE} is truncated")
        # Engine 0.9 is the one that every other LMDB tool can open.
        self._env = lmdb.open(
            os.fsencode(folder),
            max_dbs=len(_TABLES),
            readonly=not writable,
            create=False,
            lib_version=0,
            max_spare_txns=0,
        )
        try:
            self.tables = {
                name: self._env.open_db(name.encode(), create=writable) for name in _TABLES
            }
        except BaseException:
            self.close()
            raise

    @classmethod
    def for_writing(cls, config: Config) -> Self:
        """Open the store, making it on first use. The caller holds the state lock."""
        link = config.state_dir / STORE_LINK
        if not has_store(config.state_dir):
            with (
                new_generation(config.state_dir) as folder,
                cls(folder, writable=True, is_new=True) as fresh,
            ):
                fresh._write_first_header(config)
        _remove_old_generations(config.state_dir)
        database = cls(link.resolve(), writable=True)
        try:
            with database.reading() as txn:
                check_settings(database.header(txn), config)
        except BaseException:
            database.close()
            raise
        return database

    @classmethod
    def for_reading(cls, state_dir: Path) -> Self:
        link = state_dir / STORE_LINK
        require_store(state_dir)
        try:
            return cls(link.resolve(), writable=False)
        except (
            lmdb.Error,
            FileNotFoundError,
        ):  # a compaction may have just replaced the generation
            return cls(link.resolve(), writable=False)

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
        try:
            return self._env.begin(buffers=True)
        except lmdb.MapResizedError:
            self._env.set_mapsize(0)
            return self._env.begin(buffers=True)

    def writing(self) -> Transaction:
        """Begin a write. The map may move, so no other transaction may be open."""
        self._env.reader_check()  # a killed reader would pin freed pages for ever
        self._note_size()
        used = self.file_bytes()
        if self._env.info()["map_size"] < used + _MAP_HEADROOM:
            self._env.set_mapsize(2 * (used + _MAP_HEADROOM))
        return self._env.begin(write=True, buffers=True)

    def header(self, txn: Transaction) -> Header:
        stored = msgspec.json.decode(txn.get(b"header", b"{}", db=self.tables["header"]))
        if stored.get("format") != STORE_FORMAT:
            raise GloveStreamError(
                f"{self.folder}: the store has format {stored.get('format')}, "
                f"and this release reads format {STORE_FORMAT}; upgrade glove-stream"
            )
        return msgspec.convert(stored, Header)

    def put_header(self, txn: Transaction, header: Header) -> None:
        txn.put(b"header", msgspec.json.encode(header), db=self.tables["header"])

    def file_bytes(self) -> int:
        return (self.folder / DATA_FILE).stat().st_size

    def live_bytes(self) -> int:
        """The pages in use. The rest of the file is free pages, which later writes take first."""
        with self.reading() as txn:
            stats = [txn.stat(table) for table in self.tables.values()]
        return sum(
            stat["psize"] * (stat["branch_pages"] + stat["leaf_pages"] + stat["overflow_pages"])
            for stat in stats
        )

    def copy_to(self, folder: Path) -> None:
        """Write a consistent copy with no free pages into an empty folder."""
        self._env.copy(str(folder), compact=True)
        sync_path(folder / DATA_FILE)

    def _note_size(self) -> None:
        """LMDB's page count will not do: the last pages may be free and never written."""
        pages = self._env.info()["last_pgno"] + 1
        size = min(self.file_bytes(), pages * self._env.stat()["psize"])
        if size > _noted_size(self.folder):
            with suppress(OSError), replacing(self.folder / _SIZE_FILE, sync=False) as file:
                file.write(b"%d" % size)

    def _write_first_header(self, config: Config) -> None:
        header = Header(
            format=STORE_FORMAT,
            window=config.counts.window,
            mode=config.tokens.mode,
            lowercase=config.tokens.lowercase,
            token_rule=RULE_VERSION,
            space=new_space(),
        )
        with self.writing() as txn:
            self.put_header(txn, header)


def _noted_size(folder: Path) -> int:
    """A size that the file has had. It never shrinks."""
    with suppress(FileNotFoundError, ValueError):
        return int((folder / _SIZE_FILE).read_bytes())
    return 1


def has_store(state_dir: Path) -> bool:
    link = state_dir / STORE_LINK
    return link.is_symlink() or link.exists()


def require_store(state_dir: Path) -> None:
    if not has_store(state_dir):
        raise GloveStreamError(f'{state_dir}: nothing is counted yet; run "glove-stream run"')


def check_settings(header: Header, config: Config) -> None:
    for key, wanted, stored in (
        ("counts.window", config.counts.window, header.window),
        ("tokens.mode", config.tokens.mode, header.mode),
        ("tokens.lowercase", config.tokens.lowercase, header.lowercase),
    ):
        if wanted != stored:
            wanted_text, stored_text = (msgspec.json.encode(v).decode() for v in (wanted, stored))
            raise GloveStreamError(
                f"{config.file}: {key} is {wanted_text} but the store was counted with "
                f"{stored_text}; set it back, or point paths.state at a new folder to count afresh"
            )


@contextmanager
def new_generation(state_dir: Path) -> Iterator[Path]:
    """An empty folder that becomes the store, in one atomic switch, if the block succeeds."""
    folder = state_dir / f"{STORE_LINK}-{uuid.uuid4().hex[:8]}"
    folder.mkdir(mode=0o700)  # the journal holds the text
    try:
        yield folder
        sync_path(folder)
        point_link(state_dir / STORE_LINK, folder.name)
    finally:
        _remove_old_generations(state_dir)


def _remove_old_generations(state_dir: Path) -> None:
    current = (state_dir / STORE_LINK).resolve()
    for folder in state_dir.glob(f"{STORE_LINK}-" + "[0-9a-f]" * 8):
        if folder.resolve() != current:
            shutil.rmtree(folder, ignore_errors=True)


def number_key(number: int) -> bytes:
    """Big-endian, so that LMDB's order is the numbers' order."""
    return number.to_bytes(8, "big")


def key_number(key: bytes | memoryview) -> int:
    return int.from_bytes(key[-8:], "big")


def keys_with_prefix(txn: Transaction, table: Any, prefix: bytes, start: bytes) -> Iterator[bytes]:
    """The keys that begin with `prefix`, from `prefix + start` on."""
    cursor = txn.cursor(table)
    if cursor.set_range(prefix + start):
        for key in map(bytes, cursor.iternext(values=False)):
            if not key.startswith(prefix):
                return
            yield key
