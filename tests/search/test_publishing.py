"""Documents in versions: what they follow, what they share, and what they must not hold."""

import datetime
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pyarrow.parquet
import pytest

import glove_stream
from glove_stream import SnapshotError
from glove_stream.pipeline.commands import upkeep
from glove_stream.pipeline.commands.messages import Forget
from glove_stream.pipeline.steps import FINAL, Step
from glove_stream.snapshots.mapped import documents_of
from tests.harness.site import folder_bytes
from tests.support import all_hits, articles, as_csv, as_jsonl, bytes_under


@pytest.fixture
def site(site):
    site.configure(search={"searchable": True}, training={"epochs": 2}, snapshots={"keep": 20})
    return site


def texts(site, version=None):
    return sorted(hit.text for hit in all_hits(site.snapshot(version)))


def lines(seed, count):
    return "\n".join(articles(seed, count)) + "\n"


def test_without_searchable_nothing_holds_the_text_and_it_is_filled_in_later(site):
    site.configure(search={"searchable": False}, input={"tags": ["team"], "unique_by": ["id"]})
    site.write(
        "a.csv", as_csv([{"id": "Id-1", "text": "Own Text", "team": "Blue", "title": "Shown"}])
    )
    gone = site.write("b.txt", "lost text\n")
    site.once()
    gone.unlink()
    assert not re.search(
        b"Id-1|Own Text|Blue", bytes_under(site.state) + bytes_under(site.snapshots)
    )
    assert "search.searchable = true" in site.run("search", "text", expect=1).stderr
    site.configure(search={"searchable": True})
    assert texts(site.once()) == ["Own Text"] and site.status().unfilled_documents == 1
    site.configure(search={"show": ["title", "absent"]}, input={"tags": ["team", "title"]})
    hit = site.once().snapshot().document("Id-1")
    assert (hit.line, hit.tags["team"], hit.fields) == (2, ["Blue"], {"title": "Shown"})
    assert site.published_tokens() == 4 and not site.status().warnings
    site.configure(search={"searchable": False})
    site.once().run("compact")
    assert not re.search(
        b"Id-1|Own Text", bytes_under(site.state) + bytes_under(site.snapshot().path)
    )
    assert "forgot 1 documents" in site.forget(where=["title=Shown"])


def test_corrections_expiry_undo_and_restore_show_in_the_next_version(site):
    site.configure(input={"unique_by": ["id"], "on_edit": "replace", "date_field": "day"})
    site.configure(counts={"keep_days": 10})

    def write(name, day, **own):
        site.write(
            name, as_jsonl({"id": k, "text": v, "day": f"2020-01-{day:02}"} for k, v in own.items())
        )
        return site.once()

    write("a.jsonl", 1, a="oldest text")
    assert texts(write("b.jsonl", 9, b="wrong text", c="a longer third text")) == [
        "a longer third text",
        "oldest text",
        "wrong text",
    ]
    site.run("backup", site.folder / "backup")
    assert texts(write("c.jsonl", 15, b="right text")) == ["a longer third text", "right text"]
    site.run("compact")
    assert b"oldest text" not in bytes_under(site.state)
    site.forget(key=["c"])
    assert texts(site) == ["right text"]
    site.forget(key=["c"], undo=True)
    assert texts(site) == ["a longer third text", "right text"]
    (site.input / "c.jsonl").unlink()
    site.run("restore", site.folder / "backup")
    assert texts(site) == ["a longer third text", "oldest text", "wrong text"]


@pytest.mark.usefixtures("short_stretches", "small_parts")
def test_a_long_line_is_one_document_with_its_own_text(site):
    site.configure(input={"on_edit": "replace"})
    long = "  ".join(articles(0, 20))
    for text in (long[:3000], long, long[:-500] + "edited"):
        site.write("a.txt", f"first\n{text}\nlast\n")
        hits = sorted(all_hits(site.once().snapshot()), key=lambda hit: hit.line)
        assert [(hit.line, hit.text) for hit in hits] == [(1, "first"), (2, text), (3, "last")]


def test_a_record_lies_in_the_file_that_repeats_it_once_its_own_has_gone(site):
    site.configure(input={"unique_by": ["id"], "on_edit": "replace", "on_delete": "remove"})
    first = site.write("monday.csv", "id,text\n1,one text\n2,two text\n")
    second = site.once().write("tuesday.csv", "id,text\n3,three text\n1,one text\n")
    site.once()
    first.unlink()
    for name in ("tuesday.csv", "moved.csv"):
        second = second.rename(site.input / name)
        hit = site.once().snapshot().document(1)
        assert (hit.source, hit.line, len(texts(site))) == (name, 3, 2)


