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
    """Seconds from nothing, the median seconds of one more file, and the scores."""
    site = Site(folder, training={"seed": seed})
    site.python = python or site.python
    site.add(*files[:-FILES_A_RUN])
    seconds, scores = site.measure_once().seconds, scorer.snapshot(site.snapshot())
    with site.daemon():
        update = np.median([site.feed(file) for file in files[-FILES_A_RUN:]])
    shutil.rmtree(folder)
    return seconds, update, scores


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
    for place, measure in enumerate(("From nothing, 100 files", "One more file")):
        old, new = (np.median([run[place] for run in side]) for side in (theirs, ours))
        measured = f"{new:.2f} s against {old:.2f} s: {new / old:.2f}"
        table.check(measure, measured, 1.1, new <= 1.1 * old)
    old, new = (np.mean([run[2] for run in side[:SEEDS]], axis=0) for side in (theirs, ours))
    table.check("Scores", f"{four(new)} against {four(old)}", -0.5, all(new - old >= -0.5))
    return table.misses


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds corpus/ and eval/")
    parser.add_argument("release", help="the python of an environment with the earlier release")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        raise SystemExit(bool(compare(options.data, Path(folder), options.release, options.runs)))
