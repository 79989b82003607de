"""Querying the teacher for each word and a bounded sample of documents, and storing the answers."""

import logging
import math
import time
from dataclasses import dataclass

import numpy as np
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from glove_stream.config import Config
from glove_stream.counts.editor import CountsEditor
from glove_stream.counts.view import CountsView
from glove_stream.errors import describe
from glove_stream.machine.arrays import Ids
from glove_stream.machine.tracking import Tracker
from glove_stream.storage.answers import Answers, Place, TeacherAnswer, TeacherRecord
from glove_stream.text_vectors import excerpts
from glove_stream.text_vectors.teaching.teacher import Teacher, load_teacher

log = logging.getLogger(__name__)

_DOCUMENTS_A_STEP, _WORDS_A_STEP = 512, 2048
_RETRY_SECONDS = 600
_SAME_COSINE = 0.9999


@dataclass
class _Questions:
    batch: int
    """The batch of the counts that this plan is valid for."""
    documents: list[tuple[Place, Ids]]
    words: Ids
    done: int = 0

    @property
    def left(self) -> int:
        return len(self.documents) + len(self.words)


class TeacherQueries:
    def __init__(self, config: Config, counts: CountsEditor, tracker: Tracker) -> None:
        self._config, self._counts, self._tracker = config, counts, tracker
        self._teacher: Teacher | None = None
        self._questions: _Questions | None = None
        self._rested: tuple[int, float] = -1, math.inf
        """There is nothing to do while the counts are at this batch, and until this time."""
        self.failure: str | None = None
        with counts.database.reading() as txn:
            self._record = Answers(txn).record

    @property
    def finished_record(self) -> TeacherRecord | None:
        """None unless there is a teacher, and it has once answered all that it was asked."""
        is_ready = self._config.training.teacher and self._record and self._record.next_entry
        return self._record if is_ready else None

    @property
    def is_pending(self) -> bool:
        totals, (batch, until) = self._counts.totals, self._rested
        is_resting = totals.batch == batch and time.monotonic() < until
        return bool(self._config.training.teacher) and totals.has_vectors and not is_resting

    def start(self) -> None:
        """Load the teacher now, so that one which cannot be loaded is refused."""
        if self._config.training.teacher:
            self._tracker.report("loading the teacher")
            self._meet(load_teacher(self._config))

    def step(self) -> None:
        """Query one bounded batch. If the teacher fails, all else goes on without its answers."""
        batch = self._counts.totals.batch
        if self._questions is None or self._questions.batch != batch:
            self._questions = self._plan()
        if not (questions := self._questions).left:
            return self._finish()
        self._tracker.report(
            "asking the teacher", questions.done / (questions.done + questions.left)
        )
        documents = questions.documents[:_DOCUMENTS_A_STEP]
        words = questions.words[: 0 if documents else _WORDS_A_STEP]
        with self._counts.view() as counts:
            texts = _spelled(counts, [ids for _, ids in documents] or [*words[:, None]])
        try:
            teacher = self._teacher or load_teacher(self._config)
            vectors = teacher.encode(texts, self._counts.store.workers)
        except Exception as error:
            self.failure = (
                f"training.teacher failed, and text vectors go without it: {describe(error)}"
            )
            self._rested = batch, time.monotonic() + _RETRY_SECONDS
            return log.warning("%s", self.failure)
        record = self._meet(teacher)
        record.calls += 1
        with self._counts.database.writing() as txn:
            answers = Answers(txn)
            for (place, ids), vector in zip(documents, vectors[: len(documents)], strict=True):
                answers.put_document(place, TeacherAnswer(record.calls, ids, vector))
            answers.put_words(words, vectors[len(documents) :])
            answers.put_record(record)
        del questions.documents[: len(documents)]
        questions.words, questions.done = questions.words[len(words) :], questions.done + len(texts)
        return None

    def _meet(self, teacher: Teacher) -> TeacherRecord:
        """Check that the stored answers are this teacher's, and drop them if not."""
        known, probe = self._record, teacher.probe
        if not (known and len(known.probe) == len(probe) and probe @ known.probe > _SAME_COSINE):
            known = TeacherRecord(
                xxh3_64_hexdigest(np.packbits(probe > 0).tobytes())[:8], probe.tolist()
            )
            with self._counts.database.writing() as txn:
                Answers(txn).clear()
                Answers(txn).put_record(known)
            self._questions, self._rested = None, (-1, math.inf)
        self._teacher, self._record = teacher, known
        return known

    def _finish(self) -> None:
        totals, most = self._counts.totals, self._config.training.teacher_documents
        if (record := self._record) and (record.next_entry, record.most) != (
            totals.next_entry,
            most,
        ):
            record.next_entry, record.token_churn = totals.next_entry, totals.token_churn
            record.most = most
            with self._counts.database.writing() as txn:
                Answers(txn).put_record(record)
        self._questions, self._rested, self.failure = None, (totals.batch, math.inf), None

    def _plan(self) -> _Questions:
        """Choose documents to query. New text gets its share, and older answers make way."""
        rows, totals = self._counts.rows, self._counts.totals
        most, record = self._config.training.teacher_documents, self._record
        is_afresh = record is None or record.most < most
        first, churn = (
            (record.next_entry, record.token_churn) if record and not is_afresh else (0, 0)
        )
        with self._counts.view() as counts:
            words = np.setdiff1d(
                rows.ids[rows.is_present & ~counts.is_phrase], counts.answers.word_ids()
            )
            held = sorted(
                counts.answers.places(), key=lambda place: (place[0] >= first, _random_rank(place))
            )
            old = sum(entry < first for entry, _ in held)
            share = min(1, (totals.token_churn - churn) / max(1, totals.tokens))
            wanted = max(most - old, math.ceil(most * share)) - (len(held) - old)
            documents = _unasked(counts, range(first, totals.next_entry), {*held}, max(0, wanted))
        if surplus := held[: max(0, len(held) + len(documents) - most)]:
            with self._counts.database.writing() as txn:
                Answers(txn).drop_documents(surplus)
        return _Questions(totals.batch, documents, words)


def _unasked(
    counts: CountsView, entries: range, held: set[Place], most: int
) -> list[tuple[Place, Ids]]:
    tokens = 2 * excerpts.MOST_TOKENS * (most + len(held)) if most else 0
    (ids, starts, stops), places, _ = excerpts.sample(
        counts, entries, tokens, np.random.default_rng(0)
    )
    spans = dict(zip(map(tuple, places.tolist()), zip(starts, stops, strict=True), strict=True))
    chosen = sorted(spans.keys() - held, key=_random_rank)[:most]
    return [(place, ids[slice(*spans[place])].copy()) for place in chosen]


def _random_rank(place: Place) -> int:
    """A random number that a document keeps, so that a restart chooses as before."""
    return xxh3_64_intdigest(b"%d %d" % place)


def _spelled(counts: CountsView, documents: list[Ids]) -> list[str]:
    words = iter(counts.spellings(np.concatenate([ids[ids >= 0] for ids in documents])))
    return [" ".join(next(words) for _ in ids[ids >= 0]) for ids in documents]
