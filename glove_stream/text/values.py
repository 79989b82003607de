"""Values from a table, a JSON record or a caller, as documents and tokens."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from glove_stream.errors import RefusedError

Document = str | list[str]
"""Text to tokenize, or ready tokens."""

# As writers spell a float or a decimal. "85123E5" is more likely an id, so it needs a dot or sign.
WRITTEN_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,38})(?:\.\d{1,38}(?:[eE][-+]?\d\d?)?|[eE][-+]\d\d)")


CHARS_A_READY_TOKEN = 16
_WHOLE_WITH_ZEROS = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")


class Several(tuple[Any, ...]):
    """The values of a repeated column, or of a path that goes through an array."""


def flattened(values: Iterable[Any]) -> Iterator[Any]:
    """The values, with each `Several` replaced by its items."""
    return (v for each in values for v in (each if isinstance(each, Several) else [each]))


def is_gap(value: Any) -> bool:
    """Whether a value is missing: None, NaN, or one of pandas' marks for that."""
    is_nan = isinstance(value, Real | Decimal | np.datetime64) and value != value
    return value is None or is_nan or type(value).__name__ in ("NAType", "NaTType")


def as_token(value: Any) -> str:
    """A whole number is its digits, also where gaps have made its column one of floats."""
    if isinstance(value := plain(value), str):
        return value
    is_number = isinstance(value, Real | Decimal) and abs(float(value)) < float("inf")
    if isinstance(value, bool) or not (
        isinstance(value, Integral) or (is_number and value == int(value))
    ):
        raise TypeError(f"a token must be a string or a whole number, not {value!r:.40}")
    return str(int(value))


def as_text(value: Any, unifies_numbers: bool = True) -> str:
    """One spelling for a value from any format: 101, 101.0, "101.0" and "1.01E2" are all "101".

    Up to token rule 2, a string stays as it is written.
    """
    if isinstance(value, Several):
        return " ".join(filter(None, (as_text(each, unifies_numbers) for each in value)))
    if not isinstance(value, str) and is_gap(value):
        return ""
    if isinstance(value, float) and value.is_integer() and not unifies_numbers:
        return str(int(value))
    text = str(value).strip()
    if unifies_numbers and WRITTEN_NUMBER.fullmatch(text):
        whole, _, fraction = f"{Decimal(text):f}".partition(".")
        return f"{whole}.{fraction}".rstrip("0").rstrip(".")
    return text


def as_key(value: Any) -> str:
    """A key or a tag. A string stays as written, in NFC, except that "101.0" is "101"."""
    if isinstance(value, Several):
        return " ".join(filter(None, map(as_key, value)))
    if not isinstance(value, str):
        return as_text(value)
    whole = _WHOLE_WITH_ZEROS.fullmatch(text := value.strip())
    return whole[1] if whole else unicodedata.normalize("NFC", text)


def as_labels(value: Any) -> list[str]:
    """What `where` and tags compare: one for each item of an array, and none for a gap."""
    if isinstance(value, list | tuple):
        return [label for each in value for label in as_labels(each)]
    text = as_key(value)
    return [text.lower() if text.lower() in ("true", "false") else text] if text else []


def normal_forms(text: str) -> list[str]:
    """A text as typed, composed and decomposed. Stores up to format 3 hashed these apart."""
    forms = text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)
    return [*dict.fromkeys(forms)]


def as_document(value: Any) -> Document:
    """A gap is an empty document, and a gap among tokens is left out."""
    if isinstance(value := plain(value), str):
        return value
    is_list = isinstance(value, Iterable) and getattr(value, "ndim", 1) == 1
    if is_list and not isinstance(value, Mapping | bytes | bytearray):
        tokens = (each if type(each) is str else plain(each) for each in value)
        return [
            t if type(t) is str else as_token(t) for t in tokens if type(t) is str or not is_gap(t)
        ]
    if is_gap(value):
        return ""
    raise TypeError(f"a document must be a string or a list of tokens, not {value!r:.40}")


def column_of(values: Any, what: str) -> Iterable[Any]:
    """Refuse what can be iterated, but would not give what its caller means."""
    if isinstance(values, str | bytes):
        raise TypeError(f"expected several {what}, such as a list, but got one string")
    if isinstance(values, Mapping):
        raise TypeError(f"expected several {what}, but got a mapping; pass its values()")
    if hasattr(values, "columns"):
        raise TypeError(f"expected several {what}, but got a table; pass one column of it")
    is_column = isinstance(values, np.ndarray) and values.shape[1:] == (1,)
    return np.asarray(values)[:, 0] if is_column and values.dtype.kind in "OUT" else values


def plain(value: Any) -> Any:
    """Unwrap the scalars that Arrow's columns give."""
    return value.as_py() if hasattr(value, "as_py") else value


def size_of(document: Document) -> int:
    """A document's rough size in characters."""
    return len(document) * (1 if isinstance(document, str) else CHARS_A_READY_TOKEN)


def read_tag(text: str) -> tuple[str, str]:
    """Parse TAG=VALUE, as a user types it."""
    field, equals, value = text.partition("=")
    if not (equals and field.strip() and (labels := as_labels(value))) or field[-1] in "!<>":
        raise RefusedError(f"{text!r} is not a tag with its value, such as country=FRA")
    return field.strip(), labels[0]
