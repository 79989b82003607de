"""Features that are tested one by one elsewhere, here in random company and on very little text."""

import json
import random
from contextlib import suppress

import numpy as np
import pytest

import glove_stream
from glove_stream.errors import RefusedError
from glove_stream.pipeline.commands.messages import Compact, Expire, Retrain

SETTINGS = {
    "input": {"unique_by": [[], ["id"]], "on_edit": ["add", "replace"]},
    "counts": {
        "min_count": [1, 2, 5],
        "phrases": [False, True, True],
        "keep_days": [0, 4],
        "max_words": [0, 0, 20],
    },
    "training": {"spelling": [0.0, 3.0], "epochs": [1, 2]},
    "snapshots": {"model_parts": [False, True], "keep": [1, 2]},
}


class User:
    def __init__(self, site, rng):
        self.site, self.rng, self.day = site, rng, 1
        self.configure()
        self.write()

    def lines(self):
        words = ["ha ha ha", "new york", *(f"w{self.day + n}" for n in range(12))]
        sizes = self.rng.choices(range(9), k=self.rng.choice([1, 4, 40]))
        return [" ".join(self.rng.choices(words, k=size)) for size in sizes]

    def file(self):
        return f"2020-01-{self.day:02}/{self.rng.randrange(2)}.jsonl"

    def configure(self):
        for section, keys in SETTINGS.items():
            self.site.configure(**{section: {key: self.rng.choice(keys[key]) for key in keys}})

    def write(self):
        self.day = min(31, self.day + self.rng.randrange(3))
        records = ({"id": self.rng.randrange(400), "text": line} for line in self.lines())
        self.site.write(self.file(), "".join(json.dumps(record) + "\n" for record in records))

    def update(self):
        try:
            glove_stream.Stream(self.site.folder).update(self.lines(), f"2020-01-{self.day:02}")
        except glove_stream.GloveStreamError as error:
            assert "there are no vectors" in str(error)

    def forget(self):
        names, words = self.rng.choice([([self.file()], []), ([], ["york"]), ([], ["new york"])])
        self.site.forget(*names, words=words, undo=self.rng.random() < 0.4)

    def command(self):
        settings = self.site.settings
        retrain = Retrain(settings.training, new_space=self.rng.random() < 0.5)
        expire = Expire(settings.counts.keep_days, is_confirmed=True)
        self.site.submit(self.rng.choice([retrain, expire, Compact()]))

    def interrupt(self):
        self.write()
        self.site.stop_when(lambda _stage, _done: self.rng.random() < 0.05)


@pytest.mark.parametrize("seed", range(4))
def test_the_store_verifies_and_words_keep_their_rows(site, small_parts, small_batches, seed):
    user, word_at = User(site, random.Random(seed)), {}
    acts = [user.write] * 3 + [user.configure, user.update, user.forget, user.command]
    for act in user.rng.choices([*acts, user.interrupt], k=20):
        assert not site.once().faults()
        if site.published_tokens():
            snapshot = site.snapshot()
            assert np.isfinite(snapshot.vectors).all() and len(set(snapshot)) == len(snapshot)
            for word, row in zip(snapshot, snapshot.rows(list(snapshot)).tolist(), strict=True):
                assert word_at.setdefault((snapshot.space, row), word) == word
        with suppress(RefusedError):
            act()
    assert word_at and not site.once().faults()
