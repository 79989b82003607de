import copy
import itertools
import random

import pytest

from glove_stream.pipeline import learner
from glove_stream.pipeline.commands.messages import Retrain
from glove_stream.pipeline.steps import FINAL, PendingWork, Step, StepOptions, next_step
from glove_stream.training import checkpoint
from tests.support import TOPICS, random_lines, topical_text

_FLAGS, _RNG = PendingWork._fields[:-1], random.Random(0)
CASES = [
    PendingWork(
        *(_RNG.random() < share for _ in _FLAGS), _RNG.choice(["", "", "erasing", "retraining"])
    )
    for share in (0.05, 0.2, 0.5)
    for _ in range(5000)
]


def test_a_final_run_stops_only_when_nothing_is_pending():
    for pending in CASES:
        work = pending._replace(are_pending_epochs_cheap=False, is_checkpoint_overdue=False)
        work = work._replace(are_phrases_urgent=False, may_search_when_idle=False)
        work = work._replace(postprocessing=False, text_vectors=False, labels=False)  # its parts
        if pending.snapshot or not pending.documents:  # documents are a part too
            assert (next_step(pending, FINAL) is None) == (not any(work))


def test_nothing_is_trained_or_published_while_text_is_leaving():
    steps = {next_step(pending, FINAL) for pending in CASES if pending.subtraction}
    assert steps == {Step.COUNT, Step.SUBTRACT}


def test_a_waiting_command_does_not_wait_for_the_backlog_or_many_pending_epochs():
    pending = PendingWork(reading=True, pending_epochs=True, snapshot=True)
    assert next_step(pending, StepOptions(is_awaited=True)) is Step.PUBLISH
    assert next_step(pending._replace(snapshot=False), StepOptions(is_awaited=True)) is None


def test_small_cycles_write_no_checkpoint_until_many_have_passed(trained, monkeypatch):
    monkeypatch.setattr(learner, "_MOST_UNSAVED_STEPS", 5)
    monkeypatch.setattr(learner, "_LEAST_UNSAVED_SECONDS", 1e9)
    idle, saves = StepOptions(is_idle=True, may_republish=True), []
    with trained.pipeline() as pipeline:
        for number in range(10):
            trained.write(f"{number}.txt", f"cat dog w{number}")
            pipeline.intake.enqueue(pipeline.intake.scan())
            saves.append(Step.CHECKPOINT in list(iter(lambda: pipeline.step(idle), None)))
    assert saves == [False, False, False, False, True] * 2 and trained.snapshot().version == 11


def progress_of(site):
    return checkpoint.load(site.state / "checkpoint").progress


@pytest.mark.parametrize("is_retrain", [False, True])
def test_a_stop_keeps_the_epochs_of_training_from_nothing(site, is_retrain):
    site.write("a.txt", topical_text(0))
    command = Retrain(site.once().settings.training) if is_retrain else None
    site.stop_when(lambda stage, done: stage == "training" and done >= 0.6, command)
    assert progress_of(site).epochs_done == 6 and site.status().version == (is_retrain or None)
    status = site.once().status()
    assert status.last_cycle.kind == "from nothing"
    assert status.last_cycle.cells_trained == 4 * status.nonzeros
    assert {word for word, _ in site.snapshot().most_similar("cat", 5)} <= set(TOPICS["animals"])


def test_long_training_is_saved_on_the_way(site, monkeypatch):
    monkeypatch.setattr(learner, "_LEAST_UNSAVED_SECONDS", 0)
    monkeypatch.setattr(learner, "_TRAINING_PER_SAVING", 0)
    site.write("a.txt", topical_text(0))
    with site.count_only().pipeline() as pipeline:
        steps = [pipeline.step(FINAL) for _ in range(8)]
    assert progress_of(site).epochs_done == steps.count(Step.EPOCH) > 1


def test_a_save_that_looks_costly_waits_for_more_training(site, monkeypatch):
    monkeypatch.setattr(learner, "_LEAST_UNSAVED_SECONDS", 1e-9)
    monkeypatch.setattr(learner, "_FLOATS_SAVED_A_SECOND", 1)
    site.write("a.txt", topical_text(0))
    with site.count_only().pipeline() as pipeline:
        steps = [pipeline.step(FINAL) for _ in range(8)]
    assert steps.count(Step.EPOCH) > 1 and not (site.state / "checkpoint").exists()


def test_a_stop_keeps_the_catching_up_that_was_done(site):
    # On one thread, so that the number of progress calls in a slice does not depend on the load.
    site.configure(training={"memory_mb": 1, "epochs": 8, "threads": 1})
    for name, lines in (("a", 3000), ("b", 1500)):
        site.once().write(name, "\n".join(random_lines(random.Random(lines), lines, 3000)))
    with site.count_only().pipeline() as pipeline:
        while pipeline.step(FINAL) is not Step.CATCH_UP:
            pass
        pipeline.learner.save()
    pending, calls = progress_of(site).pending_epochs, itertools.count()
    site.stop_when(lambda stage, _: stage == "catching up" and next(calls) > 400)
    assert 0 < progress_of(site).pending_epochs < pending


def test_text_vectors_are_learned_in_a_step_of_their_own(site):
    site.write("a.txt", topical_text(0, 30))
    with site.pipeline() as pipeline:
        pipeline.intake.enqueue(pipeline.intake.scan())
        while pipeline.step(FINAL) is not Step.LEARN_TEXT_VECTORS:
            assert pipeline.loaded_learner.model is None or not pipeline.learner.model.progress.text
        learned = copy.deepcopy(pipeline.learner.model.progress)
        assert [pipeline.step(FINAL) for _ in range(2)] == [Step.CHECKPOINT, Step.PUBLISH]
        assert pipeline.learner.model.progress == learned
    assert site.snapshot().manifest["training"]["seconds"]["text_vectors"] > 0
