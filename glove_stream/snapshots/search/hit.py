"""What a search gives back."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hit:
    id: str
    score: float | None
    """It orders the hits of one search. None for a document that was asked for by its id."""
    text: str
    source: str | None
    """The file in which it lies now, from the input folder."""
    line: int | None
    date: str | None
    """Its own day or else that of its arrival, as in "2026-03-01"."""
    tags: dict[str, list[str]]
    fields: dict[str, str | list[str]]
    """Those of `search.show` that it has."""
