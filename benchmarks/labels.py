"""Learning from labels and pairs, beside a linear SVM on TF-IDF."""

from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

import glove_stream
from benchmarks.search import indexed, searched
from benchmarks.support.parts import parser_for, run_parts
from benchmarks.support.scoring import Table, four, timed
from benchmarks.texts import ENGLISH_SETS, SEEDS, cosines, ndcg
from glove_stream.evaluation.text_sets import read_labelled, read_search_set
from glove_stream.sklearn import TextClassifier

LABELLED_SETS = ("banking77", "stackoverflow", "agnews", "intents-ru", "thucnews-zh")
PAIR_SPLITS = dict.fromkeys(("scifact", "nfcorpus", "abt-buy", "cosqa", "tquad-tr"), ("train",))
PAIR_SPLITS["nfcorpus"] += ("dev",)
FEW, CYCLES, SURE = 20, 100, 0.9


def svm():
    words = TfidfVectorizer(ngram_range=(1, 2))
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5))
    return make_pipeline(make_union(words, letters), LinearSVC())


def trained(texts, labels, seed, **settings):
    return glove_stream.train(
        texts, fields={"y": labels}, label="y", seed=seed, threads=1, **settings
    )


def judged(snapshot, test):
    """The accuracy; that of the confident answers; and their share."""
    labels, confidences = zip(*snapshot.classify(test.texts), strict=True)
    is_right, is_sure = np.array(labels, object) == test.labels, np.array(confidences) >= SURE
    return 100 * np.array([is_right.mean(), is_right[is_sure].mean(), is_sure.mean()])


def with_few(labels, seed):
    few, seen = [None] * len(labels), Counter()
    for place in np.random.default_rng(seed).permutation(len(labels)):
        seen[labels[place]] += 1
        few[place] = labels[place] if seen[labels[place]] <= FEW else None
    return few


def accuracies(train, test, seed):
    few = with_few(train.labels, seed)
    own = [judged(trained(train.texts, labels, seed), test) for labels in (train.labels, few)]
    texts, labels = zip(
        *(each for each in zip(train.texts, few, strict=True) if each[1]), strict=True
    )
    return *own[0], own[1][0], 100 * svm().fit(texts, labels).score(*test)


def class_after_class(train, test, scratch, seed):
    random = np.random.default_rng(seed)
    turn_of = {name: turn for turn, name in enumerate(random.permutation(sorted({*train.labels})))}
    with TemporaryDirectory(dir=scratch) as folder:
        stream = glove_stream.Stream(folder, label="y", seed=seed, threads=1, keep=1)
        for some in np.array_split(np.argsort([*map(turn_of.get, train.labels)]), CYCLES):
            texts, labels = ([column[n] for n in some] for column in train)
            snapshot = stream.update(texts, fields={"y": labels})
    return judged(trained(*train, seed), test)[0], judged(snapshot, test)[0]


def gains(task, pairs, seed):
    """The scores of `encode` and of `search`, without the pairs and with them."""
    snapshots = indexed(task, seed, threads=1), indexed(task, seed, threads=1, pairs=pairs)
    return [
        *(ndcg(cosines(s.encode, task), task) for s in snapshots),
        *(searched(s, task) for s in snapshots),
    ]


def in_one_store(tasks, seed):
    """The mean score of `search`, with no label and with the set's name as one."""
    texts = list(chain.from_iterable(task.documents for task in tasks))
    ids = [f"{number} {id}" for number, task in enumerate(tasks) for id in task.document_ids]
    sets, scores = [id.split()[0] for id in ids], []
    for label in ("", "y"):
        settings = {"label": label, "searchable": True, "seed": seed, "threads": 1}
        snapshot = glove_stream.train(texts, ids=range(len(ids)), fields={"y": sets}, **settings)
        for number, task in enumerate(tasks):
            judgements = [
                {f"{number} {id}": g for id, g in each.items()} for each in task.judgements
            ]
            scores.append(
                searched(snapshot, task._replace(document_ids=ids, judgements=judgements))
            )
    return np.reshape(scores, (2, -1)).mean(axis=1)


class Benchmark:
    def __init__(self, data, scratch):
        self.data, self.scratch, self.table = data, scratch, Table()

    def labelled(self, name):
        return [
            read_labelled(self.data / f"eval/classify/{name}-{p}.csv") for p in ("train", "test")
        ]

    def task(self, name, split="test"):
        return read_search_set(self.data / "eval/search" / name, split)

    def note_means(self, measure, runs):
        """`runs` has, by name, a call that takes a seed."""
        with ProcessPoolExecutor() as pool:
            started, means = {name: pool.map(run, range(SEEDS)) for name, run in runs.items()}, []
            for name, found in started.items():
                means.append(np.mean(list(found), axis=0))
                self.table.note(f"{name}: {measure}", four(means[-1]))
        if len(means) > 1:
            self.table.note("Mean", four(np.mean(means, axis=0)))

    def accuracy(self):
        measure = f"all labels / if sure / share sure / {FEW} a class / that for the SVM"
        self.note_means(measure, {n: partial(accuracies, *self.labelled(n)) for n in LABELLED_SETS})

    def peer(self):
        sets = map(self.labelled, LABELLED_SETS)
        self.table.note(
            "The SVM", four([100 * svm().fit(*train).score(*test) for train, test in sets])
        )

    def stream(self):
        run = partial(class_after_class, *self.labelled("banking77"), self.scratch)
        self.note_means("at once / class after class", {"banking77": run})

    def pairs(self):
        runs = {}
        for name, splits in PAIR_SPLITS.items():
            place_of = {id: place for place, id in enumerate(self.task(name).document_ids)}
            pairs = [
                (query, place_of[id])
                for known in (self.task(name, split) for split in splits)
                for query, answers in zip(known.queries, known.judgements, strict=True)
                for id in answers
                if id in place_of
            ]
            runs[name] = partial(gains, self.task(name), pairs)
        self.note_means("encode / with pairs / search / with pairs", runs)

    def search(self):
        run = partial(in_one_store, list(map(self.task, ENGLISH_SETS)))
        self.note_means("no label / the set as label", {"The four sets in one store": run})

    def speed(self):
        (train, test), times = self.labelled("banking77"), []
        for _ in range(4):  # the first loads the kernels
            ours, theirs = TextClassifier(), svm()
            fitting = [timed(each.fit, *train) for each in (ours, theirs)]
            times.append(
                [
                    *fitting,
                    timed(ours.snapshot_.classify, test.texts),
                    timed(theirs.predict, test.texts),
                ]
            )
        medians = np.median(times[1:], axis=0)
        self.table.ratio("Fitting Banking77, against the SVM", *medians[:2])
        self.table.ratio("classify, against its predict", *medians[2:])


PARTS = ("accuracy", "peer", "stream", "pairs", "search", "speed")

if __name__ == "__main__":
    run_parts(Benchmark, parser_for(__doc__, PARTS, "eval/").parse_args())
