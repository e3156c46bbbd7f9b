"""Kernels for padfuzz to judge: correct ones, and ones with a planted fault each.

`@fault` states what padfuzz must say: the kind, the diagnosis and the smallest case that fails,
worked out from the kernel's code. If an error, a dtype or a diagnosis tells the fault, that case
pads at least one cell. This file needs only NumPy, since it is loaded inside a worker.
"""

import ctypes
import os
import random
import sys
import time

import numpy as np

FAULTS = {}
CORRECT = []


def fault(kind, diagnosis, shape, pads, **fields):
    def register(kernel):
        FAULTS[kernel.__name__] = {
            "kind": kind,
            "diagnosis": diagnosis,
            "minimum": {"shape": shape, "pads": pads, **fields},
        }
        return kernel

    return register


def correct(kernel):
    CORRECT.append(kernel.__name__)
    return kernel


def fold(i, n, mode):
    if mode == "wrap":
        return i % n
    if mode == "edge" or (mode == "reflect" and n == 1):
        return np.clip(i, 0, n - 1)
    if mode == "reflect":
        return n - 1 - abs(i % (2 * n - 2) - (n - 1))
    i = i % (2 * n)
    return np.where(i < n, i, 2 * n - 1 - i)


def gather(x, pads, mode, value, index=fold):
    """A right pad, unless `index` is wrong."""
    shape = [n + b + a for n, (b, a) in zip(x.shape, pads)]
    if min(shape, default=0) < 0 or (mode != "constant" and x.size == 0 and 0 not in shape):
        raise ValueError("no such padding")
    if x.size == 0 or 0 in shape:
        return np.full(shape, value, x.dtype)
    y = x.copy()
    for axis, (n, (b, a)) in enumerate(zip(x.shape, pads)):
        i = np.arange(-b, n + a)
        if mode == "constant":
            y = y.take(i.clip(0, n - 1), axis)
            np.moveaxis(y, axis, 0)[(i < 0) | (i >= n)] = value
        else:
            y = y.take(index(i, n, mode), axis)
    return y


def oversize(x, pads, mode):
    limit = {"reflect": -1, "wrap": 0, "symmetric": 0}.get(mode)
    return limit is not None and any(max(p) > max(n + limit, 0) for n, p in zip(x.shape, pads))


def crops(pads):
    return any(min(pair) < 0 for pair in pads)


@correct
def pads_first(x, pads, mode, value):
    return gather(x, pads, mode, value)


@correct
def crops_first(x, pads, mode, value):
    if any(max(-b, 0) + max(-a, 0) > n for n, (b, a) in zip(x.shape, pads)):
        raise ValueError("crops more than there is")
    kept = tuple(slice(max(-b, 0), n - max(-a, 0)) for n, (b, a) in zip(x.shape, pads))
    return gather(np.asarray(x[kept]), [(max(b, 0), max(a, 0)) for b, a in pads], mode, value)


@correct
def refuses_all_that_is_open(x, pads, mode, value):
    if crops(pads) or oversize(x, pads, mode):
        raise RuntimeError("not supported")
    return gather(x, pads, mode, value)


@correct
def float32_reflect_only(x, pads, mode, value):
    if mode != "reflect" or x.dtype != np.float32:
        raise NotImplementedError
    return gather(x, pads, mode, value)


@correct
def noisy(x, pads, mode, value):
    print("debug", pads)
    os.write(1, b"\x00\xff raw bytes on descriptor 1\n")
    print("warning", file=sys.stderr)
    return gather(x, pads, mode, value)


@correct
def returns_its_input(x, pads, mode, value):
    return gather(x, pads, mode, value) if any(map(any, pads)) else x


