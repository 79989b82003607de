"""A cycle is cut short at each of its durable writes in turn."""

import errno
import itertools
import os
import shutil

import pytest

from glove_stream.pipeline.commands.messages import Compact, Forget
from glove_stream.storage.database import Database
from tests.support import QuickSite, slow_counts, topical_text

LATER = topical_text(1, 20) + "cat kitten"
STEPS = [(os, "fsync"), (os, "replace"), (os, "rename"), (os, "fchmod"), (Database, "writing")]


@pytest.mark.parametrize(
    ("work", "texts"),
    [
        (QuickSite.once, [topical_text(0), LATER]),
        (lambda site: site.submit(Compact()), [topical_text(0), LATER]),
        (lambda site: site.submit(Forget([b"first.txt"], [], [], undo=False)), [LATER]),
    ],
    ids=["cycle", "compact", "forget"],
)
def test_a_full_disk_at_any_step_loses_nothing(trained, tmp_path, monkeypatch, work, texts):
    expected = slow_counts("\n".join(texts).split("\n"))
    trained.write("later.txt", LATER)
    for failing_step in itertools.count():
        folder = shutil.copytree(trained.folder, tmp_path / str(failing_step), symlinks=True)
        site, steps = QuickSite(folder), itertools.count()
        site.configure(snapshots={"keep": 1, "model_parts": False})

        def failing(real, steps=steps, failing_step=failing_step):
            def call(*arguments):
                if next(steps) >= failing_step:
                    raise OSError(errno.ENOSPC, "No space left on device")
                return real(*arguments)

            return call

        with monkeypatch.context() as patch:
            for owner, name in STEPS:
                patch.setattr(owner, name, failing(getattr(owner, name)))
            try:
                work(site)
                break
            except OSError:
                pass
        assert len(site.snapshot().words) == len(site.snapshot().vectors)
        work(site)
        assert site.once().counts() == expected
        assert site.published_tokens() == len(" ".join(texts).split())
        assert not site.faults()
    assert failing_step > 3
