import random
from pathlib import Path

import numpy as np
import pytest

from glove_stream.errors import GloveStreamError
from glove_stream.evaluation import word_sets
from glove_stream.evaluation.ner import entities, entity_f1, evaluate_ner
from glove_stream.evaluation.word_scores import Evaluator


def test_scores_and_coverage_agree_with_gensim():
    gensim = pytest.importorskip("gensim.models")
    datapath = pytest.importorskip("gensim.test.utils").datapath
    analogies, judged = Path(datapath("questions-words.txt")), Path(datapath("wordsim353.tsv"))
    sections, pairs = word_sets.read_analogies(analogies), word_sets.read_similarities(judged)
    questions = [question for each in sections.values() for question in each]
    rng = np.random.default_rng(0)
    words = sorted({word for row in questions + [pair[:2] for pair in pairs] for word in row})
    words = rng.permutation(words + [word.upper() for word in words[::9]]).tolist()[:-40]
    planted = {word: rng.normal(size=20) for word in words}
    offset = rng.normal(size=20)
    for a, b, _, _ in questions:
        if a in planted and b in planted:
            planted[b] = planted[a] + offset + rng.normal(size=20)
    keyed = gensim.KeyedVectors(20)
    keyed.add_vectors(list(planted), list(planted.values()))
    evaluator = Evaluator(keyed.index_to_key, keyed.vectors, -np.arange(len(keyed)))

    ours = evaluator.analogy(sections, top=1100)
    score, theirs = keyed.evaluate_word_analogies(analogies, restrict_vocab=1100)
    assert 10 < ours["score"] < 90 and ours["score"] == pytest.approx(100 * score, abs=1e-3)
    for section in theirs[:-1]:
        asked = len(section["correct"]) + len(section["incorrect"])
        assert ours["sections"][section["section"]]["covered"] == asked
    assert (ours["semantic"]["total"], ours["syntactic"]["total"]) == (8869, 10675)

    ours, (_, spearman, unknown) = evaluator.similarity(pairs), keyed.evaluate_word_pairs(judged)
    assert ours["score"] == pytest.approx(100 * spearman[0], abs=1e-2)
    assert 100 - 100 * ours["covered"] / ours["total"] == pytest.approx(unknown)


def test_no_coverage_gives_no_score():
    evaluator = Evaluator(["a"], np.ones((1, 2), np.float32), np.ones(1, int))
    nothing = {"score": None, "covered": 0, "total": 1}
    assert evaluator.similarity([("x", "y", 1.0)]) == nothing
    assert evaluator.analogy({"capitals": [("w", "x", "y", "z")]})["semantic"] == nothing


@pytest.mark.parametrize(
    "text",
    [
        "cat dog 7.5\nice sun 1\n",
        "\ufeffcat\tdog\t7.5\r\n\r\nice\tsun\t1\r\n",
        'My set\nWord 1,Word 2,Score\n"cat","dog",7.5\n,,\nice, sun, 1,\n',
        "# a note\ncat;dog;7,5\nice;sun;1",
        "word1\tword2\tPOS\tSimLex999\tconc\ncat\tdog\tN\t7.5\t4\nice\tsun\tN\t1\t3\n",
        "cat\tdog\t7.5\t8\t7\nice\tsun\t1\t0\t1\t2\n",
        ",word1,word2,similarity\n4,cat,dog,7.5\n9,ice,sun,1\n",
        "word1 word2 score\ncat-n dog-n 7.5\nice-n sun-j 1\n",
    ],
)
def test_a_similarity_file_may_be_saved_in_any_way(tmp_path, text):
    (tmp_path / "set").write_bytes(text.encode())
    assert word_sets.read_similarities(tmp_path / "set") == [("cat", "dog", 7.5), ("ice", "sun", 1)]


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (word_sets.read_similarities, b"a b 1\na b high", "line 2"),
        (word_sets.read_similarities, b"a\tb\tNA\nc\td\t1", "line 1"),
        (word_sets.read_similarities, b"a\tb\t6,2,5\nc\td\t1", "line 1"),
        (word_sets.read_similarities, b"x,y,score\na,b,high\nc,d,1", "line 2"),
        (word_sets.read_similarities, b"a,b,1,2\nc,d,,2\ne,f,3,2", "line 2"),
        (word_sets.read_similarities, "a b 1".encode("utf-16"), "UTF-8"),
        (word_sets.read_analogies, b": s\na b c d\na b c", "line 3"),
        (word_sets.read_analogies, b"", "no analogy questions"),
        (word_sets.read_conll, b"a O\nb noun", "line 2"),
    ],
)
def test_a_bad_set_is_refused_with_the_cause(tmp_path, read, content, message):
    (tmp_path / "set").write_bytes(content)
    with pytest.raises(GloveStreamError, match=message):
        read(tmp_path / "set")