@fault("wrong-shape", "axes-swapped", [2, 2], [[0, 0], [0, 1]], mode="reflect")
def reflect_swaps_height_and_width(x, pads, mode, value):
    if mode == "reflect" and x.ndim >= 2:
        if oversize(x, pads[:-2] + pads[-2:][::-1], mode):
            raise ValueError("pad too large")
        pads = pads[:-2] + pads[-2:][::-1]
    return gather(x, pads, mode, value)


@fault("wrong-shape", "axes-swapped", [1, 1], [[0, 0], [0, 1]])
def pads_in_torch_order(x, pads, mode, value):
    return gather(x, pads[::-1], mode, value)


@fault("wrong-values", "sides-swapped", [1], [[0, 1]], mode="constant")
def sides_swapped(x, pads, mode, value):
    return gather(x, [pair[::-1] for pair in pads], mode, value)


@fault("wrong-values", "wrong-mode", [1], [[0, 1]], mode="wrap")
def wrap_runs_as_constant(x, pads, mode, value):
    return gather(x, pads, "constant" if mode == "wrap" else mode, value)


@fault("wrong-values", "wrong-mode", [2], [[0, 1]], mode="reflect")
def reflect_repeats_the_edge(x, pads, mode, value):
    return gather(x, pads, "symmetric" if mode == "reflect" else mode, value)


@fault("wrong-values", "wrong-mode", [2], [[0, 2]], mode="symmetric")
def symmetric_runs_as_edge(x, pads, mode, value):
    return gather(x, pads, "edge" if mode == "symmetric" else mode, value)


@fault("refused", None, [0, 2], [[0, 0], [0, 1]], mode="reflect")
def refuses_zero_batch(x, pads, mode, value):
    if mode == "reflect" and x.size == 0:
        raise RuntimeError("non-empty tensor expected")
    return gather(x, pads, mode, value)


