"""What consumers and researchers get: agreement with gensim, NER, drift, Chinese, quick opening."""

import gzip
import os
import random
import shutil
import time
from pathlib import Path

import numpy as np
import regex
from gensim.test.utils import datapath

import glove_stream
from benchmarks.support.parts import parser_for, run_parts
from benchmarks.support.scoring import Table
from glove_stream.machine.workers import Workers
from glove_stream.snapshots import layout
from glove_stream.snapshots.files import Contents, write_snapshot
from tests.harness.site import Site, memory_mb

SWAPPED_WORDS = 20


class Research:
    def __init__(self, data, scratch):
        self.data, self.scratch, self.table = data, scratch, Table()
        self.files = sorted((data / "corpus").iterdir())

    def trained(self, name, files, **sections):
        site = Site(self.scratch / name, **sections)
        site.add(*files)
        site.run("run", "--once")
        return site

    def evaluation(self):
        site = self.trained("english", self.files[:100])
        keyed = site.snapshot().to_gensim()
        questions, pairs = datapath("questions-words.txt"), datapath("simlex999.txt")
        ours = site.json("eval", "--analogy", questions, "--similarity", pairs)
        for name, theirs in (
            ("analogy", 100 * keyed.evaluate_word_analogies(questions, restrict_vocab=30_000)[0]),
            ("similarity", 100 * keyed.evaluate_word_pairs(pairs)[1][0]),
        ):
            score = ours[name][0]["score"]
            measured = f"{score:.3f} and {theirs:.3f}"
            self.table.note(f"Our {name} and gensim's", measured)

        text = (self.data / "eval" / "ner" / "wikigold.conll").read_text("utf-8")
        articles, scores = [part for part in text.split("-DOCSTART- O") if part.strip()], []
        train, test = self.scratch / "train.conll", self.scratch / "test.conll"
        for fold in range(3):
            train.write_text("".join(a for n, a in enumerate(articles) if n % 3 != fold), "utf-8")
            test.write_text("".join(articles[fold::3]), "utf-8")
            result = site.json("eval", "--ner", train, test)["ner"]
            scores.append((result["score"], result["score_without_vectors"]))
        measured = ", ".join(f"{f1:.1f} against {without:.1f}" for f1, without in scores)
        self.table.note("WikiGold F1 with and without vectors, 3 folds", measured)

    def drift(self):
        site = self.trained("swapped", self.files[:50])
        shutil.copytree(site.folder, self.scratch / "control", symlinks=True)
        control, old = Site(self.scratch / "control"), site.snapshot()
        middling = [old.words[row] for row in np.argsort(-old.counts)[2000:8000]]
        chosen = random.Random(0).sample([w for w in middling if w.isalpha()], SWAPPED_WORDS)
        swaps = {word: chosen[place ^ 1] for place, word in enumerate(chosen)}
        pattern = regex.compile(rf"(?<!\w)(?:{'|'.join(chosen)})(?!\w)")
        for file in self.files[50:150]:
            text = gzip.decompress(file.read_bytes()).decode().lower()
            site.write(file.stem, pattern.sub(lambda match: swaps[match[0]], text))
        control.add(*self.files[50:150])
        movers = {}
        for each in (site, control):
            each.run("run", "--once")
            movers[each] = each.json("drift", old.version, each.snapshot().version)["movers"]
        found = [mover["score"] for mover in movers[site] if mover["word"] in swaps]
        measured = f"{len(found)}, scoring {min(found):.1f} to {max(found):.1f}"
        self.table.note("Swapped words in the top 40 of `drift`", measured)
        strays = sum(mover["word"] in swaps for mover in movers[control])
        floor = f"{movers[control][-1]['score']:.1f} to {movers[control][0]['score']:.1f}"
        self.table.note("The control's top 40", f"{strays} of those words; scores {floor}")

    def chinese(self):
        files = sorted((self.data / "corpus-zh").iterdir())
        site, sets = self.trained("chinese", files, tokens={"mode": "icu"}), self.data / "eval/zh"
        snapshot = site.snapshot()
        tokens = snapshot.manifest["totals"]["tokens"]
        self.table.note("Chinese", f"{tokens:,} tokens, {len(snapshot):,} words")
        for word in ("北京", "音乐"):
            self.table.note(word, " ".join(near for near, _ in snapshot.most_similar(word, 8)))
        results = site.json(
            "eval", "--analogy", sets / "ca8-semantic.txt", "--similarity", sets / "wordsim-240.txt"
        )
        for result in results["analogy"] + results["similarity"]:
            measured = f"{result['score']:.1f}, on {result['covered']:,} of {result['total']:,}"
            self.table.note(Path(result["file"]).name, measured)

    def opening(self):
        folder, rows = self.scratch / "million", 1_000_000
        folder.mkdir()
        vectors = np.random.default_rng(0).random((rows, 100), np.float32)
        words, counts = [f"word{row}" for row in range(rows)], np.ones(rows, np.int64)
        identity = np.eye(101, 100, dtype=np.float32)
        contents = Contents(words, counts, vectors, identity)
        manifest = {"format": layout.SNAPSHOT_FORMAT, "version": 1, "space": ""}
        write_snapshot(folder, contents, manifest, Workers(1))

        def timed(work):
            start = time.perf_counter()
            return work(), 1000 * (time.perf_counter() - start)

        before = memory_mb(os.getpid(), "RssAnon")
        opened = [timed(lambda: glove_stream.open_snapshot(folder)["word765432"]) for _ in range(9)]
        grown = memory_mb(os.getpid(), "RssAnon") - before
        assert (opened[0][0] == vectors[765432]).all()
        first, median = opened[0][1], np.median([ms for _, ms in opened])
        loading = timed(lambda: np.load(folder / "vectors.npy"))[1]
        measured = f"{median:.1f} ms (first {first:.1f}; `np.load` {loading:.0f}), {grown:.1f} MiB"
        measure = "Opening a million words and reading one; private memory"
        self.table.note(measure, measured)


PARTS = ("evaluation", "drift", "chinese", "opening")

if __name__ == "__main__":
    parser = parser_for(__doc__, PARTS, "corpus/, corpus-zh/ and eval/")
    options = parser.parse_args()
    run_parts(Research, options)
