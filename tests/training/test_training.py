import numpy as np
import pytest

from glove_stream.errors import DivergedError, GloveStreamError
from glove_stream.pipeline import publish
from glove_stream.pipeline.commands.messages import Retrain
from glove_stream.snapshots.mapped import word_vectors
from glove_stream.snapshots.similarity import row_cosines
from glove_stream.training import checkpoint, model, trainer
from glove_stream.training.tile_kernels import CELL
from tests.support import TOPICS, filler, topical_text


def assert_topics_are_found(snapshot, topics=TOPICS):
    for words in topics.values():
        assert {near for near, _ in snapshot.most_similar(words[0], 5)} <= set(words)


def mean_cosine(old, new):
    return row_cosines(old.vectors, new.vectors[: len(old.vectors)]).mean()


@pytest.mark.parametrize("training", [{}, {"memory_mb": 1}])
def test_planted_topics_are_found(site, training):
    topics = {n: [f"t{n}w{k}" for k in range(60)] for n in range(30)}
    site.configure(training={"dim": 40, **training})
    site.write("a.txt", topical_text(0, 6000, topics))
    site.write("b.txt", filler(0))
    assert_topics_are_found(site.once().snapshot(), topics)
    assert site.status().nonzeros * CELL.itemsize > 1 << 20  # so 1 MB has to stream


def test_the_papers_objective_fits_the_log_counts_and_publishes_the_plain_sum(site):
    site.configure(
        training={"unseen_weight": 0, "l2": 0, "whitening": 0.4, "epochs": 300, "dim": 24}
    )
    site.write("a.txt", topical_text(0))
    snapshot = site.once().snapshot()
    w, c = word_vectors(snapshot, np.arange(len(snapshot))), snapshot.context_vectors
    np.testing.assert_allclose(w + c, snapshot.vectors, atol=1e-6)
    assert snapshot.manifest["settings"]["training"]["whitening"] == 0
    fitted = w @ c.T + snapshot.biases[:, :1] + snapshot.biases[:, 1]
    misses = [fitted[*snapshot.rows(p)] - np.log(x / 2520) for p, x in site.counts().items()]
    assert np.abs(misses).mean() < 0.1


def test_word_vectors_are_recovered_from_whitened_ones(trained):
    means, snapshot = checkpoint.load(trained.state / "checkpoint").means, trained.snapshot()
    assert not np.allclose(snapshot.vectors, means.vectors, atol=1e-2)
    recovered = word_vectors(snapshot, np.arange(len(snapshot)))
    np.testing.assert_allclose(recovered, means.vectors - means.context_vectors, atol=1e-5)


def test_the_same_runs_give_the_same_vectors_on_any_number_of_threads(site, other_site):
    for each, threads in ((site, 1), (other_site, 3)):
        each.configure(training={"threads": threads, "epochs": 2})
        for number, lines in enumerate((4000, 100, 3000)):
            each.write(f"{number}.txt", filler(number, lines))
            each.once()
    assert site.snapshot().vectors.tobytes() == other_site.snapshot().vectors.tobytes()


def test_an_update_trains_few_cells_keeps_rows_and_stays_in_the_space(site, monkeypatch):
    monkeypatch.setattr(publish, "_ROWS_AT_ONCE", 7)
    site.write("a.txt", topical_text(0) + filler(0))
    old = site.once().snapshot()
    site.write("b.txt", "kitten cat dog\n" + filler(1, 10))
    new, status = site.once().snapshot(), site.status()
    assert status.last_cycle.kind == "update"
    assert status.last_cycle.cells_trained < status.nonzeros / 4
    assert new.space == old.space and new.words[: len(old.words)] == list(old.words)
    cosines = row_cosines(old.vectors, new.vectors[: len(old.vectors)])
    moved = [new.manifest["movement"][key] for key in ("mean_cosine", "min_cosine")]
    assert moved == pytest.approx([cosines.mean(), cosines.min()], abs=1e-5)
    assert 0.98 < mean_cosine(old, new) < 1


