"""A row keeps its bytes until it has moved by the tolerance."""

import os

import numpy as np
import pytest

from glove_stream.machine import sparing
from glove_stream.pipeline.commands.messages import Retrain
from glove_stream.postprocess.holding_kernels import mark_moved
from glove_stream.snapshots.mapped import arrays_of, summed_vectors
from glove_stream.snapshots.similarity import row_cosines
from tests.support import articles

TABLES = ("vectors", "text_vectors", "context_vectors", "biases")


def movement(old, new):
    old, new = old.astype(float), new.astype(float)
    lengths = np.linalg.norm(old, axis=1), np.linalg.norm(new, axis=1)
    stretching = (lengths[0] - lengths[1]) ** 2 / (2 * lengths[0] * lengths[1])
    return 1 - row_cosines(old, new) + stretching


def test_a_row_has_moved_by_its_direction_or_its_length():
    rng = np.random.default_rng(0)
    old = rng.normal(size=(500, 13)).astype(np.float32)
    new = (old * rng.normal(1, 0.01, (500, 1)) + rng.normal(0, 0.01, old.shape)).astype(np.float32)
    old[:2], new[1:3], is_moved = 0, 0, np.empty(500, np.bool_)
    mark_moved(old, new, 1e-4, is_moved)
    assert is_moved[:3].tolist() == [True, False, True] and 0.2 < is_moved.mean() < 0.8
    assert (is_moved[3:] == (movement(old[3:], new[3:]) > 1e-4)).all()


@pytest.fixture
def twins(site, other_site):
    site.configure(snapshots={"tolerance": 0.002})
    other_site.configure(snapshots={"tolerance": 0})
    for each in (site, other_site):
        each.write("first.txt", "\n".join(articles(0, 600)))
    return site.once(), other_site.once()


def test_few_rows_change_and_none_falls_behind_by_more_than_the_tolerance(twins):
    for number in range(5):
        before = twins[0].snapshot()
        for each in twins:
            each.write(f"{number}.txt", f"name{number} new{number} s1w1 s1w2")
        held, exact = (each.once().snapshot() for each in twins)
        changes, size = held.changes_since(before), len(before.vectors)
        assert len(changes.added) == 1 and len(changes.moved) < size / 2
        kept = np.setdiff1d(np.arange(size), changes.moved)
        for name in ("vectors", "norms", "spelling_shifts", "spelling_scales"):
            assert arrays_of(held)[name][kept].tobytes() == arrays_of(before)[name][kept].tobytes()
        for name in TABLES:
            assert movement(arrays_of(held)[name], arrays_of(exact)[name]).max() < 0.00201
        for name in ("counts", "word_index", "sketches", "word_offsets"):
            assert (arrays_of(held)[name] == arrays_of(exact)[name]).all()
    assert (held.text_vectors[:size] == before.text_vectors).all(axis=1).any()
    np.testing.assert_allclose(held.norms, np.linalg.norm(held.vectors, axis=1), rtol=1e-5)
    sums = (summed_vectors(each, np.arange(size)) for each in (held, exact))
    assert movement(*sums).max() < 0.02 and held.suggest("neww4")[0][0] == "new4"


@pytest.mark.parametrize("command", ["forget", "retrain"])
def test_forget_and_retrain_publish_every_row_afresh(twins, command):
    twins[0].configure(snapshots={"tolerance": 0.1})
    for each in twins:
        each.write("oops.txt", "name1 name2")
        each.once()
        each.forget("oops.txt") if command == "forget" else each.submit(
            Retrain(each.settings.training)
        )
    held, exact = (each.snapshot() for each in twins)
    if command == "forget":
        assert held.manifest["checksums"] == exact.manifest["checksums"]
    else:
        assert len(held.changes_since(2).moved) == len(held)


def copy_range(file, old, start, stop):
    """What a clone does, on any file system."""
    os.pwrite(file.fileno(), os.pread(old.fileno(), stop - start, start), start)


@pytest.mark.parametrize("can_clone", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_a_file_that_shares_blocks_has_its_own_bytes(tmp_path, monkeypatch, seed, can_clone):
    rng, cloned = np.random.default_rng(seed), []
    if can_clone:
        monkeypatch.setattr(
            sparing, "_clone", lambda *a: cloned.append(a[3] - a[2]) or copy_range(*a)
        )
    body = rng.integers(256, size=rng.integers(100_000, 200_000), dtype=np.uint8)
    (tmp_path / "old").write_bytes(b"old head" + body.tobytes())
    body = np.resize(body, rng.integers(100_000, 200_000))
    body[rng.integers(len(body), size=5)] ^= 1
    sparing.write_changes(tmp_path / "new", 0o600, b"new head", body, tmp_path / "old", None)
    assert (tmp_path / "new").read_bytes() == b"new head" + body.tobytes()
    assert (sum(cloned) > 60_000) == can_clone
