"""A job as TensorFlow source. TensorFlow and its two converters share this."""

from __future__ import annotations

import contextlib
import importlib
from typing import Any, Callable

from ..adapter import Job, Step, Unsupported
from ..contract import DTYPES, MODES, Contract, Limit, limit
from ..source import literal, with_variables
from .channels_last import Arranged, depthwise_kernel, kernel
from .numpy_ import sliced

# TensorFlow runs on a GPU if it can see one.
ON_CPU = "import tensorflow as tf\ntf.config.set_visible_devices([], 'GPU')"


def settings(**variables: str) -> str:
    """Source that goes before the import of Keras, or of TensorFlow, which imports Keras."""
    given = "".join(f", {name}={value!r}" for name, value in variables.items())
    return f"import os; os.environ.update(KERAS_HOME=os.devnull{given})  # and no ~/.keras is made"


def imports(onednn: bool = True) -> str:
    return settings(TF_ENABLE_ONEDNN_OPTS=f"{onednn:d}") + f"\n{ON_CPU}"


def has_onednn() -> bool:
    """Whether the TensorFlow that is loaded uses oneDNN. Its builds for macOS have none."""
    for package in ("tensorflow.python.util", "tensorflow.python"):  # it moved in 2.5
        with contextlib.suppress(ImportError):
            return bool(importlib.import_module(f"{package}._pywrap_util_port").IsMklEnabled())
    return False


class TensorflowProgram(Arranged):
    """`body` is an expression in the tensor `t`, and in a variable for each of `parameters`."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.body = "t"
        self._dtype = job.dtype
        self.parameters: dict[str, str] = {}  # source for the value of each of the job's
        for step in self.steps:
            if step["op"] in CONVS:
                step = {**step, "w": depthwise_kernel(step) if is_depthwise(step) else kernel(step)}
                self.parameters = {name: step[name] for name in job.parameters}
                step = with_variables(step, job)
            self.body = _WRITERS[step["op"]](self.body, step)

    def traced(self, xla: bool = False) -> str:
        """Source for a tf.function. AutoGraph would run only where it finds the source's file."""
        signature = f"[tf.TensorSpec({list(self.shape)}, tf.{self._dtype}, 'x')]"
        compiled = ", jit_compile=True" if xla else ""
        return f"tf.function(lambda t: {self.body}, {signature}, autograph=False{compiled})"


def _pad(t: str, step: Step) -> str:
    pads = [list(pair) for pair in step["pads"]] or "np.zeros((0, 2), np.int32)"
    if step["mode"] != "constant":
        return f"tf.pad({t}, {pads}, {step['mode'].upper()!r})"
    return f"tf.pad({t}, {pads}, constant_values={literal(step['value'])})"


def _padding(step: Step) -> str:
    if any(map(any, step["pads"])):
        return str([[0, 0], *map(list, step["pads"]), [0, 0]])
    return "'SAME'" if step["auto_pad"] == "SAME_UPPER" else "'VALID'"


def _on_all_axes(numbers: Any) -> list[int]:
    return [1, *numbers, 1]


def _convolved(name: str, operands: str, dilations: list[int], step: Step) -> str:
    window = f"{_on_all_axes(step['strides'])}, {_padding(step)}"
    if max(dilations) > 1:
        window += f", dilations={dilations}"
    call = f"tf.nn.{name}({operands}, {window})"
    return f"tf.nn.bias_add({call}, {step['b']})" if step["bias"] else call


def is_depthwise(step: Step) -> bool:
    """Whether a convolution is written as `depthwise_conv2d`, whose weights have other axes."""
    on_an_image = step["op"] == "conv" and len(step["kernel"]) == 2
    return bool(on_an_image and 1 < step["groups"] == step["shape"][-1])


def _conv(t: str, step: Step) -> str:
    axes = len(step["kernel"])
    dilations = list(step["dilations"])
    operands = f"{t}, {step['w']}"
    if is_depthwise(step):
        return _convolved("depthwise_conv2d", operands, dilations, step)
    return _convolved(f"conv{axes}d", operands, _on_all_axes(dilations), step)


