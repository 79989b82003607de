import os
import subprocess
import sys

PROGRAM = """
from glove_stream.jit import kernel

@kernel
def double(number):
    return 2 * number

print(double(21), len(double.stats.cache_hits))
"""


def test_a_torn_or_unwritable_cache_costs_only_a_compile(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)

    def run(cache):
        variables = {"NUMBA_CACHE_DIR": str(cache), "XDG_CACHE_HOME": str(cache)}
        command = [sys.executable, tmp_path / "program.py"]
        return subprocess.check_output(command, env=os.environ | variables, text=True)

    assert run(tmp_path / "cache") == "42 0\n"
    (index,) = (tmp_path / "cache").rglob("*.nbi")
    os.truncate(index, 30)
    assert [run(tmp_path / "cache") for _ in range(2)] == ["42 0\n", "42 1\n"]
    (tmp_path / "__pycache__").touch()  # a file, so that no folder can be made there
    assert run(tmp_path / "__pycache__" / "cache") == "42 0\n"
