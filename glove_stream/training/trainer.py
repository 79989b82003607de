"""Which cells are trained on, and when: from nothing, after new text, and while catching up."""

import math
import uuid
from collections.abc import Iterable, Iterator
from itertools import chain, product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from glove_stream.config import Training
from glove_stream.counts.cells import Cells
from glove_stream.counts.database import Transaction
from glove_stream.counts.store import CountStore
from glove_stream.errors import DivergedError
from glove_stream.machine.arrays import Array
from glove_stream.training import tiles
from glove_stream.training.model import Model, Progress
from glove_stream.training.seen import SeenTable
from glove_stream.training.tiles import Effort, Tiles

EPOCH_BLEND = 0.3
# Each pair is for a mature model, then for one that its text has outgrown; see `_eased`.
PACES = (0.4, 1.0)
BLEND_GAINS = (6.0, 12.0)
DEBT_FACTORS = (1.0, 2.0)
SLICE_CELLS = 1 << 22
_MAX_TILE_CELLS = 1 << 27  # keeps the steps between two chances to stop short
_PASSES_PER_LOAD = 2
_NEW_WORDS_AT_ONCE = 4096
_MOST_HISTORY_VISITS = 16
_PETTY_CELLS = 1 << 16


class _Fresh(NamedTuple):
    cells: Cells
    visits: int
    replay: float


