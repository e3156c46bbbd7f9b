"""A small, right ONNX runtime in NumPy, which shares no code with the oracle.

`runtime(spoil, fuse)` plants a fault in it: `spoil(node, x)` edits a node before it runs, and
`fuse(first, second)` returns one node to run in place of two, or None.
"""

import types

import numpy as np
import onnx
from onnx import helper, numpy_helper

WINDOWS = (
    "Conv",
    "ConvTranspose",
    "ConvInteger",
    "QLinearConv",
    "MaxPool",
    "AveragePool",
    "LpPool",
    "Col2Im",
)


def runtime(spoil=None, fuse=None):
    def run(model, inputs):
        x, nodes = inputs["x"], []
        for node in read(onnx.load_from_string(model), inputs):
            fused = fuse(nodes[-1], node) if fuse and nodes else None
            nodes[len(nodes) - bool(fused) :] = [fused or node]
        for node in nodes:
            if spoil:
                spoil(node, x)
            x, *more = OPERATORS[node.op](node, x)
            x = node.then(x)
        return [x, *more]

    return run


def read(model, inputs):
    """The nodes that x flows through, each with its other operands worked out."""
    known = {**inputs, **{t.name: numpy_helper.to_array(t) for t in model.graph.initializer}}
    for proto in model.graph.node:
        given = {a.name: helper.get_attribute_value(a) for a in proto.attribute}
        if proto.op_type == "Constant":
            value = given.get("value")
            known[proto.output[0]] = (
                numpy_helper.to_array(value) if value else np.array(given["value_ints"])
            )
        elif proto.op_type == "DequantizeLinear" and proto.input[0] in known.keys() - {"x"}:
            stored, scale, zero_point = [*(known[name] for name in proto.input), 0][:3]
            known[proto.output[0]] = ((stored.astype(np.float32).T - zero_point) * scale).T
        elif proto.op_type not in OPERATORS:
            raise NotImplementedError(proto.op_type)
        else:
            operands = [known.get(name) for name in proto.input[1:]] + [None] * 8
            yield _node(proto, given, operands)


