"""From text to numbered tokens."""
