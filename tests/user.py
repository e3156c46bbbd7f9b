"""What a user brings and does: a small kernel of their own, and commands typed at a prompt."""

import contextlib
import io
import sys
import textwrap
from types import SimpleNamespace
from unittest import mock

import pytest

from padfuzz import Case, cli
from padfuzz.model.case import from_json
from padfuzz.model.ops import OPS
from padfuzz.model.ops.standalone import StandaloneOp
from padfuzz.model.ops.window import Window

CHAINED = [name for name, kind in OPS.items() if not issubclass(kind, StandaloneOp)]

_KERNEL = """\
import os, sys, time
import numpy as np

calls = 0


def pad(x, pads, mode, value):
    global calls
    calls += 1
    sizes = [n + before + after for n, (before, after) in zip(x.shape, pads)]
    if min(sizes, default=0) < 0 or (mode != "constant" and not x.size and 0 not in sizes):
        raise ValueError("no such padding")
    y = np.full(sizes, value, x.dtype)
    if x.size and y.size:
        grown = [(max(before, 0), max(after, 0)) for before, after in pads] or 0
        at = np.pad(np.arange(1, x.size + 1).reshape(x.shape), grown, mode)
        at = at[tuple(slice(max(-b, 0), max(-b, 0) + n) for n, (b, _) in zip(sizes, pads))]
        y[at > 0] = x.ravel()[at[at > 0] - 1]
{mistake}
    return y
"""


def write_kernel(folder, mistake="pass"):
    """A right kernel, then `mistake`, which may spoil its result `y`. Returns the backend."""
    path = folder / "kernel.py"
    path.write_text(_KERNEL.format(mistake=textwrap.indent(mistake, "    ")), encoding="utf-8")
    return f"{path}:pad"


def windowed(route, window, shape, pads, mode="constant", **fields):
    """A pad and a plain window, which format 1 spells briefly."""
    named = {"shape": shape, "pads": pads, "mode": mode, "route": route, "window": window}
    return from_json({**named, **fields})


def axes_of(case):
    return [(n, *pair) for n, pair in zip(case.shape, case.pads)]


def command(folder, *args):
    """The command line, run in this process from `folder`."""
    out, err = io.StringIO(), io.StringIO()
    with (
        contextlib.chdir(folder),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        mock.patch.object(sys, "argv", ["padfuzz", *map(str, args)]),
        pytest.raises(SystemExit) as end,
    ):
        cli.main()
    return SimpleNamespace(status=end.value.code, out=out.getvalue(), err=err.getvalue())


_WINDOW = {"kernel": [2, 3], "strides": [1, 2], "pads": [[1, 1], [0, 0]]}
_FIELDS = {
    "conv": {**_WINDOW, "filters": 3, "bias": True},
    "fold": {"kernel": [1, 2], "output_shape": [2, 3]},
    "transpose": {"perm": [0, 2, 3, 1]},
    "slice": {"trim": [[0, 0], [0, 1], [1, 0], [1, 2]]},
    "reshape": {"shape": [0, 0, -1]},
    "cast": {"to": "float64"},
    "numpy-pad": {"pads": [[0, 0], [0, 0], [1, 2], [2, 0]], "mode": "maximum"},
    "malformed": {"wrong": "odd", "pads": [[1, 1], [1, 1]]},
    "quantise": {"scale": 0.5, "zero_point": 3},
    "dequantise": {"scale": 0.5, "zero_point": 3},
}


def plain_case(op, **fields):
    """An everyday call of one operator, with unequal sizes so that mixed-up axes show."""
    dtype = "uint8" if op in ("conv-integer", "conv-quantised", "dequantise") else "float32"
    shape = [1, 4, 4] if op == "fold" else [1, 2, 4, 5]
    own = _FIELDS.get(op, _WINDOW if issubclass(OPS[op], Window) else {})
    return Case(shape, dtype=dtype, data="mixed", ops=[{"op": op, **own}], **fields)
