"""Replace nodes in a model or in a probe, and tidy up after them."""

from collections.abc import Iterable, Sequence
from typing import Any

from padfuzz.fix.replacements import Replacement
from padfuzz.fix.targets import Target
from padfuzz.fix.writer import NodeWriter
from padfuzz.store.onnxfile import holders
from padfuzz_backends.dialects.onnx_walk import Visit


def replace(model: Any, old: Sequence[Any], target: Target, replacement: Replacement) -> None:
    """Put a replacement in the place of `old`, which are nodes of one of the model's graphs.

    Raises Unsupported, and then changes nothing.
    """
    new = NodeWriter(target, replacement, old, _names(model)).nodes
    holder = next(one for one in holders(model) if any(node is old[-1] for node in one.node))
    place = _index(holder.node, old[-1])
    for offset, node in enumerate(new):
        holder.node.insert(place + offset, node)
    unsure = {*old[-1].input, *(name for node in new for name in node.output)}
    results = set(old[-1].output)
    del holder.node[place + len(new)]
    # A folded Pad is among these, and stays if a Shape reads it.
    _remove_unread(model, unsure - results)


def _index(listed: Iterable[Any], wanted: Any) -> int:
    """Protobuf's own `remove` takes the first that is equal, and compares whole tensors."""
    return next(at for at, one in enumerate(listed) if one is wanted)


def _names(model: Any) -> set[str]:
    names = set()
    for holder in holders(model):
        names |= _ends(holder)
        names.update(tensor.name for tensor in getattr(holder, "initializer", ()))
        for node in holder.node:
            names.update((node.name, *node.input, *node.output))
    return names


def _ends(holder: Any) -> set[str]:
    """The names of the inputs and outputs of a graph, or of a function, which lists only names."""
    return {getattr(one, "name", one) for one in (*holder.input, *holder.output)}


def _remove_unread(model: Any, names: set[str]) -> None:
    """Remove those of these tensors that nothing reads any more, and then what only made them."""
    every = holders(model)
    while names:
        read = {name for holder in every for node in holder.node for name in node.input}
        unread = names.difference(read, *map(_ends, every), [""])
        names = set()
        for holder in every:
            for node in [one for one in holder.node if one.output and unread >= set(one.output)]:
                names.update(node.input)
                del holder.node[_index(holder.node, node)]
            for field in ("initializer", "value_info"):
                listed = getattr(holder, field, [])
                for tensor in [one for one in listed if one.name in unread]:
                    del listed[_index(listed, tensor)]


def correct_declared_sizes(model: Any, before: Sequence[Visit], after: Sequence[Visit]) -> None:
    """Where the model declares a size that onnx inferred wrongly for the old nodes, correct it.

    A runtime may trust such a size, or refuse a model whose nodes contradict it.
    """
    old, new = (
        {y.name: y.shape or () for visit in visits for y in visit.outputs}
        for visits in (before, after)
    )
    for value in (*model.graph.value_info, *model.graph.output):
        dims = value.type.tensor_type.shape.dim
        for dim, was, now in zip(dims, old.get(value.name, ()), new.get(value.name, ())):
            if dim.HasField("dim_value") and dim.dim_value == was and now is not None:
                dim.dim_value = now
