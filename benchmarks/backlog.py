"""Billions of generated tokens, on this host and on a cluster of two workers."""

import argparse
import os
import shutil
import subprocess
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_128

from benchmarks.support import generated
from benchmarks.support.scoring import Table, timed
from glove_stream.machine.durable import stamp_of
from tests.harness.dask_cluster import DaskCluster, Relay
from tests.harness.site import Site, cpu_seconds, folder_bytes, memory_mb

SMALL, BILLION = 300_000_000, 1_000_000_000
PARTS = ("cluster", "largest", "baseline")


class Counting(NamedTuple):
    """Up to the last commit before training."""

    seconds: float
    reading_seconds: float
    cpu_seconds: float
    scratch_bytes: int


class Benchmark:
    def __init__(self, options):
        self.options, self.table = options, Table()
        self.text, self._small = options.folder.absolute() / "text", None
        self.text.mkdir(parents=True, exist_ok=True)
        self._warm_up(self.site("warm-up", 0))

    def site(self, name, tokens):
        shutil.rmtree(folder := self.text.with_name(name), ignore_errors=True)
        site = Site(folder, training={"spelling": 0}, counts={"max_words": 1_000_000})
        for number in range(tokens // generated.FILE_TOKENS):
            if not (file := self.text / f"{number:04}.txt").exists():
                file.write_bytes(generated.zipf_file(number))
            os.link(file, site.input / file.name)
        os.sync()
        return site

    @property
    def small(self):
        """A local count of 0.3B tokens, and the digest of its store."""
        if self._small is None:
            site = self.site("local", SMALL)
            self._small = _counting(site), _digest(site)
            self._note("0.3B tokens", self._small[0], site)
        return self._small

    def cluster(self):
        table, (local, digest) = self.table, self.small
        one, two = (self._on_workers(count)[0] for count in (1, 2))
        table.ratio("One worker against two", one.seconds, two.seconds)
        table.ratio("The writer's CPU, against local counting", two.cpu_seconds, local.cpu_seconds)
        _, site, relay = self._on_workers(2, is_watched=True)
        table.note("Equal counts, with one of two workers killed", _digest(site) == digest)
        stored = (site.state / "store" / "data.mdb").stat().st_size
        table.ratio(
            "To and from the writer, against the store", relay.bytes / 1e9, stored / 1e9, "GB"
        )
        shutil.rmtree(site.folder)

    def largest(self):
        table, tokens, small = self.table, self.options.tokens, self.small[0]
        site, start, peak = self.site("largest", tokens), time.perf_counter(), 0

        def watch(run, _report):
            nonlocal peak
            peak = max(peak, memory_mb(run.pid, "RssAnon"))

        counting = _counting(site, watch=watch, goes_on=True)
        table.note("From nothing", f"{time.perf_counter() - start:.0f} s, {peak:.0f} MiB anonymous")
        self._note(f"{tokens / 1e9:g}B tokens", counting, site)
        each = 1e9 * counting.seconds / tokens, 1e9 * small.seconds / SMALL
        table.ratio("Counting a token, against at 0.3B", *each, "ns")
        snapshot = site.snapshot()
        table.note("Its totals", snapshot.manifest["totals"])
        table.note("Its stages, in seconds", site.report()["last_cycle"]["seconds"])
        topics = map(generated.topic_words, range(generated.TOPICS))
        found = [word in words for words in topics for word, _ in snapshot.most_similar(words[0])]
        table.note("Neighbours within a word's topic", f"{np.mean(found):.3f}")
        table.note("verify passes, in seconds", f"{timed(site.run, 'verify'):.0f}")
        shutil.rmtree(site.folder)

    def baseline(self):
        ours = _counting(site := self.site("billion", BILLION))
        self._note("1B tokens", ours, site)
        if python := self.options.baseline:
            sites = self.site("warm-up", 0), self.site("billion", BILLION)
            for each in sites:
                each.python = (python,)
            self._warm_up(sites[0])
            self.table.ratio("Against the baseline", ours.seconds, _counting(sites[1]).seconds)
        shutil.rmtree(site.folder)

    def _warm_up(self, site):
        """Fills numba's cache, with a backlog of some batches."""
        site.configure(training={"memory_mb": 8, "epochs": 1})
        site.write("a.txt", generated.zipf_file(0)[:2_000_000])
        site.run("run", "--once", cwd=site.folder)

    def _on_workers(self, count, is_watched=False):
        """A watched run goes through a relay that counts its bytes, and loses a worker."""
        site = self.site("remote", SMALL)
        with ExitStack() as stack:
            cluster = stack.enter_context(closing(DaskCluster(site.folder)))
            cluster.add_workers(count)
            relay = stack.enter_context(closing(Relay(cluster.address))) if is_watched else None

            def watch(_run, report):
                if (
                    relay
                    and report.get("activity") == "counting"
                    and (report["progress"] or 0) > 0.3
                ):
                    cluster.workers[0].kill()

            counting = _counting(site, "--cluster", (relay or cluster).address, watch=watch)
            assert (cluster.workers[0].poll() is not None) == is_watched
            others = sum(cpu_seconds(worker.pid) for worker in cluster.workers[is_watched:])
            shares = f"workers {others:.0f} s, scheduler {cpu_seconds(cluster.scheduler.pid):.0f} s"
        self._note(f"Workers: {count}; one killed: {is_watched}; CPU of {shares}", counting, site)
        return counting, site, relay

    def _note(self, name, counting, site):
        self.table.note(
            name,
            f"counted in {counting.seconds:.0f} s ({counting.reading_seconds:.0f} s reading), "
            f"with {counting.cpu_seconds:.1f} s of the writer's CPU; scratch "
            f"{counting.scratch_bytes / 1e9:.1f} GB, state {folder_bytes(site.state) / 1e9:.1f} GB",
        )


def _counting(site, *options, watch=lambda _run, _report: None, goes_on=False):
    start, stamp, scratch, reading = time.perf_counter(), None, 0, 0
    with (
        open(site.log, "ab") as log,
        subprocess.Popen(
            site.command("run", "--once", *options), stderr=log, cwd=site.folder
        ) as run,
    ):
        while (report := site.report()).get("activity") != "training":
            assert run.poll() is None, site.log.read_text()
            # The status may lag by a second, which would take in some of the training.
            if (now := stamp_of(site.state / "store" / "left-as")) != stamp:
                stamp, seconds, cpu = now, time.perf_counter() - start, cpu_seconds(run.pid)
                with suppress(FileNotFoundError):
                    scratch = max(scratch, folder_bytes(site.state / "store" / "scratch"))
            if report.get("activity") == "reading":
                reading = time.perf_counter() - start
            watch(run, report)
            time.sleep(0.1)
        while goes_on and run.poll() is None:
            watch(run, {})
            time.sleep(0.1)
        assert not run.returncode, site.log.read_text()
        run.kill()
    return Counting(seconds, reading, cpu, scratch)


def _digest(site):
    """Of the words by id, and of every cell."""
    keys, values = xxh3_128(), xxh3_128()
    with site.store() as (store, txn):
        words = store.vocabulary.spellings(txn, np.arange(store.totals.word_ids))
        for cells in (shard.read() for shard in store.pairs.shards(txn)):
            keys.update(cells.keys)
            values.update(cells.values)
    return xxh3_128("\n".join(words).encode()).digest(), keys.digest(), values.digest()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="with room for 14 bytes a token; it keeps the text"
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--tokens", type=int, default=3 * BILLION, help="of the largest run")
    parser.add_argument("--baseline", metavar="PYTHON", help="that has another glove-stream")
    benchmark = Benchmark(options := parser.parse_args())
    for part in options.only:
        getattr(benchmark, part)()
