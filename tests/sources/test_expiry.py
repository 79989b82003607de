"""The sliding window, and what is reclaimed behind it."""

import itertools
import json
import random
from datetime import date, timedelta

import numpy as np
import pytest

import glove_stream
from glove_stream.documents.hash_index import HashIndex
from glove_stream.pipeline.commands.messages import Expire, Retrain
from glove_stream.training import checkpoint
from tests.harness.site import wait_until
from tests.support import TOPICS, random_lines, slow_counts, topical_text


def day(number):
    return (date(2020, 1, 1) + timedelta(number)).isoformat()


def records(documents):
    return "".join(json.dumps({"day": day(n), "text": text}) + "\n" for n, text in documents)


def confirm(site):
    return site.submit(Expire(site.settings.counts.keep_days, is_confirmed=True))


def feed(site, days, text="a b c"):
    for number in days:
        site.write(f"{day(number)}.txt", f"{text} only{number}\n")
    return site.once()


def days_of(site):
    return sorted(site.tokens_by_day())


@pytest.mark.parametrize("seed", range(4))
def test_the_counts_are_those_of_the_documents_in_the_window(site, small_parts, request, seed):
    if seed % 2:
        request.getfixturevalue("small_batches")
    rng, documents, logs = random.Random(seed), [], {}
    site.configure(
        input={"date_field": "day"},
        counts={"window": 3, "keep_days": 6, "min_count": 3},
        training={"dim": 2, "epochs": 1},
    )
    for step in range(20):
        for _ in range(rng.randint(1, 3)):
            lines = [f"{line} rare{rng.randrange(400)}" for line in random_lines(rng, 12, 40)]
            some = [(step - rng.choice([0, 0, 1, 5, 9]), line) for line in lines]
            if rng.random() < 0.3:
                some = [(some[0][0], line) for line in lines]
                site.write(f"{rng.random()}/{day(some[0][0])}.txt", "\n".join(lines))
            else:
                name = f"{rng.randrange(4)}.jsonl"
                logs[name] = logs.get(name, "") + records(some)
                site.write(name, logs[name][: rng.choice([None, -1])])
            documents += some
        match rng.randrange(4):
            case 0:
                site.count_only(batches=rng.randint(1, 4))
            case 1:
                calls, last = itertools.count(), rng.randrange(150)
                site.stop_when(lambda *_, calls=calls, last=last: next(calls) >= last)
            case 2 if logs:
                whole = rng.choice([*logs.values()]).splitlines(keepends=True)
                site.once().write(f"older-{step}", "".join(whole[: rng.randint(10, len(whole))]))
        if site.once().status().expiry_waiting:
            confirm(site)
        first = max(number for number, _ in documents) - 6
        assert site.counts() == slow_counts([text for n, text in documents if n >= first], 3)
    assert not site.faults()


def test_a_stopped_feed_expires_nothing_and_the_window_never_moves_back(site):
    site.configure(counts={"keep_days": 3})
    assert days_of(feed(site, range(6)).once()) == [*map(day, range(2, 6))]
    assert "only1" not in site.snapshot().words and len(site.snapshot().words) == 7
    site.configure(counts={"keep_days": 0})
    site.forget(f"{day(5)}.txt")
    assert days_of(feed(site, [-1, 9])) == [*map(day, [2, 3, 4, 9])]


def test_a_new_or_lower_setting_waits_to_be_confirmed(site):
    feed(site, range(10))
    for keep_days, tokens, first in ((7, 8, 2), (4, 12, 6)):
        site.configure(counts={"keep_days": keep_days})
        expected = f"{tokens} tokens from before {day(first)} would expire"
        assert expected in site.once().status().problems[0]
        assert expected in site.run("expire").stdout
        assert days_of(site)[0] < day(first)
        assert "have expired" in site.run("expire", "--yes").stdout
        assert site.snapshot().manifest["dates"]["first"] == day(first)
        assert not feed(site, [10]).status().problems


def test_the_confirmed_setting_holds_while_a_lower_one_waits(site):
    site.configure(counts={"keep_days": 7})
    feed(site, range(8)).configure(counts={"keep_days": 2})
    assert days_of(feed(site, [8]))[0] == day(1) and site.status().expiry_waiting
    site.configure(counts={"keep_days": 7})
    assert not site.once().status().expiry_waiting


