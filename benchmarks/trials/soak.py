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
from glove_stream.snapshots.mapped import arrays_of
from tests.harness.site import Site, folder_bytes, memory_mb
from tests.harness.trials import with_labels

PARAGRAPHS_A_CYCLE = 10


def paragraphs(corpus):
    for file in sorted(corpus.iterdir()):
        with gzip.open(file, "rt", encoding="utf-8") as lines:
            yield from (line for line in lines if line.strip())


def run_cycles(site, corpus, cycles):
    """After each cycle: the daemon's anonymous MiB less its classifier, open files, and rows."""
    source, samples = paragraphs(corpus), []
    with site.daemon() as daemon:
        for number in range(cycles):
            file = site.folder / f"{number}.jsonl"
            file.write_text(with_labels("".join(islice(source, PARAGRAPHS_A_CYCLE))))
            site.feed(file)
            open_files = len(os.listdir(f"/proc/{daemon.pid}/fd"))
            snapshot = site.snapshot()
            labels_mb = 2 * arrays_of(snapshot)["label_weights"].nbytes / 2**20  # kept, and scaled
            memory = memory_mb(daemon.pid, "RssAnon") - labels_mb
            samples.append((memory, open_files, len(snapshot.vectors)))
    return zip(*samples, strict=True)


def soak(data, scratch, cycles, max_words):
    table = Table()
    settings = {
        "input": {"tags": ["team"]},
        "counts": {"max_words": max_words},
        "training": {"label": "team"},
        "search": {"searchable": True},
    }
    # A daemon that compiles starts 100 MiB higher, which would hide growth.
    run_cycles(Site(scratch / "warm-up", **settings), data / "corpus", cycles // 5)
    site = Site(scratch / "site", **settings)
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
