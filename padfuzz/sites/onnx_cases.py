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
_DOMAIN_OPSET = 13  # for the case of a node outside ONNX's own domain
_WRAP_OPSET = 19  # the first with that mode
_UNKNOWN_ZERO_POINT = 3  # stands in for one that depends on the data
_QDQ = ["DequantizeLinear", "Conv", "QuantizeLinear"]


def cases(
    site: Visit, chains: Sequence[Chain], x: Form, opened: bool, max_cells: int
) -> list[Case]:
    """Return cases for the site alone on `x`, and then for each chain. Raises BadInput.

    Of a chain, the longest part is taken that can be judged exactly.
    """
    if not nodes.has_geometry(site):
        raise BadInput(
            f"padfuzz has no operator like {site.op}, so only an ONNX runtime can run it"
        )
    options = _options(site, opened)
    found = _exact([site], x, options, max_cells)
    for chain in chains:
        for part in parts(chain, site):
            if len(part) == 1:
                continue
            try:
                first = nodes.form(part[0])
                if first.shape == nodes.form(site).shape:  # then it follows the site's own size
                    first = first._replace(shape=x.shape)
                found += _exact(part, first, options, max_cells)
                break
            except MALFORMED:
                continue
    return list(dict.fromkeys(found))


def _exact(chain: Chain, x: Form, options: dict[str, str], max_cells: int) -> list[Case]:
    listed = list(map(_fields, chain))
    if stored := _fused_weight_dtype(chain):
        fused = {"op": "conv-quantised", "zero_point": listed[-3]["zero_point"]}
        listed[-3:] = [{**listed[-2], **fused, "weight_dtype": stored}]
        options = {**options, "quantised": "qdq"}
    found = exact.cases(
        x._replace(shape=nodes.logical(chain[0], x.shape)), listed, options, max_cells
    )
    low, high = bounds(nodes.source(chain[0]))
    if low < 0 < high or "float" not in x.dtype:
        return found
    # Only the sign matters to a fault: a pad of zeros beats negative data, and no other.
    return [case.but(data="ramp" if high > 0 else "negative") for case in found[:1]]


def _fused_weight_dtype(chain: Chain) -> str:
    """Return the stored weights' dtype if the chain ends in a QDQ convolution, and else "".

    Runtimes fuse those three nodes into one quantised convolution.
    """
    if [plain(visit) for visit in chain[-3:]] != _QDQ:
        return ""
    w = nodes.weights(chain[-2])
    if not (w and w.maker and plain(w.maker) == "DequantizeLinear"):
        return ""
    dtype = nodes.source(w.maker).dtype
    return dtype if dtype in BYTES else ""


def _quantised_conv_fields(visit: Visit) -> Fields:
    point = operand(visit, 2)
    if point is None:
        zero_point = 0
    elif point.value is None:
        zero_point = _UNKNOWN_ZERO_POINT
    else:
        zero_point = int(np.max(point.value))
    w = nodes.weights(visit)
    fields = {
        **nodes.fields(visit),
        "op": "conv-integer" if visit.op == "ConvInteger" else "conv-quantised",
        "zero_point": zero_point,
        "weight_dtype": w.dtype if w else "",
    }
    if scales := operand(visit, 4):
        fields["per_channel"] = bool(scales.shape)
        fields["bias"] = bool(operand(visit, 8))
    return fields


def _fields(visit: Visit) -> Fields:
    if visit.op in ("ConvInteger", "QLinearConv"):
        return _quantised_conv_fields(visit)
    if plain(visit) in nodes.CONVS:
        return {**nodes.fields(visit), "bias": bool(operand(visit, 2))}
    try:
        return nodes.fields(visit) if nodes.has_geometry(visit) else onnx_read.fields(visit)
    except onnx_read.Unreadable as why:
        raise BadInput(str(why)) from None


def _options(visit: Visit, opened: bool) -> dict[str, str]:
    """Return the options with which a case is written most like the node."""
    oldest = _WRAP_OPSET if visit.attributes.get("mode") == b"wrap" else _OLDEST_OPSET
    opset = str(max(_DOMAIN_OPSET if visit.domain else visit.opset, oldest))
    if opset not in OPTIONS["opset"]:
        raise BadInput(f"opset {opset} is newer than this padfuzz knows")
    options = {"opset": opset, "shapes": "open" if opened else "static"}
    if visit.op == "Pad" and visit.opset >= 11:
        pads, fill, axes = (operand(visit, at) for at in (1, 2, 3))
        # A runtime folds pads that are computed from constants alone, as torch's exporter writes
        # them. It cannot fold a case's "computed" pads, which follow from the input's shape.
        folded = pads is None or (pads.fixed and pads.form == "computed")
        options["pads"] = pads.form if pads and not folded else "constant"
        if nodes.fields(visit)["mode"] == "constant" and (not fill or fill.shape):
            options["fill"] = "vector" if fill else "omitted"
        if axes:
            sign = "negative" if (axes.value < 0).any() else "positive"
            options["axes"] = "int32" if axes.dtype == "int32" else sign
    return options
