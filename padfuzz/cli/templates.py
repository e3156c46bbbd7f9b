"""The wrappers that `padfuzz init` writes. Each runs as it is, with a stand-in for the library."""

from typing import NamedTuple


class Template(NamedTuple):
    function: str
    source: str
    form: str = ""  # its prefix in -b, where that is not its kind


_SUPPORTS = """

# Cases are drawn only inside this. Widen it to all that your library documents.
# To decline a single case inside it, raise NotImplementedError.
{function}.supports = {{
{own}
    "dtypes": ["float32", "float64"],
    "classes": ["ordinary"],  # "open" calls may be refused, and "invalid" ones must be
    "empty": False,  # tensors with no cells
    "nonfinite": False,  # NaN and infinities
}}
"""


def _template(function: str, body: str, *own: str) -> Template:
    keys = "\n".join(f"    {line}" for line in own)
    return Template(function, body + _SUPPORTS.format(function=function, own=keys))


_PAD = '''\
import numpy as np


def pad(x, pads, mode, value):
    """`pads` has a (before, after) pair for each axis of the array `x`. Return an array."""
    # FILL IN: call your library in place of NumPy.
    fill = {"constant_values": value} if mode == "constant" else {}
    return np.pad(x, pads, mode, **fill)
'''
_TORCH = '''\
import torch


def pad(x, pad, mode, value):
    """A drop-in for torch.nn.functional.pad. Its gradient is tested too."""
    # FILL IN: call your library in place of torch.
    return torch.nn.functional.pad(x, pad, mode, value)
'''
_ONNX = '''\
from onnx.reference import ReferenceEvaluator


def run(model, inputs):
    """`model` is the bytes of an ONNX model, and `inputs` a dict of arrays. Return a list."""
    # FILL IN: call your runtime in place of onnx's own.
    return ReferenceEvaluator(model).run(None, inputs)
'''
_COMMAND = '''\
"""An ONNX runtime that is a program in any language. One process answers many cases.

The program first prints its version. Then it reads one line of JSON for each case:
    {"model": HEX, "inputs": {NAME: TENSOR, ...}}
It answers with one line of JSON, and flushes it:
    {"outputs": [TENSOR, ...]}, {"error": WHY} or {"unsupported": WHY}
A TENSOR is [DTYPE, SHAPE, HEX]: NumPy's name for the type, the sizes, and the row-major bytes.
Its stderr, and its lines that do not start with a brace, go into the finding.
It ends when its input does.
"""

import json
import os
import sys
from subprocess import PIPE, Popen

import numpy as np

STAND_IN = """
import json, sys, numpy as np, onnx.reference
print(onnx.__version__, flush=True)
for request in map(json.loads, sys.stdin):
    given = request["inputs"].items()
    inputs = {n: np.frombuffer(bytes.fromhex(x), t).reshape(shape) for n, (t, shape, x) in given}
    try:
        ys = onnx.reference.ReferenceEvaluator(bytes.fromhex(request["model"])).run(None, inputs)
        reply = {"outputs": [[y.dtype.name, y.shape, y.tobytes().hex()] for y in ys]}
    except Exception as error:
        reply = {"error": str(error)}
    print(json.dumps(reply), flush=True)
"""
HERE = os.path.dirname(__file__)
# FILL IN: start your program in place of the stand-in, as in ["node", f"{HERE}/server.js"].
COMMAND = [sys.executable, "-c", STAND_IN]
program = Popen(COMMAND, stdin=PIPE, stdout=PIPE, encoding="utf-8", errors="replace")


def run(model, inputs):
    tensors = {name: [x.dtype.name, x.shape, x.tobytes().hex()] for name, x in inputs.items()}
    reply = ask({"model": model.hex(), "inputs": tensors})
    if "unsupported" in reply:
        raise NotImplementedError(reply["unsupported"])
    if "error" in reply:
        raise RuntimeError(reply["error"])
    return [np.frombuffer(bytes.fromhex(y), t).reshape(shape) for t, shape, y in reply["outputs"]]


def ask(request):
    try:
        print(json.dumps(request), file=program.stdin, flush=True)
        for line in program.stdout:
            if line.startswith("{"):
                return json.loads(line)
            print(line, end="", file=sys.stderr)
    except BrokenPipeError:
        pass
    # The program has died. An exception would count as a refusal, so die in the same way.
    status = program.wait()
    if status < 0:
        os.kill(os.getpid(), -status)
    os._exit(status or 1)


run.library = "onnx"  # FILL IN: your runtime's name
run.version = program.stdout.readline()
run.files = []  # those beside this file that a repro needs, as in ["server.js"]
if not run.version:
    raise RuntimeError(f"{COMMAND[0]} printed no version, and has the status {program.wait()}")
'''
_REWRITE = '''\
import onnx


def rewrite(model):
    """Take an onnx.ModelProto, and return one that means the same."""
    # FILL IN: call your optimiser in place of this copy.
    return onnx.ModelProto.FromString(model.SerializeToString())
'''
_FIELDS = "Name more of the operator's fields as parameters, and they are tested too."
_BACKWARD = """

# To have the backward pass tested too, set this. It takes the same keywords as the function.
# {function}.backward = lambda grad, x, {second}, strides, pads: {gradients}
"""
_OF_CONVOLUTION = {"second": "w", "gradients": "(gradient_of_x, gradient_of_w)"}
_WINDOWS = """\
    # FILL IN: call your library in place of these lines.
    x = np.pad(x, [(0, 0), (0, 0), *pads], constant_values={fill})
    windows = np.lib.stride_tricks.sliding_window_view(x, {kernel}, axis=(2, 3))
    windows = windows[:, :, :: strides[0], :: strides[1]]
"""
_CONV = f'''\
import numpy as np


def conv(x, w, strides, pads):
    """`x` is (N, C, H, W) and `w` is (filters, C, kH, kW).

    {_FIELDS}
    """
{_WINDOWS.format(fill=0, kernel="w.shape[2:]")}\
    return np.einsum("nchwij,fcij->nfhw", windows, w)
{_BACKWARD.format(function="conv", **_OF_CONVOLUTION)}\
'''
_CONV_TRANSPOSE = f'''\
import numpy as np


def conv_transpose(x, w, strides, pads):
    """`x` is (N, C, H, W) and `w` is (C, filters, kH, kW).

    {_FIELDS}
    """
    # FILL IN: call your library in place of these lines.
    height, width = ((n - 1) * s + k for n, s, k in zip(x.shape[2:], strides, w.shape[2:]))
    y = np.zeros((len(x), w.shape[1], height, width), x.dtype)
    for i, j in np.ndindex(w.shape[2:]):
        cells = y[:, :, i :: strides[0], j :: strides[1]][:, :, : x.shape[2], : x.shape[3]]
        cells += np.einsum("nchw,cf->nfhw", x, w[:, :, i, j])
    (top, bottom), (left, right) = pads
    return y[:, :, top : height - bottom, left : width - right]
{_BACKWARD.format(function="conv_transpose", **_OF_CONVOLUTION)}\
'''


