"""The time of a whole run, of a small cycle and of a first use, beside gensim and release 0.3."""

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.support import peers
from benchmarks.support.parts import parser_for, run_parts
from benchmarks.support.scoring import Scorer, Table
from tests.harness.site import Site, bytes_written

RUNS, CYCLES = 3, 9
FIRST_USE = """
import glove_stream
glove_stream.train([f"The {n % 7} cats sat on mat number {n % 9} all day." for n in range(100)])
"""


class Benchmark:
    def __init__(self, data, scratch, release):
        self.data, self.scratch, self.table = data, scratch, Table()
        self.files = sorted((data / "corpus").iterdir())
        self.checkouts = Path(__file__).parents[1], release.resolve()

    def site(self, name, checkout, files):
        site = Site(self.scratch / f"{name}-{self.checkouts.index(checkout)}")
        site.python = "env", "--chdir", checkout, sys.executable
        site.add(*files)
        return site

    def warm_up(self, checkout):
        """Fill numba's cache."""
        site = self.site("warm-up", checkout, ())
        for file in self.files[:2]:
            site.add(file)
            site.measure_once()

    def from_nothing(self):
        self.warm_up(ours := self.checkouts[0])
        site, texts = self.site("whole", ours, self.files[:100]), peers.documents(self.files[:100])
        scorer, seconds = Scorer(self.data), []
        for _ in range(RUNS):
            for folder in (site.state, site.snapshots):
                shutil.rmtree(folder, ignore_errors=True)
            own = site.measure_once().seconds
            seconds.append((own, peers.word2vec(texts, scorer, skip_gram=False)[1].seconds))
        self.table.ratio("From nothing, against gensim CBOW", *np.median(seconds, axis=0))
        self.table.note("Its stages, in seconds", site.json("status")["last_cycle"]["seconds"])

    def cycles(self):
        sites = [self.site("cycles", each, self.files[:100]) for each in self.checkouts]
        for site, checkout in zip(sites, self.checkouts, strict=True):
            self.warm_up(checkout)
            site.measure_once()
        lines = [self.scratch / f"{number}.txt" for number in range(CYCLES)]
        for line, tokens in zip(lines, peers.documents(self.files[-1:]), strict=False):
            line.write_text(" ".join(tokens[:30]) + "\n")
        with ExitStack() as stack:
            daemons = [(site, stack.enter_context(site.daemon())) for site in sites]
            for name, files in (("line", lines), ("file", self.files[100 : 100 + CYCLES])):
                costs = [[cost_of_cycle(*each, file) for each in daemons] for file in files]
                seconds, written = np.median(costs, axis=0).T
                self.table.ratio(f"One more {name}, against 0.3", *seconds)
                self.table.note("What each writes", " and ".join(f"{n:.0f} MB" for n in written))
                updates = re.findall(r"cycle \(update\).* (total=.*)", sites[0].log.read_text())
                self.table.note("The last one's stages", updates[-1])

    def first_use(self):
        def seconds_in(checkout):
            cache = self.scratch / "cache"
            shutil.rmtree(cache, ignore_errors=True)
            environment, start = os.environ | {"NUMBA_CACHE_DIR": cache}, time.perf_counter()
            command = [sys.executable, "-c", FIRST_USE]
            subprocess.run(command, cwd=checkout, env=environment, check=True)
            return time.perf_counter() - start

        seconds = np.median([[*map(seconds_in, self.checkouts)] for _ in range(RUNS)], axis=0)
        self.table.ratio("The first `train` of 100 sentences, against 0.3", *seconds)


def cost_of_cycle(site, daemon, file):
    """Its seconds and its MB. The daemon is idle before and after, so it disturbs no other."""
    site.wait_until_quiet()
    time.sleep(2)
    before = bytes_written(daemon.pid)
    cost = site.feed(file), (bytes_written(daemon.pid) - before) / 1e6
    site.wait_until_quiet()
    return cost


if __name__ == "__main__":
    parser = parser_for(__doc__, ("from_nothing", "cycles", "first_use"), "corpus/ and eval/")
    parser.add_argument("--release", type=Path, required=True, help="a checkout of 0.3")
    options = parser.parse_args()
    run_parts(Benchmark, options, options.release)
