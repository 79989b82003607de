"""Which code is running. Builds from different commits may carry the same version number."""

import hashlib
from functools import cache
from importlib import metadata
from pathlib import Path


@cache
def package_digest() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


@cache
def build_name() -> str:
    return f"glove-stream {metadata.version('glove-stream')} ({package_digest()[:12]})"
