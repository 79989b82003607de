"""Cells arranged so that threads never share a row and results do not depend on their number."""

import operator
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from glove_stream.config import Training
from glove_stream.machine.arrays import Array, Bools, Floats, Ids, Longs
from glove_stream.machine.jit import float32
from glove_stream.machine.workers import Workers
from glove_stream.storage.sparse.cells import Cells
from glove_stream.training import kernels, tile_kernels
from glove_stream.training.model import Model

_NO_THRESHOLD = np.ones(1, np.int64)
_SUM_GAIN = 4
_LEAST_FLOOR = 0.15
_CELLS_AT_LEAST_FLOOR = 30_000_000
_SCATTER_TASKS = 64
_CELLS_WORTH_THREADS = 1 << 15

Portion = Callable[[], Array]
"""A call that returns some pairs, the same each time."""


class Effort(NamedTuple):
    cells: int = 0
    visits: int = 0
    loss: float = 0.0
    blank_loss: float = 0.0
    """What a model of all zeros would have lost."""

    def plus(self, other: "Effort") -> "Effort":
        return Effort._make(map(operator.add, self, other))

    @property
    def is_plausible(self) -> bool:
        """False for a fit far worse than none at all, and for NaN."""
        return self.loss <= 2 * (self.blank_loss + self.cells)

    @property
    def cost(self) -> float:
        """The mean GloVe loss of a cell."""
        return self.loss / max(self.cells, 1)


def to_pairs(
    cells: Cells, row_of: Ids, unit: int, seed: int, thresholds: Longs = _NO_THRESHOLD
) -> Array:
    pairs = np.empty(cells.size, tile_kernels.PAIR)
    size = tile_kernels.to_pairs(*cells, row_of, unit, seed, thresholds, pairs)
    return pairs[:size] if 2 * size > cells.size else pairs[:size].copy()


def draw_seed(random: np.random.Generator) -> int:
    return int(random.integers(1 << 62))


def sample_floor(settings: Training, cells: int) -> float:
    """The weight below which cells are sampled. By default it rises with the store's size."""
    if settings.sample_floor is not None:
        return settings.sample_floor
    return min(1.0, _LEAST_FLOOR * max(1.0, cells / _CELLS_AT_LEAST_FLOOR) ** 0.5)


def make_step(settings: Training, dim: int, pace: float, cells: int) -> kernels.Hyperparameters:
    """The step's constants. `pace` scales the steps but not their sums, which would undo it."""
    return kernels.Hyperparameters(
        learning_rate=float32(pace * settings.learning_rate),
        sum_gain=float32(_SUM_GAIN * settings.learning_rate**2 / dim),
        l2=float32(settings.l2),
        unseen_weight=float32(settings.unseen_weight),
        sample_floor=float32(sample_floor(settings, cells)),
    )


@lru_cache(maxsize=2)
def weights_by_level(x_max: float, alpha: float, least: float = 0.0) -> Floats:
    weights = np.exp(alpha * np.minimum(0, tile_kernels.LOG_COUNTS - np.log(x_max)))
    return np.maximum(weights, least).astype(np.float32)


class Tiles:
    """Cells in memory. Phrases learn from words, but words never from phrases, which harms them."""

    def __init__(
        self,
        portions: list[Portion],
        is_phrase: Bools,
        groups: int,
        weights: Floats,
        random: np.random.Generator,
        workers: Workers,
    ) -> None:
        self._weights, self._random, self._workers = weights, random, workers
        arrangement = is_phrase, groups.bit_length() - 1
        tasks = range(min(_SCATTER_TASKS, len(portions)))
        sizes = np.zeros((len(tasks), 2 * groups * groups), np.int64)

        def count(task: int) -> None:
            for portion in portions[task::_SCATTER_TASKS]:
                tile_kernels.count_by_tile(portion(), *arrangement, sizes[task])

        workers.map(count, tasks)
        self.starts: Longs = np.concatenate(([0], np.cumsum(sizes.sum(axis=0))))
        self.cells = np.empty(self.starts[-1], tile_kernels.CELL)
        cursors = self.starts[:-1] + np.cumsum(sizes, axis=0) - sizes

        def scatter(task: int) -> float:
            return sum(
                tile_kernels.scatter(portion(), *arrangement, weights, cursors[task], self.cells)
                for portion in portions[task::_SCATTER_TASKS]
            )

        self._blank_loss = sum(workers.map(scatter, tasks))
        seeds = [draw_seed(random) for _ in range(2 * groups)]

        def shuffle(line: int) -> None:
            starts = self.starts[line * groups : (line + 1) * groups + 1]
            tile_kernels.shuffle_tiles(self.cells.view(np.uint16), starts, seeds[line])

        workers.map(shuffle, range(2 * groups))
        self._flipped = False

    def train(
        self, model: Model, seen: Longs, step: kernels.Hyperparameters, with_phrases: bool
    ) -> Effort:
        """Visit every cell of two words once, the other way round from last time."""
        tiles = model.layout.groups**2
        of_words, of_phrases = self.starts[: tiles + 1], self.starts[tiles:]
        effort = self._sweep(model, seen, step, of_words, self._flipped)
        self._flipped = not self._flipped
        if with_phrases and of_phrases[0] < of_phrases[-1]:
            for flipped in (False, True):  # their word vectors, and then their context vectors
                gated = step._replace(word_gate=float32(not flipped), context_gate=float32(flipped))
                effort = effort.plus(self._sweep(model, seen, gated, of_phrases, flipped))
        return effort._replace(blank_loss=self._blank_loss)

    def _sweep(
        self, model: Model, seen: Longs, step: kernels.Hyperparameters, starts: Longs, flipped: bool
    ) -> Effort:
        groups, sizes = model.layout.groups, np.diff(starts)
        seeds = self._random.integers(1 << 62, size=groups * groups)
        sums, cells = np.zeros((groups * groups, 2)), int(sizes.sum())
        rows, columns = np.arange(groups), self._random.permutation(groups)
        shifted = [np.roll(columns, shift) for shift in self._random.permutation(groups)]
        # The tiles of one diagonal share no row, so threads may take them in any order.
        diagonals = [_largest_first(rows * groups + each, sizes) for each in shifted]
        parameters = *model.records, model.layout, step
        loaded = self.cells, self._weights, starts, flipped

        def work(tiles: Longs) -> None:
            kernels.train_tiles(*parameters, *loaded, seeds, seen, sums, tiles, *kernels.scratch())

        if cells < _CELLS_WORTH_THREADS:
            work(np.concatenate(diagonals))
        else:
            parts = min(groups, max(self._workers.size, cells // groups // _CELLS_WORTH_THREADS))
            for diagonal in diagonals:
                self._workers.map(work, [diagonal[n::parts].copy() for n in range(parts)])
        doubled_loss, visits = sums.sum(axis=0)
        return Effort(cells, int(visits), float(doubled_loss) / 2)


def _largest_first(tiles: Longs, sizes: Longs) -> Longs:
    """Order the tiles by falling size, so that threads end together."""
    return tiles[np.argsort(-sizes[tiles])]
