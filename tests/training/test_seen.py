import numpy as np
import pytest

from glove_stream.counts.view import Position
from glove_stream.machine.workers import Workers
from glove_stream.storage.sparse.cells import concatenate
from glove_stream.training import kernels, tiles
from glove_stream.training.seen import SeenTable
from tests.support import filler


def pairs_of(counts, cells):
    return tiles.to_pairs(cells, counts.row_of, counts.unit, 0)


def follow(seen, site, since):
    """As an update does. Checks that no stored pair is missing, and returns the new position."""
    with site.count_only().view() as counts:
        seen.maintain(counts, since, budget=50_000)
        for cells in counts.changed_since(since.next_entry):
            seen.add(pairs_of(counts, cells))
        seen.reach(counts.position)
        stored = concatenate([read() for read in counts.sample(0, 1)])
        assert kernels.mark_seen(seen.bits.copy(), pairs_of(counts, stored)) == 0
        return counts.position


@pytest.fixture
def rebuilds(monkeypatch):
    calls, rebuild = [], SeenTable._rebuild
    monkeypatch.setattr(SeenTable, "_rebuild", lambda *given: calls.append(rebuild(*given)))
    return calls


@pytest.mark.parametrize("memory_mb", [0, 64])
def test_it_never_loses_a_pair_while_it_grows(site, small_parts, memory_mb):
    seen, sizes, since = SeenTable(site.folder / "seen", memory_mb, Workers(2)), set(), Position()
    for number in range(12):
        site.write(f"{number}.txt", filler(number, 300))
        since = follow(seen, site, since)
        sizes.add(len(seen.bits))
    assert len(sizes) > 1


def test_text_that_comes_and_goes_does_not_fill_it_up(site):
    seen, since = SeenTable(site.folder / "seen", 64, Workers(2)), Position()
    for number in range(16):
        words = np.random.default_rng(number).integers(2000, size=8000)
        site.write(f"{number}.txt", " ".join(map(str, words)))
        since = follow(seen, site, since)
        site.forget(f"{number}.txt")
        since = follow(seen, site, since)
    assert np.bitwise_count(seen.bits.view(np.uint64)).mean() < 64 * 0.45


def test_it_outlives_a_restart(trained, rebuilds):
    for number in range(2):
        trained.write(f"{number}.txt", "the cat saw a dog " * (number + 1))
        assert trained.once().status().last_cycle.kind == "update"
    assert not rebuilds


@pytest.mark.parametrize("harm", ["removed", "cut short", "flipped", "stale"])
def test_a_file_that_does_not_fit_is_rebuilt(trained, rebuilds, harm):
    file = trained.state / "seen"
    old = file.read_bytes()
    trained.write("a.txt", "the cat saw a dog")
    trained.once()
    now = file.read_bytes()
    file.unlink()
    if harm != "removed":
        flipped = now[:999] + bytes([now[999] ^ 1]) + now[1000:]
        file.write_bytes({"cut short": now[:-9], "flipped": flipped, "stale": old}[harm])
    trained.write("b.txt", "the dog saw a cow")
    assert trained.once().snapshot().version == 3 and len(rebuilds) == 1
