"""The boundaries between the folders of the package."""

import ast
import graphlib
import re
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

import glove_stream
from glove_stream.storage import header

PACKAGE = Path(glove_stream.__file__).parent
BASE = {"errors", "display", "machine", "config"}
STAGES = {"text", "storage", "vocabulary", "counts", "sources", "training", "postprocess"}
STAGES |= {"snapshots", "analysis", "evaluation", "text_vectors", "documents", "indexing", "labels"}
MAY_IMPORT = {
    "errors": set(),
    "display": set(),
    "machine": {"errors", "display"},
    "config": {"errors", "machine"},
    "text": BASE,
    "snapshots": BASE | {"text.tokens", "text.values", "text.dates", "text.periods", "text.rules"},
    "documents": BASE | {"storage", "text.values", "text.formats.reader"},
    "storage": BASE | {"text.tokens.tokenizer"},
    "vocabulary": BASE | {"storage", "text.tokens.numbered"},
    "counts": BASE
    | {
        "storage",
        "documents",
        "vocabulary",
        "text.tokens.numbered",
        "text.tokens.redaction",
        "text.values",
    },
    "sources": BASE | {"storage", "text", "documents", "counts.batch", "vocabulary.keys"},
    "training": BASE | {"counts.view", "storage.sparse.cells"},
    "postprocess": BASE
    | {"snapshots", "training", "storage.header", "counts.editor", "vocabulary.keys"},
    "analysis": BASE
    | {"snapshots", "storage.transaction", "text.dates", "text.tokens.numbered", "documents.tags"}
    | {
        "counts.store",
        "counts.stored",
        "counts.passages",
        "text.formats.reader",
        "text.periods",
        "text.values",
    },
    "evaluation": BASE | {"snapshots", "text"},
    "indexing": BASE
    | {"snapshots", "documents", "storage", "text", "text_vectors.composition", "vocabulary.keys"}
    | {"counts.editor", "counts.store", "sources"},
    "text_vectors": BASE
    | {"counts.view", "counts.editor", "counts.passages", "storage.answers", "storage.header"}
    | {"counts.pair_kernels", "counts.word_counts"}
    | {"snapshots", "training.model", "text.tokens.numbered"},
    "labels": BASE
    | {"counts.view", "counts.editor", "snapshots", "training.model", "text_vectors"},
    "pipeline": BASE | STAGES,
    "service": BASE
    | {
        "text",
        "storage",
        "documents",
        "sources",
        "snapshots",
        "pipeline",
        "text_vectors.teaching.teacher",
    },
    "api": BASE | {"service", "snapshots", "text.dates", "text.values", "text.formats"},
    "sklearn": BASE | {"api", "snapshots", "text.values"},
    "cli": BASE | STAGES | {"pipeline", "service"},
}


def imports_of(source, package=()):
    """Every dotted name that some source imports, however it is written."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package[: len(package) - node.level + 1] if node.level else ()
            start = ".".join([*above, *filter(None, [node.module])])
            yield from (f"{start}.{alias.name}" for alias in node.names)


@cache
def modules():
    """Each module's name within the package, with all that it imports."""
    found = []
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
        found.append((".".join(parts[1:]), set(imports_of(path.read_text("utf-8"), parts[:-1]))))
    return found


def importers_of(name):
    return {module for module, names in modules() if any(is_within(n, name) for n in names)}


def is_within(name, prefix):
    return f"{name}.".startswith(f"{prefix}.")


@pytest.mark.parametrize(
    "line",
    [
        "import glove_stream.cli",
        "from glove_stream import cli",
        "def late():\n from glove_stream.cli.common import settings",
        "from .. import cli",
    ],
)
def test_every_way_to_write_an_import_is_seen(line):
    (name,) = imports_of(line, ("glove_stream", "text"))
    assert is_within(name, "glove_stream.cli")


