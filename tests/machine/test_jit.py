import os
import shutil
import subprocess
import sys
from pathlib import Path

import glove_stream

PROGRAM = """
from glove_stream.machine.jit import kernel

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


def test_an_edit_to_any_source_of_the_package_voids_the_cache(tmp_path):
    package = Path(glove_stream.__file__).parent
    copy = shutil.copytree(package, tmp_path / package.name, ignore=lambda *_: ["__pycache__"])
    (tmp_path / "program.py").write_text(PROGRAM)

    def run():
        return subprocess.check_output([sys.executable, tmp_path / "program.py"], text=True)

    assert [run(), run()] == ["42 0\n", "42 1\n"]
    with open(copy / "machine" / "intrinsics.py", "a") as source:
        source.write("LANES = 4\n")
    assert run() == "42 0\n"


def test_a_cached_kernel_for_other_types_is_never_taken_for_the_one_that_is_wanted(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM + "print(double(0.25))")
    command, variables = [sys.executable, tmp_path / "program.py"], {"NUMBA_CACHE_DIR": tmp_path}
    subprocess.run(command, env=os.environ | variables, check=True)
    shutil.copyfile(*sorted(tmp_path.rglob("*.nbc")))  # as when two processes choose one name
    assert subprocess.check_output(command, env=os.environ | variables) == b"42 1\n0.5\n"
