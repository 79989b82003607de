"""Reading ahead changes nothing but the time."""

import gzip
import random

import pytest

from glove_stream.pipeline.steps import StepOptions
from glove_stream.sources.files import reading
from tests.support import filler, slow_counts


class Eager:
    """An executor that does each task at once, and notes the files."""

    def __init__(self):
        self.names = []

    def start(self, work, order):
        self.names.append(order.name)
        result = work(order)
        return lambda: result

    def run(self, work, task, kept):
        return work(task, kept, map)


@pytest.mark.parametrize("seed", range(4))
def test_known_texts_are_known_alike_when_they_are_read_ahead(site, other_site, monkeypatch, seed):
    text, other, short = filler(1, 600), filler(2, 600), "a short log\n"
    texts = [text, text, text[:9000], text[:20_000], text + other, text[:5000] + other, other]
    texts += [short + filler(3, 200), filler(4, 200)]
    random.Random(seed).shuffle(texts)
    for each in (site, other_site):
        each.write("log", short)
        each.count_only().input.joinpath("log").unlink()
        for number, content in enumerate(texts):
            each.write(f"{number}.txt", gzip.compress(content.encode()) if number % 2 else content)
        each.count_only()
        monkeypatch.setattr(reading, "_MOST_CHARS_HERE", 0)
    assert other_site.counts() == site.counts() != {}
    assert other_site.status().files == site.status().files and not site.faults()


def test_a_file_that_changes_before_its_turn_is_counted_as_it_then_is(site):
    site.configure(training={"memory_mb": 2})
    texts, executor = [filler(number, 300) for number in range(20)], Eager()
    for number, text in enumerate(texts):
        site.write(f"{number:02}.txt", text)
    with site.pipeline() as pipeline:
        pipeline.intake.enqueue(pipeline.intake.scan())
        pipeline.step(StepOptions(may_train=False), executor)
        name = executor.names[-1]
        assert name in pipeline.intake.unread
        texts[int(name[:2])] = "all new " * 999 + "\n"
        site.write(name, texts[int(name[:2])])
        while pipeline.pending.reading:
            pipeline.step(StepOptions(may_train=False), executor)
    assert site.count_only().counts() == slow_counts("".join(texts).splitlines())


def test_a_file_that_is_read_again_for_a_lost_worker_cannot_pass_for_what_it_was(site):
    class Losing(Eager):
        def start(self, work, task):
            work(task)
            site.write("a.txt", text.replace("w1 ", "w2 "))
            return lambda: work(task)

    path = site.write("a.txt", text := filler(0, 300))
    with site.pipeline() as pipeline:
        pipeline.intake.enqueue(pipeline.intake.scan())
        pipeline.step(StepOptions(may_train=False), Losing())
    assert site.once().counts() == slow_counts(path.read_text().splitlines())


@pytest.mark.parametrize("suffixes", [(".txt", ".txt.gz"), (".txt.gz", ".txt")])
def test_about_a_batch_is_on_the_way_whatever_kind_of_file_came_before(site, suffixes):
    site.configure(training={"memory_mb": 16})
    executor = Eager()
    for number in range(50):
        text, suffix = filler(number, 1500).encode(), suffixes[number > 12]
        site.write(f"{number:03}{suffix}", gzip.compress(text) if "gz" in suffix else text)
    with site.pipeline() as pipeline:
        pipeline.intake.enqueue(pipeline.intake.scan())
        pipeline.step(StepOptions(may_train=False), executor)
        counted = 50 - pipeline.intake.waiting
    assert 0.5 < (len(executor.names) - counted) / counted < 2.5
