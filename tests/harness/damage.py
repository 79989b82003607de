"""Damage to one page or file of ours at a time. The tests try a few, and a benchmark many."""

import os
import random
import re
import shutil
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import glove_stream
from tests.harness.site import Site, wait_until
from tests.harness.trials import made_up_text, published_documents, published_labels, with_labels

PAGE = 4096
SETTINGS = {
    "input": {"tags": ["team"]},
    "counts": {"min_count": 1, "window": 4},
    "training": {"dim": 8, "epochs": 2, "threads": 1, "label": "team"},
    "snapshots": {"keep": 3},
    "health": {"min_free_mb": 0},
    "search": {"searchable": True},
}


class Trials:
    """A site whose text is gone from the input folder, so that the store is its only copy."""

    def __init__(self, folder):
        self.folder, rng = folder, random.Random(0)
        self.sound = site = Site(folder / "sound", **SETTINGS)
        for number in range(3):
            for file in range(60):
                site.write(f"{number}-{file}.txt", made_up_text(rng, rng.choice([30, 30, 600])))
            site.write(f"{number}.jsonl", with_labels(made_up_text(rng, 2000)))
            site.run("run", "--once")
        site.run("pin", 1)
        site.run("forget", "0-0.txt")
        for number in range(1, 60):
            (site.input / f"1-{number}.txt").unlink()
        site.run("run", "--once")
        self.more = made_up_text(rng, 2000)
        clean = self._copy("clean")
        clean.write("more.txt", self.more)
        clean.run("run", "--once")
        self.documents, self.labels = published_documents(clean), published_labels(clean)
        self.counts, self.published = clean.counts(), _word_counts(clean.snapshot())

    def run(self, seed, *, is_running):
        """Returns what was hit, and how the trial ended."""
        site, rng = self._copy(str(seed)), random.Random(seed)
        if is_running:
            target = self._damage_under_a_daemon(site, rng)
        else:
            target = _damage(site, rng)
            site.write("more.txt", self.more)
        try:
            with _searching_reader(site, self.documents):
                outcome = self._judge(site, target)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}, {target}: {error}") from error
        shutil.rmtree(site.folder)
        return re.sub(r"(?<=^store-).*|.*(?=\.npy|\.bin)", "*", target.name, count=1), outcome

    def _copy(self, name):
        shutil.copytree(self.sound.folder, self.folder / name, symlinks=True)
        return Site(self.folder / name, **SETTINGS)

    def _damage_under_a_daemon(self, site, rng):
        with site.daemon() as daemon:
            time.sleep(0.5)
            target, tokens = _damage(site, rng), self.sound.published_tokens()
            site.write("more.txt", self.more)

            def has_reacted():
                with suppress(ValueError, OSError):  # what we poll may be what we damaged
                    if site.published_tokens() > tokens:
                        return True
                return daemon.poll() or "error: " in site.log.read_text()

            wait_until(has_reacted, 30)
        assert "unexpected" not in site.log.read_text(), site.log.read_text()
        return target

    def _judge(self, site, target):
        """As systemd would, start again. Either all is well, or the reason is given."""
        stores = list(site.state.glob("store-*/data.mdb"))
        run = _run(site, "run", "--once")
        check, backup = _run(site, "status", "--check"), _run(site, "backup", site.folder / "b")
        pinned = site.snapshots / "v00000001"
        assert all(store.exists() for store in stores), "a store was deleted"
        assert pinned.exists() or pinned.is_relative_to(target), "a pinned version was deleted"
        for folder in site.snapshots.glob("v*"):
            if (
                int(folder.name[1:]) > self.sound.snapshot().version
                and folder not in target.parents
            ):
                snapshot = site.snapshot(int(folder.name[1:]))
                sound = _word_counts(self.sound.snapshot())
                assert _word_counts(snapshot) in (self.published, sound), "wrong counts are out"
                assert snapshot.space == self.sound.snapshot().space, "the space has changed"
        if backup.returncode == 0:
            site.run("restore", site.folder / "b")
            site.run("run", "--once")
            assert site.counts() == self.counts, "a damaged store was backed up"
        if run.returncode:
            assert f"{site.state}/store" in run.stderr, run.stderr
            assert check.returncode and f"{site.state}/store" in check.stderr, check.stderr
            return "refused by name"
        assert backup.returncode == 0, backup.stderr
        assert _word_counts(site.snapshot()) == self.published
        assert (published_documents(site), published_labels(site)) == (self.documents, self.labels)
        assert bool(check.returncode) == (pinned in target.parents and "v00000001" in check.stderr)
        return "a pinned version is reported" if check.returncode else "unharmed or remade"


def _damage(site, rng):
    """Half of the time a page of the store; else any file, link or folder."""
    how = rng.choice(["zero", "randomise", "truncate", "remove"])
    if rng.random() < 0.5:
        target, how = next(site.state.glob("store-*/data.mdb")), rng.choice(["zero", "randomise"])
    else:
        latest = site.snapshots / os.readlink(site.snapshots / "latest")
        folders = [
            site.state,
            *site.state.glob("store-*"),
            site.snapshots,
            latest,
            latest / "documents",
        ]
        folder = rng.choice([*folders, *folders[:3], rng.choice(sorted(site.snapshots.glob("v*")))])
        target = rng.choice(sorted(folder.iterdir()))
    if target.is_dir() and not target.is_symlink():
        shutil.rmtree(target)
    elif how == "remove" or target.is_symlink():
        target.unlink()
    elif how == "truncate":
        os.truncate(target, rng.randint(0, target.stat().st_size) // 2)
    else:
        size = target.stat().st_size
        start = rng.randrange(size // PAGE + 1) * PAGE % max(1, size)
        length = min(PAGE, size - start)
        with open(target, "r+b") as file:
            file.seek(start)
            file.write(bytes(length) if how == "zero" else rng.randbytes(length))
    return target


@contextmanager
def _searching_reader(site, documents):
    """It may be refused while a version is damaged, but must never be given a wrong text."""
    texts, done = {text for _, _, text in documents}, threading.Event()

    def search():
        while not done.wait(0.05):
            with suppress(glove_stream.SnapshotError):
                assert {hit.text for hit in site.snapshot().search("w1 w2")} <= texts
                assert site.snapshot().classify(["w1 w2"])[0][0].startswith("team")

    with ThreadPoolExecutor() as pool:
        searching = pool.submit(search)
        try:
            yield
        finally:
            done.set()
        searching.result()


def _run(site, *arguments):
    done = site.attempt(*arguments)
    assert done.returncode in (0, 1), f"{arguments} ended with {done.returncode}"
    assert "Traceback" not in done.stderr and "unexpected" not in done.stderr, done.stderr
    return done


def _word_counts(snapshot):
    return +Counter(dict(zip(snapshot.words, snapshot.counts.tolist(), strict=True)))
