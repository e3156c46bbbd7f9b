"""ONNX runtimes with one planted fault each, in an operator or a fusion, for `-b onnx:FILE:NAME`.

Each states the chain that padfuzz must blame, its diagnosis if the mistake has a name, and a bound
on the input cells of the smallest case, worked out from its code.
"""

import copy
import os
import runpy
import types

base = types.SimpleNamespace(
    **runpy.run_path(os.path.join(os.path.dirname(__file__), "runtime.py"))
)
right, settle = base.right, base.settle
FAULTS, MISTAKES = {}, {}
# Diagnoses that predict the very same outputs as the fault's own.
ALSO_TRUE = {"any_fill_folded_into_conv": ["fill-ignored"]}
NODES = {
    "conv": "Conv",
    "conv-transpose": "ConvTranspose",
    "conv-integer": "ConvInteger",
    "pad": "Pad",
    "conv-quantised": "QLinearConv",
    "max-pool": "MaxPool",
    "average-pool": "AveragePool",
    "fold": "Col2Im",
    "transpose": "Transpose",
    "relu": "Relu",
    "dequantise": "DequantizeLinear",
    "sum": "ReduceSum",
    "slice": "Slice",
    "quantise": "QuantizeLinear",
}


def fault(chain, diagnosis, cells):
    ops = [NODES[name] for name in chain.split()]

    def register(mistake):
        FAULTS[mistake.__name__] = {"ops": chain.split(), "diagnosis": diagnosis, "cells": cells}
        MISTAKES[mistake.__name__] = ops, mistake
        return with_faults([mistake.__name__])

    return register


def with_faults(names):
    chosen = [MISTAKES[name] for name in names]

    def spoil(node, x):
        for ops, mistake in chosen:
            if ops == [node.op]:
                mistake(node, x)

    def fuse(first, second):
        fused = (mistake(first, second) for ops, mistake in chosen if ops == [first.op, second.op])
        return next(filter(None, fused), None)

    return base.runtime(spoil, fuse)


def same(node):
    return node.auto_pad.startswith("SAME")


def flip(node):
    node.auto_pad = {"SAME_UPPER": "SAME_LOWER", "SAME_LOWER": "SAME_UPPER"}.get(
        node.auto_pad, node.auto_pad
    )


def forget(node, x, field):
    if same(node):
        kept = getattr(node, field)
        setattr(node, field, [1] * len(kept))
        settle(node, x)
        setattr(node, field, kept)


def repad(node, change):
    if not same(node) and not node.output_shape:
        node.pads = change(node.pads)


def spoil_last_column(node):
    def then(y):
        y = y.copy()
        y[..., -1:] += 1
        return y

    node.then = then


def padded(node):
    return any(map(any, node.pads))


# Convolutions.


@fault("conv", "same-forgets-dilation", 2)
def conv_same_forgets_dilation(node, x):
    forget(node, x, "dilations")


@fault("conv", "same-forgets-stride", 2)
def conv_same_forgets_stride(node, x):
    forget(node, x, "strides")


@fault("conv", "sides-swapped", 1)
def conv_same_odd_cell(node, x):
    flip(node)


@fault("conv", "side-copied", 1)
def conv_pads_made_equal(node, x):
    repad(node, lambda pads: [(b, b) for b, _ in pads])


@fault("conv", "sides-swapped", 1)
def conv_sides_swapped(node, x):
    repad(node, lambda pads: [(a, b) for b, a in pads])


@fault("conv", "axes-swapped", 1)
def conv_axes_reversed(node, x):
    repad(node, lambda pads: pads[::-1])


@fault("conv", "auto-pad-ignored", 2)
def conv_valid_runs_as_same(node, x):
    node.auto_pad = node.auto_pad.replace("VALID", "SAME_UPPER")


@fault("conv", "dilation-ignored", 6)
def grouped_conv_ignores_dilation(node, x):
    if node.groups > 1:
        settle(node, x)
        node.dilations = [1] * len(node.kernel)


@fault("conv", None, 8)
def depthwise_8_pads_with_one(node, x):
    if node.groups == x.shape[1] and node.groups % 8 == 0:
        node.fill = 1


@fault("conv", None, 16)
def conv_16_channels_spoils_its_border(node, x):
    if x.shape[1] % 16 == 0 and node.pads[-1][1]:
        spoil_last_column(node)


@fault("conv", None, 1)
def conv_3x3_stride_2_pads_with_one(node, x):
    if node.kernel == [3, 3] and node.strides == [2, 2]:
        node.fill = 1


