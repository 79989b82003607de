"""Cells arranged so that threads never share a row and results do not depend on their number."""

import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from glove_stream.config import Training
from glove_stream.counts.cells import Cells
from glove_stream.machine.arrays import Array, Bools, Ids, Longs
from glove_stream.machine.jit import float32
from glove_stream.machine.workers import Workers
from glove_stream.training import kernels, tile_kernels
from glove_stream.training.model import Model

BYTES_PER_CELL = tile_kernels.PAIR.itemsize + tile_kernels.CELL.itemsize
_SUM_GAIN = 4
_SCATTER_TASKS = 8
_CELLS_WORTH_THREADS = 1 << 16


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


def to_pairs(cells: Cells, row_of: Ids, unit: int, seed: int) -> Array:
    pairs = np.empty(cells.size, tile_kernels.PAIR)
    return pairs[: tile_kernels.to_pairs(*cells, row_of, unit, seed, pairs)]


def draw_seed(random: np.random.Generator) -> int:
    return int(random.integers(1 << 62))


def make_step(settings: Training, dim: int, pace: float) -> kernels.Step:
    """`pace` scales the vectors' steps but not their sums, which would cancel it in time."""
    return kernels.Step(
        learning_rate=float32(pace * settings.learning_rate),
        sum_gain=float32(_SUM_GAIN * settings.learning_rate**2 / dim),
        l2=float32(settings.l2),
        unseen_weight=float32(settings.unseen_weight),
        sample_floor=float32(settings.sample_floor),
    )


class Tiles:
    def __init__(
        self,
        pairs: list[Array],
        groups: int,
        settings: Training,
        random: np.random.Generator,
        workers: Workers,
    ) -> None:
        self._settings, self._random, self._workers = settings, random, workers
        group_bits = groups.bit_length() - 1
        tasks = range(min(_SCATTER_TASKS, len(pairs)))
        sizes = np.zeros((_SCATTER_TASKS, groups * groups), np.int64)

        def count(task: int) -> None:
            for some in pairs[task::_SCATTER_TASKS]:
                tile_kernels.count_by_tile(some, group_bits, sizes[task])

        workers.map(count, tasks)
        self.starts: Longs = np.concatenate(([0], np.cumsum(sizes.sum(axis=0))))
        self.cells = np.empty(self.starts[-1], tile_kernels.CELL)
        cursors = self.starts[:-1] + np.cumsum(sizes, axis=0) - sizes

        def scatter(task: int) -> float:
            weighting = settings.x_max, settings.alpha
            return sum(
                tile_kernels.scatter(some, group_bits, *weighting, cursors[task], self.cells)
                for some in pairs[task::_SCATTER_TASKS]
            )

        self._blank_loss = sum(workers.map(scatter, tasks))
        seeds = [draw_seed(random) for _ in range(groups)]

        def shuffle(group: int) -> None:
            starts = self.starts[group * groups : (group + 1) * groups + 1]
            tile_kernels.shuffle_tiles(self.cells.view(np.int32), starts, seeds[group])

        workers.map(shuffle, range(groups))
        self._flipped = False

    def train(
        self, model: Model, seen: Longs, pace: float = 1.0, first_only: bool = False
    ) -> Effort:
        """Visit every cell once, the other way round from last time.

        With `first_only`, the second row of each pair stays as it is.
        """
        groups, step = model.layout.groups, make_step(self._settings, model.dim, pace)
        if first_only:
            word_gate, context_gate = float32(not self._flipped), float32(self._flipped)
            step = step._replace(word_gate=word_gate, context_gate=context_gate)
        seeds = self._random.integers(1 << 62, size=groups * groups)
        sums = np.zeros((groups * groups, 2))
        threads = min(self._workers.threads, groups)
        plans = np.zeros((threads, *kernels.PLAN_SHAPE), np.int64)
        rows, columns = np.arange(groups), self._random.permutation(groups)
        sizes = np.diff(self.starts)
        for shift in self._random.permutation(groups):
            diagonal = rows * groups + np.roll(columns, shift)
            diagonal = diagonal[np.argsort(-sizes[diagonal])]  # threads then end together
            work = partial(
                kernels.train_tiles,
                model.words.ravel(),
                model.contexts.ravel(),
                model.layout,
                step,
                self.cells,
                self.starts,
                diagonal,
                self._flipped,
                seeds,
                seen,
                sums,
                np.zeros(1, np.int64),
            )
            if len(self.cells) < _CELLS_WORTH_THREADS:
                work(plans[0])
            else:
                self._workers.map(work, plans)
        self._flipped = not self._flipped
        doubled_loss, visits = sums.sum(axis=0)
        return Effort(len(self.cells), int(visits), float(doubled_loss) / 2, self._blank_loss)


class Load:
    """Cells in memory. Phrases learn from words, but words never from phrases, which harms them."""

    def __init__(
        self, pairs: list[Array], is_phrase: Bools | None, make: Callable[[list[Array]], Tiles]
    ) -> None:
        self._of_phrases: Tiles | None = None
        if is_phrase is not None:
            cuts = [(some, tile_kernels.phrases_last(some, is_phrase)) for some in pairs]
            pairs = [some[:cut] for some, cut in cuts]
            self._of_phrases = make([some[cut:] for some, cut in cuts])
        self._of_words = make(pairs)
        self.size = len(self._of_words.cells)

    def train(self, model: Model, seen: Longs, pace: float, with_phrases: bool) -> Effort:
        effort = self._of_words.train(model, seen, pace)
        if self._of_phrases and with_phrases:
            for _ in range(2):  # once for their word vectors, and once for their context vectors
                effort = effort.plus(self._of_phrases.train(model, seen, pace, first_only=True))
        return effort
