"""Malformed calls, as each library is given them.

To add a library, give its contract the operator with `offered`, naming the calls that are valid
in that library, and write a function here for the others. Where the gradient is what is wrong, the
job's input `x` is that gradient.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Mapping

from ..adapter import Step
from ..contract import MAX_RANK, OPTIONS, Contract, limit
from .numpy_ import beside_pads
from .torch_ import MODE_NAMES

_KERNELS = {"reflect": "reflection", "edge": "replication"}


def offered(contract: Contract, *lacks: Mapping[str, Any], raw: bool = False) -> Contract:
    """Return the contract with malformed calls added. With `raw`, it gets the option `entry` too.

    Each of `lacks` gives the features of calls that the library is not to be given.
    """
    wider = beside_pads(contract, "malformed")
    limits = [limit(["malformed"], contract.source, **when) for when in lacks]
    entries = {"entry": OPTIONS["entry"]} if raw else {}
    return replace(wider, lacks=(*wider.lacks, *limits), options={**wider.options, **entries})


def pairs(step: Step) -> tuple[tuple[int, ...], ...]:
    """The pads in axis order, with a number short if their count is odd."""
    pads: tuple[tuple[int, ...], ...] = step["pads"]
    return (*pads[:-1], pads[-1][:1]) if step["wrong"] == "odd" else pads


# NumPy and its followers give one pair, or one number, to every axis.
_BROADCAST = {"pairs": 1, "fill": False, "gradient": False}
NUMPY_LACKS = (_BROADCAST, {"gradient": True})


def numpy_arguments(step: Step) -> str:
    """The source of numpy.pad's arguments after the array."""
    fill = f", constant_values=np.ones({step['other']})" if step["wrong"] == "fill" else ""
    return f"{pairs(step)}, mode={step['mode']!r}{fill}"


def in_jax(step: Step, x: str, raw: bool) -> str:
    """An expression in the array `x`. The raw entry is lax.pad."""
    other = f"np.ones({step['other']}, {step['dtype']!r})"
    if step["wrong"] == "gradient":
        pads = ((0, 0),) * (len(step["other"]) - len(step["pads"])) + step["pads"]
        forward = in_jax({**step, "wrong": "", "pads": pads}, "z", raw)
        return f"jax.vjp(lambda z: {forward}, {other})[1]({x})[0]"
    if not raw:
        return f"jax.numpy.pad({x}, {numpy_arguments(step)})"
    fill = other if step["wrong"] == "fill" else f"np.zeros((), {step['dtype']!r})"
    return f"jax.lax.pad({x}, {fill}, {[(*pair, 0) for pair in pairs(step)]})"


JAX_LACKS = (
    {**_BROADCAST, "entry": ("", "public")},
    {"entry": "raw", "mode": ("edge", "wrap", "symmetric", "reflect")},
)


def in_torch(step: Step, raw: bool) -> str:
    """An expression in the tensor `t`. The raw entries are those of torch.ops.aten."""
    flat = [n for pair in pairs(step)[::-1] for n in pair]
    mode = step["mode"]
    other = f"torch.ones({step['other']}, dtype=t.dtype)"
    fill = f", {other}" if step["wrong"] == "fill" else ""
    # A kernel takes one length of list. If none takes this one, the input's rank chooses.
    axes = len(step["pads"])
    if not 1 <= axes <= 3:
        axes = min(max(len(step["shape"]) - 2, 1), 3)
    names = {"constant": "constant_pad_nd", "wrap": "_pad_circular"}
    kernel = "torch.ops.aten." + (names.get(mode) or f"{_KERNELS[mode]}_pad{axes}d")
    if step["wrong"] != "gradient":
        public = f"F.pad(t, {flat}, {MODE_NAMES[mode]!r}{fill})"
        return f"{kernel}(t, {flat}{fill})" if raw else public
    if raw:
        return f"{kernel}_backward(t, {other}, {flat})"
    forward = f"lambda z: F.pad(z, {flat}, {MODE_NAMES[mode]!r})"
    return f"torch.autograd.functional.vjp({forward}, {other}, t)[1]"


# torch pads only the last axes, and has no backward kernel for a constant or a circular pad.
TORCH_LACKS = (
    {"length": True, "mode": "constant", "spare": tuple(range(MAX_RANK + 1))},
    {"length": True, "pairs": (1, 2, 3), "spare": (1, 2)},
    {"length": True, "mode": "wrap", "entry": "raw", "spare": (1, 2)},
    {"gradient": True, "mode": ("constant", "wrap"), "entry": "raw"},
)


def in_tensorflow(step: Step, raw: bool) -> str:
    """An expression in the tensor `t`. The raw entries are those of tf.raw_ops."""
    flat = [n for pair in pairs(step) for n in pair]
    mode = step["mode"].upper()
    pads = f"np.array({flat}, np.int32)"
    if step["wrong"] != "odd":
        pads += ".reshape(-1, 2)"
    fill = f"np.ones({step['other']}, {step['dtype']!r})"
    if not raw:
        return f"tf.pad(t, {pads}, {mode!r}, {fill})"
    if mode == "CONSTANT":
        return f"tf.raw_ops.PadV2(input=t, paddings={pads}, constant_values={fill})"
    return f"tf.raw_ops.MirrorPad(input=t, paddings={pads}, mode={mode!r})"


# Its backward kernels are not told the input's shape, so no gradient has the wrong one.
TENSORFLOW_LACKS = ({"gradient": True},)
