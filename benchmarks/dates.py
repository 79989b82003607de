"""The sliding window, the steady state, periods, and drift in dated text."""

import gzip
import json
import random
import shutil
import time
from datetime import date, timedelta
from itertools import islice

import numpy as np

from benchmarks.support.model_size import model_mb, words_with_rows
from benchmarks.support.parts import parser_for, run_parts
from benchmarks.support.scoring import Table, mean_cosine, timed
from glove_stream.snapshots.similarity import most_frequent, unit_rows
from tests.harness.site import Site, folder_bytes, memory_mb, wait_until

RUNS, SEEDS = 3, 3
WINDOW_DAYS, TOKENS_A_DAY, ONE_OFF_SHARE = 30, 50_000, 0.05


def overlap(snapshot, target):
    """The share of ten neighbours in common, for the target's top 3,000 words among 8,000."""
    words = [target.words[row] for row in most_frequent(target.counts, target.counts > 0, 8000)]
    nearest = []
    for each in (snapshot, target):
        vectors = unit_rows(each.lookup(words)[0])
        cosines = vectors[:3000] @ vectors.T
        np.fill_diagonal(cosines, -1)
        nearest.append(np.argpartition(-cosines, 10)[:, :10].tolist())
    return np.mean([len({*ours} & {*theirs}) for ours, theirs in zip(*nearest, strict=True)]) / 10


def wait_for_day(site, day):
    manifest = site.snapshots / "latest" / "manifest.json"
    wait_until(lambda: manifest.exists() and f'"last": "{day}"' in manifest.read_text())


