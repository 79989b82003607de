import re
from contextlib import suppress

import pytest

from glove_stream.errors import GloveStreamError
from glove_stream.pipeline.commands import Compact, Forget, Retrain
from glove_stream.storage.compression import ZSTD_MAGIC, zstd
from tests.support import slow_counts, topical_text

FIRST = topical_text(0)


def totals(site):
    status = site.status()
    return status.tokens, status.files, status.words_seen, status.nonzeros


@pytest.mark.parametrize("is_gone", [False, True])
def test_forgetting_a_file_restores_the_counts_exactly(trained, is_gone):
    before = trained.counts(), totals(trained)
    path = trained.write("oops.txt", topical_text(1) + "cat stran")
    trained.once().append("oops.txt", "ger dog")
    trained.once()
    if is_gone:
        path.unlink()
        trained.once()
    trained.forget("oops.txt")
    trained.write("resent.txt", topical_text(1) + "cat stranger dog")
    assert (trained.once().counts(), totals(trained)) == before
    assert "stranger" not in trained.snapshot()
    assert not trained.faults()


def test_a_forgotten_log_goes_on_counting_and_can_be_let_back_in(trained):
    trained.forget("first.txt")
    assert trained.counts() == {}
    trained.append("first.txt", "new words\n")
    assert trained.once().counts() == slow_counts(["new words"])
    trained.forget("first.txt", undo=True)
    assert trained.once().counts() == slow_counts([*FIRST.split("\n"), "new words"])


def test_an_unknown_or_ambiguous_name_changes_nothing(trained):
    for text in ("one two", "three four"):
        path = trained.write("batch.txt", text)
        trained.once()
    path.unlink()
    before = trained.once().counts()
    for name, message in (
        ("nothing.txt", "has not been counted"),
        ("batch.txt", r"\(2, 3\).*--id"),
    ):
        with pytest.raises(GloveStreamError, match=message):
            trained.forget("first.txt", name)
    assert trained.counts() == before
    trained.forget(ids=[2])
    assert trained.counts() == slow_counts([*FIRST.split("\n"), "three four"])


def test_a_forgotten_word_keeps_its_place_but_never_returns(trained):
    row = trained.snapshot().rows(["copper"])[0]
    trained.forget(words=["Copper", "unborn"])
    later = topical_text(1) + "cat unborn dog\n"
    trained.write("later.txt", later)
    blocked, snapshot = ("copper", "unborn"), trained.once().snapshot()
    assert trained.counts() == slow_counts((FIRST + later).split("\n"), blocked=blocked)
    assert snapshot.words[row] == "" and "copper" not in snapshot and "" not in snapshot
    assert not snapshot.vectors[row].any() and not snapshot.context_vectors[row].any()
    assert len(snapshot.most_similar("iron", 100)) == len(snapshot) - 1 == len(snapshot.words) - 2
    trained.forget("first.txt")
    assert trained.counts() == slow_counts(later.split("\n"), blocked=blocked)
    assert not trained.faults()

    trained.forget(words=["copper"], undo=True)
    trained.write("last.txt", "copper kettle")
    assert trained.once().snapshot().rows(["copper"])[0] > row


def with_unpacked(data):
    """The bytes, and what every Zstandard frame among them holds, even in a free page."""
    found = [data]
    for frame in re.finditer(re.escape(ZSTD_MAGIC), data):
        with suppress(zstd.ZstdError):
            found.append(zstd.ZstdDecompressor().decompress(data[frame.start() :]))
    return b"".join(found)


def test_the_documented_purge_leaves_no_spelling_on_disk(trained):
    def holders():
        files = [*trained.state.rglob("*"), *trained.snapshots.rglob("*")]
        contents = {path: with_unpacked(path.read_bytes()) for path in files if path.is_file()}
        return [path for path, content in contents.items() if b"xq7secret" in content]

    trained.write("leak.txt", "cat xq7secret")
    trained.once()
    assert len(holders()) >= 2
    trained.configure(snapshots={"keep": 1})
    for command in (
        Forget([], [], ["xq7secret"], False),
        Retrain(trained.settings.training),
        Compact(),
    ):
        trained.submit(command)
    assert holders() == []


