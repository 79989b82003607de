import pytest

from glove_stream.pipeline.commands.messages import Compact
from glove_stream.storage.header import write_header
from glove_stream.storage.sparse.cells import Cells


def flip_a_bit(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 4
    path.write_bytes(data)


@pytest.mark.parametrize("part", ["store", "checkpoint", "snapshots"])
def test_verify_finds_one_flipped_bit(trained, part):
    trained.submit(Compact())
    assert not trained.faults()
    if part == "store":
        with trained.store() as (_, txn):
            run = bytes(next(txn.items("pairs"))[1])
        path = trained.state / "store" / "data.mdb"
        flip_a_bit(path, path.read_bytes().index(run) + len(run) - 9)
    else:
        paths = {"checkpoint": "state/checkpoint", "snapshots": "snapshots/latest/vectors.npy"}
        flip_a_bit(trained.folder / "data" / paths[part], 900)
    assert list(trained.faults()) == [part]


def add_to_a_cell(table):
    def miscount(store, txn):
        first = next(getattr(store, table).shards(txn)).read()
        getattr(store, table).add(txn, Cells(first.keys[:1], first.values[:1]), store.totals.batch)

    return miscount


def add_to_the_header(field):
    def miscount(store, txn):
        setattr(store.totals, field, getattr(store.totals, field) + 1)
        write_header(txn, store.header)

    return miscount


def lose_a_record(table):
    return lambda _store, txn: txn.delete(table, next(txn.keys(table)))


@pytest.mark.parametrize(
    ("miscount", "fault"),
    [
        (add_to_a_cell("pairs"), "the counts differ"),
        (add_to_a_cell("frequencies"), "the word frequencies differ"),
        (add_to_a_cell("partners"), "the words' partners"),
        (add_to_the_header("tokens"), "the token totals"),
        (add_to_the_header("nonzeros"), "the number of nonzeros"),
        (lose_a_record("documents"), "the inputs disagree"),
        (lose_a_record("by_source"), "the index of inputs"),
        (lose_a_record("by_arrival"), "the index of dates"),
    ],
)
def test_verify_finds_a_miscount_that_no_checksum_shows(trained, miscount, fault):
    with trained.pipeline() as pipeline, pipeline.database.writing() as txn:
        miscount(pipeline.counts.store, txn)
    (found,) = trained.faults()["store"]
    assert found.startswith(fault)
