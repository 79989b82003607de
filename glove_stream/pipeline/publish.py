"""From a model to a snapshot: its manifest, its scores, and the limits that may hold it back."""

import logging
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from glove_stream.analysis import datasets
from glove_stream.analysis.evaluation import Evaluator, Result
from glove_stream.config import Config
from glove_stream.counts.editor import CountsEditor
from glove_stream.machine.arrays import Longs
from glove_stream.machine.durable import writing_behind
from glove_stream.postprocess.contents import ContentsMaker
from glove_stream.snapshots import history
from glove_stream.snapshots.files import Contents, SnapshotFiles
from glove_stream.snapshots.layout import SNAPSHOT_FORMAT, Manifest
from glove_stream.snapshots.reader import Snapshot
from glove_stream.snapshots.similarity import best_rotation, most_frequent, row_cosines
from glove_stream.snapshots.versions import Versions
from glove_stream.storage.days import counted_days
from glove_stream.text.dates import iso_span
from glove_stream.training.model import Model

log = logging.getLogger(__name__)

MOVEMENT_WORDS = 10_000
_ROWS_AT_ONCE = 1024  # copies of all of them would double a small cycle's working memory


def read_sets(config: Config) -> tuple[dict[str, Any], dict[str, Any]]:
    """The configured analogy and similarity sets, by name."""
    sets = config.evaluation
    return (
        {name: datasets.read_analogies(config.locate(name)) for name in sets.analogy},
        {name: datasets.read_similarities(config.locate(name)) for name in sets.similarity},
    )


class Publisher:
    def __init__(self, config: Config, counts: CountsEditor, releases: Versions) -> None:
        self._config, self._releases = config, releases
        self._counts, self._store = counts, counts.store
        self.maker = ContentsMaker(config, counts, releases)
        self._analogies, self._similarities = read_sets(config)
        self._writer = f"glove-stream {metadata.version('glove-stream')}"

    def publish(self, model: Model, training: dict[str, Any]) -> int:
        store, releases, header = self._store, self._releases, self._store.header
        store.workers.report("publishing")
        if header.spelling is None:
            header.spelling = self.maker.settings.spelling
            self._counts.save_header()
        version = max(releases.last_version, header.last_version) + 1
        with releases.draft() as folder:
            manifest, objection = self._write(folder, version, model, training)
            releases.publish(folder, version, objection)
        header.last_version, expiry = version, header.expiry
        expiry.published_entry, expiry.published_tokens = header.next_entry, header.tokens
        if expiry.keep_days:  # else it can wait for the next write
            self._counts.save_header()
        if objection:
            log.warning("version %d is held back: %s", version, objection)
        history.record(releases.root, manifest)
        releases.retire(self._config.snapshots)
        return version

    def align(self, model: Model) -> None:
        """Rotate a model that was trained from nothing onto what consumers hold now."""
        for anchor in (self._releases.open_released(), self._releases.open_newest()):
            if anchor is not None and anchor.space == model.progress.space:
                contents = self.maker.plain(model)
                rows = _landmarks(anchor, contents.counts)
                if len(rows):
                    model.rotate(best_rotation(contents.vectors[rows], anchor.vectors[rows]))
                return

    def _write(
        self, folder: Path, version: int, model: Model, training: dict[str, Any]
    ) -> tuple[Manifest, str | None]:
        """Returns the manifest, and any objection. Both are worked out while the disk is busy."""
        with writing_behind() as write:
            files = SnapshotFiles(folder, write, self._store.workers)

            def start_writing() -> None:
                self._releases.uncache_superseded()
                files.add_arrays(self.maker.model_parts(model))

            with self._store.workers.meanwhile(start_writing):
                contents = self.maker.finished(model)
                files.add_contents(contents)
            manifest = self._manifest(version, model, contents, training)
            files.finish(manifest)
            return manifest, self._objection(manifest, contents)

    def _manifest(
        self, version: int, model: Model, contents: Contents, training: dict[str, Any]
    ) -> Manifest:
        header = self._store.header
        return {
            "format": SNAPSHOT_FORMAT,
            "version": version,
            "space": header.space,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "writer": self._writer,
            "revision": model.progress.revision,
            "settings": {
                "tokens": {**msgspec.to_builtins(self._config.tokens), "rule": header.token_rule},
                "counts": msgspec.to_builtins(self._config.counts),
                "training": msgspec.to_builtins(self.maker.settings),
            },
            "totals": {
                "tokens": header.tokens,
                "files": header.files,
                "words_seen": header.words_seen,
                "vocabulary": len(contents.words) - contents.words.count(""),
                "rows": len(contents.words),
                "phrases": header.phrases,
                "nonzeros": header.nonzeros,
            },
            "dates": self._dates(),
            "training": training,
            "movement": self._movement(self._releases.open_newest(), contents),
            "scores": self._scores(contents),
        }

    def _dates(self) -> dict[str, str] | None:
        with self._counts.database.reading() as txn:
            return iso_span(counted_days(txn))

    def _movement(self, before: Snapshot | None, contents: Contents) -> dict[str, Any] | None:
        if before is None or before.space != self._store.header.space:
            return None
        rows = _landmarks(before, contents.counts)
        if not len(rows):
            return None
        old, new = np.asarray(before.vectors), contents.vectors
        blocks = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
        cosines = np.concatenate([row_cosines(old[some], new[some]) for some in blocks])
        return {
            "since": before.version,
            "words": len(rows),
            "mean_cosine": round(float(cosines.mean(dtype=float)), 6),
            "min_cosine": round(float(cosines.min()), 6),
        }

    def _scores(self, contents: Contents) -> dict[str, Result]:
        if not self._analogies and not self._similarities:
            return {}
        beat = self._store.workers.beat
        evaluator = Evaluator(
            contents.words,
            contents.vectors,
            contents.counts,
            beat,
            has_phrases=bool(self._store.header.phrases),
        )
        scores = {name: evaluator.analogy(each) for name, each in self._analogies.items()}
        for result in scores.values():
            del result["sections"]
        return scores | {name: evaluator.similarity(p) for name, p in self._similarities.items()}

    def _objection(self, manifest: Manifest, contents: Contents) -> str | None:
        """Limits are measured from the released version, so held versions cannot creep past."""
        limits, released = self._config.evaluation, self._releases.open_released()
        if released is None:
            return None
        if limits.max_movement is not None and (movement := self._movement(released, contents)):
            moved = 1 - movement["mean_cosine"]
            if moved > limits.max_movement:
                return (
                    f"the vectors moved by {moved:.3g} since version {released.version}, "
                    f"and evaluation.max_movement is {limits.max_movement}"
                )
        for name, result in manifest["scores"].items():
            before = released.manifest["scores"].get(name, {}).get("score")
            now = result["score"] or 0.0
            if None not in (before, limits.max_score_drop) and before - now > limits.max_score_drop:
                return (
                    f"{name} fell from {before:.1f} to {now:.1f} since version {released.version}, "
                    f"and evaluation.max_score_drop is {limits.max_score_drop}"
                )
        return None


def _landmarks(before: Snapshot, counts: Longs) -> Longs:
    """The most frequent words that have a vector in an earlier snapshot."""
    shared = min(len(counts), len(before.vectors))
    usable = (before.norms[:shared] > 0) & (counts[:shared] > 0)
    return most_frequent(counts, usable, MOVEMENT_WORDS)
