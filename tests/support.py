"""Slow, obvious twins and small planted texts that the tests share."""

import csv
import io
import json
import random
import re
import resource
from collections import Counter
from contextlib import closing, contextmanager, suppress
from fractions import Fraction
from math import lcm

from glove_stream.errors import StopRequested
from glove_stream.machine.compression import ZSTD_MAGIC, zstd
from glove_stream.machine.tracking import Tracker
from glove_stream.machine.workers import Workers
from glove_stream.pipeline.commands.messages import Forget, Purge
from glove_stream.pipeline.commands.preview import preview
from glove_stream.pipeline.commands.verify import verify
from glove_stream.pipeline.cycle import Pipeline
from glove_stream.pipeline.steps import Step, StepOptions
from glove_stream.service import oneshot
from glove_stream.service.lock import state_lock
from glove_stream.service.status import current_status
from glove_stream.snapshots.search.collection import collection_of
from glove_stream.snapshots.versions import Versions
from glove_stream.training import checkpoint
from tests.harness.site import Site

COUNTING = (Step.READ, Step.COUNT, Step.SUBTRACT)
TOPICS = {
    "animals": ["cat", "dog", "horse", "cow", "sheep", "goat", "pig", "hen"],
    "colours": ["red", "green", "blue", "pink", "black", "white", "grey", "brown"],
    "metals": ["iron", "gold", "tin", "zinc", "lead", "copper", "silver", "nickel"],
    "rivers": ["nile", "rhine", "volga", "indus", "seine", "congo", "elbe", "tiber"],
}


def topical_text(seed, lines=300, topics=TOPICS):
    """Each line keeps to one topic, so a word's neighbours should be of its topic."""
    rng = random.Random(seed)
    chosen = rng.choices(list(topics.values()), k=lines)
    return "".join(" ".join(rng.choices([*words, "the", "of"], k=12)) + "\n" for words in chosen)


def random_lines(rng, lines, words=300):
    return [
        " ".join(f"w{int(words * rng.random() ** 3)}" for _ in range(rng.randrange(30)))
        for _ in range(lines)
    ]


def made_up_words(rng, count):
    """They share many subwords."""
    syllables = [consonant + vowel for consonant in "bdkmst" for vowel in "aiu"]
    return ["".join(rng.choices(syllables, k=rng.randint(1, 5))) for _ in range(count)]


def all_hits(snapshot):
    return list(collection_of(snapshot))


def bytes_under(folder):
    """With all that is compressed unpacked."""
    return b"".join(with_unpacked(p.read_bytes()) for p in folder.rglob("*") if p.is_file())


def filler(seed, lines=3000):
    return "\n".join(random_lines(random.Random(seed), lines, words=3000)) + "\n"


def slow_counts(documents, window=10, blocked=()):
    """X in whole units, by the definition. A document is a line or a list of tokens."""
    unit, counts = lcm(*range(1, min(window, 16) + 1)), Counter()
    weights = {distance: round(Fraction(unit, distance)) for distance in range(1, window + 1)}
    for document in documents:
        tokens = document.split() if isinstance(document, str) else document
        for place, first in enumerate(tokens):
            for distance, second in enumerate(tokens[place + 1 : place + 1 + window], 1):
                if first not in blocked and second not in blocked:
                    times = 2 if first == second else 1
                    counts[min(first, second), max(first, second)] += times * weights[distance]
    return dict(counts)


def uses_of(lines, size):
    return [
        (" ".join(words[n : n + size]), words[:n], words[n + size :])
        for words in map(str.split, lines)
        for n in range(len(words) - size + 1)
    ]


def slow_counts_with(phrases, lines, blocked=()):
    """X with phrases, each of which meets the words before and after it."""
    counts = Counter(slow_counts(lines, blocked=blocked))
    for text, before, after in uses_of(lines, 2) + uses_of(lines, 3):
        for side in (before[::-1], after) if text in phrases else ():
            for distance, word in enumerate(side[:10], 1):
                if word not in blocked:
                    counts[min(text, word), max(text, word)] += 2520 // distance
    return dict(counts)


