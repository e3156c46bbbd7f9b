"""Open an ONNX model, within limits, and make sure that it is all there."""

import copy
import graphlib
import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from padfuzz.model.errors import BadInput, PadfuzzError, naming
from padfuzz.store import files
from padfuzz_backends.dialects.onnx_walk import function_key

MAX_NODES = 100_000  # with every call of a function counted
_MAX_DEPTH = 50  # of calls within calls
_MAX_BYTES = 2**31 - 2**20  # of a protobuf message, with room for a few more nodes
_CUT = "copy or export it again"


class ModelFile:
    """Raises BadInput, naming the file."""

    def __init__(self, path: Path) -> None:
        try:
            import onnx
        except ImportError:
            raise PadfuzzError(
                "reading a model needs onnx: install padfuzz's [onnx] extra"
            ) from None
        self.path = path
        self._folder = path.parent.resolve()
        with naming(path):
            try:
                self.proto = onnx.load_model_from_string(path.read_bytes())
            except OSError as error:
                raise BadInput(error.strerror) from None
            except Exception:
                raise BadInput(f"it is cut short, or is not an ONNX model; {_CUT}") from None
            _check_calls(self.proto)
            _check_whole(self.proto)
            self._external = [t for t in _tensors(self.proto) if _locations(t)]
            for tensor in self._external:
                self._check_external(tensor)
        self.inputs = _inputs(self.proto.graph)

    def read(self, tensor: Any) -> Any:
        from onnx import numpy_helper

        for location in _locations(tensor):
            self._data_file(location)  # which refuses a link that leaves the folder
        return numpy_helper.to_array(tensor, str(self._folder))

    def with_weights(self) -> Any:
        """A copy that holds its external data. Raises BadInput if there can be none."""
        from onnx import numpy_helper

        data = {self._folder / name for tensor in self._external for name in _locations(tensor)}
        if missing := next((file for file in data if not file.is_file()), None):
            raise BadInput(f"its external data {missing.name!r} is missing")
        if sum(file.stat().st_size for file in (self.path, *data)) > _MAX_BYTES:
            raise BadInput("it is over 2 GiB")
        whole = copy.deepcopy(self.proto)
        for tensor in filter(_locations, _tensors(whole)):
            try:
                tensor.CopyFrom(numpy_helper.from_array(self.read(tensor), tensor.name))
            except Exception as error:
                raise BadInput(f"{tensor.name!r} cannot be read ({error})") from None
        return whole

    def data_files(self, path: Path) -> dict[Path, Path]:
        """For each file of external data, its copy beside the model if that is saved as `path`."""
        locations = (name for tensor in self._external for name in _locations(tensor))
        copies = {}
        for at, file in enumerate(dict.fromkeys(map(self._data_file, locations))):
            copies[file] = path.with_name(f"{path.name}.{at}.data" if at else f"{path.name}.data")
        return copies

    def save(self, path: Path) -> None:
        """Write `proto` as it is now, with copies of its external data. Raises PadfuzzError."""
        copies = self.data_files(path)
        proto = copy.deepcopy(self.proto)
        for tensor in _tensors(proto):
            for entry in tensor.external_data:
                if entry.key == "location":
                    entry.value = copies[self._data_file(str(entry.value))].name
        for original, target in copies.items():
            files.write(target, original)
        files.write(path, proto.SerializeToString())

    def _data_file(self, location: str) -> Path:
        file = (self._folder / location).resolve()
        if not file.is_relative_to(self._folder):
            raise BadInput(f"{location!r} is a link to a file outside the model's folder")
        return file

    def _check_external(self, tensor: Any) -> None:
        entries = {entry.key: str(entry.value) for entry in tensor.external_data}
        end = sum(int(n) for key in ("offset", "length") if (n := entries.get(key, "")).isdecimal())
        for location in _locations(tensor):
            path = PurePosixPath(posixpath.normpath(location.replace("\\", "/")))
            if PureWindowsPath(location).anchor or path.parts[:1] == ("..",):
                raise BadInput(
                    f"its external data {location!r:.80} lies outside the model's folder"
                )
            if (file := self._folder / path).is_file() and file.stat().st_size < end:
                raise BadInput(f"its external data {location!r:.80} is cut short; {_CUT}")


def _inputs(graph: Any) -> dict[str, tuple[int | str, ...] | None]:
    """An open size is its name, which may be empty. An input of unknown rank has None."""
    stored = {tensor.name for tensor in graph.initializer}
    kinds = {str(v.name): v.type.tensor_type for v in graph.input if v.name not in stored}
    return {
        name: tuple(
            dim.dim_value
            if dim.HasField("dim_value") and dim.dim_value >= 0
            else str(dim.dim_param)
            for dim in kind.shape.dim
        )
        if kind.HasField("shape")
        else None
        for name, kind in kinds.items()
    }


def _check_whole(model: Any) -> None:
    """Protobuf reads a file that ends between two fields without complaint."""
    if not model.HasField("graph"):
        raise BadInput(f"it has no graph, so it is cut short or is not an ONNX model; {_CUT}")
    imported = {opset.domain.removeprefix("ai.onnx") for opset in _named(model.opset_import)}
    for node in _named(model.graph.node):
        if node.domain.removeprefix("ai.onnx") not in imported:
            domain = node.domain or "ai.onnx"
            raise BadInput(f"it names no opset for {domain!r:.60}, so it may be cut short; {_CUT}")


def _named(holders: Iterable[Any]) -> list[Any]:
    """Protobuf gives bytes for text that is not UTF-8."""
    return [holder for holder in holders if isinstance(holder.domain, str)]


def _graphs(listed: Iterable[Any]) -> Iterator[Any]:
    for node in listed:
        for graph in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
            yield graph
            yield from _graphs(graph.node)


def holders(model: Any) -> list[Any]:
    """All that has a list of nodes: the main graph, the functions, and their subgraphs."""
    outer = [model.graph, *model.functions]
    return [*outer, *(graph for holder in outer for graph in _graphs(holder.node))]


def nodes(holder: Any) -> list[Any]:
    """The nodes of a graph or a function, with those of its subgraphs."""
    return [node for each in (holder, *_graphs(holder.node)) for node in each.node]


def _check_calls(model: Any) -> None:
    """A few functions that each call the last twice stand for more nodes than any memory holds."""
    bodies: dict[Any, Any] = {function_key(f, f.name): f for f in model.functions}
    calls = {
        key: Counter(function_key(node, node.op_type) for node in nodes(body))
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


def _tensors(model: Any) -> list[Any]:
    every = holders(model)
    tensors = [tensor for holder in every for tensor in getattr(holder, "initializer", ())]
    return tensors + [a.t for holder in every for node in holder.node for a in node.attribute]
