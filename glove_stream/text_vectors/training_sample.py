"""What a training pass learns from: the text that is new since the last, and some old."""

import numpy as np

from glove_stream.counts import pair_kernels
from glove_stream.counts.view import CountsView, Position
from glove_stream.counts.word_counts import word_uses
from glove_stream.machine.arrays import Array, Floats, Ids
from glove_stream.text_vectors import excerpts, tasks
from glove_stream.text_vectors.composition import WeightedSums
from glove_stream.text_vectors.excerpts import Excerpts
from glove_stream.training.model import TextProgress

MOST_VISITS = 20_000_000
"""The most tokens that one pass visits, however large the store is."""
_BYTES_A_TOKEN = 32
_ENOUGH_TOKENS, _ENOUGH_SHARE = 1 << 16, 0.03
"""Training waits until either is new, since a small batch has too few wrong answers to learn."""
_LEAST_RELEARNING = 1 << 18
_READ_A_TOKEN_REPLAYED = 4
_LEAST_LOSS = 0.25
"""After a `forget`, an excerpt is learned again if its words have lost this much in all."""
_PROBES = 256


class TrainingSample:
    """Its tokens are word ids until `renumber`. `ids` lists the distinct ones.

    After a `forget`, `lost` is a column with how much of its learning each word has lost.
    """

    def __init__(
        self, counts: CountsView, then: TextProgress, memory_mb: int, random: np.random.Generator
    ) -> None:
        self._random, self._tokens = random, max(1, counts.position.tokens)
        now, before = counts.position, then.trained or Position()
        most = min(MOST_VISITS, (memory_mb << 20) // _BYTES_A_TOKEN)
        self.has_forgotten = 0 < then.position.next_entry <= counts.forgotten_entry
        changed = now.token_churn - before.token_churn if before.next_entry else now.tokens
        self._removed = now.removed_since(before) if before.next_entry else 0
        enough = min(_ENOUGH_TOKENS, _ENOUGH_SHARE * now.tokens)
        self.is_due = self.has_forgotten or changed >= enough
        self._replayed = min(most, max(changed, min(3 * changed, 2 * _ENOUGH_TOKENS)))
        self.replayed_share = self.is_due * min(1.0, self._replayed / self._tokens)
        read = most if self.has_forgotten else min(most, _READ_A_TOKEN_REPLAYED * self._replayed)
        entries = range(before.next_entry, now.next_entry)
        new = excerpts.sample(counts, entries, most * self.is_due, random)
        old = excerpts.sample(counts, range(entries.start), read * self.is_due, random)
        self.strength = then.strength
        if len(new.document_sizes):
            share = min(1, (changed - self._removed) / self._tokens)
            self.strength += share * (tasks.strength_for(new.document_sizes) - self.strength)

        stored = counts.answers
        answers = list(stored.of_documents(stored.places())) if then.teacher else []
        self.last_call = max([then.calls, *(each.call for each in answers)])
        self._targets = np.array([each.vector for each in answers])
        self._is_new_answer = np.array([each.call > then.calls for each in answers], np.bool_)
        parts = new.excerpts, old.excerpts, excerpts.joined([each.ids for each in answers])
        whole, edges = excerpts.concatenate(parts), np.cumsum([len(each.starts) for each in parts])
        self.ids = word_uses([whole.tokens], len(counts.row_of))[0]
        self._new, self._old, self._answered = (
            whole.only(some) for some in np.split(np.arange(edges[-1]), edges[:-1])
        )

    def renumber(self, numbers: Ids) -> None:
        """Replace each of `ids` by its item of `numbers`."""
        by_id = np.empty(self.ids.max(initial=0) + 1, np.int32)
        by_id[self.ids] = numbers
        pair_kernels.renumber(self._new.tokens, by_id)  # the three parts share their tokens

    def text(self, lost: Floats | None) -> Excerpts:
        old = self._chosen(self._old, self._replayed, lost)
        return Excerpts(old.tokens, *map(np.append, self._new[1:], old[1:]))

    def probes(self) -> Excerpts:
        """Some old excerpts, on which to measure how far a pass moves the vectors of texts."""
        return self._old.only(self._random.permutation(len(self._old.starts))[:_PROBES])

    def answers(self, lost: Floats | None) -> tuple[Excerpts, Array]:
        """Documents, and the teacher's vectors for them."""
        documents, is_new = self._answered, self._is_new_answer
        gone = self._removed / self._tokens * self.is_due
        wanted = int(documents.sizes[is_new].sum() + gone * documents.sizes.sum())
        old = self._chosen(documents.only(~is_new), wanted, lost)
        is_chosen = is_new | np.isin(documents.starts, old.starts)
        return documents.only(is_chosen), self._targets[is_chosen]

    def _chosen(self, old: Excerpts, tokens: int, lost: Floats | None) -> Excerpts:
        """Choose excerpts at random or, after a `forget`, those whose words have lost the most."""
        if lost is None:
            return old.first(self._random.permutation(len(old.starts)), tokens)
        losses = WeightedSums.of_excerpts(old).of(lost)[:, 0]
        order = np.argsort(-losses, kind="stable")[: np.count_nonzero(losses >= _LEAST_LOSS)]
        return old.first(order, max(tokens, _LEAST_RELEARNING))
