"""A large corpus, and millions of words that have no vector."""

import shutil
import time
from pathlib import Path

import numpy as np

from benchmarks.support import generated
from benchmarks.support.parts import parser_for, run_parts
from benchmarks.support.scoring import Scorer, Table, four, timed
from tests.harness.site import Site, memory_mb

RUNS = 3
FILE_BYTES = 1 << 20
ONE_OFF_WORDS = 10_000_000


class Benchmark:
    def __init__(self, data, scratch, options):
        self.scratch = scratch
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


PARTS = ("large", "one_off_words")

if __name__ == "__main__":
    parser = parser_for(__doc__, PARTS, "corpus/ and eval/")
    parser.add_argument("large", type=Path, help="a folder with the rest of the large corpus")
    options = parser.parse_args()
    run_parts(Benchmark, options, options)
