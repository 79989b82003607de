"""Pairs of a query and its answer."""

import numpy as np
import pytest

import glove_stream
from glove_stream.snapshots.mapped import documents_of
from glove_stream.text_vectors import tasks
from glove_stream.text_vectors.composition import SpanSums, WeightedSums
from glove_stream.text_vectors.excerpts import Excerpts
from tests.support import all_hits, articles, as_csv, as_jsonl, bytes_under

TEXTS = articles(0, 100)


def clicks(count=100):
    """Those who ask for one subject choose the next."""
    return [(f"s{(n - 1) % 10}w{n // 10} s{(n - 1) % 10}w{10 + n % 3}", n) for n in range(count)]


def as_records(pairs, **more):
    return [{"query": query, "clicked": id, **more} for query, id in pairs]


@pytest.fixture
def site(site):
    rule = {"match": "clicks*", "json_field": "query", "answer_field": "clicked"}
    site.configure(input={"unique_by": ["id"], "rules": [rule]}, search={"searchable": True})
    site.configure(training={"dim": 24, "epochs": 3})
    site.write("articles.csv", as_csv([{"id": n, "text": text} for n, text in enumerate(TEXTS)]))
    return site


def pair_count(site):
    return (site.snapshot().manifest["pairs"] or {"count": 0})["count"]


def subject_found(snapshot, query):
    return (snapshot.encode(TEXTS) @ snapshot.encode(query)).argmax() % 10


def test_the_gradients_are_those_of_the_loss():
    table, rows = np.random.default_rng(0).normal(size=(6, 5)).astype(np.float32), np.arange(6)
    words = WeightedSums(rows.astype(np.int32), rows, rows + 1, np.ones(6, np.float32))
    drawn, is_right = np.array([0, 2]), np.array([[1, 1, 0, 0], [0, 0, 1, 0]], bool)

    def loss(table):
        units = table / np.linalg.norm(table, axis=1, keepdims=True)
        chances = np.exp(units[:2] @ units[2:].T / 0.5)
        return -0.5 * np.log(
            chances[0, 0] / chances[0, [0, 2, 3]].sum() * chances[1, 2] / chances[1].sum()
        )

    sums = SpanSums(table, words, Excerpts(words.rows, rows, rows + 1))
    _, by_row, terms = tasks.answer_gradients(sums, drawn, is_right, 0.5)
    found = by_row.of(terms)
    steps = 1e-5 * np.eye(30).reshape(30, 6, 5)
    expected = [(loss(table + step) - loss(table - step)) / 2e-5 for step in steps]
    np.testing.assert_allclose(found.reshape(-1), expected, atol=1e-4)


def test_pairs_move_text_vectors_and_search_but_are_never_hits_and_add_no_count(site):
    before, counts = site.once().snapshot(), site.counts()
    site.write("clicks.csv", as_csv(as_records([*clicks(), ("private query", 1)] * 2)))
    after = site.once().snapshot()
    assert (subject_found(before, "s3w1 s3w2"), subject_found(after, "s3w1 s3w2")) == (3, 4)
    ranks = [
        [int(hit.id) % 10 for hit in each.search("s3w1 s3w2", 100)].index(4)
        for each in (before, after)
    ]
    assert ranks[1] <= min(10, ranks[0])
    assert (after.vectors == before.vectors).all() and site.counts() == counts
    assert len(all_hits(after)) == 100 and b"private" not in bytes_under(site.snapshots)
    assert site.status().pairs["judged"] == 20 and "median rank" in site.run("eval").stdout
    assert not site.status().warnings and not site.faults()


def test_repeated_clicks_each_count_and_a_copied_file_does_not(site):
    content = as_jsonl(as_records(clicks(10) * 3, id=1))
    site.write("clicks.jsonl", content)
    site.once().write("clicks-copy.jsonl", content)
    assert pair_count(site.once()) == 30 and site.snapshot().document(1).text == TEXTS[1]


def test_pairs_have_keys_of_their_own_only_if_their_rule_says_so(site):
    site.sections["input"]["rules"][0]["unique_by"] = ["id"]
    site.configure()
    site.write("clicks.jsonl", as_jsonl(as_records(clicks(3), id=1)))
    assert pair_count(site.once()) == 1 and site.snapshot().document(1).text == TEXTS[1]


