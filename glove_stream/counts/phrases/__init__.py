"""Runs of words that are counted as words themselves."""
