"""repro.py for a fault that only a model's own nodes show."""

import math
from typing import Any

from padfuzz.gate.judging import Judged
from padfuzz.report.text import one_line
from padfuzz.sites.probe import Cycle, Probe
from padfuzz_backends.adapter import ModelScript
from padfuzz_backends.dialects import onnx_source
from padfuzz_backends.dialects.onnx_model import node_text
from padfuzz_backends.source import NO_TELEMETRY_SOURCE, literal

_SHOWN = 8  # values of a constant in an outline: enough for the pads of an image
_CHECK = """\
y = np.asarray(outputs[{right.output}])
assert y.shape == {right.shape}, f'{kind}: the shape is {{y.shape}}, not {right.shape}'
assert y.dtype == {right.dtype!r}, f'{kind}: the dtype is {{y.dtype}}, not {right.dtype}'
"""
_CELLS = """\
for place, right in {cells}:
    near = y[place] == right or abs(complex(y[place]) - right) <= {slack!r}
    both_nan = right != right and y[place] != y[place]
    assert near or both_nan, f'{kind}: {{y[place]}} for {{right}} at {{place}}'
"""


def script(probe: Probe, source: ModelScript, static: bool, judged: Judged, title: str) -> str:
    """Return a script that builds the probe, runs it as the worker did, and checks the output."""
    lines = [
        f"# {one_line(title)}",
        NO_TELEMETRY_SOURCE,
        source.imports,
        "import numpy as np",
        "import onnx",
        onnx_source.IMPORTS,
        "",
        onnx_source.source(probe.model(static)),
        f"model = {onnx_source.BYTES}",
        "feeds = {",
        *(f"    {name!r}: {onnx_source.array_source(x)}," for name, x in probe.feeds().items()),
        "}",
        "",
        source.call,
    ]
    text = "\n".join(lines) + "\n"
    if right := judged.right:
        text += _CHECK.format(right=right, kind=judged.kind)
        if right.cells:
            cells = ", ".join(f"({place}, {literal(value)})" for place, value in right.cells)
            text += _CELLS.format(cells=f"[{cells}]", slack=right.slack, kind=judged.kind)
    return text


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
