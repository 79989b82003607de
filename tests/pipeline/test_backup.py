import shutil

import pytest

from glove_stream.errors import GloveStreamError
from glove_stream.pipeline.commands.backup import back_up
from glove_stream.pipeline.commands.messages import Forget
from glove_stream.service.oneshot import restore
from glove_stream.snapshots.similarity import row_cosines
from tests.support import ignore_progress, no_room_to_write, topical_text


@pytest.fixture
def backup(trained, tmp_path):
    back_up(trained.settings, tmp_path / "backup")
    return tmp_path / "backup"


def test_a_restored_backup_carries_on_to_the_same_counts(trained, backup):
    trained.write("later.txt", topical_text(1) + "cat kitten")
    counts, newest = trained.once().counts(), trained.snapshot()
    shutil.rmtree(trained.state)
    restore(trained.settings, backup, ignore_progress)
    assert trained.counts() != counts
    assert trained.snapshot().version == newest.version + 1
    assert trained.once().counts() == counts
    assert trained.snapshot().space == newest.space


def test_a_restore_keeps_published_rows_and_forgotten_words(trained, backup):
    later = trained.write("later.txt", "cat kitten dog puppy cow calf\n" * 20)
    trained.once().submit(Forget([], [], ["gold", "puppy"], undo=False))
    published = trained.snapshot()
    later.unlink()
    trained.write("other.txt", "iron rust gold")
    restore(trained.settings, backup, ignore_progress)
    assert "kitten" not in trained.snapshot()  # it has no text for now
    trained.write("return.txt", "cat kitten")
    snapshot = trained.once().snapshot()
    assert snapshot.space == published.space
    assert row_cosines(snapshot["kitten"][None], published["kitten"][None]) > 0.8
    kept = ["" if word == "calf" else word for word in published.words]
    assert list(snapshot.words) == [*kept, "rust"]
    assert not trained.faults()


def test_without_the_snapshots_a_restore_starts_a_new_space_and_skips_versions(
    trained, backup, other_site
):
    trained.write("later.txt", "cat kitten")
    lost = trained.once().snapshot()
    restore(other_site.settings, backup, ignore_progress)
    snapshot = other_site.snapshot()
    assert snapshot.space != lost.space and snapshot.version > lost.version
    assert (snapshot.vectors == trained.snapshot(1).vectors).all()


@pytest.mark.parametrize("word", ["kitten", "mitten", "kit", "kittens"])
def test_a_copied_state_keeps_the_space_only_if_its_rows_are_the_published_ones(
    trained, other_site, word
):
    shutil.copytree(trained.folder, other_site.folder, symlinks=True, dirs_exist_ok=True)
    other_site.write("later.txt", f"cat {word}")
    trained.write("later.txt", "cat kitten")
    published = trained.once().snapshot()
    shutil.rmtree(trained.state)
    other_site.once().state.rename(trained.state)
    with trained.pipeline() as pipeline:
        assert (pipeline.header.publishing.space == published.space) == (word == "kitten")


def test_a_damaged_backup_is_refused_and_nothing_changes(trained, backup):
    trained.write("later.txt", "cat kitten")
    counts = trained.once().counts()
    (backup / "data.mdb").write_bytes((backup / "data.mdb").read_bytes()[:-1] + b"x")
    with pytest.raises(GloveStreamError, match="damaged"):
        restore(trained.settings, backup, ignore_progress)
    with pytest.raises(GloveStreamError, match="not an empty folder"):
        back_up(trained.settings, backup)
    assert trained.counts() == counts


def test_a_backup_with_no_room_names_its_folder_and_can_be_tried_again(trained, tmp_path):
    with pytest.raises(GloveStreamError, match=r"copied to .*monday"), no_room_to_write():
        back_up(trained.settings, tmp_path / "monday")
    back_up(trained.settings, tmp_path / "monday")
    assert "3,600 tokens" in restore(trained.settings, tmp_path / "monday", ignore_progress)
