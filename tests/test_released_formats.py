"""What each released format's writer left on disk must open, whole, for good.

`fixtures/format-1.tar.xz` is a site that counted `closed.txt`, `open.jsonl` and `open.log`, forgot
the file `gone.txt` and the word "secret", and was then backed up. `format-1-logs.tar.xz` counted
`lines(0)` to `lines(2)`, forgot the last two, then counted `lines(3)` on the end of `regrown.log`;
its checkpoint has not seen `late.txt`. `format-2.tar.xz` counted `table.csv` by its unique ids,
forgot `lines(1)` and "kitten kitten", and purged "secret". `format-2-dated.tar.xz` counted
`with_phrase(1)` to `with_phrase(4)`, a day each, and the first has expired.
`format-2-pretrained.tar.xz` started from vectors of "w1", "w2", "zebra" and "okapi", and counted
`lines(0, 10)`, as did the embedder. `format-3.tar.xz` counted `records(0)` with `FORMAT_3`, and
forgot the first. `format-1-cut.tar.xz` counted `lines(0, 100)` and a last line that was cut twice.
`format-3-records.tar.xz` counted `rows(0)` to `rows(5)` in the files of `RECORD_FILES`, a keyed
file and two text files that overlap; it forgot two files, and two were then deleted.
`format-4.tar.xz` counted `records(0)` with `FORMAT_3`, met it again with a further column, and
forgot the first record. Never regenerate any of them.
"""

import errno
import itertools
import json
import lzma
import os
import pickle
import random
import shutil
import tarfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import glove_stream
from glove_stream.errors import RefusedError, StoreError
from glove_stream.pipeline.commands.messages import Forget
from glove_stream.service.oneshot import restore
from glove_stream.storage.database import Database
from tests.support import (
    QuickSite,
    as_csv,
    as_jsonl,
    as_parquet,
    ignore_progress,
    slow_counts,
    slow_counts_with,
)

FIXTURES = Path(__file__).parent / "fixtures"
CLOSED = "the cat sat on the secret mat " * 12
CAT = [-0.0164094, -0.0141159, -0.0084314, -0.0709045]
ZEBRA = [-2.020726, -2.020726, 6.062178, -2.020726]
W1_W2 = [0.509656, 0.294545, -0.28846, -0.755172]
W1_YORKSHIRE = [0.190049, -0.879989, -0.196285, -0.388552]
W1_YORKSHIRE_HIT = "0-11", 1.975134
W1_NEW_YORK_LABEL = "1", 0.981156
COUNTED = [CLOSED, ["new york", "cat"], "the dog bar"]
FORMAT_3 = {
    "input": {"unique_by": ["id"], "tags": ["half"]},
    "counts": {"phrases": True},
    "training": {"dim": 4},
}


FORMAT_4 = FORMAT_3 | {"search": {"searchable": True, "show": ["half"]}}
FORMAT_4["training"] = FORMAT_3["training"] | {"label": "half"}


def unpack(name, site):
    with tarfile.open(FIXTURES / name) as archive:
        archive.extractall(site.folder, filter="data")


def lines(seed, count=30):
    rng = random.Random(seed)
    return [" ".join(f"w{rng.randrange(30)}" for _ in range(12)) + "\n" for _ in range(count)]


def with_phrase(day):
    return lines(day, 10) + [f"w{number} new york\n" for number in range(20)]


def records(seed):
    rows = (f"{seed}-{n},{n % 2},{line}" for n, line in enumerate(with_phrase(seed)))
    return "id,half,text\n" + "".join(rows)


def assert_is_published_again_unmoved(site):
    before = site.snapshot()
    shutil.rmtree(before.path)
    after = site.once().snapshot()
    assert (after.space, after.words) == (before.space, before.words)
    np.testing.assert_allclose(after.vectors, before.vectors, atol=1e-6)


