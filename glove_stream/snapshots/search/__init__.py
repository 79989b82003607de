"""The documents of a version, and search in them. It needs neither numba nor the store."""
