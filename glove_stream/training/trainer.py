"""Which cells are trained on, and when: from nothing, after a change, and while catching up.

Each public method is one step, after which the model can be saved and carried on from.
"""

import math
import uuid
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from glove_stream.config import Training
from glove_stream.counts.cells import Cells
from glove_stream.counts.view import CountsView
from glove_stream.errors import DivergedError
from glove_stream.machine.arrays import Array
from glove_stream.machine.workers import Workers
from glove_stream.training import anchoring, tiles
from glove_stream.training.model import Model, Progress
from glove_stream.training.seen import SeenTable
from glove_stream.training.tiles import Effort, Load, Tiles

EPOCH_BLEND = 0.3
# Each pair is for a mature model, then for one that its text has outgrown; see `_eased`.
PACES = (0.4, 1.0)
BLEND_GAINS = (6.0, 12.0)
DEBT_FACTORS = (1.0, 2.0)
SLICE_CELLS = 1 << 22
_MAX_TILE_CELLS = 1 << 27  # keeps the steps between two chances to stop short
_PASSES_PER_LOAD = 2
_PHRASE_EPOCHS = 2
"""From nothing, phrases join this late. Among words that have settled, they learn fast."""
_NEW_WORDS_AT_ONCE = 4096
_MOST_HISTORY_VISITS = 16
_PETTY_CELLS = 1 << 16


class _Fresh(NamedTuple):
    cells: Cells
    visits: int = 1


