import numpy as np
import pytest

from glove_stream.pipeline.commands.backup import back_up
from glove_stream.service.oneshot import restore
from tests.support import ignore_progress


def row_of(site, word):
    return site.snapshot().rows([word])[0]


@pytest.mark.parametrize(
    ("text", "cause"), [("shoes\nsocks\n" * 3, "two tokens"), ("a b\na c\n", "counts.min_count")]
)
def test_with_no_pairs_nothing_is_published_and_status_says_so(site, caplog, text, cause):
    site.configure(counts={"min_count": 2})
    site.write("a.txt", text)
    (problem,) = site.once().status().problems
    assert "no pairs were found" in problem and cause in problem and problem in caplog.text
    assert not list(site.snapshots.glob("v*"))


def test_a_word_is_absent_until_it_has_a_partner_with_a_row(site):
    site.configure(counts={"min_count": 2})
    site.write("a.txt", "lonely\nthe river\n" * 2 + "lonely stranger\n")
    snapshot = site.once().snapshot()
    assert list(snapshot.words) == ["", "the", "river"] and len(snapshot) == 2
    assert not any(part[0].any() for part in (snapshot.vectors, snapshot.biases, snapshot.counts))
    site.write("b.txt", "stranger\n")
    assert list(site.once().snapshot().words) == ["lonely", "the", "river", "stranger"]
    assert not site.faults()


def test_a_word_with_no_text_left_is_absent_and_returns_to_its_row(trained):
    trained.write("oops.txt", "cat kitten")
    row = row_of(trained.once(), "kitten")
    trained.forget("oops.txt")
    snapshot = trained.snapshot()
    assert "kitten" not in snapshot and snapshot.changes_since(2).removed.tolist() == [row]
    assert not any(b"kitten" in path.read_bytes() for path in snapshot.path.iterdir())
    trained.write("more.txt", "puppy dog kitten")
    assert row_of(trained.once(), "kitten") == row


def test_forgetting_all_text_publishes_a_version_with_no_words(trained):
    trained.forget("first.txt")
    empty = trained.once().snapshot()
    assert (empty.version, len(empty), empty.vectors.any()) == (2, 0, False)
    assert not empty.embed(["cat"], guess=True).any() and empty.suggest("cat") == []
    assert "no text is left" in trained.status().problems[0] and not trained.faults()
    trained.run("export", "-")
    trained.write("more.txt", "cat kitten")
    assert list(trained.once().snapshot()) == ["cat", "kitten"]
    assert trained.snapshot().space == trained.snapshot(1).space


def test_restore_tells_absent_words_from_purged_ones(trained, tmp_path):
    trained.write("early.txt", "cat kitten")
    back_up(trained.once().settings, tmp_path / "backup")
    trained.write("late.txt", "dog puppy")
    rows = trained.once().snapshot().rows(["kitten", "puppy", "gold"])
    trained.forget("early.txt", "late.txt", words=["gold"])
    (trained.input / "late.txt").unlink()
    restore(trained.settings, tmp_path / "backup", ignore_progress)
    assert "kitten" not in trained.snapshot()
    restore(trained.settings, tmp_path / "backup", ignore_progress)
    trained.write("again.txt", "kitten puppy gold hen")
    found = trained.once().snapshot().rows(["kitten", "puppy", "gold"])
    assert np.array_equal(found, [*rows[:2], -1]) and not trained.faults()
