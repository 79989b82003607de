"""Many small cycles in one daemon: memory, open files and disk must level off."""

import argparse
import gzip
import os
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.support.model_size import model_mb, words_with_rows
from benchmarks.support.scoring import Table
from tests.harness.site import Site, folder_bytes, memory_mb

PARAGRAPHS_A_CYCLE = 10


def paragraphs(corpus):
    for file in sorted(corpus.iterdir()):
        with gzip.open(file, "rt", encoding="utf-8") as lines:
            yield from (line for line in lines if line.strip())


def run_cycles(site, corpus, cycles):
    """The daemon's anonymous MiB, its open files and its rows, after each cycle."""
    source, samples = paragraphs(corpus), []
    with site.daemon() as daemon:
        for number in range(cycles):
            file = site.folder / f"{number}.txt"
            file.write_text("".join(islice(source, PARAGRAPHS_A_CYCLE)), "utf-8")
            site.feed(file)
            open_files = len(os.listdir(f"/proc/{daemon.pid}/fd"))
            rows = len(site.snapshot().vectors)
            samples.append((memory_mb(daemon.pid, "RssAnon"), open_files, rows))
    return zip(*samples, strict=True)


def soak(data, scratch, cycles, max_words):
    counts, table = {"max_words": max_words}, Table()
    # A daemon that compiles starts 100 MiB higher, which would hide growth.
    run_cycles(Site(scratch / "warm-up", counts=counts), data / "corpus", cycles // 5)
    site = Site(scratch / "site", counts=counts)
    memory, open_files, rows = run_cycles(site, data / "corpus", cycles)
    words = words_with_rows(site)
    model = [model_mb(words[:count]) for count in rows]
    before = folder_bytes(site.state)
    store_before = site.json("status")["disk"]["store_bytes"]
    site.run("compact")

    def early_and_late(values):
        return np.median(values[cycles // 5 : cycles * 3 // 10]), np.median(values[-cycles // 10 :])

    early, late = early_and_late(np.array(memory) - model)
    measure = "Anonymous memory besides the model, at a quarter and at the end"
    table.note(measure, f"{early:.0f} and {late:.0f} MiB")
    early, late = early_and_late(open_files)
    table.note("Open files, the same", f"{early:.0f} and {late:.0f}")
    ratio = before / folder_bytes(site.state)
    alone = store_before / site.json("status")["disk"]["store_bytes"]
    measured = f"{ratio:.2f} (the store alone {alone:.2f})"
    table.note("State folder against its compacted size", measured)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds corpus/")
    parser.add_argument("--cycles", type=int, default=1000)
    parser.add_argument("--max-words", type=int, default=0, help="caps the vocabulary; 0 is no cap")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        soak(options.data, Path(folder), options.cycles, options.max_words)
