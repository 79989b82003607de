"""Counting the pairs of a large amount of logged text in one pass."""