class Trainer:
    def __init__(self, settings: Training, workers: Workers, spill_dir: Path) -> None:
        self._settings, self._workers = settings, workers
        self._seen = SeenTable(spill_dir, settings.memory_mb)
        self._cell_limit = min(_MAX_TILE_CELLS, (settings.memory_mb << 20) // tiles.BYTES_PER_CELL)
        self._random = np.random.default_rng(settings.seed)
        self._whole_store: tuple[int, Load] | None = None
        """Kept from one epoch to the next, with the batch at which it was loaded."""

    def new_model(self, counts: CountsView, space: str) -> Model:
        """An untrained model, which `run_epoch` has to found."""
        self._whole_store = None
        self._seen.invalidate()
        return Model(self._settings.dim, Progress(space, counts.position))

    def run_epoch(self, model: Model, counts: CountsView) -> tuple[Effort, bool]:
        """Train on the whole store. Also says whether it is time for `Progress.end_epochs`."""
        progress = model.progress
        due = self._settings.epochs if progress.is_founding else progress.epochs_due
        left = max(1, min(due, self._settings.epochs) - progress.epochs_done)
        self._workers.report("training", progress.epochs_done / (progress.epochs_done + left))
        passes, effort = self._train_on_everything(model, counts, left)
        if progress.is_founding:
            least = 1 - (1 - EPOCH_BLEND) ** passes if progress.epochs_done else 1.0
            model.blend(self._workers, least, 0.0)
        progress.epochs_done += passes
        if passes < left:
            return effort, False
        self._whole_store = None
        self._finish(model, counts, effort)
        return effort, True

    def update(self, model: Model, counts: CountsView) -> Effort:
        """Train on what changed since the model last saw the counts, and on a replayed sample."""
        progress, settings = model.progress, self._settings
        now, then = counts.position, progress.position
        churn = now.token_churn - then.token_churn
        self._fade(model, turnover=(churn - (now.tokens - then.tokens)) / max(1, now.tokens))
        doublings = math.log2(1 + churn / max(1, now.tokens - churn))
        earned = settings.catch_up_epochs * doublings * _eased(model, counts, DEBT_FACTORS)
        changed = now.cell_churn - then.cell_churn
        share = min(1, changed / max(1, counts.nonzeros)) * (1 + settings.replay)
        fresh = self._histories(counts, then.rows, changed)
        epochs = min(settings.epochs, math.ceil(share)) if share >= 1 else 0
        if epochs:
            self._seen.invalidate()
        else:
            fresh = chain(fresh, map(_Fresh, counts.changed_since(then.next_entry)))
        self._workers.report("training")
        self._prepare(model, counts)
        self.ready_seen_table(counts, 2 * changed)
        effort = self._train_with_replay(model, counts, fresh)
        if not epochs:
            self._finish(model, counts, effort)
        progress.debt = min(settings.epochs - epochs, progress.debt + earned)  # as afresh, at most
        progress.position, progress.epochs_due = now, epochs
        return effort

    def catch_up(self, model: Model, counts: CountsView) -> Effort:
        """Pay one short slice of the debt."""
        progress = model.progress
        self._workers.report("catching up")
        effort, share = self._train_slice(model, counts, progress.debt * counts.nonzeros)
        self._finish(model, counts, effort)
        is_paid = progress.debt < 1.5 * share or not counts.nonzeros
        progress.debt = 0.0 if is_paid else progress.debt - share
        return effort

    def ready_seen_table(self, counts: CountsView, budget: int = 0) -> None:
        if self._settings.unseen_weight:
            self._seen.maintain(counts, partial(_pairs, counts, 0), budget)

    def _fade(self, model: Model, turnover: float) -> None:
        """Make a model younger as its text is replaced, or a window would leave it ever more rigid.

        `turnover` is twice the tokens taken out, over those held.
        """
        if turnover > 0 and not model.progress.is_founding:
            model.fade(self._workers, math.exp(-2 * turnover))
            left = model.progress.founding_tokens * math.exp(-turnover / 2)
            model.progress.founding_tokens = max(1, round(left))

    def _prepare(self, model: Model, counts: CountsView) -> None:
        self._random = np.random.default_rng([self._settings.seed, model.progress.passes, 1])
        model.progress.passes += 1
        model.progress.revision = uuid.uuid4().hex
        is_new = counts.anchors.rows >= model.rows
        model.grow(counts.position.rows, self._settings.seed)
        anchoring.place(model, counts.anchors, is_new)

    def _finish(self, model: Model, counts: CountsView, effort: Effort) -> None:
        if not model.progress.is_founding:
            model.blend(self._workers, 0.0, _eased(model, counts, BLEND_GAINS))
        is_held = bool(len(counts.anchors.rows))  # which may rightly fit a little text badly
        if not (effort.is_plausible or is_held):  # perhaps only these cells, as after spam has gone
            effort = self._train_slice(model, counts, SLICE_CELLS)[0]
        anchoring.return_unused(model, counts.anchors)
        model.erase(counts.purged_rows)
        if not ((effort.is_plausible or is_held) and model.is_sane()):
            raise DivergedError(f"cost {effort.cost:.3g}")

    def _train_on_everything(
        self, model: Model, counts: CountsView, most_passes: int
    ) -> tuple[int, Effort]:
        """One pass if the cells fit in memory. Else each load of them serves for several."""
        parts = math.ceil(counts.nonzeros / self._cell_limit)
        if parts <= 1:
            return 1, self._pass(model, counts, self._load_whole_store(model, counts))
        self._prepare(model, counts)
        self.ready_seen_table(counts)
        passes, effort = min(_PASSES_PER_LOAD, most_passes), Effort()
        for part in self._random.permutation(parts).tolist():
            loaded = self._load(model, counts, self._sample(counts, part, parts))
            for _ in range(passes):
                effort = effort.plus(self._pass(model, counts, loaded))
            del loaded
        return passes, effort

    def _load_whole_store(self, model: Model, counts: CountsView) -> Load:
        if self._whole_store is None or self._whole_store[0] != counts.position.batch:
            self._whole_store = None  # frees its memory first
            self._prepare(model, counts)
            pairs = self._sample(counts, 0, 1)
            if self._settings.unseen_weight:
                self._seen.rebuild(pairs, counts.nonzeros)
            self._whole_store = counts.position.batch, self._load(model, counts, pairs)
        model.progress.revision = uuid.uuid4().hex
        return self._whole_store[1]

    def _train_slice(self, model: Model, counts: CountsView, size: float) -> tuple[Effort, float]:
        self._prepare(model, counts)
        self.ready_seen_table(counts)
        pairs, share = self._next_sample(model, counts, min(size, SLICE_CELLS, self._cell_limit))
        return self._pass(model, counts, self._load(model, counts, pairs)), share

    def _histories(self, counts: CountsView, first_row: int, changed: int) -> Iterator[_Fresh]:
        """New words start from nothing, so their cells come many times over, within a budget."""
        rows = counts.position.rows
        for first in range(first_row, rows, _NEW_WORDS_AT_ONCE):
            stop = min(rows, first + _NEW_WORDS_AT_ONCE)
            cells = counts.history(slice(first, stop))
            budget = max(changed, _PETTY_CELLS) * (stop - first) // (rows - first_row)
            yield _Fresh(cells, min(_MOST_HISTORY_VISITS, 1 + budget // max(1, cells.size)))

    def _train_with_replay(
        self, model: Model, counts: CountsView, fresh: Iterable[_Fresh]
    ) -> Effort:
        """Shuffle fresh cells together with an even sample, in loads that fit in memory."""
        load: list[Array] = []
        effort, size, replayed, replay = Effort(), 0, 0.0, self._settings.replay

        def train_load() -> Effort:
            sample = self._next_sample(model, counts, replayed)[0] if replayed >= 1 else []
            return self._pass(model, counts, self._load(model, counts, load + sample))

        for cells, visits in fresh:
            step = int(cells.size * (1 + replay) // self._cell_limit) + 1
            shares = [Cells(*(array[n::step].copy() for array in cells)) for n in range(step)]
            for number, some in enumerate(shares * visits):
                pairs = _pairs(counts, tiles.draw_seed(self._random), some)
                extra = replay * len(pairs) / visits
                if load and size + len(pairs) + replayed + extra > self._cell_limit:
                    effort, load, size, replayed = effort.plus(train_load()), [], 0, 0.0
                if number < step:
                    self._seen.add(pairs)
                load.append(pairs)
                size, replayed = size + len(pairs), replayed + extra
        return effort.plus(train_load())

    def _next_sample(
        self, model: Model, counts: CountsView, size: float
    ) -> tuple[list[Array], float]:
        """About `size` cells from all over the store, and the share of it that they are."""
        parts = max(1, round(counts.nonzeros / max(1, size)))
        model.progress.stripe += 1
        return self._sample(counts, model.progress.stripe % parts, parts), 1 / parts

    def _pass(self, model: Model, counts: CountsView, loaded: Load) -> Effort:
        progress = model.progress
        pace = 1.0 if progress.is_founding else _eased(model, counts, PACES)
        is_early = self._settings.epochs - progress.epochs_done > _PHRASE_EPOCHS
        anchoring.pull(model, counts.anchors, loaded.size / max(1, counts.trainable))
        return loaded.train(model, self._seen.bits, pace, not (progress.is_founding and is_early))

    def _sample(self, counts: CountsView, part: int, parts: int) -> list[Array]:
        convert = partial(_pairs, counts, tiles.draw_seed(self._random))
        return list(counts.sample(part, parts, convert))

    def _load(self, model: Model, counts: CountsView, pairs: list[Array]) -> Load:
        given = model.layout.groups, self._settings, self._random, self._workers
        return Load(pairs, counts.is_phrase, lambda some: Tiles(some, *given))


def _pairs(counts: CountsView, seed: int, cells: Cells) -> Array:
    return tiles.to_pairs(cells, counts.row_of, counts.unit, seed)


def _eased(model: Model, counts: CountsView, values: tuple[float, float]) -> float:
    """The first value while the model's training from nothing saw half of the text or more,
    moving to the second as that share falls to a quarter.

    The first kind of model needs only fine-tuning, which keeps its space still. The second
    has to unlearn what too little text taught it.
    """
    growth = counts.position.tokens / max(1, model.progress.founding_tokens)
    return float(np.interp(growth, (2.0, 4.0), values))
