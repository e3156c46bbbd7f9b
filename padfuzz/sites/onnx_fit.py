"""Keep a probe quick: make its input smaller, or leave out the neighbours that stand in the way."""

import math
from collections.abc import Iterator

from padfuzz.model.errors import BadInput
from padfuzz.model.ops.base import Class, Form, Shape
from padfuzz.sites import onnx_nodes as nodes
from padfuzz.sites.onnx_chains import MALFORMED, Chain
from padfuzz.sites.onnx_nodes import WINDOWS, plain
from padfuzz_backends.dialects.onnx_walk import Visit

_CELLS, _PATCHES, _WORK = 2**21, 2**23, 2**28  # so that the oracle takes a fraction of a second
_OVER = 32  # times those, for a site that cannot be made smaller
_ALIGNMENTS = (64, 16, 8, 1)  # of sizes: the largest is kept that lets a probe be small enough
_SCATTERING = ("ConvTranspose", "Col2Im")
_ANY_SIZE = ("Pad", "Transpose", "Conv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool")


def parts(chain: Chain, site: Visit) -> list[Chain]:
    """Those that hold the site, the longest first."""
    at = chain.index(site)
    return [chain[start:end] for end in range(len(chain), at, -1) for start in range(at + 1)]


def fitted(chain: Chain, site: Visit, grown: Shape, max_cells: int) -> tuple[Chain, Form]:
    """The longest part of a chain that can be run, with its input. Raises BadInput."""
    for part in parts(chain, site):
        x = nodes.form(part[0])
        if grown and _resizable(part):
            x = x._replace(shape=tuple(n + more for n, more in zip(x.shape, grown)))
        for smaller in _scaled(part, x):
            load, cells, _ = _cost(part, smaller)
            if load <= 1 and cells <= max_cells:
                break
        if load <= _OVER and cells <= max_cells:
            return part, smaller
    raise BadInput(
        f"it spans about 10^{math.log10(cells):.1f} cells, and cannot be scaled down to "
        + (f"the limit of {max_cells:,}; --max-cells raises it" * (load <= _OVER) or "the limit")
    )


def _resizable(chain: Chain) -> bool:
    """Whether no node has sizes written into it."""
    shaping = [visit for visit in chain if nodes.has_geometry(visit)]
    return bool(shaping) and all(
        plain(visit) in _ANY_SIZE and not visit.attributes.get("output_shape") for visit in shaping
    )


def _cost(chain: Chain, x: Form) -> tuple[float, int, list[object]]:
    """Its share of the limits on arithmetic, its cells, and what scaling must leave as it is."""
    load, cells, marks = 0.0, math.prod(x.shape), list[object]()
    for visit in filter(nodes.has_geometry, chain):
        op, taken = nodes.operator(visit, x._replace(dtype=nodes.form(visit).dtype))
        y = op.output(taken)
        cells = max(cells, math.prod(y.shape) if op.computes else op.extent(taken))
        marks.append(op.category(taken) is Class.INVALID or (0 in y.shape, _is_oversize(op, taken)))
        if plain(visit) in WINDOWS:
            marks.append(taken.shape[1])
            # What the oracle gathers: each tap of each window, on the side that has the padding.
            windows, padded = (taken, y) if plain(visit) in _SCATTERING else (y, taken)
            planes = math.prod(padded.shape[:2]) * math.prod(vars(op)["kernel"])
            patches = planes * math.prod(windows.shape[2:])
            load = max(load, cells / _CELLS, patches / _PATCHES, op.work(taken) / _WORK)
        x = y._replace(shape=nodes.stored(visit, y.shape))
    return load, cells, marks


def _is_oversize(op: object, x: Form) -> bool:
    pads = vars(op).get("pads", ()) if vars(op).get("mode") in ("reflect", "wrap") else ()
    spare = vars(op).get("mode") == "reflect"
    return any(max(pair) + spare > n for n, pair in zip(x.shape, pads) if max(pair) > 0)


def too_small(visit: Visit) -> bool:
    """Whether its input is shorter than any that its model was made for."""
    x = nodes.form(visit)
    return 0 in x.shape or _cost([visit], x)[2][:1] not in ([], [(False, False)])


def _scaled(chain: Chain, x: Form) -> Iterator[Form]:
    """The input, and then ever smaller ones whose sizes leave the same remainders."""
    yield x
    marks = _cost(chain, x)[2]
    stride = math.prod(math.lcm(*visit.attributes.get("strides", ())) for visit in chain)

    def halved(period: int) -> Iterator[Form]:
        for at in sorted(range(len(x.shape)), key=x.shape.__getitem__, reverse=True):
            n = x.shape[at]
            size = min(n, 2) if not at and len(x.shape) > 2 else n - n // 2 // period * period
            other = x._replace(shape=(*x.shape[:at], size, *x.shape[at + 1 :]))
            try:
                if size < n and _cost(chain, other)[2] == marks:
                    yield other
            except MALFORMED:
                continue

    for alignment in _ALIGNMENTS if _resizable(chain) else ():
        while smaller := next(halved(math.lcm(alignment, stride)), None):
            yield (x := smaller)
