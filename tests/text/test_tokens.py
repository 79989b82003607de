import random
import subprocess
import sys
import unicodedata

import pytest

import glove_stream
from glove_stream.errors import GloveStreamError
from glove_stream.text.tokens.numbered import BREAK
from glove_stream.text.tokens.scan import scan, scan_raw
from glove_stream.text.tokens.segmenting import looks_unsegmented
from glove_stream.text.tokens.tokenizer import Tokenizer
from tests.support import slow_counts

WORDS = Tokenizer("words", lowercase=True)


@pytest.mark.parametrize("mode", ["words", "whitespace", "icu"])
@pytest.mark.parametrize("rule", [1, 2, 4])
@pytest.mark.parametrize("seed", range(5))
def test_the_kernel_finds_the_tokens_that_the_pattern_finds(mode, rule, seed):
    rng, tokenizer = random.Random(seed), Tokenizer(mode, seed % 2, rule)
    alphabet = "c#++ld'’ผม\u06ccab1_.,'·’ﬁ\U000e0041abAΣİß_1 \n\t.,'é\u0301\u00a0\u200d\ufeff"
    alphabet += "\x00\x1b\x85\ud800北京हिं😀"
    others = "".join(map(chr, range(0x3100)))
    text = "".join(rng.choices(alphabet, k=5000))
    for _ in range(4000):  # short lines, so that many have only what the table can fold
        text += "".join(rng.choices([*rng.choices(others, k=2), *'aA"'], k=4)) + "\n"
    words, places = scan_raw(text, tokenizer)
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
def test_icu_splits_text_that_older_rules_warn_about(text, word):
    tokens = Tokenizer("icu", lowercase=True).tokenize(text)
    assert word in tokens and word not in WORDS.tokenize(text)
    assert looks_unsegmented(text) and not looks_unsegmented(" ".join(tokens))


def test_status_names_the_setting_for_unsegmented_text(site, caplog):
    site.configure(tokens={"rule": 3})
    site.write("zh.txt", "我喜欢在北京听音乐。\n" * 20)
    site.write("en.txt", "Beijing (北京) is a large city in the north of China.\n")
    (warning,) = site.once().status().warnings
    assert warning.path == "zh.txt" and "new state folder" in warning.reason
    assert "tokens.mode" in caplog.text


def test_text_that_never_repeats_itself_is_scanned_whole():
    tokens = [f"w{number}" for number in range(70_000)]
    words, places = scan(" ".join(tokens), WORDS.shape)
    assert list(words) == tokens and places.tolist() == list(range(70_000))


@pytest.mark.parametrize("mode", ["words", "whitespace", "icu"])
@pytest.mark.parametrize("marks", ["\u0301\u0316", "\u0f73\u0316", "\u0e48\u0e38"])
def test_a_run_of_marks_is_cut_short_before_it_is_ordered(mode, marks):
    tokenizer, text = Tokenizer(mode, lowercase=True), f"hello a{marks * 20_000} bye"
    assert len(tokenizer.normalize(text)) < 3000 and tokenizer.tokenize(text) == ["hello", "bye"]
    within_limit = "a" + "\u0301\u0316" * 450
    assert tokenizer.tokenize(within_limit) == [unicodedata.normalize("NFC", within_limit)]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Bundes\u00adregie\u00adrung main\u2060tain", "bundesregierung maintain"),
        ("\u2600\ufe0fmorning \U0001f468\u200d\U0001f469 1\ufe0f\u20e3 \u3164", "morning 1"),
        ("\x1b[32mINFO\x1b[0m \x1b]8;;http://a\x1b\\link\x1b]8;;\x07", "info link"),
        ("\ufb01rst ＧＰＵ ｶﾒﾗ Windows™ zero\u200bwidth", "first gpu カメラ windows zero width"),
        ("İstanbul I\u0307yi straße λόγος", "istanbul iyi straße λόγος"),
        ("_river_ __steam__ *ice* snake_case ___", "river steam ice snake_case"),
        (
            "don't isn’t м\u02bcясо 'quoted' dogs' col·legi",
            "don't isn't м'ясо quoted dogs col·legi",
        ),
        ('צה"ל צה״ל', "צה״ל צה״ל"),
        (
            "3.14 1,000 U.S. end. well-known a,b a:b 北京.上海",
            "3.14 1,000 u.s end well known a b a b 北京 上海",
        ),
    ],
)
def test_rule_2_makes_one_word_of_what_a_reader_takes_for_one(text, tokens):
    assert Tokenizer("words", lowercase=True, rule=2).tokenize(text) == tokens.split()