def test_documents_and_pairs_may_share_a_file(site):
    site.configure(input={"answer_field": "answer"})
    site.write(
        "mixed.jsonl",
        as_jsonl([{"id": "a", "text": "the s1w1"}, *[{"text": "s2w2", "answer": "a"}] * 2]),
    )
    site.write("only.csv", "text,answer\ns3w3,a\n")
    assert pair_count(site.once()) == 3 and not site.status().problems + site.status().skipped


def test_a_pair_waits_for_its_answer_and_is_judged_before_it_is_learned(site):
    site.configure(search={"searchable": False})
    stream = glove_stream.Stream(site.once().folder)
    assert (
        stream.update([], pairs=[("s1w1 s1w2", "late"), (TEXTS[5], 5)]).manifest["pairs"][
            "median_rank"
        ]
        == 1
    )
    assert pair_count(site) == 1
    judged = stream.update([TEXTS[7] + " more"], ids=["late"]).manifest["pairs"]
    assert (judged["count"], judged["judged"], judged["in_top_10"]) == (2, 2, 50)
    with pytest.raises(ValueError, match="a query and the id"):
        stream.update([], pairs=["ab"])


def test_a_forgotten_pair_is_unlearned(site):
    site.write("clicks.csv", as_csv(as_records(clicks())))
    assert subject_found(site.once().snapshot(), "s3w1 s3w2") == 4
    site.forget("clicks.csv")
    assert (subject_found(site.snapshot(), "s3w1 s3w2"), pair_count(site)) == (3, 0)


def test_a_few_pairs_count_as_drift_and_their_answers_are_indexed_again(site, monkeypatch):
    monkeypatch.setattr("glove_stream.text_vectors.drift.MOST_DRIFT", 1)
    before = site.once().snapshot()
    after = glove_stream.Stream(site.folder).update([], pairs=clicks(3))
    moved = 1 - np.mean(np.sum(before.encode(TEXTS) * after.encode(TEXTS), axis=1))
    assert after.manifest["text_drift"] == pytest.approx(moved, rel=0.05) and moved > 0
    newest = documents_of(after).segments[-1].vectors["vectors"]
    np.testing.assert_allclose(newest, after.encode(TEXTS[:3]), atol=1e-5)


def test_a_pair_is_erased_with_its_answer_also_later_and_after_a_restore(site):
    site.write("clicks.csv", as_csv(as_records([("Private Query", 1), ("s2w2", 2)])))
    site.once().run("backup", site.folder / "backup")
    assert "erased 1 pairs" in site.forget(key=["1"])
    site.write("clicks-2.csv", as_csv(as_records([("Private Again", 1)])))
    for _ in range(2):
        site.once().forget(purge=True)
        assert b"Private" not in bytes_under(site.state) and pair_count(site) == 1
        site.run("restore", site.folder / "backup")


def test_pairs_expire(site):
    site.configure(counts={"keep_days": 5})
    (site.input / "articles.csv").rename(site.input / "2020-01-06.csv")
    site.write("clicks-2020-01-01.csv", as_csv(as_records(clicks(3))))
    assert pair_count(site.once()) == 3
    site.write("2020-01-08.txt", "later text\n")
    assert pair_count(site.once()) == 0


def test_pairs_within_the_window_outlast_their_file(site, arrive_on):
    site.configure(counts={"keep_days": 5})
    (site.input / "articles.csv").rename(site.input / "2020-01-01.csv")
    file = site.write("clicks-2020-01-01.csv", as_csv(as_records(clicks(3))))
    for day in (0, 1, 10, 20):
        arrive_on(day)
        site.write(f"2020-01-01-{day}.txt", f"text {day}\n")
        assert pair_count(site.once()) == 3
        file.unlink(missing_ok=True)


def test_train_takes_pairs():
    snapshot = glove_stream.train(TEXTS, ids=range(100), pairs=iter(clicks()), dim=24, epochs=3)
    assert subject_found(snapshot, "s3w1 s3w2") == 4
