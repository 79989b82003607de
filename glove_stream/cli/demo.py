"""The demo: two batches of real text that every install has, and what they do to the vectors."""

import re
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from glove_stream.cli.common import print_lines, print_table
from glove_stream.cli.search import print_hits
from glove_stream.config import Config, load_config
from glove_stream.errors import GloveStreamError
from glove_stream.service.oneshot import run_once
from glove_stream.service.progress import progress_bars
from glove_stream.snapshots.reader import Snapshot, open_snapshot

_CONFIG = "[training]\ndim = 50\nepochs = 50\n\n[search]\nsearchable = true\n"
_DOCSTRING = re.compile(r'"""(.*?)"""', re.DOTALL)
_SKIPPED_FOLDERS = {"test", "tests", "idle_test", "site-packages", "dist-packages", "encodings"}
_OLD_WORDS = ("file", "integer", "socket", "exception", "thread")
_QUERIES = (
    "wait until a thread has finished",
    "eigenvaleus of a matrix",
    "send an email to a server",
)
_NEW_WORDS = ("ndarray", "eigenvalues", "chebyshev", "dtype")


def run_demo(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise GloveStreamError(f"{folder} is not empty; name a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.toml").write_text(_CONFIG)
    config = load_config(folder / "config.toml")

    print("Batch 1: the documentation inside Python. A first run also compiles the kernels.")
    first = _arrive(config, "python.txt", Path(sysconfig.get_path("stdlib")))
    _show(first, _OLD_WORDS)

    print("\nBatch 2: the documentation inside numpy. The model carries on from where it was.")
    second = _arrive(config, "numpy.txt", Path(np.__file__).parent)
    print(f"{len(second) - len(first):,} new words, among them:")
    _show(second, tuple(word for word in _NEW_WORDS if word not in first))
    cosine = second.manifest["movement"]["mean_cosine"]
    print(f"\nOld words keep their rows and their space (mean cosine {cosine:.2f}, unaligned):")
    _show(second, _OLD_WORDS[:3])

    print("\nThe same version searches their paragraphs, and forgives a typo:")
    for query in _QUERIES:
        print(f"\n> {query}")
        print_hits(second, second.search(query, 2), query)


def _arrive(config: Config, name: str, package: Path) -> Snapshot:
    sys.stdout.flush()  # keeps our lines in order with the log's
    config.input_dir.mkdir(parents=True, exist_ok=True)
    (config.input_dir / name).write_text("\n".join(dict.fromkeys(_prose_in(package))), "utf-8")
    with progress_bars() as on_progress:
        run_once(config, on_progress)
    snapshot = open_snapshot(config.snapshots_dir)
    tokens = snapshot.manifest["totals"]["tokens"]
    print_lines(f"Version {snapshot.version}: {len(snapshot):,} words from {tokens:,} tokens.")
    return snapshot


def _prose_in(package: Path) -> Iterator[str]:
    """The paragraphs of a package's docstrings, without their code examples."""
    folders = [package]
    while folders:
        for path in sorted(folders.pop().iterdir()):
            if path.is_dir() and path.name not in _SKIPPED_FOLDERS:
                folders.append(path)
            elif path.suffix == ".py":
                source = path.read_text("utf-8", "replace")
                for paragraph in re.split(r"\n\s*\n", "\n\n".join(_DOCSTRING.findall(source))):
                    if ">>>" not in paragraph:
                        yield " ".join(paragraph.split())


def _show(snapshot: Snapshot, words: tuple[str, ...]) -> None:
    print_table(
        ("", word, ", ".join(near for near, _ in snapshot.most_similar(word, 6)))
        for word in words
        if word in snapshot
    )
