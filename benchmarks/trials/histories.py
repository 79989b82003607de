"""Play seeded histories of an input folder to the product and to a plain model of its rule."""

import argparse
import json
import logging
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

from tests.harness.histories import History

# It runs in a checkout of release 0.3, and so uses that release's own names.
RELEASE_PROGRAM = """
import json, logging, sys, time
from pathlib import Path
from glove_stream.config import load_config
from glove_stream.pipeline.commands import Forget
from glove_stream.service import oneshot

logging.disable(logging.WARNING)
for line in sys.stdin:
    file, now, name = json.loads(line)
    config, time.time = load_config(Path(file)), lambda: now
    oneshot.run_once(config, lambda *_: None)
    if name:
        oneshot.submit(config, Forget([name.encode()], [], [], False), lambda *_: None)
    print("done", flush=True)
"""


@cache
def release_process(checkout):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(
        [sys.executable, "-c", RELEASE_PROGRAM], cwd=checkout, text=True, **pipes
    )


def run_release(checkout, config, now, name):
    process = release_process(checkout)
    print(json.dumps([str(config), now, name]), file=process.stdin, flush=True)
    assert process.stdout.readline() == "done\n", "release 0.3 failed"


def agrees(checkout, seed):
    release = partial(run_release, checkout) if checkout and seed >> 7 & 1 else None
    with tempfile.TemporaryDirectory() as folder:
        try:
            History(Path(folder), seed).play(release=release)
        except AssertionError as error:
            print(f"seed {seed} FAILED: {error}", flush=True)
            return False
    return True


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histories", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0, help="of the first")
    parser.add_argument(
        "--release", type=Path, help="a checkout of 0.3; half of the histories start in its store"
    )
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # the histories hold bad records
    seeds = range(options.seed, options.seed + options.histories)
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(partial(agrees, options.release), seeds))
    print(f"{sum(results):,} of {len(results):,} histories agree")
    raise SystemExit(not all(results))
