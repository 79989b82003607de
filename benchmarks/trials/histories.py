"""Play seeded histories of an input folder to the product and to a plain model of its rule."""

import argparse
import logging
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.harness.histories import History


def agrees(seed):
    with tempfile.TemporaryDirectory() as folder:
        try:
            History(Path(folder), seed).play()
        except AssertionError as error:
            print(f"seed {seed} FAILED: {error}", flush=True)
            return False
    return True


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histories", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0, help="of the first")
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # the histories hold bad records
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(agrees, range(options.seed, options.seed + options.histories)))
    print(f"{sum(results):,} of {len(results):,} histories agree")
    raise SystemExit(not all(results))
