import json
import os
import subprocess
import sys
from resource import RLIMIT_AS, setrlimit

import lmdb
import pytest

from glove_stream.errors import GloveStreamError
from glove_stream.storage import database
from glove_stream.storage.transaction import explained
from tests.support import topical_text


@pytest.mark.parametrize(
    ("section", "key", "value"),
    [("counts", "window", 3), ("tokens", "mode", "whitespace"), ("tokens", "lowercase", False)],
)
def test_a_setting_that_shaped_the_counts_cannot_change(trained, section, key, value):
    trained.configure(**{section: {key: value}})
    with pytest.raises(GloveStreamError, match=rf"config.toml: {section}.{key} .* paths.state"):
        trained.once()


def test_the_map_grows_by_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "_MAP_HEADROOM", 2 << 20)
    with database.Database(tmp_path, writable=True, is_new=True) as store:
        for number in range(40):
            with store.writing() as txn:
                txn.put("added", bytes([number + 1]), bytes(1 << 20))
        assert store.file_bytes() > 40 << 20


def test_a_killed_reader_does_not_pin_free_pages(trained):
    reader = (
        "import os, sys, pathlib; from glove_stream.storage.database import Database;"
        "txn = Database(pathlib.Path(sys.argv[1], 'store'), writable=False).reading();"
        "os.kill(os.getpid(), 9)"
    )
    with database.Database(trained.state / "store", writable=True) as store:
        assert subprocess.run([sys.executable, "-c", reader, trained.state]).returncode == -9
        for _ in range(30):
            with store.writing() as txn:
                txn.put("paths", b"key", bytes(1 << 20))
        assert store.file_bytes() < 8 << 20


@pytest.mark.parametrize("size", [0, 100, 12288])
def test_a_truncated_store_is_reported_and_never_started_afresh(trained, size):
    os.truncate(trained.state / "store" / "data.mdb", size)
    trained.write("more.txt", topical_text(1))
    assert "restore a backup" in trained.run("run", "--once", expect=1).stderr


def test_a_store_of_a_later_format_is_refused(trained):
    env = lmdb.open(str(trained.state / "store"), max_dbs=1)
    with env, env.begin(env.open_db(b"header"), write=True) as txn:
        txn.put(b"header", b'{"format": 99}')
    with pytest.raises(GloveStreamError, match=r"format 99.*upgrade"):
        trained.once()


def test_a_value_that_shrinks_is_not_taken_for_damage(tmp_path):
    with database.Database(tmp_path, writable=True, is_new=True) as store, store.writing() as txn:
        for size in (90_000, 9000):
            txn.put("tags", b"key", bytes(size))
    with database.Database(tmp_path, writable=False) as store, store.reading() as txn:
        assert txn.get("tags", b"key") == bytes(9000)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"token_rule": 9}, "token rule 9"), ({"tomorrow": 1}, "unknown field `tomorrow`")],
)
def test_a_store_with_an_unknown_rule_or_feature_is_refused(trained, change, message):
    with database.Database(trained.state / "store", writable=True) as store, store.writing() as txn:
        header = json.loads(bytes(txn.get("state", b"header")))
        txn.put(
            "state",
            b"header",
            json.dumps(header | {"settings": header["settings"] | change}).encode(),
        )
    with pytest.raises(GloveStreamError, match=f"{message}.*upgrade"):
        trained.once()


def test_a_reader_outlives_any_growth_of_the_store(trained, monkeypatch):
    writer = (
        "import sys, pathlib; from glove_stream.storage.database import Database;"
        "store = Database(pathlib.Path(sys.argv[1], 'store'), writable=True)\n"
        "with store.writing() as txn: txn.put('tags', b'key', bytes(9 << 20))"
    )
    monkeypatch.setattr(database, "_MAP_HEADROOM", 1 << 20)
    with database.Database(trained.state / "store", writable=False) as store:
        subprocess.run([sys.executable, "-c", writer, trained.state], check=True)
        with store.reading() as txn:
            assert len(txn.get("tags", b"key")) == 9 << 20


def test_a_limit_on_address_space_is_respected(site):
    site.write("a.txt", topical_text(0))
    site.run("run", "--once", preexec_fn=lambda: setrlimit(RLIMIT_AS, (6 << 30, 6 << 30)))
    assert site.published_tokens() == 3600


def test_only_a_fault_of_the_disk_is_blamed_on_the_disk(tmp_path):
    errors = (lmdb.Error, lmdb.MapFullError, lmdb.ReadersFullError, lmdb.CorruptedError)
    messages = [str(explained(tmp_path, error("why"))) for error in errors]
    assert ["disk" in text.replace(str(tmp_path), "") for text in messages] == [True, *[False] * 3]
    assert "restore a backup" in messages[-1]
