"""Keep a probe quick: make its input smaller, or leave out the neighbours that stand in the way."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from padfuzz.model.errors import BadInput
from padfuzz.model.ops.base import Class, Form, Op, Shape
from padfuzz.model.ops.pad import Pad
from padfuzz.model.ops.window import Window
from padfuzz.sites import onnx_nodes as nodes
from padfuzz.sites.onnx_chains import MALFORMED, Chain
from padfuzz.sites.onnx_nodes import plain
from padfuzz_backends.dialects.onnx_walk import Visit

# Within these three limits the oracle takes a fraction of a second.
_CELLS = 2**21
_PATCHES = 2**23
_WORK = 2**28
_OVER = 32  # times those, for a site that cannot be made smaller
_ALIGNMENTS = (64, 16, 8, 1)  # of sizes: the largest is kept that lets a probe be small enough
_SCATTERING = ("ConvTranspose", "Col2Im")
_ANY_SIZE = ("Pad", "Transpose", "Conv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool")


class _Oddities(NamedTuple):
    """What is unusual about a node at some size."""

    invalid: bool = False
    empty: bool = False
    oversize: bool = False


class _Cost(NamedTuple):
    load: float  # as a share of the limits on the oracle's work
    cells: int  # of the largest tensor
    # Scaling must leave these two as they are.
    oddities: list[_Oddities]  # of each node
    channels: list[int]  # of each window's input


def parts(chain: Chain, site: Visit) -> list[Chain]:
    """Return the runs of the chain's nodes that hold the site, the longest first."""
    at = chain.index(site)
    return [chain[start:end] for end in range(len(chain), at, -1) for start in range(at + 1)]


def fitted(chain: Chain, site: Visit, grown: Shape, max_cells: int) -> tuple[Chain, Form]:
    """The longest part of a chain that can be run, with its input. Raises BadInput."""
    for part in parts(chain, site):
        x = nodes.form(part[0])
        if grown and _resizable(part):
            x = x._replace(shape=tuple(n + more for n, more in zip(x.shape, grown)))
        for smaller in _scaled(part, x):
            cost = _cost(part, smaller)
            if cost.load <= 1 and cost.cells <= max_cells:
                break
        if cost.load <= _OVER and cost.cells <= max_cells:
            return part, smaller
    limit = "the limit"
    if cost.load <= _OVER:
        limit += f" of {max_cells:,}; --max-cells raises it"
    size = f"10^{math.log10(cost.cells):.1f}"
    raise BadInput(f"it spans about {size} cells, and cannot be scaled down to {limit}")


def _resizable(chain: Chain) -> bool:
    """Whether no node has sizes written into it."""
    shaping = [visit for visit in chain if nodes.has_geometry(visit)]
    return bool(shaping) and all(
        plain(visit) in _ANY_SIZE and not visit.attributes.get("output_shape") for visit in shaping
    )


def _cost(chain: Chain, x: Form) -> _Cost:
    load = 0.0
    cells = math.prod(x.shape)
    oddities = []
    channels = []
    for visit in filter(nodes.has_geometry, chain):
        op, taken = nodes.operator(visit, x._replace(dtype=nodes.form(visit).dtype))
        y = op.output(taken)
        cells = max(cells, math.prod(y.shape) if op.computes else op.extent(taken))
        if op.category(taken) is Class.INVALID:
            oddities.append(_Oddities(invalid=True))
        else:
            oddities.append(_Oddities(empty=0 in y.shape, oversize=_is_oversize(op, taken)))
        if isinstance(op, Window):
            channels.append(taken.shape[1])
            # What the oracle gathers: each tap of each window, on the side that has the padding.
            windows, padded = (taken, y) if plain(visit) in _SCATTERING else (y, taken)
            planes = math.prod(padded.shape[:2]) * math.prod(op.kernel)
            patches = planes * math.prod(windows.shape[2:])
            load = max(load, cells / _CELLS, patches / _PATCHES, op.work(taken) / _WORK)
        x = y._replace(shape=nodes.stored(visit, y.shape))
    return _Cost(load, cells, oddities, channels)


def _is_oversize(op: Op, x: Form) -> bool:
    """Whether a pad needs more than one copy of its axis."""
    if not isinstance(op, Pad) or op.mode not in ("reflect", "wrap"):
        return False
    skipped = 1 if op.mode == "reflect" else 0  # a reflection leaves out the edge
    return any(max(pair) + skipped > n for n, pair in zip(x.shape, op.pads) if max(pair) > 0)


def too_small(visit: Visit) -> bool:
    """Whether a node's input is shorter than any that its model was made for."""
    x = nodes.form(visit)
    return 0 in x.shape or any(any(one) for one in _cost([visit], x).oddities)


def _scaled(chain: Chain, x: Form) -> Iterator[Form]:
    """Yield the input, and then ever smaller ones whose sizes leave the same remainders."""
    yield x
    original = _cost(chain, x)
    stride = math.prod(math.lcm(*visit.attributes.get("strides", ())) for visit in chain)
    if not _resizable(chain):
        return
    for alignment in _ALIGNMENTS:
        while smaller := _halved(chain, x, math.lcm(alignment, stride), original):
            x = smaller
            yield x


def _halved(chain: Chain, x: Form, period: int, original: _Cost) -> Form | None:
    """Return `x` with its longest axis that allows it about halved, by a multiple of `period`."""
    for at in sorted(range(len(x.shape)), key=x.shape.__getitem__, reverse=True):
        n = x.shape[at]
        is_batch = at == 0 and len(x.shape) > 2
        size = min(n, 2) if is_batch else n - n // 2 // period * period
        if size >= n:
            continue
        smaller = x._replace(shape=(*x.shape[:at], size, *x.shape[at + 1 :]))
        try:
            cost = _cost(chain, smaller)
        except MALFORMED:
            continue
        if cost.oddities == original.oddities and cost.channels == original.channels:
            return smaller
    return None
