"""A job as Keras layers, and as `keras.ops` where there is no layer."""

from __future__ import annotations

from typing import Any, Callable

from ..adapter import Job, Step, Unsupported
from ..contract import DTYPES, MODES, Contract, limit
from ..source import literal
from .channels_last import Arranged, depthwise_kernel, kernel
from .numpy_ import sliced
from .tensorflow_ import (
    CONVS,
    POOLS,
    READINGS,
    WINDOWS,
    empty_reflection,
    missing_pools,
    unchecked,
    undilated,
)


class KerasProgram(Arranged):
    """`body` is an expression in the tensor `t`."""

    def __init__(self, job: Job) -> None:
        super().__init__(job, job.options["format"] == "nhwc")
        self.engine = job.options["engine"]
        self.body = "t"
        # A single pad is not rearranged, but its layer still needs to know where the channels are.
        self.channels = -1 if job.options["format"] == "nhwc" else 1
        for step in self.steps:
            self.body = _WRITERS[step["op"]](self, step)

    def layer(self, name: str, step: Step, *arguments: Any) -> str:
        """`name` has {} for the number of spatial axes."""
        written = list(map(str, arguments))
        if self.channels == 1:
            written.append("data_format='channels_first'")
        if step["dtype"] != "float32":
            written.append(f"dtype={step['dtype']!r}")
        return f"layers.{name.format(len(step['shape']) - 2)}({', '.join(written)})({self.body})"


def _pad(program: KerasProgram, step: Step) -> str:
    pads = step["pads"]
    mode = step["mode"]
    fill = literal(step["value"])
    if mode != "constant":
        name = "circular" if (mode, program.engine) == ("wrap", "torch") else mode
        return f"ops.pad({program.body}, {pads}, {name!r})"
    spatial = pads[1:-1] if program.channels == -1 else pads[2:]
    if (
        fill in ("0", "0.0")
        and 1 <= len(spatial) <= 3
        and pads[0] == pads[program.channels] == (0, 0)
    ):
        return program.layer("ZeroPadding{}D", step, spatial if len(spatial) > 1 else spatial[0])
    return f"ops.pad({program.body}, {pads}, constant_values={fill})"


def _window(step: Step) -> str:
    padding = "same" if step["auto_pad"] == "SAME_UPPER" else "valid"
    if any(map(any, step["pads"])):
        if step["pads"] != (((step["kernel"][0] - 1) * step["dilations"][0], 0),):
            raise Unsupported("a layer's only explicit pads are causal ones")
        padding = "causal"
    return f"{step['kernel']}, {step['strides']}, {padding!r}"


def _weights(step: Step, name: str, w: str) -> str:
    given = "{}_initializer=keras.initializers.Constant({})"
    bias = given.format("bias", step["b"]) if step["bias"] else "use_bias=False"
    dilated = f"dilation_rate={step['dilations']}, " if max(step["dilations"]) > 1 else ""
    return f"{dilated}{given.format(name, w)}, {bias}"


