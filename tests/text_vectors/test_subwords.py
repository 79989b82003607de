import pickle
import random

import numpy as np

import glove_stream
from glove_stream.snapshots.encoding.subwords import BUCKET_BITS, buckets_of
from glove_stream.snapshots.mapped import arrays_of
from glove_stream.snapshots.similarity import unit_rows
from glove_stream.text_vectors.composition import SubwordCache
from tests.support import articles, made_up_words, with_unpacked

FIRST = articles(0)
CODES = [f"sku{random.Random(n).getrandbits(40):x}" for n in range(len(FIRST))]


def slow_subwords(word):
    def is_dense(letter):
        return "\u3040" <= letter <= "\u30ff" or "\u3400" <= letter <= "\u9fff" or letter in "한글"

    found = [each for each in word if is_dense(each)]
    found += [word[n : n + 2] for n in range(len(word) - 1) if all(map(is_dense, word[n : n + 2]))]
    for run in "".join(" " if is_dense(each) else each for each in word).split():
        marked = f"\n{run}\n".ljust(4, "\n")
        found += [marked[n : n + 4] for n in range(len(marked) - 3)]
    return found


def slow_bucket(subword):
    state = 0
    for code in [*map(ord, subword), 0]:
        state = (state ^ state >> 29 ^ code) * 0x9E3779B97F4A7C15 % 2**64
    return state >> 64 - BUCKET_BITS


def slow_guess(snapshot, word):
    arrays, parts = arrays_of(snapshot), slow_subwords(word)
    row_of = dict(zip(arrays["subword_buckets"].tolist(), arrays["subword_vectors"], strict=True))
    return sum(row_of.get(slow_bucket(each), 0) for each in parts) * (2 / len(parts)) ** 0.5


def test_subwords_are_runs_of_four_letters_or_single_ideographs_and_their_pairs():
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdéж1北京カ한글", k=rng.randrange(9))) for _ in range(500)]
    buckets, sizes = buckets_of(words)
    for word, own in zip(words, np.split(buckets, np.cumsum(sizes)[:-1]), strict=True):
        assert sorted(own.tolist()) == sorted(map(slow_bucket, slow_subwords(word)))
    assert slow_subwords("ice") == ["\nice", "ice\n"] and not len(buckets_of([]).buckets)


def test_a_code_that_was_seen_once_finds_its_document_also_with_a_typo():
    texts = [
        f"{code} {' '.join(text.split()[:2])}" for code, text in zip(CODES, FIRST, strict=True)
    ]
    snapshot = pickle.loads(pickle.dumps(glove_stream.train(texts)))
    assert not any(code in snapshot for code in CODES)
    assert not snapshot.encode(CODES, guess=False).any()
    for queries in (CODES, [code[:-1] + "z" for code in CODES]):
        best = (snapshot.encode(queries) @ snapshot.encode(texts).T).argmax(axis=1)
        assert np.mean(best == np.arange(len(texts))) > 0.8
    expected = unit_rows(
        slow_guess(snapshot, CODES[0]) + snapshot.text_vectors[snapshot.rows(["the"])[0]]
    )
    for text in (f"The {CODES[0]}!", ["the", CODES[0]]):
        np.testing.assert_allclose(snapshot.encode([text])[0], expected, atol=1e-5)


def test_dropped_and_overlong_tokens_are_not_guessed():
    snapshot = glove_stream.train(FIRST, dim=8, drop="name1.*")
    assert not snapshot.encode(["name12", "name" * 300, ["name12"]]).any()
    assert snapshot.encode("name2xyz").any()


def test_a_rare_word_is_never_spelled_and_its_subwords_go_with_its_text(site):
    site.configure(counts={"min_count": 5})
    site.write("first.txt", "\n".join(FIRST))
    before = site.once().snapshot()
    site.write("secret.txt", f"zqxjkvwy {FIRST[0]}\nblorptwig {FIRST[1]}")
    assert site.once().snapshot().encode(["zqxjkvwy", "blorptwig"]).any(axis=1).all()
    assert not any(b"zqxj" in with_unpacked(f.read_bytes()) for f in site.snapshot().path.iterdir())
    site.forget(words=["zqxjkvwy"])
    assert site.snapshot().encode(["zqxjkvwy", "blorptwig"]).any(axis=1).tolist() == [False, True]
    site.forget("secret.txt")
    after = site.snapshot()
    assert not after.encode("blorptwig").any() and after.text_space == before.text_space
    buckets = [set(arrays_of(each)["subword_buckets"].tolist()) - {-1} for each in (before, after)]
    assert buckets[0] == buckets[1]


def test_the_cache_gives_the_subwords_of_words_that_come_go_and_change():
    rng, cache, words = random.Random(0), SubwordCache(), []
    for step in range(30):
        words = words + made_up_words(rng, rng.randrange(3))
        if words and step % 4 == 3:
            words[rng.randrange(len(words))] = rng.choice(["", "other"])
        others = made_up_words(rng, rng.randrange(3))
        np.testing.assert_equal(cache.of(words, others), buckets_of(words + others))
