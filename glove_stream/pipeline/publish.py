"""Writing a draft as a new version: its manifest, its scores, and the limits that may hold it."""

import logging
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from glove_stream.config import Config, Training
from glove_stream.counts.editor import CountsEditor
from glove_stream.evaluation.word_scores import Result
from glove_stream.machine.arrays import Longs
from glove_stream.machine.stopwatch import Stopwatch
from glove_stream.machine.tracking import Tracker
from glove_stream.pipeline.documents import DocumentsPublisher
from glove_stream.pipeline.draft import NO_MODEL, Draft, Revision
from glove_stream.pipeline.scoring import EvaluationSets
from glove_stream.pipeline.summary import FROM_NOTHING
from glove_stream.postprocess.holding import hold_rows
from glove_stream.postprocess.settings import is_prose
from glove_stream.snapshots import history
from glove_stream.snapshots.files import Contents, write_snapshot
from glove_stream.snapshots.layout import SNAPSHOT_FORMAT, Manifest
from glove_stream.snapshots.reader import Snapshot
from glove_stream.snapshots.similarity import best_rotation, most_frequent, row_cosines
from glove_stream.snapshots.versions import Versions
from glove_stream.storage.header import new_space
from glove_stream.storage.indexes import counted_days
from glove_stream.text.dates import iso_span
from glove_stream.training.model import Model

log = logging.getLogger(__name__)

MOVEMENT_WORDS = 10_000

_LEAST_PRETRAINED_SHARE = 0.5
_ROWS_AT_ONCE = 1024  # copies of all of them would double a small cycle's working memory


