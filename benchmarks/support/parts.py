"""The command line of a benchmark that comes in parts."""

import argparse
import tempfile
from pathlib import Path


def parser_for(description, parts, holds):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help=f"a folder that holds {holds}")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    return parser


def run_parts(benchmark_type, options, *arguments):
    """Call the chosen methods."""
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = benchmark_type(options.data.absolute(), Path(scratch), *arguments)
        for part in options.only:
            getattr(benchmark, part)()
