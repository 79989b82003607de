"""Our token rules, said in the format of Hugging Face's `tokenizers`."""

import sys
from functools import cache
from typing import Any

import regex

from glove_stream.text.tokens import normalizing, shapes
from glove_stream.text.tokens.segmenting import ELISIONS
from glove_stream.text.tokens.tokenizer import Tokenizer

UNKNOWN = "[no word]"
"""No token of a text holds a space."""

_CASED, _UNCASED = r"[\p{Cased}--\p{Case_Ignorable}]", r"\p{Case_Ignorable}"

Json = dict[str, Any]


def describe(tokenizer: Tokenizer, words: list[str]) -> Json:
    """A word's id is its place among `words`, which must include UNKNOWN."""

    pattern = {"Regex": _token_pattern(tokenizer.shape)}
    vocabulary = {word: place for place, word in enumerate(words)}
    return {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [],
        "normalizer": {"type": "Sequence", "normalizers": _normalizers(tokenizer)},
        "pre_tokenizer": {
            "type": "Split",
            "pattern": pattern,
            "behavior": "Removed",
            "invert": True,
        },
        "post_processor": None,
        "decoder": None,
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": UNKNOWN},
    }


def _normalizers(tokenizer: Tokenizer) -> list[Json]:
    cased, uncased = _listed(_CASED), _listed(_UNCASED)
    # Their lower-casing goes letter by letter, and so would miss a sigma at the end of a word.
    final_sigma = f"\u03a3(?<={cased}\u03a3|{cased}{uncased}\u03a3)(?!{uncased}*{cased})"
    lowering = [_replace(final_sigma, "\u03c2"), {"type": "Lowercase"}]
    if tokenizer.rule == 1:
        return [*(lowering if tokenizer.lowercase else []), {"type": "NFC"}]
    steps = [_replace(each.pattern, " ") for each in ELISIONS if tokenizer.splits_elisions]
    steps.append(_replace(normalizing.TERMINAL_CODE.pattern, ""))
    steps.append(_replace(_listed(f"[{normalizing.INVISIBLE}]"), ""))
    for new in sorted(set(normalizing.REPLACEMENTS.values())):
        old = "".join(each for each, by in normalizing.REPLACEMENTS.items() if by == new)
        steps.append(_replace(f"[{old}]", new))
    steps += [{"type": "NFKC"}, _replace(normalizing.QUOTE_FOR_GERSHAYIM.pattern, "\u05f4")]
    if tokenizer.rule >= 3:
        steps.append(_replace(normalizing.ORNAMENT.pattern, ""))
    if tokenizer.rule >= 4:
        steps += [_replace(old, new) for old, new in normalizing.PERSIAN_FORMS.items()]
    return [*steps, _replace("\u0130", "i"), *lowering] if tokenizer.lowercase else steps


def _token_pattern(shape: shapes.Shape) -> str:
    classes = {bits: _listed(members) for bits, members in shape.classes}
    if run := classes.get(shapes.STARTS | shapes.GOES_ON):
        return f"{run}+"
    starts, goes_on = classes[shapes.STARTS], classes[shapes.GOES_ON]
    joins = [f"{classes[shapes.CONNECTS]}+"]
    for kind, joiner in (
        (shapes.LETTER, shapes.JOINS_LETTERS),
        (shapes.DIGIT, shapes.JOINS_DIGITS),
    ):
        joins.append(f"(?<={classes[kind]}){classes[joiner]}(?={classes[kind]})")
    signed = f"{shapes.SIGNED_LETTERS}{shapes.SIGN}|" if shapes.TAKES_SIGN in classes else ""
    return f"{signed}{starts}{goes_on}*(?:(?:{'|'.join(joins)}){starts}{goes_on}*)*"


def _replace(pattern: str, content: str) -> Json:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}


def _listed(members: str) -> str:
    """A class of characters as ranges, which mean the same to any engine and Unicode version."""
    runs = (found[0] for found in regex.finditer(f"(?V1){members}+", _all_characters()))
    return "[" + "".join(f"\\x{{{ord(r[0]):x}}}-\\x{{{ord(r[-1]):x}}}" for r in runs) + "]"


@cache
def _all_characters() -> str:
    return "".join(map(chr, [*range(0xD800), *range(0xE000, sys.maxunicode + 1)]))