class Publisher:
    def __init__(
        self,
        config: Config,
        counts: CountsEditor,
        versions: Versions,
        draft: Draft,
        tracker: Tracker,
        watch: Stopwatch,
    ) -> None:
        self._config, self._counts, self._draft = config, counts, draft
        self._versions, self._tracker, self._watch = versions, tracker, watch
        self._header, self._state = counts.header, counts.header.publishing
        self._sets = EvaluationSets(config)
        self.documents = DocumentsPublisher(config, counts, versions, tracker)
        self._writer = f"glove-stream {metadata.version('glove-stream')}"
        self._shown: Revision | None = None
        """That of the newest version."""

    def check_files(self) -> Snapshot | None:
        """Have what was lost from disk published again. Returns the newest sound snapshot."""
        self._shown = None
        if newest := self._versions.recover():
            spelling = newest.manifest["settings"]["training"].get("spelling", 0.0)
            later = (newest.manifest.get(f"{part}_revision", "") for part in ("text", "label"))
            self._shown = Revision(newest.space, newest.manifest["revision"], spelling, *later)
        self.documents.meet(newest)
        return newest

    def is_behind(self, model: Model | None) -> bool:
        """Whether a publish is due. With no model, an empty version replaces one with words."""
        state, shown = self._state, self._shown
        if state.purge == "retraining" and 0 < self._versions.last_version <= state.purged_version:
            return True
        has_other_labels = (shown.labels if shown else "") != self._draft.revision(model).labels
        if self.documents.is_behind or has_other_labels:
            return True
        if model is None:
            return shown is not None and shown.model != NO_MODEL and state.has_published
        return shown != self._draft.revision(model) or self._draft.has_new_text_table

    def publish(self, model: Model | None, training: dict[str, Any]) -> int:
        versions, state = self._versions, self._state
        totals, settings = self._header.totals, self._draft.settings(model)
        self._tracker.report("publishing")
        before = replace(state)
        if not state.has_published:
            state.spelling, state.has_published = settings.spelling, True
        state.was_prose |= is_prose(self._header)
        if state != before:
            self._counts.save_header()
        version = max(versions.last_version, state.last_version) + 1
        shown, contents = self._draft.revision(model), self._draft.take()
        has_forgotten = state.next_entry <= totals.forgotten_entry
        is_afresh = has_forgotten or training["kind"] == FROM_NOTHING
        tolerance, workers = self._config.snapshots.tolerance, self._counts.store.workers
        last = versions.open_to_copy_from(workers.map)
        if tolerance and last and last.space == state.space and not is_afresh:
            contents = hold_rows(contents, last, tolerance, workers)
        manifest = self._manifest(version, shown, contents, training, settings)
        manifest["movement"] = self._movement(last, contents)
        # The limits are there to keep out bad text, not to keep in what has been forgotten.
        shows_forgetting = has_forgotten and not versions.control.hold
        objection = None if shows_forgetting else self._objection(manifest, contents)

        def with_seconds() -> Manifest:
            training["seconds"] = self._watch.seconds
            return {"training": training}

        with versions.draft() as folder, versions.spare(self._config.snapshots) as spare:
            manifest["documents"] = None
            if self.documents.revision:
                with self._watch.stage("index"):
                    manifest["documents"] = self.documents.write(folder, contents, last)
            write_snapshot(folder, contents, manifest, workers, last, spare, with_seconds)
            versions.publish(folder, version, objection, has_forgotten)
        self._shown = shown
        self.documents.note_published()
        state.last_version = version
        state.next_entry, state.tokens = totals.next_entry, totals.tokens
        if self._header.sources.keep_days or has_forgotten:  # else it can wait for the next write
            self._counts.save_header()
        if totals.start and totals.tokens and training["kind"] == FROM_NOTHING:
            share = self._pretrained_tokens() / totals.tokens
            level = logging.WARNING if share < _LEAST_PRETRAINED_SHARE else logging.INFO
            log.log(
                level,
                "%s has vectors for %.0f%% of the text's tokens",
                totals.start.name,
                100 * share,
            )
        if objection:
            log.warning("version %d is held back: %s", version, objection)
        history.record(versions.root, manifest)
        versions.retire(self._config.snapshots)
        return version

    def leave_space(self) -> None:
        self._state.space, self._state.last_version = new_space(), self._versions.last_version

    def place(self, model: Model) -> None:
        """Rotate a model that was trained from nothing onto what consumers hold now."""
        versions, space = self._versions, self._state.space
        newest = versions.open_newest()
        if newest and newest.space == space and newest.vectors.shape[1] != model.dim:
            self.leave_space()
            self._counts.save_header()
            model.progress.space = self._state.space
            return
        anchor = next((s for s in versions.sound() if s.space == space and len(s)), None)
        if anchor and not self._header.totals.start:  # a start fixes the space by itself
            contents = self._draft.whitened(model)
            if len(rows := _common_rows(anchor, contents.counts)):
                model.rotate(best_rotation(contents.vectors[rows], anchor.vectors[rows]))

    def _manifest(
        self,
        version: int,
        shown: Revision,
        contents: Contents,
        training: dict[str, Any],
        settings: Training,
    ) -> Manifest:
        header, totals = self._header, self._header.totals
        return {
            "format": SNAPSHOT_FORMAT,
            "version": version,
            "space": self._state.space,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "writer": self._writer,
            "revision": shown.model,
            "text_space": contents.text.space if contents.text else None,
            "text_drift": round(contents.text.drift, 6) if contents.text else None,
            "text_revision": shown.text,
            "label_revision": shown.labels,
            "labels": contents.labels.described if contents.labels else None,
            "pairs": contents.text.pairs if contents.text else None,
            "settings": {
                "tokens": {
                    **msgspec.to_builtins(self._config.tokens),
                    "rule": header.settings.token_rule,
                },
                "counts": msgspec.to_builtins(self._config.counts),
                "training": msgspec.to_builtins(settings),
                "snapshots": {"tolerance": self._config.snapshots.tolerance},
            },
            "totals": {
                "tokens": totals.tokens,
                "files": header.sources.files,
                "words_seen": totals.words_seen,
                "vocabulary": len(contents.words) - contents.words.count(""),
                "rows": len(contents.words),
                "phrases": totals.phrases,
                "nonzeros": totals.nonzeros,
                "pretrained_tokens": self._pretrained_tokens(),
            },
            "dates": self._dates(),
            "training": training,
            "scores": self._scores(contents),
        }

    def _scores(self, contents: Contents) -> dict[str, Result]:
        if not self._sets:
            return {}
        with self._watch.stage("evaluate"):
            return self._sets.scores(contents, self._header, self._tracker.beat)

    def _pretrained_tokens(self) -> int:
        rows = self._counts.rows
        return int(rows.frequencies[rows.row_of[rows.pretrained.ids]].sum())

    def _dates(self) -> dict[str, str] | None:
        with self._counts.database.reading() as txn:
            return iso_span(counted_days(txn))

    def _movement(self, before: Snapshot | None, contents: Contents) -> dict[str, Any] | None:
        if before is None or before.space != self._state.space:
            return None
        rows = _common_rows(before, contents.counts)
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

    def _objection(self, manifest: Manifest, contents: Contents) -> str | None:
        """The reason to hold a version back, if any, measured from the released version."""
        limits, released = self._config.evaluation, self._versions.open_released()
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


def _common_rows(before: Snapshot, counts: Longs) -> Longs:
    """The most frequent words that have a vector in an earlier snapshot."""
    shared = min(len(counts), len(before.vectors))
    usable = (before.norms[:shared] > 0) & (counts[:shared] > 0)
    return most_frequent(counts, usable, MOVEMENT_WORDS)
