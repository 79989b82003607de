"""How well the labels and the pairs are learned, as `status` and `eval` show it."""

from typing import Any

_BEFORE = "of {judged:,} recent ones, each judged before it was learned"
_LABEL_LINES = {
    "documents": "{count:,} labels on {documents:,} documents",
    "left_out": "{left_out:,} rarer labels are past the limit, and are not learned",
    "judged": "accuracy {accuracy:.1f}% " + _BEFORE,
}
_CONFUSION = "{label} was taken for {taken_for} ({times:,} of those)"
_PAIR_LINES = {
    "count": "{count:,} have their answer",
    "judged": "the answer is in the top ten of {among:,} excerpts for {in_top_10:.1f}% " + _BEFORE,
    "median_rank": "its median rank is {median_rank:g}",
}


def learning_rows(
    labels: dict[str, Any] | None, pairs: dict[str, Any] | None
) -> list[tuple[str, str]]:
    """The arguments are as in a manifest."""
    rows = []
    if labels:
        lines = _lines(_LABEL_LINES, labels | {"count": len(labels["names"])})
        lines += [_CONFUSION.format(**each) for each in labels["confused"]]
        rows += _under("labels", lines or ["no document has a value for training.label"])
    return rows + _under("pairs", _lines(_PAIR_LINES, pairs) if pairs else [])


def _lines(templates: dict[str, str], values: dict[str, Any]) -> list[str]:
    return [line.format(**values) for key, line in templates.items() if values[key]]


def _under(heading: str, lines: list[str]) -> list[tuple[str, str]]:
    return [("" if number else heading, line) for number, line in enumerate(lines)]
