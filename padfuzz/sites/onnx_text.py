"""A model's own node as a line of text, with the attributes and sizes that it really has."""

from typing import Any

from padfuzz.sites import onnx_nodes as nodes
from padfuzz.sites.onnx_chains import chains
from padfuzz_backends.dialects.onnx_walk import TensorInfo, Visit

_SHOWN = 10  # values of an operand: enough for the pads of a video


def site_text(site: Visit) -> str:
    """A Pad is followed by the windows that read it, since a runtime may fuse them with it."""
    readers = [
        visit
        for chain in chains(site)
        for visit in chain
        if visit is not site and nodes.plain(visit) in nodes.WINDOWS
    ]
    windows = " and ".join(dict.fromkeys(map(_node_text, readers)))
    return f"{_node_text(site)} into {windows}" if windows else _node_text(site)


def _node_text(visit: Visit) -> str:
    # The values of weights say nothing about padding.
    with_values = nodes.plain(visit) in nodes.PADS
    operands = [_operand(tensor, with_values) for tensor in visit.inputs if tensor]
    attributes = [f"{name}={_attribute(value)}" for name, value in visit.attributes.items()]
    return f"{visit.op}({', '.join([*operands, *attributes])})"


def _operand(tensor: TensorInfo, with_values: bool) -> str:
    if with_values and tensor.value is not None and tensor.value.size <= _SHOWN:
        return str(tensor.value.tolist())
    sizes = ", ".join("?" if size is None else str(size) for size in tensor.shape or ())
    return f"{tensor.dtype or 'tensor'}[{'...' if tensor.shape is None else sizes}]"


def _attribute(value: Any) -> str:
    return repr(value.decode(errors="replace") if isinstance(value, bytes) else value)
