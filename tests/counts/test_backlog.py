"""Text of many batches is logged first, and its pairs are stored in one pass."""

import random
import shutil
from collections import Counter

import numpy as np
import pytest

from glove_stream.counts import pairs
from glove_stream.counts import store as stores
from glove_stream.counts.backlog import counter, increments
from glove_stream.errors import GloveStreamError
from glove_stream.pipeline.commands.backup import back_up
from glove_stream.pipeline.commands.messages import Compact, Retrain
from glove_stream.pipeline.steps import FINAL, Step
from glove_stream.service import oneshot
from glove_stream.storage.transaction import Transaction
from tests.counts.test_phrases import known_phrases, planted_lines
from tests.support import ignore_progress, random_lines, slow_counts, slow_counts_with

BATCH_TOKENS = 2000


@pytest.fixture
def site(site, small_parts, monkeypatch):
    monkeypatch.setattr(stores, "_MAX_BATCH_TOKENS", BATCH_TOKENS)
    monkeypatch.setattr(counter, "_SLOTS_A_BATCH", 2)
    for module in (counter, increments):
        monkeypatch.setattr(module, "PIECE_CELLS", 200)
    site.configure(counts={"min_count": 3}, training={"epochs": 1, "text_vectors": False})
    return site


def fill(site, seed, files=6, words=1500):
    """Returns each file's lines."""
    rng = random.Random(seed)
    texts = {f"{seed}-{n}.txt": random_lines(rng, 100, words) for n in range(files)}
    for name, lines in texts.items():
        site.write(name, "\n".join(lines))
    return texts


def lines_of(texts):
    return [line for lines in texts.values() for line in lines]


def stop_at(site, share):
    """Returns the backlog as it is then stored."""
    site.stop_when(lambda stage, done: stage == "counting" and done >= share)
    with site.store() as (store, _):
        return store.totals.backlog


def scratch_of(site):
    return sorted((site.state / "store").glob("scratch/*"))


def is_tidy(site):
    return not (site.state / "store" / "scratch").exists() and not site.faults()


@pytest.fixture
def counted_texts(monkeypatch):
    """It grows by one for each batch whose pairs are counted."""
    made, make = [], pairs.PairCounter.__init__
    monkeypatch.setattr(
        pairs.PairCounter, "__init__", lambda *given: made.append(None) or make(*given)
    )
    return made


@pytest.mark.parametrize("seed", range(3))
def test_backlogs_of_any_size_add_to_a_store_exactly(site, seed):
    rng, texts = random.Random(seed), {}
    site.configure(counts={"max_words": rng.choice([0, 200]), "window": (window := 3 + 4 * seed)})
    for turn, files in enumerate(rng.sample([1, 2, 8], 3)):
        texts |= fill(site, turn, files, words=rng.choice([40, 3000]))
        assert site.once().counts() == slow_counts(lines_of(texts), window)
    assert is_tidy(site) and site.status().backlog_tokens == 0


def test_a_backlog_writes_each_pair_once_and_in_small_transactions(site, monkeypatch):
    written, put = Counter(), Transaction.put

    def noting(txn, table, key, value=b""):
        written[txn] += len(value) * (table == "pairs")
        put(txn, table, key, value)

    monkeypatch.setattr(Transaction, "put", noting)
    fill(site, 0, files=20)
    with site.count_only().store() as (_, txn):
        stored = sum(len(run) for _, run in txn.items("pairs"))
    assert written.total() == stored and max(written.values()) < stored / 5


def test_a_stop_loses_little_and_the_store_verifies_on_the_way(site, counted_texts):
    texts = fill(site, 0, files=12)
    assert not stop_at(site, 0.3).is_closed and (kept := len(scratch_of(site))) > 2
    assert site.status().backlog_tokens == site.status().tokens and not site.faults()
    assert site.status().problems == [] and site.counts() == {}
    assert site.status().disk.scratch_bytes == sum(f.stat().st_size for f in scratch_of(site))

    counted_texts.clear()
    assert stop_at(site, 0.8).is_closed
    assert len(counted_texts) == len(scratch_of(site)) - kept
    assert 0 < len(site.counts()) < len(slow_counts(lines_of(texts))) and not site.faults()
    assert "not all counted yet" in site.run("cooccur", "w1", "w2").stderr

    counted_texts.clear()
    assert site.count_only().counts() == slow_counts(lines_of(texts)) and not counted_texts
    assert is_tidy(site.once())


