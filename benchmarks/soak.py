"""Many small cycles in one daemon: memory, open files and disk must level off."""

import argparse
import gzip
import os
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.scoring import Table
from tests.site import Site, folder_bytes, memory_mb

PARAGRAPHS_A_CYCLE = 10


def paragraphs(corpus):
    for file in sorted(corpus.iterdir()):
        with gzip.open(file, "rt", encoding="utf-8") as lines:
            yield from (line for line in lines if line.strip())


def soak(data, scratch, cycles):
    site, table, source = Site(scratch / "site"), Table(), paragraphs(data / "corpus")
    memory, open_files, model = [], [], []
    with site.daemon() as daemon:
        for number in range(cycles):
            file = scratch / f"{number}.txt"
            file.write_text("".join(islice(source, PARAGRAPHS_A_CYCLE)), "utf-8")
            site.feed(file)
            memory.append(memory_mb(daemon.pid, "RssAnon"))
            open_files.append(len(os.listdir(f"/proc/{daemon.pid}/fd")))
            model.append(4 * site.snapshot().vectors.nbytes / 2**20)
    before = folder_bytes(site.state)
    store_before = site.json("status")["disk"]["store_bytes"]
    site.run("compact")

    def early_and_late(values):
        return np.median(values[cycles // 5 : cycles * 3 // 10]), np.median(values[-cycles // 10 :])

    early, late = early_and_late(np.array(memory) - model)
    measure = "Anonymous memory besides the model, at a quarter and at the end"
    table.check(measure, f"{early:.0f} and {late:.0f} MiB", "+25%", late <= 1.25 * early)
    early, late = early_and_late(open_files)
    table.check("Open files, the same", f"{early:.0f} and {late:.0f}", "+2", late <= early + 2)
    ratio = before / folder_bytes(site.state)
    alone = store_before / site.json("status")["disk"]["store_bytes"]
    measured = f"{ratio:.2f} (the store alone {alone:.2f})"
    table.check("State folder against its compacted size", measured, 2.5, ratio <= 2.5)
    return table.misses


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds corpus/")
    parser.add_argument("--cycles", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        raise SystemExit(bool(soak(options.data, Path(folder), options.cycles)))
