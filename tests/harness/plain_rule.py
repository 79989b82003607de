"""The rule of docs/identity.md, said plainly: no hashes, samples, batches or store.

A line is anything that can be compared and has a `key`, a `group`, a `day` and `is_bad`. The key,
the group and the day are None where the settings do not use them. No text here is short.
"""

from dataclasses import dataclass, field
from itertools import count, groupby

RUN = 8
_serials = count(1)


@dataclass(eq=False)
class Text:
    latest: list = field(default_factory=list)
    all_ids: list = field(default_factory=list)
    names: set = field(default_factory=set)
    serial: int = field(default_factory=_serials.__next__)


@dataclass(eq=False)
class Document:
    line: object
    owner: Text
    day: int | None = None
    rank: tuple | None = None
    """From when it is first read until no path holds it."""
    basket: tuple | None = None
    """While its tokens count: their day, and a number shared with those they pair with."""
    is_forgotten: bool = False
    serial: int = field(default_factory=_serials.__next__)


def lines_of(documents):
    return [document.line for document in documents]


def starts_with(first, second):
    return bool(second) and first[: len(second)] == second


def share_in_runs(first, second, run):
    shorter, longer = sorted((first, second), key=len)
    runs = {tuple(longer[n : n + run]) for n in range(len(longer) - run + 1)}
    shared = [n for n in range(len(shorter) - run + 1) if tuple(shorter[n : n + run]) in runs]
    return len({place for n in shared for place in range(n, n + run)}) / max(1, len(shorter))


