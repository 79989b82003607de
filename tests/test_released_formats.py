"""What each released format's writer left on disk must open, whole, for good.

`fixtures/format-1.tar.xz` is a site that counted `closed.txt`, `open.jsonl` and `open.log`, forgot
the file `gone.txt` and the word "secret", and was then backed up. Never regenerate it.
"""

import tarfile
from pathlib import Path

import numpy as np
import pytest

from glove_stream.pipeline.commands import Forget
from glove_stream.service.oneshot import restore
from tests.support import no_pulse, slow_counts

CLOSED = "the cat sat on the secret mat " * 12
CAT = [-0.0164094, -0.0141159, -0.0084314, -0.0709045]
COUNTED = [CLOSED, ["new york", "cat"], "the dog bar"]


@pytest.fixture
def released(site):
    with tarfile.open(Path(__file__).parent / "fixtures" / "format-1.tar.xz") as archive:
        archive.extractall(site.folder, filter="data")
    site.configure(counts={"min_count": 2}, training={"dim": 4})
    return site


def test_the_snapshot_opens(released):
    snapshot = released.snapshot()
    assert list(snapshot.words) == ["the", "cat", "sat", "on", "", "mat"]
    assert snapshot.counts.tolist() == [25, 13, 12, 12, 0, 12]
    np.testing.assert_allclose(snapshot["cat"], CAT, atol=1e-6)
    assert not released.faults()


@pytest.mark.parametrize("from_backup", [False, True])
def test_the_store_and_checkpoint_carry_on(released, from_backup):
    if from_backup:
        restore(released.settings, released.folder / "backup", no_pulse)
    assert released.once().counts() == slow_counts(COUNTED, blocked=["secret"])
    released.append("open.log", "ks a secret")
    assert released.once().status().last_cycle.kind == "update"
    released.submit(Forget([b"closed.txt"], [], [], undo=False))
    left = [["new york", "cat"], "the dog barks a secret"]
    assert released.counts() == slow_counts(left, blocked=["secret"])
