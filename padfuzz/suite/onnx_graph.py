"""A case as an ONNX graph, written as its options say."""

from padfuzz.model.case import Case
from padfuzz_backends.adapter import Job
from padfuzz_backends.dialects import onnx_
from padfuzz_backends.dialects.onnx_model import OPSETS, Graph


def graph(case: Case) -> Graph:
    """The case must be inside ONNX's contract. Raises Unsupported if its opset lacks a part.

    Where the case names no spelling, it has static shapes and constant pads, as most runtimes want.
    """
    forms = case.forms
    steps = tuple(op.step(x, y) for op, x, y in zip(case.chain, forms, forms[1:]))
    options = {"opset": str(OPSETS[0]), **dict(case.options)}
    job = Job(case.shape, case.dtype, *case.padding, case.layout, options, steps)
    return onnx_.build(job, declare=options.get("shapes") != "open")