class Benchmark:
    def __init__(self, data, scratch):
        self.data, self.scratch, self.table = data, scratch, Table()

    def years(self, first, last):
        return [self.data / "corpus-dated" / f"{year}.jsonl.gz" for year in range(first, last + 1)]

    def trained(self, name, files, **sections):
        site = Site(self.scratch / name, input={"date_field": "date"}, **sections)
        site.add(*files)
        site.run("run", "--once")
        return site

    def sliding(self):
        targets = [
            self.trained(f"last-{seed}", self.years(2003, 2022), training={"seed": seed}).snapshot()
            for seed in range(SEEDS + 1)
        ]
        slid, steps, whole = [], [], []
        for seed in range(SEEDS):
            settings = {"counts": {"keep_days": 19 * 366}, "training": {"seed": seed}}
            site = self.trained(f"slid-{seed}", self.years(1963, 1982), **settings)
            first = site.snapshot()
            for year in range(1983, 2023, 2):
                site.add(*self.years(year, year + 1))
                site.run("run", "--once")
                steps.append(site.snapshot().manifest["movement"]["mean_cosine"])
            last = site.snapshot()
            assert last.manifest["totals"]["tokens"] == targets[0].manifest["totals"]["tokens"]
            slid.append(overlap(last, targets[-1]))
            whole.append(mean_cosine(first, last))
        ceiling = np.mean([overlap(other, targets[-1]) for other in targets[:-1]])
        ratio = np.mean(slid) / ceiling
        measured = f"{np.mean(slid):.3f} against {ceiling:.3f}: {ratio:.2f}"
        self.table.note("Overlap when slid, against two seeds", measured)
        measured = f"{np.mean(steps):.3f} (least {min(steps):.3f}); {np.mean(whole):.2f}"
        self.table.note("Mean cosine across a step; from first to last", measured)

    def _stream(self):
        """A file a day of real text, with one-off ids in it."""
        rng, words = random.Random(0), []
        files = iter(sorted((self.data / "corpus").iterdir()))
        for number in range(10 * WINDOW_DAYS):
            while len(words) < TOKENS_A_DAY:
                text = gzip.decompress(next(files).read_bytes()).decode()
                words += text.replace("\n", "\n ").split(" ")
            some, words = words[:TOKENS_A_DAY], words[TOKENS_A_DAY:]
            for place in rng.sample(range(len(some)), int(ONE_OFF_SHARE * len(some))):
                some[place] = f"id{rng.getrandbits(48):x}"
            file = self.scratch / f"{date(2020, 1, 1) + timedelta(number)}.txt"
            file.write_text(" ".join(some), "utf-8")
            yield file

    def steady(self):
        site = Site(self.scratch / "steady", counts={"keep_days": WINDOW_DAYS})
        sizes = []
        with site.daemon() as daemon:
            for number, file in enumerate(self._stream(), 1):
                site.add(file)
                wait_for_day(site, file.stem)
                (site.input / file.name).unlink()
                if number in (2 * WINDOW_DAYS, 10 * WINDOW_DAYS):
                    site.wait_until_quiet()
                    time.sleep(3)  # an idle daemon gives back what it has freed
                    words = words_with_rows(site)
                    store_mb = folder_bytes(site.state / "store") / 2**20
                    other_mb = memory_mb(daemon.pid, "RssAnon") - model_mb(words)
                    sizes.append((store_mb, other_mb, len(words)))
        for place, measure in enumerate(("The store", "Anonymous memory besides the model")):
            early, late = (size[place] for size in sizes)
            measured = f"{late:.0f} MiB against {early:.0f} MiB: {late / early:.2f}"
            self.table.note(f"{measure}, ten windows against two", measured)
        self.table.note("Rows then", f"{sizes[1][2]:,} against {sizes[0][2]:,}")

    def cycle(self):
        files = list(islice(self._stream(), WINDOW_DAYS + RUNS + 2))
        sites = [
            Site(self.scratch / f"keep-{days}", counts={"keep_days": days})
            for days in (WINDOW_DAYS, 0)
        ]
        for site in sites:
            site.add(*files[: WINDOW_DAYS + 1])
            site.run("run", "--once")

        def cycle_seconds(site, file):
            site.wait_until_quiet()
            start = time.perf_counter()
            site.add(file)
            wait_for_day(site, file.stem)
            spent = time.perf_counter() - start
            site.wait_until_quiet()
            return spent

        with sites[0].daemon(), sites[1].daemon():
            times = [[cycle_seconds(s, file) for s in sites] for file in files[WINDOW_DAYS + 1 :]]
        both, adding = np.median(times[1:], axis=0)
        measured = f"{both:.2f} s against {adding:.2f} s: {both / adding:.2f}"
        measure = "A cycle that adds and expires a day, against one that adds"
        self.table.note(measure, measured)

    def periods(self):
        table, files = self.table, self.years(1946, 2022)
        site, periods = self.trained("all", files), ("2006..2011", "2020..2021")
        found = site.json("compare", *periods)
        ranks = {each["word"]: (n, each["score"]) for n, each in enumerate(found["changed"], 1)}
        for word in ("pandemic", "paris"):
            rank, score = ranks.get(word, (None, 0))
            measured = f"{rank} of {found['compared']:,}; {score} against {found['noise_floor']}"
            table.note(f'"{word}": rank; score against the floor', measured)
        near = {
            int(p["period"]): p["neighbours"]
            for p in site.json("timeline", "climate", "--by", "year")
        }
        missed = [y for y in range(1963, 1983) if not {"atmosphere", "favourable"} & {*near[y]}]
        missed += [y for y in range(1992, 2023) if "change" not in near[y]]
        table.note('Years in which "climate" lacks its neighbour', missed)

        def from_nothing():
            for folder in (site.state, site.snapshots):
                shutil.rmtree(folder)
            return timed(site.run, "run", "--once")

        commands = [("compare", *periods), ("compare", "..1984", "1985.."), ("timeline", "climate")]
        runs = [
            [from_nothing(), *(timed(site.run, *each) for each in commands)] for _ in range(RUNS)
        ]
        whole, *spent = np.median(runs, axis=0)
        for command, each in zip(commands, spent, strict=True):
            measured = f"{each:.1f} s of {whole:.1f} s: {each / whole:.2f}"
            table.note(f"`{' '.join(command)}` against the run", measured)

        texts = (gzip.decompress(file.read_bytes()) for file in files)
        records = [json.loads(line) for text in texts for line in text.splitlines()]
        passing = []
        for seed in range(SEEDS):
            dates = random.Random(seed).sample([each["date"] for each in records], len(records))
            lines = (json.dumps(r | {"date": d}) for r, d in zip(records, dates, strict=True))
            (self.scratch / "shuffled.jsonl").write_text("\n".join(lines))
            found = self.trained(f"shuffled-{seed}", [self.scratch / "shuffled.jsonl"]).json(
                "compare", *periods
            )
            passing.append(sum(each["score"] > found["noise_floor"] for each in found["changed"]))
        table.note("Words above the floor with shuffled dates", passing)

    def drift(self):
        ranks = []
        for seed in range(SEEDS):
            site = self.trained(f"drift-{seed}", self.years(2006, 2011), training={"seed": seed})
            site.add(*self.years(2020, 2021))
            site.run("run", "--once")
            words = [each["word"] for each in site.json("drift", 1, 2, "--top", 9999)["movers"]]
            ranks.append(words.index("pandemic") + 1)
        self.table.note('Rank of "pandemic" in `drift`, by seed', ranks)


PARTS = ("sliding", "steady", "cycle", "periods", "drift")

if __name__ == "__main__":
    parser = parser_for(__doc__, PARTS, "corpus/ and corpus-dated/")
    options = parser.parse_args()
    run_parts(Benchmark, options)
