import gzip
import lzma
import zipfile

import numpy as np
import pytest

import glove_stream
from glove_stream.errors import GloveStreamError
from glove_stream.pipeline.commands.messages import Retrain
from glove_stream.snapshots.similarity import row_cosines
from glove_stream.text.tokens.tokenizer import Tokenizer
from glove_stream.text.vector_files import read_vectors
from tests.support import TOPICS, topical_text

WORDS = ["zebra", "Café", "1.5", "cat", "dog", "red", "iron", "rarity"]
VECTORS = np.random.default_rng(0).normal(1, 1, (len(WORDS), 12)).astype(np.float32)
CENTRED = VECTORS - VECTORS.mean(axis=0)
ENTRIES = list(zip(WORDS, VECTORS, strict=True))
GLOVE = "".join(f"{word} {' '.join(map(str, vector))}\n" for word, vector in ENTRIES).encode()
BINARY = b"8 12\n" + b"".join(w.encode() + b" " + v.tobytes() + b"\n" for w, v in ENTRIES)
FORMS = {
    "glove": GLOVE,
    "word2vec": b"8 12\n" + GLOVE.replace(b"\n", b" \n"),
    "windows": b"\xef\xbb\xbf8 12\r\n\r\n" + GLOVE.replace(b"\n", b"\r\n\r\n"),
    "tabs": GLOVE.replace(b" ", b"\t").rstrip(),
    "repeated": GLOVE + b"CAT" + b" 1" * 12,
    "binary": BINARY,
    "gensim": b"8 12\n" + b"".join(w.encode() + b" " + v.tobytes() for w, v in ENTRIES),
    "gzip": gzip.compress(BINARY, mtime=0),
    "xz": lzma.compress(GLOVE),
}
DAMAGED = {
    "no vectors": b"\n",
    "neither": b"just some prose",
    "has 2 dimensions, but training.dim is 12": b"a 1 2\n",
    "has 300 dimensions": b"3000000 300\n",
    "word 8 lacks": GLOVE[:-30],
    "word 9 lacks": GLOVE + b"long" + b" 1.0" * 13,
    "should hold 9 words": b"9 12\n" + GLOVE,
    "breaks off": BINARY[:-9],
    "in a number of word 2": b"a" + b" 0.125" * 12 + b"\nb" + b" 0.125" * 11 + b" 0.1",
    "impossible": GLOVE + b"odd" + b" nan" * 12,
    "archive breaks off": lzma.compress(GLOVE)[:-20],
    "not supported": lzma.compress(GLOVE) + b"\x01" * 9 + lzma.compress(GLOVE)[9:],
}


def read(tmp_path, content):
    (tmp_path / "vectors").write_bytes(content)
    return read_vectors(tmp_path / "vectors", 12, Tokenizer("words", True, 2), lambda: None)


def likeness_to_start(site):
    vectors = site.snapshot().lookup(word.lower() for word in WORDS)[0]
    return dict(zip(WORDS, row_cosines(vectors, CENTRED).round(4).tolist(), strict=True))


@pytest.fixture
def started(site):
    (site.folder / "start.txt").write_bytes(GLOVE)
    site.configure(training={"pretrained": "start.txt"})
    return site


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_vectors(tmp_path, form):
    words, vectors = read(tmp_path, FORMS[form])
    assert words == [word.lower() for word in WORDS] and (vectors == VECTORS).all()


def test_a_word_may_hold_spaces(tmp_path):
    assert read(tmp_path, GLOVE + b". . ." + b" 1" * 12)[0][-1] == ". . ."


@pytest.mark.parametrize("cause", DAMAGED)
def test_anything_else_is_refused_by_name(tmp_path, cause):
    with pytest.raises(GloveStreamError, match=f"vectors cannot be used: .*{cause}"):
        read(tmp_path, DAMAGED[cause])


def test_words_keep_their_directions_until_their_text_says_otherwise(started):
    started.configure(snapshots={"tolerance": 0})
    assert set(likeness_to_start(started.once()).values()) == {1}
    started.write("a", topical_text(0) + "rarity of")
    found, snapshot = likeness_to_start(started.once()), started.snapshot()
    assert found["zebra"] == 1 > found["rarity"] > 0.98 > found["cat"]
    assert {word for word, _ in snapshot.most_similar("horse", 3)} <= set(TOPICS["animals"])
    assert not started.status().problems and not started.faults()
    started.forget("a")
    assert set(likeness_to_start(started).values()) == {1} and len(started.snapshot()) == 8


