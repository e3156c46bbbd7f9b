"""What runs inside a Dask worker: it keeps searchers while their campaign asks after them."""

import importlib.metadata
import pickle
import threading
import time
from collections.abc import Sequence

from padfuzz.campaign.messages import Setup
from padfuzz.campaign.places import SearcherLost, SearcherProcess
from padfuzz.model.errors import PadfuzzError

LEASE = 20.0  # seconds of silence after which each end gives the other up

_lock = threading.Lock()
_searchers: dict[str, SearcherProcess] = {}
_renewed: dict[str, float] = {}


def call(name: str, message: bytes) -> bytes:
    """The task. Messages travel as bytes, so that Dask does not take them apart."""
    import distributed

    distributed.secede()  # padfuzz shares the cores out itself, and a hang must block nothing
    task = pickle.loads(message)
    if isinstance(task, Setup):
        _start(name)
    try:
        if not (searcher := _searchers.get(name)):
            raise SearcherLost("its Dask worker had given it up")
        return pickle.dumps(searcher.call(task))
    except PadfuzzError as error:  # raised, it would fill the worker's log with tracebacks
        return pickle.dumps(error)


def beat(renew: Sequence[str], stop: Sequence[str], close: Sequence[str]) -> str:
    """Returns the release of padfuzz that this worker has."""
    with _lock:
        _renewed.update((name, time.monotonic()) for name in renew if name in _searchers)
        stopped = [_searchers[name] for name in stop if name in _searchers]
    for searcher in stopped:
        searcher.stop()
    for name in close:
        _close(name)
    return importlib.metadata.version("padfuzz")


def _start(name: str) -> None:
    _close(name)  # Dask may run a task twice
    searcher = SearcherProcess()
    with _lock:
        _searchers[name] = searcher
        _renewed[name] = time.monotonic()
    threading.Thread(target=_expire, args=(name,), daemon=True).start()


def _expire(name: str) -> None:
    """Close a searcher once its lease runs out, since a campaign that was killed cannot."""
    while (renewed := _renewed.get(name)) and time.monotonic() - renewed < LEASE:
        time.sleep(1)
    _close(name)


def _close(name: str) -> None:
    with _lock:
        searcher = _searchers.pop(name, None)
        _renewed.pop(name, None)
    if searcher:
        searcher.close()
