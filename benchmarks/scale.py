"""A large corpus, a billion generated tokens, and a cluster."""

import os
import shutil
import subprocess
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks import generated
from benchmarks.parts import parser_for, run_parts
from benchmarks.scoring import Scorer, Table, four, timed
from glove_stream.machine.durable import stamp_of
from glove_stream.storage.sparse.cells import concatenate
from tests.dask_cluster import DaskCluster
from tests.site import Site, cpu_seconds, folder_bytes, memory_mb

RUNS = 3
FILE_BYTES = 1 << 20
ONE_OFF_WORDS = 10_000_000


class Benchmark:
    def __init__(self, data, scratch, options):
        self.scratch, self.options = scratch, options
        self.scorer, self.table = Scorer(data), Table()
        self.shared_files = sorted((data / "corpus").iterdir())
        made = sorted(options.large.absolute().iterdir())
        self.held_out = [file for file in made if file.name.startswith("overlap")]
        self.files = self.shared_files + [file for file in made if file not in self.held_out]
        warm_up = self.site("warm-up", self.files[:1])  # fills numba's cache
        warm_up.measure_once()
        warm_up.add(self.files[1])
        warm_up.measure_once()

    def site(self, name, files, **training):
        shutil.rmtree(self.scratch / name, ignore_errors=True)
        site = Site(self.scratch / name, training={"spelling": 0, **training})
        for file in files:
            (site.input / file.name).symlink_to(file)
        return site

    def large(self):
        table, runs = self.table, []
        for seed in range(RUNS):
            site = self.site("large", self.files, seed=seed)
            runs.append((*site.measure_once(), *self.scorer.snapshot(site.snapshot())))
        seconds, anonymous = np.median(runs, axis=0)[:2]
        table.note("From nothing", f"{seconds:.1f} s, {anonymous:.0f} MiB of anonymous memory")
        table.note("Scores", four(np.mean(runs, axis=0)[3:]))
        one = self.site("one-thread", self.files, seed=RUNS - 1, threads=1)
        table.ratio("One thread against two", one.measure_once().seconds, seconds)
        assert one.snapshot().manifest["checksums"] == site.snapshot().manifest["checksums"]
        table.note("One cooccur", f"{timed(site.run, 'cooccur', 'ice', 'water'):.2f} s")
        start = time.perf_counter()
        with site.daemon():
            table.note("Starting the daemon", f"{time.perf_counter() - start:.2f} s")
            texts = (file.read_bytes()[:FILE_BYTES] for file in self.held_out[: RUNS + 1])
            updates = [self._feed(site, text[: text.rfind(b"\n") + 1]) for text in texts]
        table.note("One more file", f"{np.median(updates[1:]):.2f} s")

    def _feed(self, site, text):
        file = self.scratch / f"{time.time_ns()}.txt"
        file.write_bytes(text)
        return site.feed(file)

    def one_off_words(self):
        plain, crowded = (self.site(name, self.shared_files[:20]) for name in ("plain", "crowded"))
        for number, text in enumerate(generated.one_off_files(ONE_OFF_WORDS)):
            crowded.write(f"ids-{number}.txt", text)
        for site in (plain, crowded):
            site.measure_once()
        words = crowded.report()["words_seen"] - plain.report()["words_seen"]
        rounds = [[self._small_cycles(site) for site in (plain, crowded)] for _ in range(RUNS)]
        (memory, seconds), (crowded_memory, crowded_seconds) = np.median(rounds, axis=0)
        each = (crowded_memory - memory) * 2**20 / words
        self.table.note(f"Each of {words:,} words with no vector", f"{each:.1f} B")
        self.table.ratio("A small cycle with them", 1e3 * crowded_seconds, 1e3 * seconds, "ms")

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
        table, site = self.table, self.site("billion", [])
        site.configure(counts={"max_words": 1_000_000})
        for number, text in enumerate(generated.zipf_files(self.options.tokens)):
            site.write(f"{number:04}.txt", text)
        os.sync()
        usage, snapshot = site.measure_once(), site.snapshot()
        table.note("Generated text", snapshot.manifest["totals"])
        table.note("Its stages, in seconds", site.report()["last_cycle"]["seconds"])
        table.note("Its state folder", f"{folder_bytes(site.state) / 1e9:.1f} GB")
        table.note("From nothing", f"{usage.seconds:.0f} s")
        peak = usage.peak_anonymous_mb
        table.note("Its anonymous memory", f"{peak:.0f} MiB")
        topics = map(generated.topic_words, range(generated.TOPICS))
        found = [word in words for words in topics for word, _ in snapshot.most_similar(words[0])]
        share = np.mean(found)
        table.note("Neighbours within a word's topic", f"{share:.3f}")
        table.note("verify passes, in seconds", f"{timed(site.run, 'verify'):.0f}")
        shutil.rmtree(site.folder)

    def cluster(self):
        rounds = np.array([self._alone_and_on_a_cluster() for _ in range(RUNS)])
        (alone, writer, _), is_equal = np.median(rounds, axis=0), bool(rounds[:, 2].all())
        self.table.note("The writer's share, run by run", np.round(rounds[:, 1] / rounds[:, 0], 3))
        self.table.ratio("The writer's CPU on a cluster, against local counting", writer, alone)
        self.table.note("Equal counts, with one of two workers killed", is_equal)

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


PARTS = ("large", "one_off_words", "cluster", "billion")

if __name__ == "__main__":
    parser = parser_for(__doc__, PARTS, "corpus/ and eval/")
    parser.add_argument("large", type=Path, help="a folder with the rest of the large corpus")
    parser.add_argument("--tokens", type=int, default=10**9, help="of generated text")
    options = parser.parse_args()
    run_parts(Benchmark, options, options)
