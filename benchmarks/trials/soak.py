"""Many small cycles in one daemon: memory, open files and disk must level off."""

import argparse
import gzip
import os
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.support.model_size import model_mb
from benchmarks.support.scoring import Table
from tests.harness.site import Site, folder_bytes, memory_mb
from tests.harness.trials import with_labels

PARAGRAPHS_A_CYCLE = 10


def paragraphs(corpus):
    for file in sorted(corpus.iterdir()):
        with gzip.open(file, "rt", encoding="utf-8") as lines:
            yield from (line for line in lines if line.strip())


def run_cycles(site, corpus, cycles):
    """Twenty samples of the daemon: its MiB when busy and when idle, and its open files."""
    source, samples = paragraphs(corpus), []
    with site.daemon() as daemon:
        for numbers in np.array_split(np.arange(cycles), 20):
            busy = []
            for number in numbers:
                file = site.folder / f"{number}.jsonl"
                file.write_text(with_labels("".join(islice(source, PARAGRAPHS_A_CYCLE))))
                site.feed(file)
                busy.append(memory_mb(daemon.pid, "RssAnon"))
            site.wait_until_quiet()
            time.sleep(2)  # only then does it give back what its cycles have freed
            model, idle = model_mb(list(site.snapshot().words)), memory_mb(daemon.pid, "RssAnon")
            open_files = len(os.listdir(f"/proc/{daemon.pid}/fd"))
            samples.append((np.median(busy) - model, idle - model, open_files))
    return np.array(samples)


def soak(data, scratch, cycles, max_words):
    table = Table()
    settings = {
        "input": {"tags": ["team"]},
        "counts": {"max_words": max_words},
        "training": {"label": "team"},
        "search": {"searchable": True},
    }
    # A daemon that compiles starts 100 MiB higher, which would hide growth.
    run_cycles(Site(scratch / "warm-up", **settings), data / "corpus", max(20, cycles // 10))
    site = Site(scratch / "site", **settings)
    samples = run_cycles(site, data / "corpus", cycles)
    before = folder_bytes(site.state)
    store_before = site.json("status")["disk"]["store_bytes"]
    site.run("compact")

    measures = "Anonymous MiB besides the model, when busy", "The same when idle", "Open files"
    for measure, values in zip(measures, samples.T, strict=True):
        table.note(f"{measure}, at each quarter", " / ".join(f"{n:.0f}" for n in values[4::5]))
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
