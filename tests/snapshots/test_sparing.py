"""A version writes little more than what changed, and harms no earlier one by that."""

import os
import random
import shutil

import numpy as np
import pytest

from glove_stream import open_snapshot
from glove_stream.machine import sparing
from glove_stream.snapshots import versions
from tests.harness.site import bytes_written, folder_bytes

HEAD, WORDS = b"new head", 6000
BODY = np.random.default_rng(0).integers(256, size=sparing.LEAST_BYTES + 5, dtype=np.uint8)


@pytest.fixture(autouse=True)
def no_nfs_server(tmp_path, monkeypatch):
    monkeypatch.setattr(sparing, "_NFS_EXPORTS", tmp_path / "exports")


@pytest.fixture
def large(site):
    site.configure(training={"dim": 200, "epochs": 1}, snapshots={"keep": 2})
    site.write("a.txt", "".join(f"v{n} v{n + 1}\n" for n in range(0, WORDS, 2)))
    return site.once()


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old").write_bytes(HEAD + BODY.tobytes())
    (tmp_path / "old").chmod(0o640)
    return tmp_path / "old"


def cycle(site, text):
    site.write(text, text)
    return site.once().snapshots / os.readlink(site.snapshots / "latest")


@pytest.mark.parametrize("growth", [-9000, 0, 9000])
def test_a_file_that_is_written_over_has_just_the_new_bytes(old, growth):
    body, inode = np.resize(BODY, len(BODY) + growth), old.stat().st_ino
    body[random.Random(growth).sample(range(len(body)), 5)] ^= 1
    before = bytes_written(os.getpid())
    sparing.write_changes(new := old.with_name("new"), 0o640, b"own head", body, None, old)
    assert bytes_written(os.getpid()) - before < len(body) / 10
    assert new.read_bytes() == b"own head" + body.tobytes() and new.stat().st_ino == inode


@pytest.mark.parametrize("use", ["mapped", "linked", "served", "open to others"])
def test_a_file_that_someone_may_still_read_is_not_written_over(old, use):
    if use == "served":
        sparing._NFS_EXPORTS.touch()
    reader = np.memmap(old, mode="r") if use == "mapped" else None
    if use == "linked":
        old.with_name("backup").hardlink_to(old)
    mode = 0o600 if use == "open to others" else 0o640
    sparing.write_changes(new := old.with_name("new"), mode, HEAD, ~BODY, None, old)
    assert old.read_bytes() == HEAD + BODY.tobytes()
    assert new.read_bytes() == HEAD + (~BODY).tobytes() and new.stat().st_mode & 0o777 == mode
    del reader


def test_only_an_equal_file_with_the_same_readers_is_linked(old):
    new, other = old.with_name("new"), np.append(BODY[:-1], ~BODY[-1:])
    for given in ((0o600, HEAD, BODY), (0o640, b"own head", BODY), (0o640, HEAD, other)):
        assert not sparing.link_if_equal(new, *given, old)
    assert not sparing.link_if_equal(new, 0o640, HEAD, BODY[:-1], old)
    assert sparing.link_if_equal(new, 0o640, HEAD, BODY, old) and new.samefile(old)


def test_a_small_cycle_writes_a_small_part_of_its_version(large):
    cycle(large, "v1 first")
    before = bytes_written(os.getpid())
    version = cycle(large, "v3 second")
    written = bytes_written(os.getpid()) - before - large.settings.checkpoint_file.stat().st_size
    assert written < folder_bytes(version) / 3 and not large.faults()


def test_a_reader_and_a_backup_by_links_keep_their_version_after_it_is_retired(large, tmp_path):
    held = large.snapshot()
    vectors = np.array(held.vectors)
    backup = shutil.copytree(cycle(large, "v1 v2"), tmp_path / "backup", copy_function=os.link)
    for number in range(3):
        newest = cycle(large, f"v{number} new{number}")
    assert not held.path.exists() and (held.vectors == vectors).all()
    assert [open_snapshot(each, verify=True).version for each in (backup, newest)] == [2, 5]


def test_a_publish_that_fails_while_writing_over_leaves_only_whole_versions(large, monkeypatch):
    cycle(large, "v1 v2")
    with monkeypatch.context() as patch:
        patch.setattr(sparing, "_write_between", lambda file, *_: file.truncate(9) / 0)
        patch.setattr(versions.shutil, "rmtree", lambda *_, **__: None)  # as a kill would
        with pytest.raises(ZeroDivisionError):
            cycle(large, "v3 new")
    assert (large.snapshots / ".spare").exists()
    assert [path.name for path in large.snapshots.glob("v*")] == ["v00000002"]
    assert "new" in large.once().snapshot() and not large.faults()
    assert not (large.snapshots / ".spare").exists()
