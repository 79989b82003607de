"""Speed and scores beside an earlier release, in alternating runs."""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.scoring import Scorer, Table, four
from tests.site import Site

SEEDS = 3
FILES_A_RUN = 6


def one_run(folder, python, files, seed, scorer):
    """Seconds from nothing, of counting alone and of one more file, and the scores."""
    site = Site(folder, training={"seed": seed})
    if python:
        site.python = python
    else:
        site.configure(training={"spelling": 0})  # `benchmarks.spelling` measures what it adds
    site.add(*files[:-FILES_A_RUN])
    seconds, scores = site.measure_once().seconds, scorer.snapshot(site.snapshot())
    counting = site.report()["last_cycle"]["seconds"]["ingest"]
    with site.daemon():
        update = np.median([site.feed(file) for file in files[-FILES_A_RUN:]])
    shutil.rmtree(folder)
    return seconds, counting, update, scores


def compare(data, scratch, release, runs):
    files, scorer, table = sorted((data / "corpus").iterdir()), Scorer(data), Table()
    pythons = ([release, "-P"], None)  # -P keeps this checkout off the release's path
    for python in pythons:  # fills numba's caches
        one_run(scratch / "site", python, files[: 1 + FILES_A_RUN], 0, scorer)
    results = [
        [one_run(scratch / "site", p, files[: 100 + FILES_A_RUN], n, scorer) for p in pythons]
        for n in range(runs)
    ]
    theirs, ours = zip(*results, strict=True)
    limits = {"From nothing, 100 files": 1.1, "Counting alone": 1, "One more file": 1.1}
    for place, (measure, most) in enumerate(limits.items()):
        old, new = (np.median([run[place] for run in side]) for side in (theirs, ours))
        measured = f"{new:.2f} s against {old:.2f} s: {new / old:.2f}"
        table.check(measure, measured, most, new <= most * old)
    for seeds in (SEEDS, runs):
        old, new = (np.mean([run[-1] for run in side[:seeds]], axis=0) for side in (theirs, ours))
        measured = f"{four(new)} against {four(old)}"
        table.check(f"Scores, {seeds} seeds", measured, -0.5, all(new - old >= -0.5))
    return table.misses


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds corpus/ and eval/")
    parser.add_argument("release", help="the python of an environment with the earlier release")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        raise SystemExit(bool(compare(options.data, Path(folder), options.release, options.runs)))
