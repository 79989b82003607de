import json
import pickle
import tracemalloc

import numpy as np
import pytest

import glove_stream
from glove_stream import SnapshotError
from glove_stream.counts.stored import StoredDocuments
from glove_stream.pipeline.commands.backup import back_up
from glove_stream.pipeline.commands.messages import Retrain
from glove_stream.service.oneshot import restore
from glove_stream.sklearn import TextEmbedder
from glove_stream.snapshots.similarity import row_cosines, unit_rows
from glove_stream.text_vectors import tasks, training_pass, training_sample
from glove_stream.text_vectors.composition import SpanSums
from tests.support import articles, as_jsonl, ignore_progress

FIRST = articles(0)


@pytest.fixture
def learned(site):
    site.configure(training={"dim": 24})
    site.write("first.txt", "\n".join(FIRST))
    return site.once()


def found_by_their_first_words(encode, texts):
    queries = [" ".join(text.split()[:12]) for text in texts]
    cosines = unit_rows(encode(queries)) @ unit_rows(encode(texts)).T
    return np.mean(cosines.argmax(axis=1) == np.arange(len(texts)))


def agreement(first, second):
    assert first.text_space == second.text_space
    return row_cosines(first.encode(FIRST), second.encode(FIRST)).mean()


def test_encode_finds_documents_better_than_embed(learned):
    snapshot = learned.snapshot()
    by_encode = found_by_their_first_words(snapshot.encode, FIRST)
    assert by_encode > found_by_their_first_words(snapshot.embed, FIRST) + 0.15


def test_encode_is_the_sum_of_the_known_words_rows_at_length_one(learned):
    snapshot = pickle.loads(pickle.dumps(learned.snapshot()))
    texts = [
        "The S1W2,\nof  (name7) nonsense",
        "the \x1b]0;of and\aname7",
        "ｔｈｅ\tof",
        "the " * 9000,
    ]
    for text in texts * 2:
        rows = snapshot.rows(snapshot.tokenize(text))
        expected = unit_rows(snapshot.text_vectors[rows[rows >= 0]].sum(axis=0, dtype=float))
        np.testing.assert_allclose(snapshot.encode([text], guess=False)[0], expected, atol=1e-4)
    mixed = snapshot.encode(iter([None, ["THE", "of"], "", "zzzz", float("nan"), "the of"]))
    assert mixed.dtype == np.float32 and mixed.any(axis=1).tolist() == [0, 1, 0, 0, 0, 1]
    assert (mixed[1] == mixed[5]).all() and snapshot.encode([]).shape == (0, 24)
    assert (snapshot.encode("the of") == mixed[5]).all() and snapshot.dim == 24


def test_the_bytes_are_the_same_at_any_thread_count_and_the_word_vectors_are_untouched():
    texts = articles(0, 1200, 20)
    one, three = (glove_stream.train(texts, dim=12, threads=n) for n in (1, 3))
    without = glove_stream.train(texts, dim=12, text_vectors=False)
    assert one.text_vectors.tobytes() == three.text_vectors.tobytes()
    assert one.vectors.tobytes() == without.vectors.tobytes() and without.text_space is None
    with pytest.raises(SnapshotError, match=r"training\.text_vectors = true"):
        without.encode(["the"])


def test_it_is_on_for_prose_and_stays_on(tmp_path):
    baskets = [text.split() for text in FIRST]
    assert glove_stream.train(baskets, dim=4).text_space is None
    assert glove_stream.train(baskets, dim=4, text_vectors=True).text_space
    stream = glove_stream.Stream(tmp_path, dim=4)
    assert stream.update(FIRST[:20]).text_space and stream.update(baskets).text_space


def test_text_that_is_taken_out_never_changes_a_stores_kind(site):
    site.write("a.jsonl", as_jsonl(text.split() for text in FIRST[:20]))
    site.once().forget("a.jsonl")
    site.write("b.jsonl", as_jsonl(text.split() for text in FIRST[20:25]))
    assert site.once().snapshot().text_space is None


def test_results_stay_comparable_through_updates_a_kill_and_a_restore(learned):
    before, backup = learned.snapshot(), learned.folder / "backup"
    back_up(learned.settings, backup)
    learned.write("more.txt", "\n".join([*articles(1, 30), "latecomer " + FIRST[0]]))
    old_checkpoint = learned.settings.checkpoint_file.read_bytes()
    after = learned.once().snapshot()
    assert agreement(before, after) > 0.95 and after.encode(["latecomer"]).any()
    learned.settings.checkpoint_file.write_bytes(old_checkpoint)  # as a kill leaves it
    assert agreement(after, learned.once().snapshot()) > 0.99
    learned.submit(Retrain(learned.settings.training))
    restore(learned.settings, backup, ignore_progress)
    assert agreement(before, learned.snapshot()) > 0.97 and not learned.faults()
    learned.submit(Retrain(learned.settings.training, new_space=True))
    assert learned.snapshot().text_space != before.text_space


def test_a_table_with_none_to_be_aligned_with_has_a_new_text_space(learned):
    first = learned.snapshot()
    learned.configure(training={"text_vectors": False}, snapshots={"keep": 1})
    assert learned.once().snapshot().text_space is None
    learned.configure(training={"text_vectors": True})
    again = learned.once().snapshot()
    assert again.text_space not in (None, first.text_space) and again.space == first.space
    assert (again.vectors == first.vectors).all() and learned.once().snapshot().version == 3


