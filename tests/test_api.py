import copy
import datetime
import gc
import logging
import os
import pickle
import signal
import tomllib

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_info, threadpool_limits

import glove_stream
from glove_stream.counts.changelog import ChangeLog
from glove_stream.pipeline.commands.messages import Rollback
from glove_stream.sklearn import TextEmbedder
from glove_stream.text.formats import listed
from tests.support import TOPICS, slow_counts, topical_text

LINES = topical_text(0).splitlines()
SMALL = {"dim": 12, "epochs": 10, "min_count": 1}


@pytest.mark.parametrize(
    "documents",
    [
        LINES,
        (line.upper().replace(" ", "\n") for line in LINES),
        [line.split() for line in LINES],
        pd.Series([None, *LINES, float("nan")]),
        pd.Series([*LINES, None], dtype="string"),
        np.array([line.split() for line in LINES]),
    ],
    ids=["list", "generator", "tokens", "gaps", "string dtype", "array"],
)
def test_train_gives_the_vectors_that_the_command_does(trained, documents):
    snapshot = glove_stream.train(documents, **SMALL, spelling=3)  # lists alone would not have it
    assert snapshot.words == trained.snapshot().words and snapshot.path is None
    assert snapshot.vectors.tobytes() == trained.snapshot().vectors.tobytes()


def test_a_stream_shares_its_folder_with_the_commands(trained):
    with glove_stream.Stream(trained.folder) as stream:
        for _ in range(2):
            snapshot = stream.update(["cat kitten", [101, 102.0]], date="2026-03-01")
    assert (snapshot.version, snapshot.space) == (3, trained.snapshot(1).space)
    assert trained.counts() == slow_counts([*LINES, *["cat kitten", "101 102"] * 2])
    with trained.store() as (store, txn):
        *_, (_, origin, _) = ChangeLog(txn, store.totals).all_added()
    assert (origin.source, origin.day) == (stream.last_id, datetime.date(2026, 3, 1).toordinal())
    trained.run("forget", "--id", stream.last_id)
    assert trained.counts() == slow_counts([*LINES, "cat kitten", "101 102"])
    with trained.daemon():
        for refused in (
            lambda: stream.update(["a b"]),
            lambda: glove_stream.Stream(trained.folder),
        ):
            with pytest.raises(glove_stream.GloveStreamError, match="already running"):
                refused()


def test_a_new_folder_gets_the_settings_and_bad_ones_are_named(tmp_path):
    glove_stream.Stream(tmp_path / "new", dim=np.int64(7), ignore=("*.bak",), drop=r"\d+")
    assert tomllib.loads((tmp_path / "new" / "config.toml").read_text()) == {
        "training": {"dim": 7},
        "input": {"ignore": ["*.bak"]},
        "tokens": {"drop": r"\d+"},
    }
    with pytest.raises(TypeError, match="unknown setting 'vector_size'"):
        glove_stream.train(LINES, vector_size=5)
    with pytest.raises(glove_stream.GloveStreamError, match=r"training.dim"):
        glove_stream.Stream(tmp_path / "bad", dim=0)
    assert not (tmp_path / "bad").exists()


@pytest.mark.parametrize(
    ("documents", "error", "message"),
    [
        ("one string", TypeError, "one string"),
        (pd.DataFrame({"text": LINES}), TypeError, "one column"),
        (["fine", 5], TypeError, "document 1: "),
        (["too few words"], glove_stream.GloveStreamError, "min_count"),
        ([], glove_stream.GloveStreamError, "no text"),
    ],
)
def test_what_cannot_be_trained_on_is_named(documents, error, message):
    with pytest.raises(error, match=message):
        glove_stream.train(documents)


def test_documents_are_counted_as_they_come_and_a_failed_update_counts_nothing(
    trained, small_batches, monkeypatch
):
    def documents():
        yield from topical_text(1).splitlines()
        raise ConnectionError

    monkeypatch.setattr(listed, "_CHARS_AT_ONCE", 1000)
    stream = glove_stream.Stream(trained.folder)
    with pytest.raises(ConnectionError):
        stream.update(documents())
    assert trained.status().tokens > 3600 == trained.published_tokens()
    stream.update(["cat kitten"])
    assert trained.counts() == slow_counts([*LINES, "cat kitten"]) and not trained.faults()


