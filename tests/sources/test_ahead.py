"""Reading ahead changes nothing but the time."""

import gzip
import random

import pytest

from glove_stream.counts.store import _BYTES_PER_TOKEN
from glove_stream.sources import ahead
from tests.support import filler, slow_counts


@pytest.fixture
def taken(monkeypatch):
    """The names of the files that were counted as they had been read ahead."""
    names, read = [], ahead.ReadFile.read
    monkeypatch.setattr(
        ahead.ReadFile, "read", lambda file, *given: names.append(file.name) or read(file, *given)
    )
    return names


@pytest.mark.parametrize("seed", range(4))
def test_only_texts_that_are_plainly_new_skip_the_survey(
    site, other_site, taken, monkeypatch, seed
):
    text, other, short = filler(1, 600), filler(2, 600), "a short log\n"
    texts = [text, text, text[:9000], text[:20_000], text + other, text[:5000] + other, other]
    texts += [short + filler(3, 200), filler(4, 200)]
    random.Random(seed).shuffle(texts)
    for each in (site, other_site):
        each.write("log", short)
        each.count_only().input.joinpath("log").unlink()
        for number, content in enumerate(texts):
            each.write(f"{number}.txt", gzip.compress(content.encode()) if number % 2 else content)
    site.count_only()
    assert 2 <= len(taken) <= 5
    monkeypatch.setattr(ahead, "_MOST_CHARS_HERE", 0)
    taken.clear()
    assert other_site.count_only().counts() == site.counts() and not taken
    assert other_site.status().files == site.status().files and not site.faults()


def test_a_file_that_changes_before_its_turn_is_counted_as_it_then_is(site, taken):
    site.configure(training={"memory_mb": 2, "threads": 1})
    texts = [filler(number, 300) for number in range(12)]
    for number, text in enumerate(texts):
        site.write(f"{number:02}.txt", text)
    with site.pipeline() as pipeline:
        intake = pipeline.intake
        intake.enqueue(intake.scan())
        with pipeline.batch() as batch:
            intake.read(batch)
        name = intake.queue[1]
        assert intake._ahead._started[name][1]().parts
        texts[int(name[:2])] = "all new " * 999 + "\n"
        site.write(name, texts[int(name[:2])])
        with pipeline.batch() as batch:
            intake.read(batch)
    assert site.count_only().counts() == slow_counts("".join(texts).splitlines())
    assert name not in taken and len(taken) == 11


@pytest.mark.parametrize("suffixes", [(".txt", ".txt.gz"), (".txt.gz", ".txt")])
def test_about_a_batch_is_on_the_way_whatever_kind_of_file_came_before(site, suffixes):
    site.configure(training={"memory_mb": 16, "threads": 1})
    texts = [filler(number, 1500) for number in range(50)]
    first_batch = 1 + (16 << 20) // _BYTES_PER_TOKEN // len(texts[0].split())
    for number, text in enumerate(texts):
        suffix = suffixes[number > first_batch]
        site.write(f"{number:03}{suffix}", gzip.compress(text.encode()) if "gz" in suffix else text)
    with site.pipeline() as pipeline:
        intake = pipeline.intake
        intake.enqueue(intake.scan())
        with pipeline.batch() as batch:
            intake.read(batch)
        chars = len(intake._ahead._started) * len(texts[0])
        assert 0.5 < chars / (ahead._CHARS_A_TOKEN * batch.store.batch_tokens) < 1.5
