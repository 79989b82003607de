"""Saving and copying snapshots, and using them where there is no config or store."""

import json
import os
import pickle
import random
import shutil
import signal
import subprocess
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

import glove_stream
from glove_stream import LiveSnapshot, SnapshotError, open_snapshot
from glove_stream.machine.durable import replacing_folder
from glove_stream.pipeline.steps import FINAL
from tests.support import filler, topical_text

PULL = Path(__file__).parents[2] / "deploy" / "pull-snapshots.sh"


def publish(site, number):
    site.write(f"{number}.txt", f"cat new{number}")
    return site.once().snapshot()


def test_a_saved_snapshot_is_the_same_files_and_replaces_only_an_earlier_save(trained, tmp_path):
    first = trained.snapshot()
    second = pickle.loads(pickle.dumps(publish(trained, 2)))
    shutil.rmtree(second.path)
    for snapshot in (first, second):
        snapshot.save(tmp_path / "deep" / "model")
        assert open_snapshot(tmp_path / "deep/model", verify=True).manifest == snapshot.manifest
    (tmp_path / "deep/model/notes.txt").touch()
    for taken in (tmp_path / "deep/model", first.path, trained.snapshots, trained.config):
        with pytest.raises(SnapshotError, match="name another"):
            first.save(taken)
    assert os.listdir(tmp_path / "deep") == ["model"]


def test_the_result_of_train_has_no_path_and_can_be_saved_and_exported(tmp_path):
    snapshot = glove_stream.train(topical_text(0).split("\n"), dim=4)
    assert snapshot.path is None
    snapshot.save(tmp_path / "model")
    assert (open_snapshot(tmp_path / "model")["cat"] == snapshot["cat"]).all()
    assert snapshot.export(tmp_path / "v.bin", format="word2vec-bin", top=3) == 3
    assert (tmp_path / "v.bin").read_bytes().startswith(b"3 4\n")
    with pytest.raises(ValueError, match="word2vec-bin"):
        snapshot.export(tmp_path / "v", format="binary")
    with pytest.raises(SnapshotError, match="no folder"):
        snapshot.changes_since(1)


def test_a_site_stands_for_its_snapshots_wherever_they_are(site):
    site.configure(paths={"snapshots": "elsewhere"})
    live = LiveSnapshot(site.folder, wait=True)
    site.write("a.txt", topical_text(0))
    assert open_snapshot(site.once().folder).path.parent.name == "elsewhere"
    assert live.current.version == 1


def test_commands_need_no_config_or_store_with_snapshot(trained, tmp_path):
    publish(trained, 2).save(tmp_path / "model")
    shutil.rmtree(trained.state)
    trained.config.write_text("nonsense")
    (tmp_path / "pairs.txt").write_text("cat dog 9\ncat red 1\n")
    for command in (
        *(["similar", "cat"], ["analogy", "cat", "dog", "red"], ["export", "-"], ["report", "-"]),
        *(["eval", "--similarity", tmp_path / "pairs.txt"], ["encode", tmp_path / "pairs.txt"]),
        *(["versions"], ["verify"]),
    ):
        assert trained.run(*command, "--snapshot", tmp_path / "model").stdout
    assert trained.json("drift", 1, 2, "--snapshot", trained.snapshots)["new_word_count"] == 1


