"""Published vectors: their format, their readers, and the versions that are kept."""
