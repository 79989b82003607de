"""Starting a space from the vectors in `training.pretrained`."""

import logging

from glove_stream.config import Config
from glove_stream.counts.editor import CountsEditor
from glove_stream.errors import RefusedError
from glove_stream.storage.header import Start, new_space
from glove_stream.text.vector_files import read_vectors

log = logging.getLogger(__name__)


def adopt_pretrained(config: Config, counts: CountsEditor, *, retrain: bool) -> bool:
    """Read the file, unless the store has one of its name already. Says whether it did."""
    header, dim, workers = counts.header, config.training.dim, counts.store.workers
    path = config.locate(config.training.pretrained)
    if not config.training.pretrained or (header.start and header.start.name == path.name):
        if header.start and header.start.dim != dim:
            raise RefusedError(
                f"{config.file}: training.dim is {dim} but the store was started from "
                f"{header.start.name}, which has {header.start.dim}; set it back"
            )
        return False
    if header.has_published and not retrain:
        raise RefusedError(
            f"{config.file}: training.pretrained names {path.name}, which this space was not "
            'started from; run "glove-stream retrain" to start a new space, or set it back'
        )
    workers.report("reading pretrained vectors")
    words, vectors = read_vectors(path, dim, header.tokenizer, workers.beat)
    if 0 < config.counts.max_words < len(counts.rows) + len(words):
        raise RefusedError(
            f"{config.file}: counts.max_words leaves no room for the {len(words):,} words of "
            f"{path.name}; raise it, or cut the file short"
        )
    with counts.batch(config.counts.min_count, config.counts.max_words) as batch:
        batch.start_from(words, vectors)
        header.start, header.space, header.spelling = Start(path.name, dim), new_space(), None
    log.info("starting from %d words of %s", len(words), path)
    return True
