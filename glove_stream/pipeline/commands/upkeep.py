"""Carrying out the commands, between two steps. Doing one twice, as after a crash, does no harm."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from glove_stream.display import byte_size, printable
from glove_stream.documents.tags import read_tag
from glove_stream.errors import RefusedError
from glove_stream.pipeline.commands import messages
from glove_stream.pipeline.cycle import Pipeline
from glove_stream.snapshots.versions import Versions
from glove_stream.sources.change import Change
from glove_stream.sources.removal import expiry, forgetting
from glove_stream.sources.removal.deferred import resolve_deferred
from glove_stream.storage import generations
from glove_stream.storage.database import DATA_FILE
from glove_stream.text.dates import iso_day
from glove_stream.text.formats.records import key_of
from glove_stream.text.tokens.tokenizer import Tokenizer


class StartedCommand(NamedTuple):
    """A command whose answer is ready once the pipeline has no step left to take for it."""

    answer: Callable[[], str]
    needs_steps: bool = True
    needs_training: bool = True


def release(versions: Versions, command: messages.ReleaseCommand) -> str:
    """These touch only the snapshots, so they can be carried out in the middle of any step."""
    match command:
        case messages.Rollback(version):
            versions.rollback(version)
            return f'latest is version {version} until "glove-stream resume"'
        case messages.Resume():
            versions.resume()
            return f"releases are on; latest is version {versions.latest}"
        case messages.Pin(version, pinned):
            versions.set_pinned(version, pinned)
            return f"version {version} is {'pinned' if pinned else 'no longer pinned'}"


def forget(pipeline: Pipeline, command: messages.Forget) -> StartedCommand:
    pipeline.intake.start_over()
    with pipeline.change() as change:
        lines = _forget(change, command, pipeline.header.settings.tokenizer)
        resolve_deferred(change)
    return _once_shown(pipeline, lines)


def retrain(pipeline: Pipeline, command: messages.Retrain, space_before: str | None) -> StartedCommand:
    """The pipeline has just been opened for this."""
    totals, publishing = pipeline.header.totals, pipeline.header.publishing
    versions = pipeline.versions
    space = space_before or publishing.space
    if not totals.has_vectors and not pipeline.pending.training:
        raise RefusedError('there are no pairs to train on; add text and run "glove-stream run"')
    if command.new_space:
        with pipeline.change() as change:
            if totals.start and not command.training.pretrained:
                change.batch.words.start_from(None, [], np.empty((0, totals.start.dim), np.float32))
                publishing.begin_anew()
            change.batch.words.drop_retired_rows()
            pipeline.publisher.leave_space()
        pipeline.learner.start_afresh()

    def answer() -> str:
        where = "the same space" if space == publishing.space else "a new space"
        held = f"; {hold.reason}" if (hold := versions.control.hold) else ""
        return f"retrained: version {versions.last_version}, in {where}{held}"

    return StartedCommand(answer)


def expire(pipeline: Pipeline, command: messages.Expire) -> StartedCommand:
    with pipeline.change() as change:
        window = expiry.confirmed_window(change, command.keep_days)
        tokens = change.batch.tokens_before(window)
        if command.is_confirmed:
            expiry.confirm(change, command.keep_days)
    if not tokens:
        return StartedCommand(lambda: "no text is older than counts.keep_days allows", False)
    text = f"{tokens:,} tokens from before {iso_day(max(window))}"
    if not command.is_confirmed:
        return StartedCommand(lambda: f"{text} would expire; add --yes to let them go", False)
    return _once_shown(pipeline, [f"{text} have expired"])


def compact(pipeline: Pipeline) -> StartedCommand:
    """The pipeline is then of no more use, as its store has been replaced."""
    if pipeline.learner.needs_checkpoint:
        pipeline.learner.save()  # lets the store drop what it keeps for a crash
    pipeline.versions.retire(pipeline.config.snapshots)
    before = pipeline.database.file_bytes()
    pipeline.counts.fold_fully()
    with generations.new_generation(pipeline.config.state_dir) as folder:
        pipeline.database.copy_to(folder)
    after = (folder / DATA_FILE).stat().st_size
    answer = f"the store went from {byte_size(before)} to {byte_size(after)}"
    return StartedCommand(lambda: answer, needs_steps=False)


def _forget(change: Change, command: messages.Forget, tokenizer: Tokenizer) -> list[str]:
    """All that can be refused is looked up before anything changes."""
    undo, key = command.undo, command.key
    sources = forgetting.find_sources(change.ledger, command.names, command.ids, undo)
    record = forgetting.find_record(change, key_of(key, tokenizer), undo) if key else None
    tags = list(map(read_tag, command.where))
    tagged = forgetting.find_tagged(change, tags, undo) if tags else None
    words = [change.batch.words.spelling(word) for word in command.words]
    if undo:
        lines = forgetting.readmit(change, sources)
    else:
        lines = forgetting.forget(change, sources, command.names)
    if record:
        lines.append(forgetting.forget_record(change, record, undo))
    if tagged is not None:
        lines += [
            forgetting.forget_tagged(change, tagged, undo),
            *change.tags.notes(tags, change.documents),
        ]
    for word in words:
        if undo:
            change.batch.words.unblock(word)
            lines.append(f"{printable(word)} counts again in new text")
        else:
            change.batch.words.purge(word)
            change.batch.note_forgetting()
            lines.append(f"forgot the word {printable(word)} and blocked it")
    if (record or words or tags) and not undo:
        forgetting.withhold_reasons(change.ledger)
    return lines


def _once_shown(pipeline: Pipeline, lines: list[str]) -> StartedCommand:
    versions = pipeline.versions

    def answer() -> str:
        pending, why_not = pipeline.pending, []
        if versions.latest and versions.control.hold:
            why_not = ['latest is held and does not show this until "glove-stream resume"']
        elif versions.latest and (pending.epochs or pending.training):
            why_not = ["latest will show this once training has ended"]
        return "\n".join(lines + why_not)

    # Training from nothing that is under way already may go on for hours.
    return StartedCommand(answer, needs_training=pipeline.learner.is_trained)
