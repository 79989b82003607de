import random

import numpy as np
import pytest
from model2vec import StaticModel

import glove_stream
from glove_stream.snapshots.exports.model2vec import export_model2vec

PARTS = [
    *[
        "Don't",
        "don’t",
        "U.S.",
        "3.14",
        "1,000",
        "snake_case",
        "_river_",
        "a-b",
        "x:y",
        "ﬁne",
        "CAFÉ",
        "café",
        "İstanbul",
    ],
    *[
        "ΟΔΟΣ",
        "ΣΟΣ.",
        "Straße",
        "so\xadft",
        "zero\u200bwidth",
        "ＡＢＣ",
        "½",
        "1½",
        "naïve",
        "l'eau",
        "D’Été",
        "C++",
        "c#",
        "\u06cc\u06a9",
        "हिन्दी",
        'צה"ל',
        "2020",
        "[UNK]",
    ],
    *(
        "\x1b[31mred\x1b[0m",
        "new york",
        "a\u00a0b",
        "tab\there",
        "line\nbreak",
        "كِتـاب",
        "о\u0301н",
        "😀",
        "..",
        "'",
    ),
]
TEXTS = [
    "".join(rng.choice(PARTS) + rng.choice([" ", " ", ", ", ""]) for _ in range(20))
    for rng in map(random.Random, range(300))
]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"phrases": True, "drop": r"\d+"},
        {"lowercase": False},
        {"rule": 1},
        {"mode": "whitespace", "text_vectors": True},
        {"mode": "whitespace", "rule": 1, "lowercase": False, "text_vectors": True},
    ],
    ids=str,
)
def test_model2vec_gives_the_vectors_of_encode(tmp_path, settings):
    snapshot = glove_stream.train(TEXTS, dim=8, min_count=2, epochs=2, **settings)
    export_model2vec(snapshot, tmp_path, None)
    texts = [*TEXTS, *PARTS, "", "unheard", " ".join(TEXTS)]
    found = StaticModel.from_pretrained(tmp_path).encode(texts)
    np.testing.assert_allclose(found, snapshot.encode(texts, guess=False), atol=1e-4)


def test_sentence_transformers_gives_them_too(site):
    library = pytest.importorskip("sentence_transformers")
    site.write("a.txt", "\n".join(TEXTS))
    site.once().run("export", site.folder / "model", "--format", "model2vec")
    found = library.SentenceTransformer(str(site.folder / "model")).encode([*TEXTS, "a unheard"])
    expected = site.snapshot().encode([*TEXTS, "a unheard"], guess=False)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_what_the_format_cannot_express_is_refused_by_name(tmp_path):
    for more, settings, name in ((9, {}, "Chinese"), (0, {"text_vectors": False}, "text_vec")):
        snapshot = glove_stream.train([*TEXTS[:20], *["我喜欢北京"] * more], dim=4, **settings)
        with pytest.raises(glove_stream.GloveStreamError, match=name):
            export_model2vec(snapshot, tmp_path / "model", None)
    assert not (tmp_path / "model").exists()


def test_a_little_unspaced_text_is_exported_with_a_warning(tmp_path, caplog):
    snapshot = glove_stream.train([*TEXTS, *["我喜欢北京"] * 5], dim=4, epochs=1)
    assert "北京" in snapshot and export_model2vec(snapshot, tmp_path, None)
    assert "differs from encode" in caplog.text
