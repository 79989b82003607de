"""Training from Python: the daemon's own pipeline, in the caller's process."""

import datetime
import os
import tempfile
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import msgspec

from glove_stream.config import Config, Settings, load_config, load_leniently, make_config
from glove_stream.errors import GloveStreamError, NoVectorsError
from glove_stream.machine.durable import replacing
from glove_stream.service import oneshot
from glove_stream.service.lock import refuse_if_running
from glove_stream.service.progress import progress_bars
from glove_stream.snapshots.layout import LATEST, MANIFEST
from glove_stream.snapshots.queries import is_several
from glove_stream.snapshots.reader import Snapshot, in_memory, open_snapshot
from glove_stream.text.dates import read_day
from glove_stream.text.formats.listed import GivenDocuments, as_id
from glove_stream.text.formats.records import tags_of
from glove_stream.text.values import column_of

Dates = str | datetime.date | Iterable[Any] | None
"""One for all documents, or one for each."""


Pairs = Iterable[tuple[Any, str | int]]


class Stream:
    """Vectors that grow with each update, in a folder that the commands can use as well.

    Settings go by their keys in `config.toml`, as in `Stream("site", dim=50, min_count=2)`. A new
    folder gets a `config.toml` that holds them; in an existing one they override it.
    """

    def __init__(self, folder: str | os.PathLike[str], **settings: Any) -> None:
        file, sections = Path(folder, "config.toml"), _by_section(settings)
        if file.exists():
            self._config = load_config(file, sections)
            _warn_if_only_overridden(self._config)
        elif any(Path(folder, each, MANIFEST).is_file() for each in ("", LATEST)):
            raise GloveStreamError(
                f"{folder} holds a saved snapshot, which has no text to carry on from. To start "
                'from its vectors, write them out with open_snapshot(folder).export("start.txt"), '
                'and use Stream with a new folder and pretrained="start.txt"'
            )
        else:
            self._config = make_config(file, sections)
            file.parent.mkdir(parents=True, exist_ok=True)
            with replacing(file) as out:
                out.write(msgspec.toml.encode(sections))
        refuse_if_running(self._config)
        self.last_id: int | None = None
        """The source id of the last update, for `glove-stream forget --id`."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Nothing is held between updates."""

    def update(
        self,
        documents: Iterable[Any],
        date: Dates = None,
        *,
        ids: Iterable[str | int] | None = None,
        fields: Mapping[str, Iterable[Any]] | None = None,
        tags: Mapping[str, Any] | None = None,
        pairs: Pairs = (),
    ) -> Snapshot:
        """Count strings or lists of tokens, train, publish, and return the latest snapshot.

        `ids` and each column of `fields` have an item for each document, and `date` may. `tags`
        hold for all. A document replaces any that has its id. Each of `pairs` is a query and the id
        of its answer. If anything fails, none counts.
        """
        dates = column_of(date, "dates") if is_several(date) else None
        day = None if date is None or dates is not None else read_day(date)
        if not hasattr(fields := {} if fields is None else fields, "items"):
            raise TypeError('fields must give each name its column, as in {"team": teams}')
        given = GivenDocuments(
            column_of(documents, "documents"),
            None if ids is None else column_of(ids, "ids"),
            dates,
            {str(name): column_of(each, f"values for {name!r}") for name, each in fields.items()},
            tags_of((tags or {}).items()),
            column_of(pairs, "pairs"),
        )
        with progress_bars() as on_progress:
            self.last_id, why_not, notes = oneshot.update(self._config, given, day, on_progress)
        for note in notes:
            warnings.warn(note, stacklevel=2)
        if why_not:
            raise NoVectorsError(f"the documents are counted, but there are no vectors: {why_not}")
        return open_snapshot(self._config.snapshots_dir)

    def remove(self, ids: str | int | Iterable[str | int]) -> Snapshot:
        """Take out documents, publish, and return the latest snapshot. They may be added again."""
        wanted = [as_id(id) for id in (column_of(ids, "ids") if is_several(ids) else [ids])]
        with progress_bars() as on_progress:
            notes = oneshot.remove(self._config, list(filter(None, wanted)), on_progress)
        for note in notes:
            warnings.warn(note, stacklevel=2)
        return open_snapshot(self._config.snapshots_dir)


def train(
    documents: Iterable[Any],
    *,
    date: Dates = None,
    ids: Iterable[str | int] | None = None,
    fields: Mapping[str, Iterable[Any]] | None = None,
    pairs: Pairs = (),
    **settings: Any,
) -> Snapshot:
    """Train on strings or lists of tokens, and keep only the snapshot. The rest as for `Stream`."""
    with tempfile.TemporaryDirectory(prefix="glove-stream-") as folder:
        stream = Stream(folder, **settings)
        return in_memory(stream.update(documents, date, ids=ids, fields=fields, pairs=pairs))


def _warn_if_only_overridden(config: Config) -> None:
    saved, _ = load_leniently(config.file)
    for key in ("search.searchable", "training.label"):
        if config.value_of(key) not in (saved.value_of(key), False, ""):
            warnings.warn(
                f"set {key} in {config.file} too; else any command that writes drops what the "
                "store has kept for it",
                stacklevel=3,
            )


def _by_section(settings: dict[str, Any]) -> dict[str, dict[str, Any]]:
    defaults: dict[str, dict[str, Any]] = msgspec.to_builtins(Settings())
    section_of = {key: name for name, keys in defaults.items() for key in keys}
    sections: dict[str, dict[str, Any]] = {}
    for key, value in settings.items():
        if key == "pretrained" and value:  # a config's paths start at its own folder
            value = Path(value).expanduser().absolute()
        if key == "teacher" and value and os.path.isdir(os.path.expanduser(value)):
            value = Path(value).expanduser().absolute()
        if key not in section_of:
            raise TypeError(f"unknown setting {key!r}; the settings are {', '.join(section_of)}")
        if value is not None:
            plain = msgspec.to_builtins(value, enc_hook=_plain)
            sections.setdefault(section_of[key], {})[key] = plain
    return sections


def _plain(value: Any) -> Any:
    """Convert numpy scalars, which a parameter search passes in, to Python's own."""
    return value.tolist() if hasattr(value, "tolist") else os.fspath(value)
