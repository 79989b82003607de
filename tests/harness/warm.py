"""Importing this trains a little, which loads the package and compiles or loads its kernels."""

import glove_stream.cli
import glove_stream.service.daemon
from tests.support import articles

glove_stream.train(articles(0, 40), dim=4, epochs=2, threads=2).encode(["the"])
