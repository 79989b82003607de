"""A large corpus beside an earlier release, a billion generated tokens, and a cluster."""

import os
import shutil
import subprocess
import time
from contextlib import closing
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks import generated
from benchmarks.parts import parser_for, run_parts
from benchmarks.scoring import Scorer, Table, four
from glove_stream.machine.durable import stamp_of
from glove_stream.storage.sparse.cells import concatenate
from tests.dask_cluster import DaskCluster
from tests.site import Site, cpu_seconds, folder_bytes, memory_mb

SEEDS = 3
REPEATS = 5
FILE_BYTES = 1 << 20
ONE_OFF_WORDS = 10_000_000


def timed(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


class Benchmark:
    def __init__(self, data, scratch, options):
        self.scratch, self.options = scratch, options
        self.scorer, self.table = Scorer(data), Table()
        self.shared_files = sorted((data / "corpus").iterdir())
        made = sorted(options.large.absolute().iterdir())
        self.held_out = [file for file in made if file.name.startswith("overlap")]
        self.files = self.shared_files + [file for file in made if file not in self.held_out]
        self._own_seconds = options.seconds
        for python in (None, options.release):  # fills numba's caches
            site = self.site("warm-up", self.files[:1], python)
            site.measure_once()
            site.add(self.files[1])
            site.measure_once()

    def site(self, name, files, python=None, **training):
        shutil.rmtree(self.scratch / name, ignore_errors=True)
        site = Site(self.scratch / name, training=training)
        if python:
            site.python = [python, "-P"]  # -P keeps this checkout off the release's path
        else:
            site.configure(training={"spelling": 0})
        for file in files:
            (site.input / file.name).symlink_to(file)
        return site

    @cached_property
    def own_seconds(self):
        """From nothing on the large corpus."""
        return self._own_seconds or self.site("ours", self.files).measure_once().seconds

    def beside_release(self):
        table, sites, runs, alone = self.table, {}, {"ours": [], "theirs": []}, []
        for seed in range(self.options.runs):
            for name, python in (("theirs", self.options.release), ("ours", None)):
                sites[name] = site = self.site(name, self.files, python, seed=seed)
                runs[name].append((*site.measure_once(), *self.scorer.snapshot(site.snapshot())))
                stages = site.report()["last_cycle"]["seconds"]
                table.note(f"Seed {seed}, {name}", f"{np.round(runs[name][-1], 1)}; {stages}")
            if seed < self.options.single_thread_runs:
                alone.append(self._on_one_thread(sites["ours"], seed) / runs["ours"][-1][0])
        ours, theirs = np.array(runs["ours"]), np.array(runs["theirs"])
        self._own_seconds = np.median(ours[:, 0])
        table.ratio("From nothing", self._own_seconds, np.median(theirs[:, 0]), 0.6)
        peak = ours[:, 1].max()
        table.check("Its anonymous memory", f"{peak:.0f} MiB", 2048, peak <= 2048)
        new, old = ours[:SEEDS, 3:].mean(axis=0), theirs[:SEEDS, 3:].mean(axis=0)
        table.check("Scores", f"{four(new)} against {four(old)}", -0.5, all(new - old >= -0.5))
        if alone:
            gain = np.median(alone)
            table.check("Two threads against one", f"{gain:.2f}", 1.8, gain >= 1.8)
        self._running(sites["ours"], sites["theirs"])

    def _on_one_thread(self, two, seed):
        one = self.site("one-thread", self.files, seed=seed, threads=1)
        seconds = one.measure_once().seconds
        is_same = one.snapshot().manifest["checksums"] == two.snapshot().manifest["checksums"]
        self.table.check("One thread's snapshot", f"{seconds:.1f} s", "The same bytes", is_same)
        shutil.rmtree(one.folder)
        return seconds

    def _running(self, *sites):
        text = b"".join(file.read_bytes() for file in self.held_out[:8])
        pieces = (text[start : start + FILE_BYTES] for start in range(0, len(text), FILE_BYTES))
        files = [piece[: piece.rfind(b"\n") + 1] for piece in islice(pieces, 3 * REPEATS)]
        rounds = [
            [self._one_round(site, files[3 * number : 3 * number + 3]) for site in sites]
            for number in range(REPEATS)
        ]
        *medians, _ = np.median(rounds, axis=0).T
        # By chance a write can take several times as long, and a slow one would flatter us.
        plain = np.min(np.array(rounds)[:, :, -1])
        self.table.note("The quickest plain write", f"{plain:.2f} s")
        medians.append(medians[-1] - plain)
        limits = {
            "One cooccur": 1 / 3,
            "Starting the daemon": 0.2,
            "From that start until a first file is published": None,
            "One more file": None,
            "One more file, less a plain write": 0.6,
        }
        for (measure, most), (new, old) in zip(limits.items(), medians, strict=True):
            if most:
                self.table.ratio(measure, new, old, round(most, 3))
            else:
                self.table.note(measure, f"{new:.2f} s against {old:.2f} s")

    def _one_round(self, site, texts):
        query, start = timed(site.run, "cooccur", "ice", "water"), time.perf_counter()
        with site.daemon():
            ready = time.perf_counter() - start
            first = ready + self._feed(site, texts[0])
            more = [(self._feed(site, text), self._plain_write(site)) for text in texts[1:]]
        updates, plain_writes = zip(*more, strict=True)
        return query, ready, first, np.mean(updates), min(plain_writes)

    def _feed(self, site, text):
        file = self.scratch / f"{time.time_ns()}.txt"
        file.write_bytes(text)
        return site.feed(file)

    def _plain_write(self, site):
        site.wait_until_quiet()
        data = b"".join(file.read_bytes() for file in (site.snapshots / "latest").iterdir())
        start = time.perf_counter()
        with open(self.scratch / "plain", "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        seconds = time.perf_counter() - start
        (self.scratch / "plain").unlink()
        return seconds

    def one_off_words(self):
        plain, crowded = (self.site(name, self.shared_files[:20]) for name in ("plain", "crowded"))
        for number, text in enumerate(generated.one_off_files(ONE_OFF_WORDS)):
            crowded.write(f"ids-{number}.txt", text)
        for site in (plain, crowded):
            site.measure_once()
        words = crowded.report()["words_seen"] - plain.report()["words_seen"]
        rounds = [[self._small_cycles(site) for site in (plain, crowded)] for _ in range(REPEATS)]
        (memory, seconds), (crowded_memory, crowded_seconds) = np.median(rounds, axis=0)
        each = (crowded_memory - memory) * 2**20 / words
        self.table.check(f"Each of {words:,} words with no vector", f"{each:.1f} B", 40, each <= 40)
        self.table.ratio("A small cycle with them", 1e3 * crowded_seconds, 1e3 * seconds, 1.5, "ms")

    def _small_cycles(self, site):
        """The daemon's greatest anonymous memory, and the median time of a cycle."""
        seconds, memory = [], 0
        with site.daemon() as daemon:
            for _ in range(7):
                seconds.append(self._feed(site, b"the river ran past the mill %d" % time.time_ns()))
                memory = max(memory, memory_mb(daemon.pid, "RssAnon"))
                site.wait_until_quiet()
        return memory, np.median(seconds)

    def billion(self):
        table, baseline, site = self.table, self.own_seconds, self.site("billion", [])
        site.configure(counts={"max_words": 1_000_000})
        for number, text in enumerate(generated.zipf_files(self.options.tokens)):
            site.write(f"{number:04}.txt", text)
        os.sync()
        usage, snapshot = site.measure_once(), site.snapshot()
        table.note("Generated text", snapshot.manifest["totals"])
        table.note("Its stages, in seconds", site.report()["last_cycle"]["seconds"])
        table.note("Its state folder", f"{folder_bytes(site.state) / 1e9:.1f} GB")
        table.ratio("Its time against the large corpus", usage.seconds, baseline, 8)
        peak = usage.peak_anonymous_mb
        table.check("Its anonymous memory", f"{peak:.0f} MiB", 4096, peak <= 4096)
        topics = map(generated.topic_words, range(generated.TOPICS))
        found = [word in words for words in topics for word, _ in snapshot.most_similar(words[0])]
        share = np.mean(found)
        table.check("Neighbours within a word's topic", f"{share:.3f}", 0.9, share >= 0.9)
        table.note("verify passes, in seconds", f"{timed(site.run, 'verify'):.0f}")
        shutil.rmtree(site.folder)

    def cluster(self):
        rounds = np.array([self._alone_and_on_a_cluster() for _ in range(self.options.runs)])
        (alone, writer, _), is_equal = np.median(rounds, axis=0), bool(rounds[:, 2].all())
        self.table.note("The writer's share, run by run", np.round(rounds[:, 1] / rounds[:, 0], 3))
        self.table.ratio(
            "The writer's CPU on a cluster, against local counting", writer, alone, 0.25
        )
        self.table.check("Its counts, with one of two workers killed", is_equal, "Equal", is_equal)

    def _alone_and_on_a_cluster(self):
        local, remote = (self.site(name, self.files, epochs=1) for name in ("local", "remote"))
        alone = self._counting(local)
        with closing(DaskCluster(remote.folder)) as cluster:
            cluster.add_workers(2)
            writer = self._counting(remote, cluster)
            is_killed = cluster.workers[0].poll() is not None
        return alone, writer, is_killed and _have_equal_counts(local, remote)

    def _counting(self, site, cluster=None):
        """The CPU seconds of `run --once` until its last commit before it trains."""
        options, stamp = ("--cluster", cluster.address) if cluster else (), None
        with subprocess.Popen(
            site.command("run", "--once", *options), stderr=subprocess.PIPE
        ) as run:
            while (report := site.report()).get("activity") != "training":
                assert run.poll() is None, run.stderr.read()
                # The status may lag by a second, which would take in some of the training.
                if (now := stamp_of(site.state / "store" / "left-as")) != stamp:
                    stamp, seconds = now, cpu_seconds(run.pid)
                is_due = report.get("activity") == "counting" and (report["progress"] or 0) > 0.6
                if cluster and is_due:
                    cluster.workers[0].kill()
                time.sleep(0.1)
            run.terminate()
        return seconds


def _have_equal_counts(first, second):
    with first.store() as one, second.store() as other:
        words, cells = [], []
        for store, txn in (one, other):
            words.append(store.vocabulary.spellings(txn, np.arange(store.totals.word_ids)))
            cells.append(concatenate([shard.read() for shard in store.pairs.shards(txn)]))
        return words[0] == words[1] and all(map(np.array_equal, *cells))


PARTS = ("beside_release", "one_off_words", "cluster", "billion")

if __name__ == "__main__":
    parser = parser_for(__doc__, PARTS, "corpus/ and eval/")
    parser.add_argument("large", type=Path, help="a folder with the rest of the large corpus")
    parser.add_argument("release", help="the python of an environment with the earlier release")
    parser.add_argument("--runs", type=int, default=5, help="from nothing, and on a cluster")
    parser.add_argument("--single-thread-runs", type=int, default=5)
    parser.add_argument("--tokens", type=int, default=10**9, help="of generated text")
    parser.add_argument("--seconds", type=float, help="on the large corpus, if that is known")
    options = parser.parse_args()
    run_parts(Benchmark, options, options)
