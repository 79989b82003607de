"""The rule of docs/identity.md, said plainly: no hashes, samples, batches or store.

A line is anything that can be compared and has a `text`, a `key`, a `group`, a `day` and `is_bad`.
The key, the group and the day are None where the settings do not use them. No file here is short.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import count, groupby

RUN = 8
_serials = count(1)


@dataclass(eq=False)
class Text:
    latest: list = field(default_factory=list)
    documents: list = field(default_factory=list)
    held: dict = field(default_factory=dict)
    """By path, the documents that it has ever held."""


@dataclass(eq=False)
class Document:
    line: object
    """As it was first read."""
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


def texts_of(lines):
    return [line.text for line in lines]


def starts_with(first, second):
    return bool(second) and first[: len(second)] == second


def share_in_runs(first, second, run):
    shorter, longer = sorted((first, second), key=len)
    runs = {tuple(longer[n : n + run]) for n in range(len(longer) - run + 1)}
    shared = [n for n in range(len(shorter) - run + 1) if tuple(shorter[n : n + run]) in runs]
    return len({place for n in shared for place in range(n, n + run)}) / max(1, len(shorter))


def shares_short_runs(first, second):
    run = min(RUN, max(1, max(len(first), len(second)) // RUN))
    return share_in_runs(first, second, run) >= 0.5


def is_varied(items):
    return len(set(items)) >= 0.9 * max(1, len(items))


def is_reordered(items, known):
    return is_varied(known) and (Counter(items) & Counter(known)).total() >= 0.9 * len(known)


def fill(found, places, wanted, known, key):
    """Give each empty place the first known document that is not taken and has the wanted key."""
    for place in places:
        free = (
            each for each in known if key(each.line) == key(wanted[place]) and each not in found
        )
        found[place] = found[place] or next(free, None)


def by_values(line):
    return line


def by_text(line):
    return line.text


class PlainRule:
    def __init__(self, replaces, removes, keep_days):
        self.removes, self.present = removes, set()
        self.replaces, self.keep_days, self.first_day = replaces, keep_days, 0
        self.texts, self.current, self.aliases = [], {}, {}
        self.held = {}
        """By path: its text and its documents, when it was last seen."""
        self.last_files = {}
        self.forgotten_at = defaultdict(set)

    def counted(self):
        """The lines that count, by basket."""
        baskets = {}
        for each in self.documents():
            if each.basket and each.basket[0] >= self.first_day:
                baskets.setdefault(each.basket, []).append(each.line)
        return list(baskets.values())

    def placed(self):
        """The lines that count, each with the paths and line numbers that may stand for it."""
        places, equals = {}, defaultdict(set)
        for name in sorted(self.present, key=lambda name: (len(name), name), reverse=True):
            for number, each in enumerate(self.held[name][1], 1):
                places[each] = {(name, number)}
                equals[each.line] |= set() if each.is_forgotten else {(name, number)}
        return [
            (
                each.line,
                (equals[each.line] if each.line.key else places.get(each)) or {(None, None)},
            )
            for each in self.documents()
            if each.basket and each.day >= self.first_day
        ]

    def run(self, files, today, may_remove=True):
        left, self.deleted = set(), set()
        for name, lines in sorted(files.items()):
            if name not in self.held or lines != self.last_files.get(name):
                left |= self._identify(name, lines, files)
            self._count(self.held[name][1], today)
        self.last_files = dict(files)
        if files or not (self.removes and may_remove):  # an empty folder may be a lost mount
            self.present = set(files)
        for name in (
            self.held.keys() - files.keys() if self.removes and may_remove and files else ()
        ):
            self.deleted.update(self.held.pop(name)[1])
            for text in () if self.replaces else self.texts:
                self.deleted.update(text.held.get(name, ()))
        left = (left if self.replaces else set()) | (
            self.deleted if self.removes and may_remove else set()
        )
        in_files = {each for name in files for each in self.held[name][1]}
        for each in left - in_files:
            each.rank = None
            each.basket = each.basket if each.line.key else None
        self._settle(files, today)

    def forget(self, name, files, today):
        going, newly = [text for text in self.texts if name in text.held], []
        elsewhere = {
            each for text, held in self.held.values() if text not in going for each in held
        }
        for each in self._ever_held(name, going):
            if (each.owner in going or each not in elsewhere) and not each.is_forgotten:
                each.is_forgotten, each.basket = True, None
                self._note_forgotten(each.owner)
                newly.append(each)
        for each in (each for each in newly if self.current.get(each.line.key) is each):
            equal = (other for other in elsewhere if other.line == each.line and other.rank)
            if any(other.serial < each.serial and not other.is_forgotten for other in equal):
                del self.current[each.line.key]
        for text in going:
            self._note_forgotten(text)
        self._settle(files, today)

    def undo(self, name, files, today):
        texts = [text for text in self.texts if any(each.is_forgotten for each in text.documents)]
        for each in self._ever_held(name, texts):
            each.is_forgotten = False
        self._settle(files, today)

    def keep_forgotten_out(self, later):
        """This is a backup, and takes the place of another state."""
        ours = {}
        for text in later.texts:
            if any(each.is_forgotten for each in text.documents):
                found = self._same_documents(text)
                found = [
                    ours.get(theirs, own) for theirs, own in zip(text.documents, found, strict=True)
                ]
                twin = Text()
                for theirs, own in zip(text.documents, found, strict=True):
                    twin.documents.append(
                        ours.setdefault(theirs, own or Document(theirs.line, twin))
                    )
                if None in found:
                    self._add_twin(twin, text, ours)
        for theirs, own in ours.items():
            if theirs.is_forgotten:
                own.is_forgotten, own.basket = True, None
                self._note_forgotten(own.owner)
                if self.current.get(own.line.key) is own:
                    del self.current[own.line.key]
        for theirs, own in ours.items():
            if theirs.is_forgotten and later.current.get(theirs.line.key) is theirs:
                self.current.get(theirs.line.key, own).basket = None
                own.rank, self.current[theirs.line.key] = theirs.rank, own
        self.aliases |= {line: ours[each] for line, each in later.aliases.items() if each in ours}

    def documents(self):
        return [each for text in self.texts for each in text.documents if each.owner is text]

    def _same_documents(self, text):
        lines = lines_of(text.documents)
        alike = (
            each
            for each in self.texts
            if each.held.keys() & text.held.keys()
            or lines_of(each.latest) == lines_of(text.latest)
            or share_in_runs(lines, lines_of(each.documents), RUN) > 0.5
        )
        known = sorted({d for each in alike for d in each.documents}, key=lambda d: d.serial)
        found = [next((d for d in known if d.serial == e.serial), None) for e in text.documents]
        fill(found, range(len(lines)), lines, known, by_values)
        left = [n for n, each in enumerate(text.documents) if each.is_forgotten and not found[n]]
        fill(found, left, lines, known, by_text)
        self.aliases |= {lines[n]: found[n] for n in left if found[n]}
        return found

    def _add_twin(self, twin, text, ours):
        twin.latest = [ours[each] for each in text.latest]
        twin.held = {name: {ours[each] for each in held} for name, held in text.held.items()}
        self.texts.append(twin)
        self._note_forgotten(twin)
        for name in twin.held:
            self.held.setdefault(name, (twin, twin.latest))

    def _note_forgotten(self, text):
        for name in text.held:
            self.forgotten_at[name].add(text)

    def _identify(self, name, written, files):
        """Returns the documents that the path held, or a path that it was renamed from."""
        lines = [self.aliases[each].line if each in self.aliases else each for each in written]
        own, held = self.held.get(name, (None, []))
        forms = [(own, held)] if held else []
        forms += [(text, text.latest) for text in [own, *self.texts[::-1]] if text]
        starts = [
            (min(len(lines), len(form)), text, form)
            for text, form in forms
            if starts_with(lines, lines_of(form)) or starts_with(lines_of(form), lines)
        ]
        is_edit = own not in [None, *(text for _, text, _ in starts)] and (
            any(shares_short_runs(lines, lines_of(e)) for e in (held, own.latest, own.documents))
            or is_reordered(lines, lines_of(held))
        )
        starts.sort(key=lambda start: (start[0], lines_of(start[2]) == lines), reverse=True)
        is_edit &= not (starts and lines_of(starts[0][2]) == lines)
        base = starts[0] if starts and not is_edit else None
        continued = [(own, held)] * is_edit + [(text, form) for _, text, form in starts]
        continued += [
            (text, form)
            for text, form in (() if base and base[0] == len(lines) else forms)
            if any(share_in_runs(lines, lines_of(e), RUN) > 0.5 for e in (form, text.documents))
        ]
        related = self.forgotten_at[name] | {own} - {None}
        forgotten = {each for text in related for each in text.documents if each.is_forgotten}
        forgotten = sorted(forgotten, key=lambda each: each.serial)
        known = [each for text, form in continued for each in form + text.documents] + forgotten
        found, places = [None] * len(lines), range(len(lines))
        fill(found, places, lines, known, by_values)

        unknown = [place for place in places if not found[place]]
        if own and unknown and not base:
            is_edit = is_edit or self._has_same_texts(texts_of(written), texts_of(lines_of(held)))
            if is_edit:
                self._fill_by_text(found, written, held, own.documents)
        fill(found, places, written, forgotten, by_text)
        self.aliases |= {written[place]: found[place] for place in unknown if found[place]}
        lines = [self.aliases[each].line if each in self.aliases else each for each in written]

        if not lines:
            text = own or Text()
        elif base and (base[2] == base[1].latest or base[0] == len(lines)):
            text = base[1]
        elif own and (base or is_edit) and (held == own.latest or len(own.held) == 1):
            text = own
        else:
            self.texts.append(text := Text())
        documents = [each or Document(line, text) for each, line in zip(found, lines, strict=True)]
        if len(lines) > (base[0] if base else 0):
            text.latest = documents
        text.documents = [*dict.fromkeys(text.documents + documents)]
        if lines:
            text.held.setdefault(name, set()).update(documents)
        goes_on = is_edit or any(each is own for each, _ in continued)
        moved, left = {text for text, _ in continued} - {own}, set(held)
        for other, (its_text, its_documents) in list(self.held.items()):
            if other not in files and its_text in moved:
                left.update(its_documents if other in self.last_files and not goes_on else ())
                self.deleted.update(self.held.pop(other)[1])
        self.held[name] = text, documents
        return left

    def _has_same_texts(self, texts, known):
        if is_varied(known):
            return shares_short_runs(texts, known) or is_reordered(texts, known)
        return share_in_runs(texts, known, RUN) >= 0.5

    def _fill_by_text(self, found, lines, held, earlier):
        """What follows the last known line can only be what followed it before."""

        def usable(documents):
            return [each for each in documents if not (each.is_forgotten or each.line.key)]

        places = [place for place, line in enumerate(lines) if not line.is_bad]
        kept = [(place, held.index(each)) for place, each in enumerate(found) if each in held]
        if kept and kept == sorted(kept, key=lambda pair: pair[1]):
            last, theirs = kept[-1]
            fill(found, [n for n in places if n > last], lines, usable(held[theirs:]), by_text)
            places = [place for place in places if place < last]
        fill(found, places, lines, usable(held + earlier), by_text)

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
            if key and self._beats(each, current := self.current.get(key)):
                (current or each).basket, self.current[each.line.key] = None, each
                new.append(each)
        members = [each for each in good if each in new or each.basket]
        members.sort(key=lambda each: each.line.group or 0)
        for _, basket in groupby(members, lambda each: each.line.group or each):
            if {*(basket := list(basket))} & {*new}:
                shared = basket[0].day, next(_serials)
                for each in basket:
                    each.basket = shared

    def _beats(self, document, current):
        if current is None or not (current.basket or current.is_forgotten):
            return True
        same = [each.rank for each in self._contenders(current) if each.line == current.line]
        return (
            not current.is_forgotten
            and all(document.rank > rank for rank in same)
            and document.line != current.line
        )

    def _settle(self, files, today):
        for key, current in list(self.current.items()):
            if not (self._contenders(current) or current.is_forgotten):
                self.current.pop(key).basket = None
        for name in sorted(files.keys() & self.held.keys()):
            self._count(self.held[name][1], today)
        days = [each.basket[0] for each in self.documents() if each.basket]
        if self.keep_days and days:
            self.first_day = max(self.first_day, max(days) - self.keep_days)

    def _contenders(self, current):
        same_key = (each for each in self.documents() if each.line.key == current.line.key)
        return [each for each in same_key if each.rank and not each.is_forgotten]

    def _ever_held(self, name, texts):
        """With the equal records that count in the place of any."""
        held = {each for text in texts for each in text.held.get(name, ())}
        current = ((each, self.current.get(each.line.key, each)) for each in held)
        return held | {theirs for each, theirs in current if theirs.line == each.line}
