import numpy as np
import pytest

import glove_stream
from glove_stream.pipeline.commands import upkeep
from glove_stream.pipeline.commands.messages import Forget, Retrain
from glove_stream.pipeline.steps import Step, StepOptions
from glove_stream.snapshots.similarity import row_cosines
from glove_stream.text_vectors import table
from glove_stream.training import checkpoint
from tests.harness.site import wait_until
from tests.support import articles

FIRST = articles(0)


def steps_until(pipeline, last, **options):
    steps = []
    pipeline.intake.enqueue(pipeline.intake.scan())
    while last not in steps:
        steps.append(pipeline.step(StepOptions(**options)))
    return steps


def learned_tokens(pipeline):
    return pipeline.learner.model.progress.text.learned.tokens


@pytest.fixture
def grown(site):
    """The next file takes its text past the share at which the table is learned anew."""
    site.write("a.txt", "\n".join(FIRST))
    site.once().write("b.txt", "\n".join(articles(1, 80)))
    site.once().write("c.txt", "\n".join([*articles(2, 30), f"zqxjkvwy {FIRST[0]}"]))
    return site


def test_a_text_space_holds_only_vectors_that_match_and_seldom_changes(tmp_path):
    stream, firsts = glove_stream.Stream(tmp_path, dim=24, keep=1), {}
    for number in range(25):
        snapshot = stream.update(articles(number, 16) if number else FIRST)
        vectors = snapshot.encode(FIRST)
        assert row_cosines(vectors, firsts.setdefault(snapshot.text_space, vectors)).mean() > 0.92
    assert 3 <= len(firsts) <= 7


def test_a_retrain_keeps_the_text_space_only_if_the_vectors_stay(site):
    site.write("a.txt", "\n".join(FIRST))
    first = site.once().snapshot()
    site.submit(Retrain(site.settings.training))
    assert site.snapshot().text_space == first.text_space
    assert row_cosines(first.encode(FIRST), site.snapshot().encode(FIRST)).min() > 0.99
    site.configure(training={"seed": 1})
    site.submit(Retrain(site.settings.training))
    assert site.snapshot().text_space != first.text_space and site.snapshot().space == first.space


def test_a_final_run_catches_up_before_it_publishes(grown):
    assert grown.once().snapshot().version == 3
    with grown.pipeline() as pipeline:
        assert learned_tokens(pipeline) == pipeline.header.totals.tokens
        assert pipeline.step(StepOptions(is_final=True)) is None


def test_under_a_daemon_new_text_is_published_first_and_between_the_slices(grown, monkeypatch):
    monkeypatch.setattr(table, "_STEPS_A_SLICE", 1)
    with grown.pipeline() as pipeline:
        before = learned_tokens(pipeline)
        assert Step.CATCH_UP_TEXT not in steps_until(pipeline, Step.PUBLISH)
        for _ in range(3):
            steps_until(pipeline, Step.CATCH_UP_TEXT)
        grown.write("d.txt", f"blorptwig {FIRST[1]}")
        assert Step.CATCH_UP_TEXT not in steps_until(pipeline, Step.PUBLISH)
        assert grown.snapshot().encode("blorptwig").any() and learned_tokens(pipeline) == before
        assert Step.PUBLISH in steps_until(pipeline, None, is_idle=True, may_republish=True)
        assert learned_tokens(pipeline) > before and grown.snapshot().encode("blorptwig").any()


def test_a_table_under_way_is_dropped_if_its_text_is_forgotten(grown):
    with grown.pipeline() as pipeline:
        before = learned_tokens(pipeline)
        steps_until(pipeline, Step.PUBLISH)
        steps_until(pipeline, None)
        upkeep.forget(pipeline, Forget([b"c.txt"], [], [], undo=False))
        steps_until(pipeline, None, is_final=True)
        assert learned_tokens(pipeline) in (before, pipeline.header.totals.tokens)
    assert not np.any(grown.snapshot().encode("zqxjkvwy"))


def test_a_daemon_catches_up_by_itself_after_it_has_published_the_new_text(site):
    site.configure(training={"epochs": 2}, snapshots={"keep": 50})
    site.write("0.txt", "\n".join(articles(0, 200)))
    space = site.once().snapshot().text_space
    with site.daemon():
        for number in (1, 2):
            (file := site.folder / f"{number}.txt").write_text("\n".join(articles(number, 70)))
            site.feed(file)
        wait_until(lambda: site.snapshot().text_space != space)
        site.wait_until_quiet()
    progress = checkpoint.load(site.state / "checkpoint").progress
    assert progress.text.learned.tokens == progress.position.tokens == 340 * 60
