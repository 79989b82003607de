import json
import random
import shutil
import socket
import time
from contextlib import closing
from pathlib import Path

import pytest

import glove_stream
from glove_stream.counts import pair_kernels
from glove_stream.errors import GloveStreamError
from glove_stream.service.cluster import link
from glove_stream.service.oneshot import run_once
from glove_stream.text.tokens import scan_kernel
from tests.harness.dask_cluster import DaskCluster, Relay
from tests.support import filler, ignore_progress, random_lines, slow_counts, topical_text


@pytest.fixture
def cluster(tmp_path):
    with closing(DaskCluster(tmp_path)) as started:
        yield started


def fill(site):
    """Several batches of text and of dated records. Returns the lines of each file."""
    site.configure(training={"memory_mb": 1, "epochs": 2}, input={"date_field": "day"})
    site.configure(counts={"min_count": 3})
    texts = {}
    for number in range(1, 9):
        lines = random_lines(random.Random(number), 500, words=2000)
        records = (
            {"day": f"2020-0{number}-0{1 + n // 300}", "text": t} for n, t in enumerate(lines)
        )
        name = f"{number}.jsonl" if number % 2 else f"2021-0{number}-01.txt"
        site.write(name, "\n".join(map(json.dumps, records) if number % 2 else lines))
        texts[name] = lines
    return texts


def when(stage, share, act):
    """A callback that acts once a stage has got so far."""
    return lambda now, done: now == stage and done > share and act()


def test_a_cluster_that_loses_workers_makes_an_ordinary_store(
    site, other_site, cluster, monkeypatch
):
    texts = fill(site) | fill(other_site)
    other_site.once()
    cluster.add_workers(3)

    def kill_two(stage, done):
        when("reading", 0.4, cluster.workers[0].kill)(stage, done)
        when("counting", 0.6, cluster.workers[1].kill)(stage, done)

    with monkeypatch.context() as patch:  # so the writer neither tokenizes nor counts
        patch.delattr(scan_kernel, "scan")
        patch.delattr(pair_kernels, "count_pairs")
        run_once(site.settings, kill_two, cluster.address)
    assert [worker.poll() for worker in cluster.workers] == [-9, -9, None]
    assert site.counts() == other_site.counts() and not site.faults()
    assert site.tokens_by_day() == other_site.tokens_by_day() and len(site.tokens_by_day()) == 12
    assert (site.snapshot().vectors == other_site.snapshot().vectors).all()

    shutil.copyfile(site.input / "1.jsonl", site.input / "copy.jsonl")
    site.write("tiny.txt", "\n".join(texts.setdefault("tiny.txt", ["a few words"])))
    run_once(site.settings, ignore_progress, cluster.address)
    site.forget("3.jsonl")
    site.write("later.txt", "one more line")
    kept = [line for name, lines in texts.items() if name != "3.jsonl" for line in lines]
    assert site.once().counts() == slow_counts([*kept, "one more line"])


def test_each_fault_of_a_cluster_is_named_and_loses_nothing(site, cluster, tmp_path, monkeypatch):
    lines = [line for lines in fill(site).values() for line in lines]

    def refusal(on_progress=ignore_progress, address=cluster.address):
        with pytest.raises(GloveStreamError) as raised:
            run_once(site.settings, on_progress, address)
        assert not site.rejections()
        return str(raised.value)

    with monkeypatch.context() as patch:
        patch.setattr(link, "_WORKERLESS_SECONDS", 0.1)
        assert "has had no worker" in refusal()

    other = tmp_path / "other-release" / "glove_stream"
    shutil.copytree(
        Path(glove_stream.__file__).parent, other, ignore=shutil.ignore_patterns("*.nb?")
    )
    (other / "machine" / "added.py").write_text("NEW = True")
    cluster.add_workers(1, PYTHONPATH=str(other.parent))
    assert "install the same on every worker" in refusal()
    cluster.workers[0].terminate()
    cluster.workers[0].wait()

    cluster.add_workers(1)
    with monkeypatch.context() as patch:  # a path that means another folder to each process
        patch.chdir(site.input.parent)
        site.configure(paths={"input": "/proc/self/cwd/input"})
        assert "a worker cannot see /proc/self/cwd/input/1.jsonl" in refusal()
    site.configure(paths={"input": "data/input"})
    assert site.status().tokens == 0

    with monkeypatch.context() as patch, closing(Relay(cluster.address)) as relay:

        def stall():  # the scheduler still answers short questions
            relay.longest = 20_000
            patch.setattr(link, "_LOOK_SECONDS", 0.1)
            patch.setattr(link, "_STALLED_SECONDS", 1)

        assert "has stalled" in refusal(when("reading", 0.4, stall), relay.address)
    assert 0 < site.status().tokens < len(" ".join(lines).split())

    assert "has gone; nothing is lost" in refusal(when("counting", 0.7, cluster.scheduler.kill))
    assert site.once().counts() == slow_counts(lines) and not site.faults()


def test_a_result_may_take_many_polls_to_arrive(site, cluster, monkeypatch):
    monkeypatch.setattr(link, "_POLL_SECONDS", 1e-4)
    monkeypatch.setattr(link, "_LOOK_SECONDS", 0.01)
    site.configure(training={"epochs": 1})
    site.write("a.txt", text := filler(0))
    cluster.add_workers(1)
    deadline = time.monotonic() + 120

    def give_up_if_stuck(_stage, _done):
        assert time.monotonic() < deadline

    run_once(site.settings, give_up_if_stuck, cluster.address)
    assert site.counts() == slow_counts(text.splitlines())


def test_the_command_starts_a_local_cluster(site):
    site.configure(training={"threads": 1})
    site.write("a.txt", text := topical_text(0))
    assert "with 1 worker threads" in site.run("run", "--once", "--cluster", "local").stderr
    assert site.counts() == slow_counts(text.splitlines()) and site.snapshot().version == 1
    assert "needs --once" in site.run("run", "--cluster", "local", expect=2).stderr


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:{}", "nonsense://127.0.0.1:{}"])
def test_an_address_with_no_scheduler_is_refused(site, monkeypatch, address):
    monkeypatch.setattr(link, "_CONNECT_SECONDS", 0.2)
    site.write("a.txt", "some text")
    with socket.socket() as reserved, pytest.raises(GloveStreamError, match="no Dask scheduler"):
        reserved.bind(("127.0.0.1", 0))
        run_once(site.settings, ignore_progress, address.format(reserved.getsockname()[1]))


def test_a_scheduler_with_another_python_or_no_numpy_is_named(cluster):
    from distributed import Client

    with Client(cluster.address) as client:
        versions = client.get_versions()
    link._check_environments(versions)
    del versions["scheduler"]["packages"]["numpy"]
    with pytest.raises(GloveStreamError, match="the scheduler has no numpy"):
        link._check_environments(versions)
    versions["scheduler"]["host"]["python"] = "3.9.1.final.0"
    with pytest.raises(GloveStreamError, match=r"the scheduler runs Python 3\.9,"):
        link._check_environments(versions)
