"""The fast ranker against a slow, obvious one, and what it is meant to find."""

import math
import random
from collections import Counter
from functools import cache

import numpy as np
import pytest

import glove_stream
from glove_stream.snapshots.guessing import edit_distances
from glove_stream.snapshots.mapped import documents_of
from glove_stream.snapshots.search import building, ranking
from glove_stream.snapshots.search.segment import Segment
from tests.support import articles, made_up_words

QUICK = {"dim": 12, "epochs": 2, "threads": 1, "searchable": True}


@cache
def terms_of(word):
    marked = f"<{word}>"
    return {marked[n : n + 4] for n in range(max(1, len(marked) - 3))} | {("whole", word)}


def excerpts_of(text):
    words = text.split()
    parts = max(1, math.ceil(len(words) / building.EXCERPT_TOKENS))
    return [words[len(words) * n // parts : len(words) * (n + 1) // parts] for n in range(parts)]


def corrected(query, holders):
    weights = Counter(query.split())
    for word in set(weights) - holders.keys():
        near = [
            each
            for each, edits in zip(holders, edit_distances(word, [*holders]), strict=True)
            if edits == 1
        ]
        for each in near if len(word) >= 5 else ():
            share = holders[each] ** 0.25 / sum(holders[other] ** 0.25 for other in near)
            weights[each] += share
    return weights


def slow_scores(texts, query, cosines, allowed):
    """The definition in docs/design.md. `cosines` has a list for each id, by excerpt."""
    excerpts = [(id, n, e) for id, text in texts.items() for n, e in enumerate(excerpts_of(text))]
    total, mean_size = len(excerpts), np.mean([len(words) for *_, words in excerpts])
    holders = Counter(t for *_, words in excerpts for word in set(words) for t in terms_of(word))
    weights = Counter()
    for word, times in corrected(query, Counter(w for *_, e in excerpts for w in set(e))).items():
        for term in terms_of(word):
            is_whole, subwords = term == ("whole", word), len(terms_of(word)) - 1
            held = min(total, holders[term])
            rarity = math.log(1 + (total - held + 0.5) / (held + 0.5))
            weights[term] += (
                times * rarity * (ranking.WHOLE_WORD_WEIGHT if is_whole else subwords**-0.5)
            )
    bm25, scores = {}, {}
    for id, n, words in excerpts:
        if id in allowed:
            uses = Counter(term for word in words for term in terms_of(word))
            damping = 1.5 * (0.25 + 0.75 * len(words) / mean_size)
            bm25[id, n] = sum(w * uses[t] / (uses[t] + damping) for t, w in weights.items())
    for (id, n), own in bm25.items():
        score = max(0, cosines[id][n]) + own / (max(bm25.values()) or 1)
        scores[id] = max(score, scores.get(id, 0))
    return {id: score for id, score in scores.items() if score > 0}


def stored_cosines(snapshot, query):
    """A stored vector may be of an earlier version's table, so these are read and not encoded."""
    cosines = {}
    for segment in map(Segment, documents_of(snapshot).segments):
        live = np.flatnonzero(segment.is_live)
        for document, shown in zip(live, segment.shown(live), strict=True):
            vectors = segment.vectors[segment.excerpts_of(np.array([document]))]
            cosines[shown.id] = vectors @ snapshot.encode(query)
    return cosines


@pytest.mark.parametrize("seed", range(2))
def test_it_agrees_with_the_slow_ranker_across_segments_merges_and_filters(tmp_path, seed):
    rng, texts, teams, years, segments = random.Random(seed), {}, {}, {}, []
    stream, words = glove_stream.Stream(tmp_path, **QUICK), made_up_words(rng, 400)
    for size in (600, 60, 20, 5, 5, 30, 3):
        ids = [str(rng.randrange(900)) for _ in range(size)]
        new = [" ".join(rng.choices(words, k=rng.choice([0, 3, 9, 30, 30, 600]) or 1)) for _ in ids]
        own_teams, year = rng.choices("abc", k=size), rng.choice([2020, 2021])
        stream.update(new, f"{year}-05-05", ids=ids, fields={"team": own_teams})
        texts |= zip(ids, new, strict=True)
        teams, years = (
            teams | dict(zip(ids, own_teams, strict=True)),
            years | dict.fromkeys(ids, year),
        )
        snapshot = stream.remove(gone := rng.sample(sorted(texts), 2))
        texts = {id: text for id, text in texts.items() if id not in gone}
        segments.append(len(documents_of(snapshot).segments))
        for chosen, is_allowed in (
            ({}, lambda team, year: True),
            ({"where": ["team=a", "Team=b"]}, lambda team, year: team != "c"),
            ({"where": "team=c", "period": 2021}, lambda team, year: (team, year) == ("c", 2021)),
        ):
            query = " ".join([*rng.sample(words, rng.randint(1, 3)), rng.choice(words)[:-1] + "x"])
            allowed = {id for id in texts if is_allowed(teams[id], years[id])}
            expected = slow_scores(texts, query, stored_cosines(snapshot, query), allowed)
            hits = snapshot.search(query, **chosen)
            best = sorted(expected.values(), reverse=True)[:10]
            assert [hit.score for hit in hits] == pytest.approx(best, abs=1e-5)
            assert [expected[hit.id] for hit in hits] == pytest.approx(best, abs=1e-5)
            assert {hit.id for hit in snapshot.search(query, 10_000, **chosen)} == expected.keys()
    assert max(segments) > 2 and (np.diff(segments) < 0).any()


def test_a_stored_vector_is_what_encode_gives():
    texts = [*articles(0, 60), "s1w1 neverseen"]
    snapshot = glove_stream.train(texts, **QUICK)
    (segment,) = documents_of(snapshot).segments
    np.testing.assert_allclose(segment.vectors["vectors"], snapshot.encode(texts), atol=1e-5)


@pytest.fixture(scope="module")
def mixed():
    odd = {
        "code": "the pump stopped with ERR_4471 at night",
        "near": "ERR_4472",
        "name": "a letter from Schwarzenegger",
        "turkish": "kitaplarımızdan bazıları masada",
        "chinese": "打印机卡纸了，请检查纸盒",
        "long": " ".join(["filler"] * 3000 + ["hidden needle"] + ["padding"] * 3000),
    }
    texts = dict(enumerate(articles(0))) | odd
    return glove_stream.train(list(texts.values()), ids=list(texts), **QUICK)


@pytest.mark.parametrize(
    ("query", "id"),
    [
        ("err_4471", "code"),
        ("Schwarzeneger", "name"),
        ("leXter", "name"),
        ("kitaplar", "turkish"),
        ("卡纸", "chinese"),
        ("needle", "long"),
        (["needle"], "long"),
    ],
)
def test_codes_typos_endings_and_a_long_documents_middle_are_found(mixed, query, id):
    assert mixed.search(query)[0].id == id


@pytest.mark.parametrize("query", ["", " ?! ", "zqxjkvzq", float("nan")])
def test_a_query_with_nothing_to_match_has_no_hits(mixed, query):
    assert mixed.search(query) == []


def test_a_stored_document_finds_those_of_its_subject_and_not_itself(mixed):
    found = [int(hit.id) for hit in mixed.search(like=3)]
    assert 3 not in found and [id % 10 for id in found] == [3] * 10


def test_a_filter_comes_before_the_cut():
    texts, teams = ["printer jams"] * 2000 + ["a note that names the printer once"], ["a"] * 2000
    snapshot = glove_stream.train(texts, fields={"team": [*teams, "b"]}, **QUICK)
    assert [hit.text for hit in snapshot.search("printer jams", 1, where="team=b")] == texts[-1:]
    assert snapshot.search("printer", where="team=nobody") == []


def test_wrong_arguments_are_named(mixed):
    for arguments, error in (
        ({}, TypeError),
        ({"query": "a", "like": "code"}, TypeError),
        ({"like": "nothing"}, KeyError),
        ({"query": "a", "topn": -1}, ValueError),
        ({"query": "a", "where": "team"}, glove_stream.GloveStreamError),
        ({"query": "a", "period": "soon"}, glove_stream.GloveStreamError),
        ({"query": "a", "within": "notes\\"}, glove_stream.GloveStreamError),
    ):
        with pytest.raises(error):
            mixed.search(**arguments)
