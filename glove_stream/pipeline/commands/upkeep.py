"""Carrying out the commands, between two steps. Doing one twice, as after a crash, does no harm."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from glove_stream.display import byte_size, printable
from glove_stream.errors import RefusedError, SnapshotError
from glove_stream.pipeline import purge as purging
from glove_stream.pipeline.commands import messages
from glove_stream.pipeline.cycle import Pipeline
from glove_stream.snapshots.reader import open_vectors
from glove_stream.snapshots.versions import Versions
from glove_stream.sources.change import Change
from glove_stream.sources.pairs import erase_with_their_answers
from glove_stream.sources.removal import expiry, forgetting
from glove_stream.sources.removal.deferred import resolve_deferred
from glove_stream.storage import generations
from glove_stream.storage.database import DATA_FILE
from glove_stream.text.dates import iso_day
from glove_stream.text.rules import ReadOptions
from glove_stream.text.values import read_tag


class StartedCommand(NamedTuple):
    """A command that is under way. Its answer is ready once the pipeline has no steps left."""

    answer: Callable[[], str]
    needs_steps: bool = True
    needs_training: bool = True


def release(versions: Versions, command: messages.ReleaseCommand) -> str:
    """These touch only the snapshots, so they can be carried out in the middle of any step."""
    match command:
        case messages.Rollback(version):
            versions.rollback(version)
            answer = f'latest is version {version} until "glove-stream resume"'
            if version <= versions.control.last_before_forget:
                return (
                    f"{answer}\nit was published before a forget, and may hold what was forgotten"
                )
            return answer
        case messages.Resume():
            versions.resume()
            return f"releases are on; latest is version {versions.latest}"
        case messages.Pin(version, pinned):
            versions.set_pinned(version, pinned)
            return f"version {version} is {'pinned' if pinned else 'no longer pinned'}"


def forget(pipeline: Pipeline, command: messages.Forget) -> StartedCommand:
    versions, last = pipeline.versions, pipeline.versions.last_version
    pipeline.intake.start_over()
    with pipeline.change() as change:
        lines, words = _forget(change, command, pipeline.intake.options)
    shown, detached = _once_shown(pipeline, lines), _detached_from_now(pipeline)

    def answer() -> str:
        pending = pipeline.pending
        is_unchanged = versions.last_version == last and not (pending.training or pending.epochs)
        older = [version for version in versions.kept if version <= last - is_unchanged]
        return "\n".join([shown.answer(), *detached(), *_still_held(versions, older, words)])

    return shown if command.undo else shown._replace(answer=answer)


def purge(pipeline: Pipeline, command: messages.Purge) -> StartedCommand:
    versions, last, state_dir = (
        pipeline.versions,
        pipeline.versions.last_version,
        pipeline.config.state_dir,
    )
    pipeline.intake.start_over()
    with pipeline.change() as change:
        lines, _ = _forget(change, command.forget, pipeline.intake.options)
        files = forgetting.files_with_forgotten_text(change)
        purging.request(change, pipeline.header.publishing)
    was_held, detached = versions.control.hold, _detached_from_now(pipeline)

    def answer() -> str:
        pinned = [version for version in versions.kept if version <= last]
        folders = [*generations.stray_folders(state_dir), *versions.root.glob("latest-*")]
        left = [f"the pinned {_versions(pinned)}; unpin, and purge again"] if pinned else []
        left += [f"the input files {files}" if files else "the input files"]
        left += [f"the folder {folder}" for folder in folders]
        left += ["backups, saved and exported vectors, copies on other hosts, and the log"]
        done = ["purged the store, the checkpoint and the older versions"]
        if was_held and not versions.control.hold:
            done.append(f"the hold has ended with its version; latest is version {versions.latest}")
        return "\n".join([*lines, *done, *detached(), *(f"not reached: {each}" for each in left)])

    return StartedCommand(answer)


def retrain(
    pipeline: Pipeline, command: messages.Retrain, space_before: str | None
) -> StartedCommand:
    """Train from nothing. The pipeline must have been opened with `retrain`."""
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
    """Compact the store. The pipeline must be closed afterwards, as its store has been replaced."""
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


def _forget(
    change: Change, command: messages.Forget, options: ReadOptions
) -> tuple[list[str], list[str]]:
    """Returns the lines of the answer, and the words as the store spells them.

    All that can be refused is looked up before anything changes.
    """
    undo, key = command.undo, command.key
    targets = forgetting.find_targets(change.ledger, command.names, command.ids, undo)
    records = forgetting.find_records(change, key, options, undo) if key else None
    tags = list(map(read_tag, command.where))
    tagged = forgetting.find_tagged(change, tags, undo) if tags else None
    words = [change.batch.words.spelling(word) for word in command.words]
    lines = (forgetting.readmit if undo else forgetting.forget)(change, targets)
    if records is not None:
        lines.append(forgetting.forget_record(change, records, undo))
    if tagged is not None:
        lines += [forgetting.forget_tagged(change, tagged, undo), *change.tags.notes(tags)]
    for word in words:
        if undo:
            change.batch.words.unblock(word)
            lines.append(f"{printable(word)} counts again in new text")
        else:
            change.batch.words.purge(word)
            change.batch.note_forgetting()
            lines.append(f"forgot the word {printable(word)} and blocked it")
    if words and not undo:
        change.details.redact_all()
        lines += forgetting.names_with_blocked_words(change)
    if (key or words or tags) and not undo:
        forgetting.withhold_reasons(change.ledger)
    resolve_deferred(change)
    if not undo and (erased := erase_with_their_answers(change)):
        lines.append(f"erased {erased:,} pairs whose answers are forgotten")
    return lines, words


def _detached_from_now(pipeline: Pipeline) -> Callable[[], list[str]]:
    """Gives a line that names the kept versions whose documents have since been taken out."""
    versions, detached = pipeline.versions, pipeline.publisher.documents.detached
    detached.clear()

    def lines() -> list[str]:
        kept, control = [each for each in detached if each in versions.kept], versions.control
        pinned = [each for each in kept if each in control.pinned]
        notes = [f"pinned: {', '.join(map(str, pinned))}"] if pinned else []
        notes += [f"held as latest: {versions.latest}"] if versions.latest in kept else []
        among = f" ({'; '.join(notes)})" if notes else ""
        return [f"took the documents out of the older {_versions(kept)}{among}"] if kept else []

    return lines


def _still_held(versions: Versions, older: list[int], words: list[str]) -> list[str]:
    if not older:
        return []
    holders = {word: list[int]() for word in words}
    for version in older if words else ():
        with suppress(SnapshotError):
            snapshot = open_vectors(versions.root, version)
            for word in filter(snapshot.__contains__, words):
                holders[word].append(version)
    return [
        *(f"{printable(w)} is still in the older {_versions(v)}" for w, v in holders.items() if v),
        f"words and vectors learned from it may remain in the older {_versions(older)}; "
        '"glove-stream forget --purge" removes every trace',
    ]


def _versions(numbers: list[int]) -> str:
    return f"version{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"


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
