"""Spelling, unknown words, phrases and a pretrained start, against gensim's trainers."""

import csv
import shutil
import time
from functools import cached_property
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import glove_stream
from benchmarks.support import peers
from benchmarks.support.parts import parser_for, run_parts
from benchmarks.support.scoring import Scorer, Table, four, mean_cosine
from glove_stream.evaluation import word_sets
from glove_stream.evaluation.word_scores import Evaluator
from glove_stream.text.tokens.tokenizer import Tokenizer
from glove_stream.text.vector_files import read_vectors
from tests.harness.site import Site

RUNS, SEEDS, DRAWS = 3, 3, 3
ALL_WORDS = 10**9


def evaluator_of(snapshot):
    parts = snapshot.words, np.asarray(snapshot.vectors), snapshot.counts
    return Evaluator(*parts, guess=snapshot.guess, has_phrases=True)


def peer_evaluator(keyed):
    """fastText makes up a vector for an unknown word, and the others get zeros."""

    def guess(words):
        return np.array([keyed[w] if w in keyed else 0 * keyed[0] for w in map(str.lower, words)])

    return Evaluator(keyed.index_to_key, keyed.vectors, keyed.expandos["count"], guess=guess)


class Banking:
    def __init__(self, data):
        tables = []
        for part in ("train", "test"):
            with open(data / "eval/classify" / f"banking77-{part}.csv", newline="") as file:
                tables.append(np.array(list(csv.reader(file))[1:]).T)
        (self.texts, self.labels), (self._test_texts, self._test_labels) = tables

    def accuracy(self, snapshot, labels_a_class=None):
        train, test = snapshot.embed(self.texts), snapshot.embed(self._test_texts)
        classes = [np.flatnonzero(self.labels == label) for label in np.unique(self.labels)]
        scores = []
        for rng in map(np.random.default_rng, range(DRAWS if labels_a_class else 1)):
            some = np.concatenate([rng.permutation(each)[:labels_a_class] for each in classes])
            model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
            scores.append(model.fit(train[some], self.labels[some]).score(test, self._test_labels))
        return 100 * np.mean(scores)


