"""Text identity: which text is new, and which must go."""
