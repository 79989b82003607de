"""Which cells are trained on, and when: from nothing, after a change, and while catching up.

Each public method is one step, after which the model can be saved and carried on from.
"""

import math
import uuid
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from glove_stream.config import Training
from glove_stream.counts.view import CountsView, Position
from glove_stream.errors import DivergedError
from glove_stream.machine.arrays import Array
from glove_stream.machine.tracking import Tracker
from glove_stream.machine.workers import Workers
from glove_stream.storage.sparse.cells import Cells
from glove_stream.training import anchoring, tiles
from glove_stream.training.loads import LEAST_EPOCHS, Loader, most_held_cells
from glove_stream.training.model import LEAST_X_MAX, Model, Progress
from glove_stream.training.seen import SeenTable
from glove_stream.training.tiles import Effort, Portion, Tiles
from glove_stream.training.unlearning import MOST_SHARE_LEFT, RELEARNING_PASSES, pulled_rows

EPOCH_BLEND = 0.3
# Each pair is for a mature model, then for one that its text has outgrown; see `_eased`.
PACES = (0.4, 1.0)
BLEND_GAINS = (6.0, 12.0)
PENDING_FACTORS = (1.0, 2.0)
SLICE_CELLS = 1 << 22
_X_MAX_A_TOKEN = 100 / 6e9
"""The default `x_max` per token, as in the paper. A fixed one would overweigh chance meetings."""
_PHRASE_EPOCHS = 2
"""In training from nothing, phrases join for this many last epochs. They then learn fast."""
_NEW_WORDS_AT_ONCE = 4096
_MOST_HISTORY_VISITS = 16
_FEW_CELLS = 1 << 16


class _Fresh(NamedTuple):
    cells: Cells
    visits: int = 1


class _Kept(NamedTuple):
    """Cells that stay loaded from one epoch to the next."""

    batch: int
    tiles: Tiles
    epochs: int
    """How many more epochs they are used for."""


