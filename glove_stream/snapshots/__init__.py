"""Published vectors: their format, writer, readers and exports."""
