"""Measurements against peers. Run each as `python -m benchmarks.NAME`; see docs/performance.md."""

import compileall
from pathlib import Path

import glove_stream

# As an install does. Under PYTHONDONTWRITEBYTECODE, a checkout would compile at every start.
compileall.compile_dir(Path(glove_stream.__file__).parent, quiet=1)
