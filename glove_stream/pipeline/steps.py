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
    PUBLISH = auto()
    CHECKPOINT = auto()


class PendingWork(NamedTuple):
    """The work that is outstanding."""

    subtraction: bool = False
    reading: bool = False
    counting: bool = False
    """There is text that has been read, and whose pairs have not been counted."""
    is_counting_urgent: bool = False
    """It has got so far that nothing else can change the counts before it ends."""
    phrases: bool = False
    """There is text that has not been searched for phrases."""
    are_phrases_urgent: bool = False
    may_search_when_idle: bool = False
    training: bool = False
    """The counts have changed since the model saw them."""
    epochs: bool = False
    """Whole-store epochs are under way."""
    pending_epochs: bool = False
    """Epochs that can wait for idle time."""
    are_pending_epochs_cheap: bool = False
    questions: bool = False
    """There may be words or documents that the teacher has not been asked about."""
    cycle_end: bool = False
    """A cycle has done work that it has yet to publish and log."""
    snapshot: bool = False
    checkpoint: bool = False
    is_checkpoint_overdue: bool = False


class StepOptions(NamedTuple):
    """What the caller has time for."""

    is_final: bool = False
    """Nothing is left for later."""
    is_awaited: bool = False
    """A command waits for its result, so all else can wait."""
    is_idle: bool = False
    may_republish: bool = False
    """Enough time has passed to publish a model that only catching up has changed."""
    may_train: bool = True


FINAL = StepOptions(is_final=True)


def next_step(pending: PendingWork, options: StepOptions) -> Step | None:
    """The first step that applies, or None if nothing does."""
    may_train, is_final = options.may_train, options.is_final
    overdue = pending.checkpoint and pending.is_checkpoint_overdue
    pays_now = may_train and pending.pending_epochs and (is_final or pending.are_pending_epochs_cheap)
    republishes = (
        is_final or options.is_awaited or (options.may_republish and not pending.pending_epochs)
    )
    is_idle_search = options.is_idle and options.may_republish and pending.may_search_when_idle
    searches = is_final or pending.are_phrases_urgent or is_idle_search
    in_order = (
        (Step.COUNT, pending.is_counting_urgent),
        (Step.SUBTRACT, pending.subtraction),
        (Step.CHECKPOINT, overdue and (pending.epochs or pays_now)),
        (Step.EPOCH, may_train and pending.epochs),
        (Step.READ, pending.reading and not options.is_awaited),
        (Step.COUNT, pending.counting and (may_train or not options.is_awaited)),
        (Step.FIND_PHRASES, pending.phrases and searches and not options.is_awaited),
        (Step.TRAIN, may_train and pending.training),
        (Step.CATCH_UP, pays_now),
        (Step.ASK_TEACHER, may_train and pending.questions),
        (Step.PUBLISH, pending.cycle_end or (pending.snapshot and republishes)),
        (Step.CHECKPOINT, overdue or (pending.checkpoint and (is_final or options.is_awaited))),
        (Step.CATCH_UP, may_train and pending.pending_epochs and options.is_idle),
    )
    return next((step for step, applies in in_order if applies), None)
