"""The wrappers that `padfuzz init` writes. Each runs as it is, with a stand-in for the library."""

from typing import NamedTuple


class Template(NamedTuple):
    function: str
    source: str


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
_REWRITE = '''\
import onnx


def rewrite(model):
    """Take an onnx.ModelProto, and return one that means the same."""
    # FILL IN: call your optimiser in place of this copy.
    return onnx.ModelProto.FromString(model.SerializeToString())
'''
_FIELDS = "Name more of the operator's fields as parameters, and they are tested too."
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
'''
    return _template(function, body, _IMAGES)


_IMAGES = '"ranks": [4],'
TEMPLATES = {
    "pad": _template(
        "pad",
        _PAD,
        '"modes": ["constant", "edge", "wrap", "symmetric", "reflect"],  # as NumPy names them',
        '"ranks": [1, 2, 3, 4],',
    ),
    "torch": _template("pad", _TORCH, '"modes": ["constant", "edge", "reflect"],  # and "wrap"'),
    "onnx": _template(
        "run",
        _ONNX,
        '"ops": ["pad"],  # "conv", "max-pool" and more; leave the key out for all',
        '"modes": ["constant", "edge", "reflect"],  # and "wrap"',
        '"ranks": [1, 2, 3, 4],',
        '# "opsets": [13, 17],  # most cases use opset 19 unless this says otherwise',
        '# "options": {"pads": ["constant"]},  # if pads may not be a graph input',
        '# "by_op": {"pad": {"opsets": [11, 13]}},  # where one operator differs',
    ),
    "rewrite": _template("rewrite", _REWRITE, '"ops": ["pad", "conv", "max-pool"],'),
    "conv": _template("conv", _CONV, _IMAGES),
    "conv-transpose": _template("conv_transpose", _CONV_TRANSPOSE, _IMAGES),
    "max-pool": _pool("max_pool", "-np.inf", "max"),
    "average-pool": _pool("average_pool", "np.nan", "nanmean"),
}
