"""What is paid for each file and for each cycle, however little text it brings."""

import argparse
import random
import resource
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.support.scoring import Table
from tests.harness.site import Site, bytes_written, folder_bytes

RUNS = 3
CYCLES = 20


def cpu_of_a_run(site):
    for folder in (site.state, site.snapshots):
        shutil.rmtree(folder, ignore_errors=True)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    site.run("run", "--once")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def tiny_files(scratch, table):
    """With 200 words and a tiny model, so that training hides nothing."""
    rng, settings = random.Random(0), {"training": {"dim": 8, "epochs": 2, "threads": 1}}
    lines = [
        " ".join(f"w{rng.randrange(200)}" for _ in range(rng.randrange(20, 30))) + "\n"
        for _ in range(50_000)
    ]
    sites = Site(scratch / "many", **settings), Site(scratch / "one", **settings)
    for number, line in enumerate(lines):
        (sites[0].input / str(number)).write_text(line)
    sites[1].write("all.txt", "".join(lines))
    cpu_of_a_run(sites[1])  # fills numba's cache
    many, one = np.median([list(map(cpu_of_a_run, sites)) for _ in range(RUNS)], axis=0)
    table.ratio("CPU for 50,000 tiny files against one file", many, one)
    table.note("What each of them adds", f"{1e6 * (many - one) / len(lines):.0f} µs")


def small_cycles(scratch, table):
    site = Site(scratch / "cycles", counts={"min_count": 1}, training={"epochs": 2})
    site.write("words.txt", "".join(f"v{n} v{n + 1}\n" for n in range(0, 100_000, 2)))
    site.run("run", "--once")
    snapshots = 0
    with site.daemon() as daemon:
        before = bytes_written(daemon.pid)
        for number in range(CYCLES):
            file = scratch / f"{number}.txt"
            file.write_text(" ".join(f"v{7 * number + n}" for n in range(7)) + "\n")
            site.feed(file)
            snapshots += folder_bytes(site.snapshot().path)
            time.sleep(3)
        written = bytes_written(daemon.pid) - before
    measured = f"{written / 1e6:.0f} MB against {snapshots / 1e6:.0f} MB: {written / snapshots:.3f}"
    measure = f"Written over {CYCLES} seven-token cycles at 100,000 words, against their snapshots"
    table.note(measure, measured)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    results = Table()
    with tempfile.TemporaryDirectory() as folder:
        tiny_files(Path(folder), results)
        small_cycles(Path(folder), results)
