"""Kill the daemon, or fill its disk, while files arrive and a reader loops. Nothing may be lost."""

import argparse
import tempfile
from pathlib import Path

from tests.harness.trials import fill_disk_repeatedly, kill_repeatedly

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=24, help="of running out of space")
    parser.add_argument("--small-disk", type=Path, help="an empty file system of about 200 MB")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.kills:
        with tempfile.TemporaryDirectory() as scratch:
            kill_repeatedly(Path(scratch), options.kills, options.seed)
    if options.rounds:
        with (
            tempfile.TemporaryDirectory(dir=options.small_disk) as scratch,
            tempfile.TemporaryDirectory() as logs,
        ):
            is_small = options.small_disk is not None
            fill_disk_repeatedly(
                Path(scratch), Path(logs), options.rounds, options.seed, is_small_disk=is_small
            )