def test_each_folder_imports_only_what_it_may():
    for module, names in modules():
        if not (folder := module.split(".")[0]).startswith("__"):
            allowed = [f"glove_stream.{each}" for each in MAY_IMPORT[folder] | {folder}]
            for name in names:
                if is_within(name, "glove_stream"):
                    assert any(is_within(name, each) for each in allowed), (module, name)


def test_no_modules_import_each_other_even_inside_functions():
    imports = {f"glove_stream.{m}".removesuffix(".__init__"): names for m, names in modules()}
    graph = {
        module: {name if name in imports else name.rpartition(".")[0] for name in names} - {module}
        for module, names in imports.items()
    }
    assert len([*graphlib.TopologicalSorter(graph).static_order()]) > len(graph)


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py"))
    classes = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    names = Counter(node.name.lstrip("_") for node in classes)
    assert [name for name, times in names.items() if times > 1] == []


def test_no_folder_has_over_15_modules():
    folders = PACKAGE, Path(__file__).parent, Path(__file__).parents[1] / "benchmarks"
    sizes = Counter(path.parent for folder in folders for path in folder.rglob("*.py"))
    assert max(sizes.values()) <= 15, sizes.most_common(1)


def test_only_storage_knows_lmdb():
    assert importers_of("lmdb") == {"storage.database", "storage.transaction"}


def test_only_a_batch_or_the_upgrade_changes_the_counts():
    outside = {m for m in importers_of("glove_stream.counts.bookkeeping") if "counts." not in m}
    assert outside == {"pipeline.upgrade.format_1"}


def attributes(context):
    """Each use of an attribute, as its module, what it is taken from, and its name."""
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, context):
                yield path.relative_to(PACKAGE).as_posix(), ast.unparse(node.value), node.attr


@pytest.mark.parametrize(
    ("part", "names", "owners"),
    [
        (header.Totals, ("totals",), ("counts/", "vocabulary/")),
        (header.SourceState, ("state", "sources"), ("sources/", "documents/", "pipeline/upgrade/")),
        (
            header.PublishState,
            ("state", "publishing"),
            (
                "pipeline/publish.py",
                "pipeline/purge.py",
                "pipeline/documents.py",
                "pipeline/commands/backup.py",
            ),
        ),
    ],
)
def test_each_part_of_the_header_is_changed_only_by_its_owner(part, names, owners):
    changers = {
        module
        for module, holder, field in attributes(ast.Store)
        if field in part.__struct_fields__ and holder.endswith(names)
    }
    assert changers and all(module.startswith(owners) for module in changers), changers


def test_no_private_name_of_another_module_or_a_library_is_used():
    users = {
        module
        for module, holder, name in attributes((ast.Load, ast.Store))
        if re.fullmatch("_[a-z_]*[a-z]", name) and holder not in ("self", "cls")
        if name not in ("_replace", "_make", "_fields", "_asdict", "_exit")
        if not re.search(rf"def {name}\b|self\.{name}\b[^=\n]*=", (PACKAGE / module).read_text())
    }
    assert users == {"machine/jit.py"}  # for which numba is pinned


def test_one_place_decides_what_is_new_and_one_path_leads_there():
    assert importers_of("glove_stream.sources.identity.matching.Identifier") == {
        "sources.files.intake"
    }
    assert importers_of("glove_stream.sources.counting.count") == {
        "sources.files.intake",
        "sources.update",
    }


def test_one_place_asks_for_the_next_step():
    assert importers_of("glove_stream.pipeline.steps.next_step") == {"pipeline.cycle"}


def test_the_tests_need_no_benchmark():
    for path in Path(__file__).parent.rglob("*.py"):
        assert not any(is_within(n, "benchmarks") for n in imports_of(path.read_text("utf-8")))


def test_the_command_line_starts_without_numba_or_dask():
    program = "import sys, glove_stream.cli; sys.exit(bool({'numba', 'dask'} & {*sys.modules}))"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
