"""Starting a space from the vectors in `training.pretrained`."""

import logging
from pathlib import Path

from msgspec.structs import replace

from glove_stream.config import Config
from glove_stream.counts.editor import CountsEditor
from glove_stream.errors import RefusedError
from glove_stream.machine.durable import sha256_of, stamp_of
from glove_stream.machine.tracking import Tracker
from glove_stream.storage.header import PretrainedStart
from glove_stream.text.vector_files import read_vectors

log = logging.getLogger(__name__)


def adopt_pretrained(
    config: Config, counts: CountsEditor, tracker: Tracker, *, retrain: bool
) -> bool:
    """Read the file, unless the store holds its vectors already. Says whether it did."""
    held, dim, limits = counts.totals.start, config.training.dim, config.counts
    path = config.locate(config.training.pretrained)
    found = _as_start(path, held, tracker) if config.training.pretrained else held
    if found is None or (held and _is_same(found, held)):
        if held and held.dim != dim:
            raise RefusedError(
                f"{config.file}: training.dim is {dim} but the store was started from "
                f"{held.name}, which has {held.dim}; set it back"
            )
        if found != held:
            with counts.batch(limits.min_count) as batch:
                batch.words.note_start(found)
        return False
    if counts.header.publishing.has_published and not retrain:
        raise RefusedError(
            f"{config.file}: training.pretrained names {path}, which this space was not "
            'started from; run "glove-stream retrain" to start a new space, or set it back'
        )
    tracker.report("reading pretrained vectors")
    words, vectors = read_vectors(path, dim, counts.store.settings.tokenizer, tracker.beat)
    if 0 < limits.max_words < len(counts.rows) + len(words):
        raise RefusedError(
            f"{config.file}: counts.max_words leaves no room for the {len(words):,} words of "
            f"{path.name}; raise it, or cut the file short"
        )
    with counts.batch(limits.min_count, limits.max_words) as batch:
        batch.words.start_from(replace(found, dim=dim), words, vectors)
        counts.header.publishing.begin_anew()
    log.info("starting from %d words of %s", len(words), path)
    return True


def _as_start(path: Path, held: PretrainedStart | None, tracker: Tracker) -> PretrainedStart:
    """Describe the file by its content or, once it has gone, by its name."""
    stamp = stamp_of(path)
    if held and held.name == path.name and stamp in (None, held.stamp):
        return held
    tracker.report("checking pretrained vectors")
    return PretrainedStart(
        path.name, held.dim if held else 0, sha256_of(path) or "none", stamp or ()
    )


def _is_same(found: PretrainedStart, held: PretrainedStart) -> bool:
    """Whether two starts are the same file. Release 0.2 recorded only the name."""
    return found.digest == held.digest if held.digest else found.name == held.name
