"""A job as a JAX expression in `x`."""

from __future__ import annotations

import math
from typing import Any, Callable

from ..adapter import Job, Step, Unsupported
from ..contract import MODES, Binding, Contract, limit
from ..source import with_variables
from . import malformed
from .numpy_ import arguments, pad_width, with_all_modes

_PADDING = {"SAME_UPPER": "SAME", "SAME_LOWER": "SAME_LOWER", "VALID": "VALID"}
_MOST_PATCH_CELLS = 256  # with more, a slow call could not be told from a hang


class JaxProgram:
    """`body` is a script template over `args`, with a variable for each of `parameters`."""

    def __init__(self, job: Job) -> None:
        self.options = job.options
        self.body = "x"
        self.args: dict[str, Any] = {}
        self.parameters: dict[str, str] = {}  # source for the value of each of the job's
        for step in job.ops:
            if "w" in step:
                self.parameters = {name: step[name] for name in job.parameters}
                step = with_variables(step, job)
            self.body = _ALL_WRITERS[step["op"]](self, step)
        if job.options.get("vmap") == "on":
            self.body = f"jax.vmap(lambda x: {self.body})(jax.numpy.stack([x, x]))[1]"

    def arg(self, value: Any) -> str:
        name = f"arg{len(self.args)}"
        self.args[name] = value
        return f"{{{name}}}"


def _pad(program: JaxProgram, step: Step) -> str:
    x = program.body
    pads = step["pads"]
    mode = step["mode"]
    width = pad_width(pads, program.options)
    if mode != "constant":
        return f"jax.numpy.pad({x}, {width}, mode={mode!r})"
    fill = f"np.array({program.arg(step['value'])}, jax.numpy.dtype({step['dtype']!r}))"
    interior = step["interior"] or (0,) * len(pads)
    if program.options["api"] == "lax" or any(interior) or any(min(pair) < 0 for pair in pads):
        return f"jax.lax.pad({x}, {fill}, {[(*pair, gap) for pair, gap in zip(pads, interior)]})"
    return f"jax.numpy.pad({x}, {width}, constant_values={fill})"


def _numpy_pad(program: JaxProgram, step: Step) -> str:
    return f"jax.numpy.pad({program.body}, {arguments(step, program.options)})"


def _malformed(program: JaxProgram, step: Step) -> str:
    return malformed.in_jax(step, program.body, program.options["entry"] == "raw")


def _padding(step: Step, leading: int = 0) -> str:
    return repr(_PADDING.get(step["auto_pad"], ((0, 0),) * leading + step["pads"]))


def _convolved(program: JaxProgram, step: Step, call: str) -> str:
    """`call` is a template over `x` and `numbers`."""
    axes = "DHW"[-len(step["kernel"]) :]
    last = program.options["format"] == "nhwc"
    layout = f"N{axes}C" if last else f"NC{axes}"
    x = f"jax.numpy.moveaxis({program.body}, 1, -1)" if last else program.body
    body = call.format(x=x, numbers=(layout, f"OI{axes}", layout))
    body = f"jax.numpy.moveaxis({body}, -1, 1)" if last else body
    return f"({body} + {step['b']}.reshape({(-1, *[1] * len(axes))}))" if step["bias"] else body


def _conv(program: JaxProgram, step: Step) -> str:
    call = (
        f"jax.lax.conv_general_dilated({{x}}, {step['w']}, {step['strides']}, {_padding(step)}, "
        f"rhs_dilation={step['dilations']}, dimension_numbers={{numbers}}, "
        f"feature_group_count={step['groups']})"
    )
    return _convolved(program, step, call)


def _conv_transpose(program: JaxProgram, step: Step) -> str:
    # lax reads explicit pads as those of the inner convolution.
    axes = zip(step["kernel"], step["dilations"], step["pads"], step["output_padding"])
    inner = [((k - 1) * d - b, (k - 1) * d - a + extra) for k, d, (b, a), extra in axes]
    call = (
        f"jax.lax.conv_transpose({{x}}, {step['w']}, {step['strides']}, {inner}, "
        f"{step['dilations']}, {{numbers}}, transpose_kernel=True)"
    )
    return _convolved(program, step, call)


def _reduced(x: str, start: str, how: str, step: Step) -> str:
    kernel, strides, dilations = ((1, 1, *step[k]) for k in ("kernel", "strides", "dilations"))
    return (
        f"jax.lax.reduce_window({x}, {start}, jax.lax.{how}, {kernel}, {strides}, "
        f"{_padding(step, 2)}, window_dilation={dilations})"
    )


