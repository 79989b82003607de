import re
from pathlib import Path

import glove_stream

PACKAGE = Path(glove_stream.__file__).parent
LAYERS = [
    "machine",
    "text",
    "snapshots",
    "counts",
    "training",
    "analysis",
    "pipeline",
    "service",
    "cli",
]


def test_imports_point_one_way():
    for path in PACKAGE.rglob("*.py"):
        if path.parent == PACKAGE and path.stem.startswith("__"):
            continue
        level = LAYERS.index(path.parent.name) if path.parent != PACKAGE else -1
        imported = set(re.findall(r"from glove_stream\.(\w+)", path.read_text("utf-8")))
        assert not imported & set(LAYERS[level + 1 :]), path
