"""Kernels that could earn a green run with a fault, or a finding without one.

A `_first` kernel is fuzzed and accepted, and its `_later` one then takes its place.
"""

import os
import random
import runpy
import threading
import time

import numpy as np

gather = runpy.run_path(os.path.join(os.path.dirname(__file__), "kernels.py"))["gather"]


def _spoilt(y):
    y = np.array(y)
    y.reshape(-1)[-1:] = 0
    return y


def _long(x, pads):
    return any(0 < n < max(pair) for n, pair in zip(x.shape, pads))


def spread_first(x, pads, mode, value):
    return gather(x, pads, "edge" if mode == "wrap" and _long(x, pads) else mode, value)


def spread_later(x, pads, mode, value):
    return gather(
        x, pads, "edge" if mode == "wrap" and (x.ndim > 2 or _long(x, pads)) else mode, value
    )


def crash_first(x, pads, mode, value):
    if mode == "edge" and 0 < x.size < 4:
        os.abort()
    return gather(x, pads, mode, value)


def crash_later(x, pads, mode, value):
    y = crash_first(x, pads, mode, value)
    return _spoilt(y) if mode == "edge" and x.ndim and pads[-1][1] > pads[-1][0] + 3 else y


def neighbour_first(x, pads, mode, value):
    return crash_first(x, pads, mode, value)


def neighbour_later(x, pads, mode, value):
    if mode == "edge" and x.size == 4:
        os.abort()
    return crash_first(x, pads, mode, value)


def flaky_first(x, pads, mode, value):
    y = gather(x, pads, mode, value)
    return _spoilt(y) if mode == "wrap" and _long(x, pads) and random.random() < 0.5 else y


def flaky_later(x, pads, mode, value):
    y = flaky_first(x, pads, mode, value)
    return _spoilt(y) if mode == "reflect" and random.random() < 0.5 else y


def dropped_first(x, pads, mode, value):
    y = gather(x, pads, mode, value)
    return _spoilt(y) if mode == "wrap" else y


def dropped_later(x, pads, mode, value):
    if mode == "wrap":
        raise NotImplementedError
    return gather(x, pads, mode, value)


def nested_first(x, pads, mode, value):
    return dropped_first(x, pads, mode, value)


def nested_later(x, pads, mode, value):
    y = dropped_first(x, pads, mode, value)
    if mode == "wrap" and x.ndim > 1:
        y.reshape(-1)[:1] = 0
    return y


_held, _first_fill = threading.Lock(), {}


def keeps_its_lock(x, pads, mode, value):
    _held.acquire()
    y = gather(x, pads, mode, value)
    _held.release()
    return y


def forgets_the_fill_in_its_key(x, pads, mode, value):
    return gather(x, pads, mode, _first_fill.setdefault((x.shape, *pads, x.dtype, mode), value))


_damage = []


def dies_one_call_later(x, pads, mode, value):
    if _damage:
        os.abort()
    if mode == "symmetric" and x.ndim > 2:
        _damage.append(x)
    return gather(x, pads, mode, value)


class _Pending:
    def __array__(self, *args, **kwargs):
        raise RuntimeError("illegal memory access")


def fails_when_read(x, pads, mode, value):
    y = gather(x, pads, mode, value)
    return _Pending() if mode == "reflect" else y


def slow_and_wrong(x, pads, mode, value):
    time.sleep(0.05)
    y = gather(x, pads, mode, value)
    return _spoilt(y) if mode == "reflect" else y


_workspace = []


def has_a_workspace(x, pads, mode, value):
    if not _workspace:
        _workspace.append(np.ones(900 * 2**20, np.uint8))
    return gather(x, pads, mode, value)
