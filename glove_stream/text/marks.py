"""The two values in a stream of token ids that are not words."""

BREAK = -1
"""The end of a document. No window crosses it."""

HOLE = -2
"""A token that keeps its place in the text but forms no pairs."""
