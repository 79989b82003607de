"""A folder of notes and tables, followed through edits, renames and deletions."""

import json
import os
import random
import shutil
import subprocess
import time

import msgspec
import pytest

from tests.harness import forked
from tests.harness.site import wait_until
from tests.support import all_hits, as_csv, as_jsonl, as_parquet

BREAD = """---
Title: Bread
tags: [food, baking]
date: 2026-03-01
---
# Sourdough
## Starter
Feed it daily.
```
# not a heading
```

Oven
----
Bake at 230 degrees.
"""


@pytest.fixture
def notes(site):
    site.config.unlink()
    assert forked.run(["init", site.folder, "--search", "--input", site.input]).returncode == 0
    site.sections = msgspec.toml.decode(site.config.read_bytes())
    site.configure(input={"settle_seconds": 0}, health={"min_free_mb": 0})
    site.configure(training={"dim": 8, "epochs": 2, "interval_seconds": 0})
    site.write("stays.txt", "A note that stays.")
    return site


def places(site):
    hits = all_hits(site.snapshot())
    return {(hit.source, hit.line): hit.text for hit in hits if hit.source != "stays.txt"}


def test_each_kind_of_file_is_split_as_it_should_be(notes):
    notes.write("food/Bread.MD", "\ufeff" + BREAD.replace("\n", "\r\n"))
    notes.write("page.html", "<title>Jams</title>\n<script>x()</script><p>Open  the <b>tray</b>.")
    notes.write("plain.txt", "Two\n\nparagraphs, one document.\n")
    notes.write("people.csv", "Our people;\n\nname;city\nAnna;Zürich\n;\nBo;Lyon\n")
    notes.write("a.jsonl", as_jsonl([{"n": 1, "more": {"list": ["x", "y"]}, "gap": None}]))
    notes.write("a.parquet", as_parquet([{"n": 2, "title": "z"}]))
    notes.write("v1.2/photo.png", b"\x89PNG\r\n")
    notes.write("scan", b"%PDF-1.4")
    assert places(notes.once()) == {
        ("food/Bread.MD", 6): "# Sourdough\n## Starter\nFeed it daily.\n```\n# not a heading\n```",
        ("food/Bread.MD", 13): "Oven\n----\nBake at 230 degrees.",
        ("page.html", 1): "Jams\nOpen the tray.",
        ("plain.txt", 1): "Two\n\nparagraphs, one document.",
        ("people.csv", 4): "Anna Zürich",
        ("people.csv", 6): "Bo Lyon",
        ("a.jsonl", 1): "1 x y",
        ("a.parquet", 1): "2 z",
    }
    status, snapshot = notes.status(check=True), notes.snapshot()
    assert (status.passed_over, status.documents, status.problems, status.warnings) == (
        2,
        9,
        [],
        [],
    )
    hit = snapshot.search("oven", where="tags=baking", period="2026-03", within="food/*")[0]
    assert (hit.line, hit.date, hit.fields) == (13, "2026-03-01", {"title": "Bread"})
    assert {hit.line for hit in snapshot.search("sourdough")} == {6, 13}


@pytest.mark.parametrize(
    ("front", "warning"),
    [("a: b: c", "read as text"), ("a: &x [1]\nb: *x", "alias"), ("date: soon", "date")],
)
def test_a_note_with_bad_front_matter_is_still_found(notes, front, warning):
    notes.write("a.md", f"---\n{front}\n---\nThe body.\n")
    assert notes.once().snapshot().search("body")[0].source == "a.md"
    assert warning in notes.status().warnings[0].reason


def test_ids_survive_renames_and_edits_elsewhere_and_places_follow(notes):
    file = notes.write("bread.md", BREAD)
    oven = notes.once().snapshot().search("oven")[0].id
    notes.write(
        "bread.md", BREAD.replace("Feed it daily.", "Feed it\nweekly.").replace("food", "tried")
    )
    hit = notes.once().snapshot().document(oven)
    assert (hit.line, hit.tags["tags"]) == (14, ["tried", "baking"])
    assert "daily" not in str(places(notes))
    notes.append("bread.md", "Then rest.\n# Pizza\nHotter.\n")
    assert [line for _, line in sorted(places(notes.once()))] == [6, 14, 18]
    pizza = notes.snapshot().search("pizza")[0].id
    file.rename(notes.input / "loaf_recipes.md")
    snapshot = notes.once().snapshot()
    assert snapshot.document(pizza).source == "loaf_recipes.md"
    assert {hit.source for hit in snapshot.search("recipes")} == {"loaf_recipes.md"}


def test_a_section_keeps_its_id_when_all_others_change_and_takes_a_new_date(notes):
    notes.write("a.md", "# One\nfirst\n# Two\nsecond\n# Three\nthird\n")
    id = notes.once().snapshot().search("second")[0].id
    notes.write("a.md", edited := "# One\nother\n# Two\nsecond\n# Three\nwords\n")
    assert notes.once().snapshot().document(id).line == 3
    notes.write("a.md", f"---\ndate: 2020-01-01\n---\n{edited}")
    assert notes.once().snapshot().search("second")[0].date == "2020-01-01"


def test_a_note_that_starts_with_another_leaves_that_one_as_it_is(notes):
    text = "A long enough note. " * 20 + "The end"
    for name in ("a.txt", "b.txt"):
        notes.write(name, text)
    longer = notes.once().write("c.txt", f"{text} of c")
    notes.once().append("a.txt", " of a")
    expected = {("a.txt", 1): f"{text} of a", ("b.txt", 1): text}
    assert places(notes.once()) == expected | {("c.txt", 1): f"{text} of c"}
    longer.unlink()
    assert places(notes.once()) == expected


