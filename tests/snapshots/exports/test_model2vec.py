import numpy as np
import pytest
from model2vec import StaticModel

import glove_stream
from glove_stream.snapshots.exports.model2vec import export_model2vec
from tests.harness.odd_texts import PARTS, TEXTS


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
