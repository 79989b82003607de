"""The four scores, and the table in which results are printed."""

import time
from pathlib import Path

import numpy as np
from gensim.test.utils import datapath

from glove_stream.evaluation import word_sets
from glove_stream.evaluation.word_scores import Evaluator
from glove_stream.snapshots.similarity import most_frequent, row_cosines


class Scorer:
    def __init__(self, data):
        self.questions = word_sets.read_analogies(Path(datapath("questions-words.txt")))
        men = data / "eval" / "similarity" / "EN-MEN-TR-3k.txt"
        files = (datapath("wordsim353.tsv"), datapath("simlex999.txt"), men)
        self._pairs = [word_sets.read_similarities(Path(file)) for file in files]

    def __call__(self, words, vectors, counts):
        """Analogy, WS353, SimLex and MEN."""
        parts = words, np.asarray(vectors, np.float32), np.asarray(counts)
        evaluator = Evaluator(*parts, has_phrases=True)
        results = [evaluator.analogy(self.questions), *map(evaluator.similarity, self._pairs)]
        return np.array([result["score"] for result in results])

    def snapshot(self, snapshot):
        return self(snapshot.words, snapshot.vectors, snapshot.counts)


def mean_cosine(old, new):
    """Over the 10,000 most frequent words that both have, with no alignment."""
    rows = most_frequent(new.counts, old.counts * new.counts[: len(old.words)], 10_000)
    return float(row_cosines(old.vectors[rows], new.vectors[rows]).mean())


def four(scores):
    return " / ".join(f"{score:.1f}" for score in scores)


def timed(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


class Table:
    """Markdown rows, printed as they come."""

    def __init__(self):
        print("| Measure | Measured |\n|---|---|", flush=True)

    def note(self, measure, measured):
        print(f"| {measure} | {measured} |", flush=True)

    def ratio(self, measure, ours, baseline, unit="s"):
        self.note(
            measure, f"{ours:.2f} {unit} against {baseline:.2f} {unit}: {ours / baseline:.2f}"
        )
