"""What a training pass learns from: the text that is new since the last, and about as much old."""

import numpy as np

from glove_stream.counts.view import CountsView
from glove_stream.machine.arrays import Array, Bools, Floats, Longs
from glove_stream.text_vectors import excerpts, kernels, tasks
from glove_stream.text_vectors.excerpts import Excerpts
from glove_stream.training.model import TextProgress

MOST_VISITS = 30_000_000
"""The most tokens that one pass visits, however large the store is."""
_BYTES_A_TOKEN = 32
_LEAST_REPLAY, _LEAST_RELEARNING = 1 << 12, 1 << 18
_READ_A_TOKEN_REPLAYED = 4
_LEAST_LOSS = 0.25
"""After a `forget`, an excerpt is learned again if its words have lost this much in all."""


class TrainingSample:
    """Its tokens are rows. `kept` is the share of its learning that each row has kept."""

    def __init__(
        self,
        counts: CountsView,
        then: TextProgress,
        is_used: Bools,
        memory_mb: int,
        random: np.random.Generator,
    ) -> None:
        self._counts, self._then, self._random = counts, then, random
        self._row_of = np.where(np.append(is_used, False)[counts.row_of], counts.row_of, -1)
        self._most_tokens = min(MOST_VISITS, (memory_mb << 20) // _BYTES_A_TOKEN)
        now, before = counts.position, then.position
        churn, gained = now.token_churn - before.token_churn, now.tokens - before.tokens
        self.removed = (churn - gained) // 2 if before.next_entry else 0
        """The tokens removed since the last pass."""
        self.has_forgotten = bool(self.removed) and before.next_entry <= counts.forgotten_entry
        self._new_entries = range(before.next_entry, now.next_entry)
        new = excerpts.sample(counts, self._new_entries, self._most_tokens, random)
        self._new, self.strength = new.excerpts.to_rows(self._row_of), then.strength
        if len(new.document_sizes):
            share = min(1, (gained + self.removed) / max(1, now.tokens))
            self.strength += share * (tasks.strength_for(new.document_sizes) - self.strength)

    def added_by_row(self) -> Longs:
        added = np.zeros(self._counts.position.rows + 1, np.int64)  # the last is for no row
        stored = self._counts.documents
        for _, passage in stored.passages(stored.entries_among(self._new_entries)):
            ids = passage.own_tokens
            np.add.at(added, self._row_of[ids[ids >= 0]], 1)
        return added[:-1]

    def text(self, kept: Floats) -> Excerpts:
        changed = int(self._new.sizes.sum()) + self.removed
        wanted = min(max(changed, _LEAST_REPLAY), self._most_tokens) if changed else 0
        read = self._most_tokens if self.has_forgotten else _READ_A_TOKEN_REPLAYED * wanted
        entries = range(self._new_entries.start)
        old = excerpts.sample(self._counts, entries, min(read, self._most_tokens), self._random)
        return self._new.plus(self._chosen(old.excerpts.to_rows(self._row_of), wanted, kept))

    def answers(self, kept: Floats) -> tuple[Excerpts, Array]:
        """Documents, and the teacher's vectors for them."""
        stored = self._counts.answers
        answers = list(stored.of_documents(stored.places()))
        documents = excerpts.joined([each.ids for each in answers]).to_rows(self._row_of)
        is_new = np.array([each.call > self._then.calls for each in answers], np.bool_)
        gone = self.removed / max(1, self._counts.position.tokens)
        wanted = int(documents.sizes[is_new].sum() + gone * documents.sizes.sum())
        old = self._chosen(documents.only(~is_new), wanted, kept)
        is_chosen = is_new | np.isin(documents.starts, old.starts)
        return documents.only(is_chosen), np.array([each.vector for each in answers])[is_chosen]

    def _chosen(self, old: Excerpts, tokens: int, kept: Floats) -> Excerpts:
        """Choose excerpts at random or, after a `forget`, those whose words have lost the most."""
        if not self.has_forgotten:
            return old.first(self._random.permutation(len(old.starts)), tokens)
        losses = kernels.sum_spans(1 - kept[:, None], *old)[:, 0]
        order = np.argsort(-losses, kind="stable")[: np.count_nonzero(losses >= _LEAST_LOSS)]
        return old.first(order, max(tokens, _LEAST_RELEARNING))
