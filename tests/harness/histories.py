"""Seeded histories of an input folder, played to the product and to the plain rule alike."""

import copy
import itertools
import json
import random
import time
from collections import Counter
from contextlib import contextmanager
from datetime import date
from typing import NamedTuple
from unittest.mock import patch

from glove_stream.counts import store
from glove_stream.errors import RefusedError
from glove_stream.machine.tracking import Tracker
from glove_stream.pipeline.commands import backup, upkeep
from glove_stream.pipeline.commands.messages import Expire, Forget
from glove_stream.pipeline.steps import FINAL, StepOptions
from glove_stream.snapshots.versions import Versions
from glove_stream.sources.identity import samples
from glove_stream.text.dates import day_of
from tests.harness.plain_rule import PlainRule
from tests.support import COUNTING, QuickSite

KEEP_DAYS = 3
_NOON = 1_600_000_000
_FIRST_DATE = date(2020, 1, 1).toordinal()
_PADDING = "." * 256  # so that no text is short


_STYLES = ({}, {"separators": (",", ":")}, {"sort_keys": True})


class Line(NamedTuple):
    word: str
    key: int | None
    group: int | None
    day: int | None
    is_bad: bool
    label: int | None = None
    """A further column."""

    @property
    def text(self):
        return self if self.is_bad else (self.word, self.group)

    def written(self, style):
        record = {"text": [self.word, 0.5 if self.is_bad else "item"], "padding": _PADDING}
        day = self.day and date.fromordinal(self.day).isoformat()
        record |= {"id": self.key, "basket": self.group, "day": day}
        record |= {"label": self.label} if self.label else {}
        return json.dumps(record, **_STYLES[style]) + "\n"


