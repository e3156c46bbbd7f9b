"""The neighbours that a runtime may fuse with a site, and the values that can reach it."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from padfuzz.model.errors import BadInput
from padfuzz.sites import onnx_nodes as nodes
from padfuzz.sites.onnx_nodes import MOVES, QUANTISING, WINDOWS, plain
from padfuzz_backends.dialects.onnx_read import Unreadable, operand
from padfuzz_backends.dialects.onnx_walk import TensorInfo, Visit

Chain = list[Visit]
Bounds = tuple[float, float]
# What reading a node of a damaged model can raise. BadInput is a ValueError.
MALFORMED = (Unreadable, ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
# These bound the work for one site. The first two do not count nodes that quantise.
_BEFORE = 2  # neighbours before the site
_AFTER = 3  # neighbours after it
_LONGEST = 14  # nodes in a chain
_CHAINS = 4  # for one site
_READERS = 64  # of one tensor
_DEPTH = 16  # nodes that are followed back to bound a tensor's values
_AFTER_A_WINDOW = ("QuantizeLinear", "DequantizeLinear", "Relu", "Clip", "Cast")
_CELLWISE = (*_AFTER_A_WINDOW, "DynamicQuantizeLinear")
_QUANTISED = ("uint8", "int8", "uint16", "int16")
_NUMBERS = ("float32", "float64", "float16", "int32", "int64", *_QUANTISED)
_ANY = (-math.inf, math.inf)
_GIVES: dict[str, Bounds] = {
    **dict.fromkeys(("Relu", "Abs", "Exp", "Softplus", "Sqrt"), (0, math.inf)),
    **dict.fromkeys(("Sigmoid", "HardSigmoid", "Softmax"), (0, 1)),
    **dict.fromkeys(("Tanh", "Sin", "Cos", "Erf", "Softsign"), (-1, 1)),
    "HardSwish": (-0.375, math.inf),
    "Elu": (-1, math.inf),
}
_PASSES = (
    *MOVES,
    *("MaxPool", "GlobalMaxPool", "Cast", "Split", "Gather", "Expand", "Tile"),
    *("DepthToSpace", "SpaceToDepth", "Dropout"),
)


def chains(site: Visit) -> list[Chain]:
    """Return the site with each run of neighbours that a runtime may fuse with it.

    A Pad may be fused with any nodes up to the next window, and a window with elementwise nodes.
    """
    if not nodes.has_geometry(site):
        return [[site]]
    chain = [site]
    while len(chain) < _LONGEST // 2:
        x = nodes.source(chain[0])
        maker = x.maker
        if maker is None:
            break
        # Runtimes give each reader a DequantizeLinear of its own, and fuse no other shared node.
        alone = not shared(x, chain[0]) or plain(maker) in QUANTISING
        before = [maker, *chain[:-1]]
        wanted = plain(maker) not in WINDOWS and (
            plain(site) not in WINDOWS or plain(maker) in (*QUANTISING, "Cast")
        )
        if not (x is maker.outputs[0] and alone and wanted and _known(maker)):
            break
        if _counted(before) > _BEFORE or x.fixed:
            break
        chain.insert(0, maker)
    return list(itertools.islice(_onwards(chain, len(chain)), _CHAINS))


def shared(tensor: TensorInfo, reader: Visit) -> bool:
    """Whether a tensor's values go anywhere other than to `reader`."""
    return tensor.leaves or any(r is not reader and r.op != "Shape" for r in tensor.readers)


def _onwards(chain: Chain, start: int) -> Iterator[Chain]:
    """Yield each way to extend the chain. The nodes from `start` on come after the site."""
    y = chain[-1].outputs[0]
    windowed = any(plain(visit) in WINDOWS for visit in chain)
    readers = [
        reader
        for reader in dict.fromkeys(y.readers[:_READERS])
        if reader.inputs[0] is y
        and (not windowed or plain(reader) in _AFTER_A_WINDOW)
        and _counted([*chain[start:], reader]) <= _AFTER
        and len(chain) < _LONGEST
        and _known(reader)
    ]
    # Readers of one sort are fused in one way.
    for reader in {(r.op, repr(r.attributes)): r for r in readers[::-1]}.values():
        yield from _onwards([*chain, reader], start)
    if not readers:
        yield chain


