"""What can be remade is remade, the rest is refused by name, and nothing sound is deleted."""

import hashlib
import json
import os
import random
import shutil

import pytest

from glove_stream.errors import GloveStreamError, SnapshotError, StoreError
from glove_stream.pipeline.commands.backup import back_up
from glove_stream.pipeline.commands.messages import Pin, Retrain, Rollback
from glove_stream.service.oneshot import restore
from tests.harness.damage import Trials
from tests.harness.site import wait_until
from tests.support import ignore_progress, random_lines, slow_counts, topical_text


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def test_no_bad_page_is_trained_on_backed_up_or_restored(site, small_parts, tmp_path):
    for number, line in enumerate(random_lines(random.Random(0), 200)):
        site.write(f"{number}.txt", line)
    counts, saved = site.once().counts(), tmp_path / "saved"
    back_up(site.settings, saved)
    sound, store, refusals = (saved / "data.mdb").read_bytes(), site.state / "store", 0
    record = json.loads((saved / "backup.json").read_text())
    for page in range(len(sound) // 4096):
        damaged = bytearray(sound)
        damaged[page * 4096 : (page + 1) * 4096] = (
            random.Random(page).randbytes(4096) if page % 2 else bytes(4096)
        )
        (store / "least-size").unlink(missing_ok=True)
        (store / "data.mdb").write_bytes(damaged)
        with pytest.raises(StoreError, match=r"data.mdb is damaged"):
            site.once()
        with pytest.raises(StoreError, match=r"data.mdb is damaged"):
            back_up(site.settings, tmp_path / "refused")
        refusals += any("damaged" in problem for problem in site.status(check=True).problems)
    assert refusals == len(sound) // 4096 > 20 and site.snapshot().version == 1

    (store / "data.mdb").write_bytes(sound)
    (saved / "data.mdb").write_bytes(damaged)  # as a release that did not check would have saved it
    record["checksums"]["data.mdb"] = hashlib.sha256(damaged).hexdigest()
    (saved / "backup.json").write_text(json.dumps(record))
    with pytest.raises(StoreError, match=r"damaged.*nothing was changed"):
        restore(site.settings, saved, ignore_progress)
    assert site.once().counts() == counts and not site.status(check=True).problems


@pytest.mark.parametrize("follows_links", [False, True])
def test_a_copy_that_lost_its_links_is_mended(trained, follows_links):
    counts, space = trained.counts(), trained.snapshot().space
    (trained.input / "first.txt").unlink()
    for link in (trained.state / "store", trained.snapshots / "latest"):
        target = link.resolve()
        link.unlink()
        if follows_links:
            shutil.copytree(target, link)
    assert trained.once().counts() == counts and trained.snapshot().space == space
    assert len(list(trained.state.glob("store-*"))) == 1 + follows_links
    assert len(trained.status().warnings) == follows_links


def test_a_store_that_cannot_be_told_or_found_is_refused(trained):
    store = (trained.state / "store").resolve()
    twin = shutil.copytree(store, trained.state / "store-00000000")
    (trained.state / "store").unlink()
    for message, going in (("any of store-00000000", [store, twin]), ("store is missing", [])):
        with pytest.raises(StoreError, match=message):
            trained.once()
        assert message in trained.status().problems[0]
        for folder in going:
            shutil.rmtree(folder)


@pytest.mark.parametrize("byte", [b"\xf7", b"v"])
@pytest.mark.parametrize("name", ["words.txt", "manifest.json", "vectors.npy"])
def test_a_damaged_snapshot_is_passed_over_reported_and_replaced(trained, name, byte):
    before = trained.snapshot()
    words, vectors = list(before.words), before.vectors.copy()
    overwrite(before.path / name, 0, byte)
    assert any("v00000001" in problem for problem in trained.status(check=True).problems)
    with pytest.raises(SnapshotError, match="damaged"):
        trained.submit(Rollback(1))
    status, after = trained.once().status(check=True), trained.snapshot()
    assert (after.version, after.space, list(after.words)) == (2, before.space, words)
    assert (after.vectors == vectors).all()
    assert not status.problems and "damaged" in status.warnings[0].reason


def test_commands_and_the_reader_name_a_damaged_word_list(trained):
    overwrite(trained.snapshot().path / "words.txt", 0, b"\xf7")
    assert "words.txt fails its checksum" in trained.run("export", "-", expect=1).stderr
    with pytest.raises(SnapshotError, match=r"is damaged: words.txt"):
        list(trained.snapshot())


@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 9)])
def test_losing_the_record_of_pins_loses_no_pinned_version_and_no_rollback(trained, damage):
    trained.configure(snapshots={"keep": 1})
    trained.submit(Pin(1, pinned=True))
    trained.write("a.txt", "cat kitten")
    trained.once().submit(Rollback(1))
    damage(trained.snapshots / "releases.json")
    assert "releases.json" in trained.status().problems[-1]
    trained.write("b.txt", "dog puppy")
    status = trained.once().status()
    assert (status.version, status.newest_version, status.disk.snapshots_kept) == (1, 3, 3)


def test_a_checkpoint_of_a_later_format_is_refused_and_kept(trained):
    path = trained.state / "checkpoint"
    path.write_bytes(later := path.read_bytes().replace(b'"format":4', b'"format":9', 1))
    for work in (trained.once, lambda: trained.submit(Retrain(trained.settings.training))):
        with pytest.raises(GloveStreamError, match=r"checkpoint format 9.*upgrade"):
            work()
    assert path.read_bytes() == later


def test_taking_over_another_stores_snapshots_is_announced(trained, other_site, caplog):
    other_site.configure(paths={"snapshots": str(trained.snapshots)})
    other_site.write("a.txt", "some words")
    (warning,) = other_site.once().status().warnings
    assert "another store" in warning.reason and warning.reason in caplog.text
    assert trained.snapshot().version == 2 and not other_site.once().status().warnings


def test_a_backup_is_private_and_leaves_out_a_damaged_checkpoint(trained, tmp_path):
    (folder := tmp_path / "public").mkdir(0o755)
    overwrite(trained.state / "checkpoint", 900, b"damage")
    back_up(trained.settings, folder)
    assert folder.stat().st_mode & 0o077 == 0
    assert sorted(os.listdir(folder)) == ["backup.json", "data.mdb"]


def test_a_daemon_remakes_whatever_is_removed_under_it(trained):
    texts, space = [topical_text(0)], trained.snapshot().space
    (trained.input / "first.txt").unlink()
    with trained.daemon():
        for folder in (trained.state / "requests", trained.snapshots, trained.state):
            wait_until(folder.exists)
            folder.rename(trained.folder / "going")
            shutil.rmtree(trained.folder / "going")
            texts.append(f"cat {folder.name}\n")
            trained.write(f"{folder.name}.txt", texts[-1])
            wait_until(lambda: trained.published_tokens() == len(" ".join(texts).split()))
        wait_until(lambda: trained.status().running)
        assert "pinned" in trained.run("pin", trained.snapshot().version).stdout
    assert trained.counts() == slow_counts("".join(texts).split("\n"))
    assert trained.snapshot().space == space and not trained.faults()


def test_damage_at_random_is_remade_or_refused_by_name(tmp_path):
    trials = Trials(tmp_path)
    endings = [trials.run(seed, is_running=seed == 3)[1] for seed in (3, 10)]
    assert "refused by name" in endings
