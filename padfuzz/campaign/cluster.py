"""Searchers on the workers of a Dask cluster. Each task is passed to a searcher's process there.

Dask waits for ever for a worker that is gone, and for minutes for one that is frozen. So every
wait on it happens in a thread, and padfuzz decides for itself which workers are alive.
"""

import contextlib
import importlib.metadata
import pickle
import threading
import time
import uuid
from collections.abc import Iterator
from typing import Any

from padfuzz.campaign import remote
from padfuzz.campaign.messages import Setup, Task
from padfuzz.campaign.places import SearcherLost
from padfuzz.model.errors import BadInput, PadfuzzError

_CONNECT_SECONDS = 10
_BEAT = 1.0  # seconds between two calls to a worker
_RARE_BEAT = 10.0  # to one that has no padfuzz
_POLL = 0.2
_SURVEY_POLL = 0.05
_FAREWELL = 2.0  # searchers that are not closed by then end when their lease does


class Link:
    """Keeps in touch with one worker, and passes on which searchers to keep, stop and close."""

    def __init__(self, client: Any, place: str) -> None:
        self.client = client
        self.place = place
        self.searchers: list[RemoteSearcher] = []
        self.release: str | None = None  # of padfuzz there; "" if it has none
        self.nudge = threading.Event()
        self._heard = time.monotonic()
        self._ending = False
        self.thread = threading.Thread(target=self._keep, daemon=True)
        self.thread.start()

    @property
    def alive(self) -> bool:
        return not self._ending and time.monotonic() - self._heard < remote.LEASE

    def end(self) -> None:
        self._ending = True
        self.nudge.set()

    def _keep(self) -> None:
        last = False
        while not last:
            self.nudge.clear()
            last = self._ending
            self._beat()
            if not last:
                self.nudge.wait(_BEAT if self.release else _RARE_BEAT)

    def _beat(self) -> None:
        searchers = list(self.searchers)
        closed = [searcher for searcher in searchers if searcher.closed]
        groups = (searchers, [searcher for searcher in searchers if searcher.stopped], closed)
        names = [[searcher.name for searcher in group] for group in groups]
        try:
            self.release = self.client.run(
                remote.beat, *names, workers=[self.place], callback_timeout=remote.LEASE
            )[self.place]
        except Exception:
            self.release = self.release or ""
            return
        self._heard = time.monotonic()
        for searcher in closed:
            self.searchers.remove(searcher)


class RemoteSearcher:
    def __init__(self, link: Link) -> None:
        self.name = uuid.uuid4().hex
        self.stopped = self.closed = False
        self._link = link
        link.searchers.append(self)

    def call(self, message: Setup | Task) -> Any:
        try:
            reply = pickle.loads(self._task(pickle.dumps(message)))
        except SearcherLost:
            raise
        except Exception as error:
            raise SearcherLost(
                f"the Dask worker {self._link.place} failed ({error!r:.200})"
            ) from None
        if isinstance(reply, PadfuzzError):
            raise reply
        return reply

    def stop(self) -> None:
        self.stopped = True
        self._link.nudge.set()

    def close(self) -> None:
        self.closed = True
        self._link.nudge.set()

    def _task(self, message: bytes) -> Any:
        link = self._link
        done = threading.Event()
        future = link.client.submit(
            remote.call, self.name, message, workers=[link.place], key=f"padfuzz-{uuid.uuid4().hex}"
        )
        future.add_done_callback(lambda _: done.set())
        try:
            while not done.wait(_POLL):
                if self.closed or not link.alive:
                    raise SearcherLost(f"the Dask worker {link.place} is gone")
            # The worker can still die before the result is fetched.
            return link.client.sync(_fetch, link.client, future, callback_timeout=remote.LEASE)
        finally:
            future.release()


async def _fetch(client: Any, future: Any) -> Any:
    return await client.gather(future, asynchronous=True)


class Cluster:
    """Workers may come and go. One without this release of padfuzz gets no work."""

    patience = 60.0

    def __init__(self, client: Any, jobs: int | None) -> None:
        self.release = importlib.metadata.version("padfuzz")
        self._client = client
        self._jobs = jobs
        self._workers: dict[str, tuple[Link, int]] = {}  # replaced whole, so it needs no lock
        self._heard = time.monotonic()
        self._ending = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def cores(self) -> dict[str, int]:
        if time.monotonic() - self._heard > remote.LEASE:
            raise PadfuzzError(f"the Dask scheduler has not answered for {remote.LEASE:.0f} s")
        return {
            place: min(threads, self._jobs or threads)
            for place, (link, threads) in self._workers.items()
            if link.alive and link.release == self.release
        }

    def searcher(self, place: str) -> RemoteSearcher:
        if known := self._workers.get(place):
            return RemoteSearcher(known[0])
        gone = Link(self._client, place)  # it left a moment ago, and the first call will say so
        gone.end()
        return RemoteSearcher(gone)

    def survey(self) -> None:
        """Wait to hear from every worker, since any one may be the only one with some backend."""
        until = time.monotonic() + _CONNECT_SECONDS
        while time.monotonic() < until:
            links = [link for link, _ in self._workers.values()]
            if links and all(link.release is not None for link in links):
                return
            time.sleep(_SURVEY_POLL)

    def close(self) -> None:
        self._ending.set()
        links = [link for link, _ in self._workers.values()]
        for link in links:
            link.end()
        until = time.monotonic() + _FAREWELL
        for link in links:
            link.thread.join(max(until - time.monotonic(), 0))

    def _watch(self) -> None:
        while not self._ending.is_set():
            with contextlib.suppress(Exception):  # `cores` reports a silence that lasts
                threads = self._client.nthreads(callback_timeout=_CONNECT_SECONDS)
                before = self._workers
                self._workers = {
                    place: (before[place][0] if place in before else Link(self._client, place), n)
                    for place, n in threads.items()
                }
                for gone in before.keys() - threads.keys():
                    before[gone][0].end()
                self._heard = time.monotonic()
            self._ending.wait(_BEAT / 2)


@contextlib.contextmanager
def connect(address: str, jobs: int | None) -> Iterator[Cluster]:
    try:
        import distributed
    except ImportError:
        raise PadfuzzError("--scheduler needs Dask: install padfuzz's [dask] extra") from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (TypeError, ValueError) as error:
        raise BadInput(f"--scheduler: cannot use {address!r}: {error}") from None
    except OSError:
        raise PadfuzzError(f"no Dask scheduler answers at {address}") from None
    cluster = Cluster(client, jobs)
    try:
        cluster.survey()
        if not cluster.cores():
            raise PadfuzzError(f"no worker at {address} has padfuzz {cluster.release} installed")
        yield cluster
    finally:
        cluster.close()
        with contextlib.suppress(Exception):
            client.close(timeout=_FAREWELL)