@pytest.mark.parametrize("is_wrong", [False, True])
def test_a_large_expiry_waits_until_it_is_confirmed_or_forgotten(site, small_batches, is_wrong):
    site.configure(counts={"keep_days": 5})
    feed(feed(site, range(6)), [100], topical_text(0, 60))
    assert f"text dated {day(100)}" in feed(site, [6]).status().expiry_waiting
    assert len(days_of(site)) == 8
    site.forget(f"{day(100)}.txt") if is_wrong else confirm(site)
    assert days_of(site) == [*map(day, range(1, 7) if is_wrong else [100])]
    assert not site.status().problems and not site.faults()


def test_a_daemon_takes_the_setting_from_the_command(site):
    with feed(site, range(6)).daemon():
        site.configure(counts={"keep_days": 1})
        site.run("expire", "--yes")
        assert site.published_tokens() == 8
        site.write(day(6), "a b\n")
        wait_until(lambda: site.published_tokens() == 6)
        assert days_of(site) == [day(5), day(6)]


@pytest.mark.parametrize("lines", [2, 1000], ids=["bundled", "large"])
def test_a_log_ages_line_by_line(site, arrive_on, lines):
    site.configure(counts={"keep_days": 4})
    arrive_on(0)
    site.write("log", "zero zero\n" * lines + "begun on")
    site.once().append("log", " zero\ntwo two\n")
    arrive_on(2)
    assert site.once().tokens_by_day() == {day(0): 2 * lines + 3, day(2): 2}
    site.append("log", "five five\n")
    arrive_on(5)
    confirm(site.once())
    assert site.counts() == slow_counts(["two two", "five five"]) and not site.faults()


def test_a_long_line_expires_whole(site, arrive_on):
    site.configure(counts={"keep_days": 4})
    arrive_on(0)
    site.write("log", "old " * 20_000)
    site.once().write("other", "new new\n")
    arrive_on(9)
    confirm(site.once())
    site.append("log", "end\nnext line\n")
    assert site.once().counts() == slow_counts(["new new", "next line"]) and not site.faults()


def test_expired_text_stays_out_for_as_long_as_a_file_holds_it(site, arrive_on):
    site.configure(counts={"keep_days": 1})
    arrive_on(0)
    old = site.write("old", topical_text(0, 20))
    site.once().write("new", "new new")
    arrive_on(5)
    confirm(site.once())
    old = old.rename(site.input / "renamed")
    site.once().write("older copy", "".join(old.read_text().splitlines(keepends=True)[:10]))
    assert site.once().once().counts() == slow_counts(["new new"])
    assert [each["state"] for each in site.json("inputs")] == ["expired", "counted"]
    old.unlink()
    (site.input / "older copy").unlink()
    for number, known in ((6, True), (7, True), (8, False)):
        arrive_on(number)
        site.write("new", f"new {number}")
        assert ("older copy" in [each["path"] for each in site.once().json("inputs")]) == known


@pytest.mark.parametrize("mount", [".", "nfs"])
def test_expired_text_stays_out_when_its_mount_comes_late(site, arrive_on, mount):
    site.configure(counts={"keep_days": 1})
    arrive_on(0)
    site.write("nfs/old", topical_text(0, 20))
    site.once().write("new", "new new")
    arrive_on(5)
    confirm(site.once())
    unmounted = (site.input / mount).rename(site.folder / "unmounted")
    arrive_on(6)
    site.once().once()
    unmounted.replace(site.input / mount)
    assert site.once().counts() == slow_counts(["new new"])


def test_a_rotation_under_replace_does_not_redate_its_text(site, arrive_on):
    site.configure(input={"on_edit": "replace"}, counts={"keep_days": 3})
    arrive_on(0)
    log = site.write("app.log", old := topical_text(0, 20))
    site.once().write("other", "new new")
    arrive_on(5)
    confirm(site.once())
    log.write_text("fresh start\n")
    site.once().write("app.log.1", old)  # it comes a cycle late, as from a slow copy
    assert site.once().counts() == slow_counts(["new new", "fresh start"])


@pytest.mark.parametrize("is_stray", [False, True])
def test_a_day_of_arrival_never_expires_dated_text_unasked(site, is_stray):
    site.configure(counts={"keep_days": 5})
    site.write("README", "about this archive")
    assert "text with no date has come" in feed(site, range(8)).status().expiry_waiting
    assert days_of(site)[:-1] == [*map(day, range(2, 8))]
    site.forget("README") if is_stray else confirm(site)
    assert len(days_of(site)) == (6 if is_stray else 1) and not site.status().problems


