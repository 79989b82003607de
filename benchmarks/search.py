"""`search` beside BM25 and FAISS: how well it ranks, and what a million documents cost."""

import gzip
import random
import re
import resource
import shutil
import string
import subprocess
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import bm25s
import faiss
import numpy as np
from threadpoolctl import threadpool_limits

import glove_stream
from benchmarks.support.parts import parser_for, run_parts
from benchmarks.support.peers import bm25_scores
from benchmarks.support.scoring import Table, four, timed
from benchmarks.texts import CYCLES, ENGLISH_SETS, LANGUAGES, SEEDS, ndcg
from glove_stream.evaluation.text_scores import judge
from glove_stream.evaluation.text_sets import read_search_set
from tests.harness.site import Site

DOCUMENTS, WORDS, FILE_DOCUMENTS = 1_000_000, 50, 10_000
CODES, QUERIES, ADDING_CYCLES = 1000, 200, 200
OPENING = "import sys, glove_stream; glove_stream.open_snapshot(sys.argv[1]).search(sys.argv[2])"


def searched(snapshot, task):
    rankings = ([int(hit.id) for hit in snapshot.search(query, 11)] for query in task.queries)
    return 100 * judge(rankings, task)[0]


def indexed(task, seed, **settings):
    ids = range(len(task.documents))
    return glove_stream.train(task.documents, ids=ids, searchable=True, seed=seed, **settings)


def mistyped(word, rng):
    """One letter inserted, deleted, changed, or swapped with the next."""
    place, letter = rng.randrange(len(word) - 1), rng.choice(string.ascii_lowercase)
    start, (first, second), end = word[:place], word[place : place + 2], word[place + 2 :]
    edits = letter + first + second, second, letter + second, second + first
    return found if (found := start + rng.choice(edits) + end) != word else mistyped(word, rng)


def with_typos(task, rng):
    counts = Counter(re.findall("[a-z]+", " ".join(task.documents).lower()))

    def edited(query):
        words = re.findall("[a-z]{5,}", query := query.lower())
        rarest = min(words, key=counts.__getitem__, default=None)
        return query.replace(rarest, mistyped(rarest, rng), 1) if rarest else query

    return task._replace(queries=list(map(edited, task.queries)))


def ranked(name, task, seed):
    """Ours and BM25's score; and for an English set, both again with a typo in each query."""
    snapshot, tasks = indexed(task, seed, threads=1), [task]
    tasks += [with_typos(task, random.Random(seed))] * (name in ENGLISH_SETS)
    return [(searched(snapshot, t), ndcg(bm25_scores(t, LANGUAGES[name]), t)) for t in tasks]


