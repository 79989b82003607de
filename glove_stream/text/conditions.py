"""Which records are wanted, by `input.where`."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable
from decimal import Decimal, InvalidOperation
from typing import Any

from glove_stream.config import split_condition
from glove_stream.text.values import as_labels

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def tests_by_field(conditions: Iterable[str]) -> dict[str, Callable[[Any], bool]]:
    """All must hold, except that several "=" on one field are alternatives."""
    by_field: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for field, sign, value in map(split_condition, conditions):
        by_field[field][sign].update(as_labels(value) or [""])
    return {field: _all_of(signs) for field, signs in by_field.items()}


def _all_of(signs: dict[str, set[str]]) -> Callable[[Any], bool]:
    allowed, barred = signs.pop("=", None), signs.pop("!=", set())
    limits = [(_ORDERS[sign], limit) for sign, values in signs.items() for limit in values]

    def holds(value: Any) -> bool:
        labels = as_labels(value) or [""]
        return barred.isdisjoint(labels) and any(
            (allowed is None or label in allowed)
            and all(_is_within(label, *each) for each in limits)
            for label in labels
        )

    return holds


def _is_within(label: str, order: Callable[[Any, Any], bool], limit: str) -> bool:
    """A limit that is no number, such as an ISO date, is compared with as much of the text."""
    try:
        number = Decimal(limit)
    except InvalidOperation:
        return bool(label) and order(label[: len(limit)], limit)
    try:
        return order(Decimal(label), number)
    except InvalidOperation:
        return False
