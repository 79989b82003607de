"""Slow, obvious twins and small planted texts that the tests share."""

import random
from collections import Counter
from contextlib import contextmanager
from fractions import Fraction
from math import lcm

from benchmarks.faults import stored_counts
from benchmarks.site import Site
from glove_stream.config import load_config
from glove_stream.pipeline.cycle import Pipeline
from glove_stream.service import oneshot
from glove_stream.service.lock import state_lock
from glove_stream.service.status import current_status
from glove_stream.training import checkpoint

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


def no_pulse(_stage, _done):
    pass


class QuickSite(Site):
    """A site that can also run in this process, which spares a test numba's start-up."""

    def __init__(self, folder):
        super().__init__(
            folder,
            counts={"min_count": 1},
            training={"dim": 12, "epochs": 10},
            health={"min_free_mb": 0},
        )

    @property
    def settings(self):
        return load_config(self.config)

    def once(self):
        oneshot.run_once(self.settings, no_pulse)
        return self

    def submit(self, command):
        return oneshot.submit(self.settings, command, no_pulse)

    @contextmanager
    def pipeline(self, pulse=None):
        with state_lock(self.settings):
            pipeline = Pipeline(self.settings, pulse)
            try:
                yield pipeline
            finally:
                pipeline.close()

    def poison_model(self):
        """AdaGrad tames any learning rate, so divergence has to be planted."""
        model = checkpoint.load(self.state / "checkpoint")
        model.words[:, : model.dim] *= 1e30
        checkpoint.save(model, self.state / "checkpoint", lambda: None)

    def counts(self):
        return stored_counts(self)

    def status(self):
        return current_status(self.settings)

    def rejections(self):
        return {notice.path: notice.reason for notice in self.status().rejected}

    def append(self, name, content):
        with open(self.input / name, "ab") as file:
            file.write(content.encode() if isinstance(content, str) else content)