@fault("conv", None, 1)
def conv_refuses_a_pad_as_large_as_its_kernel(node, x):
    if any(max(pair) >= k for pair, k in zip(node.pads, node.kernel)):
        raise RuntimeError("pad too large")


@fault("conv", None, 0)
def conv_refuses_a_zero_batch(node, x):
    if not len(x):
        raise RuntimeError("empty input")


@fault("conv", None, 17)
def conv_wide_rows_lose_their_tail(node, x):
    if x.shape[-1] > 16 and x.shape[-1] % 8:
        spoil_last_column(node)


@fault("conv", "bias-ignored", 1)
def conv_3d_drops_its_bias(node, x):
    if x.ndim == 5:
        node.operands[1] = None


@fault("conv", None, 1)
def conv_7_taps_aborts_on_a_pad(node, x):
    if node.kernel[-1] == 7 and padded(node):
        os.abort()


# Transposed convolutions.


@fault("conv-transpose", "output-padding-ignored", 1)
def transpose_ignores_output_padding(node, x):
    node.output_padding = [0] * len(node.kernel)


@fault("conv-transpose", "output-shape-ignored", 1)
def transpose_ignores_output_shape(node, x):
    node.output_shape = None


@fault("conv-transpose", "sides-swapped", 1)
def transpose_crops_only_the_end(node, x):
    if node.output_shape:
        settle(node, x)
        node.pads = [(0, b + a) for b, a in node.pads]


@fault("conv-transpose", "auto-pad-ignored", 1)
def transpose_ignores_same(node, x):
    if not node.output_shape:
        node.auto_pad = "NOTSET"


@fault("conv-transpose", "sides-swapped", 1)
def transpose_same_odd_cell(node, x):
    flip(node)


@fault("conv-transpose", "side-copied", 2)
def transpose_pads_made_equal(node, x):
    repad(node, lambda pads: [(b, b) for b, _ in pads])


@fault("conv-transpose", None, 2)
def grouped_transpose_refuses_dilation(node, x):
    if node.groups > 1 and max(node.dilations) > 1:
        raise RuntimeError("no kernel")


# Pools.


@fault("max-pool", "pool-pads-with-zero", 1)
def max_pool_pads_with_zero(node, x):
    node.fill = 0


@fault("max-pool", "pool-pads-with-zero", 1)
def max_pool_3d_pads_with_zero(node, x):
    node.fill = 0 if x.ndim == 5 else node.fill


@fault("max-pool", "ceil-mode-ignored", 3)
def max_pool_ignores_ceil_mode(node, x):
    node.ceil_mode = 0


@fault("max-pool", "same-forgets-dilation", 3)
def max_pool_same_forgets_dilation(node, x):
    forget(node, x, "dilations")


@fault("max-pool", "side-ignored", 1)
def max_pool_drops_its_end_pad(node, x):
    repad(node, lambda pads: [(b, 0) for b, _ in pads])


@fault("max-pool", "sides-swapped", 2)
def max_pool_same_odd_cell(node, x):
    flip(node)


@fault("max-pool", "pool-pads-with-zero", 8)
def max_pool_8_channels_pads_with_zero(node, x):
    node.fill = 0 if x.shape[1] % 8 == 0 else node.fill


@fault("average-pool", "wrong-divisor", 1)
def average_counts_the_pad(node, x):
    node.counts_pad = 1


@fault("average-pool", "wrong-divisor", 1)
def average_never_counts_the_pad(node, x):
    node.counts_pad = 0


@fault("average-pool", "wrong-divisor", 1)
def average_counts_only_sames_pad(node, x):
    node.counts_pad |= same(node)


@fault("average-pool", "ceil-mode-ignored", 3)
def average_ignores_ceil_mode(node, x):
    node.ceil_mode = 0


@fault("average-pool", "dilation-ignored", 3)
def average_ignores_dilation(node, x):
    node.dilations = [1] * len(node.kernel)


@fault("fold", "sides-swapped", 2)
def fold_sides_swapped(node, x):
    node.pads = [(a, b) for b, a in node.pads]


# Quantised convolutions.


@fault("conv-integer", "zero-point-ignored", 1)
def conv_integer_pads_with_zero(node, x):
    node.fill = -float(node.operands[1])


@fault("conv-quantised", "zero-point-ignored", 1)
def quantised_conv_pads_with_zero(node, x):
    node.fill = -float(node.operands[1])


@fault("conv-integer", "zero-point-ignored", 1)
def conv_integer_ignores_the_weights_zero(node, x):
    node.operands[2] = 0


# Fusions.


