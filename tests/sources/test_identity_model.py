"""Random histories of an input folder, against a model that keeps every text whole."""

import itertools
import random

import pytest

from glove_stream.pipeline.commands import Forget
from tests.support import slow_counts

NAMES = ["a.log", "b.log", "c.txt", "old/a.log", "z.txt"]


class Model:
    """The rule of `sources/identity.py`. Both dictionaries give a text's forgotten start."""

    def __init__(self):
        self.counted, self.forgotten = {}, {}

    def extending(self, text):
        known = self.counted | self.forgotten
        return [each for each in known if each.startswith(text) and len(text) >= known[each]]

    def see(self, text):
        if not self.extending(text):
            self.counted = {t: n for t, n in self.counted.items() if not text.startswith(t)}
            starts = [len(gone) for gone in self.forgotten if text.startswith(gone)]
            self.counted[text] = max(starts, default=0)

    def forget(self, text):
        self.forgotten[text] = self.counted.pop(text)

    def undo(self, text):
        back = [gone for gone in self.forgotten if text.startswith(gone)]
        self.forgotten = {t: n for t, n in self.forgotten.items() if t not in back}
        self.counted = {t: n for t, n in self.counted.items() if not t.startswith(tuple(back))}

    def counts(self):
        return slow_counts((line for t, n in self.counted.items() for line in t[n:].split("\n")), 3)


class History:
    def __init__(self, site, seed):
        self.site, self.rng, self.model = site, random.Random(seed), Model()
        self.files, self.past = {}, []
        self.header = self.text(4)

    def text(self, lines):
        words = (" ".join(f"w{self.rng.randrange(90)}" for _ in range(22)) for _ in range(lines))
        return "".join(line + "\n" for line in words)

    def put(self, name, text):
        self.site.write(name, text)
        self.files[name] = text
        self.past.append(text)

    def write(self, name):
        lines = self.rng.choice([1, 4, 4, 60])
        self.put(name, self.header + self.text(lines) if lines < 4 else self.text(lines))

    def append(self, name):
        cut = self.rng.choice([None, -1, -2, -30])
        self.put(name, self.files[name] + self.text(self.rng.choice([1, 30]))[:cut])

    def copy(self, name):
        self.put(name, self.rng.choice(self.past))

    def truncate(self, name):
        self.put(name, self.files[name][: self.rng.randint(256, len(self.files[name]))])

    def edit(self, name):
        text = self.files[name]
        place = text.index("w", self.rng.randrange(text.rindex("\n") - 8))
        self.put(name, f"{text[:place]}x{text[place + 1 :]}")

    def delete(self, name):
        (self.site.input / name).unlink()
        del self.files[name]

    def run(self, _name=None):
        self.site.count_only()
        for text in self.files.values():
            self.model.see(text)
        assert self.site.counts() == self.model.counts()

    def stop(self, _name):
        self.site.stop_when(self.at_random_pulse())
        self.run()

    def forget(self, name):
        self.run()
        if (
            len(texts := self.model.extending(self.files[name])) == 1
            and texts[0] in self.model.counted
        ):
            command = Forget([name.encode()], [], [], undo=False)
            self.site.stop_when(self.at_random_pulse(), command).submit(command)
            self.model.forget(texts[0])

    def stop_and_forget(self, name):
        self.run()
        self.put(name, text := self.text(60))
        self.site.count_only(batches=1).forget(name)
        self.model.forgotten[text] = 0

    def undo(self, name):
        self.run()
        texts = self.model.extending(self.files[name])
        if len(texts) == 1 and self.model.counted.get(texts[0], "forgotten"):
            self.site.forget(name, undo=True)
            self.model.undo(texts[0])

    def at_random_pulse(self):
        pulses, last = itertools.count(), self.rng.randrange(120)
        return lambda *_: next(pulses) >= last

    def step(self):
        name, actions = self.rng.choice(NAMES), [self.write, self.copy][: 1 + bool(self.past)]
        if name in self.files:
            actions += [self.append, self.append, self.truncate, self.edit, self.delete, self.run]
            actions += [
                self.run,
                self.stop,
                self.forget,
                self.stop_and_forget,
                self.undo,
                self.undo,
            ]
        self.rng.choice(actions)(name)


@pytest.mark.parametrize("seed", range(8))
def test_the_counts_follow_the_rule_through_any_history(site, small_parts, request, seed):
    if seed % 2:
        request.getfixturevalue("small_batches")
    site.configure(counts={"window": 3}, training={"dim": 2, "epochs": 1})
    history = History(site, seed)
    for _ in range(50):
        history.step()
    history.run()
    assert not site.once().faults()
