import numpy as np
import pytest

from glove_stream.config import Training
from glove_stream.machine.workers import Workers
from glove_stream.storage.sparse.cells import concatenate, pair_keys
from glove_stream.training import loads, tiles
from glove_stream.training.model import Model, Progress
from tests.support import filler


@pytest.fixture
def counts(site, small_parts):
    site.write("a.txt", filler(0, 1500))
    with site.count_only().view() as view:
        yield view


def loader_of(counts, **settings):
    model = Model(4, Progress("space"))
    model.grow(counts.position.rows, 0)
    return loads.Loader(model, counts, Training(**settings), np.random.default_rng(0), Workers(2))


def keys_in(loaded, groups=8):
    tile = np.repeat(np.arange(2 * groups**2), np.diff(loaded.starts))
    first = loaded.cells["row"].astype(int) * groups + tile // groups
    return pair_keys(first, loaded.cells["column"].astype(int) * groups + tile % groups)


def test_drawn_loads_hold_each_cell_as_often_as_its_weight_says(counts):
    stored = concatenate([read() for read in counts.sample(0, 1)])
    keys = pair_keys(counts.row_of[stored.majors], counts.row_of[stored.minors])
    chances = np.minimum(1, (stored.values / counts.unit / 10) ** 0.75 / 0.3)
    loader, drawn = loader_of(counts, sample_floor=0.3), []
    loader._most_cells = 20_000
    assert loader.one_load(0) is None
    for turn in range(8):
        parts = list(loader.loads_in_turn(turn))
        assert len(parts) > 1 and sum(share for _, share in parts) == pytest.approx(1)
        drawn += [keys_in(loaded) for loaded, _ in parts]
    drawn = np.sort(np.concatenate(drawn))
    visits = drawn.searchsorted(keys, "right") - drawn.searchsorted(keys)
    assert np.abs(visits - 8 * chances).max() < 2 and (visits[chances == 1] == 8).all()
    assert len(drawn) == pytest.approx(8 * chances.sum(), rel=0.01)


def test_the_more_memory_there_is_the_more_epochs_a_load_serves_for(counts):
    loader, served = loader_of(counts, sample_floor=1), set()
    for share in np.linspace(0.1, 0.95, 12):
        loader._most_cells = int(share * counts.trainable)
        if load := loader.one_load(0):
            assert len(load[0].cells) <= loader._most_cells
            served.add(load[1])
    assert served == {2, 4, 8}


def test_small_samples_read_few_shards_and_go_round_the_store(counts):
    loader, shards, majors = loader_of(counts), len(counts.sample(0, 1)), []
    for _ in range(60):
        portions, _ = loader.next_sample(200)
        assert len(portions) < shards / 8
        pairs = np.concatenate([portion() for portion in portions])
        majors.append(np.maximum(pairs["first"], pairs["second"]))
    assert np.mean([len(some) for some in majors]) == pytest.approx(200, rel=0.3)
    rows = counts.position.rows
    assert len(np.unique(np.concatenate(majors) * 8 // rows)) == 8


def test_the_floor_rises_with_the_store_unless_it_is_set():
    floors = [tiles.sample_floor(Training(), cells) for cells in (0, 3e7, 1.2e8, 1e11)]
    assert floors == pytest.approx([0.15, 0.15, 0.3, 1])
    assert tiles.sample_floor(Training(sample_floor=0), 10**9) == 0