def test_the_hosts_logging_signals_and_threads_stay_as_they_were():
    def host():
        loggers = logging.getLogger(), logging.getLogger("glove_stream")
        threads = {each["filepath"]: each["num_threads"] for each in threadpool_info()}
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return [(each.level, each.handlers[:]) for each in loggers], handlers, threads

    glove_stream.train(LINES, **SMALL)  # loads every library
    with threadpool_limits(2):
        before = host()
        glove_stream.train(LINES, **SMALL)
        assert host() == before


def test_updates_and_readers_leave_no_files_open_until_the_next_collection(tmp_path):
    stream = glove_stream.Stream(tmp_path, **SMALL)
    stream.update(LINES)
    live, open_files = glove_stream.LiveSnapshot(tmp_path / "data" / "snapshots"), set()
    gc.disable()  # in a host with many objects, full collections are rare
    try:
        for _ in range(3):
            stream.update(LINES)
            assert live.refresh() and live.current.embed(["cat kiten"], guess=True).any()
            open_files.add(len(os.listdir("/proc/self/fd")))
    finally:
        gc.enable()
    assert len(open_files) == 1


def test_the_embedder_works_in_a_pipeline_and_carries_on_after_pickling():
    labels = [
        next(n for n, words in TOPICS.items() if set(words) & {*line.split()}) for line in LINES
    ]
    pipeline = make_pipeline(TextEmbedder(12, min_count=1, keep_text=True), LogisticRegression())
    assert cross_val_score(pipeline, pd.Series(LINES), labels, cv=2).min() > 0.95
    with pytest.raises(NotFittedError):
        pipeline[0].transform(LINES)
    embedder = clone(pipeline[0])
    features = embedder.fit_transform(iter(LINES))
    twin = pickle.loads(pickle.dumps(embedder))
    assert (twin.transform(LINES) == features).all() and len(twin.get_feature_names_out()) == 12
    grown = twin.partial_fit(["cat kitten"]).snapshot_
    assert "kitten" in grown and grown.space == embedder.snapshot_.space
    assert "cat" not in twin.fit(["other words"]).snapshot_


def test_a_pickled_embedder_holds_no_text_unless_it_is_asked_to():
    embedder = TextEmbedder(12, epochs=1).fit([*LINES, "patient roe has zebrapox"])
    twin = pickle.loads(pickled := pickle.dumps(embedder))
    assert len(pickled) < 20_000 and (twin.transform(LINES) == embedder.transform(LINES)).all()
    with pytest.raises(glove_stream.GloveStreamError, match="keep_text"):
        twin.partial_fit(["cat kitten"])
    assert "zebrapox" in embedder.set_params(min_count=1).partial_fit(["a b"]).snapshot_


def test_every_batch_of_partial_fit_counts_although_the_first_give_no_vectors():
    embedder = TextEmbedder(4, epochs=1)
    for batches in range(1, 7):
        assert hasattr(embedder.partial_fit(["ice is cold"]), "snapshot_") == (batches >= 5)
    assert embedder.snapshot_.counts.tolist() == [6, 6, 6]


def test_an_update_under_a_rollback_says_that_its_snapshot_is_an_old_one(trained):
    trained.submit(Rollback(1))
    with pytest.warns(UserWarning, match="latest lacks them.*rolled back"):
        assert glove_stream.Stream(trained.folder).update(["cat kitten"]).version == 1


def test_the_embedder_keeps_scikit_learns_contract():
    waiting = TextEmbedder(dim=4).partial_fit(["cat dog"])  # too little for vectors
    assert copy.deepcopy(waiting).partial_fit(["cat dog"] * 4).snapshot_.counts.tolist() == [5, 5]
    with pytest.raises(glove_stream.GloveStreamError, match="pickled without its text"):
        pickle.loads(pickle.dumps(waiting)).partial_fit(["cat dog"])
    with pytest.raises(ValueError, match="dim is given both"):
        TextEmbedder(settings={"dim": 6}).set_params(dim=3).fit(["cat dog"])
    with pytest.raises(ValueError, match=r"^TextEmbedder: training\.dim"):
        TextEmbedder(dim=0).fit(["cat dog"])