def _pool(function: str, fill: str, reduction: str) -> Template:
    body = f'''\
import numpy as np


def {function}(x, kernel, strides, pads):
    """`x` is (N, C, H, W), and `pads` has a (before, after) pair for H and for W.

    {_FIELDS}
    """
{_WINDOWS.format(fill=fill, kernel="kernel")}\
    return np.{reduction}(windows, axis=(4, 5))
{_BACKWARD.format(function=function, second="kernel", gradients="gradient_of_x")}\
'''
    return _template(function, body, _IMAGES)


_IMAGES = '"ranks": [4],'
_ONNX_KEYS = (
    '"ops": ["pad"],  # "conv", "max-pool" and more; leave the key out for all',
    '"modes": ["constant", "edge", "reflect"],  # and "wrap"',
    '"ranks": [1, 2, 3, 4],',
    '# "opsets": [13, 17],  # most cases use opset 19 unless this says otherwise',
    '# "options": {"pads": ["constant"]},  # if pads may not be a graph input',
    '# "by_op": {"pad": {"opsets": [11, 13]}},  # where one operator differs',
)
TEMPLATES = {
    "pad": _template(
        "pad",
        _PAD,
        '"modes": ["constant", "edge", "wrap", "symmetric", "reflect"],  # as NumPy names them',
        '"ranks": [1, 2, 3, 4],',
    ),
    "torch": _template("pad", _TORCH, '"modes": ["constant", "edge", "reflect"],  # and "wrap"'),
    "onnx": _template("run", _ONNX, *_ONNX_KEYS),
    "command": _template("run", _COMMAND, *_ONNX_KEYS)._replace(form="onnx"),
    "rewrite": _template("rewrite", _REWRITE, '"ops": ["pad", "conv", "max-pool"],'),
    "conv": _template("conv", _CONV, _IMAGES),
    "conv-transpose": _template("conv_transpose", _CONV_TRANSPOSE, _IMAGES),
    "max-pool": _pool("max_pool", "-np.inf", "max"),
    "average-pool": _pool("average_pool", "np.nan", "nanmean"),
}