def folded(pad, node, keep=True, any_fill=False, modes=("constant",)):
    pads = base.all_pads(pad, len(node.kernel) + 2)
    plain = pad.mode in modes and (any_fill or not pad.value) and node.auto_pad == "NOTSET"
    if not plain or any(map(any, pads[:2])) or min(map(min, pads)) < 0:
        return None
    fused = copy.copy(node)
    fused.pads = [(b + c * keep, a + d * keep) for (b, a), (c, d) in zip(pads[2:], node.pads)]
    return fused


@fault("pad max-pool", "pad-folded", 1)
def pad_folded_into_max_pool(pad, node):
    return None if node.ceil_mode or node.indices else folded(pad, node)


@fault("pad average-pool", "pad-folded", 1)
def pad_folded_into_average_pool(pad, node):
    return None if node.ceil_mode else folded(pad, node)


@fault("pad conv", "pad-folded", 1)
def any_fill_folded_into_conv(pad, node):
    return folded(pad, node, any_fill=True)


@fault("pad conv", "pad-folded", 2)
def reflect_folded_into_conv(pad, node):
    return folded(pad, node, modes=("reflect",))


@fault("pad conv", "pad-folded", 1)
def fold_replaces_the_convs_own_pads(pad, node):
    return folded(pad, node, keep=False)


@fault("pad conv-integer", "pad-folded", 1)
def pad_folded_into_conv_integer(pad, node):
    return folded(pad, node)


@fault("pad pad", "pad-folded", 1)
def pads_merged_whatever_their_fills(first, second):
    plain = all(
        p.mode == "constant" and p.axes is None and min(map(min, p.pads)) >= 0
        for p in (first, second)
    )
    if plain:
        first.pads = [(b + c, a + d) for (b, a), (c, d) in zip(first.pads, second.pads)]
    return first if plain else None


@fault("pad transpose", "pad-folded", 1)
def pad_moved_past_a_transpose(pad, node):
    node.then = lambda y: base.OPERATORS["Pad"](pad, y)[0]
    return node


@fault("pad relu", "pad-folded", 1)
def pad_moved_past_a_relu(pad, node):
    node.then = lambda y: base.OPERATORS["Pad"](pad, y)[0]
    return node


@fault("pad conv-quantised", "pad-folded", 1)
def pad_folded_into_quantised_conv(pad, node):
    return folded(pad, node)


@fault("pad dequantise", "zero-point-ignored", 1)
def pad_moved_past_a_dequantise(pad, node):
    node.then = lambda y: base.OPERATORS["Pad"](pad, y)[0]
    return node


@fault("pad sum", None, 1)
def sum_skips_a_pad_of_its_axis(pad, node):
    """Right only for zeros."""
    pad.value = 0


@fault("pad slice", None, 2)
def slice_turns_a_wrap_into_an_edge(pad, node):
    pad.mode = pad.mode.replace("wrap", "edge")


# Forty at once, in an order in which none undoes another.
CROWD = [
    *(name for name, truth in reversed(FAULTS.items()) if truth["ops"][1:]),
    "conv_axes_reversed",
    "conv_same_odd_cell",
    "conv_same_forgets_dilation",
    "conv_valid_runs_as_same",
    "grouped_conv_ignores_dilation",
    "depthwise_8_pads_with_one",
    "conv_16_channels_spoils_its_border",
    "conv_3x3_stride_2_pads_with_one",
    "conv_refuses_a_pad_as_large_as_its_kernel",
    "conv_refuses_a_zero_batch",
    "conv_wide_rows_lose_their_tail",
    "conv_3d_drops_its_bias",
    "conv_7_taps_aborts_on_a_pad",
    "transpose_ignores_output_padding",
    "transpose_pads_made_equal",
    "transpose_same_odd_cell",
    "transpose_crops_only_the_end",
    "grouped_transpose_refuses_dilation",
    "max_pool_3d_pads_with_zero",
    "max_pool_ignores_ceil_mode",
    "max_pool_same_forgets_dilation",
    "max_pool_8_channels_pads_with_zero",
    "average_counts_only_sames_pad",
    "average_ignores_ceil_mode",
    "average_ignores_dilation",
    "fold_sides_swapped",
    "conv_integer_ignores_the_weights_zero",
]
crowd = with_faults(CROWD)


def crowd_with_one_inside(model, inputs):
    """Where the crowd gives wrong values already, and only there, one of them is another."""
    y, *rest = crowd(model, inputs)
    good = right(model, inputs)[0]
    if y.shape == good.shape and y.dtype == "float32" and (wrong := abs(y - good) > 0.5).any():
        y = y.copy()
        y.flat[wrong.argmax()] += 0.25
    return [y, *rest]
