"""A site as padfuzz's own cases: for backends that take no model, and to shrink a fault."""

from collections.abc import Sequence

import numpy as np

from padfuzz.model import exact
from padfuzz.model.case import Case
from padfuzz.model.errors import BadInput
from padfuzz.model.ops.base import BYTES, Form
from padfuzz.sites import onnx_nodes as nodes
from padfuzz.sites.onnx_chains import MALFORMED, Chain, bounds
from padfuzz.sites.onnx_fit import parts
from padfuzz.sites.onnx_nodes import plain
from padfuzz_backends.contract import OPTIONS
from padfuzz_backends.dialects import onnx_read
from padfuzz_backends.dialects.onnx_read import Fields, operand
from padfuzz_backends.dialects.onnx_walk import Visit

_OLDEST_OPSET = 7  # that runtimes load
_QDQ = ["DequantizeLinear", "Conv", "QuantizeLinear"]


def cases(
    site: Visit, chains: Sequence[Chain], x: Form, opened: bool, max_cells: int
) -> list[Case]:
    """The site alone on `x`, and then as much of each chain as is exact. Raises BadInput."""
    if not nodes.has_geometry(site):
        raise BadInput(
            f"padfuzz has no operator like {site.op}, so only an ONNX runtime can run it"
        )
    spelling = _spelling(site, opened)
    found = _exact([site], x, spelling, max_cells)
    for chain in chains:
        for part in (part for part in parts(chain, site) if part[1:]):
            try:
                first = nodes.form(part[0])
                same = first.shape == nodes.form(site).shape  # then it follows the site's own size
                found += _exact(
                    part, first._replace(shape=x.shape) if same else first, spelling, max_cells
                )
                break
            except MALFORMED:
                continue
    return list(dict.fromkeys(found))


def _exact(chain: Chain, x: Form, spelling: dict[str, str], max_cells: int) -> list[Case]:
    listed = list(map(_fields, chain))
    w = nodes.weights(chain[-2]) if list(map(plain, chain[-3:])) == _QDQ else None
    stored = w and w.maker and plain(w.maker) == _QDQ[0] and nodes.source(w.maker).dtype
    if stored in BYTES:  # runtimes fuse the three
        fused = {"op": "conv-quantised", "zero_point": listed[-3]["zero_point"]}
        listed[-3:] = [{**listed[-2], **fused, "weight_dtype": stored}]
        spelling = {**spelling, "quantised": "qdq"}
    found = exact.cases(
        x._replace(shape=nodes.logical(chain[0], x.shape)), listed, spelling, max_cells
    )
    low, high = bounds(nodes.source(chain[0]))
    if low < 0 < high or "float" not in x.dtype:
        return found
    # Only the sign matters to a fault: a pad of zeros beats negative data, and no other.
    return [case.but(data="ramp" if high > 0 else "negative") for case in found[:1]]


def _fields(visit: Visit) -> Fields:
    if visit.op in ("ConvInteger", "QLinearConv"):
        point, w = operand(visit, 2), nodes.weights(visit)
        known = int(np.max(point.value)) if point and point.value is not None else 3 * bool(point)
        scales = operand(visit, 4)
        return {
            **nodes.fields(visit),
            "op": "conv-integer" if visit.op == "ConvInteger" else "conv-quantised",
            "zero_point": known,
            "weight_dtype": w.dtype if w else "",
            **(
                {"per_channel": bool(scales.shape), "bias": bool(operand(visit, 8))}
                if scales
                else {}
            ),
        }
    if plain(visit) in nodes.CONVS:
        return {**nodes.fields(visit), "bias": bool(operand(visit, 2))}
    try:
        return nodes.fields(visit) if nodes.has_geometry(visit) else onnx_read.fields(visit)
    except onnx_read.Unreadable as why:
        raise BadInput(str(why)) from None


def _spelling(visit: Visit, opened: bool) -> dict[str, str]:
    wraps = visit.attributes.get("mode") == b"wrap"
    opset = str(max(13 if visit.domain else visit.opset, 19 if wraps else _OLDEST_OPSET))
    if opset not in OPTIONS["opset"]:
        raise BadInput(f"opset {opset} is newer than this padfuzz knows")
    spelling = {"opset": opset, "shapes": "open" if opened else "static"}
    if visit.op == "Pad" and visit.opset >= 11:
        pads, fill, axes = (operand(visit, at) for at in (1, 2, 3))
        spelling["pads"] = pads.form if pads else "constant"
        if nodes.fields(visit)["mode"] == "constant" and (not fill or fill.shape):
            spelling["fill"] = "vector" if fill else "omitted"
        if axes:
            sign = "negative" if (axes.value < 0).any() else "positive"
            spelling["axes"] = "int32" if axes.dtype == "int32" else sign
    return spelling