@pytest.mark.parametrize("seed", range(2))
def test_random_changes_to_notes_are_mirrored(notes, seed):
    rng, files = random.Random(seed), {}
    notes.configure(counts={"min_count": 10**6})
    pool = [f"# Part {n}\n" + f"word{n} " * rng.choice([1, 50]) + "end" for n in range(12)]
    for _ in range(25):
        for _ in range(rng.randint(1, 3)):
            name, other = (f"{rng.choice('abcde')}.md" for _ in range(2))
            known, new = files.get(other, []), rng.choices(pool, k=rng.randint(0, 3))
            files[name] = rng.choice([new, known, known + new, known[1:], known[:-1], known[::-1]])
            notes.write(name, "\n".join(files[name]))
            if rng.random() < 0.3:
                files.pop(other, None)
                (notes.input / other).unlink(missing_ok=True)
        found = places(notes.once())
        assert all(files[name][line // 2] == text for (name, line), text in found.items())
        assert set(found.values()) == {text for sections in files.values() for text in sections}


@pytest.mark.parametrize("on_edit", ["add", "replace"])
def test_a_deleted_file_goes_unless_a_copy_holds_it_and_may_return(notes, on_edit):
    notes.configure(input={"on_edit": on_edit})
    notes.write("sub/a.txt", "An early form.")
    notes.once().write("sub/a.txt", "Some words.")
    copy = notes.once().write("copy.txt", "Some words.")
    shutil.rmtree(notes.once().input / "sub")
    assert places(notes.once()) == {("copy.txt", 1): "Some words."}
    copy.unlink()
    assert not places(notes.once()) and ("some", "words") not in notes.counts()
    notes.write("sub/a.txt", "Some words.")
    assert places(notes.once()) == {("sub/a.txt", 1): "Some words."} and not notes.faults()


def test_under_keep_a_deleted_files_documents_lie_nowhere_until_the_setting_changes(notes):
    notes.configure(input={"on_delete": "keep"})
    file = notes.write("a.txt", "Some words.")
    notes.once()
    file.unlink()
    assert places(notes.once()) == {(None, None): "Some words."}
    notes.configure(input={"on_delete": "remove"})
    assert not places(notes.once())


def test_a_file_that_is_newly_ignored_goes(notes):
    notes.write("private/a.txt", "Some words.")
    notes.once().configure(input={"ignore": ["private/"]})
    assert not places(notes.once())


def test_nothing_goes_while_files_are_only_out_of_sight(notes, monkeypatch):
    notes.write("sub/a.txt", "Some words.")
    notes.write("b.csv", as_csv([{"x": "a row", "y": 1}]))
    before, away = places(notes.once()), notes.folder / "away"
    notes.input.rename(away)
    assert places(notes.once()) == before  # which also makes the folder anew, empty
    notes.input.rmdir()
    away.rename(notes.input)
    notes.write("b.csv", b"\x89PNG")
    scandir = os.scandir

    def refusing(path):  # root may list any folder
        if str(path).endswith("/sub"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    assert places(notes.once()) == before and notes.rejections().keys() == {"b.csv", "sub/"}


def test_nothing_goes_below_an_emptied_mount_point(notes):
    (disk := notes.input / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("this account may not mount")
    try:
        (disk / "a.txt").write_text("Some words.")
        before = places(notes.once())
    finally:
        subprocess.run(["umount", disk], check=True)
    assert places(notes.once()) == before != {}
    disk.rmdir()
    assert not places(notes.once())


def test_the_daemon_removes_a_file_only_once_it_has_been_missing_for_a_while(notes):
    notes.configure(input={"settle_seconds": 1.5})
    file = notes.write("a.txt", "Some words.")
    version = notes.once().snapshot().version
    with notes.daemon():
        file.rename(notes.folder / "aside")
        time.sleep(0.6)
        (notes.folder / "aside").rename(file)
        time.sleep(2)
        assert notes.snapshot().version == version
        file.unlink()
        wait_until(lambda: not places(notes))


def test_the_shell_shows_places_and_marks_matches_and_text_stays_text(notes):
    text = "padding " * 80 + "The [red]Printer[/red] \x1b]0;title\a jams. " + "more " * 80
    notes.write("a\x1b[2J.txt", text)
    shown = notes.once().run("search", "printr", "jams").stdout
    assert "a\\x1b[2J.txt:1" in shown and "[red][Printer][/red]" in shown and "[jams]" in shown
    assert "\x1b" not in shown and len(shown.split("\n")[1]) < 250
    (hit,) = notes.json("search", "printer", "--top", 1)
    assert hit["text"] == text.strip() and hit["id"] in shown
    assert hit["id"] not in json.dumps(notes.json("search", "--like", hit["id"]))
    assert "no document has the id" in notes.run("search", "--like", "x", expect=1).stderr
    assert notes.json("search", "printer", "--in", "*.md") == []
    notes.run("search", expect=2)


def test_init_refuses_to_leave_a_config_as_it_is_or_to_write_a_bad_one(notes, tmp_path):
    assert "already exists" in forked.run(["init", notes.folder, "--search"]).stderr
    done = forked.run(["init", tmp_path / "inner", "--search", "--input", tmp_path])
    assert "lies inside" in done.stderr and not (tmp_path / "inner").exists()
