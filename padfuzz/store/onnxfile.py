"""Open a model, within limits, and walk it with its inputs' sizes fixed."""

import graphlib
import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from padfuzz.model.errors import BadInput, PadfuzzError, naming
from padfuzz_backends.dialects.onnx_walk import Visit, Walk, function_key

MAX_NODES = 100_000  # with every call of a function counted
_MAX_DEPTH = 50  # of calls within calls
# Two stand-ins for an open size. What differs between the two depends on that size.
_STAND_INS = (64, 101)

Shapes = Mapping[str, Sequence[int]]


class Model:
    """Raises BadInput, naming the file."""

    def __init__(self, path: Path, inputs: Shapes) -> None:
        try:
            import onnx
        except ImportError:
            raise PadfuzzError(
                "reading a model needs onnx: install padfuzz's [onnx] extra"
            ) from None
        self.path, self._given = path, inputs
        with naming(path):
            try:
                self._model = onnx.load_model_from_string(path.read_bytes())
            except OSError as error:
                raise BadInput(error.strerror) from None
            except Exception as error:
                raise BadInput(f"not a whole ONNX model ({error})") from None
            _check_calls(self._model)
            _check_locations(self._model)
            self.declared = _inputs(self._model.graph)
            self._check_inputs()
        self.open = {
            k: v for k, v in self.declared.items() if None in (v or ()) and k not in inputs
        }

    def shapes(self, turn: int = 0) -> dict[str, Sequence[int]]:
        """Those given, and stand-ins for the others. An open batch is 1."""
        filled = {
            name: [
                (1 if not at and len(sizes) > 1 else _STAND_INS[turn]) if n is None else n
                for at, n in enumerate(sizes)
            ]
            for name, sizes in self.open.items()
            if sizes
        }
        return {**filled, **self._given}

    def visits(self, turn: int = 0) -> list[Visit]:
        try:
            return Walk(self._model, self.shapes(turn), self._read).visits
        # Any field of a damaged model may hold any type, and ONNX's checker rejects usable models.
        except Exception as error:
            raise BadInput(f"{self.path}: not a valid ONNX model ({error})") from None

    def flags(self) -> str:
        """What would fix the open sizes."""
        return " ".join(f"--input {k}={','.join(map(str, self.shapes()[k]))}" for k in self.open)

    def _read(self, tensor: Any) -> Any:
        from onnx import numpy_helper

        folder = self.path.parent.resolve()
        for location in _locations(tensor):
            if not (folder / location).resolve().is_relative_to(folder):
                raise BadInput(f"{location!r} is a link to a file outside the model's folder")
        return numpy_helper.to_array(tensor, str(folder))

    def _check_inputs(self) -> None:
        for name, sizes in self._given.items():
            if name not in self.declared:
                raise BadInput(
                    f"--input: it has no input {name!r}, only {', '.join(self.declared)}"
                )
            own = self.declared[name] or [None] * len(sizes)
            if len(own) != len(sizes) or any(n not in (None, m) for n, m in zip(own, sizes)):
                shown = ", ".join("?" if n is None else str(n) for n in own)
                raise BadInput(f"--input: {name} has the shape [{shown}], not {list(sizes)}")


def _inputs(graph: Any) -> dict[str, list[int | None] | None]:
    stored = {tensor.name for tensor in graph.initializer}
    return {
        str(value.name): [
            dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None
            for dim in value.type.tensor_type.shape.dim
        ]
        or None
        for value in graph.input
        if value.name not in stored
    }


def _graphs(nodes: Iterable[Any]) -> Iterator[Any]:
    for node in nodes:
        for graph in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
            yield graph
            yield from _graphs(graph.node)


def _nodes(holder: Any) -> list[Any]:
    return [node for each in (holder, *_graphs(holder.node)) for node in each.node]


def _check_calls(model: Any) -> None:
    """A few functions that each call the last twice stand for more nodes than any memory holds."""
    bodies: dict[Any, Any] = {function_key(f, f.name): f for f in model.functions}
    calls = {
        key: Counter(function_key(node, node.op_type) for node in _nodes(body))
        for key, body in {**bodies, None: model.graph}.items()
    }
    sizes: dict[Any, int] = {}
    depths: dict[Any, int] = {}
    try:
        for key in graphlib.TopologicalSorter(calls).static_order():
            inner = calls.get(key, Counter())
            sizes[key] = min(1 + sum(n * sizes[k] for k, n in inner.items()), 2 * MAX_NODES)
            depths[key] = 1 + max((depths[k] for k in inner), default=0)
    except graphlib.CycleError:
        raise BadInput("a function calls itself") from None
    if sizes[None] > MAX_NODES:
        raise BadInput(f"with its functions expanded it is over the limit of {MAX_NODES:,} nodes")
    if depths[None] > _MAX_DEPTH:
        raise BadInput(f"its functions are nested past the limit of {_MAX_DEPTH} deep")


def _locations(tensor: Any) -> list[str]:
    return [str(entry.value) for entry in tensor.external_data if entry.key == "location"]


def _check_locations(model: Any) -> None:
    holders = [model.graph, *model.functions]
    graphs = [model.graph, *(graph for holder in holders for graph in _graphs(holder.node))]
    tensors = [tensor for graph in graphs for tensor in graph.initializer]
    tensors += [a.t for holder in holders for node in _nodes(holder) for a in node.attribute]
    for location in (location for tensor in tensors for location in _locations(tensor)):
        path = PurePosixPath(posixpath.normpath(location.replace("\\", "/")))
        if PureWindowsPath(location).anchor or path.parts[:1] == ("..",):
            raise BadInput(f"its external data {location!r:.80} lies outside the model's folder")
