"""Questions about finished vectors: quality, ratios and drift."""
