"""Putting spaces between words that are written without one: unspaced scripts, and elisions."""

import re
from itertools import groupby

import regex

_IDEOGRAPHS = r"\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}"
_UNSPACED_ALPHABETS = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_UNSPACED_RUN = regex.compile(rf"(?V1)[[{_IDEOGRAPHS}{_UNSPACED_ALPHABETS}]&&[\p{{L}}\p{{M}}]]+")
_SENTENCE_LIKE = regex.compile(
    rf"(?V1)[[{_IDEOGRAPHS}]&&\w]{{6,}}|[[{_UNSPACED_ALPHABETS}]&&\w]{{16,}}"
)
UNSPACED_LETTER = regex.compile(rf"(?V1)[[{_IDEOGRAPHS}{_UNSPACED_ALPHABETS}]&&\p{{Lo}}]")
_MAY_BE_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u19ff\u2e80-\U0010ffff]")
"""A far quicker test, which spares most other text the exact one."""

# The words of French, Italian and Catalan that lose their vowel before another.
_ELIDED = (
    "c d j l m n s t qu un all anch coll cos dall dell dov nell senz sull "
    "jusqu quell quest lorsqu nessun puisqu quoiqu"
)
_IN_A_WORD = "[0-9A-Za-z_'\u2019\u00c0-\u1fff]"  # `\w` differs from one regex engine to another
_VOWELS = "aeiouyhàáâäèéêëìíîïòóôöùúûüæœ"


def _elision(apostrophe: str) -> re.Pattern[str]:
    """It starts with the apostrophe, so that a search skips quickly over all else."""
    by_length = groupby(sorted(_ELIDED.split(), key=len), len)
    after_word = "|".join(
        f"(?<=(?i:{'|'.join(words)}).)(?<!{_IN_A_WORD}.{{{length + 1}}})"
        for length, words in by_length
    )
    return re.compile(f"{apostrophe}(?=[{_VOWELS}{_VOWELS.upper()}])(?:{after_word})")


ELISIONS = [_elision(apostrophe) for apostrophe in "'\u2019\u2018\u02bc\u00b4"]


def split_elisions(text: str) -> str:
    """Turn "l'eau" into "l eau". English contractions stay, as they have no such first word."""
    for pattern in ELISIONS:
        text = pattern.sub(" ", text) if pattern.pattern[0] in text else text
    return text


def split_unspaced(text: str) -> str:
    """Split Chinese, Japanese, Thai, Lao, Khmer and Burmese by ICU's dictionaries."""
    if text.isascii() or not _MAY_BE_UNSPACED.search(text):
        return text
    return _UNSPACED_RUN.sub(_spaced, text)


def looks_unsegmented(text: str) -> bool:
    sample = text[:8192]
    return not sample.isascii() and 4 * sum(map(len, _SENTENCE_LIKE.findall(sample))) > len(sample)


def _spaced(run: regex.Match[str]) -> str:
    # Some combining marks are shared with these scripts and with Latin.
    if not UNSPACED_LETTER.search(run[0]):
        return run[0]
    from icu4py.breakers import WordBreaker  # its library is large, and most text never needs it

    return f" {' '.join(WordBreaker(run[0], 'und'))} "
