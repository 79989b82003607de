"""Exact co-occurrence counts, which change only when a piece is added or subtracted."""