def test_the_start_outlives_its_file_a_retrain_and_a_restore(started):
    started.write("a", topical_text(0))
    first = started.once().snapshot()
    (started.folder / "start.txt").unlink()
    started.forget(words=["café"])
    started.run("backup", started.folder / "backup")
    started.run("restore", started.folder / "backup")
    started.settings.checkpoint_file.unlink()
    assert started.once().snapshot().space == first.space
    started.submit(Retrain(started.settings.training, new_space=True))
    found = likeness_to_start(started)
    assert (found["zebra"], found["rarity"], found["Café"]) == (1, 1, 0) and not started.faults()
    started.configure(training={"dim": 5})
    assert "start.txt, which has 12" in started.run("retrain", expect=1).stderr


def test_an_existing_space_changes_only_on_retrain(trained):
    space = trained.snapshot().space
    trained.configure(training={"pretrained": "start.txt"})
    with pytest.raises(GloveStreamError, match="retrain"):
        trained.once()
    assert "start.txt cannot be used" in trained.run("retrain", expect=1).stderr
    (trained.folder / "start.txt").write_bytes(BINARY)
    assert "a new space" in trained.submit(Retrain(trained.settings.training))
    assert likeness_to_start(trained)["zebra"] == 1 and trained.snapshot().space != space


def test_a_start_is_known_by_its_content_and_not_by_its_name(started):
    space = started.once().snapshot().space
    (started.folder / "start.txt").rename(started.folder / "moved.txt")
    started.configure(training={"pretrained": "moved.txt"})
    assert started.once().snapshot().space == space
    (started.folder / "moved.txt").write_bytes(GLOVE.replace(b"zebra", b"okapi"))
    with pytest.raises(GloveStreamError, match="retrain"):
        started.once()
    started.submit(Retrain(started.settings.training))
    assert "okapi" in started.snapshot() and "zebra" not in started.snapshot()


def test_a_start_is_removed_by_unsetting_it_and_a_new_space(started):
    started.write("a", topical_text(0))
    started.once().configure(training={"pretrained": ""})
    started.submit(Retrain(started.settings.training, new_space=True))
    assert "zebra" not in started.snapshot() and started.status().pretrained is None
    assert started.snapshot().manifest["settings"]["training"]["whitening"] and not started.faults()


def test_words_that_the_token_rule_drops_are_left_out_of_a_start(started):
    started.configure(tokens={"drop": r"[\d.]+"})
    assert "1.5" not in started.once().snapshot() and "zebra" in started.snapshot()


def test_python_names_the_file_from_the_working_folder(started, monkeypatch):
    monkeypatch.chdir(started.folder)
    assert "zebra" in glove_stream.train(["cat dog"], dim=12, pretrained="start.txt")


def test_periods_can_be_compared_while_no_word_with_a_vector_has_text(started):
    started.configure(counts={"min_count": 5})
    started.write("2020-01-01.txt", "early words")
    started.write("2021-01-01.txt", "later text")
    assert started.once().json("compare", "2020", "2021")["changed"] == []


@pytest.mark.parametrize("blank", ["", " ", "\t"])
@pytest.mark.parametrize("place", [0, 1])
@pytest.mark.parametrize("heading", ["", "3 4\n"])
def test_a_blank_word_is_passed_over(tmp_path, blank, place, heading):
    words = ["ice", "steam"]
    words.insert(place, blank)
    (tmp_path / "v").write_text(heading + "".join(f"{word} 0.5 0.1 0.2 0.3\n" for word in words))
    assert read_vectors(tmp_path / "v", 4, Tokenizer("words", True), lambda: None)[0] == [
        "ice",
        "steam",
    ]


def test_a_zip_of_one_file_is_read_and_what_it_covers_is_told(tmp_path, caplog):
    def start_from(*names):
        with zipfile.ZipFile(tmp_path / "v.zip", "w") as archive:
            for name in names:
                archive.writestr(name, "ice 0.5 0.1\n/c/en/cold 0.2 0.3\n")
        return glove_stream.train(["ice is very cold"], dim=2, pretrained=tmp_path / "v.zip")

    assert start_from("a.txt").manifest["totals"]["pretrained_tokens"] == 1
    assert "v.zip has vectors for 25% of the text" in caplog.text
    with pytest.raises(glove_stream.GloveStreamError, match=r"a zip of a\.txt, b\.txt"):
        start_from("a.txt", "b.txt")