def test_a_phrase_is_not_blocked_in_vain(trained):
    with pytest.raises(GloveStreamError, match="not one word"):
        trained.forget(words=["someone@example.org"])


@pytest.mark.parametrize("cut", [300, len(FIRST) // 2, FIRST.rindex("\n", 0, -1) + 1, -1])
def test_forgotten_text_does_not_return_by_an_older_copy(trained, cut, caplog):
    trained.forget("first.txt")
    trained.forget(words=["cat"])
    trained.write("older.txt", FIRST[:cut])
    assert trained.once().status().tokens == 0 and "start of forgotten text" in caplog.text


def test_forgotten_text_does_not_return_once_its_log_has_grown(trained):
    trained.forget("first.txt")
    trained.append("first.txt", "new words\n")
    trained.once().write("exact.txt", FIRST)
    trained.write("branch.txt", FIRST + "other words\n")
    assert trained.once().counts() == slow_counts(["new words", "other words"])


def test_a_corrected_file_counts_though_only_its_last_word_differs(trained):
    trained.write("a.txt", topical_text(1) + "my password is hunter2\n")
    trained.once().forget("a.txt")
    trained.write("a.txt", corrected := topical_text(1) + "my password is x\n")
    assert trained.once().counts() == slow_counts((FIRST + corrected).split("\n"))


def test_a_file_that_is_forgotten_half_read_stays_out(site, small_parts, small_batches):
    site.write("huge.txt", FIRST)
    assert 0 < site.count_only(batches=2).status().tokens < 3600
    site.forget("huge.txt")
    site.write("older.txt", FIRST[:-900])
    assert site.once().status().tokens == 0


def test_forgetting_names_the_other_files_that_go_with_it(trained):
    trained.write("longer.txt", FIRST + "one more line\n")
    answer = trained.once().forget("longer.txt")
    assert "forgot longer.txt" in answer and "read from first.txt" in answer


def test_a_large_forget_goes_in_batches_and_is_finished_after_a_stop(
    trained, small_parts, small_batches
):
    trained.write("oops.txt", topical_text(1))
    trained.once().stop_when(
        lambda stage, _: stage == "subtracting", Forget([b"oops.txt"], [], [], False)
    )
    assert 3600 < trained.status().tokens < 7200 and not trained.faults()
    assert trained.once().counts() == slow_counts(FIRST.split("\n"))


def test_every_cell_of_a_forgotten_file_is_retrained_even_after_a_crash(site, small_batches):
    nothing_else = {"replay": 0, "catch_up_epochs": 0, "unseen_weight": 0, "l2": 0}
    site.configure(training={**nothing_else, "sample_floor": 0})
    lines = [f"a{number} b{number}" for number in range(900)]
    site.write("all.txt", "\n".join(lines * 2))
    site.write("some.txt", "\n".join(lines[500:]))
    old = site.once().snapshot()
    site.stop_when(lambda stage, _: stage == "training", Forget([b"some.txt"], [], [], False))
    moved = site.once().snapshot().changes_since(old).moved
    assert {old.words[row] for row in moved} == set(" ".join(lines[500:]).split())
    with site.store() as (_, txn):
        assert txn.size("removed") == 0


def test_a_folder_is_forgotten_and_let_back_in_with_all_that_was_read_in_it(trained):
    for name in ("feed/a.txt", "feed/deep/b.txt", "feedback.txt"):
        trained.write(name, f"cat {len(name)}")
    (trained.once().input / "feed/a.txt").unlink()
    trained.once().run("forget", trained.input / "feed")
    assert trained.counts() == slow_counts([*FIRST.split("\n"), "cat 12"])
    trained.forget("feed", undo=True)
    assert trained.once().counts() == slow_counts([*FIRST.split("\n"), "cat 12", "cat 15"])