class History:
    """The seed's lowest seven bits choose the settings."""

    def __init__(self, folder, seed):
        self.rng, self.site, self.log = random.Random(seed), QuickSite(folder), []
        replaces, self.has_keys, self.has_groups, self.has_dates, has_window = (
            bool(seed >> bit & 1) for bit in range(5)
        )
        self.is_searchable, removes = bool(seed >> 5 & 1), bool(seed >> 6 & 1)
        self.rule = PlainRule(replaces, removes, KEEP_DAYS * has_window)
        self.named = {}
        """By each opaque id that a hit has had, its text."""
        self.site.configure(
            input={
                "on_edit": "replace" if replaces else "add",
                "fields": ["text"],
                "unique_by": ["id"] * self.has_keys,
                "group_by": "basket" * self.has_groups,
                "date_field": "day" * self.has_dates,
            },
            counts={"weighting": "flat", "keep_days": self.rule.keep_days},
            training={"dim": 2, "epochs": 1, "threads": 1},
        )
        self.files, self.forms, self.on_disk, self.styles, self.days = {}, {}, {}, {}, {}
        self.backups = []
        self.raw_words = set()
        """Of files that were gone at the upgrade, and so are known only as they were written."""
        self.now, self.newest, self.numbers = _NOON, _FIRST_DATE, itertools.count(1)

    def play(self, steps=10, release=None):
        """Given a `release`, the first files are counted by that. See `start_with`."""
        with (
            patch.object(time, "time", lambda: self.now),
            patch.object(samples, "_FIRST_INDEXED", 1000),  # the plain rule looks at every text
            patch.object(store, "_MAX_BATCH_TOKENS", self.rng.choice([60, 300, 10**6])),
        ):
            self.start_with(release) if release else self.write()
            self.configure_what_is_newer()
            self.run()
            for _ in range(steps):
                changes = [self.write, self.append, self.copy, self.rename, self.rotate, self.edit]
                changes += [self.revert, self.truncate, self.delete, self.reexport, self.wait]
                changes += [self.restyle, self.add_column, self.reorder, self.overlap]
                for change in self.rng.choices(changes, k=self.rng.choice([1, 1, 2, 3])):
                    self.do(change if self.files else self.write)
                self.do(self.run)
                events = [self.forget, self.undo, self.back_up, self.restore, self.miss_a_scan]
                if self.rng.random() < 0.7:
                    self.do(self.rng.choice([*events, *events[:4], self.stop_a_rewrite]))
            assert not self.site.faults(), self.log

    def configure_what_is_newer(self):
        """No word gets a vector in a searchable history, so that each step can publish quickly."""
        self.site.configure(input={"on_delete": "remove" if self.rule.removes else "keep"})
        if self.is_searchable:
            self.site.configure(search={"searchable": True}, counts={"min_count": 10**6})

    def do(self, action):
        self.log.append(action.__name__)
        action()

    def start_with(self, release):
        """`release(config, now, name)` counts the input folder, and then forgets any named file."""
        for _ in range(self.rng.randint(1, 3)):
            self.put(self.new_name(), self.new_lines(self.rng.choice([5, 12, 25])))
        forgotten = self.rng.choice([None, self.some_file()])
        for name, change in ((forgotten, self.append), (None, self.copy_anew), (None, self.delete)):
            self.sync(self.files)
            release(self.site.config, self.now, name)
            self.rule.run(self.files, day_of(self.now), may_remove=False)
            if name:
                self.rule.forget(name, self.files, day_of(self.now))
            if self.rng.random() < 0.6:
                self.do(change)
        kept = {line for lines in self.files.values() for line in lines}
        self.raw_words = {each.line.word for each in self.rule.documents() if each.line not in kept}

    def write(self):
        name = self.rng.choice([self.new_name(), *self.files])
        self.put(name, self.new_lines(self.rng.choice([1, 5, 12, 25])))

    def append(self):
        lines = self.files[name := self.some_file()]
        group = lines[-1].group if lines and self.rng.random() < 0.5 else None
        repeats = self.rng.sample(lines, min(len(lines), self.rng.choice([0, 0, 1])))
        self.put(name, lines + self.new_lines(self.rng.choice([1, 3, 10]), group) + repeats)

    def copy(self):
        self.put(self.rng.choice([self.new_name(), self.some_file()]), self.files[self.some_file()])

    def copy_anew(self):
        self.put(self.new_name(), self.files[self.some_file()])

    def overlap(self):
        """A longer file that starts with another, so that either may then be forgotten."""
        self.put(self.new_name(), self.files[self.some_file()] + self.new_lines(10))

    def restyle(self):
        """Other spacing, or another order of keys."""
        self.styles[self.some_file()] = self.rng.randrange(len(_STYLES))

    def add_column(self):
        lines, label = self.files[name := self.some_file()], next(self.numbers)
        share = self.rng.choice([1, 1, 0.2])
        if not self.holds_raw_words(lines):
            self.put(
                name, [e._replace(label=label) if self.rng.random() < share else e for e in lines]
            )

    def reorder(self):
        lines = self.files[name := self.some_file()]
        if not self.holds_raw_words(lines):
            self.put(name, self.rng.sample(lines, len(lines)))

    def holds_raw_words(self, lines):
        return any(line.word in self.raw_words for line in lines)

    def rename(self):
        self.put(self.new_name(), self.files.pop(self.some_file()))

    def rotate(self):
        name = self.some_file()
        self.put(
            f"{name}.{next(self.numbers)}", self.files[name] + self.new_lines(self.rng.randrange(3))
        )
        self.put(name, self.new_lines(self.rng.choice([0, 4])))

    def edit(self):
        lines = list(self.files[name := self.some_file()])
        places = self.rng.sample(range(len(lines)), min(len(lines), self.rng.choice([1, 2])))
        for place in sorted(places, reverse=True):
            mended = [lines[place]._replace(word=self.new_word(), is_bad=False)]
            lines[place : place + 1] = self.rng.choice([mended, mended, [], self.new_lines(2)])
        self.put(name, lines)

    def revert(self):
        name = self.rng.choice(sorted(self.forms))
        self.put(name, self.rng.choice(self.forms[name]))

    def truncate(self):
        lines = self.files[name := self.some_file()]
        self.put(name, lines[: self.rng.randint(0, len(lines))])

    def delete(self):
        del self.files[self.some_file()]

    def reexport(self):
        """A file that is no form of another, but holds some of its records, old or mended."""
        lines = self.files[self.some_file()]
        some = self.rng.sample(lines, min(len(lines), 5))
        some = [self.rng.choice([each, each._replace(word=self.new_word())]) for each in some]
        self.put(self.new_name(), self.new_lines(2) + some)

    def wait(self):
        """Long enough for text to expire, but not for the ledger to let go of it."""
        self.newest += self.rng.choice([1, 2])
        if self.rule.keep_days and self.now < _NOON + 2 * KEEP_DAYS * 86400:
            self.now += 86400 * (KEEP_DAYS + 1 if self.now == _NOON else 1)

    def run(self):
        self.sync(self.files)
        while (roll := self.rng.random()) < 0.3:
            self.log.append("killed" if roll < 0.2 else "stopped")
            calls, last = itertools.count(), self.rng.randrange(40)
            if roll < 0.2:
                self.site.count_only(batches=self.rng.randint(1, 3))
            else:
                self.site.stop_when(lambda *_, calls=calls, last=last: next(calls) >= last)
        with self.counting() as pipeline:
            pipeline.intake.enqueue(pipeline.intake.scan())
        self.rule.run(self.files, day_of(self.now))
        self.compare()

    def miss_a_scan(self):
        self.sync({})
        self.site.count_only()
        self.rule.last_files = {}
        self.run()

    def stop_a_rewrite(self):
        if self.rule.replaces and self.files and not self.has_keys and not self.rule.keep_days:
            self.sync(rewritten := self.files | {self.some_file(): self.new_lines(40)})
            self.rule.run(rewritten, day_of(self.now))
            self.site.count_only(batches=self.rng.randint(1, 3))
            self.run()

    def forget(self, undo=False):
        name = self.rng.choice(sorted(self.forms))
        self.log.append(name)
        try:
            with self.counting() as pipeline:
                upkeep.forget(pipeline, Forget([name.encode()], [], [], undo))
        except RefusedError:
            return
        (self.rule.undo if undo else self.rule.forget)(name, self.files, day_of(self.now))
        self.compare()

    def undo(self):
        self.forget(undo=True)

    def back_up(self):
        folder = self.site.folder / f"backup-{len(self.backups)}"
        backup.back_up(self.site.settings, folder)
        self.backups.append((folder, copy.deepcopy(self.rule)))

    def restore(self):
        """Any backup, and at times another after it."""
        for folder, saved in (
            self.rng.choices(self.backups, k=self.rng.randint(1, 2)) if self.backups else ()
        ):
            backup.restore(self.site.settings, folder, Versions(self.site.snapshots), Tracker())
            later, self.rule = self.rule, copy.deepcopy(saved)
            self.rule.keep_forgotten_out(later)
            self.log.append(folder.name)
            self.run()

    @contextmanager
    def counting(self):
        with self.site.pipeline() as pipeline:
            yield pipeline
            while pipeline.step(StepOptions(may_train=False)) in COUNTING:
                pass
            if pipeline.header.sources.expiry_waiting:
                upkeep.expire(pipeline, Expire(KEEP_DAYS, is_confirmed=True))
            while pipeline.step(StepOptions(may_train=False)) in COUNTING:
                pass
            while self.is_searchable and pipeline.step(FINAL):
                pass
            assert not pipeline.intake.rejections, self.log

    def compare(self):
        expected, found = Counter(), Counter(self.site.counts())
        for basket in self.rule.counted():
            expected.update(itertools.combinations(sorted({"item", *(e.word for e in basket)}), 2))
        # The rule does not say in which basket a record lies that two files hold alike.
        for word in self.repeated_words() if self.has_keys and self.has_groups else ():
            for pair in [
                each for each in {*expected, *found} if word in each and "item" not in each
            ]:
                del expected[pair], found[pair]
        assert found == expected, (self.log, "extra", found - expected, "lost", expected - found)
        if self.is_searchable:
            self.compare_documents()

    def compare_documents(self):
        has_version = (self.site.snapshots / "latest").exists()
        hits = self.site.snapshot().search("item", 10_000) if has_version else []
        left = [(hit.text, hit.id * self.has_keys, (hit.source, hit.line)) for hit in hits]
        for line, places in self.rule.placed():
            own = {(f"{line.word} item", str(line.key or ""), place) for place in places}
            if found := own.intersection(left):
                left.remove(found.pop())
            else:  # a file that was gone at the upgrade has left no text
                same = [each for each in left if each[0] == f"{line.word} item"]
                assert line.word in self.raw_words, (self.log, "lost", own, "beside", same)
        assert not left, (self.log, "extra", left)
        assert len({hit.id for hit in hits}) == len(hits), self.log
        for hit in () if self.has_keys else hits:
            assert self.named.setdefault(hit.id, hit.text) == hit.text, self.log

    def repeated_words(self):
        words = Counter(each.line.word for each in self.rule.documents())
        return [word for word, times in words.items() if times > 1]

    def sync(self, files):
        for name in self.on_disk.keys() - files.keys():
            (self.site.input / name).unlink()
            del self.on_disk[name]
        for name, lines in files.items():
            style = 0 if self.holds_raw_words(lines) else self.styles.get(name, 0)
            if self.on_disk.get(name) != (
                content := "".join(line.written(style) for line in lines)
            ):
                self.site.write(name, content)
                self.on_disk[name] = content

    def put(self, name, lines):
        lines = lines if any(not line.is_bad for line in lines) else []  # else it is set aside
        self.files[name] = lines
        self.forms.setdefault(name, []).append(lines)
        self.log.append(
            (name, " ".join(f"{e.word}/{e.label}" if e.label else e.word for e in lines))
        )

    def new_lines(self, size, group=None):
        lines = []
        for _ in range(size):
            group = group if group and self.rng.random() < 0.6 else next(self.numbers)
            key = self.rng.choice([next(self.numbers) + 1000, self.rng.randint(1, 12)])
            day = self.days.setdefault(group, self.newest - self.rng.choice([0, 0, 1, 5]))
            facts = key * self.has_keys, group * self.has_groups, day * self.has_dates
            lines.append(
                Line(self.new_word(), *(f or None for f in facts), self.rng.random() < 0.08)
            )
        return lines

    def new_word(self):
        return f"w{next(self.numbers)}"

    def new_name(self):
        return f"{self.rng.choice('abc')}{next(self.numbers)}.jsonl"

    def some_file(self):
        return self.rng.choice(sorted(self.files))
