"""Findings from the stored text and the counts, and reports on how vectors have changed."""
