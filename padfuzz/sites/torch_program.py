"""A program that torch.export.save wrote, as a source of sites.

Only its graph is read, which is JSON. The archive's other files are pickles, and stay closed.
"""

import contextlib
import functools
import json
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from padfuzz.model import exact
from padfuzz.model.errors import BadInput, naming
from padfuzz.model.ops.base import Class, Form, Shape
from padfuzz.sites import torch_calls, torch_sizes
from padfuzz.sites.source import Layout, Shapes, SiteTest, Spot
from padfuzz.sites.torch_calls import Call

_GRAPH = re.compile(r"(.*/)?(models/[^/]+|serialized_exported_program)\.json")
_NOT_ONE = "it is cut short, or torch.export.save did not write it; copy or save it again"
_MAX_BYTES = 256 * 2**20
_MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
# torch._export.serde.schema.ScalarType
_DTYPES = {
    1: "uint8",
    2: "int8",
    3: "int16",
    4: "int32",
    5: "int64",
    6: "float16",
    7: "float32",
    8: "float64",
    10: "complex64",
    11: "complex128",
    12: "bool",
    13: "bfloat16",
    28: "uint16",
    29: "float8_e4m3fn",
    30: "float8_e5m2",
    34: "uint32",
    35: "uint64",
}
_NEVER_NEGATIVE = ("relu", "relu_", "relu6", "sigmoid", "softmax", "abs", "exp")


class _FxNode(NamedTuple):
    name: str
    op: str
    data: Mapping[str, Any]
    graph: Mapping[str, Any]


class ExportedProgram:
    """A ModelSource for an exported program. Raises BadInput, naming the file."""

    costly = False

    def __init__(self, path: Path, max_cells: int) -> None:
        self.path = path
        self._max_cells = max_cells
        with naming(path):
            data = _graph_file(path)
            try:
                self._read(data)
            except _MALFORMED as error:
                raise BadInput(
                    f"its graph is not as torch.export.save writes it ({error!r:.80})"
                ) from None

    def _read(self, data: Mapping[str, Any]) -> None:
        module = data["graph_module"]
        graph = module["graph"]
        self._sizes = {name: _tensor_value(graph, name)["sizes"] for name in _user_inputs(module)}
        self.inputs = {
            name: tuple(map(torch_sizes.declared, sizes)) for name, sizes in self._sizes.items()
        }
        opened = (size for sizes in self._sizes.values() for size in sizes if "as_expr" in size)
        self.examples = {str(torch_sizes.declared(one)): torch_sizes.hint(one) for one in opened}
        self._ranges = data.get("range_constraints", {})
        every = list(_nodes(graph, ""))
        self._readers: dict[tuple[int, str], list[_FxNode]] = {}
        self._makers = {(id(node.graph), _tensor(node.data["outputs"])): node for node in every}
        for node in every:
            first = _tensor([one["arg"] for one in node.data["inputs"]])
            self._readers.setdefault((id(node.graph), first), []).append(node)
        self._sites = [
            node for node in every if torch_calls.parameters(node.op) and self._pads(node)
        ]

    def layout(self, shapes: Shapes) -> Layout:
        symbols = self._symbols(shapes)
        spots = []
        troubles: dict[object, object] = {
            name: f"it was exported for other sizes than {size}"
            for name, size in symbols.items()
            if not torch_sizes.allows(self._ranges.get(name, {}), size)
        }
        for name, shape in shapes:
            if shape != tuple(torch_sizes.value(size, symbols) for size in self._sizes[name]):
                troubles[name] = f"it was exported for other shapes of {name}"
        for at, node in enumerate(self._sites):
            spots.append(Spot(node.name, node.op))
            with contextlib.suppress(*_MALFORMED):
                x, fields = torch_calls.operator(self._call(node, symbols))
                case = exact.unchecked(x, [fields])
                own = fields.get("strides", ()) if fields["op"] != "conv-transpose" else ()
                strides = (1,) * (len(x.shape) - len(own)) + tuple(own)
                spots[-1] = Spot(node.name, node.op, x.shape, strides, repr(fields.get("pads")))
                if case.category is not Class.ORDINARY and min(map(min, case.pads)) >= 0:
                    troubles[at] = x.shape
        return Layout(spots, troubles)

    def text(self, site: int, shapes: Shapes) -> str:
        node = self._sites[site]
        symbols = self._symbols(shapes)
        call = self._call(node, symbols)
        windows = []
        if "pad" in torch_calls.parameters(node.op):
            for reader in self._readers_of(node):
                with contextlib.suppress(*_MALFORMED):
                    windows.append(_call_text(self._call(reader, symbols)))
        return f"{_call_text(call)} into {' and '.join(windows)}" if windows else _call_text(call)

    def test(self, site: int, shapes: Shapes, others: Sequence[Shapes], grown: Shape) -> SiteTest:
        node = self._sites[site]
        symbols = self._symbols(shapes)
        try:
            call = self._call(node, symbols)
            x, fields = torch_calls.operator(call)
            opened = any(self._call(node, self._symbols(one)).x != call.x for one in others)
            options = {"shapes": "dynamic" if opened else "static", **torch_calls.span(call)}
            cases = torch_calls.cases(x, [fields], options, self._max_cells)
            scaled = f"scaled down from {list(x.shape)} to {list(cases[0].shape)}"
            notes = [scaled] if cases[0].shape != x.shape else []
            # A compiler may fuse a pad with the window that reads it.
            for reader in self._readers_of(node):
                with contextlib.suppress(*_MALFORMED):
                    if fields["op"] == "pad":
                        after = torch_calls.operator(self._call(reader, symbols))[1]
                        cases += torch_calls.cases(x, [fields, after], options, self._max_cells)
        except BadInput:
            raise
        except _MALFORMED as error:
            raise BadInput(f"not a valid call of {node.op} ({error!r:.80})") from None
        first = _tensor([one["arg"] for one in node.data["inputs"]])
        if (maker := self._makers.get((id(node.graph), first))) and maker.op in _NEVER_NEGATIVE:
            cases = [case.but(data="ramp") for case in cases]
        return SiteTest((), functools.partial(list, dict.fromkeys(cases)), notes)

    def _readers_of(self, node: _FxNode) -> list[_FxNode]:
        """The pads and windows that read a node's output."""
        readers = self._readers.get((id(node.graph), _tensor(node.data["outputs"])), ())
        return [reader for reader in readers if torch_calls.parameters(reader.op)]

    def _symbols(self, shapes: Shapes) -> dict[str, int]:
        sizes = (pair for name, shape in shapes for pair in zip(self._sizes[name], shape))
        return torch_sizes.solved([pair for pair in sizes if "as_expr" in pair[0]])

    def _pads(self, node: _FxNode) -> bool:
        try:
            return torch_calls.pads(self._call(node, None))
        except BadInput:
            return True  # it is listed, with the reason that it cannot be tested

    def _call(self, node: _FxNode, symbols: Mapping[str, int] | None) -> Call:
        given = {
            one["name"]: _argument(one["arg"], node.graph, symbols) for one in node.data["inputs"]
        }
        return torch_calls.call(node.op, (), given)


