"""Keeping the documents' details in step with the ledger: only what counts has any."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice

import msgspec
import numpy as np
from msgspec.structs import replace

from glove_stream.config import ALL_FIELDS, Config, Search
from glove_stream.documents.details import (
    Journal,
    QueryPair,
    StoredLabel,
    details_table,
    labels_table,
    pairs_table,
)
from glove_stream.documents.spans import Spans, to_spans
from glove_stream.documents.table import Documents, has_details
from glove_stream.machine.arrays import Array, Bools, Longs
from glove_stream.storage.header import SourceState, new_space
from glove_stream.storage.transaction import Transaction
from glove_stream.text.formats.reader import Details
from glove_stream.text.tokens.redaction import Redactor
from glove_stream.text.values import Document

_DOCUMENTS_AT_ONCE = 4096


class _KeptFor(msgspec.Struct, frozen=True):
    search: Search = Search()
    tags: tuple[tuple[str, ...], ...] = ()
    label: str = ""


def kept_for(config: Config) -> str:
    """The settings that say what is kept, or the empty string if nothing is to be."""
    settings = _KeptFor(label=config.training.label)
    if config.search.searchable:
        tags = config.input.tags, *(rule.tags for rule in config.input.rules)
        settings = replace(settings, search=config.search, tags=tuple(filter(None, tags)))
    return "" if settings == _KeptFor() else msgspec.json.encode(settings).decode()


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
        self._table, self.journal = details_table(txn), Journal(txn, state.details)
        self.labels, self.pairs = labels_table(txn), pairs_table(txn)
        self._redactor, self._window = redactor, state.window
        self._changed: list[int] = []

    def __bool__(self) -> bool:
        return bool(self._state.kept_for)

    def are_due(self, rows: Array) -> Bools:
        """Whether each counts, and has no details or those of earlier settings."""
        is_stale = rows["details_generation"] != self._state.generation
        return self._documents.is_live(rows) & is_stale & ~rows["is_pair"] & bool(self)

    def note_kept(self, ids: Longs) -> None:
        self._documents.set(ids, details_generation=self._state.generation)

    def note_changed(self, ids: Longs) -> None:
        self._changed += ids.tolist()

    def keep_labels(self, ids: Longs, labels: Sequence[str]) -> None:
        """The empty string is no label."""
        redactor, state = self._redactor(), self._state
        names = {name: redactor.text(name) if redactor else name for name in set(labels)}
        for document, name in zip(ids.tolist(), map(names.__getitem__, labels), strict=True):
            if name != self.label_of(document):
                state.label_changes += 1
                self.labels.pop(document)
                if name:
                    self.labels.put(document, StoredLabel(name, state.label_changes))

    def label_of(self, document: int) -> str:
        return label.name if (label := self.labels.get(document)) else ""

    def note_ignored(self, holders: Longs, labels: Sequence[str]) -> None:
        """Some records were left out for the `holders` of their keys, perhaps with other labels."""
        theirs = map(self.label_of, holders.tolist())
        self._state.ignored_corrections += sum(
            a not in ("", b) for a, b in zip(labels, theirs, strict=True)
        )

    def keep_pairs(self, ids: Longs, pairs: Sequence[QueryPair]) -> None:
        if redactor := self._redactor():
            for place in redactor.holders([pair.query for pair in pairs]):
                pairs[place].query = redactor.document(pairs[place].query)
        for document, pair in zip(ids.tolist(), pairs, strict=True):
            self.pairs.put(document, pair)
        self._state.pair_changes += len(ids)
        self._documents.set(ids, is_pair=True)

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

    def follow_settings(self, config: Config) -> None:
        """Drop what the present settings do not need. The files must then be read again."""
        state, search, label = self._state, config.search, config.training.label
        before = msgspec.json.decode(state.kept_for or "{}", type=_KeptFor)
        state.kept_for, state.generation = kept_for(config), state.generation + 1
        if search.searchable > before.search.searchable or label not in ("", before.label):
            state.complete_from = state.generation
        state.begin_lineage()
        self.journal.drop_up_to(state.changes)
        state.changes += 1
        for document, details in self._table.items():
            if not search.searchable:
                self._table.pop(document)
            elif details.fields and ALL_FIELDS not in search.show:
                fields = {n: v for n, v in details.fields.items() if _is_among(n, search.show)}
                self._table.put(document, replace(details, fields=fields))
        for document, _ in self.labels.items() if label != before.label else ():
            self.labels.pop(document)
            state.label_changes += 1

    def redact_all(self) -> None:
        """After a word has been blocked. It reads all details."""
        self._state.redaction = new_space() if self._state.lineage else ""
        items = self._table.items()
        while some := list(islice(items, _DOCUMENTS_AT_ONCE)):
            for place, redacted in self._redacted([details for _, details in some]):
                self._table.put(some[place][0], redacted)
        labels, pairs = dict(self.labels.items()), dict(self.pairs.items())
        self.keep_labels(np.array([*labels], np.int64), [each.name for each in labels.values()])
        self.keep_pairs(np.array([*pairs], np.int64), [*pairs.values()])

    def ids(self) -> Iterator[str]:
        """Those that come from keys."""
        return filter(None, (details.id for _, details in self._table.items()))

    def finish(self, moved: Spans) -> None:
        documents = self._documents
        if self._state.has_any:
            ids = np.concatenate(documents.restated)
            if self._sources.window != self._window:
                ids = np.append(
                    ids, documents.where(lambda rows: has_details(rows) & ~documents.is_live(rows))
                )
            self._drop(np.unique(ids[~documents.is_live(documents.get(ids))]))
        if self:
            self.journal.note(to_spans(np.sort(np.array(self._changed, np.int64))), moved)
        for table in (self._table, self.labels, self.pairs):
            table.finish()

    def _drop(self, ids: Longs) -> None:
        for document in ids.tolist():
            if details := self._table.pop(document):
                self._changed.append(details.first or document)
            self._state.label_changes += bool(self.labels.pop(document))
            self._state.pair_changes += bool(self.pairs.pop(document))
        self._documents.set(ids, details_generation=0, is_pair=False)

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
