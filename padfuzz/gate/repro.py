"""repro.py for a fault that only a model's own nodes show."""

from typing import Any

import numpy as np

from padfuzz.gate.judging import Judged
from padfuzz.report.text import one_line
from padfuzz.sites.probe import Cycle, Node, Probe
from padfuzz_backends.source import literal

_SCRIPT = """\
# {title}
import os; os.environ.update(ORT_DISABLE_TELEMETRY='1')
{imports}
import numpy as np
import onnx
from onnx import helper, numpy_helper

def array(values, code, shape):
    return np.resize(np.array(values, helper.tensor_dtype_to_np_dtype(code)), shape)

feeds = {{
{feeds}}}
constants = {{
{constants}}}
nodes = [
{nodes}]
graph = helper.make_graph(
    nodes,
    'pad',
    [{inputs}],
    [{outputs}],
    [numpy_helper.from_array(value, name) for name, value in constants.items()],
)
opsets = [helper.make_opsetid(*opset) for opset in {opsets}]
model = helper.make_model(graph, opset_imports=opsets, ir_version={ir}).SerializeToString()

{call}
"""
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


def script(probe: Probe, source: tuple[str, str], static: bool, judged: Judged, title: str) -> str:
    text = _SCRIPT.format(
        title=one_line(title),
        imports=source[0],
        feeds="".join(f"    {one.name!r}: {_array(one.data)},\n" for one in probe.inputs),
        constants="".join(f"    {name!r}: {_array(data)},\n" for name, data in probe.constants),
        nodes="".join(f"    {_node(node, at)},\n" for at, node in enumerate(probe.nodes)),
        inputs=", ".join(
            _declared(name, x.dtype, x.shape if static else sizes)
            for name, x, sizes in probe.inputs
        ),
        outputs=", ".join(_declared(name, dtype, [None] * n) for name, dtype, n in probe.outputs),
        opsets=ascii(list(probe.opsets)),
        ir=probe.ir_version,
        call=source[1],
    )
    if right := judged.right:
        text += _CHECK.format(right=right, kind=judged.kind)
        cells = ", ".join(f"({place}, {literal(value)})" for place, value in right.cells)
        text += _CELLS.format(cells=f"[{cells}]", slack=right.slack, kind=judged.kind) * bool(cells)
    return text


def outline(probe: Probe) -> str:
    """The probe for a reader, without the nodes that only work out an operand."""
    x = probe.inputs[0]
    lines = [f"x: {x.data.dtype}{list(x.data.shape)}"]
    lines[0] += f", declared as {[n if isinstance(n, int) else None for n in x.sizes]}" * (
        x.sizes != x.data.shape
    )
    short = {name: f"{data.dtype}{list(data.shape)}" for name, data in probe.constants}
    short |= {
        k: str(data.array().tolist()) for k, data in probe.constants if np.prod(data.shape) <= 8
    }
    reached = {"x"}
    for node in probe.nodes:
        if node.inputs and node.inputs[0] in reached and node.op != "Shape":
            reached.update(node.outputs)
            given = [short.get(name, name) for name in node.inputs]
            given += [f"{name}={_value(value)}" for name, value in node.attributes]
            lines.append(f"{', '.join(node.outputs)} = {node.op}({', '.join(given)})")
    return "\n".join(lines)


def _code(dtype: np.dtype[Any]) -> str:
    from onnx import TensorProto, helper

    return f"onnx.TensorProto.{TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(dtype))}"


def _array(data: Cycle) -> str:
    values = data.values[: int(np.prod(data.shape))]
    plain = values if values.dtype.isbuiltin == 1 else values.astype(float)
    return f"array({literal(plain.tolist())}, {_code(data.dtype)}, {data.shape})"


def _declared(name: str, dtype: np.dtype[Any], sizes: Any) -> str:
    return f"helper.make_tensor_value_info({name!r}, {_code(dtype)}, {list(sizes)})"


def _value(value: Any) -> str:
    if isinstance(value, Cycle):
        return f"numpy_helper.from_array({_array(value)})"
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    return literal(list(text) if isinstance(text, tuple) else text)


def _node(node: Node, at: int) -> str:
    given = [ascii(node.op), str(list(node.inputs)), str(list(node.outputs)), f"'n{at}'"]
    given += [f"domain={node.domain!a}"] * bool(node.domain)
    # An attribute's name is outside text, so it is a key and never a keyword.
    pairs = [f"{name!a}: {_value(value)}" for name, value in node.attributes if value != ()]
    given += [f"**{{{', '.join(pairs)}}}"] * bool(pairs)
    return f"helper.make_node({', '.join(given)})"
