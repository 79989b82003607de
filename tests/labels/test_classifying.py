"""Learning labels from a stream, and forgetting them."""

import itertools
import json
import math
import pickle
import random
import shutil
from collections import Counter

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import glove_stream
from glove_stream.labels import fitting, labelled, learning
from glove_stream.pipeline.steps import FINAL, Step
from glove_stream.sklearn import TextClassifier
from glove_stream.snapshots.encoding.labels import features_of, no_word_vectors
from glove_stream.text.tokens.numbered import DocumentTokens
from glove_stream.training import checkpoint
from tests.support import TOPICS, as_csv, as_jsonl, bytes_under


def tickets(seed, count, topics=TOPICS):
    rng, names = random.Random(seed), sorted(topics)
    return [
        {
            "id": f"{seed}-{n}",
            "text": " ".join(rng.choices([*topics[team], "the", "of"], k=6)),
            "team": team,
        }
        for n, team in enumerate(rng.choices(names, k=count))
    ]


@pytest.fixture
def site(site):
    site.configure(input={"unique_by": ["id"]}, training={"label": "team", "epochs": 2})
    site.write("first.csv", as_csv(tickets(0, 300)))
    return site


@pytest.fixture
def updates(monkeypatch):
    """So little replay that a small store is updated, and not learned anew."""
    monkeypatch.setattr(learning, "_LEAST_REPLAY", 100)


def label_of(site, text):
    return site.snapshot().classify(text)[0]


def test_features_agree_with_a_slow_count():
    documents = [["ice", "ice", "a", "steamer"], [], ["a"]]
    found = features_of(DocumentTokens.of(documents), no_word_vectors)
    for number, words in enumerate(documents):
        squares = Counter()
        for word in words:
            subwords = {f"<{word}>"[n : n + 4] for n in range(max(1, len(word) - 1))}
            squares.update(dict.fromkeys(subwords, len(subwords) ** -0.5) | {(word,): 0.25})
        for pair in itertools.pairwise(words):
            squares[pair] += 0.64
        expected = sorted(math.sqrt(each / squares.total()) for each in squares.values())
        own = slice(*found.edges[number : number + 2])
        assert sorted(found.values[own]) == pytest.approx(expected)
        assert np.count_nonzero(found.features[own] & 1) == max(0, len(words) - 1)


def test_it_labels_texts_with_typos_and_says_when_it_knows_nothing(site):
    snapshot = site.once().snapshot()
    first, typo, unknown, gap = snapshot.classify(["cat dog", "silverr nikel", "zqxj", None])
    assert (first[0], typo[0], unknown, gap) == ("animals", "metals", (None, 0.0), (None, 0.0))
    assert 0.9 < first[1] <= 1 and snapshot.classify("cat zinc")[1] < first[1]
    assert pickle.loads(pickle.dumps(snapshot)).classify("cat dog") == pytest.approx(first)


def test_labels_move_no_vector_and_publish_no_document(site, other_site):
    other_site.configure(training={"epochs": 2})
    for each in (site, other_site):
        each.write(
            "first.csv",
            as_csv([*tickets(0, 300), {"id": "Id-X", "text": "Own Text", "team": "metals"}]),
        )
    ours, plain = site.once().snapshot(), other_site.once().snapshot()
    assert (ours.vectors == plain.vectors).all() and (ours.text_vectors == plain.text_vectors).all()
    kept = bytes_under(site.state) + bytes_under(site.snapshots)
    assert b"Own Text" not in kept and b"Id-X" not in kept
    with pytest.raises(glove_stream.SnapshotError, match=r"training\.label"):
        plain.classify("cat")


def test_a_word_of_unlabelled_text_gets_the_label_of_its_neighbours(site):
    pets = {"animals": [*TOPICS["animals"], "okapi"]}
    site.write("more.txt", "\n".join(each["text"] for each in tickets(1, 300, TOPICS | pets)))
    site.configure(training={"epochs": 10})
    assert label_of(site.once(), "okapi") == "animals" and not site.status().warnings


@pytest.mark.usefixtures("updates")
def test_a_new_label_appears_by_an_update_and_is_judged_before_it_is_learned(site):
    before = site.once().json("eval")["labels"]
    assert (before["judged"], before["accuracy"], before["confused"]) == (30, 100, [])
    site.write("new.csv", as_csv(tickets(1, 20, {"trees": ["oak", "elm", "ash", "fir"]})))
    assert (label_of(site.once(), "oak elm"), label_of(site, "cat dog")) == ("trees", "animals")
    after = site.json("status")["labels"]
    assert (after["judged"], after["accuracy"], after["confused"][0]["label"]) == (50, 60, "trees")
    assert "trees was taken for" in site.run("status").stdout and "60.0%" in site.run("eval").stdout
    assert checkpoint.load(site.state / "checkpoint").progress.labels.learned_documents == 300


@pytest.mark.usefixtures("updates")
@pytest.mark.parametrize(
    ("on_edit", "label", "ignored"), [("replace", "rivers", 0), ("add", "metals", 1)]
)
def test_a_correction_is_taken_or_else_counted(site, on_edit, label, ignored):
    site.configure(input={"on_edit": on_edit})
    for name, team in (("a.csv", "metals"), ("b.csv", "rivers")):
        site.write(name, as_csv([{"id": "x", "text": "orinoco amazonas", "team": team}]))
        site.once()
    site.append("b.csv", "y,more text,\n")
    assert (label_of(site.once(), "orinoco amazonas"), site.status().ignored_corrections) == (
        label,
        ignored,
    )


