"""Where a model turns a small change of a float into a step: it quantises, rounds or chooses."""

import re
from collections.abc import Sequence

from padfuzz_backends.dialects.onnx_walk import TensorInfo, Visit

_FLOATS = ("float16", "float32", "float64")
_STEPS = re.compile(
    "Quant|Round|Floor|Ceil|Sign|Mod|Hardmax|TopK|Atan|Bernoulli|Dropout|If|Loop|Scan"
)
_QUANTISES = re.compile("QuantizeLinear|^QLinear|^QGemm")
_CHOOSES = ("ArgMax", "ArgMin", "TopK", "NonZero")


def is_smooth(visits: Sequence[Visit]) -> bool:
    """Whether rounding can only move the outputs a little: nothing is quantised or chosen."""
    return not any(
        _STEPS.search(visit.op) or y.dtype not in ("float32", "float64")
        for visit in visits
        for y in visit.outputs[:1]
        if _varies(y)
    )


def floats(visits: Sequence[Visit]) -> list[str]:
    """The names of the floats that the main graph's nodes give."""
    return [y.name for visit in visits for y in visit.outputs if y.name and y.dtype in _FLOATS]


def floats_before_steps(visits: Sequence[Visit]) -> dict[str, int]:
    """By name, ONNX's code for the dtype of each float of the main graph that a step reads."""
    found = {}
    for visit in visits:
        if _is_step(visit):
            for x in visit.inputs:
                if x and x.name and x.dtype in _FLOATS and _varies(x):
                    found[x.name] = x.element
    return found


def levels(visits: Sequence[Visit]) -> set[str]:
    """The names of the outputs that are rounded amounts, as opposed to labels, flags or counts."""
    return {y.name for visit in visits for y in visit.outputs if y.leaves and _is_level(y)}


def _varies(tensor: TensorInfo) -> bool:
    return tensor.value is None and not tensor.fixed


def _is_step(visit: Visit) -> bool:
    if visit.op in ("Shape", "Size"):
        return False
    return bool(_STEPS.search(visit.op)) or any(y.dtype not in _FLOATS for y in visit.outputs)


def _is_level(tensor: TensorInfo) -> bool:
    """Go back through the integers to the node that made them."""
    while (maker := tensor.maker) and tensor.dtype != "bool" and maker.op not in _CHOOSES:
        if _QUANTISES.search(maker.op):
            return True
        source = maker.inputs[0] if maker.inputs else None
        if source is None:
            return False
        if source.dtype in _FLOATS:
            return maker.op in ("Cast", "CastLike")
        tensor = source
    return False
