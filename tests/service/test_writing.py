import os
import resource
import time

import pytest

from glove_stream.errors import SnapshotError
from glove_stream.service import status
from glove_stream.snapshots.similarity import row_cosines
from tests.harness.site import folder_bytes, wait_until


def test_the_daemon_spaces_out_its_snapshots_also_after_a_restart(trained):
    first, pause = trained.snapshot(), 6
    trained.configure(snapshots={"max_gb_per_day": folder_bytes(first.path) * 86400 / pause / 1e9})
    trained.write("more", "cat kitten")
    with trained.daemon():
        wait_until(lambda: trained.snapshot().version == 2)
    times = [(each.path / "manifest.json").stat().st_mtime for each in (first, trained.snapshot())]
    assert times[1] - times[0] >= pause


def test_a_clock_that_was_set_back_does_not_stop_a_spaced_out_daemon(trained):
    trained.configure(snapshots={"max_gb_per_day": 100})
    next_year = time.time() + 365 * 86400
    os.utime(trained.snapshot().path / "manifest.json", (next_year, next_year))
    trained.write("more", "cat kitten")
    with trained.daemon():
        wait_until(lambda: trained.snapshot().version == 2, 20)


def test_a_snapshot_can_leave_the_models_parts_out(trained):
    whole, checkpoint = trained.snapshot(), trained.settings.checkpoint_file.read_bytes()
    trained.configure(snapshots={"model_parts": False})
    trained.write("more", "cat kitten dog\n" * 5)
    lean = trained.once().snapshot()
    assert folder_bytes(lean.path) < folder_bytes(whole.path) and lean.suggest("kiten")
    with pytest.raises(SnapshotError, match="model_parts"):
        _ = lean.biases
    assert "model_parts" in trained.run("export", "-", "--part", "word", expect=1).stderr
    assert trained.json("ratio", "cat", "red", "the")["probes"][0]["predicted"] is None

    trained.settings.checkpoint_file.write_bytes(checkpoint)
    with trained.pipeline() as pipeline:
        resumed = pipeline.learner.model.means.vectors[-1:]
    assert row_cosines(resumed, lean["kitten"][None]) > 0.8 and not trained.once().faults()


def test_status_adds_up_a_days_writing(site, monkeypatch):
    def blocks():
        return resource.getrusage(resource.RUSAGE_SELF).ru_oublock

    start = blocks()
    for text in ("a b", "c d"):
        site.write(text, text)
        site.once()
    written = site.status().disk.written_bytes_per_day
    assert 0.6 * 512 * (blocks() - start) <= written <= 512 * (blocks() - start)
    monkeypatch.setattr(status, "this_hour", lambda: int(time.time() // 3600) + 24)
    assert site.status().disk.written_bytes_per_day == 0
