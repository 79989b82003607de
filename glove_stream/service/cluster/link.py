"""The link to a Dask scheduler: sending it calls, waiting for them, and naming what goes wrong."""

import asyncio
import itertools
import logging
import pickle
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np

from glove_stream.errors import GloveStreamError, import_extra
from glove_stream.machine.arrays import Bytes, Longs
from glove_stream.machine.build import build_name
from glove_stream.machine.workers import usable_cpus

log = logging.getLogger(__name__)

LOCAL = "local"
_CONNECT_SECONDS = 10
_WORKERLESS_SECONDS = 60
_POLL_SECONDS = 0.5
_LOOK_SECONDS = 5.0
_STALLED_SECONDS = 360
"""Dask gives up on a silent worker after five minutes, and must get the chance to."""
_LATECOMER = "a worker that has just joined"
_LEAST_BYTES_APART = 1 << 16
_NOTHING_LOST = "nothing is lost, and the next run carries on from here"
_SETTINGS = {
    "distributed.admin.large-graph-warning-threshold": "1 TB",
    "distributed.admin.tick.interval": "500ms",  # at the usual 20 ms it costs the writer dear
}


@contextmanager
def connect(address: str, threads: int, beat: Callable[[], None]) -> Iterator["Link"]:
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
        yield Link(dask, client, address, beat)


