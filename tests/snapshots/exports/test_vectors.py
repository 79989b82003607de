import json
import resource

import numpy as np
import pandas as pd
import pytest

from glove_stream.pipeline.commands.messages import Forget
from glove_stream.snapshots.exports.vectors import Format, Part, export
from tests.support import topical_text


def load_in_gensim(path, **options):
    return pytest.importorskip("gensim.models").KeyedVectors.load_word2vec_format(path, **options)


@pytest.mark.parametrize("format", [Format.GLOVE, Format.WORD2VEC, Format.WORD2VEC_BIN])
def test_gensim_loads_an_export_and_finds_the_same_neighbours(trained, tmp_path, format):
    trained.submit(Forget([], [], ["gold"], undo=False))
    snapshot, out = trained.snapshot(), tmp_path / "out"
    export(snapshot, out, format, Part.VECTORS, None)
    keyed = load_in_gensim(
        out, binary=format is Format.WORD2VEC_BIN, no_header=format is Format.GLOVE
    )
    assert set(keyed.index_to_key) == set(snapshot)
    assert (np.diff(snapshot.counts[snapshot.rows(keyed.index_to_key)]) <= 0).all()
    assert (keyed["cat"] == snapshot["cat"]).all()
    assert dict(keyed.most_similar("cat")) == pytest.approx(
        dict(snapshot.most_similar("cat")), 1e-4
    )


def test_npz_holds_any_part_of_the_top_words(trained, tmp_path):
    snapshot, parts = trained.snapshot(), {}
    for part in Part:
        export(snapshot, tmp_path / "out", Format.NPZ, part, 20)
        parts[part] = dict(np.load(tmp_path / "out"))
    rows = snapshot.rows(parts[Part.VECTORS]["words"])
    assert (parts[Part.VECTORS]["counts"] == np.sort(snapshot.counts)[::-1][:20]).all()
    assert (parts[Part.VECTORS]["vectors"] == snapshot.vectors[rows]).all()
    w, c, b = (parts[part]["vectors"] for part in (Part.WORD, Part.CONTEXT, Part.BIASES))
    count = trained.counts()[tuple(sorted(parts[Part.WORD]["words"][:2]))] / 2520
    assert w[0] @ c[1] + b[0, 0] + b[1, 1] == pytest.approx(np.log(count), abs=0.7)


def test_tokens_with_spaces_or_formulas_stay_distinct_text(site, tmp_path):
    tokens = ["new york", "new_york", "new\u00a0york", "=sum(a1)"]
    site.write("a.jsonl", json.dumps({"text": tokens}))
    snapshot = site.once().snapshot()
    export(snapshot, tmp_path / "out", Format.WORD2VEC, Part.VECTORS, None)
    names = load_in_gensim(tmp_path / "out").index_to_key
    assert names == ["new_york_", "new_york", "new_york__", "=sum(a1)"]
    export(snapshot, tmp_path / "projector", Format.PROJECTOR, Part.VECTORS, None)
    labels = (tmp_path / "projector" / "metadata.tsv").read_text("utf-8").split("\n")
    assert labels == [*tokens[:3], "'=sum(a1)", ""]
    assert (np.loadtxt(tmp_path / "projector" / "vectors.tsv", "f") == snapshot.vectors).all()


def test_a_failed_export_leaves_the_old_file(trained, tmp_path):
    (folder := tmp_path / "exports").mkdir()
    (folder / "out").write_text("the old export")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    trained.run("export", folder / "out", expect=1, preexec_fn=limit)
    assert [path.read_text() for path in folder.iterdir()] == ["the old export"]


@pytest.mark.parametrize("name", ["v.txt.gz", "v.bin", "v.NPZ"])
def test_a_misleading_suffix_changes_no_byte_but_is_warned_of(trained, tmp_path, caplog, name):
    for out in ("v.txt", name):
        assert "despite its name" not in caplog.text
        export(trained.snapshot(), tmp_path / out, Format.GLOVE, Part.VECTORS, None)
    assert "despite its name" in caplog.text
    assert (tmp_path / name).read_bytes() == (tmp_path / "v.txt").read_bytes()


def test_a_blank_word_shifts_no_label_and_a_long_one_inflates_no_file(site, tmp_path):
    words = ["\u00a0", "x" * 1000, *(f"w{number}" for number in range(2000))]
    site.configure(tokens={"mode": "whitespace", "rule": 1})
    site.write("a.txt", " ".join(words))
    snapshot = site.once().snapshot()
    export(snapshot, tmp_path / "projector", Format.PROJECTOR, Part.VECTORS, None)
    assert (tmp_path / "projector" / "metadata.tsv").read_text().split() == ["\\xa0", *words[1:]]
    export(snapshot, tmp_path / "out", Format.NPZ, Part.VECTORS, None)
    assert np.load(tmp_path / "out")["words"].tolist() == words
    assert (tmp_path / "out").stat().st_size < 2 * snapshot.vectors.nbytes


def test_parquet_has_word_count_and_vector(trained, tmp_path):
    snapshot = trained.snapshot()
    export(snapshot, tmp_path / "out", Format.PARQUET, Part.VECTORS, 5)
    table = pd.read_parquet(tmp_path / "out")
    assert table["count"].tolist() == sorted(snapshot.counts)[::-1][:5]
    assert (np.stack(table["vector"]) == snapshot.lookup(table["word"])[0]).all()


def test_synonyms_are_one_way_rules_in_which_words_stay_text(site):
    site.configure(tokens={"mode": "whitespace"})
    site.write("a.txt", topical_text(0).replace("cat", "#a,b=>c"))
    options = ("--format", "synonyms", "--neighbours", 3, "--min-cosine", 0.5)
    rules = dict(
        line.split(" => ") for line in site.once().run("export", "-", *options).stdout.splitlines()
    )
    assert "\\#a\\,b\\=>c" in rules
    first, *others = rules["red"].split(", ")
    assert first == "red" and others == [word for word, _ in site.snapshot().most_similar("red", 3)]


def test_default_synonyms_are_commoner_and_very_near_and_may_have_weights(trained):
    snapshot = trained.snapshot()
    lines = trained.run("export", "-", "--format", "synonyms", "--weight", 0.2).stdout.splitlines()
    assert lines
    for word, _, again, near in map(str.split, lines):
        ((nearest, cosine),) = snapshot.most_similar(word, 1)
        assert (again, near) == (f"{word},", f"{nearest}|0.2") and cosine >= 0.8
        assert np.diff(snapshot.counts[snapshot.rows([word, nearest])]) >= 0
