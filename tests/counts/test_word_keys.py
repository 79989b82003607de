import pickle
import random

import numpy as np

from glove_stream.text.tokens.numbered import WordList
from glove_stream.vocabulary.keys import KeyedWords, Numbering, hash_texts, stand_in, word_keys


def word_key(word):
    state = 0
    for number in (len(word), *map(ord, word), 0):
        state = ((state ^ number) * 6364136223846793005 + 1442695040888963407) % 2**64
        state ^= state >> 32
    return state % 2**62


def test_keys_are_as_defined_and_a_stand_in_has_its_words_key():
    words = ["", "a", "ab", "ba", "北京", "\U0001f600" * 900]
    assert word_keys(words).tolist() == list(map(word_key, words))
    assert word_keys([stand_in(word_key("ab"))]).tolist() == [word_key("ab")]


def test_like_words_collide_no_more_than_by_chance():
    keys = hash_texts([f"id{number}" for number in range(300_000)])
    for half in (keys >> 32, keys & (1 << 30) - 1):
        assert 15 < len(keys) - len(np.unique(half)) < 80  # 42 are expected in 30 bits


def test_numbering_behaves_like_a_dict():
    rng, numbering, twin = random.Random(0), Numbering(), {}
    stems = ["w", "é", "北京", "\U0001f600", "\ud800", "long" * 70]
    for size in (0, 1, 50, 3, 5000, 0, 900):
        words = [f"{rng.choice(stems)}{rng.randrange(700)}" for _ in range(size)]
        expected = [twin.setdefault(word, len(twin)) for word in words]
        assert numbering.numbers_of(WordList.of(words)).tolist() == expected
        known, asked = list(twin), rng.sample(range(len(twin)), len(twin))
        assert numbering.spelled(np.array(asked, int)).spell(np.arange(len(asked))) == [
            known[number] for number in asked
        ]


def test_keyed_words_travel_with_their_keys_and_spellings():
    words = ["a", "北京", "\U0001f600", "x" * 300]
    arrived = pickle.loads(pickle.dumps(KeyedWords(WordList.of(words))))
    assert (list(arrived), arrived.keys.tolist()) == (words, word_keys(words).tolist())