class Trainer:
    def __init__(self, store: CountStore, settings: Training, spill_dir: Path) -> None:
        self._store = store
        self._workers = store.workers
        self._settings = settings
        self._seen = SeenTable(store, spill_dir, settings.memory_mb)
        self._cell_limit = min(_MAX_TILE_CELLS, (settings.memory_mb << 20) // tiles.BYTES_PER_CELL)
        self._random = np.random.default_rng(settings.seed)

    def from_nothing(self, space: str) -> tuple[Model, Effort]:
        model = Model(self._settings.dim, Progress(space))
        self._seen.invalidate()
        with self._store.database.reading() as txn:
            self._prepare(txn, model, 0)
            epochs, effort = self._settings.epochs, Effort()
            for number, (passes, last) in enumerate(self._epochs(txn, model, epochs)):
                model.blend(self._workers, 1 - (1 - EPOCH_BLEND) ** passes if number else 1.0, 0.0)
                effort = effort.plus(last)
        self._finish(model, last)
        model.progress.founding_tokens = max(1, self._store.header.tokens)
        self._mark_up_to_date(model)
        return model, effort._replace(loss=last.cost * effort.cells)

    def update(self, model: Model) -> Effort:
        """Train on what changed since the model last saw the store, and on a replayed sample."""
        header, progress, settings = self._store.header, model.progress, self._settings
        churn = header.token_churn - progress.token_churn
        doublings = math.log2(1 + churn / max(1, header.tokens - churn))
        earned = settings.catch_up_epochs * doublings * self._eased(model, DEBT_FACTORS)
        progress.debt = min(settings.epochs, progress.debt + earned)
        changed = header.cell_churn - progress.cell_churn
        share = min(1, changed / max(1, header.nonzeros)) * (1 + settings.replay)
        with self._store.database.reading() as txn:
            histories = self._histories(txn, progress, changed)
            if share >= 1:
                self._seen.invalidate()
                self._prepare(txn, model, 0)
                effort = self._train_with_replay(txn, model, histories)
                epochs = min(settings.epochs, math.ceil(share))
                for _, last in self._epochs(txn, model, epochs):
                    effort = effort.plus(last)
                progress.debt = min(progress.debt, settings.epochs - epochs)  # no more than afresh
            else:
                self._prepare(txn, model, 2 * changed)
                updated = self._store.updated_since(txn, progress.batch, progress.next_entry)
                fresh = (_Fresh(cells, 1, settings.replay) for cells in updated)
                effort = self._train_with_replay(txn, model, chain(histories, fresh))
        model.blend(self._workers, 0.0, self._eased(model, BLEND_GAINS))
        self._finish(model, effort)
        self._mark_up_to_date(model)
        return effort

    def catch_up(self, model: Model) -> Effort:
        """Pay one short slice of the debt."""
        progress, nonzeros = model.progress, self._store.header.nonzeros
        effort, share = self._train_slice(model, progress.debt * nonzeros)
        model.blend(self._workers, 0.0, self._eased(model, BLEND_GAINS))
        self._finish(model, effort)
        is_paid = progress.debt < 1.5 * share or not nonzeros
        progress.debt = 0.0 if is_paid else progress.debt - share
        return effort

    def _train_slice(self, model: Model, size: float) -> tuple[Effort, float]:
        with self._store.database.reading() as txn:
            self._prepare(txn, model, 0)
            pairs, share = self._next_sample(txn, model, min(size, SLICE_CELLS, self._cell_limit))
            return self._pass(model, self._tiles(model, pairs)), share

    def _prepare(self, txn: Transaction, model: Model, seen_budget: int) -> None:
        self._workers.report("training")
        self._random = np.random.default_rng([self._settings.seed, model.progress.passes, 1])
        model.progress.passes += 1
        model.progress.revision = uuid.uuid4().hex
        model.grow(len(self._store.vocabulary.row_words), self._settings.seed)
        self.ready_seen_table(txn, seen_budget)

    def ready_seen_table(self, txn: Transaction, budget: int = 0) -> None:
        if self._settings.unseen_weight:
            self._seen.maintain(txn, lambda cells: self._pairs(cells, 0), budget)

    def _finish(self, model: Model, effort: Effort) -> None:
        if not effort.is_plausible:  # perhaps only on these cells, as after spam is forgotten
            effort = self._train_slice(model, SLICE_CELLS)[0]
        vocabulary = self._store.vocabulary
        model.erase(np.flatnonzero(vocabulary.blocked[vocabulary.row_words]))
        if not (effort.is_plausible and model.is_sane()):
            raise DivergedError(
                f"training diverged (cost {effort.cost:.3g}), so the model was dropped and "
                'nothing was published; lower training.learning_rate, or run "glove-stream retrain"'
            )

    def _mark_up_to_date(self, model: Model) -> None:
        header, progress = self._store.header, model.progress
        progress.batch, progress.next_entry = header.batch, header.next_entry
        progress.token_churn, progress.cell_churn = header.token_churn, header.cell_churn
        progress.tokens, progress.rows = header.tokens, model.rows
        self._store.restart_recent()

    def _epochs(self, txn: Transaction, model: Model, epochs: int) -> Iterator[tuple[int, Effort]]:
        """Train on the whole store, pausing with the number of epochs just done."""
        parts = max(1, math.ceil(self._store.header.nonzeros / self._cell_limit))
        if parts == 1:
            loaded = self._tiles(model, self._sample(txn, 0, 1))
            for epoch in range(epochs):
                self._workers.report("training", epoch / epochs)
                yield 1, self._pass(model, loaded)
            return
        for epoch in range(0, epochs, _PASSES_PER_LOAD):
            self._workers.report("training", epoch / epochs)
            passes, effort = min(_PASSES_PER_LOAD, epochs - epoch), Effort()
            for part in self._random.permutation(parts).tolist():
                loaded = self._tiles(model, self._sample(txn, part, parts))
                for _ in range(passes):
                    effort = effort.plus(self._pass(model, loaded))
                del loaded
            yield passes, effort

    def _histories(self, txn: Transaction, progress: Progress, changed: int) -> Iterator[_Fresh]:
        """New words start from nothing, so their cells come many times over, within a budget."""
        new_words = self._store.vocabulary.row_words[progress.rows :]
        for first in range(0, len(new_words), _NEW_WORDS_AT_ONCE):
            some = new_words[first : first + _NEW_WORDS_AT_ONCE]
            cells = self._store.history(txn, some)
            budget = max(changed, _PETTY_CELLS) * len(some) // len(new_words)
            visits = min(_MOST_HISTORY_VISITS, 1 + budget // max(1, cells.size))
            yield _Fresh(cells, visits, self._settings.replay)

    def _train_with_replay(self, txn: Transaction, model: Model, fresh: Iterable[_Fresh]) -> Effort:
        """Shuffle fresh cells together with an even sample, in lots that fit in memory."""
        lot: list[Array] = []
        effort, size, replayed = Effort(), 0, 0.0

        def train_lot() -> Effort:
            pairs = lot + self._next_sample(txn, model, replayed)[0] if replayed >= 1 else lot
            return self._pass(model, self._tiles(model, pairs))

        for cells, visits, replay in fresh:
            shares = int(cells.size * (1 + replay) // self._cell_limit) + 1
            for visit, share in product(range(visits), range(shares)):
                some = Cells(*(np.ascontiguousarray(array[share::shares]) for array in cells))
                pairs = self._pairs(some, tiles.draw_seed(self._random))
                extra = replay * len(pairs) / visits
                if lot and size + len(pairs) + replayed + extra > self._cell_limit:
                    effort, lot, size, replayed = effort.plus(train_lot()), [], 0, 0.0
                if not visit:
                    self._seen.add(pairs)
                lot.append(pairs)
                size, replayed = size + len(pairs), replayed + extra
        return effort.plus(train_lot())

    def _next_sample(
        self, txn: Transaction, model: Model, size: float
    ) -> tuple[list[Array], float]:
        """About `size` cells from all over the store, and the share of it that they are."""
        parts = max(1, round(self._store.header.nonzeros / max(1, size)))
        model.progress.stripe += 1
        return self._sample(txn, model.progress.stripe % parts, parts), 1 / parts

    def _pass(self, model: Model, loaded: Tiles) -> Effort:
        pace = self._eased(model, PACES) if model.progress.founding_tokens else 1.0
        return loaded.train(model, self._seen.bits, pace)

    def _eased(self, model: Model, values: tuple[float, float]) -> float:
        """The first value while the model's training from nothing saw half of the text or more,
        moving to the second as that share falls to a quarter.

        The first kind of model needs only fine-tuning, which keeps its space still. The second
        has to unlearn what too little text taught it.
        """
        growth = self._store.header.tokens / max(1, model.progress.founding_tokens)
        return float(np.interp(growth, (2.0, 4.0), values))

    def _pairs(self, cells: Cells, seed: int) -> Array:
        return tiles.to_pairs(cells, self._store.vocabulary.row_of, self._store.unit, seed)

    def _sample(self, txn: Transaction, part: int, parts: int) -> list[Array]:
        seed = tiles.draw_seed(self._random)
        return list(self._store.sample(txn, part, parts, lambda cells: self._pairs(cells, seed)))

    def _tiles(self, model: Model, pairs: list[Array]) -> Tiles:
        return Tiles(pairs, model.layout.groups, self._settings, self._random, self._workers)