def test_conll_keeps_tokens_that_look_like_comments(tmp_path):
    (tmp_path / "set").write_bytes(b"-DOCSTART- O\n\n#tag\tO\r\n:)\tO\n\t\nRome NNP I-LOC\n")
    assert word_sets.read_conll(tmp_path / "set") == [
        [("#tag", "O"), (":)", "O")],
        [("Rome", "I-LOC")],
    ]


def test_entities_are_scored_whole():
    tags = ["I-A", "I-A", "B-A", "I-B", "O", "S-A", "B-B", "E-B"]
    assert entities(tags) == {(0, 2, "A"), (2, 3, "A"), (3, 4, "B"), (5, 6, "A"), (6, 8, "B")}
    assert entity_f1([["B-A", "I-A", "B-B"]], [["B-A", "O", "B-B"]]) == 50


def test_vectors_let_the_tagger_label_words_that_it_never_saw():
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefgh", k=9)) for _ in range(400)]
    vectors = np.random.default_rng(0).normal(0, 0.1, (400, 6)) + np.eye(6)[np.arange(400) % 2]
    sentences = [[("see", "O"), (word, f"B-{n % 2}")] for n, word in enumerate(words)]
    evaluator = Evaluator(words, vectors.astype(np.float32), np.ones(400, int))
    result = evaluate_ner(evaluator, sentences[:300], sentences[300:])
    assert result["score"] > 95 and result["score_without_vectors"] < 70
    assert (result["covered"], result["total"]) == (100, 200)


def test_a_hashtag_is_a_word_and_not_a_comment(tmp_path):
    (tmp_path / "set").write_text("# made in 2024\n#cat\tdog\t7\nice\tsun\t1\n")
    assert word_sets.read_similarities(tmp_path / "set") == [("#cat", "dog", 7), ("ice", "sun", 1)]


@pytest.mark.parametrize(("name", "syntactic"), [("plurals.txt", 0), ("gram8-plural.txt", 2)])
def test_pairs_make_questions_with_several_answers_and_are_not_called_semantic(
    tmp_path, name, syntactic
):
    (tmp_path / name).write_text("cat\tcats\ncow\tkine/cows\n")
    vectors = np.array([[1, 0, 0], [1, 0, 1], [0, 1, 0], [0, 1, 1], [0, 1, 0.9]], np.float32)
    evaluator = Evaluator(["cat", "cats", "cow", "cows", "kine"], vectors, np.ones(5, int))
    result = evaluator.analogy(word_sets.read_analogies(tmp_path / name))
    assert (result["score"], result["covered"]) == (100, 2)
    assert (result["semantic"]["total"], result["syntactic"]["total"]) == (0, syntactic)


def test_conll_may_number_its_tokens_and_have_comments(tmp_path):
    (tmp_path / "set").write_text("# text = Acme O\n1\tAcme\tB-ORG\t-\t-\n2\tO\tO\t-\t-\n\n")
    assert word_sets.read_conll(tmp_path / "set") == [[("Acme", "B-ORG"), ("O", "O")]]


def test_a_sets_words_go_through_the_token_rule(site):
    words = ["don\u2019t", "\ufb01sh", "\uff54\uff56", "win\u00adter", "\u0130zmir"]
    (pairs := site.folder / "pairs.txt").write_text("".join(f"{w}\tice\t{len(w)}\n" for w in words))
    site.configure(evaluation={"similarity": ["pairs.txt"]})
    site.write("a.txt", "".join(f"{word} ice\n" for word in words))
    assert site.once().snapshot().manifest["scores"]["pairs.txt"]["covered"] == 5
    assert site.json("eval", "--similarity", pairs)["similarity"][0]["covered"] == 5