def test_versions_share_what_has_not_changed_and_give_others_no_rights(site):
    file = site.write("a.txt", lines(0, 400))
    site.once().write("b.txt", lines(1, 2))
    file.rename(site.input / "renamed.txt")
    files = [path.stat() for path in (site.once().snapshot().path / "documents").iterdir()]
    shared = sum(each.st_size for each in files if each.st_nlink == 2)
    assert shared > 0.9 * sum(each.st_size for each in files)
    assert {each.st_mode & 0o777 for each in files} == {0o640}
    assert site.status().disk.snapshots_bytes < folder_bytes(site.snapshots) - shared // 2


def test_many_small_cycles_leave_few_segments_and_a_short_journal(site):
    with site.pipeline() as pipeline:
        for number in range(24):
            site.write(f"{number}.txt", lines(number, 2))
            pipeline.intake.enqueue(pipeline.intake.scan())
            while pipeline.step(FINAL):
                pass
    assert len(documents_of(site.snapshot()).segments) <= 4 and len(texts(site)) == 48
    with site.store() as (_, txn):
        assert len(list(txn.keys("details", b"j"))) == 1


@pytest.mark.parametrize("keeps_time", [False, True])
def test_a_damaged_segment_is_found_by_verify_and_is_never_shared(site, monkeypatch, keeps_time):
    monkeypatch.setattr("glove_stream.snapshots.search.files._LEAST_BYTES_MAPPED", 0)
    site.write("a.txt", lines(0, 2000))
    folder = site.once().snapshot().path
    largest = max((folder / "documents").iterdir(), key=lambda path: path.stat().st_size)
    status = largest.stat()
    with open(largest, "r+b") as file:
        file.seek(5000)
        file.write(b"damage")
    if keeps_time:
        os.utime(largest, ns=(status.st_atime_ns, status.st_mtime_ns))
        site.write("b.txt", "more text")
    assert largest.name in site.faults()["snapshots"][0]
    with pytest.raises(SnapshotError, match="fails its checksum"):
        site.snapshot().save(site.folder / "saved")
    assert glove_stream.open_snapshot(site.once().snapshots, verify=True).version == 2


def test_a_state_folder_that_is_put_back_is_indexed_anew(site):
    site.write("a.txt", "first text\n")
    shutil.copytree(site.once().state, site.folder / "copy", symlinks=True)
    lost = site.write("b.txt", "lost text\n")
    shutil.rmtree(site.once().state)
    (site.folder / "copy").rename(site.state)
    lost.unlink()
    site.write("c.txt", "other text\n")
    assert texts(site.once()) == ["first text", "other text"]


@pytest.fixture
def with_secret(site):
    """Version 1 is from before it; 2 holds its first form, and 3 that dead and the second."""
    site.configure(input={"unique_by": ["id"], "on_edit": "replace"})
    site.write("a.txt", lines(0, 100))
    for name, text in (("b.csv", "First Secret"), ("c.csv", "Second Secret")):
        site.once().write(
            name, as_csv([{"id": f"o{name}", "text": lines(1, 9)}, {"id": "k", "text": text}])
        )
    return site.once()


def test_forget_takes_the_documents_out_of_every_version_that_holds_one(with_secret):
    site = with_secret
    site.run("pin", 2)
    site.run("rollback", 3)
    live = glove_stream.LiveSnapshot(site.snapshots, check_seconds=0)
    assert "older versions 2, 3 (pinned: 2; held as latest: 3)" in site.forget(key=["k"])
    assert b" Secret" not in bytes_under(site.snapshots) and not site.faults()
    assert len(texts(site, 1)) == 100 and len(texts(site, 4)) == 102
    with pytest.raises(SnapshotError, match="taken out"):
        live.current.search("secret")
    assert "the" in live.current
    live.current.save(site.folder / "saved")
    site.run("verify", "--snapshot", site.folder / "saved")


@pytest.mark.parametrize("searchable", [True, False])
def test_a_kill_before_the_older_versions_are_reached_is_made_good(with_secret, searchable):
    site = with_secret
    site.configure(search={"searchable": searchable})
    with site.pipeline() as pipeline:
        upkeep.forget(pipeline, Forget([], [], [], False, ["k"]))
        while pipeline.step(FINAL) is not Step.PUBLISH:
            pass
    assert b" Secret" in bytes_under(site.snapshots)
    assert b" Secret" not in bytes_under(site.once().snapshots)