class Trainer:
    def __init__(
        self, settings: Training, workers: Workers, tracker: Tracker, seen_file: Path
    ) -> None:
        self._settings, self._workers, self._tracker = settings, workers, tracker
        self.seen = SeenTable(seen_file, settings.memory_mb, workers)
        self._random = np.random.default_rng(settings.seed)
        self._kept: _Kept | None = None

    def new_model(self, counts: CountsView, space: str) -> Model:
        """An untrained model, whose initial training `run_epoch` has to do."""
        self._kept = None
        self.seen.invalidate()
        x_max = max(LEAST_X_MAX, counts.position.tokens * _X_MAX_A_TOKEN)
        return Model(self._settings.dim, Progress(space, counts.position, x_max=x_max))

    def run_epoch(self, model: Model, counts: CountsView) -> tuple[Effort, bool]:
        """Train on the whole store. Also says whether it is time for `Progress.end_epochs`."""
        progress = model.progress
        due = self._settings.epochs if progress.is_initial else progress.epochs_due
        left = max(1, min(due, self._settings.epochs) - progress.epochs_done)
        self._tracker.report("training", progress.epochs_done / (progress.epochs_done + left))
        passes, effort = self._train_on_everything(model, counts, left)
        effort = effort._replace(cells=passes * counts.trainable)  # drawn cells stand for all
        if progress.is_initial:
            least = 1 - (1 - EPOCH_BLEND) ** passes if progress.epochs_done else 1.0
            model.blend(self._workers, least, 0.0)
        progress.epochs_done += passes
        if passes < left:
            return effort, False
        self._kept = None
        self._finish(model, counts, effort)
        return effort, True

    def update(self, model: Model, counts: CountsView) -> Effort:
        """Train on what changed since the model last saw the counts, and on a replayed sample."""
        progress, settings = model.progress, self._settings
        now, then = counts.position, progress.position
        churn = now.token_churn - then.token_churn
        self._fade(model, turnover=(churn - (now.tokens - then.tokens)) / max(1, now.tokens))
        doublings = math.log2(1 + churn / max(1, now.tokens - churn))
        earned = settings.catch_up_epochs * doublings * _eased(model, counts, PENDING_FACTORS)
        changed = now.cell_churn - then.cell_churn
        share = min(1, changed / max(1, counts.nonzeros)) * (1 + settings.replay)
        fresh = self._histories(counts, then.rows, changed)
        epochs = min(settings.epochs, math.ceil(share)) if share >= 1 else 0
        has_forgotten = then.next_entry <= counts.forgotten_entry and not progress.is_initial
        if epochs or has_forgotten:  # a pair that is still marked as seen is never pushed apart
            self.seen.invalidate()
        if not epochs:
            fresh = chain(fresh, map(_Fresh, counts.changed_since(then.next_entry)))
        self._tracker.report("training")
        loader = self._prepare(model, counts, then, 2 * changed)
        effort = self._train_with_replay(model, counts, loader, fresh)
        self.seen.reach(now)
        if churn > now.tokens - then.tokens and not progress.is_initial:
            effort = effort.plus(self._relearn(model, counts, then.next_entry, has_forgotten))
        if not epochs:
            self._finish(model, counts, effort)
        most_pending = settings.epochs - epochs  # more would cost more than a retrain
        progress.pending_epochs = min(most_pending, progress.pending_epochs + earned)
        progress.position, progress.epochs_due = now, epochs
        return effort

    def catch_up(self, model: Model, counts: CountsView) -> Effort:
        """Run one short slice of the pending epochs."""
        progress = model.progress
        self._tracker.report("catching up")
        effort, share = self._train_slice(model, counts, progress.pending_epochs * counts.nonzeros)
        self._finish(model, counts, effort)
        is_done = progress.pending_epochs < 1.5 * share or not counts.nonzeros
        progress.pending_epochs = 0.0 if is_done else progress.pending_epochs - share
        return effort

    def ready_seen_table(self, counts: CountsView, since: Position, budget: int = 0) -> None:
        if self._settings.unseen_weight:
            self.seen.maintain(counts, since, budget)

    def _relearn(self, model: Model, counts: CountsView, since: int, has_forgotten: bool) -> Effort:
        """Retrain the words that subtracted text had influenced, on all their cells."""
        shares = counts.shares_left_since(since)
        is_pulled = pulled_rows(counts, since, model.progress.x_max_under(self._settings))
        is_pulled &= has_forgotten or shares <= MOST_SHARE_LEFT
        if not is_pulled.any():
            return Effort()
        model.reset_partly(np.flatnonzero(is_pulled), np.sqrt(shares[is_pulled]))
        loader, effort = self._prepare(model, counts), Effort()
        portions = map(loader.pairs, counts.cells_of(is_pulled))
        for load in _in_loads(portions, most_held_cells(self._settings)):
            loaded = loader.arrange(load)
            for _ in range(RELEARNING_PASSES):
                effort = effort.plus(self._pass(model, counts, loaded, 0.0))
        return effort

    def _fade(self, model: Model, turnover: float) -> None:
        """Make a model younger as its text is replaced, or a window would leave it ever more rigid.

        `turnover` is twice the tokens taken out, over those held.
        """
        if turnover > 0 and not model.progress.is_initial:
            model.fade(self._workers, math.exp(-2 * turnover))
            left = model.progress.initial_tokens * math.exp(-turnover / 2)
            model.progress.initial_tokens = max(1, round(left))

    def _prepare(
        self, model: Model, counts: CountsView, since: Position | None = None, budget: int = 0
    ) -> Loader:
        """Grow the model, and bring the table of seen pairs up to date."""
        self._random = np.random.default_rng([self._settings.seed, model.progress.passes, 1])
        model.progress.passes += 1
        model.progress.revision = uuid.uuid4().hex
        is_new = counts.anchors.rows >= model.rows
        model.grow(counts.position.rows, self._settings.seed, self._workers.map)
        anchoring.place(model, counts.anchors, is_new)
        self.ready_seen_table(counts, since or counts.position, budget)
        taken = self.seen.bytes_in_memory
        return Loader(model, counts, self._settings, self._random, self._workers, taken)

    def _finish(self, model: Model, counts: CountsView, effort: Effort) -> None:
        if not model.progress.is_initial:
            model.blend(self._workers, 0.0, _eased(model, counts, BLEND_GAINS))
        is_held = bool(len(counts.anchors.rows))  # which may rightly fit a little text badly
        if not (effort.is_plausible or is_held):  # perhaps only these cells, as after spam has gone
            effort = self._train_slice(model, counts, SLICE_CELLS)[0]
        anchoring.return_unused(model, counts.anchors)
        model.erase(counts.purged_rows)
        if not (effort.is_plausible or is_held):
            raise DivergedError(f"cost {effort.cost:.3g}")

    def _train_on_everything(
        self, model: Model, counts: CountsView, most_passes: int
    ) -> tuple[int, Effort]:
        """Train on the whole store: one epoch if a load holds it all, and else two on each load."""
        kept = self._kept
        if kept is None or kept.batch != counts.position.batch or not kept.epochs:
            self._kept = kept = None  # frees its memory first
            loader = self._prepare(model, counts)
            if (load := loader.one_load(model.progress.passes)) is None:
                passes = min(LEAST_EPOCHS, most_passes)
                return passes, self._train_in_loads(model, counts, loader, passes)
            kept = _Kept(counts.position.batch, *load)
        self._kept = kept._replace(epochs=kept.epochs - 1)
        model.progress.revision = uuid.uuid4().hex
        return 1, self._pass(model, counts, kept.tiles, 1.0)

    def _train_in_loads(
        self, model: Model, counts: CountsView, loader: Loader, passes: int
    ) -> Effort:
        effort = Effort()
        for loaded, share in loader.loads_in_turn(model.progress.passes):
            for _ in range(passes):
                effort = effort.plus(self._pass(model, counts, loaded, share))
            del loaded
        return effort

    def _train_slice(self, model: Model, counts: CountsView, size: float) -> tuple[Effort, float]:
        loader = self._prepare(model, counts)
        portions, share = loader.next_sample(
            min(size, SLICE_CELLS, most_held_cells(self._settings))
        )
        return self._pass(model, counts, loader.arrange(portions), share), share

    def _histories(self, counts: CountsView, first_row: int, changed: int) -> Iterator[_Fresh]:
        """The earlier cells of new words, repeated within a budget, as those start untrained."""
        rows = counts.position.rows
        for first in range(first_row, rows, _NEW_WORDS_AT_ONCE):
            stop = min(rows, first + _NEW_WORDS_AT_ONCE)
            cells = counts.history(slice(first, stop))
            budget = max(changed, _FEW_CELLS) * (stop - first) // (rows - first_row)
            yield _Fresh(cells, min(_MOST_HISTORY_VISITS, 1 + budget // max(1, cells.size)))

    def _train_with_replay(
        self, model: Model, counts: CountsView, loader: Loader, fresh: Iterable[_Fresh]
    ) -> Effort:
        """Shuffle fresh cells together with an even sample, in loads that fit in memory."""
        load: list[Portion] = []
        unmarked: list[Array] = []
        effort, size, replayed, replay = Effort(), 0, 0.0, self._settings.replay
        most = most_held_cells(self._settings)

        def train_load() -> Effort:
            while unmarked:
                self.seen.add(unmarked.pop())
            sample = loader.next_sample(replayed)[0] if replayed >= 1 else []
            share = (size + replayed) / max(1, counts.trainable)
            return self._pass(model, counts, loader.arrange(load + sample), share)

        for cells, visits in fresh:
            step = int(cells.size * (1 + replay) // most) + 1
            shares = [Cells(*(array[n::step].copy() for array in cells)) for n in range(step)]
            for number, some in enumerate(shares * visits):
                pairs = loader.pairs(some)
                extra = replay * len(pairs) / visits
                if load and size + len(pairs) + replayed + extra > most:
                    effort, load, size, replayed = effort.plus(train_load()), [], 0, 0.0
                if number < step:
                    unmarked.append(pairs)
                load.append(pairs.view)
                size, replayed = size + len(pairs), replayed + extra
        return effort.plus(train_load())

    def _pass(self, model: Model, counts: CountsView, loaded: Tiles, epochs: float) -> Effort:
        progress = model.progress
        pace = 1.0 if progress.is_initial else _eased(model, counts, PACES)
        step = tiles.make_step(self._settings, model.dim, pace, counts.trainable)
        is_early = self._settings.epochs - progress.epochs_done > _PHRASE_EPOCHS
        anchoring.pull(model, counts.anchors, epochs)
        return loaded.train(model, self.seen.bits, step, not (progress.is_initial and is_early))


def _in_loads(all_pairs: Iterable[Array], most: int) -> Iterator[list[Portion]]:
    load, size = list[Portion](), 0
    for pairs in all_pairs:
        if load and size + len(pairs) > most:
            yield load
            load, size = [], 0
        load.append(pairs.view)
        size += len(pairs)
    if size:
        yield load


def _eased(model: Model, counts: CountsView, values: tuple[float, float]) -> float:
    """Blend two values by how much of the text the model's first training saw.

    At half or more, the first value holds: fine-tuning is enough, and keeps the space still. At a
    quarter or less, the second: the model must unlearn what too little text taught it.
    """
    growth = counts.position.tokens / max(1, model.progress.initial_tokens)
    return float(np.interp(growth, (2.0, 4.0), values))
