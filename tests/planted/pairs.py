"""Kernels with two faults that share a mode or a symptom. Neither may hide the other."""

import os
import runpy

import numpy as np

gather = runpy.run_path(os.path.join(os.path.dirname(__file__), "kernels.py"))["gather"]


def _oversize(x, pads):
    return any(1 < n < max(pair) for n, pair in zip(x.shape, pads))


WHERE = {
    "padded": lambda x, pads: any(max(pair) > 0 for pair in pads),
    "before": lambda x, pads: any(before > 0 for before, _ in pads),
    "long_after": lambda x, pads: any(after >= 5 for _, after in pads),
    "wide": lambda x, pads: x.ndim and x.shape[-1] > 16,
    "tail": lambda x, pads: x.ndim and x.shape[-1] % 8 == 7,
    "rank_3": lambda x, pads: x.ndim >= 3,
    "rank_5": lambda x, pads: x.ndim >= 5,
    "int8": lambda x, pads: x.dtype == np.int8,
    "half": lambda x, pads: x.dtype == np.float16,
    "crop": lambda x, pads: any(min(pair) < 0 for pair in pads),
    "crop_before": lambda x, pads: any(before < 0 for before, _ in pads),
    "crop_after": lambda x, pads: any(after < 0 for _, after in pads),
    "oversize": _oversize,
    "empty": lambda x, pads: not x.size,
    "strided": lambda x, pads: x.size and not x.flags.c_contiguous,
    "two_axes": lambda x, pads: sum(map(any, pads)) > 1,
}


def _zero_last(y, x, pads, mode, value):
    y = np.array(y)
    y.reshape(-1)[-1:] = 0
    return y


def _zero_first(y, x, pads, mode, value):
    y = np.array(y)
    y.reshape(-1)[:1] = 0
    return y


def _refuse(y, x, pads, mode, value):
    raise RuntimeError("not supported")


HOW = {
    "last": _zero_last,
    "first": _zero_first,
    "refuse": _refuse,
    "abort": lambda *_: os.abort(),
    "longer": lambda y, *_: np.concatenate([y, y[:1]]) if y.ndim else y,
    "as_edge": lambda y, x, pads, mode, value: gather(x, pads, "edge", value),
    "no_fill": lambda y, x, pads, mode, value: gather(x, pads, mode, 0),
    "swapped": lambda y, x, pads, mode, value: gather(x, [p[::-1] for p in pads], mode, value),
}
# Each fault is "mode where how".
PAIRS = [
    ("edge before last", "edge wide last"),
    ("edge int8 last", "edge rank_3 last"),
    ("edge padded last", "wrap padded first"),
    ("wrap oversize as_edge", "wrap rank_3 as_edge"),
    ("constant int8 no_fill", "constant rank_5 no_fill"),
    ("reflect empty refuse", "reflect rank_5 refuse"),
    ("reflect empty refuse", "wrap half refuse"),
    ("edge crop abort", "edge wide abort"),
    ("edge empty abort", "wrap long_after abort"),
    ("constant crop_before first", "constant crop_after last"),
    ("symmetric tail last", "symmetric long_after last"),
    ("wrap two_axes last", "wrap strided last"),
    ("edge padded last", "edge rank_3 longer"),
    ("wrap padded as_edge", "wrap half first"),
    ("constant padded swapped", "constant wide last"),
    ("reflect oversize last", "reflect crop last"),
    ("edge half longer", "edge two_axes longer"),
    ("symmetric before first", "symmetric empty refuse"),
    ("edge crop abort", "edge long_after last"),
    ("constant rank_3 swapped", "constant int8 swapped"),
]


def kernel(*faults):
    def pad(x, pads, mode, value):
        y = gather(x, pads, mode, value)
        for its_mode, where, how in map(str.split, faults):
            if mode == its_mode and WHERE[where](x, pads):
                y = HOW[how](y, x, pads, mode, value)
        return y

    return pad


for _number, _pair in enumerate(PAIRS):
    globals()[f"pair_{_number}"] = kernel(*_pair)
    globals().update({f"pair_{_number}_{side}": kernel(one) for side, one in enumerate(_pair)})
