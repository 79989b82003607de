"""What people bring along from gensim and from other commands."""

import os
import pickle
import subprocess
import sysconfig

import numpy as np
import pytest

from glove_stream.cli import app
from glove_stream.storage.database import Database


def test_queries_as_in_gensim(trained):
    snapshot = trained.snapshot()
    expected = snapshot.most_similar(["cat", "red"], negative="dog")
    assert snapshot.most_similar(positive=["cat", "red"], negative=["dog"]) == expected
    assert (snapshot[["cat", "red"]] == np.stack([snapshot["cat"], snapshot["red"]])).all()
    for query in (snapshot["cat"], [snapshot["cat"]], snapshot["cat"].tolist()):
        assert snapshot.most_similar(query, 3)[1:] == snapshot.most_similar("cat", 2)
    mixed = snapshot.most_similar(positive=["cat", snapshot["red"]], negative=["dog"], topn=11)
    assert [word for word, _ in mixed if word != "red"][:10] == [word for word, _ in expected]
    with pytest.raises(ValueError, match="12 numbers"):
        snapshot.most_similar(snapshot["cat"][:5])


@pytest.mark.parametrize(("typed", "known"), [("Cat", "cat"), ("silvre", "silver")])
def test_a_key_error_suggests_the_known_case_or_spelling(trained, typed, known):
    with pytest.raises(KeyError, match=f"did you mean '{known}'") as caught:
        trained.snapshot()[["dog", typed]]
    assert caught.value.args == pickle.loads(pickle.dumps(caught.value)).args == (typed,)


def test_help_groups_the_commands_with_whole_first_lines_and_a_shell_completes_them():
    program = os.path.join(sysconfig.get_path("scripts"), "glove-stream")
    shown = " ".join(subprocess.check_output([program, "-h"], text=True).split())
    assert "Take text out: inputs" in shown
    assert all(command.callback.__doc__ in shown for command in app.registered_commands)
    asking = {"_GLOVE_STREAM_COMPLETE": "complete_bash", "COMP_WORDS": "g sim", "COMP_CWORD": "1"}
    assert subprocess.check_output([program], env=os.environ | asking, text=True) == "similar\n"


def test_status_reports_on_a_running_daemon_whose_config_has_a_typo(trained):
    trained.configure(paths={"state": str(trained.state.rename(trained.folder / "moved"))})
    sound = trained.config.read_text()
    with trained.daemon():
        for typo, named in (("dimm = 3", "training.dimm"), ("dim == 3", "dim == 3")):
            trained.config.write_text(sound.replace("[training]", f"[training]\n{typo}"))
            status = trained.json("status")
            assert status["running"] and named in status["problems"][-1]
    assert named in trained.run("status", expect=1).stderr


@pytest.mark.parametrize("command", [["run", "--once"], ["inputs"], ["status", "--check"]])
def test_a_store_of_a_later_format_is_refused_by_name(trained, command):
    with Database(trained.state / "store", writable=True) as store:
        with store._env.begin(store._env.open_db(b"header"), write=True) as txn:
            txn.put(b"header", b'{"format": 5}')
        for number in range(25):
            store._env.open_db(b"later%d" % number)
    assert "has format 5" in trained.run(*command, expect=1).stderr
