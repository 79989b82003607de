"""`forget --purge`: removing every trace of forgotten text. The header notes how far it has come.

First the spellings with no text left are erased, and the model is begun anew. Once that model is
published, the older versions are deleted and the store is rewritten.
"""

from glove_stream.config import Config
from glove_stream.counts.editor import CountsEditor
from glove_stream.machine.durable import sync_path
from glove_stream.machine.tracking import Tracker
from glove_stream.snapshots.versions import Versions
from glove_stream.sources.change import Change
from glove_stream.sources.removal.forgetting import withhold_reasons
from glove_stream.storage import generations
from glove_stream.storage.copying import Copier
from glove_stream.storage.database import Database
from glove_stream.storage.header import PublishState, write_header


def request(change: Change, publishing: PublishState) -> None:
    withhold_reasons(change.ledger)
    publishing.purge = "erasing"


def begin(config: Config, counts: CountsEditor, versions: Versions) -> None:
    """The forgotten text has been subtracted. The caller then starts a new model."""
    publishing = counts.header.publishing
    config.checkpoint_file.unlink(missing_ok=True)
    sync_path(config.state_dir)
    with counts.batch(config.counts.min_count, config.counts.max_words) as batch:
        batch.words.erase_retired()
        batch.note_forgetting()
        publishing.purge = "retraining"
        publishing.purged_version = max(versions.last_version, publishing.last_version)


def end(config: Config, counts: CountsEditor, versions: Versions, tracker: Tracker) -> None:
    """The store is replaced, so `counts` is of no more use."""
    publishing = counts.header.publishing
    versions.remove_up_to(publishing.purged_version)
    counts.fold_fully()
    # Record by record, since LMDB's own copy takes whole pages, with any stale bytes at their ends.
    with (
        generations.new_generation(config.state_dir) as folder,
        counts.database.reading() as old,
        Database(folder, writable=True, is_new=True) as new,
    ):
        Copier(old, new, tracker, "compacting").copy(*old.tables)
        publishing.purge = ""
        with new.writing() as txn:
            write_header(txn, counts.header)
