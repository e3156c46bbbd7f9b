"""A job as a LiteRT model, written with the library's own schema. Its windows are NHWC."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np

from ..adapter import Job, Step, Unsupported
from ..source import dtype_of

_MIRRORS = {"reflect": 0, "symmetric": 1}
_SHOWN = 24  # values of a constant, so that its line stays short
_LAST_OLD_CODE = 127  # the deprecated field for an operator's code is one signed byte


class TfliteModel:
    """With `channels_last`, every tensor of the model has its channels last."""

    def __init__(self, job: Job) -> None:
        from ai_edge_litert import schema_py_generated as schema

        self.schema = schema
        self.channels_last = any("kernel" in step for step in job.ops)
        if self.channels_last and any(step["op"] == "reshape" for step in job.ops):
            raise Unsupported("padfuzz writes no reshape of a tensor whose channels are last")
        self._graph = self._table("SubGraph", tensors=[], inputs=[0], operators=[])
        self._model = self._table("Model", version=3, operatorCodes=[], subgraphs=[self._graph])
        self._model.buffers = [self._table("Buffer")]
        self._lines = [f"input x: {job.dtype}{self.ordered(job.shape)}"]
        self._source = self._tensor(self.ordered(job.shape), job.dtype)
        for step in job.ops:
            _WRITERS[step["op"]](self, step)
        self._graph.outputs = [self._source]

    @property
    def text(self) -> str:
        return "\n".join(self._lines)

    def serialised(self) -> bytes:
        import flatbuffers

        builder = flatbuffers.Builder()
        builder.Finish(self._model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def ordered(self, by_axis: Any) -> list[Any]:
        return [by_axis[0], *by_axis[2:], by_axis[1]] if self.channels_last else list(by_axis)

    def per_axis(self, numbers: Any) -> Any:
        return np.array(self.ordered(numbers), np.int32)

    def position(self, axis: int, rank: int) -> int:
        return self.ordered(range(rank)).index(axis % rank)

    def node(
        self, step: Step, op: str, operands: list[Any], options: str = "", **fields: int
    ) -> None:
        """None among the operands stands for the step's input."""
        schema = self.schema
        model = self._model
        code = getattr(schema.BuiltinOperator, op)
        codes = {"deprecatedBuiltinCode": min(code, _LAST_OLD_CODE), "builtinCode": code}
        model.operatorCodes.append(self._table("OperatorCode", **codes))
        inputs = [self._source if array is None else self._constant(array) for array in operands]
        self._source = self._tensor(self.ordered(step["out"]), step.get("out_dtype", step["dtype"]))
        node = self._table("Operator", inputs=inputs, outputs=[self._source])
        node.opcodeIndex = len(model.operatorCodes) - 1
        if options:
            node.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            node.builtinOptions = self._table(options, **fields)
        self._graph.operators.append(node)
        shown = ["x" if array is None else _shown(array) for array in operands]
        shown += [f"{k}={('SAME', 'VALID')[v] if k == 'padding' else v}" for k, v in fields.items()]
        self._lines.append(f"x = {op}({', '.join(shown)})")

    def _table(self, kind: str, **fields: Any) -> Any:
        """Make one of the schema's objects, whose classes take arguments only in later releases."""
        table = getattr(self.schema, kind + "T")()
        for name, value in fields.items():
            setattr(table, name, value)
        return table

    def _tensor(self, shape: Any, dtype: str, buffer: int = 0) -> int:
        kind = getattr(self.schema.TensorType, dtype.upper())
        tensors = self._graph.tensors
        name = f"t{len(tensors)}"
        tensors.append(
            self._table("Tensor", shape=list(shape), type=kind, buffer=buffer, name=name)
        )
        return len(tensors) - 1

    def _constant(self, array: Any) -> int:
        buffers = self._model.buffers
        buffers.append(self._table("Buffer", data=np.frombuffer(array.tobytes(), np.uint8)))
        return self._tensor(array.shape, str(array.dtype), len(buffers) - 1)


def _shown(array: Any) -> str:
    return str(array.tolist()) if array.size <= _SHOWN else f"{array.dtype}{list(array.shape)}"


def _pad(model: TfliteModel, step: Step) -> None:
    operands = [None, model.per_axis(step["pads"])]
    if step["mode"] != "constant":
        mode = _MIRRORS[step["mode"]]
        return model.node(step, "MIRROR_PAD", operands, "MirrorPadOptions", mode=mode)
    fill = np.array(step["value"], dtype_of(step["dtype"]))
    if any(fill.tobytes()):
        return model.node(step, "PADV2", [*operands, fill])
    model.node(step, "PAD", operands)


def _window(step: Step) -> dict[str, int]:
    height, width = step["strides"]
    return {"padding": int(step["auto_pad"] != "SAME_UPPER"), "strideH": height, "strideW": width}


def _weights(step: Step) -> tuple[Any, Any]:
    w, b = (eval(step[name], {"np": np}) for name in "wb")
    return w, b if step["bias"] else b * 0


def _conv(model: TfliteModel, step: Step) -> None:
    w, b = _weights(step)
    height, width = step["dilations"]
    fields = {**_window(step), "dilationHFactor": height, "dilationWFactor": width}
    if 1 < step["groups"] == step["shape"][1]:
        operands = [None, w.transpose(1, 2, 3, 0), b]
        fields["depthMultiplier"] = len(w) // step["groups"]
        return model.node(step, "DEPTHWISE_CONV_2D", operands, "DepthwiseConv2DOptions", **fields)
    model.node(step, "CONV_2D", [None, w.transpose(0, 2, 3, 1), b], "Conv2DOptions", **fields)


def _conv_transpose(model: TfliteModel, step: Step) -> None:
    w, b = _weights(step)
    operands = [model.per_axis(step["out"]), w.transpose(1, 2, 3, 0), None, b]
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
    axis = np.array([model.position(step["axis"], len(step["shape"]))], np.int32)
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
