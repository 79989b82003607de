"""The command line of a benchmark that comes in parts."""

import argparse
import compileall
import tempfile
from pathlib import Path

import glove_stream


def parser_for(description, parts, holds):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help=f"a folder that holds {holds}")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    return parser


def run_parts(benchmark_type, options, *arguments):
    """Call the chosen methods, and exit with 1 if a target was missed."""
    # As an install does. Under PYTHONDONTWRITEBYTECODE, a checkout would compile at every start.
    compileall.compile_dir(Path(glove_stream.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = benchmark_type(options.data.absolute(), Path(scratch), *arguments)
        for part in options.only:
            getattr(benchmark, part)()
    raise SystemExit(bool(benchmark.table.misses))
