"""Parameters, their AdaGrad sums, and the running means that get published."""

from typing import NamedTuple

import msgspec
import numpy as np

from glove_stream.config import Training
from glove_stream.counts.view import Position
from glove_stream.errors import DivergedError
from glove_stream.machine.arrays import Array, Floats
from glove_stream.machine.intrinsics import LANES
from glove_stream.machine.workers import Mapper, Workers
from glove_stream.training import kernels
from glove_stream.training.kernels import (
    BIAS,
    BIAS_SUM,
    BLENDED_SUM,
    LINE_FLOATS,
    SANE_MAGNITUDE,
    SCALARS,
    VECTOR_SUM,
    Layout,
)

RESIDUALS = "residuals"
_ROWS_PER_TASK = 16384
_GROUPINGS = ((32, 1 << 12), (128, 1 << 15), (1 << 15, 1 << 16))
"""Pairs of (most groups, rows a group). A tile's cell names its rows in 16 bits."""


LEAST_X_MAX = 10.0


class PairProgress(msgspec.Struct, frozen=True):
    """How far the text vectors have come with the pairs of a query and its answer."""

    changes: int = 0
    """The store's `pair_changes` that they have seen."""
    next_document: int = 0
    count: int = 0
    learned_changes: int = 0
    learned_count: int = 0
    """The last two are from when they were learned anew."""
    ranked_among: int = 0


class TextProgress(msgspec.Struct, frozen=True):
    """How far the text vectors have come."""

    lineage: str
    """Tables that share it, the space and the teacher give comparable results."""
    teacher: str
    fitted_documents: int
    """How many of the teacher's answers the axes were fitted to."""
    calls: int = 0
    position: Position = Position()
    strength: float = 0.0
    learned: Position | None = None
    """Where the counts stood when it was learned anew. Release 0.3 did not note that."""
    trained: Position | None = None
    """Where they stood at the last training. Later text has only got its rows."""
    has_subwords: bool = False
    drift: float = 0.0
    """How far texts' vectors have moved under this `lineage`, as a mean of 1 - cosine."""
    pairs: PairProgress = PairProgress()


class LabelProgress(msgspec.Struct, frozen=True):
    """How far the classifier has come."""

    text_space: str
    forgotten_entry: int
    changes: int
    """The store's `label_changes` that it has seen."""
    next_document: int
    learned_changes: int
    learned_documents: int
    """The last two are from when it was learned anew."""
    scale: float = 1.0


class Progress(msgspec.Struct):
    """How much of the counts a model has seen, and what training is still pending."""

    space: str
    position: Position = Position()
    initial_tokens: int = msgspec.field(default=0, name="founding_tokens")
    """The tokens that there were when it was trained from nothing; 0 until that has ended."""
    epochs_due: int = 0
    """Whole-store epochs that have to run before it may be published."""
    epochs_done: int = 0
    pending_epochs: float = msgspec.field(default=0.0, name="debt")
    """Whole-store epochs that can wait for idle time."""
    passes: int = 0
    stripe: int = 0
    next_major: int = 0
    """With `stripe`, it says where the next sample of old cells comes from."""
    revision: str = ""
    """Changes whenever the model does. A snapshot names the revision that it shows."""
    spelled_revision: str = ""
    """The revision that the spelling was last fitted to."""
    text: TextProgress | None = None
    labels: LabelProgress | None = None
    x_max: float = LEAST_X_MAX
    """While `training.x_max` is unset. It is chosen when the model is begun."""

    @property
    def is_initial(self) -> bool:
        return not self.initial_tokens

    def x_max_under(self, settings: Training) -> float:
        return settings.x_max or self.x_max

    def end_epochs(self) -> None:
        self.initial_tokens = self.initial_tokens or max(1, self.position.tokens)
        self.epochs_due = self.epochs_done = 0


