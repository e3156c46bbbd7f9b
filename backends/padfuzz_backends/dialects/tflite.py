"""A job as source that builds a LiteRT model with the library's own schema. Windows are NHWC."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np

from ..adapter import Job, Step, Unsupported
from ..source import dtype_of, dtype_source, literal

IMPORTS = "import flatbuffers, ai_edge_litert.schema_py_generated as schema"
_MIRRORS = {"reflect": "REFLECT", "symmetric": "SYMMETRIC"}
# The schema's classes take arguments only in later releases. The deprecated field for an operator's
# code is one signed byte.
HELPERS = """\
def new(kind, **fields): table = getattr(schema, kind + 'T')(); vars(table).update(fields); \
return table
tensors, buffers, nodes, codes = [], [new('Buffer')], [], []
def tensor(shape, dtype, buffer=0): tensors.append(new('Tensor', shape=list(shape), \
type=getattr(schema.TensorType, dtype.upper()), buffer=buffer, name='t%d' % len(tensors))); \
return len(tensors) - 1
def held(a): buffers.append(new('Buffer', data=np.frombuffer(a.tobytes(), np.uint8))); \
return tensor(a.shape, a.dtype.name, len(buffers) - 1)
def node(code, inputs, output, options='NONE', **fields):
    codes.append(new('OperatorCode', builtinCode=code, deprecatedBuiltinCode=min(code, 127)))
    nodes.append(new('Operator', opcodeIndex=len(nodes), inputs=inputs, outputs=[output], \
builtinOptionsType=getattr(schema.BuiltinOptions, options), \
builtinOptions=new(options, **fields) if fields else None)); return output"""
_SERIALISE = """\
graph = new('SubGraph', tensors=tensors, inputs=[0], outputs=[t], operators=nodes); \
builder = flatbuffers.Builder()
builder.Finish(new('Model', version=3, operatorCodes=codes, subgraphs=[graph], buffers=buffers)\
.Pack(builder), b'TFL3'); model = bytes(builder.Output())"""


class TfliteModel:
    """With `channels_last`, every tensor of the model has its channels last."""

    def __init__(self, job: Job) -> None:
        self.channels_last = any("kernel" in step for step in job.ops)
        if self.channels_last and any(step["op"] == "reshape" for step in job.ops):
            raise Unsupported("padfuzz writes no reshape of a tensor whose channels are last")
        self._lines = [f"t = tensor({self.ordered(job.shape)}, {job.dtype!r})"]
        for step in job.ops:
            _WRITERS[step["op"]](self, step)

    @property
    def source(self) -> str:
        """It runs after HELPERS, and leaves the model's bytes in `model`."""
        return "\n".join([*self._lines, _SERIALISE])

    def ordered(self, by_axis: Any) -> list[Any]:
        return [by_axis[0], *by_axis[2:], by_axis[1]] if self.channels_last else list(by_axis)

    def per_axis(self, numbers: Any) -> str:
        return f"np.int32({np.array(self.ordered(numbers)).tolist()})"

    def position(self, axis: int, rank: int) -> int:
        return self.ordered(range(rank)).index(axis % rank)

    def node(
        self, step: Step, op: str, operands: list[str | None], options: str = "", **fields: object
    ) -> None:
        """Each operand is the source of an array, or None for the step's input."""
        inputs = ", ".join("t" if array is None else f"held({array})" for array in operands)
        dtype = step.get("out_dtype", step["dtype"])
        arguments = [f"[{inputs}]", f"tensor({self.ordered(step['out'])}, {dtype!r})"]
        if options:
            arguments += [repr(options), *(f"{name}={value}" for name, value in fields.items())]
        self._lines.append(f"t = node(schema.BuiltinOperator.{op}, {', '.join(arguments)})")


def _pad(model: TfliteModel, step: Step) -> None:
    operands = [None, model.per_axis(step["pads"])]
    if step["mode"] != "constant":
        mode = f"schema.MirrorPadMode.{_MIRRORS[step['mode']]}"
        return model.node(step, "MIRROR_PAD", operands, "MirrorPadOptions", mode=mode)
    if any(np.array(step["value"], dtype_of(step["dtype"])).tobytes()):
        fill = f"np.array({literal(step['value'])}, {dtype_source(step['dtype'])})"
        return model.node(step, "PADV2", [*operands, fill])
    model.node(step, "PAD", operands)


def _window(step: Step) -> dict[str, Any]:
    height, width = step["strides"]
    padding = "SAME" if step["auto_pad"] == "SAME_UPPER" else "VALID"
    return {"padding": f"schema.Padding.{padding}", "strideH": height, "strideW": width}


def _weights(step: Step) -> tuple[str, str]:
    return step["w"], step["b"] if step["bias"] else f"{step['b']} * 0"


def _conv(model: TfliteModel, step: Step) -> None:
    w, b = _weights(step)
    height, width = step["dilations"]
    fields = {**_window(step), "dilationHFactor": height, "dilationWFactor": width}
    if 1 < step["groups"] == step["shape"][1]:
        operands = [None, f"{w}.transpose(1, 2, 3, 0)", b]
        fields["depthMultiplier"] = step["out"][1] // step["groups"]
        return model.node(step, "DEPTHWISE_CONV_2D", operands, "DepthwiseConv2DOptions", **fields)
    operands = [None, f"{w}.transpose(0, 2, 3, 1)", b]
    model.node(step, "CONV_2D", operands, "Conv2DOptions", **fields)


def _conv_transpose(model: TfliteModel, step: Step) -> None:
    w, b = _weights(step)
    operands = [model.per_axis(step["out"]), f"{w}.transpose(1, 2, 3, 0)", None, b]
    model.node(step, "TRANSPOSE_CONV", operands, "TransposeConvOptions", **_window(step))


def _pool(op: str) -> Callable[[TfliteModel, Step], None]:
    def write(model: TfliteModel, step: Step) -> None:
        kernel = dict(zip(("filterHeight", "filterWidth"), step["kernel"]))
        model.node(step, op, [None], "Pool2DOptions", **_window(step), **kernel)

    return write


def _transpose(model: TfliteModel, step: Step) -> None:
    perm = [model.position(axis, len(step["shape"])) for axis in step["perm"]]
    model.node(step, "TRANSPOSE", [None, model.per_axis(perm)])


def _slice(model: TfliteModel, step: Step) -> None:
    starts = [before for before, _ in step["trim"]]
    model.node(step, "SLICE", [None, model.per_axis(starts), model.per_axis(step["out"])])


def _sum(model: TfliteModel, step: Step) -> None:
    axis = f"np.int32([{model.position(step['axis'], len(step['shape']))}])"
    model.node(step, "SUM", [None, axis], "ReducerOptions", keepDims=True)


_WRITERS: dict[str, Callable[[TfliteModel, Step], None]] = {
    "pad": _pad,
    "conv": _conv,
    "conv-transpose": _conv_transpose,
    "max-pool": _pool("MAX_POOL_2D"),
    "average-pool": _pool("AVERAGE_POOL_2D"),
    "transpose": _transpose,
    "slice": _slice,
    "reshape": lambda model, step: model.node(step, "RESHAPE", [None, model.per_axis(step["out"])]),
    "cast": lambda model, step: model.node(step, "CAST", [None]),
    "relu": lambda model, step: model.node(step, "RELU", [None]),
    "sum": _sum,
}
OPS = tuple(_WRITERS)
