from collections import Counter
from contextlib import closing

import numpy as np
import pytest

from glove_stream.errors import GloveStreamError
from glove_stream.machine.workers import Workers
from glove_stream.storage.database import Database
from glove_stream.storage.sparse import runs
from glove_stream.storage.sparse.cells import Cells, concatenate, distance_weights, make_keys
from glove_stream.storage.sparse.shards import Shard
from glove_stream.storage.sparse.table import Table

WEIGHTS = distance_weights(10)


def as_dict(cells):
    assert (np.diff(cells.keys) > 0).all()
    return dict(zip(cells.keys.tolist(), cells.values.tolist(), strict=True))


def random_keys(rng, size, side=120):
    return np.unique(make_keys(rng.integers(side, size=size), rng.integers(side, size=size)))


@pytest.fixture
def database(tmp_path):
    with Database(tmp_path, writable=True, is_new=True) as opened:
        yield opened


@pytest.fixture
def table(small_parts):
    with closing(Workers(2)) as workers:
        yield Table("pairs", WEIGHTS, workers)


@pytest.mark.parametrize("size", [1, 31, 32, 33, 1000])
def test_a_run_keeps_any_key_and_value_at_any_alignment(size):
    rng = np.random.default_rng(size)
    keys = random_keys(rng, size, side=2**31 - 1)
    values = rng.integers(1 << 62, size=len(keys)) >> rng.integers(63, size=len(keys))
    values[::3] = rng.choice(WEIGHTS, len(values[::3]))
    packed = runs.pack(Cells(keys, values), WEIGHTS)
    for offset in range(8):
        run = runs.Run(memoryview(bytes(offset) + packed.tobytes())[offset:].toreadonly(), WEIGHTS)
        assert as_dict(run.read()) == as_dict(Cells(keys, values))


@pytest.mark.parametrize("parts", [0, 1, 2, 30])
def test_adding_up_sorted_parts_equals_a_counter(parts):
    rng, twin, given = np.random.default_rng(parts), Counter(), []
    for _ in range(parts):
        keys = random_keys(rng, rng.choice([0, 5, 3000]), side=rng.choice([40, 2**31 - 1]))
        cells = Cells(keys, rng.integers(1, 1 << 50, len(keys)))
        twin.update(as_dict(cells))
        given += [cells.part(slice(50)), cells.part(slice(50, None))]
    assert as_dict(runs.add_up(given)) == twin


@pytest.mark.parametrize("seed", range(4))
def test_a_table_behaves_like_a_dict(database, table, seed):
    rng, twin = np.random.default_rng(seed), {}
    for batch in range(40):
        keys = random_keys(rng, rng.choice([3, 100, 2000]))
        before = np.array([twin.get(key, 0) for key in keys.tolist()])
        change = np.where(rng.random(len(keys)) < 0.3, -before, rng.choice(WEIGHTS, len(keys)))
        with database.writing() as txn:
            assert (table.add(txn, Cells(keys, change), batch) == before + change).all()
        twin.update(as_dict(Cells(keys, before + change)))
        twin = {key: value for key, value in twin.items() if value}

        with database.reading() as txn:
            probes, majors = random_keys(rng, 200), np.unique(rng.integers(130, size=5))
            assert table.values_at(txn, probes).tolist() == [twin.get(k, 0) for k in probes]
            in_majors = {key: value for key, value in twin.items() if key >> 32 in majors}
            assert as_dict(table.read_majors(txn, majors)) == in_majors
            shards = list(table.shards(txn))
            samples = [concatenate([s.stripes(part, 3) for s in shards]) for part in range(3)]
        assert sum(sample.size for sample in samples) == len(twin)
        assert as_dict(samples[0]) | as_dict(samples[1]) | as_dict(samples[2]) == twin


def test_small_batches_rewrite_little_and_evenly(database, table, monkeypatch):
    rng, written = np.random.default_rng(0), []

    def add(size, batch):
        keys = random_keys(rng, size, side=1000)
        written.append(0)
        with database.writing() as txn:
            table.add(txn, Cells(keys, np.ones_like(keys)), batch)

    def counting_pack(cells, singles, pack=runs.pack):
        written[-1] += cells.size
        return pack(cells, singles)

    monkeypatch.setattr(runs, "pack", counting_pack)
    add(100_000, 0)
    for batch in range(1, 60):
        add(1000, batch)
    assert max(written[1:]) < 15 * 1000
    assert max(written[20:]) < 2 * np.median(written[20:])


def test_no_count_can_fall_below_zero(database, table):
    with pytest.raises(GloveStreamError, match="below 0"), database.writing() as txn:
        table.add(txn, Cells(np.array([5]), np.array([-1])), 0)


def test_a_damaged_run_is_found_however_it_is_used(database, table):
    keys = random_keys(np.random.default_rng(0), 100)
    with database.writing() as txn:
        table.add(txn, Cells(keys, np.full_like(keys, 7)), 0)
    with database.reading() as txn:
        packed = bytes(next(txn.items("pairs"))[1])
    with open(database.path, "r+b") as file:
        file.seek(file.read().index(packed) + len(packed) - 2)
        file.write(b"\x01")
    for use in (lambda s: s.values_at(keys), Shard.read):
        with pytest.raises(GloveStreamError, match="checksum"), database.reading() as txn:
            use(next(table.shards(txn)))
