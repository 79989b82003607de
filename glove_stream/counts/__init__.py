"""Exact co-occurrence counts, which change only when a passage is added or subtracted."""