class PlainRule:
    def __init__(self, replaces, keep_days):
        self.replaces, self.keep_days, self.first_day = replaces, keep_days, 0
        self.texts, self.current = [], {}
        self.held = {}
        """By path: its text and its documents, when it was last seen."""

    def counted(self):
        """The lines that count, by basket."""
        baskets = {}
        for each in self.documents():
            if each.basket and each.basket[0] >= self.first_day:
                baskets.setdefault(each.basket, []).append(each.line)
        return list(baskets.values())

    def run(self, files, today):
        before = {name: documents for name, (_, documents) in self.held.items()}
        for name, lines in sorted(files.items()):
            if name not in self.held or lines != lines_of(self.held[name][1]):
                self._identify(name, lines, files)
            self._count(self.held[name][1], today)
        for name in files if self.replaces else ():
            for each in set(before.get(name, ())) - self._held_documents():
                each.rank = None
                each.basket = each.basket if each.line.key else None
        self._settle(files, today)

    def forget(self, name, files, today):
        going = [text for text in self.texts if name in text.names]
        elsewhere = self._held_documents(but=going)
        for each in self._with_equal_records(going):
            if each.owner in going or each not in elsewhere:
                each.is_forgotten, each.basket = True, None
        self._settle(files, today)

    def undo(self, name, files, today):
        for each in self._with_equal_records([text for text in self.texts if name in text.names]):
            each.is_forgotten = False
        self._settle(files, today)

    def keep_forgotten_out(self, later):
        """This is a backup, and takes the place of a later state."""
        ours = {each.serial: each for each in [*self.texts, *self.documents()]}
        for text in later.texts:
            has_grown = any(each.serial not in ours for each in text.all_ids)
            if has_grown and any(each.is_forgotten for each in text.all_ids):
                twin = Text(names=set(text.names))
                for each in text.all_ids:
                    twin.all_ids.append(ours.setdefault(each.serial, Document(each.line, twin)))
                twin.latest = [ours[each.serial] for each in text.latest]
                self.texts.append(twin)
        for each in (each for each in later.documents() if each.is_forgotten):
            own = ours[each.serial]
            own.is_forgotten, own.basket = True, None
            if later.current.get(each.line.key) is each:
                self.current.get(each.line.key, own).basket = None
                own.rank, self.current[each.line.key] = each.rank, own

    def _identify(self, name, lines, files):
        own, held = self.held.get(name, (None, []))
        forms = [(own, held)] if held else []
        forms += [(text, text.latest) for text in [own, *self.texts[::-1]] if text]
        starts = [
            (min(len(lines), len(form)), text, form)
            for text, form in forms
            if starts_with(lines, lines_of(form)) or starts_with(lines_of(form), lines)
        ]
        is_edit = own not in [None, *(text for _, text, _ in starts)] and any(
            share_in_runs(lines, each, min(RUN, max(1, max(len(lines), len(each)) // RUN))) >= 0.5
            for each in map(lines_of, (held, own.latest, own.all_ids))
        )
        starts.sort(key=lambda start: (start[0], lines_of(start[2]) == lines), reverse=True)
        is_edit &= not (starts and lines_of(starts[0][2]) == lines)
        base = starts[0] if starts and not is_edit else None
        continued = [(own, held)] * is_edit + [(text, form) for _, text, form in starts]
        continued += [
            (text, form)
            for text, form in (() if base and base[0] == len(lines) else forms)
            if any(share_in_runs(lines, lines_of(each), RUN) > 0.5 for each in (form, text.all_ids))
        ]
        free = [each for text, form in continued for each in form + text.all_ids]
        free = [
            *dict.fromkeys(free + [each for each in (own.all_ids if own else ()) if each.is_forgotten])
        ]

        if not lines:
            text = own or Text()
        elif base and (base[2] == base[1].latest or base[0] == len(lines)):
            text = base[1]
        elif (base or is_edit) and (held == own.latest or own.names == {name}):
            text = own
        else:
            self.texts.append(text := Text())
        documents = []
        for line in lines:
            known = next((each for each in free if each.line == line), None)
            documents.append(free.pop(free.index(known)) if known else Document(line, text))
        if len(lines) > (base[0] if base else 0):
            text.latest = documents
        text.all_ids = [*dict.fromkeys(text.all_ids + documents)]
        text.names |= {name} if lines else set()
        moved = {text for text, _ in continued} - {own}
        for other, (its_text, _) in list(self.held.items()):
            if other not in files and its_text in moved:
                del self.held[other]
        self.held[name] = text, documents

    def _count(self, documents, today):
        good = [each for each in documents if not each.line.is_bad and not each.is_forgotten]
        for each in good:
            each.day = each.day or each.line.day or today
            arrival = next(_serials)
            each.rank = each.rank or (
                (each.line.day or today, arrival) if self.replaces else (0, -arrival)
            )
        new = [each for each in good if not each.line.key and not each.basket]
        best = {each.line.key: each for each in sorted(good, key=lambda each: each.rank)}
        for key, each in best.items():
            if key and self._beats(each, current_id := self.current.get(key)):
                (current_id or each).basket, self.current[each.line.key] = None, each
                new.append(each)
        members = [each for each in good if each in new or each.basket]
        members.sort(key=lambda each: each.line.group or 0)
        for _, basket in groupby(members, lambda each: each.line.group or each):
            if {*(basket := list(basket))} & {*new}:
                shared = basket[0].day, next(_serials)
                for each in basket:
                    each.basket = shared

    def _beats(self, document, current_id):
        if current_id is None or not (current_id.basket or current_id.is_forgotten):
            return True
        same = [each.rank for each in self._contenders(current_id) if each.line == current_id.line]
        return (
            not current_id.is_forgotten
            and all(document.rank > rank for rank in same)
            and document.line != current_id.line
        )

    def _settle(self, files, today):
        for key, current_id in list(self.current.items()):
            if not (self._contenders(current_id) or current_id.is_forgotten):
                self.current.pop(key).basket = None
        for name in sorted(files.keys() & self.held.keys()):
            self._count(self.held[name][1], today)
        days = [each.basket[0] for each in self.documents() if each.basket]
        if self.keep_days and days:
            self.first_day = max(self.first_day, max(days) - self.keep_days)

    def _contenders(self, current_id):
        same_key = (each for each in self.documents() if each.line.key == current_id.line.key)
        return [each for each in same_key if each.rank and not each.is_forgotten]

    def _with_equal_records(self, texts):
        all_ids = [each for text in texts for each in text.all_ids]
        current = [self.current.get(each.line.key, each) for each in all_ids]
        return {*all_ids, *(w for w, each in zip(current, all_ids, strict=True) if w.line == each.line)}

    def documents(self):
        return [each for text in self.texts for each in text.all_ids if each.owner is text]

    def _held_documents(self, but=()):
        return {each for text, held in self.held.values() if text not in but for each in held}
