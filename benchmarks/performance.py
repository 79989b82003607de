"""Speed, quality, stability and size, against peers measured in the same run."""

import shutil
import time
from functools import cached_property

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.support import peers
from benchmarks.support.parts import parser_for, run_parts
from benchmarks.support.scoring import Scorer, Table, four, mean_cosine
from glove_stream.evaluation.word_sets import read_conll
from tests.harness.site import Site, cpu_seconds, folder_bytes


class Benchmark:
    def __init__(self, data, scratch, with_peers):
        self.data, self.scratch, self.with_peers = data, scratch, with_peers
        self.files = sorted((data / "corpus").iterdir())
        self.scorer, self.table = Scorer(data), Table()
        self._trained = {}
        warm_up = self.site("warm-up", self.files[:1])  # fills numba's cache
        warm_up.measure_once()
        warm_up.add(self.files[1])
        warm_up.measure_once()

    def site(self, name, files, **training):
        site = Site(self.scratch / name, training=training)
        site.add(*files)
        return site

    def trained(self, count):
        """The first `count` files from nothing, with default settings."""
        if count not in self._trained:
            site = self.site(f"first-{count}", self.files[:count])
            self._trained[count] = site, site.measure_once()
        return self._trained[count]

    def copy_of(self, count, name):
        shutil.copytree(self.trained(count)[0].folder, self.scratch / name, symlinks=True)
        site = Site(self.scratch / name)
        site.run("run", "--once")  # notes the copies' new inodes
        return site

    @cached_property
    def scores(self):
        return self.scorer.snapshot(self.trained(100)[0].snapshot())

    @cached_property
    def cbow(self):
        return peers.word2vec(peers.documents(self.files[:100]), self.scorer, skip_gram=False)

    def _gap(self, snapshot):
        return self.scorer.snapshot(snapshot) - self.scores

    def from_nothing(self):
        (site, usage), table = self.trained(100), self.table
        table.note("glove-stream, 100 files", f"{usage.seconds:.1f} s; {four(self.scores)}")
        table.note("Its stages, in seconds", site.json("status")["last_cycle"]["seconds"])
        peak = usage.peak_resident_mb
        table.note("Its peak resident memory", f"{peak:.0f} MiB")
        paper = self.site(
            "paper", self.files[:100], unseen_weight=0, l2=0, learning_rate=0.05, epochs=30
        )
        seconds, scores = paper.measure_once().seconds, self.scorer.snapshot(paper.snapshot())
        measured = f"{seconds:.1f} s; {four(scores)}"
        table.note("The paper's objective", measured)
        if self.with_peers:
            self._against_peers(site, usage.seconds)

    def _against_peers(self, site, seconds):
        table, counts, cbow = self.table, peers.CountMatrix(site), self.cbow[1]
        reference = counts.reference_glove(self.scorer)
        texts = peers.documents(self.files[:100])
        skip_gram = peers.word2vec(texts, self.scorer, skip_gram=True)[1]
        for name, outcome in {
            "gensim CBOW": cbow,
            "gensim skip-gram": skip_gram,
            "Reference GloVe, training only": reference,
            "LSA, factoring only": counts.lsa(self.scorer),
        }.items():
            table.note(name, f"{outcome.seconds:.1f} s; {four(outcome.scores)}")
        table.ratio("Time against CBOW", seconds, cbow.seconds)

    def updates(self):
        table, site = self.table, self.copy_of(100, "updates")
        seconds, cosines = [], []
        with site.daemon() as daemon:
            for file in self.files[100:120]:
                before = site.snapshot()
                seconds.append(site.feed(file))
                cosines.append(mean_cosine(before, site.snapshot()))
            table.note("The last one's stages, in seconds", _last_update(site))
            site.wait_until_quiet()
            time.sleep(2)
            version, used = site.snapshot().version, cpu_seconds(daemon.pid)
            time.sleep(20)
            share, published = (cpu_seconds(daemon.pid) - used) / 20, site.snapshot().version
        median, whole = np.median(seconds), self.trained(100)[1].seconds
        measured = f"{median:.2f} s: 1/{whole / median:.0f} of the run from nothing"
        table.note("One more file, median of 20", measured)
        ratio = max(seconds) / median
        table.note("The slowest against the median", f"{ratio:.2f}")
        if self.with_peers:
            model = self.cbow[0]
            peer = np.median([peers.word2vec_update_seconds(model, f) for f in self.files[100:120]])
            measured = f"{median / peer:.2f} of {peer:.2f} s"
            table.note("Against gensim's `update=True`", measured)
        least = min(cosines)
        table.note("Mean cosine across one file, the least", f"{least:.5f}")
        measured = f"{share:.2%} of a core, {published - version} snapshots"
        table.note("Idle", measured)

    def store_size(self):
        """Medians of the last five files, since one cycle is noisy."""
        seconds = {}
        for count in (20, 199):
            site, times = self.copy_of(count - 4, f"size-{count}"), []
            with site.daemon():
                for file in self.files[count - 4 : count + 1]:
                    times.append(site.feed(file) - _last_update(site)["publish"])
            seconds[count] = np.median(times)
        ratio = seconds[199] / seconds[20]
        measured = f"{seconds[199]:.2f} s against {seconds[20]:.2f} s: {ratio:.2f}"
        self.table.note("One file on 199 against 20, less the snapshot", measured)

    def growth(self):
        site = Site(self.scratch / "growth")
        with site.daemon():
            for number, file in enumerate(self.files[:100], 1):
                site.feed(file)
                if number == 50:
                    halfway = site.snapshot()
            at_once = site.snapshot()
            site.wait_until_quiet()
        for name, snapshot in (("at once", at_once), ("caught up", site.snapshot())):
            gap = self._gap(snapshot)
            measure = f"One file a cycle from empty, {name}, less from nothing"
            self.table.note(measure, four(gap))
        cosine = mean_cosine(halfway, site.snapshot())
        self.table.note("Mean cosine of that model from its 50th file to the end", f"{cosine:.3f}")

    def stability(self):
        site = self.copy_of(50, "stability")
        old = site.snapshot()
        with site.daemon():
            for file in self.files[50:100]:
                site.feed(file)
            site.wait_until_quiet()
        new = site.snapshot()
        at_once = self.copy_of(50, "one-batch")
        at_once.add(*self.files[50:100])
        at_once.run("run", "--once")
        for way, later in (("one a cycle", new), ("in one batch", at_once.snapshot())):
            cosine = mean_cosine(old, later)
            measure = f"Mean cosine from 50 files to 100, {way}, caught up"
            self.table.note(measure, f"{cosine:.3f}")
            self.table.note("Its scores less from nothing", four(self._gap(later)))

        sentences = read_conll(self.data / "eval" / "ner" / "wikigold.conll")
        tagged = [(t.lower(), tag) for sentence in sentences for t, tag in sentence]
        words, tags = map(np.array, zip(*(p for p in tagged if p[0] in old), strict=True))
        half = len(words) // 2
        model = LogisticRegression(max_iter=1000).fit(old.lookup(words[:half])[0], tags[:half])
        then, now = (100 * model.score(s.lookup(words[half:])[0], tags[half:]) for s in (old, new))
        measure = "Accuracy of a token classifier fitted at 50 files, used at 100"
        self.table.note(measure, f"{then:.1f} to {now:.1f}")

    def scale(self):
        (large, usage), (small, small_usage) = self.trained(200), self.trained(20)
        table, bounded = self.table, self.site("bounded", self.files, memory_mb=256)
        bounded_usage = bounded.measure_once()
        peak, ratio = bounded_usage.peak_anonymous_mb, bounded_usage.seconds / usage.seconds
        table.note("200 files in 256 MB: anonymous memory", f"{peak:.0f} MiB")
        measured = f"{ratio:.2f} of {usage.seconds:.1f} s"
        table.note("Its time against unbounded", measured)
        gap = self.scorer.snapshot(bounded.snapshot()) - self.scorer.snapshot(large.snapshot())
        table.note("Its scores less unbounded", four(gap))
        disk = [folder_bytes(s.state) + folder_bytes(s.snapshots) for s in (large, small)]
        ratios = usage.seconds / small_usage.seconds, disk[0] / disk[1]
        table.note("200 files against 20: time / disk", four(ratios))
        large.run("compact")
        status = large.json("status")
        size = status["disk"]["store_bytes"] / status["nonzeros"]
        whole = folder_bytes(large.state) / status["nonzeros"]
        measured = f"{size:.1f} ({whole:.1f} with the checkpoint)"
        table.note("Store of 200 files, compacted, in bytes a pair", measured)


def _last_update(site):
    while site.report()["tokens"] != site.published_tokens():
        time.sleep(0.005)
    return site.report()["last_cycle"]["seconds"]


PARTS = ("from_nothing", "updates", "store_size", "growth", "stability", "scale")

if __name__ == "__main__":
    parser = parser_for(__doc__, PARTS, "corpus/ and eval/")
    parser.add_argument("--no-peers", action="store_true", help="leave out the slow peers")
    options = parser.parse_args()
    run_parts(Benchmark, options, not options.no_peers)