class Means(NamedTuple):
    vectors: Floats
    """Word plus context vectors."""
    context_vectors: Floats
    biases: Floats

    @classmethod
    def from_sums(cls, vectors: Floats) -> "Means":
        """Start from summed vectors alone: equal word and context vectors, and no biases."""
        return cls(vectors, vectors / np.float32(2), np.zeros((len(vectors), 2), np.float32))


class Model:
    def __init__(self, dim: int, progress: Progress) -> None:
        self.dim = dim
        self.progress = progress
        self.rows = 0
        self.extras: dict[str, Floats] = {}
        """Tables that are learned after the word vectors, and saved with them."""
        self._allocate(0)

    @property
    def residuals(self) -> Floats:
        """The residuals of the spelling's regression, for the rows that it has seen."""
        return self.extras.setdefault(RESIDUALS, np.zeros((0, self.dim), np.float32))

    @residuals.setter
    def residuals(self, residuals: Floats) -> None:
        self.extras[RESIDUALS] = residuals

    @property
    def means(self) -> Means:
        return Means(*(array[: self.rows] for array in self._means))

    @property
    def records(self) -> tuple[Array, Array]:
        """`words` and `contexts`, as the training kernel takes them."""
        row = kernels.row_type(self.layout.width, self.layout.stride)
        return self.words.view(row)[:, 0], self.contexts.view(row)[:, 0]

    def slots(self, rows: Array) -> Array:
        """Where rows lie in `words` and `contexts`."""
        return rows % self.layout.groups * self.layout.group_rows + rows // self.layout.groups

    def resize(self, rows: int) -> None:
        """Make room for more rows, all zero."""
        if rows > len(self.words):
            kept = np.arange(self.rows)
            old_slots, old_sides = self.slots(kept), [self.words, self.contexts]
            old_means = list(self.means)
            self._allocate(rows + rows // 4)
            # Fresh pages cost nothing until they are written, and each old array goes once copied.
            for side in (self.words, self.contexts):
                old = old_sides.pop(0)
                for start in range(0, self.rows, _ROWS_PER_TASK):
                    some = slice(start, start + _ROWS_PER_TASK)
                    side[self.slots(kept[some])] = old[old_slots[some]]
                del old
            for means in self.means:
                means[:] = old_means.pop(0)
        self.rows = rows

    def grow(self, rows: int, seed: int, mapper: Mapper = map) -> None:
        """Add untrained rows."""

        def fill(start: int) -> None:
            slots = self.slots(np.arange(start, min(rows, start + _ROWS_PER_TASK)))
            random = np.random.default_rng([seed, start])
            for side in (self.words, self.contexts):
                noise = random.random((len(slots), self.dim), np.float32)
                side[slots, : self.dim] = (noise - 0.5) / self.dim
                side[slots, self.layout.width + VECTOR_SUM] = 1
                side[slots, self.layout.width + BIAS_SUM] = 1

        starts = range(self.rows, rows, _ROWS_PER_TASK)
        self.resize(rows)
        list(mapper(fill, starts))

    @staticmethod
    def row_floats(dim: int) -> int:
        return 4 * dim + 2 * SCALARS + 2

    def get_rows(self, rows: slice) -> Floats:
        """All the values of some rows, free of this machine's padding and grouping."""
        slots, width = self.slots(np.arange(rows.start, rows.stop)), self.layout.width
        parts = [
            side[slots, columns]
            for side in (self.words, self.contexts)
            for columns in (slice(self.dim), slice(width, width + SCALARS))
        ]
        return np.hstack([*parts, *(array[rows] for array in self.means)])

    def set_rows(self, rows: slice, block: Floats) -> None:
        slots, width = self.slots(np.arange(rows.start, rows.stop)), self.layout.width
        edges = np.cumsum([self.dim, SCALARS, self.dim, SCALARS, self.dim, self.dim])
        parts = iter(np.hsplit(block, edges))
        for side in (self.words, self.contexts):
            side[slots, : self.dim] = next(parts)
            side[slots, width : width + SCALARS] = next(parts)
        for array in self.means:
            array[rows] = next(parts)

    def overwrite(self, rows: Array, means: Means) -> None:
        slots = self.slots(rows)
        self.words[slots, : self.dim] = means.vectors - means.context_vectors
        self.contexts[slots, : self.dim] = means.context_vectors
        self.words[slots, self.layout.width + BIAS] = means.biases[:, 0]
        self.contexts[slots, self.layout.width + BIAS] = means.biases[:, 1]
        for own, given in zip(self.means, means, strict=True):
            own[rows] = given

    def erase(self, rows: Array) -> None:
        self.overwrite(rows, Means(*(np.zeros_like(array[rows]) for array in self.means)))

    def blend(self, workers: Workers, least: float, gain: float) -> None:
        def blend_rows(start: int) -> bool:
            vectors, context_vectors, biases = (
                array[start : start + _ROWS_PER_TASK] for array in self.means
            )
            parameters = self.words.ravel(), self.contexts.ravel(), self.layout
            return kernels.blend(*parameters, start, vectors, context_vectors, biases, least, gain)

        if not all(workers.map(blend_rows, range(0, self.rows, _ROWS_PER_TASK))):
            raise DivergedError("its parameters ran away")

    def fade(self, workers: Workers, share: float) -> None:
        """Keep a share of what the AdaGrad sums have gained, so that the rows learn faster."""
        for side in (self.words, self.contexts):
            sums = side[:, self.layout.width + VECTOR_SUM : self.layout.width + BIAS_SUM + 1]
            sums += (1 - share) * (1 - sums)
        self.blend(workers, 0.0, 0.0)  # so that the next blend takes none of this for training

    def reset_partly(self, rows: Array, shares: Floats) -> None:
        """Have rows keep a share of their vectors, and learn as fast as new ones."""
        slots, width = self.slots(rows), self.layout.width
        for side in (self.words, self.contexts):
            side[slots, : self.dim] *= shares[:, None]
            side[slots, width + VECTOR_SUM] = side[slots, width + BIAS_SUM] = 1
        self.words[slots, width + BLENDED_SUM] = 0

    def has_sane_parameters(self) -> bool:
        """Check the raw parameters, since during training the means lag a divergence."""
        columns = slice(self.layout.width + BIAS + 1)
        return _is_sane(self.words[:, columns]) and _is_sane(self.contexts[:, columns])

    def rotate(self, rotation: Floats) -> None:
        """Rotate the whole space. With one AdaGrad sum a row, that does not affect training."""
        means = self.means
        parameters = self.words[:, : self.dim], self.contexts[:, : self.dim]
        for array in (*parameters, means.vectors, means.context_vectors):
            for start in range(0, len(array), _ROWS_PER_TASK):
                array[start : start + _ROWS_PER_TASK] @= rotation

    def _allocate(self, capacity: int) -> None:
        # More groups let more threads work, but each tile must use its rows many times over.
        groups = 8
        for most_groups, most_rows in _GROUPINGS:
            while groups < most_groups and capacity > groups * most_rows:
                groups *= 2
        width = _round_up(self.dim, LANES)
        stride = _round_up(width + SCALARS, LINE_FLOATS)
        capacity = _round_up(capacity, groups)
        self.layout = Layout(self.dim, width, stride, groups, capacity // groups)
        self.words = _on_cache_lines(capacity, stride)
        self.contexts = _on_cache_lines(capacity, stride)
        shapes = (capacity, self.dim), (capacity, self.dim), (capacity, 2)
        self._means = Means(*(np.zeros(shape, np.float32) for shape in shapes))


def _is_sane(array: Floats) -> bool:
    # A NaN makes min and max NaN, and so fails both comparisons.
    return array.min(initial=0) > -SANE_MAGNITUDE and array.max(initial=0) < SANE_MAGNITUDE


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def _on_cache_lines(rows: int, stride: int) -> Floats:
    flat = np.zeros(rows * stride + LINE_FLOATS, np.float32)
    start = -flat.ctypes.data // flat.itemsize % LINE_FLOATS
    return flat[start : start + rows * stride].reshape(rows, stride)