def ignore_progress(_stage, _done):
    pass


@contextmanager
def no_room_to_write(pid=0):
    before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, before)


class QuickSite(Site):
    """A site that can also run in this process, which spares a test numba's start-up."""

    def __init__(self, folder):
        super().__init__(
            folder,
            counts={"min_count": 1},
            training={"dim": 12, "epochs": 10},
            health={"min_free_mb": 0},
        )

    def once(self):
        oneshot.run_once(self.settings, ignore_progress)
        return self

    def stop_when(self, should_stop, command=None):
        """Run, or do a command, and stop as SIGTERM does once `should_stop(stage, done)`."""

        def on_progress(stage, done):
            if should_stop(stage, done):
                raise StopRequested

        with suppress(StopRequested):
            if command:
                oneshot.submit(self.settings, command, on_progress)
            else:
                oneshot.run_once(self.settings, on_progress)
        return self

    def submit(self, command):
        return oneshot.submit(self.settings, command, ignore_progress)

    def forget(self, *names, ids=(), words=(), key=(), where=(), undo=False, purge=False):
        command = Forget(
            [name.encode() for name in names], [*ids], [*words], undo, [*key], [*where]
        )
        return self.submit(Purge(command) if purge else command)

    @contextmanager
    def pipeline(self):
        """Closing it saves nothing, as in a crash."""
        settings = self.settings
        with (
            state_lock(settings),
            closing(Pipeline(settings, Versions(self.snapshots), Tracker())) as pipeline,
        ):
            yield pipeline

    def count_only(self, batches=10**9):
        """Count what is new, and crash before any training."""
        with self.pipeline() as pipeline:
            pipeline.intake.enqueue(pipeline.intake.scan())
            while batches and pipeline.step(StepOptions(may_train=False)) in COUNTING:
                batches -= 1
        return self

    def faults(self):
        with closing(Workers(1)) as workers:
            return {
                part: found
                for part, found in verify(self.settings, workers, Tracker()).items()
                if found
            }

    def poison_model(self):
        """AdaGrad tames any learning rate, so divergence has to be planted."""
        model = checkpoint.load(self.state / "checkpoint")
        model.words[:, : model.dim] *= 1e30
        checkpoint.save(model, self.state / "checkpoint", lambda: None)

    def status(self, check=False):
        return current_status(self.settings, reads_everything=check)

    def rejections(self):
        return {notice.path: notice.reason for notice in self.status().rejected}

    def append(self, name, content):
        with open(self.input / name, "ab") as file:
            file.write(content.encode() if isinstance(content, str) else content)


def articles(seed, count=200, words=60):
    """Each has one of ten subjects, and repeats three names that few others have."""
    rng, texts = random.Random(seed), []
    for number in range(count):
        subject = [f"s{number % 10}w{n}" for n in range(15)]
        names = [f"name{rng.randrange(300)}" for _ in range(3)]
        pool = subject * 2 + names * 3 + ["the", "of", "and"] * 10
        texts.append(" ".join(rng.choices(pool, k=words)))
    return texts


def as_jsonl(records, **style):
    return "".join(json.dumps(record, **style) + "\n" for record in records)


def as_csv(records, **style):
    out = io.StringIO()
    writer = csv.DictWriter(out, [*records[0]], **style)
    writer.writeheader()
    writer.writerows(records)
    return out.getvalue()


def as_parquet(records):
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), out := io.BytesIO())
    return out.getvalue()


def previewed(site, name, content, **settings):
    site.configure(input=settings)
    return preview(site.settings, site.write(name, content), name)


def texts_in(found):
    return [" ".join(each) for each in found.documents]


def with_unpacked(data):
    """The bytes, and what every Zstandard frame among them holds, even in a free page."""
    found = [data]
    for frame in re.finditer(re.escape(ZSTD_MAGIC), data):
        with suppress(zstd.ZstdError):
            found.append(zstd.ZstdDecompressor().decompress(data[frame.start() :]))
    return b"".join(found)
