import os
import pty
import subprocess
import sys

import pytest

from glove_stream.cli.common import print_table
from tests.support import TOPICS


def test_queries_print_results_to_standard_output(trained):
    snapshot = trained.snapshot()
    near = trained.json("similar", "CAT", "--top", 3)
    assert [(each["word"], each["cosine"]) for each in near] == snapshot.most_similar("cat", 3)
    near = trained.json("similar", "dog", "red", "--not", "cat", "--min-count", 80)
    expected = snapshot.most_similar(["dog", "red"], negative=["cat"], min_count=80)
    assert [each["word"] for each in near] == [word for word, _ in expected]
    assert trained.run("analogy", "cat", "dog", "red").stdout.split()[0] in TOPICS["colours"]
    assert trained.json("cooccur", "Dog", "cat") == {"count": trained.counts()["cat", "dog"] / 2520}
    assert trained.run("cooccur", "cat", "lion").stdout == "0\n"
    lines = trained.run("export", "-", "--format", "word2vec", "--top", 2).stdout.splitlines()
    assert lines[0] == "2 12" and {line.split()[0] for line in lines[1:]} == {"the", "of"}
    assert [(v["version"], v["latest"]) for v in trained.json("versions")] == [(1, True)]
    assert [(i["path"], i["tokens"]) for i in trained.json("inputs")] == [("first.txt", 3600)]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["similar", "lion"], 1, "'lion' has no vector"),
        (["similar", "well-known"], 1, "not one word"),
        (["cooccur", "cat", "well-known"], 1, "not one word"),
        (["companions", "lion"], 1, "not in the counted text"),
        (["preview", "missing.txt"], 1, "No such file"),
        (["similar", "cat", "--version", 9], 1, "no version 9"),
        (["similar", "cat", "--top", 0], 2, "--top"),
        (["export", "/no/such/folder/out"], 1, "does not exist"),
        (["export", "-", "--format", "excel"], 2, "--format"),
        (["eval"], 2, "--analogy"),
        (["eval", "--analogy", "missing.txt"], 1, "missing.txt"),
        (["forget"], 2, "--word"),
        (["drift", 1, 5], 1, "no version 5"),
        (["restore", "nowhere"], 1, "not a complete backup"),
    ],
)
def test_a_failure_has_a_message_and_the_right_exit_code(trained, arguments, code, message):
    done = trained.run(*arguments, expect=code)
    assert message in done.stderr and not done.stdout


def test_control_characters_in_names_never_reach_the_terminal(site):
    site.write("\x1b[2Jgood\n.jsonl", '{"text": "a\\u001b[2J b"}\n{"\\u001b[2J": 1}\n')
    site.write(os.fsdecode(b"\x1b]0;\xff\x07.pdf"), "%PDF-")
    runs = [site.run(*words) for words in (["run", "--once"], ["status"], ["inputs"])]
    for done in runs:
        output = done.stdout + done.stderr
        assert "\\x1b[2Jgood\\n" in output and output.replace("\n", "").isprintable()


def test_the_config_is_found_by_flag_then_variable_then_folder(tmp_path):
    def used(*arguments, **variables):
        command = [sys.executable, "-m", "glove_stream", *arguments]
        environment = os.environ | variables
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        return done.stderr.decode()

    for folder in (".", "flag", "variable"):
        assert used("init", folder) == ""
    (tmp_path / "config.toml").write_text('paths.snapshots = "mine"')
    assert used("init") == ""
    variable = {"GLOVE_STREAM_CONFIG": "variable/config.toml"}
    assert "/mine " in used("similar", "a")
    assert "/variable/data/" in used("similar", "a", **variable)
    assert "/flag/data/" in used("similar", "a", "--config", "flag/config.toml", **variable)
    assert "/flag/data/" in used("--config", "flag/config.toml", "similar", "a", **variable)


def test_a_terminal_gets_progress_bars(site):
    site.write("a.txt", "some words")
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(site.command("run", "--once"), stderr=theirs, env=environment) as process:
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError):  # how a terminal ends
            while True:
                shown += os.read(ours, 4096)
    os.close(ours)
    assert process.returncode == 0 and b"training" in shown and b"100%" in shown


def test_the_demo_shows_a_new_word_with_sensible_neighbours_and_finds_it_despite_a_typo(site):
    words, _, searches = site.run("demo").stdout.partition("> eigenvaleus")
    lines = {line.split()[0]: line for line in words.splitlines() if line}
    assert "files" in lines["file"] and "eigenvectors" in lines["eigenvalues"]
    assert "[eigenvalues]" in searches.split("\n")[2]


def test_a_table_is_neither_wrapped_nor_read_as_markup(capsys):
    print_table([("北京", "[bold]" + "x" * 300, 5), ("a", ":smile:", 100)], right=(2,))
    first, second = capsys.readouterr().out.splitlines()
    assert first == f"北京  [bold]{'x' * 300}    5" and second == f"a     {':smile:':306}  100"


def test_preview_shows_what_would_be_counted_and_changes_nothing(site):
    site.configure(input={"rules": [{"match": "shop/*", "fields": ["title"], "unique_by": ["id"]}]})
    path = site.write("shop/a.csv", "id,title\n1,Red cup\n1,Red cup\n2,Red jug,,oops\n3,Blue cup\n")
    found = site.json("preview", path)
    assert (found["format"], found["documents"]) == ("csv", [["red", "cup"], ["blue", "cup"]])
    assert (found["words"][0], found["skipped"][0]["line"]) == ({"word": "cup", "count": 2}, 4)
    assert "red | cup" in site.run("preview", "shop/a.csv").stdout and not site.state.exists()
    assert site.once().status().tokens == found["tokens"]