class Link:
    def __init__(self, dask: Any, client: Any, address: str, beat: Callable[[], None]) -> None:
        self._dask, self._client, self._address, self._beat = dask, client, address, beat
        tell_release, self._run, self._pick = _worker_calls(build_name())
        self._name, self._numbers = uuid.uuid4().hex, itertools.count()
        with self._explaining():
            self.threads = self._wait_for_workers()
            _check_environments(self._ask(client.get_versions))
            for worker, release in self._ask(client.run, tell_release).items():
                if release != build_name():
                    raise _wrong_release(worker, release)
        log.info("counting on %s, with %d worker threads", address, self.threads)

    def submit(self, name: str, call: Callable[..., Any], *futures: Any, priority: int = 0) -> Any:
        """The call is sent as bytes, so that Dask does not search it for futures."""
        with self._explaining():
            return self._client.submit(
                self._run, pickled(call), *futures, key=self._key(name), priority=priority
            )

    def distribute(self, pair: Any, shares: list[Longs]) -> list[Any]:
        """Split the list in a future's second item: one new future for each group of indexes."""
        self._beat()
        with self._explaining():
            keys = [self._key("pick") for _ in shares]
            return self._client.map(self._pick, [pair] * len(shares), shares, key=keys)

    def result(self, future: Any) -> Any:
        """The result of a call that wrapped it with `pickled`."""
        parts = self._fetch(future)
        return pickle.loads(parts[0], buffers=parts[1:])

    def _key(self, name: str) -> tuple[str, int]:
        return f"{name}-{self._name}", next(self._numbers)

    def _fetch(self, future: Any) -> Any:
        """Wait for a result while any of our tasks make progress, as after a lost worker."""
        with self._explaining(), self._asking(self._client.gather, future) as fetch:
            running, since = None, time.monotonic()
            while not self._waits_for(fetch, _LOOK_SECONDS):
                self._wait_for_workers()
                keys = itertools.chain(*self._ask(self._client.processing).values())
                if (now := {key for key in keys if self._name in str(key)}) != running:
                    running, since = now, time.monotonic()
                elif time.monotonic() - since > _STALLED_SECONDS:
                    raise self._stalled()
            return fetch.result()

    def _ask(self, method: Callable[..., Any], *arguments: Any) -> Any:
        with self._asking(method, *arguments) as answer:
            if not self._waits_for(answer, _STALLED_SECONDS):
                raise self._stalled()
            return answer.result()

    @contextmanager
    def _asking(self, method: Callable[..., Any], *arguments: Any) -> Iterator[Future[Any]]:
        """Wait for a request, and report progress. Dask's timeouts would cancel the transfer."""

        async def ask() -> Any:  # within its loop, the client's methods do not block
            return await method(*arguments)

        answer = asyncio.run_coroutine_threadsafe(ask(), self._client.loop.asyncio_loop)
        try:
            yield answer
        finally:
            answer.cancel()

    def _waits_for(self, answer: Future[Any], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        self._beat()
        while not wait([answer], _POLL_SECONDS).done and time.monotonic() < deadline:
            self._beat()
        return answer.done()

    def _wait_for_workers(self) -> int:
        """Wait until there are workers, and return their total threads."""
        deadline = time.monotonic() + _WORKERLESS_SECONDS
        while not (threads := sum(self._ask(self._client.nthreads).values())):
            if time.monotonic() > deadline:
                raise GloveStreamError(
                    f"the cluster at {self._address} has had no worker for {_WORKERLESS_SECONDS} "
                    f"seconds; {_NOTHING_LOST}"
                )
            time.sleep(_POLL_SECONDS)
        return threads

    def _stalled(self) -> GloveStreamError:
        return GloveStreamError(
            f"the cluster at {self._address} has stalled: no task or transfer has ended for "
            f"{_STALLED_SECONDS} seconds; {_NOTHING_LOST}"
        )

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
            if error.args[:1] == (_LATECOMER,):
                raise _wrong_release(*error.args) from error
            if self._client.status == "running" and not isinstance(error, OSError | CancelledError):
                raise GloveStreamError(f"a worker failed: {error!r}; {_NOTHING_LOST}") from error
            raise GloveStreamError(
                f"the scheduler at {self._address} has gone; {_NOTHING_LOST}"
            ) from error


def _worker_calls(wanted: str) -> tuple[Callable[[], str], Callable[..., Any], Callable[..., Any]]:
    """Functions for workers. Being nested, they are sent as code, so any release runs them."""

    def release() -> str:
        try:
            from glove_stream.machine.build import build_name

            return build_name()
        except ImportError:
            return "an older glove-stream, or none"

    def run(parts: list[Any], *arguments: Any) -> Any:
        if (found := release()) != wanted:  # it may have joined after the start
            raise ImportError(_LATECOMER, found)
        return pickle.loads(parts[0], buffers=parts[1:])(*arguments)

    def pick(pair: tuple[Any, list[Any]], places: Any) -> list[Any]:
        return [pair[1][place] for place in places]

    return release, run, pick


def _wrong_release(worker: str, release: str) -> GloveStreamError:
    return GloveStreamError(
        f"{worker} runs {release}, and this is {build_name()}; "
        f"install the same on every worker; {_NOTHING_LOST}"
    )


def _check_environments(versions: dict[str, Any]) -> None:
    """The scheduler unpickles every call, and calls travel as bytecode and as numpy arrays."""
    own = "{}.{}".format(*sys.version_info)
    for name, found in {"the scheduler": versions["scheduler"], **versions["workers"]}.items():
        python = ".".join(found["host"]["python"].split(".")[:2])
        if python != own or not found["packages"].get("numpy"):
            fault = "has no numpy" if python == own else f"runs Python {python}, and this is {own}"
            raise GloveStreamError(
                f"{name} {fault}; install the same Python and glove-stream on the scheduler "
                f"and on every worker; {_NOTHING_LOST}"
            )


def pickled(value: Any) -> list[Bytes]:
    """The pickle and then its large buffers, as arrays, which Dask sends without a copy.

    Left to itself, its scheduler would ask for protocol 4, under which the writer copies arrays.
    """
    apart: list[memoryview] = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if is_large := buffer.raw().nbytes >= _LEAST_BYTES_APART:
            apart.append(buffer.raw())
        return not is_large

    main = pickle.dumps(value, 5, buffer_callback=stays_inside)
    return [np.frombuffer(part, np.uint8) for part in (memoryview(main), *apart)]


def _local_cluster(dask: Any, processes: int) -> Any:
    """It listens on the loopback address only."""
    return dask.LocalCluster(
        n_workers=processes,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=logging.CRITICAL,
    )


def _close(client: Any) -> None:
    with suppress(Exception):  # the scheduler may have gone
        client.close(timeout=2)