def _node(proto, given, operands):
    node = types.SimpleNamespace(op=proto.op_type, given=given, operands=operands, then=lambda y: y)
    if node.op == "Pad":
        flat, value, node.axes = operands[:3]
        flat = given["pads"] if flat is None else flat.tolist()
        node.pads = list(zip(flat[: len(flat) // 2], flat[len(flat) // 2 :]))
        node.value = given.get("value", 0) if value is None else value.item()
        node.mode = given.get("mode", b"constant").decode()
    if node.op in WINDOWS:
        if node.op == "Col2Im":
            node.kernel = operands[1].tolist()
        else:
            weights = operands[2 * (node.op == "QLinearConv")]
            node.kernel = given.get("kernel_shape") or list(weights.shape[2:])
        axes = len(node.kernel)
        flat = given.get("pads", [0] * 2 * axes)
        node.pads = list(zip(flat[:axes], flat[axes:]))
        node.strides, node.dilations = (
            given.get(name, [1] * axes) for name in ("strides", "dilations")
        )
        node.auto_pad = given.get("auto_pad", b"NOTSET").decode()
        node.ceil_mode, node.counts_pad = (
            given.get("ceil_mode", 0),
            given.get("count_include_pad", 0),
        )
        node.groups, node.indices = given.get("group", 1), len(proto.output) > 1
        node.output_padding = given.get("output_padding", [0] * axes)
        node.output_shape, node.fill = given.get("output_shape"), None
    return node


def reach(node):
    return [(k - 1) * d + 1 for k, d in zip(node.kernel, node.dilations)]


def split(total, auto_pad):
    small = max(total, 0) // 2
    before = small if auto_pad == "SAME_UPPER" else max(total, 0) - small
    return before, total - before


def settle(node, x):
    """Turn auto_pad and output_shape into pads."""
    sizes, same = x.shape[2:], node.auto_pad.startswith("SAME")
    if node.op == "ConvTranspose" and (same or node.output_shape):
        goal = node.output_shape or [n * s for n, s in zip(sizes, node.strides)]
        node.pads = [split(n - m, node.auto_pad) for n, m in zip(_full(node, sizes), goal)]
    elif same:
        totals = [(-(-n // s) - 1) * s + r - n for n, s, r in zip(sizes, node.strides, reach(node))]
        node.pads, node.ceil_mode = [split(max(total, 0), node.auto_pad) for total in totals], 0
    node.ceil_mode *= node.auto_pad == "NOTSET"
    node.auto_pad, node.output_shape = "NOTSET", None


def _full(node, sizes):
    return [
        (n - 1) * s + r + p
        for n, s, r, p in zip(sizes, node.strides, reach(node), node.output_padding)
    ]


def _taps(node, counts):
    for tap in np.ndindex(*node.kernel):
        axes = zip(tap, node.dilations, node.strides, counts)
        yield tap, (..., *(slice(t * d, t * d + n * s, s) for t, d, s, n in axes))


def _windows(node, x, fill, overhang):
    """Each tap, with what it reads in every window."""
    settle(node, x)
    counts = []
    for n, (b, a), r, s in zip(x.shape[2:], node.pads, reach(node), node.strides):
        count = (n + b + a - r + (s - 1) * node.ceil_mode) // s + 1
        counts.append(max(count - (node.ceil_mode and (count - 1) * s >= n + b), 0))
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), *node.pads], constant_values=fill)
    more = [(0, s + r) for s, r in zip(node.strides, reach(node))]
    padded = np.pad(padded, [(0, 0), (0, 0), *more], constant_values=overhang)
    return [(tap, padded[where]) for tap, where in _taps(node, counts)]


def _bias(b, y):
    return y if b is None else y + b.reshape(-1, *[1] * (y.ndim - 2))


def _convolve(node, x, w):
    y, groups = 0, node.groups
    for tap, seen in _windows(node, x, node.fill or 0, 0):
        weights = w[(..., *tap)].reshape(groups, -1, w.shape[1])
        grouped = seen.reshape(len(x), groups, w.shape[1], *seen.shape[2:])
        mixed = np.einsum("gmc,ngc...->ngm...", weights, grouped)
        y = y + mixed.reshape(len(x), len(w), *seen.shape[2:])
    return y


def _conv(node, x):
    return [_bias(node.operands[1], _convolve(node, x, node.operands[0])).astype(x.dtype)]


def _conv_integer(node, x):
    w, x_zero, w_zero = node.operands[:3]
    return [_convolve(node, x - float(x_zero), w - float(w_zero)).astype(np.int32)]


def _saturated(y, dtype):
    return np.clip(np.rint(y), np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def _conv_quantised(node, x):
    x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, b = node.operands[:8]
    y = _bias(b, _convolve(node, x - float(x_zero), (w.T - w_zero.astype(float)).T))
    w_scale = w_scale.reshape(-1, *[1] * len(node.kernel))
    return [_saturated(y * x_scale * w_scale / y_scale + float(y_zero), x.dtype)]


def _cropped(y, pads):
    y = np.pad(y, [(0, 0), (0, 0), *((max(-b, 0), max(-a, 0)) for b, a in pads)])
    kept = (slice(max(b, 0), max(n - max(a, 0), 0)) for n, (b, a) in zip(y.shape[2:], pads))
    return y[(..., *kept)]


def _conv_transpose(node, x):
    settle(node, x)
    w, groups, sizes = node.operands[0], node.groups, x.shape[2:]
    y = np.zeros((len(x), w.shape[1] * groups, *_full(node, sizes)))
    grouped = x.reshape(len(x), groups, len(w) // groups, *sizes)
    for tap, where in _taps(node, sizes):
        mixed = np.einsum(
            "gcm,ngc...->ngm...", w[(..., *tap)].reshape(groups, -1, w.shape[1]), grouped
        )
        y[where] += mixed.reshape(*y.shape[:2], *sizes)
    return [_bias(node.operands[1], _cropped(y, node.pads)).astype(x.dtype)]


def _col2im(node, x):
    sizes = [n + b + a for n, (b, a) in zip(node.operands[0].tolist(), node.pads)]
    counts = [(n - r) // s + 1 for n, r, s in zip(sizes, reach(node), node.strides)]
    channels = x.shape[1] // int(np.prod(node.kernel))
    columns, y = (
        x.reshape(len(x), channels, *node.kernel, *counts),
        np.zeros((len(x), channels, *sizes)),
    )
    for tap, where in _taps(node, counts):
        y[where] += columns[(slice(None), slice(None), *tap)]
    return [_cropped(y, node.pads).astype(x.dtype)]


def _max_pool(node, x):
    fill = -np.inf if node.fill is None else node.fill
    seen = np.stack([cells for _, cells in _windows(node, x, fill, -np.inf)])
    y = (seen.max(0) if x.dtype.kind == "f" else seen.max(0).clip(-128)).astype(x.dtype)
    if not node.indices:
        return [y]
    counted = np.arange(x.size).reshape(x.shape)
    if node.given.get("storage_order"):
        axes = (0, 1, *range(x.ndim - 1, 1, -1))
        counted = counted.reshape(x.transpose(axes).shape).transpose(axes)
    places = np.stack([at for _, at in _windows(node, counted, -1, -1)])
    return [y, np.take_along_axis(places, seen.argmax(0)[None], 0)[0].astype(np.int64)]


def _average_pool(node, x):
    total = sum(cells for _, cells in _windows(node, x, node.fill or 0, 0))
    count = sum(cells for _, cells in _windows(node, np.ones(x.shape), node.counts_pad, 0))
    return [(total / np.maximum(count, 1)).astype(x.dtype)]


def _lp_pool(node, x):
    p = node.given.get("p", 2)
    total = sum(abs(cells) ** p for _, cells in _windows(node, x, node.fill or 0, 0))
    return [(total ** (1 / p)).astype(x.dtype)]


def all_pads(node, rank):
    if node.axes is None:
        return node.pads
    named = {axis % rank: pair for axis, pair in zip(node.axes.tolist(), node.pads)}
    return [named.get(axis, (0, 0)) for axis in range(rank)]


def _pad(node, x):
    pads = all_pads(node, x.ndim)
    sizes = [n + b + a for n, (b, a) in zip(x.shape, pads)]
    if min(sizes) < 0 or (node.mode != "constant" and not x.size and 0 not in sizes):
        raise ValueError("no such padding")
    y = np.full(sizes, node.value, x.dtype)
    if x.size and y.size:
        grown = [(max(b, 0), max(a, 0)) for b, a in pads]
        at = np.pad(np.arange(1, x.size + 1).reshape(x.shape), grown, node.mode)
        at = at[tuple(slice(max(-b, 0), max(-b, 0) + n) for n, (b, _) in zip(sizes, pads))]
        y[at > 0] = x.ravel()[at[at > 0] - 1]
    return [y]


def _sum(node, x):
    axes = node.given.get("axes") or node.operands[0].tolist()
    return [x.sum(tuple(axes), keepdims=True)]


OPERATORS = {
    "Pad": _pad,
    "Conv": _conv,
    "ConvInteger": _conv_integer,
    "QLinearConv": _conv_quantised,
    "ConvTranspose": _conv_transpose,
    "Col2Im": _col2im,
    "MaxPool": _max_pool,
    "AveragePool": _average_pool,
    "LpPool": _lp_pool,
    "Transpose": lambda node, x: [x.transpose(node.given["perm"])],
    "Slice": lambda node, x: [x[tuple(map(slice, *node.operands[:2]))]],
    "Reshape": lambda node, x: [x.reshape(node.operands[0])],
    "Cast": lambda node, x: [x.astype(helper.tensor_dtype_to_np_dtype(node.given["to"]))],
    "Relu": lambda node, x: [np.asarray(np.maximum(x, 0))],
    "ReduceSum": _sum,
    "QuantizeLinear": lambda node, x: [
        _saturated(np.rint(x / node.operands[0]) + float(node.operands[1]), node.operands[1].dtype)
    ],
    "DequantizeLinear": lambda node, x: [
        ((x - float(node.operands[1])) * node.operands[0]).astype(np.float32)
    ],
}
right = runtime()
