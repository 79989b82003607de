"""Text vectors on search and classification, beside WordLlama and a small transformer."""

import gzip
import os
import shutil
from concurrent.futures import ProcessPoolExecutor
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import normalized_mutual_info_score
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

import glove_stream
from benchmarks.support.parts import parser_for, run_parts
from benchmarks.support.scoring import Table, four, timed
from glove_stream.evaluation.text_scores import judge
from glove_stream.evaluation.text_sets import read_labelled, read_search_set
from glove_stream.snapshots.similarity import unit_rows
from tests.harness.site import Site

SEEDS = 3
ENGLISH_SETS = ("scifact", "nfcorpus", "cranfield", "cisi")
LANGUAGES = {
    **dict.fromkeys((*ENGLISH_SETS, "abt-buy", "cosqa"), "english"),
    "piaf-fr": "french",
    "tquad-tr": "turkish",
    "xquad-ru": "russian",
    "cmrc-zh": None,
}
TUNING_SPLITS = {"scifact": "train", "nfcorpus": "dev"}
TUNING_SPLITS |= dict.fromkeys(("abt-buy", "cosqa", "tquad-tr", "cmrc-zh"), "train")
STREAMED_SETS, CYCLES = ("scifact", "tquad-tr"), 300
LABELLED_SETS = ("banking77", "stackoverflow", "agnews")

TRANSFORMER = "sentence-transformers/all-MiniLM-L6-v2"


def ndcg(scores, task):
    return 100 * judge(np.argsort(-scores, axis=1, kind="stable")[:, :10], task)[0]


def cosines(encode, task):
    return unit_rows(encode(task.queries)) @ unit_rows(encode(task.documents)).T


def classified(encode, train, test):
    """Accuracy with 5 labels a class and of 10 neighbours with all, and the NMI of k-means."""
    known, asked, labels = (
        unit_rows(encode(train.texts)),
        unit_rows(encode(test.texts)),
        np.array(train.labels),
    )
    classes, few = [np.flatnonzero(labels == each) for each in np.unique(labels)], []
    for random in map(np.random.default_rng, range(5)):
        some = np.concatenate([random.permutation(each)[:5] for each in classes])
        model = LogisticRegression(C=10, max_iter=1000).fit(known[some], labels[some])
        few.append(model.score(asked, test.labels))
    with_all = KNeighborsClassifier(10).fit(known, labels).score(asked, test.labels)
    clusters = KMeans(len(classes), n_init=3, random_state=0).fit_predict(asked)
    return 100 * np.array(
        [np.mean(few), with_all, normalized_mutual_info_score(test.labels, clusters)]
    )


def streamed(task, scratch, first_share, seed):
    """The index encodes each document as it comes, and all again when `text_space` changes."""
    order = np.random.default_rng(seed).permutation(len(task.documents))
    first, done, space, changes = int(first_share * len(order)), 0, None, -1
    index = np.zeros((len(order), 100), np.float32)
    with TemporaryDirectory(dir=scratch) as folder:
        stream = glove_stream.Stream(folder, seed=seed, threads=1, keep=1)
        for some in (order[:first], *np.array_split(order[first:], CYCLES)):
            snapshot, done = stream.update([task.documents[n] for n in some]), done + len(some)
            if snapshot.text_space != space:
                some, space, changes = order[:done], snapshot.text_space, changes + 1
            index[some] = snapshot.encode([task.documents[n] for n in some])
    at_once = glove_stream.train(task.documents, seed=seed, threads=1)
    found = cosines(at_once.encode, task), cosines(snapshot.encode, task)
    return [
        *(ndcg(each, task) for each in (*found, snapshot.encode(task.queries) @ index.T)),
        changes,
    ]


