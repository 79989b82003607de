"""Which files are ready, and how a file becomes documents and tokens."""