@pytest.mark.parametrize("is_old", [False, True], ids=["with spot checksums", "without"])
def test_a_file_that_a_copy_left_cut_or_filled_with_zeros_is_refused(site, is_old):
    site.write("a.txt", filler(0))
    snapshot = site.once().snapshot()
    manifest = {k: v for k, v in snapshot.manifest.items() if not (is_old and "spot" in k)}
    (snapshot.path / "manifest.json").write_text(json.dumps(manifest))
    names = ["vectors.npy", "norms.npy", "words.txt", "word_index.npy"]
    for name in names if is_old else manifest["checksums"].keys() - {"absent.npy"}:
        whole = (snapshot.path / name).read_bytes()
        half = whole[: len(whole) // 2]
        for damaged in (half, half.ljust(len(whole), b"\0"), bytes(len(whole))):
            (snapshot.path / name).write_bytes(damaged)
            with pytest.raises(SnapshotError, match="damaged"):
                site.snapshot()
        (snapshot.path / name).write_bytes(whole)


def test_verify_checks_every_byte(site):
    site.configure(training={"dim": 64, "epochs": 1})
    site.write("a.txt", filler(0))
    with open(site.once().snapshot().path / "vectors.npy", "r+b") as file:
        file.seek(10_000)
        file.write(b"x")
    with pytest.raises(SnapshotError, match=r"vectors\.npy fails"):
        open_snapshot(site.snapshot().path, verify=True)
    assert "vectors.npy" in site.run("verify", "--snapshot", site.snapshots, expect=1).stdout


def test_a_reader_follows_a_latest_that_is_a_real_folder_and_never_mixes_two(trained, tmp_path):
    copy = shutil.copytree(trained.snapshots / "latest", tmp_path / "copy" / "latest")
    live, first, second = LiveSnapshot(copy.parent, 0), trained.snapshot(), publish(trained, 2)
    *others, last = sorted(os.listdir(second.path), key="vectors.npy".__eq__)
    for name in others:
        shutil.copyfile(second.path / name, copy / name)  # in place, as cp does
        assert live.current.version == 1 and (live.current.counts == first.counts).all()
    shutil.copyfile(second.path / last, copy / last)
    assert live.current.version == 2 and not live.refresh()


@pytest.mark.skipif(not shutil.which("rsync"), reason="rsync is not installed")
def test_a_reader_gets_only_whole_versions_while_pulls_are_killed(site, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    site.write("a.txt", filler(0))
    command, rng = [PULL, site.once().snapshots, tmp_path / "copy"], random.Random(0)
    start = time.monotonic()
    subprocess.run(command, check=True)
    seconds, live, seen = time.monotonic() - start, LiveSnapshot(tmp_path / "copy", 0), {1}

    def read():
        while max(seen) < 6:
            seen.add(open_snapshot(tmp_path / "copy", verify=True).version)
            time.sleep(0.01)

    with ThreadPoolExecutor() as pool:
        reader = pool.submit(read)
        try:
            for number in range(2, 7):
                publish(site, number)
                for _ in range(2):
                    with subprocess.Popen(command, start_new_session=True) as pull:
                        time.sleep(seconds * rng.random() ** 2)
                        with suppress(ProcessLookupError):
                            os.killpg(pull.pid, signal.SIGKILL)
                subprocess.run(command, check=True)
                assert live.current.manifest == site.snapshot().manifest
        finally:
            seen.add(6)
        reader.result()
    assert len(list((tmp_path / "copy").glob("v*"))) == 3


def rot(path, place):
    """One bit, with the file's size and time as they were."""
    before, content = path.stat(), bytearray(path.read_bytes())
    content[place] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture
def large(site):
    """Its files have bytes that opening does not check."""
    site.configure(training={"epochs": 1, "dim": 4, "text_vectors": False})
    site.write("a.txt", "".join(f"v{n} v{n + 1}\n" for n in range(0, 60_000, 2)))
    return site.once()


@pytest.mark.parametrize("name", ["word_index.npy", "vectors.npy"])
def test_rot_is_neither_saved_nor_handed_on_to_the_next_version(large, tmp_path, name):
    with large.pipeline() as pipeline:  # which has checked the version, as a daemon has
        rot(large.snapshots / "latest" / name, 8004)
        with pytest.raises(SnapshotError, match=f"{name} fails its checksum"):
            large.snapshot().save(tmp_path / "saved")
        large.write("b.txt", "cat dog")
        pipeline.intake.enqueue(pipeline.intake.scan())
        while pipeline.step(FINAL):
            pass
        assert name in pipeline.versions.faults[1]
    snapshot = large.snapshot()
    assert (snapshot.rows(snapshot.words) >= 0).all() and snapshot.manifest["movement"] is None
    assert not (tmp_path / "saved").exists()


def test_a_save_clears_the_drafts_of_killed_ones_but_not_of_running_ones(trained, tmp_path):
    (killed := tmp_path / "out" / ".model.abcd1234.tmp").mkdir(parents=True)
    with replacing_folder(killed.with_name("model")) as running:
        killed.mkdir(exist_ok=True)
        trained.snapshot().save(killed.with_name("model"))
        assert running.exists() and not killed.exists()
    assert os.listdir(tmp_path / "out") == ["model"]


def test_a_stream_on_a_saved_folder_says_how_to_start_from_it(trained, tmp_path):
    trained.snapshot().save(tmp_path / "model")
    with pytest.raises(glove_stream.GloveStreamError, match=r"saved snapshot.*pretrained="):
        glove_stream.Stream(tmp_path / "model")
    assert not (tmp_path / "model" / "config.toml").exists()


@pytest.mark.parametrize(
    ("format", "first"), [("model2vec", "tokenizer.json"), ("projector", "metadata.tsv")]
)
def test_an_export_that_is_cut_short_leaves_no_mix_of_two(
    trained, tmp_path, monkeypatch, format, first
):
    trained.snapshot().export(tmp_path / "out", format)
    replace = os.replace

    def replace_only_one(*paths):
        replace(*paths)
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", replace_only_one)
    with pytest.raises(KeyboardInterrupt):
        trained.snapshot().export(tmp_path / "out", format, top=5)
    assert not (tmp_path / "out" / first).exists()


@pytest.mark.skipif(not shutil.which("rsync"), reason="rsync is not installed")
def test_a_pull_repairs_its_copy(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    subprocess.run([PULL, trained.snapshots, tmp_path / "copy"], check=True)
    rot(tmp_path / "copy" / "latest" / "vectors.npy", 200)
    subprocess.run([PULL, trained.snapshots, tmp_path / "copy"], check=True)
    assert open_snapshot(tmp_path / "copy", verify=True).version == 1