def test_an_update_from_before_the_window_says_so(site):
    site.configure(counts={"keep_days": 2})
    stream = glove_stream.Stream(feed(site, range(9)).folder)
    with pytest.warns(UserWarning, match=f"not counted.*{day(6)}"):
        assert "late" not in stream.update(["late text"], day(5))


def test_forgotten_text_stays_out_after_it_would_have_expired(site):
    site.configure(input={"date_field": "day"}, counts={"keep_days": 3})
    documents = list(enumerate(topical_text(0, 8).splitlines()))
    secret = site.write("secret", records(documents))
    site.once().forget("secret")
    secret.unlink()
    site.once().write("older copy", records(documents[:7]))
    assert site.once().counts() == {}


def test_keys_stay_while_an_export_repeats_them(site, arrive_on):
    site.configure(input={"unique_by": ["text"]}, counts={"keep_days": 4})
    for number in range(30):
        arrive_on(number)
        texts = [f"day {number}"] + ["standing record"] * (number < 16)
        export = site.write(f"{day(number)}.json", json.dumps(texts))
        site.once()
        export.unlink()
        assert (("record", "standing") in site.counts()) == (number <= 4)
    with site.store() as (store, txn):
        current = HashIndex("records", txn, store.header.sources, store.workers)
        keys = current.leading_to(np.arange(store.header.sources.next_document)).keys
        assert len(keys) == txn.size("sources") <= 11


@pytest.mark.parametrize("from_python", [False, True])
def test_a_steady_stream_reaches_a_steady_state(site, arrive_on, from_python):
    site.configure(counts={"keep_days": 4, "min_count": 2}, training={"epochs": 1})
    sizes = []
    for number in range(30):
        arrive_on(number)
        text = " ".join(f"a b once{number}x{n} c" for n in range(20))
        if from_python:
            glove_stream.Stream(site.folder).update([text], day(number))
        else:
            file = site.write(f"{day(number)}.txt", text)
            site.once()
            file.unlink()
        with site.store() as (store, txn):
            tables = ("added", "removed", "by_date", "sources", "samples", "absent", "expired")
            cells = [sum(s.read().size for s in table.shards(txn)) for table in store.tables]
            sizes.append([store.totals.word_ids, *map(txn.size, tables), *cells])
            assert (store.vocabulary.id_of(txn, "once0x0") is None) == (number > 4)
    assert sizes[-1] == pytest.approx(sizes[15], rel=0.05) and not site.faults()


def test_a_word_in_a_reused_id_gets_its_whole_history(site):
    site.configure(counts={"keep_days": 4, "min_count": 2})
    feed(feed(feed(site, range(5)), [5], "a b later"), [6], "later a late")
    feed(site, [7], "late b later")
    with site.store() as (store, txn):
        assert store.vocabulary.id_of(txn, "late") < store.vocabulary.id_of(txn, "later")
    assert {"late", "later"} <= set(site.snapshot()) and not site.faults()


def test_a_new_space_leaves_the_retired_rows_behind(site):
    site.configure(counts={"keep_days": 4})
    for number in range(16):
        feed(site, [number])
    old, status = site.snapshot(), site.status()
    assert (status.rows, status.retired_rows) == (19, 11)
    assert "retrain --new-space" in status.warnings[0].reason
    assert "a new space" in site.submit(Retrain(site.settings.training, new_space=True))
    new = site.once().snapshot()
    assert new.space != old.space and list(new.words) == list(old) and new.version > old.version
    assert not site.status().warnings and not site.faults()
    assert feed(site, [16], "a only0").snapshot().words[-2:] == ["only0", "only16"]


def test_vectors_follow_the_window_in_one_space(site):
    site.configure(counts={"keep_days": 4})
    moved = {name: [w for w in words if w != "cat"] for name, words in TOPICS.items()}
    moved["metals"].append("cat")
    sums = []
    for number in range(30):
        feed(site, [number], topical_text(number, 100, TOPICS if number < 24 else moved))
        model = checkpoint.load(site.state / "checkpoint")
        sums.append(model.words[:, model.layout.width + 1].max())
    assert {word for word, _ in site.snapshot().most_similar("cat", 3)} <= set(TOPICS["metals"])
    assert len({each["space"] for each in site.json("versions")}) == 1
    assert sums[23] < 1.2 * sums[13]
