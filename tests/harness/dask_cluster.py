"""A real Dask scheduler and workers on the loopback address, started as the manual says."""

import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress

from tests.harness.site import wait_until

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


class Relay:
    """It stands between a client and its scheduler, and counts the bytes.

    Once `longest` is set, a connection falls silent at the first read of more bytes than that.
    """

    def __init__(self, address):
        self._port = int(address.rpartition(":")[2])
        self._sockets = [server := socket.create_server(("127.0.0.1", 0))]
        self.address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        self.longest, self._sizes = None, []
        threading.Thread(target=self._accept, args=[server], daemon=True).start()

    @property
    def bytes(self):
        return sum(self._sizes)

    def close(self):
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self, server):
        with suppress(OSError):
            while True:
                ends = server.accept()[0], socket.create_connection(("127.0.0.1", self._port))
                self._sockets += ends
                for pair in (ends, ends[::-1]):
                    pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass_on, args=pair, daemon=True).start()

    def _pass_on(self, source, target):
        with suppress(OSError):
            while data := source.recv(1 << 20):
                if self.longest is not None and len(data) > self.longest:
                    return
                self._sizes.append(len(data))
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)