@pytest.mark.parametrize("way", ["forget", "expiry"])
def test_what_text_has_taught_goes_with_it(site, way):
    site.configure(training={"dim": 24}, counts={"keep_days": 5})
    site.write("2020-01-05.txt", "\n".join(FIRST))

    def closeness():
        first, second = site.once().snapshot().encode(["name1 name2", "name3 name4"])
        return first @ second

    before = closeness()
    spam = (f"{'name1 name2 name3 name4 ' * 4}{text[:60]}" for text in articles(5, 30))
    site.write("2020-01-01.txt", "\n".join(spam))
    pulled = closeness()
    if way == "forget":
        site.forget("2020-01-01.txt")
    else:
        site.write("2020-01-08.txt", "\n".join(articles(1, 30)))
    assert pulled > before + 0.3 and closeness() - before < (pulled - before) / 2


def test_a_purged_word_and_a_phrase_have_zero_rows_and_so_has_all_once_nothing_is_left(site):
    site.configure(counts={"phrases": True})
    site.write("a.txt", "\n".join(f"{text} new york" for text in FIRST))
    first = site.once().snapshot()
    site.forget(words=["name7"])
    rows = first.rows(["name7", "new york", "york"])
    assert site.snapshot().text_vectors[rows].any(axis=1).tolist() == [False, False, True]
    site.forget("a.txt")
    assert site.snapshot().text_space == first.text_space
    assert not site.snapshot().encode(FIRST).any()


def test_work_is_bounded_and_an_update_costs_what_its_text_costs(site, monkeypatch):
    visits, read, reading = [], [], StoredDocuments.passages

    def span_sums(table, words, spans):
        visits.append(spans.sizes.sum())
        return SpanSums(table, words, spans)

    def passages(view, entries):
        for entry, passage in reading(view, entries):
            read.append(len(passage.tokens))
            yield entry, passage

    monkeypatch.setattr(tasks, "SpanSums", span_sums)
    monkeypatch.setattr(StoredDocuments, "passages", passages)
    for module in (training_pass, training_sample):
        monkeypatch.setattr(module, "MOST_VISITS", 60_000)
    for number in range(50):
        site.write(f"{number}.txt", "\n".join(articles(number, 50)))
    site.once()
    assert 50_000 < sum(visits) < 65_000 and sum(read) < 65_000
    del visits[:], read[:]
    site.write("late.txt", articles(99)[0])
    site.once()
    assert not visits and sum(read) < 300
    site.write("later.txt", "\n".join(articles(98, 100)))
    site.once()
    assert 0 < sum(visits) < 60_000 and sum(read) < 75_000


def test_the_embedder_encodes_and_keeps_to_its_first_kind_of_features():
    embedder = TextEmbedder(dim=8).fit(FIRST)
    assert (embedder.transform(FIRST) == embedder.snapshot_.encode(FIRST)).all()
    of_baskets = TextEmbedder(dim=8).fit([text.split() for text in FIRST[:30]]).partial_fit(FIRST)
    assert (of_baskets.transform(FIRST) == of_baskets.snapshot_.embed(FIRST)).all()


def test_the_command_encodes_lines_however_they_were_saved(learned):
    expected, file = learned.snapshot().encode(["the name7", "", "of"]), learned.folder / "lines"
    file.write_bytes(b"\xef\xbb\xbfthe name7\r\n\r\nof")
    learned.run("encode", file, "--out", learned.folder / "out.npy")
    assert (np.load(learned.folder / "out.npy") == expected).all()
    printed = learned.run("encode", input="the name7\n\nof\n").stdout.splitlines()
    assert (np.array([*map(json.loads, printed)], np.float32) == expected).all()
    file.write_text("the", "utf-16")
    assert "not utf-8 text" in learned.run("encode", file, expect=1).stderr


def encoded(site, name, content, *options):
    (site.folder / name).write_text(content)
    done = site.run("encode", site.folder / name, *options)
    return np.array([*map(json.loads, done.stdout.splitlines())], np.float32), done.stderr


def test_the_command_gives_a_row_for_each_record_as_training_reads_it(learned):
    rule = {"match": "*.html", "html": True}
    learned.configure(input={"unique_by": ["id"], "where": ["id=9"], "rules": [rule]})
    expected = learned.snapshot().encode(["the name7", "", "of"])
    for name, content, *options in (
        ("a.csv", "Title\nid;text;note\n1;the name7;and\n1;x;y;z\n2;of;and\n"),
        ("a.jsonl", '{"id": 1, "text": "the name7"}\n{oops\n\n{"text": "of"}\n'),
        ("b.csv", "body,text\nthe name7,and\n,and\nof,and\n", "--field", "body"),
        ("a.html", '<p class="and">the <b>name7</b></p>\n<br>\nof\n'),
    ):
        found, said = encoded(learned, name, content, *options)
        assert (found == expected).all() and ("line" in said) == (name in ("a.csv", "a.jsonl"))
    lines = ["id,text", "1,the", "2,of", "3,and"]  # it only looks like a table
    assert (
        encoded(learned, "a.txt", "\n".join(lines))[0] == learned.snapshot().encode(lines)
    ).all()


def test_a_long_text_is_encoded_in_bounded_memory(learned):
    snapshot, text = learned.snapshot(), "the name7 of " * 500_000
    expected = snapshot.encode(["of", "the name7 of", "the"])
    tracemalloc.start()
    found = snapshot.encode(["of", text, "the"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert peak < len(text)
