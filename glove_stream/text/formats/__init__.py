"""From a file's text to its documents: a reader for each format."""
