"""Kills and full disks under a real daemon. The tests run a few, and a benchmark many."""

import gzip
import hashlib
import os
import random
import resource
import shutil
import signal
import threading
import time
from collections import Counter
from contextlib import contextmanager

import numpy as np

import glove_stream
from glove_stream.snapshots.search.collection import collection_of
from tests.harness.site import Site, wait_until
from tests.support import as_jsonl

SETTINGS = {
    "input": {"tags": ["team"]},
    "counts": {"min_count": 2},
    # Its files are so large that versions link to them, and write over those of a retired one.
    "training": {"dim": 200, "epochs": 3, "memory_mb": 1, "label": "team"},
    "snapshots": {"keep": 2},
    "search": {"searchable": True},
}


def made_up_text(rng, tokens):
    words = [f"w{int(rng.paretovariate(0.35)) % 20_000}" for _ in range(tokens)]
    return "".join(word + ("\n" if rng.random() < 0.03 else " ") for word in words)


def with_labels(text):
    """As JSON Lines."""
    records = ({"text": line, "team": f"team {len(line) % 3}"} for line in text.splitlines())
    return as_jsonl(records)


def deliver(site, rng, number):
    """Text arrives on the end of a log, cut inside a word, or as a file, an archive or records."""
    text = made_up_text(rng, rng.choice([200, 200, 500, 500, 2_000, 2_000, 20_000]))
    if number % 4 == 0:
        with open(site.input / "feed.log", "a") as log:
            log.write(text[:-2])
    elif number % 4 == 1:
        site.write(f"{number}.jsonl", with_labels(text))
    elif number % 4 == 2:
        site.write(f"{number}.gz", gzip.compress(text.encode(), 1))
    else:
        site.write(f"{number}.txt", text)


def published_documents(site):
    return Counter((h.source, h.line, h.text) for h in collection_of(site.snapshot()))


def published_labels(site):
    described = site.snapshot().manifest["labels"]
    return sorted(described["names"]), described["documents"]


@contextmanager
def looping_reader(site):
    """Yields the set of versions seen. Any failed or mixed read raises at the end."""
    versions, failures, done = set(), [], threading.Event()

    def read():
        words = []
        while not done.wait(0.01):
            try:
                snapshot = glove_stream.open_snapshot(site.snapshots)
                for name in ("vectors", "text_vectors", "counts"):
                    array = getattr(snapshot, name)
                    digest = hashlib.sha256(array.base).hexdigest()
                    assert digest == snapshot.manifest["checksums"][f"{name}.npy"]
                assert np.isfinite(snapshot.vectors).all()
                assert snapshot.version >= max(versions, default=0)
                before, words = words, list(snapshot.words)
                assert all(a == b or not (a and b) for a, b in zip(before, words, strict=False))
                assert len(before) <= len(words) == len(snapshot.vectors)
                hits = snapshot.search(f"w1 w{len(versions)}", 3)
                assert len(hits) == 3 and all(snapshot.document(h.id).text == h.text for h in hits)
                assert snapshot.classify(["w1 w2"])[0][0].startswith("team")
                versions.add(snapshot.version)
            except Exception as error:
                failures.append(error)

    reader = threading.Thread(target=read)
    reader.start()
    try:
        yield versions
    finally:
        done.set()
        reader.join()
    assert not failures, failures[:3]


@contextmanager
def trial(folder, rng):
    """Whatever happens inside, the counts must end up as those of a clean run."""
    site = Site(folder / "faulty", **SETTINGS)
    site.write("first.jsonl", with_labels(made_up_text(rng, 40_000)))
    site.run("run", "--once")
    with looping_reader(site) as versions:
        yield site
        site.run("run", "--once")
    clean = Site(folder / "clean", **SETTINGS)
    clean.configure(paths={"input": str(site.input)}, training={"memory_mb": 512})
    clean.run("run", "--once")
    counts = site.counts()
    assert counts == clean.counts()
    assert site.published_tokens() == clean.published_tokens()
    assert published_documents(site) == published_documents(clean)
    assert published_labels(site) == published_labels(clean)
    assert "Traceback" not in site.log.read_text()
    site.run("verify")
    print(f"{len(counts):,} counts equal a clean run's; the reader saw {len(versions)} versions")


def kill_repeatedly(folder, kills, seed):
    """The wait before a kill adapts, so that about half of the lives get as far as a snapshot."""
    rng, longest_wait, published = random.Random(seed), 1.0, 0
    with trial(folder, rng) as site:
        for number in range(kills):
            starts, version, daemon = site.starts(), site.snapshot().version, site.start()
            if number % 10:  # every tenth kill lands during the start
                wait_until(lambda starts=starts: site.starts() > starts)
            deliver(site, rng, number)
            time.sleep(rng.random() * longest_wait)
            assert daemon.poll() is None, site.log.read_text()
            daemon.kill()
            daemon.wait()
            has_published = site.snapshot().version > version
            published += has_published
            longest_wait *= 0.85 if has_published else 1.15
    print(f"{kills} kills; {published} of those lives had published a snapshot")


def fill_disk_repeatedly(folder, log_folder, rounds, seed, *, is_small_disk):
    """Leave room for ever more bytes, so that the failure moves through the stages.

    On a small file system of its own, a ballast file takes the space. Elsewhere a limit on file
    size stands in, under which writes fail in the same places.
    """
    rng, ballast, unlimited = random.Random(seed), folder / "ballast", resource.RLIM_INFINITY

    @contextmanager
    def shortage(room):
        if is_small_disk:
            _leave_room(ballast, room)
        else:
            resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (room, unlimited))
        yield
        ballast.unlink(missing_ok=True)
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        wait_until(lambda: site.json("status")["pending_files"] == 0)
        wait_until(lambda: not site.report()["error"])
        site.wait_until_quiet()
        assert daemon.poll() is None, site.log.read_text()

    with trial(folder, rng) as site:
        site.log = log_folder / "daemon.log"  # off the disk that we fill
        with site.daemon() as daemon:
            for number in range(rounds):
                room = int(4096 * 2 ** (12 * number / rounds))
                daemon.send_signal(signal.SIGSTOP)  # so that the file arrives before the shortage
                deliver(site, rng, number)
                with shortage(room):
                    daemon.send_signal(signal.SIGCONT)
                    time.sleep(2.5)
                with shortage(room):  # a small cycle writes no checkpoint, but a command does
                    done = site.attempt("compact" if number % 2 else "retrain", timeout=60)
                    assert done.returncode in (0, 1) and "Traceback" not in done.stderr, done.stderr
        errors = {line.partition("error: ")[2] for line in site.log.read_text().splitlines()} - {""}
    print("failures that it came through:", *sorted(errors), sep="\n  ")
    return errors


def _leave_room(ballast, room):
    with open(ballast, "wb") as file:
        os.posix_fallocate(file.fileno(), 0, max(1, shutil.disk_usage(ballast.parent).free - room))
