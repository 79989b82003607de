"""preview: what a file would give."""

from pathlib import Path

from glove_stream.cli.common import (
    ConfigOption,
    JsonOption,
    input_name,
    print_json,
    print_table,
    settings,
)
from glove_stream.display import span_text


def preview(file: Path, as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Show how a file would be read: its format, first documents, commonest words and skips."""
    from glove_stream.pipeline.commands.preview import preview as read_ahead

    loaded = settings(config)
    path = (
        file if file.exists() or not (loaded.input_dir / file).exists() else loaded.input_dir / file
    )
    found = read_ahead(loaded, path, input_name(loaded, path))
    if as_json:
        print_json(found)
        return
    print_table(
        [
            ("format", f"{found.format}, {found.encoding}"),
            ("tokens", f"{found.tokens:,}{'' if found.is_whole else ' in its start'}"),
            ("dates", span_text(found.dates)),
            *(("document", " | ".join(tokens)) for tokens in found.documents),
            ("words", ", ".join("{word} ({count:,})".format(**each) for each in found.words)),
            ("counted", f"{found.counted_records:,} records"),
            ("left out", f"{found.left_out_records:,}"),
            ("skipped", f"{found.skipped_records:,}"),
            *(("", "line {line}: {reason}".format(**each)) for each in found.skipped),
            *(("warning", warning) for warning in found.warnings),
        ]
    )
