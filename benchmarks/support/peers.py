"""The trainers that we measure against. Their input is ready in memory before the clock starts."""

import gzip
import sys
import time
from itertools import pairwise
from typing import NamedTuple

import bm25s
import numpy as np
import scipy.sparse
import Stemmer
from gensim.models import FastText, KeyedVectors, Phrases, Word2Vec
from sklearn.utils.extmath import randomized_svd

from benchmarks.support import reference_glove
from glove_stream.storage.sparse.cells import concatenate
from glove_stream.text.tokens.tokenizer import Tokenizer


class Outcome(NamedTuple):
    seconds: float
    scores: np.ndarray


def documents(files):
    tokenize, found = Tokenizer("words", lowercase=True, rule=2).tokenize, []
    for file in files:
        with gzip.open(file, "rt", encoding="utf-8") as lines:
            found += ([*map(sys.intern, tokens)] for line in lines if (tokens := tokenize(line)))
    return found


def word2vec(texts, scorer, *, skip_gram):
    start = time.perf_counter()
    model = Word2Vec(texts, vector_size=100, window=10, min_count=5, workers=2, sg=skip_gram)
    seconds, vectors = time.perf_counter() - start, model.wv
    return model, Outcome(
        seconds, scorer(vectors.index_to_key, vectors.vectors, vectors.expandos["count"])
    )


def slow_peer(name, files, folder):
    """The vectors and seconds of "fasttext", "skip-gram" or "phrases", which `folder` keeps."""
    path = folder / f"{name}-{files[0].stem}-{len(files)}.kv"
    if not path.exists():
        texts = documents(files)
        for _ in range(2 if name == "phrases" else 0):
            texts = [[*map(sys.intern, text)] for text in Phrases(texts).freeze()[texts]]
        trainer = FastText if name == "fasttext" else Word2Vec
        start = time.perf_counter()
        vectors = trainer(texts, vector_size=100, window=10, min_count=5, workers=2, sg=1).wv
        path.with_suffix(".seconds").write_text(str(time.perf_counter() - start))
        vectors.save(str(path))
    return KeyedVectors.load(str(path)), float(path.with_suffix(".seconds").read_text())


def word2vec_update_seconds(model, file):
    texts, start = documents([file]), time.perf_counter()
    model.build_vocab(texts, update=True)
    model.train(texts, total_examples=len(texts), epochs=model.epochs)
    return time.perf_counter() - start


class CountMatrix:
    """A store's counts between the words that have rows."""

    def __init__(self, site):
        with site.store() as (store, txn):
            cells = concatenate([shard.read() for shard in store.pairs.shards(txn)])
            known = store.load_rows(txn)
        self.words, self.counts = known.words, known.frequencies
        rows, columns = known.row_of[cells.majors], known.row_of[cells.minors]
        kept = (rows >= 0) & (columns >= 0)
        entries = cells.values[kept] / store.unit, (rows[kept], columns[kept])
        half = scipy.sparse.csr_array(entries, shape=(len(self.words),) * 2)
        self.matrix = half + half.T - scipy.sparse.diags_array(half.diagonal())

    def lsa(self, scorer):
        start = time.perf_counter()
        left, strengths, _ = randomized_svd(self.matrix.log1p().astype("f"), 100, random_state=0)
        seconds = time.perf_counter() - start
        return Outcome(seconds, scorer(self.words, left * np.sqrt(strengths), self.counts))

    def reference_glove(self, scorer):
        cells = self.matrix.tocoo()
        reference_glove.train(self.matrix[:50, :50].tocoo(), 1)  # compiles it
        start = time.perf_counter()
        vectors = reference_glove.train(cells, 15)
        return Outcome(time.perf_counter() - start, scorer(self.words, vectors, self.counts))


def bm25_scores(task, language="english"):
    """With the language's stemmer or, for Chinese, on pairs of characters."""

    def tokens(texts):
        if language is None:
            return [list(map("".join, pairwise(text))) for text in texts]
        stemmer = Stemmer.Stemmer(language)
        return bm25s.tokenize(texts, stemmer=stemmer, return_ids=False, show_progress=False)

    index = bm25s.BM25()
    index.index(tokens(task.documents), show_progress=False)
    return np.array([index.get_scores(query or [""]) for query in tokens(task.queries)])