@pytest.fixture
def released(site):
    unpack("format-1.tar.xz", site)
    site.configure(counts={"min_count": 2}, training={"dim": 4})
    return site


def test_the_snapshot_opens(released):
    snapshot = released.snapshot()
    assert list(snapshot.words) == ["the", "cat", "sat", "on", "", "mat"]
    assert snapshot.counts.tolist() == [25, 13, 12, 12, 0, 12]
    np.testing.assert_allclose(snapshot["cat"], CAT, atol=1e-6)
    assert not released.faults()


@pytest.mark.parametrize("from_backup", [False, True])
def test_the_store_and_checkpoint_carry_on(released, from_backup):
    if from_backup:
        restore(released.settings, released.folder / "backup", ignore_progress)
    assert released.once().counts() == slow_counts(COUNTED, blocked=["secret"])
    released.append("open.log", "ks a secret")
    assert released.once().status().last_cycle.kind == "update"
    released.submit(Forget([b"closed.txt"], [], [], undo=False))
    left = [["new york", "cat"], "the dog barks a secret"]
    assert released.counts() == slow_counts(left, blocked=["secret"])


def store_format(site):
    with Database(site.state / "store", writable=False) as database:
        return database.format


def test_reading_does_not_upgrade_and_upgrading_does_not_move_the_vectors(released):
    before = released.snapshot()
    assert released.json("cooccur", "dog", "bar") == {"count": 1}
    assert (released.status().tokens, store_format(released)) == (89, 1)
    after = released.once().snapshot()  # a new version, since it gains text vectors
    assert (after.version, after.space, store_format(released)) == (4, before.space, 4)
    assert after.words == before.words and (after.vectors == before.vectors).all()
    assert_is_published_again_unmoved(released)
    assert len(list(released.state.glob("store-*"))) == 1 and not released.faults()


def test_logs_carry_on_and_forgotten_text_stays_out(site):
    unpack("format-1-logs.tar.xz", site)
    site.configure(counts={"window": 2}, training={"dim": 4})
    status = site.once().status()
    assert (status.last_cycle.kind, status.files, status.skipped_records) == ("update", 5, 1)
    assert "latecomer" in site.snapshot() and "lonely" not in site.snapshot()
    copies = [lines(0)[:20], lines(1)[:25], lines(2), lines(2) + lines(3, 5)]
    for number, copy in enumerate(copies):
        site.write(f"copy-{number}", "".join(copy))
    site.once().append("long.log", "w1 w2\n")
    site.append("regrown.log", "w3 w4\n")
    counted = [*lines(0), *lines(3, 10), "w1 w2", "w1 w2", "w3 w4", "w1 latecomer w2"]
    assert site.once().counts() == slow_counts(counted, 2) and not site.faults()


def test_a_damaged_store_is_not_upgraded(released):
    with Database(released.state / "store", writable=False) as old, old.reading() as txn:
        run = bytes(next(txn.items("pairs"))[1])
    path = released.state / "store" / "data.mdb"
    path.write_bytes(path.read_bytes().replace(run, run[:-2] + b"xx"))
    with pytest.raises(StoreError, match=r"damaged.*checksum"):
        released.once()
    assert store_format(released) == 1


@pytest.mark.parametrize("is_killed", [False, True], ids=["full disk", "kill"])
def test_the_upgrade_survives_a_failure_at_any_write(released, tmp_path, monkeypatch, is_killed):
    """A copy taken at a write is what a kill there would leave."""
    expected = slow_counts(COUNTED, blocked=["secret"])
    for failing_step in itertools.count():
        folder, steps = tmp_path / str(failing_step), itertools.count()
        site = QuickSite(shutil.copytree(released.folder, folder, symlinks=True))
        shutil.copy(released.config, site.config)

        def failing(real, steps=steps, failing_step=failing_step, site=site):
            def call(*arguments, **options):
                if (step := next(steps)) == failing_step and is_killed:
                    shutil.copytree(site.state, site.folder / "killed", symlinks=True)
                if step >= failing_step:
                    raise OSError(errno.ENOSPC, "No space left on device")
                return real(*arguments, **options)

            return call

        with monkeypatch.context() as patch:
            for owner, name in ((os, "fsync"), (os, "rmdir"), (Database, "writing")):
                patch.setattr(owner, name, failing(getattr(owner, name)))
            with suppress(OSError), site.pipeline():
                break
        if is_killed:
            shutil.rmtree(site.state)
            (site.folder / "killed").rename(site.state)
        assert site.once().counts() == expected
        assert site.snapshot().version == 4 and len(list(site.state.glob("store-*"))) == 1
    assert failing_step > 10


