"""The teacher is a real sentence-transformers model: a small one of our own, exported."""

import shutil
from importlib.util import find_spec

import numpy as np
import pytest

import glove_stream
from glove_stream.errors import RefusedError
from glove_stream.pipeline.commands.messages import Expire, Retrain
from glove_stream.snapshots.exports.model2vec import export_model2vec
from glove_stream.snapshots.similarity import row_cosines
from glove_stream.text_vectors.teaching import teacher_queries
from glove_stream.text_vectors.teaching.teacher import Teacher, load_teacher
from tests.harness.odd_texts import TEXTS
from tests.support import TOPICS, topical_text

# Not imported here, where every test process would pay for it.
pytestmark = pytest.mark.skipif(not find_spec("sentence_transformers"), reason="needs the extra")

WORDS = [word for topic in TOPICS.values() for word in topic]
LINES = [f"{word} the {other}" for word in WORDS for other in ("one", "two", "three")]
"""Nothing here says which words belong together."""


@pytest.fixture(scope="module")
def teachers(tmp_path_factory):
    folders = [tmp_path_factory.mktemp("teacher") for _ in range(2)]
    text = topical_text(0, topics=TOPICS | {"probe": ["a", "sentence", "about", "rivers"]})
    for seed, folder in enumerate(folders):
        export_model2vec(glove_stream.train(text.split("\n"), dim=16, seed=seed), folder, None)
    return folders


@pytest.fixture
def asked(monkeypatch):
    texts, encode = [], Teacher.encode
    monkeypatch.setattr(
        Teacher, "encode", lambda t, some, w: texts.extend(some) or encode(t, some, w)
    )
    return texts


@pytest.fixture
def taught(site, teachers, asked):
    site.configure(training={"teacher": str(teachers[0])})
    site.write("2020-01-01.txt", "\n".join(LINES))
    return site.once()


def answered(site):
    """The documents, and the number of words."""
    with site.view() as view:
        answers = view.answers.of_documents(view.answers.places())
        documents = [" ".join(view.spellings(each.ids)) for each in answers]
        return sorted(documents), len(view.answers.word_ids())


