"""A real Dask scheduler and workers on the loopback address, started as the manual says."""

import json
import os
import subprocess
import sys
from contextlib import suppress

from tests.site import wait_until

_QUIET = ("--host", "127.0.0.1", "--no-dashboard")


class DaskCluster:
    def __init__(self, folder):
        self._folder, self._file = folder, folder / "scheduler.json"
        self.workers = []
        self.scheduler = self._start("scheduler", "--port", "0")

    @property
    def address(self):
        def read():
            with suppress(OSError, ValueError):
                return json.loads(self._file.read_text())["address"]

        wait_until(read)
        return read()

    def add_workers(self, count, **environment):
        """Returns once they have joined. With no nanny, a killed one stays dead."""
        for _ in range(count):
            options = "--nthreads", "1", "--no-nanny", "--memory-limit", "0"
            self.workers.append(self._start("worker", *options, **environment))
        log = self._folder / "dask.log"
        wait_until(lambda: log.read_text().count("Registered to") >= len(self.workers))

    def close(self):
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()

    def _start(self, *arguments, **environment):
        command = [
            sys.executable,
            "-m",
            "dask",
            *arguments,
            *_QUIET,
            "--scheduler-file",
            self._file,
        ]
        with open(self._folder / "dask.log", "ab") as log:
            return subprocess.Popen(
                command, cwd=self._folder, env=os.environ | environment, stderr=log
            )
