"""Kernels whose forward pass is right, and whose backward pass has one planted fault or none.

They share no code with the oracle: each loops over the taps of its window, on strided views.
`FAULTS` has the form of each for `-b`, the observation that shows it, and its diagnosis.
"""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from padfuzz_backends import About, Adapter, Contract, Script
from padfuzz_backends.adapter import Unsupported
from padfuzz_backends.contract import limit
from padfuzz_backends.source import UPSTREAM


class Truth(NamedTuple):
    form: str
    observe: str
    diagnosis: str | None  # None if no known mistake predicts it
    title: str  # how the finding's title ends
    ops: tuple[str, ...]


ROOT = Path(__file__).parents[2]
ANY = "any diagnosis, or none"
FAULTS = {}
SUPPORTS = {"classes": ["ordinary"], "empty": False, "ranks": [3, 4]}


def _padded(x, pads, fill=0, mode="constant"):
    keywords = {"constant_values": fill} if mode == "constant" else {}
    return np.pad(x, [(0, 0), (0, 0), *pads], mode, **keywords)


def _cropped(x, pads):
    return x[(..., *[slice(b, n - a) for n, (b, a) in zip(x.shape[2:], pads)])]


def _counts(padded, kernel, strides):
    return [(n - k) // s + 1 for n, k, s in zip(padded.shape[2:], kernel, strides)]


def _under(padded, tap, strides, counts):
    """A view of the elements that one tap reads, for all windows."""
    axes = zip(tap, strides, counts)
    return padded[(..., *[slice(at, at + (n - 1) * s + 1, s) for at, s, n in axes])]


def _swapped(pads):
    return [pair[::-1] for pair in pads]


def _convolved(padded, w, strides):
    counts = _counts(padded, w.shape[2:], strides)
    return sum(
        np.einsum("nc...,fc->nf...", _under(padded, tap, strides, counts), w[(..., *tap)])
        for tap in np.ndindex(w.shape[2:])
    )


def _spread(y, w, strides, sizes):
    """What each element of `y` adds to the padded elements under its window."""
    padded = np.zeros((len(y), w.shape[1], *sizes), y.dtype)
    for tap in np.ndindex(w.shape[2:]):
        view = _under(padded, tap, strides, y.shape[2:])
        view += np.einsum("nf...,fc->nc...", y, w[(..., *tap)])
    return padded


def _of_weights(y, padded, w, strides):
    found = np.zeros_like(w)
    summed = (0, *range(2, y.ndim))
    for tap in np.ndindex(w.shape[2:]):
        read = _under(padded, tap, strides, y.shape[2:])
        found[(..., *tap)] = np.tensordot(y, read, (summed, summed))
    return found


def conv(x, w, strides, pads):
    return _convolved(_padded(x, pads), w, strides)


def conv_backward(grad, x, w, strides, pads):
    padded = _padded(x, pads)
    of_x = _cropped(_spread(grad, w, strides, padded.shape[2:]), pads)
    return of_x, _of_weights(grad, padded, w, strides)


def conv_transpose(x, w, strides, pads):
    sizes = [(n - 1) * s + k for n, s, k in zip(x.shape[2:], strides, w.shape[2:])]
    return _cropped(_spread(x, w, strides, sizes), pads)


def conv_transpose_backward(grad, x, w, strides, pads):
    return conv(grad, w, strides, pads), _of_weights(x, _padded(grad, pads), w, strides)


def _taps(padded, kernel, strides):
    counts = _counts(padded, kernel, strides)
    return [_under(padded, tap, strides, counts) for tap in np.ndindex(*kernel)]


def max_pool(x, kernel, strides, pads):
    return np.max(_taps(_padded(x, pads, -np.inf), kernel, strides), axis=0)


def max_pool_backward(grad, x, kernel, strides, pads, fill=-np.inf):
    padded = _padded(x, pads, fill)
    winner = np.argmax(_taps(padded, kernel, strides), axis=0)
    found = np.zeros_like(padded)
    for at, view in enumerate(_taps(found, kernel, strides)):
        view += grad * (winner == at)
    return _cropped(found, pads)


def _divisor(x, kernel, strides, pads):
    return sum(_taps(_padded(np.ones_like(x), pads), kernel, strides))


def average_pool(x, kernel, strides, pads):
    return sum(_taps(_padded(x, pads), kernel, strides)) / _divisor(x, kernel, strides, pads)


def _shared_out(shares, x, kernel, strides, pads):
    found = _padded(np.zeros_like(x), pads)
    for view in _taps(found, kernel, strides):
        view += shares
    return _cropped(found, pads)


def average_pool_backward(grad, x, kernel, strides, pads):
    return _shared_out(grad / _divisor(x, kernel, strides, pads), x, kernel, strides, pads)


FORWARD = {
    "conv": conv,
    "conv-transpose": conv_transpose,
    "max-pool": max_pool,
    "average-pool": average_pool,
}


def wrapper(form, backward):
    def forward(x, second, strides, pads):
        return FORWARD[form](x, second, strides, pads)

    forward.backward = backward
    forward.supports = SUPPORTS
    return forward


right_conv = wrapper("conv", conv_backward)
right_conv_transpose = wrapper("conv-transpose", conv_transpose_backward)
right_max_pool = wrapper("max-pool", max_pool_backward)
right_average_pool = wrapper("average-pool", average_pool_backward)


def fault(form, observe, diagnosis):
    noun = "weight gradient" if observe == "weight-gradient" else "gradient"

    def register(backward):
        FAULTS[backward.__name__] = Truth(form, observe, diagnosis, f"a wrong {noun}", (form,))
        return wrapper(form, backward)

    return register


@fault("conv", "weight-gradient", "sides-swapped")
def weights_see_the_pads_swapped(grad, x, w, strides, pads):
    of_x, _ = conv_backward(grad, x, w, strides, pads)
    return of_x, _of_weights(grad, _padded(x, _swapped(pads)), w, strides)


@fault("conv", "weight-gradient", "wrong-mode")
def weights_see_a_clamped_index(grad, x, w, strides, pads):
    of_x, _ = conv_backward(grad, x, w, strides, pads)
    return of_x, _of_weights(grad, _padded(x, pads, mode="edge"), w, strides)


@fault("conv", "weight-gradient", ANY)
def weights_see_the_last_image_in_the_pad(grad, x, w, strides, pads):
    """The padded buffer is used for each image of the batch, and its border is not cleared."""
    of_x, _ = conv_backward(grad, x, w, strides, pads)
    padded = _padded(x, pads)
    if pads[-1][1]:
        padded[1:, ..., -1] = padded[:-1, ..., -1 - pads[-1][1]]
    return of_x, _of_weights(grad, padded, w, strides)


@fault("conv", "weight-gradient", ANY)
def weights_of_8_channels_see_ones_in_the_pad(grad, x, w, strides, pads):
    of_x, _ = conv_backward(grad, x, w, strides, pads)
    return of_x, _of_weights(grad, _padded(x, pads, int(x.shape[1] % 8 == 0)), w, strides)


@fault("conv", "gradient", "sides-swapped")
def input_is_cropped_on_the_wrong_side(grad, x, w, strides, pads):
    of_x, _ = conv_backward(grad, x, w, strides, _swapped(pads))
    return of_x, conv_backward(grad, x, w, strides, pads)[1]


@fault("conv-transpose", "weight-gradient", "sides-swapped")
def transposed_weights_see_the_pads_swapped(grad, x, w, strides, pads):
    return conv(grad, w, strides, pads), _of_weights(x, _padded(grad, _swapped(pads)), w, strides)


@fault("conv-transpose", "gradient", ANY)
def transposed_input_sees_ones_in_the_pad(grad, x, w, strides, pads):
    _, of_w = conv_transpose_backward(grad, x, w, strides, pads)
    return _convolved(_padded(grad, pads, 1), w, strides), of_w


@fault("max-pool", "gradient", "pool-pads-with-zero")
def gradient_is_lost_to_a_zero_in_the_pad(grad, x, kernel, strides, pads):
    return max_pool_backward(grad, x, kernel, strides, pads, fill=0)


@fault("average-pool", "gradient", "wrong-divisor")
def gradient_is_shared_with_the_pad(grad, x, kernel, strides, pads):
    return _shared_out(grad / math.prod(kernel), x, kernel, strides, pads)


class Layer:
    """A library's convolution, with a mode, a bias, and perhaps a Pad before it."""

    def __init__(self, w, b, strides, pads, mode):
        self.w, self.b, self.strides, self.pads, self.mode = w, b, strides, pads, mode

    def padded(self, x, pad):
        if pad:
            pads, mode, value = pad
            x = np.pad(x, pads, mode, **({"constant_values": value} if mode == "constant" else {}))
        return _padded(x, self.pads, mode=self.mode)

    def forward(self, x, pad):
        y = _convolved(self.padded(x, pad), self.w, self.strides)
        return y if self.b is None else y + self.b.reshape(-1, *[1] * len(self.pads))

    def of_weights(self, grad, x, pad):
        return _of_weights(grad, self.padded(x, pad), self.w, self.strides)

    def of_bias(self, grad):
        return grad.sum((0, *range(2, grad.ndim)))


class ZerosWhateverTheMode(Layer):
    def of_weights(self, grad, x, pad):
        return Layer(self.w, self.b, self.strides, self.pads, "constant").of_weights(grad, x, pad)


class ForgetsTheFill(Layer):
    def of_weights(self, grad, x, pad):
        return super().of_weights(grad, x, pad and (*pad[:2], 0))


class BiasSkipsTheBorder(Layer):
    def of_bias(self, grad):
        return super().of_bias(grad[..., 1:] if self.pads[-1][0] else grad)


class Trains(Adapter):
    layer = "Layer"
    contract = Contract(
        "a test",
        ("constant", "edge", "wrap", "reflect"),
        ("float32", "float64"),
        layouts=("contiguous",),
        ops=("pad", "conv"),
        longest=2,
        observes=("weight-gradient",),
        lacks=(
            limit(["pad", "conv"], "a test", crop=True),
            limit(["pad"], "a test", interior=True),
            limit(["conv"], "a test", dilated=True),
            limit(["conv"], "a test", grouped=True),
            limit(["conv"], "a test", auto_pad=("SAME_UPPER", "SAME_LOWER", "VALID")),
        ),
        **SUPPORTS,
    )

    def open(self):
        return About("1.0")

    def script(self, job):
        *before, step = job.ops
        if step["op"] != "conv":
            raise Unsupported("nothing may follow the convolution")
        pad = next(((one["pads"], one["mode"], one["value"]) for one in before), None)
        bias = step["b"] if step["bias"] else None
        fields = f"{step['w']}, {bias}, {step['strides']}, {step['pads']}, {step['mode']!r}"
        lines = [
            f"layer = library[{self.layer!r}]({fields})",
            f"y = layer.forward(x, {pad})",
            f"upstream = {UPSTREAM}",
            f"grad_w = layer.of_weights(upstream, x, {pad})",
            "grad_b = layer.of_bias(upstream)",
        ]
        return Script(f"import runpy\nlibrary = runpy.run_path({__file__!r})", "\n".join(lines))


def library(layer, ops, diagnosis, noun):
    name = f"Trains{layer.__name__}"
    FAULTS[name] = Truth("", "weight-gradient", diagnosis, f"a wrong {noun}", ops)
    return type(name, (Trains,), {"layer": layer.__name__})


TrainsZerosWhateverTheMode = library(
    ZerosWhateverTheMode, ("conv",), "wrong-mode", "weight gradient"
)
TrainsForgetsTheFill = library(ForgetsTheFill, ("pad", "conv"), "fill-ignored", "weight gradient")
TrainsBiasSkipsTheBorder = library(BiasSkipsTheBorder, ("conv",), None, "bias gradient")


def label(name, form=None):
    form = FAULTS[name].form if form is None else form
    return f"{form}:{__file__}:{name}".removeprefix(":")


RIGHT = [
    *(label(f"right_{form.replace('-', '_')}", form) for form in FORWARD),
    label("Trains", ""),
]
