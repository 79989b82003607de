"""Commands in real processes that start at once, since they are forked from a warm interpreter."""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.harness.warm", __name__])


class Forked:
    """The part of `subprocess.Popen` that the tests use."""

    def __init__(self, arguments, stdout=os.devnull, stderr=os.devnull):
        os.umask(umask := os.umask(0))
        given = [*map(str, arguments)], stdout, stderr, dict(os.environ), os.getcwd(), umask
        self._process = _CONTEXT.Process(target=_main, args=given)
        self._process.start()
        self.pid, self.terminate, self.kill = (
            self._process.pid,
            self._process.terminate,
            self._process.kill,
        )

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired("glove-stream", timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)


def run(arguments, timeout=300):
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "out"), Path(folder, "err")
        process = Forked(arguments, *outputs)
        try:
            code = process.wait(timeout)
        finally:
            process.kill()
        return subprocess.CompletedProcess(arguments, code, *(each.read_text() for each in outputs))


def _main(arguments, stdout, stderr, environment, folder, umask):
    from glove_stream.cli import main

    for number, path in ((1, stdout), (2, stderr)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    os.umask(umask)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv = ["glove-stream", *arguments]
    main()