def test_a_purge_leaves_no_trace_of_a_document_that_was_only_dead(with_secret):
    site = with_secret
    site.forget(key=["k"], purge=True)
    assert b"secret" not in (bytes_under(site.state) + bytes_under(site.snapshots)).lower()


def test_a_forgotten_word_is_blanked_in_all_that_is_kept_and_in_later_text(site):
    site.configure(input={"tags": ["who"], "unique_by": ["id"]}, search={"show": ["title"]})
    record = {
        "id": "u-bob",
        "text": "BOB, ﬁne ｂｏｂ; (Bo\u00adb) bobby",
        "who": "Bob",
        "title": "Dear Bob",
    }
    site.write("bob.jsonl", as_jsonl([record, {"id": 2, "text": ["x", "Bob"]}]))
    site.once().run("backup", site.folder / "backup")
    said = site.forget(words=["bob"])
    assert "ids still hold a forgotten word: u-bob" in said and "word: bob.jsonl" in said
    site.write("later.txt", "我叫Bob。Hi bob\n")
    for _ in range(2):
        hit = site.once().snapshot().document("u-bob")
        assert texts(site) == ["_, ﬁne _; (_) bobby", "x _", "我叫_。Hi _"]
        assert (hit.tags, hit.fields) == ({"who": ["_"]}, {"title": "Dear _"})
        assert b"Dear Bob" not in bytes_under(site.snapshots)
        site.run("restore", site.folder / "backup")


def test_a_document_with_no_key_can_be_forgotten_by_the_id_of_its_hit(site):
    site.write("a.txt", "one line\nanother line\n")
    site.run("forget", "--key", site.once().snapshot().search("another")[0].id)
    assert texts(site.once()) == ["one line"]


def test_a_reader_needs_neither_numba_nor_the_store_and_others_get_only_the_vectors(site):
    site.write("a.txt", lines(0, 20))
    shutil.rmtree(site.once().state)
    program = """if True:
        import os, sys, glove_stream
        assert glove_stream.open_snapshot(".").search("s1w1")
        assert not {"numba", "lmdb"} & {*sys.modules}
        if os.getuid() == 0:
            os.setgroups([]), os.setresgid(*[65534] * 3), os.setresuid(*[65534] * 3)
            snapshot = glove_stream.Snapshot(glove_stream.snapshots.layout.Path("v00000001"))
            assert "s1w1" in snapshot
            try:
                snapshot.search("s1w1")
            except glove_stream.SnapshotError as error:
                sys.exit("group" not in str(error))
            sys.exit("another account could search")
    """
    subprocess.run([sys.executable, "-c", program], cwd=site.snapshots, check=True)


def test_the_export_has_each_live_document_with_its_vector(site):
    site.configure(input={"tags": ["team"], "unique_by": ["id"], "on_edit": "replace"})
    records = [{"id": n, "text": text, "team": "a"} for n, text in enumerate(articles(0, 20))]
    site.write("2020-01-02.csv", as_csv(records))
    site.once().write("2020-01-02.csv", as_csv(records[1:]))
    site.once().run("export", out := site.folder / "out.parquet", "--format", "documents")
    first, *others = pyarrow.parquet.read_table(out).to_pylist()
    assert first.pop("vector") == pytest.approx(site.snapshot().encode(records[1]["text"]))
    place = {"id": "1", "source": "2020-01-02.csv", "line": 2, "date": datetime.date(2020, 1, 2)}
    assert first == place | {"tags": ["team=a"], "fields": "{}", "text": records[1]["text"]}
    assert len(others) == 18 and not out.stat().st_mode & 0o007


@pytest.mark.skipif(not shutil.which("rsync"), reason="rsync is not installed")
def test_a_pull_shares_documents_and_takes_out_those_of_older_versions(site, monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    copy, script = site.folder / "copy", Path(__file__).parents[2] / "deploy/pull-snapshots.sh"

    def pull():
        subprocess.run([script, site.once().snapshots, copy], check=True)
        return max((copy / "latest/documents").iterdir(), key=lambda path: path.stat().st_size)

    site.write("a.txt", lines(0, 300))
    pull()
    site.write("b.txt", "The Secret\n")
    assert pull().stat().st_nlink == 2 and b"The Secret" in bytes_under(copy)
    site.forget("b.txt")
    assert pull().stat().st_mode & 0o007 == 0 and b"The Secret" not in bytes_under(copy)
    site.run("verify", "--snapshot", copy)
    assert glove_stream.open_snapshot(copy, 1).search("the")
    pull().write_bytes(b"damaged")
    site.write("c.txt", "more text\n")
    assert pull().stat().st_nlink == 1 and glove_stream.open_snapshot(copy).search("more")
