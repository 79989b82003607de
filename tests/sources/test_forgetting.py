import itertools
import random
import re
import stat
from contextlib import suppress

import numpy as np
import pytest

import glove_stream
from glove_stream.errors import GloveStreamError
from glove_stream.machine.compression import ZSTD_MAGIC, zstd
from glove_stream.pipeline.commands.backup import back_up
from glove_stream.pipeline.commands.messages import Compact, Forget, Retrain
from glove_stream.service.oneshot import restore
from tests.support import ignore_progress, slow_counts, topical_text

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


def test_a_path_is_forgotten_with_all_that_it_ever_held_and_an_id_by_itself(trained):
    for text in ("one two", "three four", "five six"):
        path = trained.write("batch.txt", text)
        trained.once()
    path.unlink()
    before = trained.once().counts()
    with pytest.raises(GloveStreamError, match="has not been counted"):
        trained.forget("first.txt", "nothing.txt")
    assert trained.counts() == before
    trained.forget(ids=[2])
    assert trained.counts() == slow_counts([*FIRST.split("\n"), "three four", "five six"])
    trained.forget("batch.txt")
    assert trained.counts() == slow_counts(FIRST.split("\n"))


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
def test_forgotten_text_does_not_return_by_an_older_copy(trained, cut):
    trained.forget("first.txt")
    trained.forget(words=["cat"])
    trained.write("older.txt", FIRST[:cut])
    assert trained.once().status().tokens == 0


def test_forgotten_text_does_not_return_once_its_log_has_grown(trained):
    trained.forget("first.txt")
    trained.append("first.txt", "new words\n")
    trained.once().write("exact.txt", FIRST)
    trained.write("branch.txt", FIRST + "other words\n")
    assert trained.once().counts() == slow_counts(["new words", "other words"])


@pytest.mark.parametrize("kept", [300, 100, 3])
def test_of_a_forgotten_file_that_is_saved_again_only_what_is_new_counts(trained, kept):
    secret = topical_text(1).splitlines(keepends=True)
    trained.write("a.txt", "".join(secret) + "my password is hunter2\n")
    trained.once().write("a.txt", "a title\n" + "".join(secret) + "my password is hunter2\n")
    trained.once().forget("a.txt")
    new = topical_text(2, 300 - kept) + "my password is x\n"
    trained.write("a.txt", "a title\n" + "".join(secret[:kept]) + new)
    assert trained.once().counts() == slow_counts((FIRST + new).split("\n"))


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
    site.write("some.txt", "\n".join(reversed(lines[500:])))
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


def test_the_words_that_forgotten_text_had_pulled_go_most_of_the_way_back(site):
    rng, topics = random.Random(0), [[f"t{t}w{n}" for n in range(40)] for t in range(30)]
    site.configure(training={"dim": 20, "epochs": 16})
    site.write(
        "a.txt",
        "".join(f"{' '.join(rng.choices(rng.choice(topics), k=12))}\n" for _ in range(6000)),
    )
    pulled = [topic[0] for topic in topics[:8]]

    def nearness():
        snapshot = site.once().snapshot()
        return np.mean([snapshot.similarity(*pair) for pair in itertools.combinations(pulled, 2)])

    before = nearness()
    site.write("pull.txt", "".join(f"{' '.join(rng.choices(pulled, k=12))}\n" for _ in range(300)))
    pull = nearness() - before
    site.forget("pull.txt")
    assert pull > 0.1 and abs(nearness() - before) < pull / 4


def test_a_limit_on_movement_does_not_keep_forgotten_text_in_latest(trained):
    trained.write("secret.txt", "cat stranger\n" * 99)
    trained.once().configure(evaluation={"max_movement": 0.0})
    trained.forget("secret.txt")
    assert "stranger" not in trained.snapshot() and not trained.status().held


@pytest.mark.parametrize("phrase", ["jane roe", "doctor jane"])
def test_a_purged_phrase_takes_the_longer_ones_with_it_for_good(site, phrase):
    site.configure(counts={"phrases": True})
    site.write("a.txt", FIRST + "".join(f"x{n} doctor jane roe y{n}\n" for n in range(20)))
    assert "doctor jane roe" in site.once().snapshot()
    site.forget(words=[phrase])
    site.write("b.txt", "".join(f"v{n} doctor jane roe z{n}\n" for n in range(20)))
    assert not [word for word in site.once().snapshot() if phrase in word] and not site.faults()


def test_a_name_cannot_forge_a_line_of_the_answer(trained):
    trained.write("feed/x\nforgot payroll.txt", "cat kitten")
    assert len(trained.once().run("forget", "feed").stdout.splitlines()) == 1


def test_no_file_that_others_may_read_quotes_a_record(site):
    def quoting(readable_by):
        files = [p for p in site.state.rglob("*") if p.is_file() and p.stat().st_mode & readable_by]
        files = [p for p in files if p.parent.stat().st_mode & readable_by]
        return [path for path in files if b"zebrapox" in with_unpacked(path.read_bytes())]

    site.configure(input={"date_field": "day"})
    site.write("a.csv", "day,text\n2020-01-01,a b\nRoe has zebrapox,shifted\n")
    site.write("b.csv", "Roe,has zebrapox\n1,2\n")
    status = site.once().status()
    assert "zebrapox" in status.skipped[0].reason and "zebrapox" in status.rejected[0].reason
    assert not quoting(stat.S_IROTH)
    (site.input / "b.csv").unlink()
    site.once().forget(words=["zebrapox"])
    site.submit(Compact())
    assert not quoting(stat.S_IRUSR) and site.status().skipped_records == 1


@pytest.mark.parametrize("is_store_lost", [False, True])
def test_forgetting_outlives_a_restore_or_the_restore_says_that_it_cannot(trained, is_store_lost):
    trained.configure(input={"unique_by": ["id"]})
    trained.write("early.txt", early := topical_text(1, 20) + "cat hunter2\n")
    trained.write("a.csv", "id,text\n1,cat kitten\n2,dog puppy\n")
    stream = glove_stream.Stream(trained.once().folder)
    stream.update(["cat from python"])
    back_up(trained.settings, trained.folder / "backup")
    trained.write("late.txt", late := topical_text(2, 20))
    trained.once().forget("early.txt", "late.txt", ids=[stream.last_id], words=["rare"], key=["2"])
    if is_store_lost:
        (trained.state / "store" / "data.mdb").unlink()
    answer = restore(trained.settings, trained.folder / "backup", ignore_progress)
    assert ("repeat any forget" in answer) == is_store_lost
    if not is_store_lost:
        assert "hunter2" not in trained.snapshot()
        trained.write("resaved.txt", f"a rare title\n{early}{late}")
        trained.write("b.csv", "id,text\n2,dog again\n")
        left = [*FIRST.split("\n"), "cat kitten", "a rare title"]
        assert (
            trained.once().counts() == slow_counts(left, blocked=["rare"]) and not trained.faults()
        )
