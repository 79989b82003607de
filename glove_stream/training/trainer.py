"""Which cells are trained on, and when: from nothing, after new text, and while catching up."""

import math
import uuid
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from glove_stream.arrays import Array
from glove_stream.config import Training
from glove_stream.counts.cells import Cells
from glove_stream.counts.database import Transaction
from glove_stream.counts.store import CountStore
from glove_stream.errors import DivergedError
from glove_stream.training import tiles
from glove_stream.training.model import Model, Progress
from glove_stream.training.seen import SeenTable
from glove_stream.training.tiles import Effort, Tiles

EPOCH_BLEND = 0.3
UPDATE_BLEND_GAIN = 6.0
HISTORY_VISITS = 4
SLICE_CELLS = 1 << 22
_MAX_TILE_CELLS = 1 << 27  # keeps the steps between two chances to stop short
_PASSES_PER_LOAD = 2
_NEW_WORDS_AT_ONCE = 4096
_SANE_COST = 1e4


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
        self._mark_up_to_date(model)
        return model, effort._replace(loss=last.cost * effort.cells)

    def update(self, model: Model) -> Effort:
        """Train on what changed since the model last saw the store, and on a replayed sample."""
        header, progress, settings = self._store.header, model.progress, self._settings
        changed = header.cell_churn - progress.cell_churn
        share = min(1, changed / max(1, header.nonzeros)) * (1 + settings.replay)
        effort = Effort()
        with self._store.database.reading() as txn:
            if share >= 1:
                self._seen.invalidate()
                self._prepare(txn, model, 0)
                for _, last in self._epochs(txn, model, min(settings.epochs, math.ceil(share))):
                    effort = effort.plus(last)
            else:
                self._prepare(txn, model, 2 * changed)
                for pairs in self._fresh_pairs(txn, model):
                    effort = effort.plus(self._tiles(model, pairs).train(model, self._seen.bits))
        model.blend(self._workers, 0.0, UPDATE_BLEND_GAIN)
        self._finish(model, effort)

        churn = header.token_churn - progress.token_churn
        doublings = math.log2(1 + churn / max(1, header.tokens - churn))
        progress.debt = min(settings.epochs, progress.debt + settings.catch_up_epochs * doublings)
        self._mark_up_to_date(model)
        return effort

    def catch_up(self, model: Model) -> Effort:
        """Pay one short slice of the debt."""
        progress, nonzeros = model.progress, self._store.header.nonzeros
        wanted = min(SLICE_CELLS, self._cell_limit, progress.debt * nonzeros)
        parts = max(1, math.ceil(nonzeros / max(1, wanted)))
        with self._store.database.reading() as txn:
            self._prepare(txn, model, 0)
            progress.stripe += 1
            pairs = self._sample(txn, progress.stripe % parts, parts)
            effort = self._tiles(model, pairs).train(model, self._seen.bits)
        model.blend(self._workers, 0.0, UPDATE_BLEND_GAIN)
        self._finish(model, effort)
        is_last = progress.debt * nonzeros <= wanted and progress.debt <= 1
        progress.debt = 0.0 if is_last else progress.debt - 1 / parts
        return effort

    def _prepare(self, txn: Transaction, model: Model, seen_budget: int) -> None:
        self._workers.report("training")
        self._random = np.random.default_rng([self._settings.seed, model.progress.passes, 1])
        model.progress.passes += 1
        model.progress.revision = uuid.uuid4().hex
        model.grow(len(self._store.vocabulary.row_words), self._settings.seed)
        if self._settings.unseen_weight:
            self._seen.maintain(txn, lambda cells: self._pairs(cells, 0), seen_budget)

    def _finish(self, model: Model, effort: Effort) -> None:
        vocabulary = self._store.vocabulary
        model.erase(np.flatnonzero(vocabulary.blocked[vocabulary.row_words]))
        if not (effort.cost < _SANE_COST and model.is_sane()):
            raise DivergedError(
                f"training diverged (cost {effort.cost:.3g}), so the model was dropped and "
                "nothing was published; lower training.learning_rate"
            )

    def _mark_up_to_date(self, model: Model) -> None:
        header, progress = self._store.header, model.progress
        progress.batch, progress.next_entry = header.batch, header.next_entry
        progress.token_churn, progress.cell_churn = header.token_churn, header.cell_churn
        progress.rows = model.rows
        self._store.restart_recent()

    def _epochs(self, txn: Transaction, model: Model, epochs: int) -> Iterator[tuple[int, Effort]]:
        """Train on the whole store, pausing with the number of epochs just done."""
        parts = max(1, math.ceil(self._store.header.nonzeros / self._cell_limit))
        if parts == 1:
            loaded = self._tiles(model, self._sample(txn, 0, 1))
            for epoch in range(epochs):
                self._workers.report("training", epoch / epochs)
                yield 1, loaded.train(model, self._seen.bits)
            return
        for epoch in range(0, epochs, _PASSES_PER_LOAD):
            self._workers.report("training", epoch / epochs)
            passes, effort = min(_PASSES_PER_LOAD, epochs - epoch), Effort()
            for part in self._random.permutation(parts).tolist():
                loaded = self._tiles(model, self._sample(txn, part, parts))
                for _ in range(passes):
                    effort = effort.plus(loaded.train(model, self._seen.bits))
                del loaded
            yield passes, effort

    def _fresh_pairs(self, txn: Transaction, model: Model) -> Iterator[list[Array]]:
        """The updated cells, new words' histories and replay, in lots that fit in memory."""
        store, progress, replay = self._store, model.progress, self._settings.replay
        lot_limit = max(1, int(self._cell_limit / (1 + replay)))
        lot: list[Array] = []

        def with_replay() -> list[Array]:
            if not (wanted := replay * sum(map(len, lot))):
                return lot
            parts = max(1, round(store.header.nonzeros / wanted))
            progress.stripe += 1
            return lot + self._sample(txn, progress.stripe % parts, parts)

        for cells, visits in self._fresh_cells(txn, progress):
            for visit in range(visits):
                pairs = self._pairs(cells, tiles.draw_seed(self._random))
                if not visit:
                    self._seen.add(pairs)
                shares = len(pairs) // lot_limit + 1
                for share in range(shares):
                    some = np.ascontiguousarray(pairs[share::shares])
                    if lot and sum(map(len, lot)) + len(some) > lot_limit:
                        yield with_replay()
                        lot = []
                    lot.append(some)
        yield with_replay()

    def _fresh_cells(self, txn: Transaction, progress: Progress) -> Iterator[tuple[Cells, int]]:
        new_words = self._store.vocabulary.row_words[progress.rows :]
        for first in range(0, len(new_words), _NEW_WORDS_AT_ONCE):
            some = new_words[first : first + _NEW_WORDS_AT_ONCE]
            yield self._store.history(txn, some), HISTORY_VISITS
        for cells in self._store.updated_since(txn, progress.batch, progress.next_entry):
            yield cells, 1

    def _pairs(self, cells: Cells, seed: int) -> Array:
        return tiles.to_pairs(cells, self._store.vocabulary.row_of, self._store.unit, seed)

    def _sample(self, txn: Transaction, part: int, parts: int) -> list[Array]:
        seed = tiles.draw_seed(self._random)
        return list(self._store.sample(txn, part, parts, lambda cells: self._pairs(cells, seed)))

    def _tiles(self, model: Model, pairs: list[Array]) -> Tiles:
        return Tiles(pairs, model.layout.groups, self._settings, self._random, self._workers)