def test_rule_2_splits_at_every_space_and_lowers_only_if_asked():
    tokenizer = Tokenizer("whitespace", lowercase=False, rule=2)
    assert tokenizer.tokenize("İd:7\u00a0a\u2009b\u3000c\u1680d \u200d") == ["İd:7", *"abcd"]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        # A change in these splits would split a store's new text otherwise than its old text.
        ("我喜欢在北京听音乐。iPhone手机", "我 喜欢 在 北京 听 音乐 iphone 手机"),
        ("私は東京でコーヒーを飲みます。", "私 は 東京 で コーヒー を 飲 み ます"),
        ("ผมชอบฟังดนตรีที่บ้าน", "ผม ชอบ ฟัง ดนตรี ที่ บ้าน"),
        ("L'eau d’été, jusqu'à l'hôtel aujourd'hui", "l eau d été jusqu à l hôtel aujourd'hui"),
        ("dell'arte un'idea", "dell arte un idea"),
        ("don't I'm he'll o'clock it's ma'am Ali'ye", "don't i'm he'll o'clock it's ma'am ali'ye"),
        ("C, C# and C++11; F#. abc# x++ c+d", "c c# and c++ 11 f# abc x c d"),
        ("\u06cc\u06a9 \u064a\u0643 \u06f1\u0661", "\u064a\u0643 \u064a\u0643 \u0661\u0661"),
    ],
)
def test_rule_4_splits_any_language_with_no_setting(text, tokens):
    tokenizer = Tokenizer("words", lowercase=True, rule=4)
    words, places = scan_raw(text, tokenizer)
    assert tokenizer.tokenize(text) == [words[place] for place in places] == tokens.split()


def test_icu_is_loaded_only_for_text_that_needs_it():
    program = (
        "import sys; from glove_stream.text.tokens.tokenizer import Tokenizer\n"
        "for text in ('café 한글', '北京'):\n"
        "    Tokenizer('words', True, 4).tokenize(text); print('icu4py' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"False", b"True"]


def test_python_warns_as_the_commands_do():
    with pytest.warns(UserWarning, match="looks like Chinese"):
        glove_stream.train(["我喜欢在北京听音乐。我喜欢在上海听音乐"] * 9, dim=4, rule=3)


@pytest.mark.parametrize(("rule", "first"), [(1, "don"), (2, "don't")])
def test_a_store_keeps_its_rule_and_ready_tokens_follow_neither(site, rule, first):
    site.configure(tokens={"rule": rule})
    site.write("a.jsonl", '{"text": ["\ufb01n", "É"]}\n')
    del site.once().sections["tokens"]
    site.configure()
    site.write("b.txt", "don't go")
    snapshot = site.once().snapshot()
    assert list(snapshot)[:3] == ["\ufb01n", "é", first] and snapshot.tokenize("Don't")[0] == first
    assert site.json("cooccur", "\ufb01n", "É") == {"count": 1}
    site.configure(tokens={"rule": 3 - rule})
    with pytest.raises(GloveStreamError, match=r"tokens.rule"):
        site.once()


def test_dropped_tokens_keep_their_place_but_form_no_pairs(site):
    site.configure(tokens={"drop": r"\d+|id_\w+"})
    site.write("a.txt", "order 66 id_x7 sent b2b")
    site.write("b.jsonl", '{"text": ["a", 7, "b"]}')
    dropped = ("66", "id_x7", "7")
    assert site.once().counts() == slow_counts(
        ["order 66 id_x7 sent b2b", "a 7 b"], blocked=dropped
    )
    assert (site.status().words_seen, site.status().skipped_records) == (5, 0)
    assert site.snapshot().tokenize("order 66") == ["order"]


@pytest.mark.parametrize(
    ("adorned", "plain"),
    [("كتـــاب", "كتاب"), ("كِتَاب", "كتاب"), ("שָׁלוֹם", "שלום"), ("молоко\u0301", "молоко")],
)
def test_rule_3_leaves_out_what_only_adorns_a_word(site, adorned, plain):
    site.write("a.txt", f"{adorned} x\n")
    assert list(site.once().snapshot()) in ([plain, "x"], ["x", plain])
    assert site.snapshot().tokenize(adorned) == [plain]
    assert Tokenizer("words", True, 2).tokenize(adorned) != [plain]