def _call_text(call: Call) -> str:
    arguments = []
    for name, value in call.arguments.items():
        shown = f"{value.dtype}{list(value.shape)}" if isinstance(value, Form) else repr(value)
        arguments.append(f"{name}={shown}")
    return f"{call.name}({', '.join(arguments)})"


def _graph_file(path: Path) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:
            graphs = [one for one in archive.infolist() if _GRAPH.fullmatch(one.filename)]
            if not graphs:
                raise BadInput(_NOT_ONE)
            if len(graphs) > 1:
                raise BadInput(f"it holds {len(graphs)} programs; save each with torch.export.save")
            if graphs[0].file_size > _MAX_BYTES:
                raise BadInput(f"its graph is over the limit of {_MAX_BYTES // 2**20} MiB")
            return json.loads(archive.read(graphs[0]), object_hook=_without_nulls)
    except BadInput:
        raise
    except OSError as error:
        raise BadInput(error.strerror) from None
    except Exception:  # of zipfile, zlib or json
        raise BadInput(_NOT_ONE) from None


def _without_nulls(data: dict[str, Any]) -> dict[str, Any]:
    """torch 2.1 writes every member of a union, with null for those that do not apply."""
    return {key: value for key, value in data.items() if value is not None}


def _user_inputs(module: Mapping[str, Any]) -> list[str]:
    """The names of the tensors that a caller passes. Weights are inputs of the graph too."""
    signature = module["signature"]
    if "user_inputs" in signature:  # torch 2.1
        return [
            name for name in signature["user_inputs"] if name in module["graph"]["tensor_values"]
        ]
    given = [spec["user_input"]["arg"] for spec in signature["input_specs"] if "user_input" in spec]
    return [str(arg["as_tensor"]["name"]) for arg in given if "as_tensor" in arg]


def _tensor_value(graph: Mapping[str, Any], name: str) -> Any:
    """A tensor's dtype and sizes, which torch 2.1 keeps under "meta"."""
    value = graph["tensor_values"][name]
    return value.get("meta", value)


def _nodes(graph: Mapping[str, Any], path: str) -> Iterator[_FxNode]:
    """Yield a graph's nodes, with those of subgraphs such as the branches of torch.cond."""
    for data in graph["nodes"]:
        op = "".join(re.findall(r"^torch\.ops\.\w+\.(\w+)", data["target"]))
        yield _FxNode(path + str(data.get("name") or _tensor(data["outputs"])), op, data, graph)
        for inner in (one["arg"]["as_graph"] for one in data["inputs"] if "as_graph" in one["arg"]):
            yield from _nodes(inner["graph"], f"{path}{inner['name']}/")


def _tensor(arguments: Sequence[Mapping[str, Any]]) -> str:
    """The name of the first, if it is a tensor."""
    return str(arguments[0].get("as_tensor", {}).get("name", "")) if arguments else ""


def _argument(
    arg: Mapping[str, Any], graph: Mapping[str, Any], symbols: Mapping[str, int] | None
) -> Any:
    ((kind, value),) = arg.items()
    if kind == "as_tensor":
        tensor = _tensor_value(graph, value["name"])
        shape = tuple(torch_sizes.value(size, symbols) for size in tensor["sizes"])
        return Form(shape, _DTYPES.get(tensor["dtype"], f"torch's type {tensor['dtype']}"))
    if kind == "as_name":
        return torch_sizes.value(graph["sym_int_values"][value], symbols)
    if kind == "as_sym_int":
        return _argument(value, graph, symbols)
    if kind == "as_sym_ints":
        return [_argument(one, graph, symbols) for one in value]
    if kind == "as_none":
        return None
    return float(value) if kind == "as_float" else value