def test_an_upgrade_changes_neither_the_token_rule_nor_which_files_are_read(released):
    released.write("table.csv", "text\nthe table\n")
    released.write("array.json", '["the array"]')
    released.write("film.srt", "the dog's film")
    assert released.once().rejections().keys() == {"table.csv", "array.json"}
    counted = [*COUNTED, "the dog s film"]
    assert released.counts() == slow_counts(counted, blocked=["secret"])
    released.configure(input={"fields": ["text"]})
    asked = [*counted, "the table", "the array"]
    assert released.once().counts() == slow_counts(asked, blocked=["secret"])


@pytest.mark.parametrize("from_backup", [False, True])
def test_format_2_carries_on(site, from_backup):
    unpack("format-2.tar.xz", site)
    site.configure(input={"unique_by": ["id"]}, training={"dim": 4})
    if from_backup:
        restore(site.settings, site.folder / "backup", ignore_progress)
    site.write("older.txt", "".join(lines(1)[:25]))
    site.append("table.csv", "1,seen before\n3,kitten secret don’t\n")
    counted = ["the secret cat", "don't go", "kitten secret don't"]
    assert site.once().counts() == slow_counts(counted, blocked=["secret"]) and not site.faults()
    assert site.snapshot().words[0] == "kitten" and site.status().last_cycle.kind == "update"


def test_format_2_keeps_its_window_phrases_and_spelling(site):
    unpack("format-2-dated.tar.xz", site)
    site.configure(counts={"phrases": True, "keep_days": 2}, training={"dim": 4})
    assert_is_published_again_unmoved(site)
    site.write("2020-01-05.txt", "".join(sorted(with_phrase(5))))
    held = [line for day in (3, 4, 5) for line in with_phrase(day)]
    assert site.once().counts() == slow_counts_with({"new york"}, held) and not site.faults()
    assert "new york" in site.snapshot() and site.status().last_cycle.kind == "update"


def test_format_2_keeps_its_pretrained_start_without_the_file(site):
    unpack("format-2-pretrained.tar.xz", site)
    site.configure(training={"dim": 4, "pretrained": "start.txt"})
    assert_is_published_again_unmoved(site)
    site.write("b.txt", "".join(lines(1, 10)))
    assert site.once().counts() == slow_counts(lines(0, 10) + lines(1, 10)) and not site.faults()
    np.testing.assert_allclose(site.snapshot()["zebra"], ZEBRA, atol=1e-5)


@pytest.fixture
def keyed(site):
    unpack("format-2.tar.xz", site)
    site.configure(input={"unique_by": ["id"], "on_edit": "replace"}, training={"dim": 4})
    return site


def test_a_record_that_format_2_counted_can_be_corrected_and_forgotten(keyed):
    keyed.once().write("later.csv", "id,text\n1,the other cat\n")
    assert keyed.once().counts() == slow_counts(["the other cat", "don't go"])
    keyed.forget(key=["2"])
    assert keyed.counts() == slow_counts(["the other cat"]) and not keyed.faults()


def test_a_file_that_was_edited_before_the_upgrade_is_replaced(keyed):
    keyed.write("table.csv", "id,text\n2,don't go\n3,a new cat\n")
    assert keyed.once().counts() == slow_counts(["don't go", "a new cat"]) and not keyed.faults()


