"""What to do next. The daemon, `run --once` and the commands all ask this one function."""

from enum import Enum, auto
from typing import NamedTuple


class Step(Enum):
    SUBTRACT = auto()
    READ = auto()
    COUNT = auto()
    FIND_PHRASES = auto()
    TRAIN = auto()
    EPOCH = auto()
    CATCH_UP = auto()
    ASK_TEACHER = auto()
    POSTPROCESS = auto()
    CATCH_UP_TEXT = auto()
    LEARN_TEXT_VECTORS = auto()
    LEARN_LABELS = auto()
    PUBLISH = auto()
    DETACH = auto()
    CHECKPOINT = auto()
    BEGIN_PURGE = auto()
    END_PURGE = auto()


class PendingWork(NamedTuple):
    subtraction: bool = False
    reading: bool = False
    counting: bool = False
    """Some text has been read, and its pairs have not been counted."""
    is_counting_urgent: bool = False
    """Some of those pairs are stored, so nothing else may change the counts until all are."""
    phrases: bool = False
    """Some text has not been searched for phrases."""
    are_phrases_urgent: bool = False
    may_search_when_idle: bool = False
    training: bool = False
    """The counts have changed since the model saw them."""
    epochs: bool = False
    """Epochs over the whole store are under way, and must end before the next publish."""
    pending_epochs: bool = False
    """There are epochs that can wait for idle time."""
    are_pending_epochs_cheap: bool = False
    questions: bool = False
    """The teacher may not have been asked about some words or documents."""
    cycle_end: bool = False
    """A cycle has done work that it has yet to publish and log."""
    snapshot: bool = False
    """The newest version does not show the model."""
    documents: bool = False
    """It does not show the documents either, which cannot wait for idle time."""
    postprocessing: bool = False
    text_vectors: bool = False
    labels: bool = False
    """The last three are what that snapshot still needs before it can be written."""
    text_catch_up: bool = False
    """The text vectors are due to be learned anew, which new text need not wait for."""
    detaching: bool = False
    """Older versions may hold documents that have been forgotten."""
    checkpoint: bool = False
    is_checkpoint_overdue: bool = False
    purge: str = ""
    """How far a `forget --purge` has come, as in the store's header."""


class StepOptions(NamedTuple):
    """What the caller has time for."""

    is_final: bool = False
    """The process is about to end, so nothing is left for later."""
    is_awaited: bool = False
    """A command waits for its result, so all other work is put off."""
    is_idle: bool = False
    may_republish: bool = False
    """Enough time has passed to publish a model that only catching up has changed."""
    may_train: bool = True


FINAL = StepOptions(is_final=True)


def next_step(pending: PendingWork, options: StepOptions) -> Step | None:
    """The first step that applies, or None if nothing does."""
    may_train, is_final, is_awaited = options.may_train, options.is_final, options.is_awaited
    overdue = pending.checkpoint and pending.is_checkpoint_overdue
    catches_up = (
        may_train and pending.pending_epochs and (is_final or pending.are_pending_epochs_cheap)
    )
    republishes = is_final or is_awaited or (options.may_republish and not pending.pending_epochs)
    publishes = pending.cycle_end or (pending.snapshot and (republishes or pending.documents))
    is_idle_search = options.is_idle and options.may_republish and pending.may_search_when_idle
    searches = is_final or pending.are_phrases_urgent or is_idle_search
    is_published = not (pending.training or pending.epochs or pending.snapshot)
    in_order = (
        (Step.COUNT, pending.is_counting_urgent),
        (Step.SUBTRACT, pending.subtraction),
        (Step.BEGIN_PURGE, pending.purge == "erasing"),
        (Step.CHECKPOINT, overdue and (pending.epochs or catches_up)),
        (Step.EPOCH, may_train and pending.epochs),
        (Step.READ, pending.reading and not is_awaited),
        (Step.COUNT, pending.counting and (may_train or not is_awaited)),
        (Step.FIND_PHRASES, pending.phrases and searches and not is_awaited),
        (Step.TRAIN, may_train and pending.training),
        (Step.CATCH_UP, catches_up),
        (Step.ASK_TEACHER, may_train and pending.questions),
        (Step.CATCH_UP_TEXT, may_train and pending.text_catch_up and is_final),
        (Step.POSTPROCESS, publishes and pending.postprocessing),
        (Step.LEARN_TEXT_VECTORS, publishes and pending.text_vectors),
        (Step.LEARN_LABELS, publishes and pending.labels),
        # The caller waits for both, and so the manifest can show the time of both.
        (Step.CHECKPOINT, publishes and pending.checkpoint and is_final),
        (Step.PUBLISH, publishes),
        (Step.DETACH, pending.detaching and not pending.documents),
        (Step.CHECKPOINT, overdue or (pending.checkpoint and (is_final or is_awaited))),
        (Step.END_PURGE, pending.purge == "retraining" and is_published),
        (Step.CATCH_UP, may_train and pending.pending_epochs and options.is_idle),
        (Step.CATCH_UP_TEXT, may_train and pending.text_catch_up and not is_awaited),
    )
    return next((step for step, applies in in_order if applies), None)
