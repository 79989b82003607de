import itertools
import random
import stat

import numpy as np
import pytest

import glove_stream
from glove_stream.errors import GloveStreamError, RefusedError
from glove_stream.pipeline.commands.backup import back_up
from glove_stream.pipeline.commands.messages import Compact, Forget
from glove_stream.service.oneshot import restore
from tests.support import ignore_progress, slow_counts, topical_text, with_unpacked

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
    assert pull > 0.1 and abs(nearness() - before) < pull / 3  # 0.15 to 0.3 of it, by seed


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
    lines = trained.once().run("forget", "feed").stdout.splitlines()
    assert sum(line.startswith("forgot") for line in lines) == 1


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


@pytest.mark.parametrize("is_restored", [False, True])
def test_a_path_takes_only_what_it_has_held(site, tmp_path, is_restored):
    monday, tuesday = topical_text(1, 30), topical_text(2, 30)
    site.write("monday.txt", monday)
    site.once().write("tuesday.txt", monday + tuesday)
    back_up(site.once().settings, tmp_path / "backup")
    answer = site.forget("monday.txt")
    assert "forgot monday.txt (360 tokens)" in answer and "also read from tuesday.txt" in answer
    if is_restored:
        restore(site.settings, tmp_path / "backup", ignore_progress)
    assert site.once().counts() == slow_counts(tuesday.splitlines())
    assert [entry["state"] for entry in site.json("inputs")] == ["counted"]
    site.forget("monday.txt", undo=True)
    assert site.once().counts() == slow_counts((monday + tuesday).splitlines())


def test_a_forgotten_update_outlives_any_restores_and_cannot_be_undone(trained, tmp_path):
    stream, before = glove_stream.Stream(trained.folder), trained.counts()
    back_up(trained.settings, tmp_path / "older")
    stream.update(["a secret word"], tags={"from": "me"})
    back_up(trained.settings, tmp_path / "newer")
    for named in ({"where": ["from=me"]}, {"ids": [stream.last_id]}):
        trained.forget(**named)
        with pytest.raises(RefusedError, match="send it again"):
            trained.forget(**named, undo=True)
    for name in ("older", "newer", "older", "older", "newer"):
        restore(trained.settings, tmp_path / name, ignore_progress)
        assert trained.counts() == before


def test_a_cleaned_file_that_stays_out_is_named_with_the_remedy(trained):
    trained.write("a.txt", (text := topical_text(1, 20)) + "my password is hunter2\n")
    trained.once().forget("a.txt")
    assert not trained.once().status().warnings
    trained.write("a.txt", text)
    (warning,) = trained.once().status().warnings
    assert warning.path == "a.txt" and "20 of" in warning.reason and "--undo" in warning.reason
    trained.forget("a.txt", undo=True)
    assert not trained.once().status().warnings and trained.status().tokens == 3600 + 240


def test_the_answer_and_a_rollback_name_the_versions_that_hold_what_was_forgotten(trained):
    trained.write("a.txt", "cat hunter2")
    answer = trained.once().forget("a.txt", words=["hunter2"])
    assert "hunter2 is still in the older version 2\n" in answer
    assert "older versions 1, 2;" in answer and "--purge" in answer
    assert "before a forget" in trained.run("rollback", 2).stdout
    assert "before a forget" not in trained.run("rollback", 3).stdout


def test_a_deleted_copy_is_not_given_as_the_source(trained):
    copy = trained.write("copy.txt", topical_text(0))
    trained.once()
    copy.unlink()
    assert {each["source"] for each in trained.once().json("examples", "cat")} == {"first.txt"}
    assert trained.json("inputs")[0]["path"] == "first.txt"


def test_expired_documents_are_not_called_counted(site):
    site.configure(input={"date_field": "day", "tags": ["shop"]}, counts={"keep_days": 30})
    rows = [
        "day,shop,text",
        *["2020-01-01,x,a b", "2020-01-01,,a b"] * 2,
        *["2020-01-25,x,c d"] * 9,
    ]
    site.write("a.csv", "\n".join(rows))
    site.once().write("b.csv", "day,shop,text\n2020-02-10,y,e f\n")
    assert site.once().json("inputs")[0]["counted_records"] == 9
    answer = site.forget(where=["shop=x"])
    assert "forgot 9 documents (18 tokens)" in answer and "\n0 counted documents" in answer