@pytest.mark.parametrize("crashes", [False, True])
def test_a_new_word_is_trained_on_its_stored_cells(site, crashes):
    nothing_else = {"replay": 0, "catch_up_epochs": 0, "unseen_weight": 0, "l2": 0}
    site.configure(counts={"min_count": 5}, training=nothing_else, snapshots={"tolerance": 0})
    site.write("a.txt", "cat kitten dog cow\n" * 4 + topical_text(0))
    old = site.once().snapshot()
    site.write("b.txt", "kitten")
    if crashes:
        site.count_only()
    new = site.once().snapshot()
    assert {new.words[row] for row in new.changes_since(old).moved} == {"cat", "dog", "cow"}
    assert "kitten" in new and "kitten" not in old


def test_cells_counted_before_a_crash_are_found_again_in_the_change_log(site, other_site):
    for each in (site, other_site):
        each.write("a.txt", filler(0))
        each.once().write("b.txt", filler(1, 20))
    site.count_only()
    assert (site.once().snapshot().vectors == other_site.once().snapshot().vectors).all()


def test_retrain_lands_on_the_old_space_unless_dim_changes(site):
    topics = {n: [f"t{n}w{k}" for k in range(8)] for n in range(8)}
    site.configure(training={"epochs": 40})
    site.write("a.txt", topical_text(0, 1500, topics))
    old = site.once().snapshot()
    site.configure(training={"seed": 1})
    site.submit(Retrain(site.settings.training))
    new = site.snapshot()
    assert new.space == old.space and 0.9 < mean_cosine(old, new) < 1

    site.configure(training={"dim": 20})
    with pytest.raises(GloveStreamError, match=r"training.dim is 20 .* 12.*retrain"):
        site.once()
    site.submit(Retrain(site.settings.training))
    assert site.once().snapshot().space != old.space
    assert site.snapshot().vectors.shape == (len(old), 20)


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-99], lambda b: b[:999] + b"\xff" * 8 + b[1007:]]
)
def test_a_damaged_checkpoint_is_rebuilt_in_the_same_space(trained, damage, caplog):
    old, path = trained.snapshot(), trained.state / "checkpoint"
    path.write_bytes(damage(path.read_bytes()))
    trained.configure(training={"seed": 1})  # else the same model would come out unaligned
    new = trained.once().snapshot()
    assert "rebuilding" in caplog.text
    assert (new.version, new.space, new.words) == (2, old.space, old.words)
    assert mean_cosine(old, new) > 0.8


def test_a_diverged_model_is_dropped_and_reported(trained):
    trained.poison_model()
    saved = (trained.state / "checkpoint").read_bytes()
    trained.write("more.txt", topical_text(1))
    with pytest.raises(DivergedError):
        trained.once()
    assert "diverged" in trained.status().error
    assert trained.snapshot().version == 1 and (trained.state / "checkpoint").read_bytes() == saved
    trained.submit(Retrain(trained.settings.training))
    assert_topics_are_found(trained.once().snapshot())
    assert trained.status().error is None


@pytest.mark.parametrize("groups", [16, 64])
def test_planted_topics_are_found_with_many_tile_groups(site, monkeypatch, groups):
    monkeypatch.setattr(model, "_GROUPINGS", [(groups, 1)])
    topics = {n: [f"t{n}w{k}" for k in range(60)] for n in range(30)}
    site.configure(training={"dim": 40})
    site.write("a.txt", topical_text(0, 6000, topics))
    assert_topics_are_found(site.once().snapshot(), topics)
    assert checkpoint.load(site.state / "checkpoint").layout.groups == groups


def test_x_max_follows_the_text_that_a_model_is_begun_on_unless_it_is_set(
    site, other_site, monkeypatch
):
    def in_force(each):
        return each.snapshot().manifest["settings"]["training"]["x_max"]

    monkeypatch.setattr(trainer, "_X_MAX_A_TOKEN", 1 / 128)
    other_site.configure(training={"x_max": 3600 / 128})
    for each in (site, other_site):
        each.write("a.txt", topical_text(0))
        each.once().write("b.txt", topical_text(1))
        assert in_force(each.once()) == 3600 / 128
    assert (site.snapshot().vectors == other_site.snapshot().vectors).all()
    for each in (site, other_site):
        each.submit(Retrain(each.settings.training))
    assert (in_force(site), in_force(other_site)) == (7200 / 128, 3600 / 128)
