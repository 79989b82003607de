"""Exact co-occurrence counts, the vocabulary and the record of what was read."""
