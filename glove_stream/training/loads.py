"""Loading cells into tiles within the memory budget: all of them, or a weighted sample.

A load is one set of cells that is held in memory and trained on for some epochs.
"""

import math
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from glove_stream.config import Training
from glove_stream.counts.view import CountsView
from glove_stream.machine.arrays import Array, Longs
from glove_stream.machine.workers import Workers
from glove_stream.storage.sparse.cells import Cells
from glove_stream.training import tile_kernels, tiles
from glove_stream.training.model import Model
from glove_stream.training.tiles import Portion, Tiles

LEAST_EPOCHS = 2
"""A load is trained on for at least this many epochs, to visit each pair both ways round."""
_MOST_DRAWN_CELLS = 1 << 28
_MOST_HELD_CELLS = 1 << 25
_CELLS_FOR_AN_ESTIMATE = 1 << 20
_BARS = 1024
_BARS_A_TURN = 633  # the golden section, so that any few turns are spread evenly
_MOST_PARTS_OF_A_SHARD = 32


class _Draw(NamedTuple):
    """A weighted sample. Cells lighter than `weight` are kept by chance, at that weight."""

    weight: float
    choice: tuple[int, Longs]
    """The seed and the thresholds for `to_pairs`."""
    cells: int
    """About how many cells are kept."""


def most_held_cells(settings: Training) -> int:
    """How many cells fit in memory as pairs and as tiles at once, to spare a second read."""
    cell_bytes = tile_kernels.PAIR.itemsize + tile_kernels.CELL.itemsize
    return min(_MOST_HELD_CELLS, (settings.memory_mb << 20) // cell_bytes)


class Loader:
    """Reads cells for training. It is valid for as long as its view of the counts."""

    def __init__(
        self,
        model: Model,
        counts: CountsView,
        settings: Training,
        random: np.random.Generator,
        workers: Workers,
        bytes_taken: int = 0,
    ) -> None:
        self._model, self._counts, self._settings = model, counts, settings
        self._random, self._workers = random, workers
        self._x_max = model.progress.x_max_under(settings)
        self._most_cells = ((settings.memory_mb << 20) - bytes_taken) // tile_kernels.CELL.itemsize

    def pairs(self, cells: Cells) -> Array:
        counts = self._counts
        return tiles.to_pairs(cells, counts.row_of, counts.unit, tiles.draw_seed(self._random))

    def one_load(self, turn: int) -> tuple[Tiles, int] | None:
        """Load the cells for as many epochs as fit, and say how many. None if too few fit."""
        counts = self._counts
        if counts.trainable <= self._most_cells:
            return self.arrange(self._portions(counts.sample(0, 1), counts.trainable)), sys.maxsize
        for epochs in (4 * LEAST_EPOCHS, 2 * LEAST_EPOCHS, LEAST_EPOCHS):
            draw = self._draw(epochs, turn)
            # A larger load would save little more time.
            if draw.cells <= min(self._most_cells, _MOST_DRAWN_CELLS):
                return self._drawn(draw, 0, 1), epochs
        return None

    def loads_in_turn(self, turn: int) -> Iterator[tuple[Tiles, float]]:
        """Yield loads that cover `LEAST_EPOCHS` epochs, each with its share of the store."""
        draw = self._draw(LEAST_EPOCHS, turn)
        parts = max(1, math.ceil(draw.cells / self._most_cells))
        for part in self._random.permutation(parts).tolist():
            yield self._drawn(draw, part, parts), 1 / parts

    def next_sample(self, size: float) -> tuple[list[Portion], float]:
        """About `size` cells, and the share of the store that they are."""
        counts, progress = self._counts, self._model.progress
        parts = max(1, round(counts.nonzeros / max(1, size)))
        progress.stripe += 1
        if parts <= _MOST_PARTS_OF_A_SHARD:
            shards = counts.sample(progress.stripe % parts, parts)
        else:  # too few to be worth a visit to every shard, so the shards take turns
            place = size * _MOST_PARTS_OF_A_SHARD, size, tiles.draw_seed(self._random)
            shards, progress.next_major = counts.sample_from(progress.next_major, *place)
        return self._portions(shards, size), 1 / parts

    def arrange(self, portions: list[Portion], least_weight: float = 0.0) -> Tiles:
        weights = tiles.weights_by_level(self._x_max, self._settings.alpha, least_weight)
        arrangement = self._counts.is_phrase, self._model.layout.groups
        return Tiles(portions, *arrangement, weights, self._random, self._workers)

    def _draw(self, epochs: int, turn: int) -> _Draw:
        """Choose a sample that gives each light cell about two visits. It rotates by turn."""
        counts, settings = self._counts, self._settings
        floor = tiles.sample_floor(settings, counts.trainable) if settings.alpha else 0.0
        weight = floor * LEAST_EPOCHS / epochs
        chances = np.roll(np.arange(_BARS) + 0.5, turn * _BARS_A_TURN) / _BARS
        least_counts = self._x_max * (weight * chances) ** (1 / (settings.alpha or 1))
        thresholds = np.ceil(counts.unit * least_counts).clip(1).astype(np.int64)
        choice = tiles.draw_seed(np.random.default_rng(settings.seed)), thresholds
        samples = math.ceil(counts.nonzeros / _CELLS_FOR_AN_ESTIMATE)
        portions = self._portions(counts.sample(0, samples), math.inf, choice)
        return _Draw(weight, choice, samples * sum(self._workers.map(lambda p: len(p()), portions)))

    def _drawn(self, draw: _Draw, part: int, parts: int) -> Tiles:
        portions = self._portions(self._counts.sample(part, parts), draw.cells / parts, draw.choice)
        return self.arrange(portions, draw.weight)

    def _portions(
        self,
        shards: list[Callable[[], Cells]],
        size: float,
        choice: tuple[int, Longs] | None = None,
    ) -> list[Portion]:
        counts, drawing = self._counts, choice or (tiles.draw_seed(self._random),)

        def pairs_of(read: Callable[[], Cells]) -> Array:
            return tiles.to_pairs(read(), counts.row_of, counts.unit, *drawing)

        convert = cache(pairs_of) if size <= most_held_cells(self._settings) else pairs_of
        return [partial(convert, read) for read in shards]