class Benchmark:
    def __init__(self, data, scratch, peers_folder):
        self.data, self.scratch, self.peers_folder = data, scratch, peers_folder or scratch
        self.files = sorted((data / "corpus").iterdir())
        self.scorer, self.table, self.banking = Scorer(data), Table(), Banking(data)
        self.rare_words = word_sets.read_similarities(data / "eval/similarity/EN-RW-STANFORD.txt")

    def run(self, files, seed, updates=(), counts=(), **training):
        """The snapshot and the seconds from nothing, then the seconds and cosine of updates."""
        site = Site(self.scratch / "site", counts=dict(counts), training={"seed": seed, **training})
        site.add(*files)
        seconds, first, steps = site.measure_once().seconds, site.snapshot(), []
        if updates:
            with site.daemon():
                for file in updates:
                    before = site.snapshot()
                    steps.append((site.feed(file), mean_cosine(before, site.snapshot())))
        shutil.rmtree(site.folder)
        return first, seconds, np.array(steps)

    @cached_property
    def runs(self):
        """With spelling, and without."""
        self.run(self.files[:1], 0, self.files[1:2])  # fills numba's cache
        files, updates = self.files[:100], self.files[100:106]
        pairs = [
            (self.run(files, seed, updates), self.run(files, seed, updates, spelling=0))
            for seed in range(RUNS)
        ]
        return tuple(zip(*pairs, strict=True))

    @property
    def snapshots(self):
        return [[run[0] for run in side[:SEEDS]] for side in self.runs]

    def speed(self):
        table = self.table
        on, off = (np.median([run[1] for run in side]) for side in self.runs)
        table.ratio("From nothing, against spelling off", on, off)
        steps = [np.concatenate([run[2] for run in side]) for side in self.runs]
        table.ratio("One more file, likewise", *(np.median(each[:, 0]) for each in steps))
        least = steps[0][:, 1].min()
        table.note("Its least mean cosine", f"{least:.5f}")
        snapshot = self.snapshots[0][0]
        calls = {
            "most_similar": lambda wrong, right: snapshot.most_similar(right),
            "guess": lambda wrong, right: snapshot.guess([wrong]),
            "suggest": lambda wrong, right: snapshot.suggest(wrong),
        }
        spent = {name: [] for name in calls}
        for _ in range(RUNS):
            for name, call in calls.items():
                typos, start = self._typos(snapshot)[:200], time.perf_counter()
                for pair in typos:
                    call(*pair)
                spent[name].append(1000 * (time.perf_counter() - start) / len(typos))
        for name in ("guess", "suggest"):
            times = (np.median(spent[each]) for each in (name, "most_similar"))
            table.ratio(f"One `{name}` against one `most_similar`", *times, "ms")

    def _five(self, evaluator, words, vectors, counts):
        rare = evaluator.similarity(self.rare_words)["score"]
        return np.append(self.scorer(words, vectors, counts), rare)

    def _typos(self, snapshot):
        lines = (self.data / "eval/spelling/misspellings.txt").read_text().splitlines()
        return [(a, b) for a, b in map(str.split, lines) if b in snapshot and a not in snapshot]

    def _misspellings(self, snapshot):
        typos = self._typos(snapshot)
        near = snapshot.neighbours(snapshot.guess(wrong for wrong, _ in typos))
        firsts = [right in dict(snapshot.suggest(wrong, 1)) for wrong, right in typos]
        return np.mean([firsts, [t[1] in dict(n) for t, n in zip(typos, near, strict=True)]], 1)

    def scores(self):
        table, (spelled, plain) = self.table, self.snapshots
        ours, without = (
            np.mean([self._five(evaluator_of(s), s.words, s.vectors, s.counts) for s in side], 0)
            for side in (spelled, plain)
        )
        table.note("The four scores, and RW", four(ours))
        table.note("With spelling off", four(without))
        results = [evaluator_of(each).analogy(self.scorer.questions) for each in spelled]
        semantic = np.mean([result["semantic"]["score"] for result in results])
        table.note("Semantic analogies", f"{semantic:.1f}")
        found = 100 * np.mean([self._misspellings(each) for each in spelled], axis=0)
        measure = "Misspellings: first suggestion; near the guess"
        table.note(measure, four(found))
        for labels in (5, None):
            on, off = (
                np.mean([self.banking.accuracy(each, labels) for each in side])
                for side in (spelled, plain)
            )
            measure = f"Banking77 with {labels or 'all'} labels a class, against spelling off"
            table.note(measure, f"{on:.1f} against {off:.1f}")
        for name in ("fasttext", "skip-gram"):
            keyed, seconds = peers.slow_peer(name, self.files[:100], self.peers_folder)
            parts = keyed.index_to_key, keyed.vectors, keyed.expandos["count"]
            theirs = self._five(peer_evaluator(keyed), *parts)
            table.note(f"gensim's {name}", f"{seconds:.0f} s; {four(theirs)}")

    def phrases(self):
        table, on = self.table, {"phrases": True}
        self.run(self.files[:1], 0, counts=on)
        pairs = [(self.run(self.files, n, counts=on), self.run(self.files, n)) for n in range(RUNS)]
        sides = list(zip(*pairs, strict=True))
        seconds = (np.median([run[1] for run in side]) for side in sides)
        table.ratio("200 files with phrases, against without", *seconds)
        snapshots = [[run[0] for run in side[:SEEDS]] for side in sides]
        table.note("Phrases found", f"{snapshots[0][0].manifest['totals']['phrases']:,}")
        ours, plain = (np.mean([*map(self.scorer.snapshot, side)], axis=0) for side in snapshots)
        table.note("Word scores", f"{four(ours)} against {four(plain)}")
        questions = word_sets.read_analogies(self.data / "eval/questions-phrases.txt")
        results = [evaluator_of(each).analogy(questions, ALL_WORDS) for each in snapshots[0]]
        keyed, _ = peers.slow_peer("phrases", self.files, self.peers_folder)
        theirs = peer_evaluator(keyed).analogy(questions, ALL_WORDS)
        for key in ("covered", "score"):
            own = np.mean([result[key] for result in results])
            measured = f"{own:.1f} against {theirs[key]:.1f}"
            table.note(f"Phrase analogies, {key}", measured)

    def pretrained(self):
        table, banking = self.table, self.banking
        file = next((self.data / "pretrained").iterdir())
        words, vectors = read_vectors(file, 50, Tokenizer("words", True, 2), lambda: None)
        ranks = -np.arange(len(words))
        both, text, start = (
            [glove_stream.train(texts, dim=50, seed=n, pretrained=path) for n in range(SEEDS)]
            for texts, path in ((banking.texts, file), (banking.texts, None), ([], file))
        )
        found = [np.mean([banking.accuracy(s, 30) for s in side]) for side in (both, start, text)]
        measure = "Banking77, 30 labels a class: both, the pretrained, the text"
        table.note(measure, four(found))
        before = self.scorer(words, vectors - vectors.mean(axis=0), ranks)
        after = np.mean([self.scorer(words, s.lookup(words)[0], ranks) for s in both], axis=0)
        measured = f"{four(after)} against {four(before)}"
        table.note("Scores against the pretrained, centred", measured)


PARTS = ("speed", "scores", "phrases", "pretrained")

if __name__ == "__main__":
    parser = parser_for(__doc__, PARTS, "corpus/, eval/ and pretrained/")
    parser.add_argument("--peers", type=Path, help="keeps the peers' vectors, which take an hour")
    options = parser.parse_args()
    run_parts(Benchmark, options, options.peers)
