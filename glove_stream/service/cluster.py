"""A Dask cluster as the executor that reads and counts a backlog.

Every task carries all that it needs, so the scheduler can run it again if its worker is lost.
"""

import asyncio
import itertools
import logging
import pickle
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from glove_stream.errors import GloveStreamError, import_extra
from glove_stream.machine.arrays import Bytes
from glove_stream.machine.build import build_name
from glove_stream.machine.workers import Result, Task, usable_cpus

log = logging.getLogger(__name__)

LOCAL = "local"
_CONNECT_SECONDS = 10
_WORKERLESS_SECONDS = 60
_POLL_SECONDS = 0.5
_POLLS_A_HEAD_COUNT = 10
_TASKS_A_THREAD = 4
_LEAST_BYTES_APART = 1 << 16
_NOTHING_LOST = "nothing is lost, and the next run carries on from here"
_SETTINGS = {
    "distributed.admin.large-graph-warning-threshold": "1 TB",
    "distributed.admin.tick.interval": "500ms",  # at the usual 20 ms it costs the writer dear
}


@contextmanager
def connect(address: str, threads: int, beat: Callable[[], None]) -> Iterator["Cluster"]:
    """`threads` sizes a local cluster."""
    with ExitStack() as stack:
        dask = import_extra("distributed", "cluster")
        stack.enter_context(import_extra("dask.config", "cluster").set(_SETTINGS))
        for name in (
            "distributed",
            "distributed.client",
        ):  # they log tracebacks for what we explain
            logging.getLogger(name).setLevel(logging.CRITICAL)
        try:
            scheduler = address
            if address.lower() == LOCAL:
                scheduler = stack.enter_context(_local_cluster(dask, threads or usable_cpus()))
            client = dask.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise GloveStreamError(
                f"there is no Dask scheduler at {address} ({error}); "
                f'give its address, as in tcp://host:8786, or "{LOCAL}"'
            ) from error
        stack.callback(_close, client)
        yield Cluster(dask, client, address, beat)


class Cluster:
    def __init__(self, dask: Any, client: Any, address: str, beat: Callable[[], None]) -> None:
        self._dask, self._client, self._address, self._beat = dask, client, address, beat
        tell_release, self._run = _worker_calls(build_name())
        with self._explaining():
            self.size = self._wait_for_workers()
            for worker, release in client.run(tell_release).items():
                if release != build_name():
                    raise _wrong_release(worker, release)
        log.info("counting on %s, with %d worker threads", address, self.size)

    def start(self, work: Callable[[Task], Result], task: Task) -> Callable[[], Result]:
        return partial(self._result, self._submit("read", partial(_answer, work, task)))

    def share(self, make: Callable[..., Any], *shared: Any) -> Any:
        return self._submit("share", make, *shared)

    def map_with(
        self, work: Callable[[Any, Task], Result], shared: Any, tasks: Iterable[Task]
    ) -> list[Result]:
        """Only a few tasks are on the way at once, since each may hold a part of the store."""
        waiting, results = deque[Any](), []
        for task in tasks:
            waiting.append(self._submit(work.__name__, partial(_answer, work, task), shared))
            if len(waiting) > _TASKS_A_THREAD * self.size:
                results.append(self._result(waiting.popleft()))
        return results + [self._result(future) for future in waiting]

    def _submit(self, name: str, call: Callable[..., Any], *futures: Any) -> Any:
        """The call goes as bytes, so Dask does not walk it, and its scheduler needs no package."""
        parts = _pickled(call)
        with self._explaining():
            return self._client.submit(self._run, parts, *futures, key=f"{name}-{uuid.uuid4().hex}")

    def _result(self, future: Any) -> Any:
        """Dask's own timeout would cancel a transfer, so that a slow one could never end."""
        with self._explaining(), ExitStack() as stack:
            fetching = self._client.gather(future, asynchronous=True)
            fetch = asyncio.run_coroutine_threadsafe(fetching, self._client.loop.asyncio_loop)
            stack.callback(fetch.cancel)
            for polls in itertools.count(1):
                self._beat()
                if wait([fetch], _POLL_SECONDS).done:
                    break
                if polls % _POLLS_A_HEAD_COUNT == 0:
                    self._wait_for_workers()
            outcome = fetch.result()
        if isinstance(outcome, ImportError):
            raise _wrong_release(*outcome.args)
        return pickle.loads(outcome[0], buffers=outcome[1:])

    def _wait_for_workers(self) -> int:
        """Returns their threads."""
        deadline = time.monotonic() + _WORKERLESS_SECONDS
        while not (threads := sum(self._client.nthreads().values())):
            if time.monotonic() > deadline:
                raise GloveStreamError(
                    f"the cluster at {self._address} has had no worker for {_WORKERLESS_SECONDS} "
                    f"seconds; {_NOTHING_LOST}"
                )
            self._beat()
            time.sleep(_POLL_SECONDS)
        return threads

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except self._dask.KilledWorker as error:
            raise GloveStreamError(
                f"one task ended {error.allowed_failures + 1} workers in turn, which most likely "
                f"lack memory; lower training.memory_mb; {_NOTHING_LOST}"
            ) from error
        except GloveStreamError:
            raise
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, OSError | CancelledError):
                raise GloveStreamError(f"a worker failed: {error!r}; {_NOTHING_LOST}") from error
            raise GloveStreamError(
                f"the scheduler at {self._address} has gone; {_NOTHING_LOST}"
            ) from error


def _worker_calls(wanted: str) -> tuple[Callable[[], str], Callable[..., Any]]:
    """Nested functions travel as code, so these also run on a worker that has another release."""

    def release() -> str:
        try:
            from glove_stream.machine.build import build_name

            return build_name()
        except ImportError:
            return "an older glove-stream, or none"

    def run(parts: list[Any], *arguments: Any) -> Any:
        if (found := release()) != wanted:  # it may have joined after the start
            return ImportError("a worker that has just joined", found)
        if arguments and isinstance(arguments[0], ImportError):
            return arguments[0]
        return pickle.loads(parts[0], buffers=parts[1:])(*arguments)

    return release, run


def _wrong_release(worker: str, release: str) -> GloveStreamError:
    return GloveStreamError(
        f"{worker} runs {release}, and this is {build_name()}; "
        f"install the same on every worker; {_NOTHING_LOST}"
    )


def _answer(work: Callable[..., Any], task: Any, *shared: Any) -> list[Bytes]:
    """Dask's scheduler would ask for pickle protocol 4, under which the writer copies arrays."""
    return _pickled(work(*shared, task))


def _pickled(value: Any) -> list[Bytes]:
    """The pickle and then its large buffers, as arrays, which Dask sends without a copy."""
    apart: list[memoryview] = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if is_large := buffer.raw().nbytes >= _LEAST_BYTES_APART:
            apart.append(buffer.raw())
        return not is_large

    pickled = pickle.dumps(value, 5, buffer_callback=stays_inside)
    return [np.frombuffer(part, np.uint8) for part in (memoryview(pickled), *apart)]


def _local_cluster(dask: Any, processes: int) -> Any:
    """It listens on the loopback address only."""
    return dask.LocalCluster(
        n_workers=processes,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        memory_limit=0,
        silence_logs=logging.CRITICAL,
    )


def _close(client: Any) -> None:
    with suppress(Exception):  # the scheduler may have gone
        client.close(timeout=2)
