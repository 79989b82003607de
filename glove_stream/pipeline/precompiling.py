"""Compiling the later stages' kernels in a second process, while ours compiles those that count.

Numba compiles on one thread, so this nearly halves the wait after an install. The kernels reach us
through its cache. If that process fails or is late, we compile them ourselves.
"""

import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np

from glove_stream.config import Training
from glove_stream.machine.jit import awaits_caching
from glove_stream.machine.workers import Workers
from glove_stream.postprocess.subwords import PhraseRows, Subwords
from glove_stream.storage.sparse.cells import Cells
from glove_stream.text_vectors.composition import SpanSums, WeightedSums
from glove_stream.text_vectors.excerpts import Excerpts
from glove_stream.training import kernels, tiles
from glove_stream.training.model import Model, Progress


@contextmanager
def precompiling(settings: Training, workers: Workers) -> Iterator[None]:
    """`settings` are those in force."""
    is_frozen = hasattr(sys, "frozen")  # then `sys.executable` is the user's own program
    with ExitStack() as stack:
        if workers.size > 1 and awaits_caching(kernels.blend) and not is_frozen:
            wanted = settings.dim, bool(settings.spelling), bool(settings.text_vectors)
            program = (
                f"import sys; sys.path[:] = {[*map(str, sys.path)]}\n"
                f"from {__name__} import use_kernels; use_kernels{wanted}"
            )
            silent: dict[str, Any] = dict.fromkeys(
                ("stdin", "stdout", "stderr"), subprocess.DEVNULL
            )
            with suppress(OSError):
                process = subprocess.Popen([sys.executable, "-c", program], **silent)
                threading.Thread(target=process.wait, daemon=True).start()
                stack.callback(process.kill)
        yield


def use_kernels(dim: int, has_spelling: bool, has_text_vectors: bool) -> None:
    """Use them on one word, in the order in which a cycle needs them."""
    workers, one, vectors = Workers(1), np.ones(1, np.int64), np.ones((1, dim), np.float32)
    model = Model(dim, Progress(""))
    model.grow(1, seed=0)
    pairs = tiles.to_pairs(Cells(one - 1, one), np.zeros(1, np.int32), 1, 0)
    seen = np.zeros(kernels.SEEN_REGIONS, np.int64)
    kernels.mark_seen(seen, pairs)
    arrangement = np.zeros(1, np.bool_), model.layout.groups, tiles.weights_by_level(1.0, 1.0)
    loaded = tiles.Tiles([pairs.view], *arrangement, np.random.default_rng(0), workers)
    loaded.train(model, seen, tiles.make_step(Training(), dim, 1.0, 1), with_phrases=False)
    model.blend(workers, 1.0, 0.0)
    if has_spelling:
        fit = Subwords(model, ["word"], PhraseRows(), workers)
        fit.refit(["word"], PhraseRows(), vectors, one)
        fit.mix_into(PhraseRows(), vectors, one, 1.0)
    if has_text_vectors:
        excerpt = Excerpts(np.zeros(1, np.int32), one - 1, one)
        gradients = SpanSums(vectors, WeightedSums.identity(1), excerpt).back(vectors)
        gradients.descend(vectors.copy(), np.ones(1, np.float32), 1.0, 1.0)
