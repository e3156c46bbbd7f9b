"""A probe's nodes as text, for a finding's `call`."""

import math
from typing import Any

from padfuzz.sites.probe import Cycle, Probe
from padfuzz_backends.dialects.onnx_model import node_text
from padfuzz_backends.source import literal

_SHOWN = 8  # values of a constant: enough for the pads of an image


def outline(probe: Probe) -> str:
    """Return the probe for a reader, without the nodes that only work out an operand."""
    x = probe.inputs[0]
    heading = f"x: {_form(x.data)}"
    if x.sizes != x.data.shape:
        heading += f", declared as {[n if isinstance(n, int) else None for n in x.sizes]}"
    constants = {name: _constant(data) for name, data in probe.constants}
    lines = [heading]
    reached = {"x"}
    for node in probe.nodes:
        if node.inputs and node.inputs[0] in reached and node.op != "Shape":
            reached.update(node.outputs)
            operands = [constants.get(name, name) for name in node.inputs]
            lines.append(node_text(node, operands, _attribute))
    return "\n".join(lines)


def _form(data: Cycle) -> str:
    return f"{data.dtype}{list(data.shape)}"


def _constant(data: Cycle) -> str:
    return str(data.array().tolist()) if math.prod(data.shape) <= _SHOWN else _form(data)


def _attribute(value: Any) -> str:
    if isinstance(value, Cycle):
        return _constant(value)
    if isinstance(value, bytes):
        return literal(value.decode(errors="replace"))
    return literal(list(value) if isinstance(value, tuple) else value)