class Benchmark:
    def __init__(self, data, scratch, options):
        self.data, self.scratch, self.table = data, scratch, Table()
        self.kept, self.is_tuning = options.peers or scratch, options.tuning
        self.files = sorted((data / "corpus").iterdir())

    @cached_property
    def tasks(self):
        splits = TUNING_SPLITS if self.is_tuning else dict.fromkeys(LANGUAGES, "test")
        return {n: read_search_set(self.data / "eval/search" / n, s) for n, s in splits.items()}

    def labelled(self, name):
        folder = self.data / "eval/classify"
        return [read_labelled(folder / f"{name}-{part}.csv") for part in ("train", "test")]

    def note_scores(self, measure, scores):
        self.table.note(measure, f"{four(scores)}; mean {np.mean(scores):.1f}")

    def search(self):
        found = {}
        for task in self.tasks.values():
            for seed in range(SEEDS):
                snapshot = glove_stream.train(task.documents, seed=seed)
                for way, scores in {
                    "embed": cosines(snapshot.embed, task),
                    "encode, guess=False": cosines(partial(snapshot.encode, guess=False), task),
                    "encode": cosines(snapshot.encode, task),
                }.items():
                    found.setdefault(way, []).append(ndcg(scores, task))
        for way, scores in found.items():
            self.note_scores(way, np.reshape(scores, (-1, SEEDS)).mean(axis=1))

    def classify(self):
        for name in LABELLED_SETS:
            sets = self.labelled(name)
            snapshots = [glove_stream.train(sets[0].texts, seed=seed) for seed in range(SEEDS)]
            for way in ("embed", "encode"):
                scores = [classified(getattr(each, way), *sets) for each in snapshots]
                self.note_scores(f"{name}, {way}", np.mean(scores, axis=0))

    def teacher(self):
        for name in LABELLED_SETS:
            sets, scores = self.labelled(name), []
            site = Site(self.scratch / name, training={"teacher": TRANSFORMER})
            site.add(self.data / "eval/classify" / f"{name}-train.csv")
            seconds = timed(site.run, "run", "--once")
            for seed in range(SEEDS):
                if seed:  # a retrain asks nothing again
                    site.configure(training={"seed": seed})
                    site.run("retrain")
                scores.append(classified(site.snapshot().encode, *sets))
            self.note_scores(f"{name}, with the teacher ({seconds:.0f} s)", np.mean(scores, axis=0))

    def peers(self):
        import wordllama

        # Its wheel holds the weights and the tokenizer.
        folder = Path(wordllama.__file__).parent
        static = wordllama.WordLlama.load(cache_dir=folder, disable_download=True)
        for peer, encode in (("WordLlama", static.embed), (TRANSFORMER, self._transformer)):
            self.note_scores(peer, [ndcg(cosines(encode, t), t) for t in self.tasks.values()])
            for name in LABELLED_SETS:
                self.note_scores(f"{name}, {peer}", classified(encode, *self.labelled(name)))

    def _transformer(self, texts):
        from sentence_transformers import SentenceTransformer

        path = self.kept / f"transformer-{len(texts)}-{sum(map(len, texts))}.npy"
        if not path.exists():
            np.save(path, SentenceTransformer(TRANSFORMER, device="cpu").encode(texts))
        return np.load(path)

    def stream(self):
        for name, first_share in product(STREAMED_SETS, (0.1, 0.9)):
            run = partial(streamed, self.tasks[name], self.scratch, first_share)
            with ProcessPoolExecutor() as pool:
                scores = np.mean(list(pool.map(run, range(SEEDS))), axis=0)
            measure = "at once / streamed / its index / changes of text_space"
            self.table.note(f"{name}, {first_share:.0%} first: {measure}", four(scores))

    def cost(self):
        def run(files, updates, is_on):
            shutil.rmtree(self.scratch / "site", ignore_errors=True)
            site = Site(self.scratch / "site", training={"text_vectors": is_on})
            site.add(*files)
            seconds = site.measure_once().seconds
            with site.daemon():
                return seconds, np.median(list(map(site.feed, updates)))

        run(self.files[:1], self.files[1:2], True)  # fills numba's cache
        files = self.files[:100], self.files[100:106]
        off, on = np.median(
            [[run(*files, is_on) for is_on in (False, True)] for _ in range(3)], axis=0
        )
        self.table.ratio("From nothing, against text vectors off", on[0], off[0])
        self.table.ratio("One more file, likewise", on[1], off[1])

    def export(self):
        os.environ["RAYON_NUM_THREADS"] = "1"
        from model2vec import StaticModel
        from sentence_transformers import SentenceTransformer

        site, folder = Site(self.scratch / "export"), str(self.scratch / "model")
        site.add(*self.files[:20])
        site.run("run", "--once")
        site.run("export", folder, "--format", "model2vec")
        text = "".join(gzip.decompress(file.read_bytes()).decode() for file in self.files[18:24])
        lines, static = list(filter(None, text.split("\n"))), StaticModel.from_pretrained(folder)
        ours = site.snapshot().encode(lines, guess=False)
        for name, model in (
            ("model2vec", static),
            ("sentence-transformers", SentenceTransformer(folder)),
        ):
            is_same = np.abs(model.encode(lines) - ours).max(axis=1) < 1e-4
            self.table.note(f"Lines on which {name} agrees", f"{is_same.sum():,} of {len(lines):,}")
        tokens = sum(map(len, map(site.snapshot().tokenize, lines)))
        with threadpool_limits(1):  # a snapshot that is opened anew remembers no word
            times = [
                [timed(e, lines) for e in (site.snapshot().encode, static.encode)] for _ in range(3)
            ]
        self.table.ratio(
            "A token, against model2vec", *np.median(times, axis=0) * 1e6 / tokens, "µs"
        )


PARTS = ("search", "classify", "teacher", "peers", "stream", "cost", "export")

if __name__ == "__main__":
    parser = parser_for(__doc__, PARTS, "corpus/ and eval/")
    parser.add_argument("--peers", type=Path, help="keeps the transformer's vectors")
    parser.add_argument("--tuning", action="store_true", help="search with the tuning queries")
    options = parser.parse_args()
    run_parts(Benchmark, options, options)