def test_the_table_learns_what_only_the_teacher_knows(taught):
    vectors = taught.snapshot().encode(WORDS)
    nearest = np.argsort(-vectors @ vectors.T, axis=1)[:, 1]
    assert np.mean(nearest // 8 == np.arange(len(WORDS)) // 8) > 0.9


def test_nothing_is_asked_twice_and_new_text_is_asked_about(taught, teachers, asked):
    first = taught.snapshot()
    assert sorted(asked) == sorted([*LINES, *first])
    asked.clear()
    moved = shutil.copytree(teachers[0], taught.folder / "moved")
    taught.configure(training={"teacher": moved.name})
    taught.once().submit(Retrain(taught.settings.training))
    assert not asked and taught.snapshot().text_space == first.text_space
    assert row_cosines(first.encode(LINES), taught.snapshot().encode(LINES)).mean() > 0.95
    taught.write("new.txt", "Cat, and dog!")
    assert taught.once().snapshot().encode(["and"]).any() and asked == ["cat and dog", "and"]
    taught.configure(training={"teacher": str(teachers[1])})
    other = taught.once().snapshot()
    assert other.text_space != first.text_space and other.space == first.space


def test_a_stop_loses_no_answer_and_threads_change_no_byte(
    site, other_site, teachers, asked, monkeypatch
):
    monkeypatch.setattr(teacher_queries, "_DOCUMENTS_A_STEP", 40)
    for each, threads in ((site, 1), (other_site, 3)):
        each.configure(training={"teacher": str(teachers[0]), "threads": threads})
        each.write("a.txt", "\n".join(LINES))
    site.stop_when(lambda stage, done: stage == "asking the teacher" and done > 0)
    assert len(asked) == 40
    assert len(site.once().snapshot()) + len(LINES) == len(asked) == len(set(asked))
    assert (site.snapshot().text_vectors == other_site.once().snapshot().text_vectors).all()


def test_the_sample_is_bounded_and_new_text_gets_its_share(taught):
    taught.configure(training={"teacher_documents": 20})
    taught.write("new.txt", "\n".join(f"{word} of {word}" for word in WORDS))
    documents, _ = answered(taught.once())
    assert len(documents) == 20 and sum(" of " in each for each in documents) == 5
    taught.configure(training={"teacher_documents": 1000})
    assert len(answered(taught.once())[0]) == len(LINES) + len(WORDS)


def test_answers_go_with_their_documents_and_words(taught):
    taught.configure(input={"unique_by": ["id"]}, counts={"keep_days": 5})
    taught.write("2020-01-02.csv", "id,text\n1,cat secret\n2,dog private\n3,cow hidden\n")
    taught.write("2020-01-03.txt", "hen oops")
    documents, words = answered(taught.once())
    assert len(documents) == len(LINES) + 4
    taught.configure(training={"teacher": ""})  # they go even while it is not in use
    taught.forget("2020-01-03.txt", words=["hidden"])
    taught.forget(key=["1"])
    assert answered(taught) == (sorted([*LINES, "dog private"]), words - 1)
    taught.write("2020-01-07.txt", "\n".join(reversed(LINES * 2)))
    taught.once().submit(Expire(5, is_confirmed=True))
    assert answered(taught)[0] == ["dog private"] and not taught.faults()


def test_a_teacher_that_cannot_be_loaded_is_refused_by_name(taught):
    for name in ("./missing", "data"):
        taught.configure(training={"teacher": name})
        for start in (taught.once, lambda: taught.submit(Retrain(taught.settings.training))):
            with pytest.raises(RefusedError, match=f'training.teacher "{name}" cannot be loaded'):
                start()
    assert "forgot" in taught.forget(words=["cat"]) and taught.snapshot().version == 2


def test_word_vectors_do_not_wait_for_a_teacher_that_fails(taught, monkeypatch):
    taught.write("new.txt", "cat and dog")
    with monkeypatch.context() as patch:
        patch.setattr(Teacher, "encode", lambda *_: 1 / 0)
        without = taught.once().snapshot()
    assert "and" in without and not without.encode(["and"]).any()
    assert "training.teacher failed" in taught.status().warnings[0].reason
    mended = taught.once().snapshot()
    assert mended.encode(["and"]).any() and mended.text_space == without.text_space
    assert not taught.status().warnings


def test_a_teacher_in_half_precision_is_asked_only_once(site, teachers, asked):
    from sentence_transformers import SentenceTransformer

    SentenceTransformer(str(teachers[0])).half().save(str(site.folder / "half"))
    assert abs(np.linalg.norm(Teacher(str(site.folder / "half")).probe) - 1) < 1e-6
    site.configure(training={"teacher": "half"})
    site.write("a.txt", "\n".join(LINES))
    site.once().once()
    assert len(asked) == len(set(asked))


def test_a_named_teacher_is_looked_for_here_before_the_hub(site, teachers, monkeypatch):
    import sentence_transformers

    calls, real = [], sentence_transformers.SentenceTransformer

    def load(_name, **options):
        calls.append(options.get("local_files_only", False))
        return real(str(teachers[0]), **options)

    monkeypatch.setattr(sentence_transformers, "SentenceTransformer", load)
    site.configure(training={"teacher": "someone/model"})
    load_teacher(site.settings)
    assert calls == [True]
    monkeypatch.chdir(teachers[0].parent)  # a folder here, but not beside the config
    site.configure(training={"teacher": teachers[0].name})
    with pytest.raises(RefusedError, match="there is no folder"):
        load_teacher(site.settings)


def test_sentence_transformers_loads_an_export_and_gives_the_vectors_of_encode(site):
    """It is here so that only one test process has to import that library."""
    library = pytest.importorskip("sentence_transformers")
    site.write("a.txt", "\n".join(TEXTS))
    site.once().run("export", site.folder / "model", "--format", "model2vec")
    found = library.SentenceTransformer(str(site.folder / "model")).encode([*TEXTS, "a unheard"])
    expected = site.snapshot().encode([*TEXTS, "a unheard"], guess=False)
    np.testing.assert_allclose(found, expected, atol=1e-4)