def _conv(program: KerasProgram, step: Step) -> str:
    filters = step["out"][program.channels]
    groups = step["groups"]
    window = _window(step)
    depthwise = 1 < groups == step["shape"][program.channels]
    if depthwise and len(step["kernel"]) < 3 and "causal" not in window:
        weights = _weights(step, "depthwise", depthwise_kernel(step))
        return program.layer("DepthwiseConv{}D", step, window, filters // groups, weights)
    weights = _weights(step, "kernel", kernel(step))
    if groups > 1:
        weights = f"groups={groups}, {weights}"
    return program.layer("Conv{}D", step, filters, window, weights)


def _conv_transpose(program: KerasProgram, step: Step) -> str:
    if len(set(step["dilations"])) > 1:
        raise Unsupported("Keras documents one dilation for all axes of a transposed convolution")
    # Without output_padding, "valid" grows a kernel to its stride.
    extra = f"output_padding={step['output_padding']}, " if step["auto_pad"] != "SAME_UPPER" else ""
    filters = step["out"][program.channels]
    weights = _weights(step, "kernel", kernel(step))
    return program.layer("Conv{}DTranspose", step, filters, _window(step), extra + weights)


_WRITERS: dict[str, Callable[[KerasProgram, Step], str]] = {
    "pad": _pad,
    "conv": _conv,
    "conv-transpose": _conv_transpose,
    "max-pool": lambda program, step: program.layer("MaxPooling{}D", step, _window(step)),
    "average-pool": lambda program, step: program.layer("AveragePooling{}D", step, _window(step)),
    "transpose": lambda program, step: f"ops.transpose({program.body}, {step['perm']})",
    "slice": lambda program, step: sliced(program.body, step),
    "reshape": lambda program, step: f"ops.reshape({program.body}, {step['out']})",
    "cast": lambda program, step: f"ops.cast({program.body}, {step['to']!r})",
    "relu": lambda program, step: f"ops.relu({program.body})",
    "sum": lambda program, step: f"ops.sum({program.body}, {step['axis']}, keepdims=True)",
}
_PAD = "https://keras.io/api/ops/numpy/#pad-function"
_LAYERS = "https://keras.io/api/layers/"
_PAGES = {
    "conv": _LAYERS + "convolution_layers/convolution1d/",
    "conv-transpose": _LAYERS + "convolution_layers/convolution2d_transpose/",
    "max-pool": _LAYERS + "pooling_layers/max_pooling2d/",
    "average-pool": _LAYERS + "pooling_layers/average_pooling2d/",
}
_TORCH_DTYPES = (
    "https://github.com/keras-team/keras/blob/master/keras/src/backend/torch/ops/core.py"
)
_TORCH_POOL = "https://github.com/pytorch/pytorch/blob/main/aten/src/ATen/native/AveragePool3d.cpp"
ON_TENSORFLOW = ("", "tensorflow")  # a case need not name the default
CONTRACT = Contract(
    _PAD,
    dtypes=tuple(dtype for dtype in DTYPES if "float8" not in dtype),
    min_rank=1,
    layouts=("contiguous",),
    options={"engine": ("tensorflow", "jax", "torch"), "format": ("nhwc", "nchw")},
    pace="medium",
    timeout=30,
    ops=tuple(_WRITERS),
    observes=("values", "shape"),
    pages=_PAGES,
    lacks=(
        limit(["pad"], _PAD, interior=True),
        unchecked(_PAD),
        limit(["pad"], _PAD, crop=True),
        limit(["pad"], _PAD, mode="edge", engine=(*ON_TENSORFLOW, "torch")),
        limit(["pad"], _PAD, mode="wrap", engine=ON_TENSORFLOW),
        limit(tuple(_WRITERS), _TORCH_DTYPES, engine="torch", dtype=("uint16", "uint32", "uint64")),
        missing_pools(engine=ON_TENSORFLOW),
        limit(["average-pool"], _TORCH_POOL, engine="torch", spatial=3, dtype="float16"),
        limit(WINDOWS, _PAGES["conv"], auto_pad="SAME_LOWER"),
        limit(WINDOWS[1:], _PAGES["conv-transpose"], auto_pad="NOTSET", padded=True),
        limit(["conv"], _PAGES["conv"], auto_pad="NOTSET", padded=True, spatial=(2, 3)),
        limit(["conv"], _PAGES["conv"], auto_pad="NOTSET", after=True),
        limit(["conv"], _PAGES["conv"], crop=True),
        limit(["conv"], _PAGES["conv"], mode=MODES[1:]),
        limit(CONVS, _PAGES["conv"], strided=True, dilated=True),
        limit(["conv-transpose"], _PAGES["conv-transpose"], grouped=True),
        limit(["conv-transpose"], _PAGES["conv-transpose"], output_shape=True),
        limit(["conv-transpose"], _PAGES["conv-transpose"], output_padding_from_stride=True),
        # Its size is then neither of those that ONNX allows.
        limit(
            ["conv-transpose"], _PAGES["conv-transpose"], auto_pad="SAME_UPPER", output_padding=True
        ),
        limit(POOLS, _PAGES["max-pool"], dilated=True),
        limit(POOLS, _PAGES["max-pool"], ceil_mode=True),
        limit(["max-pool"], _PAGES["max-pool"], indices=True),
        limit(["average-pool"], _PAGES["average-pool"], count_include_pad=True, padded=True),
    ),
    may_refuse=(
        empty_reflection(engine=ON_TENSORFLOW),
        *undilated(engine=ON_TENSORFLOW, dtype=("float16", "float64")),
    ),
    readings=READINGS,
    winograd=True,
)
