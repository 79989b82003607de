"""Values from a table, a JSON record or a caller, as documents and tokens."""

from numbers import Integral, Real
from typing import Any

import numpy as np

Document = str | list[str]
"""Text to tokenize, or ready tokens."""


def is_gap(value: Any) -> bool:
    """None, NaN, and pandas' own marks for a missing value."""
    is_nan = isinstance(value, Real) and value != value
    return value is None or is_nan or type(value).__name__ in ("NAType", "NaTType")


def as_token(value: Any) -> str:
    """A whole number is its digits, also where gaps have made its column one of floats."""
    if isinstance(value, str):
        return value
    is_whole = isinstance(value, Integral) or (isinstance(value, Real) and value % 1 == 0)
    if not is_whole or isinstance(value, bool):
        raise TypeError(f"a token must be a string or a whole number, not {value!r:.40}")
    return str(int(value))


def as_document(value: Any) -> Document:
    """A gap is an empty document, and a gap among tokens is left out."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1):
        return [
            t if type(t) is str else as_token(t) for t in value if type(t) is str or not is_gap(t)
        ]
    if is_gap(value):
        return ""
    raise TypeError(f"a document must be a string or a list of tokens, not {value!r:.40}")


def refuse_single(values: Any, what: str) -> None:
    """Each of these can be iterated, but would not give what its caller means."""
    if isinstance(values, str | bytes):
        raise TypeError(f"expected several {what}, such as a list, but got one string")
    if hasattr(values, "columns"):
        raise TypeError(f"expected several {what}, but got a table; pass one column of it")
