"""What is compiled after an install, and what the user is told of it."""

import json
import os
import subprocess
import sys

MESSAGE = "compiling glove-stream's kernels"
LIST_KERNELS = """
import gc, json, numba
kernels = [each for each in gc.get_objects() if type(each) is numba.core.registry.CPUDispatcher]
cached = [each for each in kernels if each._cache.cache_path]
print(json.dumps([f"{each.__name__}{types}" for each in cached for types in each.signatures]))
"""
TRAIN = """
import glove_stream
glove_stream.train([f"The {n % 7} cats sat on mat {n % 9} " * 3 for n in range(100)], dim=12)
"""
PRECOMPILE = "from glove_stream.pipeline.precompiling import *; use_kernels(12, True, True)"


def run(program, **variables):
    command, environment = [sys.executable, "-c", program + LIST_KERNELS], os.environ | variables
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=True)
    return set(json.loads(done.stdout)), done.stderr


def test_the_second_process_compiles_nothing_that_the_job_does_not_use():
    assert set() < run(PRECOMPILE)[0] < run(TRAIN)[0]


def test_a_run_that_compiles_says_so_once_and_the_next_is_silent(tmp_path):
    program = (
        "from glove_stream.text_vectors.composition import *\n"
        "sums, table = WeightedSums.identity(1), np.ones((1, 4), np.float32)\n"
        "sums.back(1, sums.of(table))"
    )
    messages = [run(program, NUMBA_CACHE_DIR=str(tmp_path))[1] for _ in range(2)]
    assert messages[0].count(MESSAGE) == 1 and messages[1] == ""
