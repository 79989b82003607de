"""What a version changes, takes on disk and sends to another host, and synonyms under BM25."""

import gzip
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np

import glove_stream
from benchmarks.support.parts import parser_for, run_parts
from benchmarks.support.peers import bm25_scores
from benchmarks.support.scoring import Scorer, Table, four
from benchmarks.texts import ENGLISH_SETS, SEEDS, ndcg
from glove_stream.evaluation.text_sets import read_search_set
from glove_stream.snapshots.mapped import arrays_of, frequent_rows, summed_vectors
from glove_stream.snapshots.similarity import row_cosines
from tests.harness.site import Site, folder_bytes

CYCLES, CYCLE_BYTES = 50, 12_500
PULL = Path(__file__).parents[1] / "deploy" / "pull-snapshots.sh"


def used_bytes(folder):
    os.sync()
    status = os.statvfs(folder)
    return (status.f_blocks - status.f_bfree) * status.f_frsize


def pulled_bytes(source, copy):
    said = subprocess.run(
        [PULL, source, copy, "--stats"], check=True, capture_output=True, text=True
    )
    counts = re.findall(r"Total bytes (?:sent|received): ([\d,]+)", said.stdout)
    return sum(int(each.replace(",", "")) for each in counts)


class Benchmark:
    def __init__(self, data, scratch, cloning_disk):
        self.data, self.scratch, self.cloning_disk, self.table = (
            data,
            scratch,
            cloning_disk,
            Table(),
        )

    def _pieces(self, file):
        text = gzip.decompress(file.read_bytes())
        for number in range(CYCLES):
            piece = text[number * CYCLE_BYTES : (number + 1) * CYCLE_BYTES]
            (path := self.scratch / f"{number}.txt").write_bytes(
                piece.decode(errors="ignore").encode()
            )
            yield path

    def cycles(self):
        files, table = sorted((self.data / "corpus").iterdir()), self.table
        held = Site(self.scratch / "held", snapshots={"keep": 2})
        held.add(*files[:100])
        held.run("run", "--once")
        pieces = list(self._pieces(files[100]))
        exact, cloned = (
            Site(shutil.copytree(held.folder, self.scratch / name, symlinks=True), snapshots=keys)
            for name, keys in (("exact", {"tolerance": 0, "keep": 2}), ("cloned", {"keep": 99}))
        )
        seconds, changed, sent = [], [], []
        pulled_bytes(held.snapshots, self.scratch / "copy")
        with held.daemon(), exact.daemon():
            for piece in pieces:
                before = held.snapshot()
                seconds.append([self._cycle(site, piece) for site in (held, exact)])
                after, size = held.snapshot(), len(before.vectors)
                tables = (before.vectors, after.vectors), (before.text_vectors, after.text_vectors)
                changed.append([(old != new[:size]).any(axis=1).mean() for old, new in tables])
                sent.append(
                    pulled_bytes(held.snapshots, self.scratch / "copy") / folder_bytes(after.path)
                )
        table.note(
            "Rows of vectors / text vectors that change, in %", four(100 * np.mean(changed, 0))
        )
        table.note("Bytes sent, against a whole version", f"{np.mean(sent):.1%}")
        table.ratio("A cycle, against tolerance = 0", *np.median(seconds, axis=0))
        self._compare(held.snapshot(), exact.snapshot())
        if self.cloning_disk:
            self._cloned(cloned, pieces)

    def _cycle(self, site, piece):
        seconds = site.feed(piece)
        site.wait_until_quiet()
        return seconds

    def _compare(self, held, exact):
        scorer, rows = Scorer(self.data), np.flatnonzero(exact.norms)
        self.table.note(
            "Scores less those", np.round(scorer.snapshot(held) - scorer.snapshot(exact), 2)
        )
        pairs = {
            n: [arrays_of(s)[n][rows] for s in (held, exact)] for n in ("vectors", "text_vectors")
        }
        pairs["w + c"] = [summed_vectors(each, rows) for each in (held, exact)]
        for name, pair in pairs.items():
            self.table.note(f"The most 1 - cosine in {name}", f"{1 - row_cosines(*pair).min():.6f}")

    def _cloned(self, site, pieces):
        folder = shutil.copytree(site.snapshots, self.cloning_disk / "snapshots", symlinks=True)
        site.configure(paths={"snapshots": str(folder)})
        site.snapshots = folder
        try:
            before, first = used_bytes(folder), site.snapshot()
            with site.daemon():
                for piece in pieces:
                    self._cycle(site, piece)
            each = (used_bytes(folder) - before) / (site.snapshot().version - first.version)
            self.table.note(
                "New blocks a version takes there", f"{each / folder_bytes(first.path):.1%}"
            )
            site.run("verify", "--snapshot", folder)
        finally:
            shutil.rmtree(folder)

    def synonyms(self):
        found, file = [], self.scratch / "synonyms.txt"
        for name in ENGLISH_SETS:
            task = read_search_set(self.data / "eval/search" / name)
            for seed in range(SEEDS):
                snapshot = glove_stream.train(task.documents, seed=seed, text_vectors=False)
                snapshot.export(file, "synonyms")
                rules = dict(line.split(" => ") for line in file.read_text().splitlines())
                queries = [
                    " ".join(map(rules.get, t, t)) for t in map(snapshot.tokenize, task.queries)
                ]
                frequent = [snapshot.words[row] in rules for row in frequent_rows(snapshot, 5000)]
                scores = [
                    ndcg(bm25_scores(each), task) for each in (task, task._replace(queries=queries))
                ]
                found.append([*scores, 100 * np.mean(frequent)])
        measures = "BM25", "With the default synonyms", "Frequent words with a rule, in %"
        by_set = np.reshape(found, (-1, SEEDS, 3)).mean(axis=1).T
        for measure, values in zip(measures, by_set, strict=True):
            self.table.note(measure, f"{four(values)}; mean {values.mean():.2f}")


PARTS = ("cycles", "synonyms")

if __name__ == "__main__":
    parser = parser_for(__doc__, PARTS, "corpus/ and eval/")
    parser.add_argument("--cloning-disk", type=Path, help="an empty XFS or Btrfs of 6 GB")
    options = parser.parse_args()
    run_parts(Benchmark, options, options.cloning_disk)
