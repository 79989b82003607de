"""The manual's `console`, `python` and `toml` blocks run, page by page, in a planted site.

Its `sh` blocks install software or run benchmarks, and are left to `.ci/run` and to people.
"""

import importlib.util
import os
import re
import subprocess
import sysconfig
import tomllib
from pathlib import Path

import msgspec
import pytest

from glove_stream.cli import app
from glove_stream.config import Settings
from tests.harness import forked
from tests.support import TOPICS, as_jsonl, topical_text

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WATER = TOPICS | {"water": ["ice", "steam", "solid", "gas", "water", "is", "cold"]}


PRINTER_NOTE = """---
date: 2026-03-01
tags: [office]
---
# Office printer
## Toner
Spare cartridges are in the hall cupboard.
## Paper jams
On ERR_4471, open the rear tray and pull the paper out.
"""


TICKETS = "id,subject,body,team\n" + "".join(
    f"T-{n},Printer {n},A sheet is stuck and it jams,support\n"
    f"T-{n + 50},Invoice {n},It never came,billing\n"
    for n in range(20)
)


SPEECHES = as_jsonl(
    {"text": line, "date": f"{2000 + n}-01-01", "country": ("FRA", "JPN")[n % 2]}
    for n, line in enumerate(topical_text(3, 20).splitlines())
)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.fixture
def site(site, monkeypatch):
    files = {
        "texts/own.txt": topical_text(2, topics=WATER),
        "notes/printer.md": PRINTER_NOTE,
        "notes/bread.md": "---\ndate: 2026-01-10\n---\n# Sourdough\nFeed the starter daily.\n",
        "tickets.csv": TICKETS,
        "new-tickets.csv": "id,subject,body\nT-901,Printer,It jams\nT-902,Invoice,None came\n",
        "speeches.jsonl": SPEECHES,
        "sets/questions.txt": ": all\ncat dog red blue\n",
        "sets/pairs.txt": "cat dog 9\ncat red 1\n",
        "sets/search/corpus.jsonl": '{"_id": "a", "text": "ice"}\n{"_id": "b", "text": "cat"}\n',
        "sets/search/queries.jsonl": '{"_id": "q", "text": "cold water"}\n',
        "sets/search/qrels/test.tsv": "query-id\tcorpus-id\tscore\nq\ta\t1\n",
        "sets/train.csv": "text,label\ncat dog,animal\nred blue,colour\n",
        "sets/test.csv": "text,label\nhorse,animal\n",
        "sets/train.conll": "the O\nnile B-LOC\n",
        "sets/test.conll": "the O\nrhine B-LOC\n",
    }
    for name, text in files.items():
        (site.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (site.folder / name).write_text(text)
    site.configure(snapshots={"keep": 20}, search={"searchable": True})
    site.write("first.txt", topical_text(0, topics=WATER))
    for year in (2010, 2020):
        site.write(f"{year}-01-01.txt", topical_text(year, 30, WATER))
    site.once().write("oops.txt", topical_text(1, 30, WATER) + "my password is hunter2")
    monkeypatch.chdir(site.folder)
    monkeypatch.setenv("HOME", str(site.folder))
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    return site.once()


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "console") + blocks(p, "python")], ids=lambda p: p.name
)
def test_commands_and_snippets_run(site, page):
    namespace = {}
    for snippet in blocks(page, "toml"):
        if named := re.match(r"# (\w+)/config.toml\n", snippet):
            Path(named[1]).mkdir()
            Path(named[1], "config.toml").write_text(snippet)
    for snippet in blocks(page, "python"):
        if all(
            map(
                importlib.util.find_spec,
                re.findall(r"^import (torch|spacy|lancedb)", snippet, re.M),
            )
        ):
            exec(snippet, namespace)
    for line, shown in re.findall(
        r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks(page, "console")), re.M
    ):
        if re.fullmatch(r"glove-stream [\w ./=-]+", line):  # it needs no shell
            done = forked.run(line.split()[1:])
        else:
            done = subprocess.run(line, shell=True, capture_output=True, text=True)
        assert done.returncode == 0, f"{line}\n{done.stderr}"
        assert not shown or done.stdout == shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_settings_are_valid_and_links_lead_somewhere(page):
    for snippet in blocks(page, "toml"):
        msgspec.convert(tomllib.loads(snippet), Settings)
    for target, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text("utf-8")):
        assert (page.parent / target).exists()
        if anchor:
            text = (page.parent / target).read_text("utf-8").lower().replace("-", " ")
            assert f"# {anchor.replace('-', ' ')}\n" in text


def test_every_command_is_in_the_manual():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    for command in app.registered_commands:
        assert f"glove-stream {command.name or command.callback.__name__}" in manual