@fault("wrong-shape", "pads-halved", [1], [[0, 1]], mode="wrap")
def wrap_halves_pads(x, pads, mode, value):
    if mode == "wrap":
        pads = [((b + 1) // 2, a // 2) for b, a in pads]
    return gather(x, pads, mode, value)


@fault("wrong-values", None, [2], [[0, 2]], mode="reflect")
def oversize_reflect_underflows(x, pads, mode, value):
    def index(i, n, mode):
        if mode != "reflect":
            return fold(i, n, mode)
        mirrored = np.where(i >= n, 2 * (n - 1) - i, abs(i)).astype(np.uint32)
        return np.minimum(mirrored, n - 1) * (mirrored < n)

    return gather(x, pads, mode, value, index)


@fault("wrong-values", None, [2], [[0, 3]], mode="wrap")
def wrap_goes_round_once(x, pads, mode, value):
    def index(i, n, mode):
        once = np.where(i < 0, i + n, np.where(i >= n, i - n, i)).clip(0, n - 1)
        return once if mode == "wrap" else fold(i, n, mode)

    return gather(x, pads, mode, value, index)


@fault("wrong-shape", "pads-clamped", [1], [[0, 1]], mode="reflect")
def clamps_oversize_reflect(x, pads, mode, value):
    if mode == "reflect":
        pads = [(min(b, max(n - 1, 0)), min(a, max(n - 1, 0))) for n, (b, a) in zip(x.shape, pads)]
    return gather(x, pads, mode, value)


@fault("wrong-shape", "crop-ignored", [1], [[0, -1]])
def ignores_crops(x, pads, mode, value):
    return gather(x, [(max(b, 0), max(a, 0)) for b, a in pads], mode, value)


@fault("wrong-values", None, [2], [[-1, 0]])
def crops_the_wrong_end(x, pads, mode, value):
    return gather(x, [(0, b + a) if b < 0 and a <= 0 else (b, a) for b, a in pads], mode, value)


@fault("wrong-values", None, [1], [[1, -1]], mode="constant")
def shift_is_a_no_op(x, pads, mode, value):
    if mode == "constant" and all(b + a == 0 for b, a in pads):
        return x.copy()
    return gather(x, pads, mode, value)


@fault("accepted-invalid", None, [1], [[0, -2]])
def clamps_negative_sizes(x, pads, mode, value):
    shape = [n + b + a for n, (b, a) in zip(x.shape, pads)]
    if min(shape, default=0) < 0:
        return np.zeros([max(n, 0) for n in shape], x.dtype)
    return gather(x, pads, mode, value)


@fault("accepted-invalid", "wrong-mode", [0], [[0, 1]], mode="edge")
def edge_invents_cells(x, pads, mode, value):
    return gather(x, pads, "constant" if mode == "edge" and x.size == 0 else mode, value)


@fault("wrong-shape", None, [0], [[0, 1]], mode="constant")
def empty_input_returned_as_is(x, pads, mode, value):
    y = gather(x, pads, mode, value)
    return x if x.size == 0 and mode == "constant" else y


@fault("wrong-values", "fill-ignored", [1], [[0, 1]], mode="constant")
def ignores_the_fill(x, pads, mode, value):
    return gather(x, pads, mode, 0)


@fault("wrong-values", "precision-lost", [1], [[0, 1]], dtype="int64", value=2**53 + 1)
def fill_through_a_double(x, pads, mode, value):
    if x.dtype == np.int64:
        value = min(int(float(value)), 2**63 - 1)
    return gather(x, pads, mode, value)


@fault("wrong-values", "precision-lost", [1], [[0, 1]], dtype="float64")
def doubles_through_float32(x, pads, mode, value):
    if x.dtype == np.float64:
        return gather(x.astype(np.float32), pads, mode, np.float32(value)).astype(x.dtype)
    return gather(x, pads, mode, value)


@fault("wrong-values", "precision-lost", [1], [[0, 1]], dtype="complex64")
def fill_loses_its_imaginary_part(x, pads, mode, value):
    return gather(x, pads, mode, value.real)


@fault("wrong-values", "fill-ignored", [1], [[0, 1]], value=-0.0)
def zero_fill_takes_the_memset_path(x, pads, mode, value):
    return gather(x, pads, mode, 0 if value == 0 else value)


@fault("wrong-values", None, [1], [[0, 0]], mode="constant")
def blends_with_a_mask(x, pads, mode, value):
    y = gather(x, pads, mode, value)
    return y + np.zeros_like(y) if mode == "constant" and x.dtype.kind == "f" else y


@fault("wrong-values", None, [1], [[0, 0]])
def flushes_subnormals(x, pads, mode, value):
    if x.dtype == np.float32:
        x = np.where(abs(x) < np.finfo(np.float32).tiny, np.copysign(0, x), x).astype(x.dtype)
    return gather(x, pads, mode, value)


@fault("wrong-values", None, [1], [[0, 0]], mode="edge", data="negative")
def edge_accumulates_with_max(x, pads, mode, value):
    y = gather(x, pads, mode, value)
    return np.where(y < 0, 0, y).astype(y.dtype) if mode == "edge" and x.dtype == "f4" else y


@fault("wrong-dtype", None, [1], [[0, 1]], dtype="float16")
def half_comes_back_as_float(x, pads, mode, value):
    y = gather(x, pads, mode, value)
    return y.astype(np.float32) if x.dtype == np.float16 else y


@fault("refused", None, [1], [[0, 1]], dtype="bfloat16")
def bfloat16_missing_from_a_table(x, pads, mode, value):
    if x.dtype.name == "bfloat16":
        raise KeyError(x.dtype.name)
    return gather(x, pads, mode, value)


@fault("wrong-values", None, [1], [[0, 0]], dtype="int8")
def drops_the_last_partial_word(x, pads, mode, value):
    y = gather(x, pads, mode, value).copy()
    if y.itemsize == 1:
        y.reshape(-1)[y.size // 4 * 4 :] = 0
    return y


@fault("wrong-values", "layout-ignored", [2, 2], [[0, 0], [0, 1]], layout="transposed")
def assumes_row_major(x, pads, mode, value):
    return gather(x.ravel("K").reshape(x.shape), pads, mode, value)


@fault("wrong-values", "layout-ignored", [3], [[0, 1]], layout="strided")
def assumes_unit_stride(x, pads, mode, value):
    if x.size and x.ndim and x.strides == tuple(2 * step for step in x.copy().strides):
        x = np.frombuffer(ctypes.string_at(x.ctypes.data, x.nbytes), x.dtype).reshape(x.shape)
    return gather(x, pads, mode, value)


@fault("wrong-values", None, [1, 1], [[0, 1], [0, 1]], mode="edge")
def corners_left_zero(x, pads, mode, value):
    y = gather(x, pads, mode, value)
    if mode != "constant" and x.ndim >= 2 and y.size:
        (top, _), (left, _) = pads[-2:]
        rows, columns = np.arange(y.shape[-2]) - top, np.arange(y.shape[-1]) - left
        outside = [(i < 0) | (i >= n) for i, n in zip((rows, columns), x.shape[-2:])]
        y[..., np.outer(*outside)] = 0
    return y


@fault("wrong-values", None, [3], [[2, 0]], mode="reflect")
def left_mirror_not_reversed(x, pads, mode, value):
    def index(i, n, mode):
        source = fold(i, n, mode)
        if mode == "reflect":
            source[i < 0] = source[i < 0][::-1]
        return source

    return gather(x, pads, mode, value, index)


@fault("refused", None, [2], [[0, 1]], mode="reflect")
def reflect_limit_off_by_one(x, pads, mode, value):
    if mode == "reflect" and any(max(p) > 0 and max(p) >= n - 1 for n, p in zip(x.shape, pads)):
        raise ValueError("padding must be smaller than the axis")
    return gather(x, pads, mode, value)


@fault("wrong-shape", None, [], [])
def scalars_gain_an_axis(x, pads, mode, value):
    return np.ascontiguousarray(gather(x, pads, mode, value))


@fault("wrong-shape", "axes-ignored", [1] * 5, [[0, 1]] + [[0, 0]] * 4)
def only_four_axes(x, pads, mode, value):
    return gather(x, [(0, 0)] * (x.ndim - 4) + pads[-4:], mode, value)


@fault("wrong-values", None, [17], [[0, 0]], mode="edge")
def vector_loop_drops_its_tail(x, pads, mode, value):
    y = gather(x, pads, mode, value)
    if mode == "edge" and x.ndim and x.shape[-1] > 16 and x.shape[-1] % 8:
        y[..., -1:] = 0
    return y


@fault("wrong-values", None, [257], [[0, 0]], mode="wrap")
def index_held_in_a_byte(x, pads, mode, value):
    def index(i, n, mode):
        return fold(i, n, mode).astype(np.uint8) if mode == "wrap" else fold(i, n, mode)

    return gather(x, pads, mode, value, index)


@fault("wrong-shape", None, [1], [[0, 256]], mode="constant")
def pad_held_in_a_byte(x, pads, mode, value):
    return gather(x, [tuple(p % 256 if p > 0 else p for p in pair) for pair in pads], mode, value)


@fault("refused", None, [65536, 2], [[0, 0], [0, 1]], mode="reflect")
def batch_past_the_launch_limit(x, pads, mode, value):
    if mode == "reflect" and x.ndim > 1 and x.shape[0] > 65535:
        raise RuntimeError("invalid configuration argument")
    return gather(x, pads, mode, value)


@fault("wrong-values", None, [1], [[0, 65536]], mode="constant")
def one_row_of_workgroups(x, pads, mode, value):
    y = gather(x, pads, mode, value).copy()
    y.reshape(-1)[65536:] = 0
    return y


@fault("uninitialised", None, [1], [[0, 1]], mode="constant")
def last_border_never_written(x, pads, mode, value):
    y = gather(x, pads, mode, value)
    if mode != "constant" or not y.size or not x.ndim or pads[-1][1] <= 0:
        return y
    out = np.empty_like(y)
    out[..., :-1] = y[..., :-1]
    return out


@fault("input-modified", None, [2], [[0, 0]], mode="symmetric")
def flips_in_place(x, pads, mode, value):
    y = gather(x, pads, mode, value)
    if mode == "symmetric" and x.ndim:
        x[...] = x[..., ::-1].copy()
    return y


@fault("crash", None, [0], [[0, 0]], mode="wrap")
def null_pointer_when_empty(x, pads, mode, value):
    if mode == "wrap" and x.size == 0:
        import faulthandler

        faulthandler._read_null()
    return gather(x, pads, mode, value)


@fault("crash", None, [1], [[0, -1]], mode="edge")
def aborts_on_a_crop(x, pads, mode, value):
    if mode == "edge" and crops(pads):
        os.abort()
    return gather(x, pads, mode, value)


@fault("crash", None, [1], [[0, 2]], mode="symmetric")
def tiles_without_end(x, pads, mode, value):
    tiles = []
    while mode == "symmetric" and x.size and oversize(x, pads, mode):
        tiles.append(np.ones(2**24, np.uint8))
    return gather(x, pads, mode, value)


@fault("hang", None, [1], [[0, 1]], mode="reflect")
def reflect_loops_on_one_cell(x, pads, mode, value):
    while mode == "reflect" and any(n == 1 and max(p) > 0 for n, p in zip(x.shape, pads)):
        time.sleep(0.01)
    return gather(x, pads, mode, value)


def backward(grad, shape, pads, mode, combine=np.add.at):
    if not grad.size or 0 in shape:
        return np.zeros(shape, grad.dtype)
    places = np.arange(1, np.prod(shape, dtype=int) + 1).reshape(shape)
    sums = np.zeros(places.size + 1, grad.dtype)
    combine(sums, gather(places, pads, mode, 0).ravel(), grad.ravel())
    return sums[1:].reshape(shape)


@fault("wrong-gradient", None, [1], [[0, 1]], mode="edge", observe="gradient")
def gradient_overwrites(x, pads, mode, value):
    return gather(x, pads, mode, value)


gradient_overwrites.backward = lambda *args: backward(*args, combine=np.put)


@fault("wrong-gradient", "wrong-mode", [2], [[0, 1]], mode="reflect", observe="gradient")
def gradient_of_another_mode(x, pads, mode, value):
    return gather(x, pads, mode, value)


gradient_of_another_mode.backward = lambda grad, shape, pads, mode: backward(
    grad, shape, pads, "symmetric" if mode == "reflect" else mode
)


@correct
def with_a_gradient(x, pads, mode, value):
    return gather(x, pads, mode, value)


with_a_gradient.backward = backward


def three_faults(x, pads, mode, value):
    if mode == "reflect":
        return refuses_zero_batch(x, pads, mode, value)
    return (wrap_halves_pads if mode == "wrap" else ignores_the_fill)(x, pads, mode, value)


def three_faults_in_one_mode(x, pads, mode, value):
    if mode == "reflect" and x.size == 0:
        raise RuntimeError("non-empty tensor expected")
    if mode == "reflect" and x.ndim >= 2:
        pads = pads[:-2] + pads[-2:][::-1]
    return oversize_reflect_underflows(x, pads, mode, value)


def three_faults_without_a_name(x, pads, mode, value):
    kernels = {"wrap": wrap_goes_round_once, "reflect": left_mirror_not_reversed}
    return kernels.get(mode, vector_loop_drops_its_tail)(x, pads, mode, value)


def races(x, pads, mode, value):
    y = gather(x, pads, mode, value)
    if mode == "edge" and y.size > x.size and random.random() < 0.4:
        y.flat[-1] = 0
    return y
