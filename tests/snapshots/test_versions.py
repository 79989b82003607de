import json
import os
import stat

import numpy as np
import pytest

from glove_stream.errors import DivergedError, SnapshotError
from glove_stream.machine.workers import Workers
from glove_stream.pipeline.commands.messages import Compact, Forget, Pin, Resume, Rollback
from glove_stream.snapshots import files, history
from glove_stream.snapshots.layout import list_versions
from glove_stream.snapshots.versions import Versions
from tests.support import TOPICS, topical_text


def publish(site, times=1):
    for _ in range(times):
        site.write(
            f"{len(os.listdir(site.input))}.txt", topical_text(len(os.listdir(site.input)), 5)
        )
        site.once()
    return list_versions(site.snapshots)


def test_retention_spares_pinned_versions(trained):
    trained.configure(snapshots={"keep": 2})
    trained.submit(Pin(1, pinned=True))
    assert publish(trained, 4) == [1, 4, 5]
    trained.submit(Pin(1, pinned=False))
    assert publish(trained) == [5, 6]
    assert os.readlink(trained.snapshots / "latest") == "v00000006"
    assert [entry["version"] for entry in history.read(trained.snapshots)] == [1, 2, 3, 4, 5, 6]
    with pytest.raises(SnapshotError, match="no version 1"):
        trained.submit(Pin(1, pinned=True))


def test_retention_can_keep_the_last_of_each_day_and_month(trained):
    trained.configure(snapshots={"keep": 10})
    days = ["01-31", "02-01", "02-27", "03-01", "03-02", "03-02", "03-03"]
    for version, day in zip(publish(trained, 6), days, strict=True):
        path = trained.snapshot(version).path / "manifest.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"time": f"2030-{day}T12:00"}))
    trained.configure(snapshots={"keep": 1, "keep_daily": 2, "keep_monthly": 2})
    trained.submit(Compact())
    assert list_versions(trained.snapshots) == [3, 6, 7]


def test_a_rollback_holds_across_runs_until_resume(trained):
    publish(trained)
    trained.configure(snapshots={"keep": 1})
    trained.submit(Rollback(1))
    assert publish(trained, 2) == [1, 4]
    assert trained.snapshot().version == 1 and "rolled back" in trained.status().held
    trained.submit(Resume())
    assert trained.snapshot().version == 4 and trained.status().held is None


def test_too_much_movement_holds_the_release(trained):
    trained.configure(evaluation={"max_movement": 1e-6})
    trained.write("more.txt", topical_text(1))
    status = trained.once().once().status()
    assert (status.version, status.newest_version) == (1, 2)
    assert "evaluation.max_movement" in status.held and status.problems
    trained.submit(Resume())
    assert trained.snapshot().version == 2


def test_a_fall_in_score_holds_the_release_until_a_version_passes(site):
    cat, dog, red, blue = "cat", "dog", "red", "blue"
    pairs = [(cat, dog, 9), (red, blue, 9), (cat, red, 1), (dog, blue, 1)]
    (site.folder / "pairs.txt").write_text("".join("{} {} {}\n".format(*pair) for pair in pairs))
    site.configure(
        evaluation={"similarity": ["pairs.txt"], "max_score_drop": 30},
        training={"epochs": 60, "catch_up_epochs": 60},
    )
    site.write("good.txt", topical_text(0))
    result = site.once().snapshot().manifest["scores"]["pairs.txt"]
    assert result == {"score": pytest.approx(89.44, abs=0.01), "covered": 4, "total": 4}

    mixed = {1: [cat, red, *TOPICS["metals"]], 2: [dog, blue, *TOPICS["rivers"]]}
    site.write("bad.txt", topical_text(1, 9000, mixed))
    assert "pairs.txt fell" in site.once().status().held and site.snapshot().version == 1
    site.submit(Forget([b"bad.txt"], [], [], undo=False))
    assert site.status().held is None and site.snapshot().version == 3


@pytest.mark.parametrize(("first_umask", "later_umask"), [(0o022, 0o077), (0o077, 0o022)])
def test_new_folders_follow_the_umask_and_what_they_hold_follows_them(
    site, first_umask, later_umask
):
    for number, umask in enumerate((first_umask, later_umask)):
        site.write(f"{number}.txt", topical_text(number))
        site.run("run", "--once", umask=umask)
    paths = [site.state, site.state / "status.json", site.snapshots, *site.snapshots.glob("[!.]*")]
    for path in [*paths, *site.snapshot().path.iterdir()]:
        assert bool(path.stat().st_mode & stat.S_IROTH) == (first_umask == 0o022), path
    for name in ("store", "checkpoint"):
        assert not (site.state / name).stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)


def test_a_non_finite_value_is_never_published(tmp_path):
    vectors = np.array([[1, np.nan]], np.float32)
    contents = files.Contents(["a"], np.ones(1), vectors, vectors)
    with pytest.raises(DivergedError), Versions(tmp_path).draft() as folder:
        files.write_snapshot(folder, contents, {}, Workers(1))
    assert not list(tmp_path.iterdir())


def test_the_history_is_thinned_and_survives_a_torn_line(trained, monkeypatch):
    monkeypatch.setattr(history, "_MAX_BYTES", 10_000)
    manifest, path = trained.snapshot().manifest, trained.snapshots / "history.jsonl"
    path.write_bytes(path.read_bytes() + b'{"torn')
    for version in range(2, 300):
        history.record(trained.snapshots, manifest | {"version": version})
    versions = [entry["version"] for entry in history.read(trained.snapshots)]
    assert path.stat().st_size < 11_000 and (versions[0], versions[-5:]) == (1, [*range(295, 300)])
