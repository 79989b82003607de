"""Tables, baskets, and training from Python."""

import csv
import gzip
import json
import pickle
import shutil
from collections import Counter
from itertools import combinations, groupby
from operator import itemgetter

import numpy as np
import pandas as pd
from gensim.models import Word2Vec
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import glove_stream
from benchmarks.support.parts import parser_for, run_parts
from benchmarks.support.scoring import Table, four, timed
from glove_stream.sklearn import TextEmbedder
from glove_stream.text.tokens.tokenizer import Tokenizer
from tests.harness.site import Site

RUNS, SEEDS = 3, 3


def counting_seconds(site):
    for folder in (site.state, site.snapshots):
        shutil.rmtree(folder, ignore_errors=True)
    site.run("run", "--once")
    return site.report()["last_cycle"]["seconds"]["ingest"]


class Benchmark:
    def __init__(self, data, scratch):
        self.data, self.scratch, self.table = data, scratch, Table()
        self.files = sorted((data / "corpus").iterdir())

    def baskets(self):
        folder = self.data / "items" / "online-retail"
        site = Site(
            self.scratch / "baskets",
            input={"fields": ["StockCode"], "group_by": "InvoiceNo"},
            tokens={"lowercase": False},
            counts={"weighting": "flat"},
        )
        expected, invoice = Counter(), itemgetter("InvoiceNo")
        for file in folder.iterdir():
            with gzip.open(file, "rt", newline="") as lines:
                rows = list(csv.DictReader(lines))
            pd.DataFrame(rows).sample(frac=1, random_state=0).to_csv(site.input / file.stem)
            for _, run in groupby(sorted(rows, key=invoice), invoice):
                expected.update(combinations(sorted({row["StockCode"] for row in run}), 2))
        site.run("run", "--once")
        is_equal = site.counts() == expected
        measured = f"{'equal' if is_equal else 'unequal'} on {len(expected):,} pairs"
        self.table.note("Online Retail, with its rows shuffled, against a plain count", measured)

    def python(self):
        folder = self.data / "eval" / "classify"
        train, test = (pd.read_csv(folder / f"banking77-{part}.csv") for part in ("train", "test"))

        def pipeline(seed):
            steps = TextEmbedder(seed=seed), StandardScaler(), LogisticRegression(max_iter=1000)
            return make_pipeline(*steps)

        fitted = (pipeline(seed).fit(train["text"], train["category"]) for seed in range(SEEDS))
        twins = (pickle.loads(pickle.dumps(each)) for each in fitted)
        score = 100 * np.mean([twin.score(test["text"], test["category"]) for twin in twins])
        self.table.note("Banking77 test accuracy, after pickling", f"{score:.1f}")
        folds = cross_val_score(pipeline(0), train["text"], train["category"], cv=3)
        self.table.note("The same, in three folds of the training split", four(100 * folds))

        tokens = list(map(Tokenizer("words", True, 2).tokenize, train["text"]))
        trainers = (
            lambda: glove_stream.train(train["text"], threads=2),
            lambda: Word2Vec(tokens, vector_size=100, window=10, workers=2, sg=1),
        )
        ours, theirs = np.median([list(map(timed, trainers)) for _ in range(RUNS)], axis=0)
        measured = f"{ours:.2f} s against {theirs:.2f} s: {ours / theirs:.2f}"
        self.table.note("`train` there against gensim's skip-gram", measured)
        site = Site(self.scratch / "banking")
        site.add(folder / "banking77-train.csv")
        site.run("run", "--once")
        is_same = trainers[0]().vectors.tobytes() == site.snapshot().vectors.tobytes()
        self.table.note("Its vectors are the command's", is_same)

    def formats(self):
        text = "".join(gzip.decompress(file.read_bytes()).decode() for file in self.files[:20])
        for unit, separator in (("paragraph", "\n"), ("sentence", ". ")):
            lines = text.replace(separator, "\n").split("\n")
            frame = pd.DataFrame({"id": range(len(lines)), "text": lines})
            contents = {
                "txt": "\n".join(lines),
                "csv": frame.to_csv(index=False),
                "parquet": frame.to_parquet(),
                "jsonl": frame.to_json(orient="records", lines=True),
                "json": json.dumps(frame.to_dict("records")),
            }
            sites = {}
            for suffix, content in contents.items():
                sites[suffix] = Site(self.scratch / unit / suffix, training={"dim": 8, "epochs": 1})
                sites[suffix].write(f"all.{suffix}", content)
            times = np.median(
                [[*map(counting_seconds, sites.values())] for _ in range(RUNS)], axis=0
            )
            totals = {(s.report()["tokens"], s.report()["nonzeros"]) for s in sites.values()}
            ratios = times[1:] / times[0]
            measure = f"Counting CSV / Parquet / JSON Lines / JSON against text, a {unit} a record"
            measured = f"{' / '.join(f'{ratio:.2f}' for ratio in ratios)} of {times[0]:.2f} s"
            assert len(totals) == 1
            self.table.note(measure, measured)


PARTS = ("baskets", "python", "formats")

if __name__ == "__main__":
    parser = parser_for(__doc__, PARTS, "corpus/, items/ and eval/")
    options = parser.parse_args()
    run_parts(Benchmark, options)