def test_a_record_of_format_2_whose_file_is_gone_names_the_file_to_forget(keyed):
    (keyed.input / "table.csv").unlink()
    with pytest.raises(RefusedError, match=r"forget all of table\.csv"):
        keyed.once().forget(key=["2"])
    keyed.forget("table.csv")
    assert not keyed.counts()


def test_forgetting_outlives_the_restore_of_a_backup_of_format_2(keyed):
    keyed.once().forget("table.csv")
    restore(keyed.settings, keyed.folder / "backup", ignore_progress)
    assert not keyed.once().counts() and not keyed.faults()


@pytest.mark.parametrize("from_backup", [False, True])
def test_format_3_keeps_its_documents_tags_and_text_vectors(site, from_backup):
    unpack("format-3.tar.xz", site)
    site.configure(**FORMAT_3)
    before = site.snapshot()
    np.testing.assert_allclose(before.encode(["w1 w2"])[0], W1_W2, atol=1e-5)
    if from_backup:
        restore(site.settings, site.folder / "backup", ignore_progress)
    site.write("again.csv", records(0))
    site.write("more.csv", records(1))
    site.once().run("forget", "--where", "half=1")
    held = with_phrase(0)[2::2] + with_phrase(1)[::2]
    assert site.counts() == slow_counts_with({"new york"}, held) and not site.faults()


def test_text_vectors_of_format_3_stay_until_they_are_learned_anew(site):
    unpack("format-3.tar.xz", site)
    site.configure(**FORMAT_3)
    before = site.snapshot()
    assert site.once().snapshot().version == before.version
    site.write("one.csv", "id,half,text\nx,0,w1 w2\n")
    after = site.once().snapshot()
    assert after.text_space == before.text_space and not after.encode("yorkshire").any()
    assert after.encode("w1 w2") @ W1_W2 > 0.99
    site.write("more.csv", records(1))
    assert site.once().snapshot().encode("yorkshire").any()


def test_format_4_opens_whole_and_carries_on(site):
    unpack("format-4.tar.xz", site)
    site.configure(**FORMAT_4)
    before, (id, score) = site.snapshot(), W1_YORKSHIRE_HIT
    hit = before.search("w1 yorkshire", where=["half=0", "half=1"])[0]
    assert (hit.id, hit.score) == (id, pytest.approx(score, abs=1e-5))
    assert before.document("0-11").text == "w1 new york"
    assert before.classify("w1 new york") == pytest.approx(W1_NEW_YORK_LABEL, abs=1e-5)
    np.testing.assert_allclose(before.encode("w1 yorkshire"), W1_YORKSHIRE, atol=1e-5)
    site.write("again.csv", records(0))
    site.write("one.csv", "id,half,text\nx,0,w1 w2\n")
    held = [*with_phrase(0)[1:], "w1 w2"]
    assert site.once().counts() == slow_counts_with({"new york"}, held) and not site.faults()
    assert site.snapshot().encode("w1 yorkshire") @ W1_YORKSHIRE > 0.99
    hit = site.snapshot().document("0-11")
    assert (hit.source, hit.line, hit.fields) == ("again.csv", 13, {"half": "1"})
    assert (site.status().labels["documents"], site.status().pairs["count"]) == (30, 1)


def test_a_pickled_embedder_of_release_0_2_transforms_and_carries_on():
    embedder = pickle.loads(lzma.decompress((FIXTURES / "embedder-0.2.pickle.xz").read_bytes()))
    before = embedder.snapshot_
    mean = (before["w1"] + before["w2"]) / 2
    np.testing.assert_allclose(embedder.transform(["w1 w2"])[0], mean, atol=1e-6)
    after = pickle.loads(pickle.dumps(embedder)).partial_fit(["w1 latecomer"]).snapshot_
    assert after.space == before.space and after.manifest["totals"]["tokens"] == 122


