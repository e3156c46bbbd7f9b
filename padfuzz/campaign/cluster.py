"""Lanes on the workers of a Dask cluster. A task is one shard, passed to a lane's process there."""

import contextlib
import threading
import time
import uuid
from collections.abc import Iterator
from typing import Any

from ..errors import BadInput, PadfuzzError
from .host import LaneLost, LaneProcess
from .shard import Setup, Shard

_CONNECT_SECONDS = 10
_LANES: dict[str, LaneProcess] = {}  # on a worker: the lanes that live there


def _call(name: str, message: Setup | Shard) -> Any:
    import distributed

    distributed.secede()  # padfuzz shares the cores out itself, and a hang must block nothing
    if isinstance(message, Setup):
        _LANES[name] = LaneProcess()
    if name not in _LANES:
        raise LaneLost("its Dask worker was restarted")
    return _LANES[name].call(message)


def _signal(name: str, close: bool) -> None:
    if close and name in _LANES:
        _LANES.pop(name).close()
    elif name in _LANES:
        _LANES[name].stop()


def _version() -> str:
    import importlib.metadata

    return importlib.metadata.version("padfuzz")


class RemoteLane:
    def __init__(self, cluster: "Cluster", place: str) -> None:
        self._cluster, self.place = cluster, place
        self._name = uuid.uuid4().hex
        self._closed = threading.Event()

    def call(self, message: Setup | Shard) -> Any:
        client = self._cluster.client
        future = client.submit(_call, self._name, message, workers=[self.place], pure=False)
        done = threading.Event()
        future.add_done_callback(lambda _: done.set())
        # Dask would wait for ever for a worker that is gone; closing the lane ends the wait.
        while not (done.wait(0.2) or future.done()):
            if self._closed.is_set():
                raise LaneLost(f"the Dask worker {self.place} is gone")
        try:
            return future.result(timeout=_CONNECT_SECONDS)
        except PadfuzzError:
            raise
        except Exception as error:
            raise LaneLost(f"the Dask worker {self.place} failed ({error})") from None

    def stop(self) -> None:
        self._tell(close=False)

    def close(self) -> None:
        if not self._closed.is_set():
            self._closed.set()
            self._tell(close=True)

    def _tell(self, close: bool) -> None:
        if self.place in self._cluster.cores():
            with contextlib.suppress(Exception):  # an unreachable lane ends itself when idle
                self._cluster.client.run(
                    _signal, self._name, close, workers=[self.place], callback_timeout=2
                )


class Cluster:
    """Workers may come and go. One without this release of padfuzz gets no work."""

    idle_seconds: float | None = 900

    def __init__(self, client: Any, jobs: int | None) -> None:
        self.client, self._jobs = client, jobs
        self._cores: dict[str, int] = {}
        self._fit: dict[str, bool] = {}
        self._asked = 0.0

    def cores(self) -> dict[str, int]:
        if time.monotonic() - self._asked > 0.5:
            try:
                threads = self.client.nthreads(callback_timeout=_CONNECT_SECONDS)
            except Exception as error:
                raise PadfuzzError(f"lost the Dask scheduler: {error}") from None
            self._cores = {
                place: min(count, self._jobs or count)
                for place, count in threads.items()
                if self._has_padfuzz(place)
            }
            self._asked = time.monotonic()
        return self._cores

    def lane(self, place: str) -> RemoteLane:
        return RemoteLane(self, place)

    def _has_padfuzz(self, place: str) -> bool:
        if place not in self._fit:
            try:
                theirs = self.client.run(_version, workers=[place], callback_timeout=30)[place]
            except Exception:
                theirs = None
            self._fit[place] = theirs == _version()
        return self._fit[place]


@contextlib.contextmanager
def connect(address: str, jobs: int | None) -> Iterator[Cluster]:
    try:
        import distributed
    except ImportError:
        raise PadfuzzError("--scheduler needs Dask: install padfuzz's [dask] extra") from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise BadInput(f"--scheduler: {address!r} is not an address: {error}") from None
    except OSError:
        raise PadfuzzError(f"no Dask scheduler answers at {address}") from None
    with client:
        with contextlib.suppress(TimeoutError):
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        cluster = Cluster(client, jobs)
        if not cluster.cores():
            raise PadfuzzError(f"no worker at {address} has padfuzz {_version()} installed")
        yield cluster
