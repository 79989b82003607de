"""A scratch installation, driven from outside as a user would drive it."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

import glove_stream
from glove_stream.config import load_config
from glove_stream.counts.changelog import ChangeLog
from glove_stream.counts.store import CountStore
from glove_stream.counts.view import CountsView
from glove_stream.machine.workers import Workers
from glove_stream.pipeline.opening import open_for_reading
from glove_stream.text.dates import iso_day
from glove_stream.text.tokens.numbered import count_tokens
from tests.harness import forked


class Usage(NamedTuple):
    seconds: float
    peak_anonymous_mb: float
    peak_resident_mb: float


class Site:
    python = (sys.executable,)
    is_forked = False
    """The tests set it. A benchmark has to pay for each start, as a user does."""

    def __init__(self, folder, **sections):
        self.folder = Path(folder)
        self.input, self.state, self.snapshots = (
            self.folder / "data" / name for name in ("input", "state", "snapshots")
        )
        self.input.mkdir(parents=True, exist_ok=True)
        self.config = self.folder / "config.toml"
        self.log = self.folder / "daemon.log"
        self.sections = {
            "input": {"settle_seconds": 0},
            "training": {"threads": 2, "interval_seconds": 0},
        }
        self.configure(**sections)

    def configure(self, **sections):
        for name, keys in sections.items():
            self.sections.setdefault(name, {}).update(keys)
        self.config.write_bytes(msgspec.toml.encode(self.sections))

    @property
    def settings(self):
        return load_config(self.config)

    @contextmanager
    def store(self):
        with (
            closing(Workers(2)) as workers,
            open_for_reading(self.settings) as database,
            database.reading() as txn,
        ):
            yield CountStore(txn, workers, 2048), txn

    @contextmanager
    def view(self):
        with self.store() as (store, txn):
            yield CountsView(store, store.load_rows(txn), txn)

    def counts(self):
        """Every count in whole units, by its two words in order."""
        counts = {}
        with self.store() as (store, txn):
            for cells in (shard.read() for shard in store.pairs.shards(txn)):
                sides = (
                    store.vocabulary.spellings(txn, ids) for ids in (cells.majors, cells.minors)
                )
                pairs = (tuple(sorted(pair)) for pair in zip(*sides, strict=True))
                counts.update(zip(pairs, cells.values.tolist(), strict=True))
        return counts

    def tokens_by_day(self):
        days = Counter()
        with self.store() as (store, txn):
            log, indexed = ChangeLog(txn, store.totals), Counter()
            for _, origin, passage in log.all_added():
                days[origin.day] += count_tokens(passage.own_tokens)
            for day, _, tokens in log.between(0, sys.maxsize):
                indexed[day] += tokens
            assert days == indexed
        return {iso_day(day): tokens for day, tokens in days.items() if tokens}

    def command(self, *arguments):
        words = [*arguments, "--config", self.config]
        return [*self.python, "-m", "glove_stream", *map(str, words)]

    def attempt(self, *arguments, timeout=None, **options):
        if self.is_forked and not options:
            return forked.run([*arguments, "--config", self.config], timeout or 300)
        command = self.command(*arguments)
        return subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)

    def run(self, *arguments, expect=0, **options):
        done = self.attempt(*arguments, **options)
        assert done.returncode == expect and "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def measure_once(self):
        start, anonymous, resident = time.perf_counter(), 0, 0
        with subprocess.Popen(self.command("run", "--once"), stderr=subprocess.PIPE) as process:
            while process.poll() is None:
                anonymous = max(anonymous, memory_mb(process.pid, "RssAnon"))
                resident = max(resident, memory_mb(process.pid, "VmHWM"))
                time.sleep(0.03)
            assert process.returncode == 0, process.stderr.read()
        return Usage(time.perf_counter() - start, anonymous, resident)

    def start(self, **options):
        with open(self.log, "ab") as log:
            if self.is_forked and not options:
                return forked.Forked(["run", "--config", self.config], stderr=self.log)
            return subprocess.Popen(self.command("run"), stderr=log, **options)

    @contextmanager
    def daemon(self, **options):
        starts, process = self.starts(), self.start(**options)
        try:
            wait_until(lambda: self.starts() > starts or process.poll())
            assert process.poll() is None, self.log.read_text()
            yield process
        finally:
            process.terminate()
            process.wait()
        assert "Traceback" not in self.log.read_text(), self.log.read_text()

    def starts(self):
        """How many daemons have got as far as watching."""
        return self.log.read_text().count("watching /") if self.log.exists() else 0

    def report(self):
        """The daemon's own status file, which is quicker to poll than the command."""
        with suppress(FileNotFoundError):
            return json.loads((self.state / "status.json").read_text())
        return {}

    def add(self, *files):
        for file in files:
            shutil.copyfile(file, self.folder / "arriving")
            os.rename(self.folder / "arriving", self.input / file.name)

    def write(self, name, content):
        (self.input / name).parent.mkdir(parents=True, exist_ok=True)
        arriving = self.folder / "arriving"
        arriving.write_bytes(content.encode() if isinstance(content, str) else content)
        return arriving.rename(self.input / name)

    def snapshot(self, version=None):
        return glove_stream.open_snapshot(self.snapshots, version)

    def published_tokens(self):
        with suppress(FileNotFoundError):
            manifest = json.loads((self.snapshots / "latest" / "manifest.json").read_text())
            return manifest["totals"]["tokens"]
        return 0

    def feed(self, file):
        """Hand a running daemon a file; return the seconds until a snapshot shows it."""
        before = self.published_tokens()
        self.add(file)
        start = time.perf_counter()
        wait_until(lambda: self.published_tokens() > before)
        return time.perf_counter() - start

    def wait_until_quiet(self):
        def is_quiet():
            report = self.report()
            is_reported = report["tokens"] == self.published_tokens()
            return is_reported and not report["catching_up"] and report["activity"] == "idle"

        wait_until(is_quiet, 600)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)


def memory_mb(pid, field):
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith(field):
                return int(line.split()[1]) / 1024
    return 0


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def bytes_written(pid):
    counters = dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())
    return int(counters["wchar"])


def folder_bytes(folder):
    return sum(
        os.lstat(os.path.join(parent, name)).st_size
        for parent, _, names in os.walk(folder)
        for name in names
    )