def _counted(visits: Chain) -> int:
    return len([visit for visit in visits if plain(visit) not in QUANTISING])


def _known(visit: Visit) -> bool:
    """Whether the oracle can say what a neighbour gives."""
    op = plain(visit)
    try:
        x = nodes.source(visit)
        y = visit.outputs[0]
        if visit.error or not (x.sized and y.sized and x.element and y.element):
            return False
        if nodes.has_geometry(visit):
            nodes.operator(visit, nodes.form(visit))
            return True
    except MALFORMED:
        return False
    if op not in _CELLWISE or any(t and t.value is None for t in visit.inputs[1:]):
        return False
    if op in QUANTISING:
        quantised = (x if op == "DequantizeLinear" else y).dtype in _QUANTISED
        return quantised and not visit.attributes.get("block_size")
    return {x.dtype, y.dtype} <= set(_NUMBERS)


def limits(dtype: str) -> Bounds:
    if dtype == "bool":
        return 0, 1
    return (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)) if "int" in dtype else _ANY


def linear(visit: Visit, at: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Return the scale at that input, and the zero point after it. Raises BadInput."""
    scale = operand(visit, at)
    zero = operand(visit, at + 1)
    if scale is None or scale.value is None or (zero and zero.value is None):
        raise BadInput(
            f"its scale or zero point is not known, as {(scale or zero or TensorInfo()).why}"
        )
    return scale.value.astype(float), zero.value.astype(float) if zero else np.zeros(())


def clipped_to(visit: Visit) -> Bounds:
    """Return a Clip's ends, which were attributes before opset 11."""
    low = operand(visit, 1)
    high = operand(visit, 2)
    return (
        low.value.item() if low else visit.attributes.get("min", -math.inf),
        high.value.item() if high else visit.attributes.get("max", math.inf),
    )


def bounds(tensor: TensorInfo, depth: int = _DEPTH) -> Bounds:
    """The least and the most that the nodes before a tensor let it hold."""
    try:
        low, high = _from_maker(tensor.maker, depth) if tensor.maker and depth > 0 else _ANY
        least, most = limits(tensor.dtype)
    except MALFORMED:
        return _ANY
    return max(low, least), min(high, most)


def _from_maker(visit: Visit, depth: int) -> Bounds:
    op = visit.attributes.get("activation", b"").decode() or plain(visit)
    if op in _GIVES:
        return _GIVES[op]
    if op == "Clip" and visit.op != op:
        return tuple(visit.attributes["activation_params"])
    if op not in (*_PASSES, *_AFTER_A_WINDOW, "Pad", "AveragePool", "Concat"):
        return _ANY
    if op == "Concat":  # its inputs share the depth that is left
        return _widest([bounds(t, depth // len(visit.inputs) - 1) for t in visit.inputs if t])
    low, high = bounds(nodes.source(visit), depth - 1)
    if op == "Clip":
        least, most = clipped_to(visit)
        return min(max(low, least), most), max(min(high, most), least)
    if visit.op == "QLinearAveragePool":
        return _ANY
    if op in ("Pad", "AveragePool"):
        fill = nodes.fields(visit).get("value", 0)
        return _widest([(low, high), (fill, fill)])
    if op in QUANTISING:
        scale, zero = linear(visit)
        ends = np.array([[low], [high]])
        moved = ends / scale + zero if op == "QuantizeLinear" else (ends - zero) * scale
        return float(moved.min()), float(moved.max())
    return low, high


def _widest(several: list[Bounds]) -> Bounds:
    return min(low for low, _ in several), max(high for _, high in several)
