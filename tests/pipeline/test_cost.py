"""A start, a small cycle and a query read little of the store."""

import os
import random

import pytest

from glove_stream.errors import StoreError
from glove_stream.storage import database
from glove_stream.storage.transaction import Transaction
from tests.support import filler


@pytest.fixture
def large(site, small_parts):
    site.configure(counts={"min_count": 3}, training={"epochs": 1})
    site.write("a.txt", filler(0, 4000))
    site.write("ids.txt", " ".join(f"id{number}" for number in range(20_000)))
    return site.once()


def test_a_start_and_a_small_cycle_read_few_runs_and_walk_no_pages(large, monkeypatch):
    with large.store() as (_, txn):
        runs = txn.size("pairs")
    read, get = set(), Transaction._stored
    monkeypatch.setattr(Transaction, "_stored", lambda *given: read.add(given[1:]) or get(*given))
    monkeypatch.delattr(database, "verify")
    large.write("b.txt", "w1 w2 w700 id5 new")
    assert large.once().snapshot().version == 2
    tables = [table for table, _ in read]
    assert runs > 500 and 0 < tables.count("pairs") < runs / 10
    assert tables.count("words") <= 3 and tables.count("word_index") <= 10


def test_damage_that_leaves_the_files_time_alone_is_met_where_it_is_read(large):
    path = large.state / "store" / "data.mdb"
    with large.store() as (_, txn):
        runs = [bytes(run) for _, run in txn.items("pairs")]
    data, status = path.read_bytes(), path.stat()
    for run in (runs[0], *random.Random(0).sample(runs[1:], 3)):
        data = data.replace(run, run[:-9] + bytes([run[-9] ^ 1]) + run[-8:])
    path.write_bytes(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert large.once().snapshot().version == 1
    assert "fails its checksum" in large.faults()["store"][0]
    large.write("b.txt", " ".join((large.input / "a.txt").read_text().split()[:3]))
    with pytest.raises(StoreError, match="fails its checksum"):
        large.once()
