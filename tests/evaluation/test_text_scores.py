import json
from math import log2

import numpy as np
import pytest

from glove_stream.errors import GloveStreamError
from glove_stream.evaluation.text_scores import score_search
from glove_stream.evaluation.text_sets import (
    Labelled,
    SearchSet,
    read_labelled,
    read_labelled_pair,
    read_search_set,
)
from tests.support import TOPICS, topical_text


def write_search_set(folder, start="", end="\n"):
    """Each topic's first word has to find a document of the others."""
    (folder / "qrels").mkdir(parents=True)
    topics = list(enumerate(TOPICS.values()))
    files = {
        "corpus.jsonl": [{"_id": n, "title": t[1], "text": " ".join(t[2:])} for n, t in topics],
        "queries.jsonl": [{"_id": f"q{n}", "text": t[0]} for n, t in topics],
    }
    lines = {name: list(map(json.dumps, records)) for name, records in files.items()}
    lines["qrels/test.tsv"] = ["query-id\tcorpus-id\tscore", *(f"q{n}\t{n}\t1" for n, _ in topics)]
    for name, own in lines.items():
        (folder / name).write_bytes((start + end.join([*own, ""])).encode())
    return folder


def test_ndcg_and_recall_follow_their_definitions():
    angles = {"near": 0.1, "middle": 0.5, "far": 1.0, "query": 0.0}

    def encode(texts):
        return np.array([[np.cos(angles[t]), np.sin(angles[t])] if t else [0, 0] for t in texts])

    gains = [{"b": 1, "c": 2, "missing": 1}, {"a": 1}]
    found = score_search(
        encode, SearchSet([*"abc"], ["near", "middle", "far"], ["query", ""], gains, [None, None])
    )
    ndcg = (1 / log2(3) + 2 / log2(4)) / (2 + 1 / log2(3) + 1 / log2(4))
    expected = {"score": 50 * ndcg, "recall": 50 * 2 / 3, "covered": 1, "total": 2}
    assert found == pytest.approx(expected, abs=1e-3)


def test_eval_scores_search_and_classification(trained):
    folder, table = write_search_set(trained.folder / "search"), trained.folder / "labels.csv"
    rows = (f"{a} {b},{name}\n" for name, words in TOPICS.items() for a in words for b in words)
    table.write_text("text,label\n" + "".join(rows))
    found = trained.json("eval", "--search", folder, "--classify", table, table)
    assert found["search"][0]["score"] == found["classify"]["score"] == 100
    assert found["classify"]["score_with_5_labels"] == 100
    assert "recall@100" in trained.run("eval", "--search", folder).stdout


def test_a_search_set_holds_back_a_worse_version(site):
    write_search_set(site.folder / "search")
    site.configure(evaluation={"search": ["search"], "max_score_drop": 10})
    site.write("a.txt", topical_text(0))
    assert site.once().snapshot().manifest["scores"]["search"]["score"] == 100
    topics = list(TOPICS.values())
    shifted = {n: topics[n][:1] + topics[n - 1][1:] for n in range(4)}
    site.write("b.txt", topical_text(1, 6000, shifted))
    assert site.once().snapshot().version == 1 and "search fell" in site.status().held


def test_sets_are_read_however_they_were_saved(tmp_path):
    clean = read_search_set(write_search_set(tmp_path / "clean"))
    assert read_search_set(write_search_set(tmp_path / "saved", "\ufeff", "\r\n\r\n")) == clean
    for text in (
        'text,label\n"a, b",x\nc,y\n',
        "\ufeffMy labels\r\n\r\nCategory;id;Text\r\nx;1;a, b\r\n;;\r\ny;2;c",
        "\ttext\tintent\n0\ta, b\tx\n1\tc\ty\n",
    ):
        (tmp_path / "table").write_bytes(text.encode())
        assert read_labelled(tmp_path / "table") == Labelled(["a, b", "c"], ["x", "y"])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("corpus.jsonl", '{"text": "a"}', "corpus.jsonl, line 1.*_id"),
        ("qrels/test.tsv", "q0\t0\t1\nq1 1", "line 2: expected a query"),
        ("qrels/test.tsv", "q9\t0\t1", "no query 'q9'"),
        ("qrels/test.tsv", "", "no relevant document"),
        ("table", "a,b\nc,d", 'the columns "text" and "label"'),
        ("table", "text,label\na, b,x", "line 2: the row has 3 cells"),
        ("table", "text,label\na,", "line 2: expected a text and a label"),
    ],
)
def test_a_bad_set_is_refused_with_its_line(tmp_path, name, text, message):
    (write_search_set(tmp_path) / name).write_text(text)
    with pytest.raises(GloveStreamError, match=message):
        read_labelled(tmp_path / name) if name == "table" else read_search_set(tmp_path)


@pytest.mark.parametrize(
    "qrels",
    [
        "q0 0 1 2\nq1 0 0 1\n",
        "q0\tQ0\t1\t2\r\nq1\tQ0\t0\t1\r\n",
        "Judgements\nScore\tQuery-ID\tCorpus-ID\n2\tq0\t1\n\n1\tq1\t0\n",
        "question,answer,grade\nq0,1,2\nq1,0,1.0\n",
    ],
)
def test_judgements_are_read_by_their_names_or_as_trec_has_them(tmp_path, qrels):
    (write_search_set(tmp_path) / "qrels" / "test.tsv").write_text(qrels)
    assert read_search_set(tmp_path).judgements == [{"1": 2}, {"0": 1}]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("qrels/test.tsv", "query-id\tcorpus-id\tscore\nq0\t0\t1x\nq1\t1\t1", "line 2: expected"),
        ("qrels/test.tsv", "q0\t0\t1x\nq1\t1\t1", "line 1: expected"),
        ("qrels/test.tsv", "q0\t0\t1\nq0\t0\t2", "line 2: that pair is judged twice"),
        ("corpus.jsonl", '{"_id": 1, "text": "a"}\n{"_id": "1", "text": "b"}', "line 2.*twice"),
    ],
)
def test_no_row_is_dropped_in_silence(tmp_path, name, text, message):
    (write_search_set(tmp_path) / name).write_text(text)
    with pytest.raises(GloveStreamError, match=message):
        read_search_set(tmp_path)


def test_a_query_is_no_result_for_itself_and_unknown_documents_are_named(trained, tmp_path, caplog):
    encode, corpus = trained.snapshot().encode, write_search_set(tmp_path) / "corpus.jsonl"
    corpus.write_text(corpus.read_text() + (tmp_path / "queries.jsonl").read_text())
    assert score_search(encode, read_search_set(tmp_path))["score"] == 100 and not caplog.text
    corpus.write_text('{"_id": "q0", "text": "cat cat"}\n{"_id": 0, "text": "dog"}')
    task = read_search_set(tmp_path)  # the id agrees by chance, so that document stays
    assert task.own_ids == [None] * 4 and "3 judged documents are not in" in caplog.text


def test_labelled_tables_are_read_as_input_is_and_checked_against_each_other(tmp_path, caplog):
    texts = ['"ice is cold', "word " * 40_000 + "end", '12" wide']
    (tmp_path / "a.tsv").write_text("text\tlabel\n" + "".join(f"{text}\tice\n" for text in texts))
    (tmp_path / "b.jsonl").write_text(
        '{"text": "a", "label": "Ice"}\n{"text": "b", "label": "wood"}'
    )
    train, test = read_labelled_pair(tmp_path / "a.tsv", tmp_path / "b.jsonl")
    assert (train.texts, test.labels) == (texts, ["ice", "wood"]) and "'wood'" in caplog.text
