"""Pages that people write: Markdown, HTML, and any file that is one document."""