def _average_pool(program: JaxProgram, step: Step) -> str:
    ones = f"np.ones({step['shape']}, {step['dtype']!r})"
    taps = math.prod(step["kernel"])
    divisor = taps if step["count_include_pad"] else _reduced(ones, "0.0", "add", step)
    return f"({_reduced(program.body, '0.0', 'add', step)} / {divisor})"


def _unfold(program: JaxProgram, step: Step) -> str:
    if step["out"][1] > _MOST_PATCH_CELLS:
        raise Unsupported("JAX unfolds by a convolution, whose time grows as a patch's square")
    return (
        f"jax.lax.conv_general_dilated_patches({program.body}, {step['kernel']}, "
        f"{step['strides']}, {_padding(step)}, rhs_dilation={step['dilations']})"
        f".reshape({step['out']})"
    )


def _slice(program: JaxProgram, step: Step) -> str:
    ends = [n - after for n, (_, after) in zip(step["shape"], step["trim"])]
    return f"jax.lax.slice({program.body}, {[before for before, _ in step['trim']]}, {ends})"


_WRITERS: dict[str, Callable[[JaxProgram, Step], str]] = {
    "pad": _pad,
    "conv": _conv,
    "conv-transpose": _conv_transpose,
    "max-pool": lambda program, step: _reduced(program.body, "-np.inf", "max", step),
    "average-pool": _average_pool,
    "unfold": _unfold,
    "transpose": lambda program, step: f"{program.body}.transpose({step['perm']})",
    "slice": _slice,
    "reshape": lambda program, step: f"{program.body}.reshape({step['out']})",
    "cast": lambda program, step: f"{program.body}.astype({step['to']!r})",
    "relu": lambda program, step: f"jax.nn.relu({program.body})",
    "sum": lambda program, step: f"{program.body}.sum({step['axis']}, keepdims=True)",
}
_ALL_WRITERS = {**_WRITERS, "numpy-pad": _numpy_pad, "malformed": _malformed}
_DOCS = "https://docs.jax.dev/en/latest/_autosummary/jax."
_POOLS = ("max-pool", "average-pool")
_ARRAYS = ("0-d", "int32", "int64")
_WINDOW = _DOCS + "lax.reduce_window.html"
_TRANSPOSE = _DOCS + "lax.conv_transpose.html"
# What JAX lowers to. It defines a window's padding by its own pad, whose amounts may be negative.
_STABLEHLO = "https://openxla.org/stablehlo/spec#"
_CHAINS = Contract(
    _DOCS + "numpy.pad.html",
    layouts=("contiguous",),  # a JAX array has no strides
    options={
        "api": ("numpy", "lax"),
        "format": ("nchw", "nhwc"),
        "jit": ("on", "off"),
        "sizes": ("long", "short"),
        "vmap": ("off", "on"),
    },
    binding=(Binding("crop", ("constant",), _DOCS + "lax.pad.html"),),
    crops={
        **dict.fromkeys(("conv", "unfold"), _STABLEHLO + "convolution"),
        **dict.fromkeys(_POOLS, _STABLEHLO + "reduce_window"),
    },
    pace="medium",
    timeout=30,
    ops=tuple(_WRITERS),
    pages={
        "conv": _DOCS + "lax.conv_general_dilated.html",
        "conv-transpose": _TRANSPOSE,
        "unfold": _DOCS + "lax.conv_general_dilated_patches.html",
        **dict.fromkeys(_POOLS, _WINDOW),
    },
    observes=("values", "gradient", "weight-gradient"),
    takes=dict.fromkeys(_POOLS, ("float32", "float64")),
    # It documents stat_length as an integer or a tuple.
    may_refuse=(limit(["numpy-pad"], _DOCS + "numpy.pad.html", stat_length=True, keyword=_ARRAYS),),
    lacks=(
        limit(["conv"], _DOCS + "lax.conv_general_dilated.html", mode=MODES[1:]),
        limit(["conv-transpose"], _TRANSPOSE, grouped=True),
        limit(["conv-transpose"], _TRANSPOSE, output_shape=True),
        limit(["conv-transpose"], _TRANSPOSE, auto_pad=("SAME_UPPER", "SAME_LOWER")),
        limit(_POOLS, _WINDOW, ceil_mode=True),
        limit(["max-pool"], _WINDOW, indices=True),
        limit(["max-pool"], _WINDOW, dilated=True, observe="gradient"),
    ),
)
CONTRACT = malformed.offered(with_all_modes(_CHAINS), *malformed.JAX_LACKS, raw=True)
