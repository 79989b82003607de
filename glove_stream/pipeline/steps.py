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


class Owed(NamedTuple):
    """The work that is outstanding."""

    subtraction: bool = False
    reading: bool = False
    counting: bool = False
    """There is text that has been read, and whose pairs have not been counted."""
    is_counting_pressing: bool = False
    """It has got so far that nothing else can change the counts before it ends."""
    phrases: bool = False
    """There is text that has not been searched for phrases."""
    are_phrases_pressing: bool = False
    may_search_when_idle: bool = False
    training: bool = False
    """The counts have changed since the model saw them."""
    epochs: bool = False
    """Whole-store epochs are under way."""
    pending_epochs: bool = False
    """Epochs that can wait for idle time."""
    are_pending_epochs_petty: bool = False
    questions: bool = False
    """There may be words or documents that the teacher has not been asked about."""
    cycle_end: bool = False
    """A cycle has done work that it has yet to publish and log."""
    snapshot: bool = False
    checkpoint: bool = False
    is_checkpoint_overdue: bool = False


class Occasion(NamedTuple):
    """What the caller has time for."""

    is_final: bool = False
    """Nothing is left for later."""
    is_awaited: bool = False
    """A command waits for its result, so all else can wait."""
    is_idle: bool = False
    may_republish: bool = False
    """Enough time has passed to publish a model that only catching up has changed."""
    may_train: bool = True


FINAL = Occasion(is_final=True)


def next_step(owed: Owed, occasion: Occasion) -> Step | None:
    """The first step that applies, or None if nothing does."""
    may_train, is_final = occasion.may_train, occasion.is_final
    overdue = owed.checkpoint and owed.is_checkpoint_overdue
    pays_now = may_train and owed.pending_epochs and (is_final or owed.are_pending_epochs_petty)
    republishes = (
        is_final or occasion.is_awaited or (occasion.may_republish and not owed.pending_epochs)
    )
    is_leisure = occasion.is_idle and occasion.may_republish and owed.may_search_when_idle
    searches = is_final or owed.are_phrases_pressing or is_leisure
    in_order = (
        (Step.COUNT, owed.is_counting_pressing),
        (Step.SUBTRACT, owed.subtraction),
        (Step.CHECKPOINT, overdue and (owed.epochs or pays_now)),
        (Step.EPOCH, may_train and owed.epochs),
        (Step.READ, owed.reading and not occasion.is_awaited),
        (Step.COUNT, owed.counting and (may_train or not occasion.is_awaited)),
        (Step.FIND_PHRASES, owed.phrases and searches and not occasion.is_awaited),
        (Step.TRAIN, may_train and owed.training),
        (Step.CATCH_UP, pays_now),
        (Step.ASK_TEACHER, may_train and owed.questions),
        (Step.PUBLISH, owed.cycle_end or (owed.snapshot and republishes)),
        (Step.CHECKPOINT, overdue or (owed.checkpoint and (is_final or occasion.is_awaited))),
        (Step.CATCH_UP, may_train and owed.pending_epochs and occasion.is_idle),
    )
    return next((step for step, applies in in_order if applies), None)
