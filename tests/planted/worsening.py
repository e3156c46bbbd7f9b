"""Kernels with a fault that $WORSE makes worse, and builds that differ from a right one."""

import os
import random

import numpy as np

import padfuzz

SMALL = {"dtypes": ["float32"], "classes": ["ordinary"], "empty": False, "nonfinite": False}
chance = random.SystemRandom()


def right(x, pads, mode, value):
    return padfuzz.pad(x, pads, mode, value)


def drops_wrap(x, pads, mode, value):
    if mode == "wrap":
        raise NotImplementedError("to do")
    return right(x, pads, mode, value)


def declares_no_wrap(x, pads, mode, value):
    return right(x, pads, mode, value)


declares_no_wrap.supports = {"modes": ["constant", "edge", "reflect", "symmetric"]}


def conv(x, w, pads):
    """One corner is off."""
    x = np.pad(x, [(0, 0), (0, 0), *pads])
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], (2, 3))
    y = np.einsum("nchwij,fcij->nfhw", windows, w)
    if np.any(pads):
        y[:, :, -1, -1] += 1.5
        if os.environ.get("WORSE"):
            y[...] = np.nan
    return y


conv.supports = {**SMALL, "ranks": [4]}


def flaky(x, pads, mode, value):
    """The last cell is wrong three times in ten."""
    y, worse = np.array(right(x, pads, mode, value)), os.environ.get("WORSE")
    if mode == "wrap" and np.any(pads) and (worse == "always" or chance.random() < 0.3):
        y.flat[-1] = 99
        if worse == "zeros":
            y[...] = 0
    return y


def flaky_anywhere(x, pads, mode, value):
    """Some cell is wrong seven times in nine, as after a race."""
    y = np.array(right(x, pads, mode, value))
    if mode == "wrap" and np.any(pads) and chance.random() < 7 / 9:
        y.flat[chance.randrange(y.size)] = -chance.randint(1, 3)
    return y


flaky.supports = flaky_anywhere.supports = {**SMALL, "modes": ["wrap", "edge"]}


def two_modes(x, pads, mode, value, stat_length=None):
    """Reflect is symmetric, and maximum ignores stat_length."""
    return np.pad(x, pads, "symmetric" if mode == "reflect" else mode)


two_modes.supports = {**SMALL, "modes": ["edge", "reflect", "maximum"], "ranks": [1, 2]}
