"""Zero, randomise, truncate or remove pages and files of the state and snapshot folders."""

import argparse
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.harness.damage import Trials

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=300, help="every fourth is under a daemon")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as pool:
        trials = Trials(Path(scratch).resolve())

        def outcome(seed):
            try:
                return trials.run(seed, is_running=seed % 4 == 3)
            except AssertionError as error:
                print(f"seed {seed} FAILED: {error}", flush=True)
                return "", "FAILED"

        results = Counter(pool.map(outcome, range(options.seed, options.seed + options.trials)))
    by_outcome = Counter(ending for _, ending in results.elements())
    for ending, count in by_outcome.most_common():
        print(f"{count} {ending}:", *sorted(hit for hit, end in results if end == ending))
    raise SystemExit("FAILED" in by_outcome)