def test_a_record_with_several_labels_is_reported_and_still_counted(site):
    site.write("a.jsonl", as_jsonl([{"id": 1, "text": "two teams", "team": ["a", "b"]}]))
    assert "several values" in site.once().status().warnings[0].reason
    assert site.status().labels["names"] == sorted(TOPICS) and "teams" in site.snapshot()


def test_all_fields_do_not_include_the_label(site):
    site.configure(input={"fields": ["*"]}, training={"label": "Team"})
    assert "metals" not in site.once().snapshot() and "zinc" in site.snapshot()


def test_a_forgotten_label_is_gone_with_its_name_also_after_a_restore(site):
    site.configure(input={"tags": ["team"]})
    site.once().run("backup", site.folder / "backup")
    site.forget(where=["team=metals"])
    for _ in range(2):
        assert b"metals" not in bytes_under(site.snapshot().path)
        assert label_of(site, "cat") == "animals" and label_of(site, "zinc") is None
        site.run("restore", site.folder / "backup")
    site.forget(words=["rivers"])
    assert site.status().labels["names"] == ["_", "animals", "colours"]


def test_labels_survive_a_kill_and_a_lost_checkpoint_once_their_file_is_gone(site):
    site.once().write("new.csv", as_csv(tickets(1, 20, {"trees": ["oak", "elm"]})))
    with site.pipeline() as pipeline:
        pipeline.intake.enqueue(pipeline.intake.scan())
        while pipeline.step(FINAL) is not Step.LEARN_LABELS:
            pass
    shutil.rmtree(site.input)
    assert label_of(site.once(), "oak") == "trees"
    (site.state / "checkpoint").unlink()
    assert label_of(site.once(), "oak") == "trees" and not site.faults()


def test_a_label_that_is_set_later_is_filled_in_from_the_files_that_are_there(site):
    site.configure(training={"label": ""})
    gone = site.write("gone.csv", as_csv(tickets(1, 7)))
    site.once().configure(training={"label": "teem"})
    gone.unlink()
    assert 'has a value for "teem"' in site.once().run("classify", "-", expect=1).stderr
    site.configure(training={"label": "team"})
    status = site.once().status()
    assert (status.labels["documents"], status.unfilled_documents) == (300, 7)
    site.configure(training={"label": ""})
    assert site.once().status().labels is None


def test_the_labels_and_the_weights_are_bounded(site, monkeypatch):
    monkeypatch.setattr(labelled, "MOST_LABELS", 3)
    monkeypatch.setattr(fitting, "MOST_WEIGHTS", 300)
    assert (site.once().status().labels["left_out"], len(site.status().labels["names"])) == (1, 3)
    assert len(np.load(site.snapshot().path / "label_features.npy")) == 100


def test_the_command_gives_a_row_for_each_record_with_its_id_and_line(site):
    (file := site.folder / "new.csv").write_text('ID;Body\nA\x1b;cat dog\nB;"bad"x;y\nC;zqxj\n')
    rows = site.once().json("classify", file, "--field", "body", "--top", 2)
    assert [(r["line"], r["id"], r["label"]) for r in rows] == [
        (2, "A\x1b", "animals"),
        (3, None, None),
        (4, "C", None),
    ]
    assert rows[0]["confidence"] > rows[0]["top"][1]["confidence"]
    shown = site.run("classify", file, "--field", "body", "--snapshot", site.folder).stdout
    assert shown.startswith("2\tA\\x1b\tanimals\t")
    assert json.loads(site.run("classify", "--json", input="nile\n").stdout)[0]["label"] == "rivers"


def test_two_labelled_texts_are_enough():
    snapshot = glove_stream.train(
        ["paper jam", "late invoice"], fields={"t": ["it", "money"]}, label="t"
    )
    assert [label for label, _ in snapshot.classify(["jam", "invoices"])] == ["it", "money"]


def test_vectors_from_little_text_do_not_overrule_a_telling_word():
    texts = ["Printer: a sheet is stuck and it jams", "Invoice: it never came"] * 20
    snapshot = glove_stream.train(texts, fields={"t": ["it", "money"] * 20}, label="t")
    assert snapshot.classify("jams")[0] == "it"


def test_the_estimator_follows_the_conventions_of_scikit_learn():
    texts, teams = zip(*((each["text"], each["team"]) for each in tickets(0, 90)), strict=True)
    numbers = np.unique(teams, return_inverse=True)[1] * 5
    model = TextClassifier(dim=4, epochs=1, threads=1)
    assert min(cross_val_score(model, list(texts), numbers, cv=2, scoring="roc_auc_ovr")) > 0.95
    assert model.fit(texts, numbers).classes_.tolist() == [0, 5, 10, 15]
    model.partial_fit(["oak elm"] * 9 + ["no label"], [7] * 9 + [None], classes=[20])
    assert model.predict(["oak", "cat"]).tolist() == [7, 0]
    chances = pickle.loads(pickle.dumps(model)).predict_proba(["oak", ""])
    assert chances.shape == (2, 6) and chances.sum(axis=1) == pytest.approx(1)
    for wrong in (numbers[1:], numbers + 0.5, [None] * 90):
        with pytest.raises(ValueError):
            clone(model).fit(texts, wrong)
    with pytest.raises(ValueError, match="not fitted"):
        clone(model).predict(["cat"])
