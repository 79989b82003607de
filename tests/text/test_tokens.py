import random
import unicodedata

import pytest

from glove_stream.text.piece import BREAK
from glove_stream.text.scan import scan
from glove_stream.text.tokenizer import Tokenizer, looks_unsegmented

WORDS = Tokenizer("words", lowercase=True)


@pytest.mark.parametrize("mode", ["words", "whitespace", "icu"])
@pytest.mark.parametrize("seed", range(5))
def test_the_kernel_finds_the_tokens_that_the_pattern_finds(mode, seed):
    rng, tokenizer = random.Random(seed), Tokenizer(mode, lowercase=seed % 2)
    alphabet = "abAΣİß_1 \n\t.,'é\u0301\u00a0\u200d\ufeff\x00\x1b\x85\ud800北京हिं😀"
    text = "".join(rng.choices(alphabet, k=5000))
    words, places = scan(tokenizer.prepare(text), tokenizer.pattern)
    lines = [[]]
    for place in places:
        lines.append([]) if place == BREAK else lines[-1].append(words[place])
    assert lines == [tokenizer.tokenize(line) for line in text.split("\n")]
    assert len(set(words)) == len(words)


@pytest.mark.parametrize("mode", ["words", "icu"])
@pytest.mark.parametrize(
    "text", ["हिन्दी भाषा", "اللُّغَة العَرَبِيَّة", "crème brûlée", "tiếng việt", "می‌خواهم بروم", "aq̣̃b x"]
)
def test_words_with_marks_stay_whole(mode, text):
    decomposed = unicodedata.normalize("NFD", text)
    expected = unicodedata.normalize("NFC", text).split(" ")
    assert Tokenizer(mode, lowercase=True).tokenize(decomposed) == expected


def test_whitespace_mode_keeps_punctuation_but_no_control_character():
    tokens = Tokenizer("whitespace", lowercase=False).tokenize("U.S.\tid:7 a\x1bb <unk>")
    assert tokens == ["U.S.", "id:7", "a", "b", "<unk>"]


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("我喜欢在北京听音乐。", "北京"),
        ("私は東京でコーヒーを飲みます。", "コーヒー"),
        ("ผมชอบฟังดนตรีที่บ้านของผมทุกวัน", "ดนตรี"),
    ],
)
def test_icu_splits_text_that_the_default_mode_warns_about(text, word):
    tokens = Tokenizer("icu", lowercase=True).tokenize(text)
    assert word in tokens and word not in WORDS.tokenize(text)
    assert looks_unsegmented(text) and not looks_unsegmented(" ".join(tokens))


def test_status_names_the_setting_for_unsegmented_text(site, caplog):
    site.write("zh.txt", "我喜欢在北京听音乐。\n" * 20)
    site.write("en.txt", "Beijing (北京) is a large city in the north of China.\n")
    (warning,) = site.once().status().warnings
    assert warning.path == "zh.txt" and 'tokens.mode = "icu"' in warning.reason
    assert "tokens.mode" in caplog.text


def test_text_that_never_repeats_itself_is_scanned_whole():
    tokens = [f"w{number}" for number in range(70_000)]
    words, places = scan(" ".join(tokens), WORDS.pattern)
    assert words == tokens and places.tolist() == list(range(70_000))


@pytest.mark.parametrize("mode", ["words", "whitespace", "icu"])
@pytest.mark.parametrize("marks", ["\u0301\u0316", "\u0f73\u0316", "\u0e48\u0e38"])
def test_a_run_of_marks_is_cut_short_before_it_is_ordered(mode, marks):
    tokenizer, text = Tokenizer(mode, lowercase=True), f"hello a{marks * 20_000} bye"
    assert len(tokenizer.normalize(text)) < 3000 and tokenizer.tokenize(text) == ["hello", "bye"]
    within_limit = "a" + "\u0301\u0316" * 450
    assert tokenizer.tokenize(within_limit) == [unicodedata.normalize("NFC", within_limit)]
