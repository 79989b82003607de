"""Generated text: Zipf's law over many words, with planted topics."""

import string
from functools import cache

import numpy as np

WORDS = 20_000_000
EXPONENT = 1.2
"""About an eighth of the tokens then lie past rank 10,000, as in Wikipedia."""
LINE_TOKENS = 50
FILE_TOKENS = 1_000_000
TOPICS, TOPIC_WORDS, FIRST_TOPIC_RANK = 100, 50, 2000
TOPICAL_SHARE = 0.1

_LETTERS = np.frombuffer(string.ascii_lowercase.encode(), np.uint8)


def spellings(ranks):
    """A row of bytes for each: up to 7 letters, zeros, and a space. Commoner words are shorter."""
    rows, rest = np.zeros((len(ranks), 8), np.uint8), np.asarray(ranks) + 26 * 26
    for place in range(7):
        rows[:, place] = _LETTERS[rest % 26] * (rest > 0)
        rest = rest // 26
    rows[:, 7] = ord(" ")
    return rows


def as_lines(rows):
    rows[LINE_TOKENS - 1 :: LINE_TOKENS, 7] = ord("\n")
    return rows.tobytes().translate(None, b"\0")


def topic_words(topic):
    ranks = FIRST_TOPIC_RANK + topic + TOPICS * np.arange(TOPIC_WORDS)
    return as_lines(spellings(ranks)).decode().split()


@cache
def _spelling_table():
    return spellings(np.arange(WORDS + 2)).view(np.uint64).ravel()


def zipf_file(number):
    """Each line has one topic, which gives a tenth of its tokens."""
    random, power = np.random.default_rng(number), 1 - EXPONENT
    ranks = ((1 - random.random(FILE_TOKENS) * (1 - WORDS**power)) ** (1 / power)).astype(int)
    topics = random.integers(TOPICS, size=FILE_TOKENS // LINE_TOKENS)
    places = np.flatnonzero(random.random(FILE_TOKENS) < TOPICAL_SHARE)
    members = random.integers(TOPIC_WORDS, size=len(places))
    ranks[places] = FIRST_TOPIC_RANK + topics[places // LINE_TOKENS] + TOPICS * members
    return as_lines(_spelling_table()[ranks].view(np.uint8).reshape(-1, 8))


def one_off_files(words):
    """Words that occur once each, and in no other text here."""
    for first in range(0, words, FILE_TOKENS):
        yield as_lines(spellings(26**6 + np.arange(first, first + FILE_TOKENS)))
