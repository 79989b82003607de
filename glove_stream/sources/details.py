"""Keeping the documents' details in step with the ledger: only what counts has any."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice

import msgspec
import numpy as np
from msgspec.structs import replace

from glove_stream.config import ALL_FIELDS, Config
from glove_stream.documents.details import DetailsTable, Journal
from glove_stream.documents.spans import Spans, to_spans
from glove_stream.documents.table import Documents
from glove_stream.machine.arrays import Array, Bools, Longs
from glove_stream.storage.header import SourceState, new_space
from glove_stream.storage.transaction import Transaction
from glove_stream.text.formats.reader import Details
from glove_stream.text.tokens.redaction import Redactor
from glove_stream.text.values import Document

_DOCUMENTS_AT_ONCE = 4096


def kept_for(config: Config) -> str:
    """The settings that say what the details hold, or the empty string if there are to be none."""
    if not config.search.searchable:
        return ""
    tags = config.input.tags, *(rule.tags for rule in config.input.rules)
    return msgspec.json.encode((config.search, list(filter(None, tags)))).decode()


class DetailsKeeper:
    def __init__(
        self,
        txn: Transaction,
        documents: Documents,
        state: SourceState,
        redactor: Callable[[], Redactor | None],
    ) -> None:
        """`redactor` gives None while no word is blocked."""
        self._documents, self._sources, self._state = documents, state, state.details
        self._table, self.journal = DetailsTable(txn), Journal(txn, state.details)
        self._redactor, self._window = redactor, state.window
        self._changed: list[int] = []

    def __bool__(self) -> bool:
        return bool(self._state.kept_for)

    def are_due(self, rows: Array) -> Bools:
        """Whether each counts, and has no details or those of earlier settings."""
        is_stale = rows["details_generation"] != self._state.generation
        return self._documents.is_live(rows) & is_stale & bool(self)

    def keep(self, ids: Longs, details: Sequence[Details], follows: Longs) -> None:
        """`follows` has the stretch before each later stretch of a long document, and else 0."""
        table, details = self._table, list(details)
        for place, redacted in self._redacted(details):
            details[place] = redacted
        for document, new, earlier in zip(ids.tolist(), details, follows.tolist(), strict=True):
            if earlier and (before := table.get(earlier)):
                new.first = before.first or earlier
                table.put(earlier, replace(before, next=document))
            old = table.get(document)
            new.next = old.next if old else 0
            if new != old:
                table.put(document, new)
                self._changed.append(new.first or document)
        self._documents.set(ids, details_generation=self._state.generation)

    def follow_settings(self, config: Config) -> None:
        """Drop what the present settings do not need. The files must then be read again."""
        state, shown = self._state, config.search.show
        state.kept_for, state.generation = kept_for(config), state.generation + 1
        state.begin_lineage()
        self.journal.drop_up_to(state.changes)
        state.changes += 1
        dropped = []
        for document, details in self._table.items():
            if not self:
                dropped.append(document)
            elif details.fields and ALL_FIELDS not in shown:
                fields = {name: v for name, v in details.fields.items() if _is_among(name, shown)}
                self._table.put(document, replace(details, fields=fields))
        self._drop(np.array(dropped, np.int64))

    def redact_all(self) -> None:
        """After a word has been blocked. It reads all details."""
        self._state.redaction, items = (
            new_space() if self._state.lineage else "",
            self._table.items(),
        )
        while some := list(islice(items, _DOCUMENTS_AT_ONCE)):
            for place, redacted in self._redacted([details for _, details in some]):
                self._table.put(some[place][0], redacted)

    def ids(self) -> Iterator[str]:
        """Those that come from keys."""
        return filter(None, (details.id for _, details in self._table.items()))

    def finish(self, moved: Spans) -> None:
        documents = self._documents
        if self:
            ids = np.concatenate(documents.restated)
            if self._sources.window != self._window:
                expired = documents.where(
                    lambda rows: (rows["details_generation"] != 0) & ~documents.is_live(rows)
                )
                ids = np.append(ids, expired)
            self._drop(np.unique(ids[~documents.is_live(documents.get(ids))]))
            self.journal.note(to_spans(np.sort(np.array(self._changed, np.int64))), moved)
        self._table.finish()

    def _drop(self, ids: Longs) -> None:
        for document in ids.tolist():
            if details := self._table.get(document):
                self._table.put(document, None)
                self._changed.append(details.first or document)
        self._documents.set(ids, details_generation=0)

    def _redacted(self, details: list[Details]) -> Iterator[tuple[int, Details]]:
        """Those that hold a blocked word, each with its index."""
        if (redactor := self._redactor()) is None:
            return
        parts = [part for each in details for part in (each.text, _other_text(each))]
        for place in dict.fromkeys(part // 2 for part in redactor.holders(parts)):
            each, text = details[place], redactor.text
            fields = {
                name: text(value) if isinstance(value, str) else [*map(text, value)]
                for name, value in each.fields.items()
            }
            yield (
                place,
                replace(
                    each,
                    text=redactor.document(each.text),
                    tags=tuple((field, text(value)) for field, value in each.tags),
                    fields=fields,
                    headings=each.headings and [*map(text, each.headings)],
                ),
            )


def _other_text(details: Details) -> Document:
    values = ([v] if isinstance(v, str) else v for v in details.fields.values())
    tags = (value for _, value in details.tags)
    return " ".join(chain(tags, *values, details.headings or ()))


def _is_among(name: str, shown: Sequence[str]) -> bool:
    """A field of an object is named by a dotted path."""
    return any(f"{name}.".startswith(f"{each}.") for each in shown)
