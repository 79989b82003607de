"""The time of one visit in the training kernel, on a real store and with all rows in cache."""

import time
from contextlib import closing

import numpy as np

from glove_stream.config import Training
from glove_stream.machine.workers import Workers
from glove_stream.training import checkpoint, tiles
from glove_stream.training.loads import Loader
from glove_stream.training.seen import SeenTable

CACHED_ROWS = 32
"""Of each group. A tile's rows then take 28 KB, which fits the first-level cache."""


def visit_nanoseconds(site):
    """Both figures are for one thread, while two run."""
    with closing(Workers(2)) as workers, site.view() as counts:
        shards = counts.sample(0, 1)
        pairs = [tiles.to_pairs(read(), counts.row_of, counts.unit, 1) for read in shards]
        seen = SeenTable(site.settings.seen_file, 2048, workers)
        seen.maintain(counts, counts.position)
        model = checkpoint.load(site.settings.checkpoint_file)
        random = np.random.default_rng(0)
        loader = Loader(model, counts, Training(), random, workers)
        real, cached = (loader.arrange([some.view for some in pairs]) for _ in range(2))
        step = tiles.make_step(Training(), model.dim, 1.0, counts.trainable)
        # The same cells and the same share of unseen pairs, but folded onto a few rows.
        for side in ("row", "column"):
            cached.cells[side] %= CACHED_ROWS
        cached_seen = _seen_by_chance(len(seen.bits), _unseen_share(pairs, random), random)

        def timed(some, bits):
            start = time.perf_counter()
            visits = some.train(model, bits, step, with_phrases=False).visits
            return 2e9 * (time.perf_counter() - start) / visits

        real_times = [timed(real, seen.bits) for _ in range(5)]
        return np.median(real_times), np.median([timed(cached, cached_seen) for _ in range(5)])


def _unseen_share(pairs, random):
    """How often a visit's word has never met the column of a random cell."""
    cells, settings = np.concatenate(pairs), Training()

    def keys(first, second):
        return np.maximum(first, second).astype(np.int64) << 32 | np.minimum(first, second)

    stored = np.sort(keys(cells["first"], cells["second"]))
    visits, partners = random.choice(cells, (2, 100_000))
    weights = np.minimum(1, (visits["count"] / settings.x_max) ** settings.alpha)
    wanted = keys(visits["first"], partners["second"])
    is_unseen = stored[np.searchsorted(stored, wanted) % len(stored)] != wanted
    return np.average(
        is_unseen, weights=np.minimum(1, weights / tiles.sample_floor(settings, len(cells)))
    )


def _seen_by_chance(words, unseen_share, random):
    return -(random.random(words) >= unseen_share).astype(np.int64)
