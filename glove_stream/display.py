"""Users' words and file names, made harmless for a terminal or a log."""

import unicodedata
from collections.abc import Iterable

_NAMES_SHOWN = 5
# The controls of direction, and the two characters that no XML file may hold.
_ALSO_HARMFUL = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\ufffe\uffff")


def printable(text: str) -> str:
    """Spell out control characters as escapes. Joiners stay, since some scripts need them."""
    if text.isprintable():
        return text
    return "".join(ascii(char)[1:-1] if _is_harmful(char) else char for char in text)


def _is_harmful(char: str) -> bool:
    return char in _ALSO_HARMFUL or unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp")


def some_of(names: Iterable[str]) -> str:
    """The first few, in quotes."""
    ordered = sorted(names)
    return ", ".join(map(repr, ordered[:_NAMES_SHOWN])) + ", ..." * (len(ordered) > _NAMES_SHOWN)


def byte_size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{count:.0f} {unit}" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1024
    return f"{count:.1f} TiB"


def rough_time(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"


def span_text(dates: dict[str, str] | None) -> str:
    """Write a span of days in the form that `compare` reads."""
    return "..".join(dict.fromkeys(dates.values())) if dates else ""
