"""`forget --purge` leaves no trace that it does not name."""

from contextlib import nullcontext

import pytest

from glove_stream.pipeline.commands.backup import back_up
from glove_stream.pipeline.commands.messages import Forget, Pin, Purge, Rollback
from glove_stream.service.oneshot import restore
from tests.support import ignore_progress, topical_text, with_unpacked

SECRETS = ("xq7secret", "zk4hidden", "jv9quoted")
# A word with a row and in a phrase, one with no row, and one in the reason for a skipped record.
LEAK = "day,who,text\n" + "2020-01-01,me,cat xq7secret of gold\n" * 9
LEAK += "2020-01-01,me,dog zk4hidden\njv9quoted,me,no date\n"


def traces(site):
    files = [*site.state.rglob("*"), *site.snapshots.rglob("*")]
    contents = [with_unpacked(path.read_bytes()) for path in files if path.is_file()]
    return {word for word in SECRETS if any(word.encode() in each for each in contents)}


@pytest.fixture
def leaked(site):
    site.configure(
        input={"date_field": "day", "tags": ["who"]}, counts={"min_count": 2, "phrases": True}
    )
    site.write("first.txt", topical_text(0, 60))
    site.once().write("leak.csv", LEAK)
    assert traces(site.once()) == {*SECRETS} and any("xq7secret " in w for w in site.snapshot())
    return site


@pytest.mark.parametrize("named", [["leak.csv"], ["--where", "who=me"]])
@pytest.mark.parametrize("is_running", [False, True])
def test_no_spelling_is_left_and_none_is_blocked(leaked, named, is_running):
    before = leaked.snapshot()
    with leaked.daemon() if is_running else nullcontext():
        answer = leaked.run("forget", *named, "--purge").stdout
        assert not traces(leaked) and "not reached: the input files leak.csv" in answer
    after = leaked.snapshot()
    assert [entry["version"] for entry in leaked.json("versions")] == [after.version]
    assert (after.space, after.rows(["cat"])) == (before.space, before.rows(["cat"]))
    assert after.manifest["training"]["kind"] == "from nothing" and not leaked.faults()
    leaked.write("later.txt", "cat xq7secret\ndog xq7secret\n")
    assert "xq7secret" in leaked.once().snapshot()


def test_a_word_is_purged_from_text_that_stays(leaked):
    leaked.forget(words=SECRETS[:2], purge=True)
    assert not traces(leaked) and not leaked.faults()


def test_a_pinned_version_is_named_and_a_hold_ends(leaked):
    leaked.submit(Pin(2, pinned=True))
    leaked.submit(Rollback(1))
    answer = leaked.forget("leak.csv", purge=True)
    assert "not reached: the pinned version 2" in answer and "the hold has ended" in answer
    assert traces(leaked) == {"xq7secret"} and "xq7secret" not in leaked.snapshot()
    leaked.submit(Pin(2, pinned=False))
    leaked.run("forget", "--purge")
    assert not traces(leaked)


def test_a_store_with_no_text_left_is_purged_too(leaked):
    leaked.forget(".")
    leaked.forget(purge=True)
    assert not traces(leaked) and not len(leaked.snapshot()) and not leaked.faults()


@pytest.mark.parametrize("stage", ["training", "publishing", "checkpointing", "compacting"])
def test_the_next_start_finishes_a_purge_that_was_stopped(leaked, stage):
    command = Purge(Forget([b"leak.csv"], [], [], undo=False))
    assert traces(leaked.stop_when(lambda now, _: now == stage, command))
    assert not traces(leaked.once()) and not leaked.faults()


def test_a_restore_says_to_repeat_it_and_blocks_no_word(leaked, tmp_path):
    back_up(leaked.settings, tmp_path / "before")
    leaked.forget("leak.csv", purge=True)
    back_up(leaked.settings, tmp_path / "after")
    assert "--purge" not in restore(leaked.settings, tmp_path / "after", ignore_progress)
    assert "--purge" in restore(leaked.settings, tmp_path / "before", ignore_progress)
    leaked.forget(purge=True)
    assert not traces(leaked) and not leaked.faults()
    leaked.write("later.txt", "cat xq7secret\ndog xq7secret\n")
    assert "xq7secret" in leaked.once().snapshot()
