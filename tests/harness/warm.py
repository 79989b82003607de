"""Importing this uses the package a little, which loads its modules and compiles its kernels."""

import tempfile
from contextlib import redirect_stdout
from io import StringIO

import glove_stream.service.daemon
from glove_stream.cli import app
from tests.support import articles

with tempfile.TemporaryDirectory() as site, redirect_stdout(StringIO()):
    with glove_stream.Stream(
        site, dim=4, epochs=2, threads=2, phrases=True, searchable=True
    ) as stream:
        stream.update([*articles(0, 40), *["new york"] * 9])
        stream.update(articles(1, 2)).search("the")
    app(["status", "--config", f"{site}/config.toml"], standalone_mode=False)