def _conv_transpose(t: str, step: Step) -> str:
    sizes = zip(step["shape"][1:], step["output_shape"], step["strides"])
    if any(-(-size // stride) != n for n, size, stride in sizes):
        raise Unsupported("under SAME, output_shape must be one that the strides take to the input")
    name = f"conv{len(step['kernel'])}d_transpose"
    operands = f"{t}, {step['w']}"
    return _convolved(
        name, f"{operands}, {list(step['out'])}", _on_all_axes(step["dilations"]), step
    )


def _pool(kind: str) -> Callable[[str, Step], str]:
    def write(t: str, step: Step) -> str:
        size, strides, dilations = (list(step[k]) for k in ("kernel", "strides", "dilations"))
        if max(dilations) > 1:
            return f"tf.nn.pool({t}, {size}, {kind.upper()!r}, dilations={dilations})"
        return f"tf.nn.{kind}_pool({t}, {size}, {strides}, {_padding(step)})"

    return write


_WRITERS: dict[str, Callable[[str, Step], str]] = {
    "pad": _pad,
    "conv": _conv,
    "conv-transpose": _conv_transpose,
    "max-pool": _pool("max"),
    "average-pool": _pool("avg"),
    "transpose": lambda t, step: f"tf.transpose({t}, {step['perm']})",
    "slice": sliced,
    "reshape": lambda t, step: f"tf.reshape({t}, {list(step['out'])})",
    "cast": lambda t, step: f"tf.cast({t}, tf.{step['to']})",
    "relu": lambda t, step: f"tf.nn.relu({t})",
    "sum": lambda t, step: f"tf.reduce_sum({t}, {step['axis']}, keepdims=True)",
}
_DOCS = "https://www.tensorflow.org/api_docs/python/tf/"
_KERNELS = "https://github.com/tensorflow/tensorflow/blob/master/tensorflow/core/kernels/"
_NOTES = _DOCS + "nn#notes_on_padding"
POOLS = ("max-pool", "average-pool")
CONVS = ("conv", "conv-transpose")
WINDOWS = (*CONVS, *POOLS)
_TRANSPOSE = _DOCS + "nn/conv2d_transpose"
# Its formula for SAME stops at 0, and a transposed convolution has the size that it is given.
READINGS = {"clamps-pad": _NOTES, "grows": _TRANSPOSE}


def unchecked(source: str) -> Limit:
    """A pad is checked when it runs, so the inferred shape of an invalid one says nothing."""
    return Limit(["pad"], {"observe": ["shape"], "class": ["invalid"]}, source)


def empty_reflection(**when: Any) -> Limit:
    """A reflection must be shorter than its axis, and 0 is not shorter than an empty one."""
    return limit(["pad"], _DOCS + "pad", mode="reflect", empty=True, **when)


def missing_pools(**when: Any) -> Limit:
    """Over three axes, the CPU has kernels for float32 alone."""
    dtypes = ("float16", "float64", "int8", "uint8")
    return limit(POOLS, _KERNELS + "pooling_ops_3d.cc", spatial=3, dtype=dtypes, **when)


def undilated(**when: Any) -> list[Limit]:
    """Its own CPU kernels say that they do not implement these. oneDNN's and XLA's do."""
    backward = _KERNELS + "conv_grad_input_ops.h"
    when = {"dilated": True, **when}
    runs = ("values", "gradient", "weight-gradient")
    return [
        limit(["conv-transpose"], backward, observe=runs, **when),
        limit(["conv"], backward, observe="gradient", **when),
        limit(["conv"], _KERNELS + "conv_grad_filter_ops.cc", observe="weight-gradient", **when),
        limit(["conv"], _KERNELS + "conv_3d.h", spatial=3, observe=runs, **when),
    ]


NO_XLA = ("", "eager", "function")  # a case need not name the default
CONTRACT = Contract(
    _DOCS + "pad",
    modes=("constant", "symmetric", "reflect"),
    dtypes=tuple(dtype for dtype in DTYPES if "float8" not in dtype),
    layouts=("contiguous",),  # a tensor has no strides
    pace="medium",
    timeout=30,
    dense=True,
    ops=tuple(_WRITERS),
    pages={
        "conv": _NOTES,
        "conv-transpose": _TRANSPOSE,
        "max-pool": _DOCS + "nn/max_pool",
        "average-pool": _DOCS + "nn/avg_pool",
    },
    lacks=(
        limit(["pad"], _DOCS + "pad", interior=True),
        unchecked(_DOCS + "pad"),
        limit(WINDOWS, _NOTES, auto_pad="SAME_LOWER"),
        limit(["conv"], _NOTES, mode=MODES[1:]),
        limit(["conv"], _NOTES, crop=True),
        limit(
            CONVS,
            _DOCS + "nn/conv1d",
            spatial=(1, 3),
            auto_pad="NOTSET",
            padded=True,
        ),
        limit(
            ["conv"],
            _DOCS + "nn/depthwise_conv2d",
            grouped=True,
            depthwise=True,
            strided=True,
            dilated=True,
        ),
        limit(["conv-transpose"], _TRANSPOSE, grouped=True),
        limit(["conv-transpose"], _TRANSPOSE, auto_pad="SAME_UPPER", output_padding=True),
        limit(["conv-transpose"], _TRANSPOSE, auto_pad=("NOTSET", "VALID"), output_shape=True),
        limit(["conv-transpose"], _TRANSPOSE, output_padding_from_stride=True),
        limit(POOLS, _NOTES, ceil_mode=True),
        limit(POOLS, _DOCS + "nn/pool", dilated=True, strided=True),
        limit(POOLS, _DOCS + "nn/pool", dilated=True, padded=True),
        missing_pools(execution=NO_XLA),
        limit(
            ["max-pool"], _DOCS + "raw_ops/MaxPool3D", spatial=3, dtype=("float64", "int8", "uint8")
        ),
        limit(["max-pool"], _DOCS + "nn/max_pool", indices=True),
        limit(["max-pool"], _DOCS + "nn/max_pool", spatial=3, auto_pad="NOTSET", padded=True),
        limit(["average-pool"], _DOCS + "nn/avg_pool", auto_pad="NOTSET", padded=True),
        limit(["average-pool"], _NOTES, count_include_pad=True, padded=True),
    ),
    may_refuse=(
        empty_reflection(),
        *undilated(execution=NO_XLA, onednn="off"),
        *undilated(execution=NO_XLA, dtype=("float16", "float64")),  # which oneDNN does not take
        limit(["max-pool"], _DOCS + "nn/max_pool", auto_pad="NOTSET", pad_from_kernel=True),
        # It runs most of these, but documents only the depthwise convolution of an image.
        limit(["conv"], _DOCS + "nn/conv2d", grouped=True, depthwise=False),
        limit(["conv"], _DOCS + "nn/conv3d", grouped=True, spatial=(1, 3)),
    ),
    readings=READINGS,
    winograd=True,
)
