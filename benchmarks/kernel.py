"""padfuzz.pad against numpy.pad on an 8x64x128x128 float32 tensor. A ratio over 1 is faster."""

import functools
import timeit

import numpy as np

import padfuzz

x = np.random.default_rng(0).random((8, 64, 128, 128), np.float32)
print("| Mode | Pad | numpy.pad, ms | padfuzz.pad, ms | Ratio |\n|---|---|---|---|---|")
for mode in ("constant", "edge", "wrap", "symmetric", "reflect"):
    for width in (1, 16):
        pads = [(0, 0), (0, 0), (width, width), (width, width)]
        calls = [functools.partial(pad, x, pads, mode) for pad in (np.pad, padfuzz.pad)]
        assert np.array_equal(calls[0](), calls[1]())
        # In turns, so that a busy moment hits both alike.
        turns = [[timeit.timeit(call, number=1) for call in calls] for _ in range(15)]
        theirs, ours = 1000 * np.min(turns, axis=0)
        print(f"| {mode} | {width} | {theirs:.1f} | {ours:.1f} | {theirs / ours:.2f} |")