def streamed(task, scratch, seed):
    order = np.random.default_rng(seed).permutation(len(task.documents))
    with TemporaryDirectory(dir=scratch) as folder:
        stream = glove_stream.Stream(folder, searchable=True, seed=seed, threads=1, keep=1)
        for some in (order[: len(order) // 10], *np.array_split(order[len(order) // 10 :], CYCLES)):
            snapshot = stream.update([task.documents[n] for n in some], ids=some)
    return searched(indexed(task, seed, threads=1), task), searched(snapshot, task)


def cut_into_documents(files):
    words = []
    for file in files:
        content = file.read_bytes()
        words += (gzip.decompress(content) if file.suffix == ".gz" else content).decode().split()
        whole = len(words) - len(words) % WORDS
        yield from (" ".join(words[n : n + WORDS]) for n in range(0, whole, WORDS))
        words = words[whole:]


class Benchmark:
    def __init__(self, data, scratch, options):
        self.data, self.scratch, self.table = data, options.keep or scratch, Table()
        self.large, self.runs = options.large, options.runs

    def task(self, name):
        return read_search_set(self.data / "eval/search" / name)

    def ranking(self):
        scores = {}
        with ProcessPoolExecutor() as pool:
            runs = {n: pool.map(partial(ranked, n, self.task(n)), range(SEEDS)) for n in LANGUAGES}
            for name, found in runs.items():
                scores[name] = np.mean(list(found), axis=0)
                self.table.note(f"{name}: search / BM25", four(scores[name][0]))
        self.table.note("Mean", four(np.mean([each[0] for each in scores.values()], axis=0)))
        losses = np.mean([scores[name][0] - scores[name][1] for name in ENGLISH_SETS], axis=0)
        self.table.ratio("Loss from a typo, against BM25's", *losses, "points")

    def stream(self):
        with ProcessPoolExecutor() as pool:
            runs = pool.map(partial(streamed, self.task("scifact"), self.scratch), range(SEEDS))
            self.table.note("SciFact at once / streamed", four(np.mean(list(runs), axis=0)))

    @cached_property
    def documents(self):
        """The million, of which some have a code, and those to add later."""
        files = [*sorted((self.data / "corpus").iterdir()), *sorted(self.large.glob("wiki*.txt"))]
        texts = list(islice(cut_into_documents(files), DOCUMENTS + 100 * (ADDING_CYCLES + 1)))
        rng, self.codes = random.Random(0), {}
        for place, code in zip(
            *(rng.sample(range(n), CODES) for n in (DOCUMENTS, 10_000)), strict=True
        ):
            self.codes[f"ERR_{code:04}"] = texts[place] = f"{texts[place]} ERR_{code:04}"
        return texts

    def site(self, searchable, size=DOCUMENTS, *, anew=False):
        """Returns the site, and if it had to be made, what that took."""
        folder = self.scratch / f"{size}-{'on' if searchable else 'off'}"
        if anew:
            shutil.rmtree(folder, ignore_errors=True)
        site = Site(folder, search={"searchable": searchable}, snapshots={"keep": 2})
        if site.published_tokens():
            return site, None
        for first in range(0, size, FILE_DOCUMENTS):
            site.write(
                f"{first:07}.txt", "\n".join(self.documents[first : first + FILE_DOCUMENTS]) + "\n"
            )
        return site, site.measure_once()

    def from_nothing(self):
        runs = [[self.site(on, anew=True)[1][:2] for on in (False, True)] for _ in range(self.runs)]
        off, on = np.median(runs, axis=0)
        self.table.ratio("From nothing, against searchable off", on[0], off[0])
        self.table.ratio("Its anonymous memory", on[1], off[1], "MiB")

    def rare_words(self):
        snapshot, rng, texts = self.site(True)[0].snapshot(), random.Random(0), self.documents
        firsts = [snapshot.search(code, 1)[0].text == text for code, text in self.codes.items()]
        self.table.note("A code's document is the first hit", f"{np.mean(firsts):.1%}")
        counts = Counter(
            word for text in texts[:DOCUMENTS] for word in re.findall(r"\w+", text.lower())
        )
        names = (
            name
            for text in rng.sample(texts[:DOCUMENTS], 20_000)
            for name in re.findall(r" ([A-Z][a-z]{5,}) ", text)
        )
        found = [
            any(name in hit.text for hit in snapshot.search(mistyped(name.lower(), rng)))
            for name in islice((name for name in names if counts[name.lower()] == 1), 500)
        ]
        self.table.note(
            "A name that occurs once, with a typo, is in the top ten", f"{np.mean(found):.1%}"
        )

    def query_time(self):
        snapshot, texts = self.site(True)[0].snapshot(), self.documents[:DOCUMENTS]
        lexical, flat = bm25s.BM25(), faiss.IndexFlatIP(snapshot.dim)
        lexical.index(bm25s.tokenize(texts, show_progress=False), show_progress=False)
        flat.add(snapshot.encode(texts))

        def by_peers(query):
            lexical.retrieve(bm25s.tokenize(query, show_progress=False), k=100, show_progress=False)
            flat.search(snapshot.encode([query]), 100)

        rng, ours = random.Random(0), partial(snapshot.search, topn=100)
        queries = [
            " ".join(text.split()[10 : 10 + rng.randint(2, 12)])
            for text in rng.sample(texts, QUERIES)
        ]
        with threadpool_limits(1):
            times = [[timed(search, query) for search in (ours, by_peers)] for query in queries]
        self.table.ratio("A query, against bm25s and FAISS", *1000 * np.median(times, axis=0), "ms")

    def opening(self):
        sites = [self.site(True, size)[0] for size in (DOCUMENTS, DOCUMENTS // 10)]
        commands = [
            [sys.executable, "-c", OPENING, s.snapshots, "the history of steam engines"]
            for s in sites
        ]
        times = [[timed(subprocess.check_call, each) for each in commands] for _ in range(5)]
        self.table.ratio("Opening and one query, against a tenth", *np.median(times, axis=0))

    def cycles(self):
        """Run it last, since it adds to the sites."""
        found = []
        for site, _ in (self.site(False), self.site(True)):
            before, times = resource.getrusage(resource.RUSAGE_CHILDREN).ru_oublock, []
            with site.daemon():
                for first in range(DOCUMENTS, len(self.documents), 100):
                    (file := self.scratch / f"{first}.txt").write_text(
                        "\n".join(self.documents[first : first + 100])
                    )
                    times.append(site.feed(file))
            blocks = resource.getrusage(resource.RUSAGE_CHILDREN).ru_oublock - before
            found.append(
                (np.mean(times[1:]), blocks * 512 / 2**20 / len(times))
            )  # the first loads the model
        self.table.ratio(
            "A cycle of 100 documents, against searchable off", found[1][0], found[0][0]
        )
        self.table.ratio("What it writes", found[1][1], found[0][1], "MiB")


PARTS = ("ranking", "stream", "from_nothing", "rare_words", "query_time", "opening", "cycles")

if __name__ == "__main__":
    parser = parser_for(__doc__, PARTS, "corpus/ and eval/")
    parser.add_argument("large", type=Path, help="a folder with more text, as wiki*.txt")
    parser.add_argument("--keep", type=Path, help="keeps the sites, for a later call")
    parser.add_argument("--runs", type=int, default=3, help="of each kind from nothing")
    options = parser.parse_args()
    run_parts(Benchmark, options, options)