@pytest.mark.parametrize("share", [0.3, 0.8])
@pytest.mark.parametrize("event", ["forget", "purge", "more", "compact", "retrain", "restore"])
def test_anything_may_happen_while_a_backlog_is_unfinished(site, tmp_path, share, event):
    texts, blocked = fill(site, 0, files=2), []
    site.once()
    texts |= fill(site, 1)
    assert stop_at(site, share).is_closed == (share > 0.6)
    match event:
        case "forget":
            site.forget("0-1.txt", "1-0.txt")
            del texts["0-1.txt"], texts["1-0.txt"]
        case "purge":
            site.forget(words=(blocked := ["w1"]))
        case "more":
            texts |= fill(site, 2, files=2)
        case "compact":
            site.submit(Compact())
        case "retrain":
            site.submit(Retrain(site.settings.training))
        case "restore":
            back_up(site.settings, tmp_path / "backup")
            site.forget("1-3.txt")
            del texts["1-3.txt"]
            oneshot.restore(site.settings, tmp_path / "backup", ignore_progress)
    assert site.once().counts() == slow_counts(lines_of(texts), blocked=blocked)
    assert site.published_tokens() == site.status().tokens and is_tidy(site)


def test_scratch_files_that_are_damaged_or_gone_are_made_again(site):
    texts = fill(site, 0, files=10)
    stop_at(site, 0.8)
    flipped, cut, emptied, gone, other, *_ = scratch_of(site)
    flipped.write_bytes(flipped.read_bytes().replace(b"\x01\x02", b"\x01\x03", 1))
    cut.write_bytes(cut.read_bytes()[:-5])
    emptied.write_bytes(b"")
    gone.rename(other)
    assert site.once().counts() == slow_counts(lines_of(texts)) and is_tidy(site)


def test_too_little_room_is_refused_before_any_is_taken(site, monkeypatch):
    texts, usage = fill(site, 0, files=10), shutil.disk_usage(site.folder)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=200_000))
        with pytest.raises(GloveStreamError, match=r"needs about \S+ KiB in .* as scratch space"):
            site.once()
        assert scratch_of(site) == []
        site.forget(*list(texts)[2:])
    assert site.counts() == slow_counts(lines_of(texts)[:200]) and is_tidy(site)


def test_text_that_expires_within_a_backlog_is_never_paired(site, counted_texts):
    site.configure(counts={"keep_days": 1})
    days = [random_lines(random.Random(day), 130) for day in range(1, 10)]
    for day, lines in enumerate(days, 1):
        site.write(f"2020-01-0{day}.txt", "\n".join(lines))
    assert site.count_only().counts() == slow_counts(days[-2] + days[-1])
    assert len(counted_texts) <= 3 and is_tidy(site)


def test_new_phrases_are_counted_as_a_backlog_and_a_stop_changes_nothing(site, other_site):
    for each in (site, other_site):
        each.write("a.txt", "\n".join(lines := planted_lines(0, 900)))
        each.once().configure(counts={"phrases": True})
    assert stop_at(site, 0.3).phrases and not site.faults()
    assert "new york" in site.run("phrases").stdout
    found = known_phrases(site.once())
    assert "new york" in found and found == known_phrases(other_site.once())
    assert site.counts() == slow_counts_with(found, lines) and is_tidy(site)


def test_a_new_phrase_with_a_low_id_has_its_whole_history(site):
    site.write("gone.txt", " ".join(f"once{n}" for n in range(20)))
    site.write("kept.txt", "\n".join(lines := planted_lines(0, 300)))
    site.once().forget("gone.txt")
    site.configure(counts={"phrases": True})
    with site.pipeline() as pipeline:
        assert pipeline.step(FINAL) is Step.FIND_PHRASES
    with site.store() as (store, txn):
        phrase = store.vocabulary.id_of(txn, "new york")
        cells = store.history(txn, np.array([phrase]))
    assert phrase < 20
    assert cells.size == sum("new york" in pair for pair in slow_counts_with(["new york"], lines))