def test_an_append_to_a_cut_line_of_format_1_replaces_only_that_line(site):
    unpack("format-1-cut.tar.xz", site)
    site.configure(training={"dim": 4})
    with site.once().store() as (store, _):
        churn = store.totals.token_churn
    site.append("cut.log", "4 w5\n")
    with site.once().store() as (store, _):
        assert store.totals.token_churn - churn == 4 + 5
    assert site.counts() == slow_counts([*lines(0, 100), "w1 w2 w3 w4 w5"]) and not site.faults()


RECORD_FILES = ["counted.jsonl", "forgotten.jsonl", "deleted.jsonl", "forgotten-and-deleted.jsonl"]
RECORD_FILES += ["table.csv", "rows.parquet"]


def rows(seed):
    return [{"id": f"{seed}-{n}", "text": line.strip()} for n, line in enumerate(lines(seed, 12))]


@pytest.fixture(params=["store", "backup"])
def with_records(site, request):
    unpack("format-3-records.tar.xz", site)
    rule = {"match": "keyed.jsonl", "unique_by": ["id"], "tags": ["place"]}
    site.configure(input={"rules": [rule]}, training={"dim": 4})
    before = site.snapshot()
    if request.param == "backup":
        restore(site.settings, site.folder / "backup", ignore_progress)
    # A restore publishes anew, and another CPU may round the whitening's last bit differently.
    np.testing.assert_allclose(site.once().snapshot().vectors, before.vectors, atol=1e-6)
    assert not site.faults() and not site.status().warnings
    return site


def test_an_upgraded_store_gains_documents_and_labels_from_its_files(with_records):
    site = with_records
    tokens = site.once().published_tokens()
    site.configure(search={"searchable": True}, training={"label": "place"})
    snapshot = site.once().snapshot()
    assert snapshot.search("second key")[0].line == 2 and site.published_tokens() == tokens
    assert snapshot.classify("third")[0] == "Orléans" and site.status().unfilled_documents == 12


def test_records_of_format_3_are_known_when_written_anew(with_records):
    site, before = with_records, with_records.counts()
    for seed in (0, 1, 4, 5):
        anew = [row | {"more": 1} for row in reversed(rows(seed))]
        site.write(f"new-{seed}.json", json.dumps(rows(seed)[1:], sort_keys=True, indent=1))
        site.write(RECORD_FILES[seed], {4: as_csv, 5: as_parquet}.get(seed, as_jsonl)(anew))
    assert site.once().counts() == before and not site.faults()


def test_records_of_format_3_whose_files_were_gone_are_known_as_they_were_written(with_records):
    site, before = with_records, with_records.counts()
    for seed in (2, 3):
        site.write(f"back-{seed}.jsonl", as_jsonl(rows(seed)[:10]))
    assert site.once().counts() == before
    for seed in (2, 3):
        site.write(f"back-{seed}.jsonl", as_jsonl([r | {"more": 1} for r in rows(seed)[:10]]))
    assert site.once().counts() == before


def test_format_3_forgets_by_its_own_spellings_and_by_path(with_records):
    site = with_records
    site.forget("monday.txt", where=["place=2.50", "place=Orl\u00e9ans"], key=["\u00e9"])
    kept = [line for seed in (0, 2, 4, 5, 7) for line in lines(seed, 12)]
    assert site.counts() == slow_counts(kept)
    site.append("keyed.jsonl", '{"id": "1.1", "text": "same key"}\n')  # as that store's rule has it
    assert site.once().counts() == slow_counts(kept) and not site.faults()


@pytest.mark.parametrize("name", ["format-1", "format-2", "format-3"])
def test_a_snapshot_of_any_release_can_be_saved(site, tmp_path, name):
    unpack(f"{name}.tar.xz", site)
    site.snapshot().save(tmp_path / "saved")
    assert (
        glove_stream.open_snapshot(tmp_path / "saved", verify=True).words == site.snapshot().words
    )
