import json
import pickle
import shutil
import subprocess
import sys
import threading
import zlib

import numpy as np
import pandas as pd
import pytest

import glove_stream
from glove_stream.pipeline.commands.messages import Forget, Retrain, Rollback
from tests.support import topical_text


def test_the_reader_loads_nothing_but_numpy(trained):
    program = (
        "import sys, numpy; before = set(sys.modules); import glove_stream;"
        "glove_stream.open_snapshot(sys.argv[1]).most_similar('cat');"
        "print(*{m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program, trained.snapshots], text=True)
    unlisted = "_missing_stdlib_info"  # of the standard library, from Python 3.15 on
    assert set(loaded.split()) <= {"glove_stream", "numpy", unlisted}


def test_a_snapshot_is_a_read_only_map_that_agrees_with_its_files(trained):
    snapshot, folder = trained.snapshot(), trained.snapshots / "latest"
    words = (folder / "words.txt").read_text().split("\n")[:-1]
    assert isinstance(snapshot.vectors, np.memmap) and not snapshot.vectors.flags.writeable
    assert list(snapshot.words) == list(snapshot) == words and len(snapshot) == 34
    assert snapshot.words[-1] == words[-1] and snapshot.words[5:1:-2] == words[5:1:-2]
    assert (snapshot["cat"] == np.load(folder / "vectors.npy")[words.index("cat")]).all()
    assert "cat" in snapshot and "lion" not in snapshot and 7 not in snapshot
    with pytest.raises(KeyError, match="lion"):
        snapshot["lion"]
    for path in (folder, folder.resolve(), str(trained.snapshots)):
        assert glove_stream.open_snapshot(path).version == 1


def test_words_with_the_same_hash_are_told_apart(site):
    assert zlib.crc32(b"plumless") == zlib.crc32(b"buckeroo")
    site.write("a.txt", "plumless buckeroo")
    assert site.once().snapshot().rows(["buckeroo", "plumless", "x"]).tolist() == [1, 0, -1]


def test_lookup_tokenize_and_embed(trained):
    snapshot = trained.snapshot()
    vectors, known = snapshot.lookup(["cat", "lion", "dog"])
    assert known.tolist() == [True, False, True] and not vectors[1].any()
    assert snapshot.lookup([])[0].shape == snapshot.embed([]).shape == (0, 12)
    assert snapshot.tokenize("Cat, LION & dog!") == ["cat", "lion", "dog"]
    means = snapshot.embed(["Cat, LION & dog!", "???"])
    np.testing.assert_allclose(means, [vectors.sum(axis=0) / 2, np.zeros(12)])
    with pytest.raises(TypeError):
        snapshot.embed("one text")


def test_neighbours_and_analogies_agree_with_gensim(trained):
    pytest.importorskip("gensim")
    snapshot = trained.snapshot()
    keyed = snapshot.to_gensim()
    ours = [
        *snapshot.neighbours(["cat", "tin"], 7),
        snapshot.neighbours(snapshot["red"], 7)[0],
        snapshot.analogy("cat", "dog", "red", 7),
    ]
    theirs = [
        *(keyed.most_similar(word, topn=7) for word in ("cat", "tin")),
        keyed.similar_by_vector(keyed["red"], topn=7),
        keyed.most_similar(["dog", "red"], ["cat"], topn=7),
    ]
    for mine, other in zip(ours, theirs, strict=True):
        assert dict(mine) == pytest.approx(dict(other), abs=1e-5)
    assert keyed.get_vecattr("cat", "count") == snapshot.counts[snapshot.rows(["cat"])[0]]


def test_changes_patch_an_old_copy_into_the_new_one(trained):
    old = trained.snapshot()
    trained.write("more.txt", "cat kitten dog")
    trained.once().submit(Forget([], [], ["gold"], undo=False))
    new = trained.snapshot()
    changes = new.changes_since(1)
    assert [new.words[row] for row in changes.added] == ["kitten"]
    assert [old.words[row] for row in changes.removed] == ["gold"]
    patched = np.vstack((old.vectors, np.zeros(12)))
    for rows in (changes.added, changes.moved, changes.removed):
        patched[rows] = new.vectors[rows]
    assert (patched == new.vectors).all()
    assert not len(new.changes_since(old, tolerance=0.5).moved)
    assert not len(new.changes_since(new).moved)

    trained.configure(training={"dim": 5})
    trained.submit(Retrain(trained.settings.training))
    with pytest.raises(glove_stream.SnapshotError, match="different spaces"):
        trained.snapshot().changes_since(old)


def test_a_live_reader_swaps_whole_snapshots_across_threads_and_retention(trained):
    trained.configure(snapshots={"keep": 1})
    live = glove_stream.LiveSnapshot(trained.snapshots, check_seconds=0)
    first, done, seen = live.current, threading.Event(), set()
    vector = first["cat"].copy()

    def read():
        while not done.wait(0.002):
            snapshot = live.current
            seen.add((snapshot.version, len(snapshot.words), len(snapshot.vectors)))

    threads = [threading.Thread(target=read) for _ in range(3)]
    for thread in threads:
        thread.start()
    try:
        for number in range(8):
            trained.write(f"{number}.txt", f"cat new{number}")
            trained.once()
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert len(seen) > 4 and all(words == rows == 33 + version for version, words, rows in seen)
    assert live.current.version == 9
    assert not first.path.exists() and (first["cat"] == vector).all()


def test_a_live_reader_follows_a_rollback_and_survives_a_lost_folder(trained):
    trained.write("more.txt", topical_text(1))
    live = glove_stream.LiveSnapshot(trained.once().snapshots, check_seconds=3600)
    trained.submit(Rollback(1))
    assert live.current.version == 2 and live.refresh() and live.current.version == 1
    shutil.rmtree(trained.snapshots)
    assert not live.refresh() and "cat" in live.current


def test_what_cannot_be_opened_says_why(trained, tmp_path):
    def refusal(path, version=None):
        with pytest.raises(glove_stream.SnapshotError) as caught:
            glove_stream.open_snapshot(path, version)
        return str(caught.value)

    folder = trained.snapshot().path
    assert "no snapshot" in refusal(tmp_path / "nowhere")
    assert "versions kept are: 1" in refusal(trained.snapshots, 7)
    (folder / "vectors.npy").write_bytes((folder / "vectors.npy").read_bytes()[:-8])
    assert "damaged" in refusal(folder)
    (folder / "manifest.json").write_text(json.dumps({"format": 99}))
    assert "upgrade" in refusal(folder)


def test_text_is_not_split_by_a_rule_that_this_release_lacks(trained):
    snapshot = trained.snapshot()
    snapshot.manifest["settings"]["tokens"]["rule"] = 99
    with pytest.raises(glove_stream.SnapshotError, match="token rule 99"):
        snapshot.embed(["cat"])


def test_several_words_and_a_least_count_agree_with_gensim(trained):
    pytest.importorskip("gensim")
    snapshot = trained.snapshot()
    keyed = snapshot.to_gensim()
    assert snapshot.similarity("cat", "red") == pytest.approx(
        keyed.similarity("cat", "red"), abs=1e-6
    )
    ours = snapshot.most_similar(["dog", "red"], 7, negative="cat")
    assert dict(ours) == pytest.approx(
        dict(keyed.most_similar(["dog", "red"], ["cat"], 7)), abs=1e-5
    )
    assert {word for word, _ in snapshot.most_similar("cat", min_count=200)} == {"the", "of"}


def test_an_int_names_a_token_and_embed_takes_lists_and_gaps(site):
    site.write("a.jsonl", '{"text": [7, 0, "New York", 1]}\n' * 9)
    snapshot = site.once().snapshot()
    assert snapshot.rows([0, np.int64(7), 2]).tolist() == [1, 0, -1] and 1 in snapshot
    assert snapshot.neighbours([7]) == snapshot.neighbours(["7"])
    assert dict(snapshot.neighbours([7])[0]) == pytest.approx(dict(snapshot.most_similar("7")))
    found = snapshot.embed(
        [["New York", None], np.array([7.0]), "7", None, float("nan"), pd.NA, []]
    )
    assert (found[:3] == snapshot.lookup(["new york", 7, 7])[0]).all() and not found[3:].any()
    for bad in ([7], [b"bytes"], [[0.5]], [{"a": 1}], pd.DataFrame({"text": ["7"]}), "7"):
        with pytest.raises(TypeError, match=r"must be|expected several"):
            snapshot.embed(bad)
    with pytest.raises(ValueError, match="ids as a list"):
        snapshot.neighbours(np.array([7, 0]))


def test_a_pickle_outlives_its_version(trained):
    snapshot = trained.snapshot()
    pickled = pickle.dumps(snapshot)
    shutil.rmtree(trained.snapshots)
    twin = pickle.loads(pickled)
    assert twin.most_similar("cat") == snapshot.most_similar("cat") and twin.words == snapshot.words
    assert (twin.version, twin.vectors.flags.writeable) == (1, False) and twin.embed(["Cat"]).any()


def test_a_live_reader_can_wait_for_the_first_publish(site):
    with pytest.raises(glove_stream.SnapshotError):
        glove_stream.LiveSnapshot(site.snapshots)
    live = glove_stream.LiveSnapshot(site.snapshots, check_seconds=3600, wait=True)
    with pytest.raises(glove_stream.SnapshotError, match="no snapshot"):
        live.current  # noqa: B018
    site.write("a.txt", "some words")
    site.once()
    assert live.current.version == 1
