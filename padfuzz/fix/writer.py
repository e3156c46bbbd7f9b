"""Write a replacement as ONNX nodes, in the plainest form that the model's opset has."""

import copy
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from padfuzz.fix.replacements import Computed, Replacement
from padfuzz.fix.targets import Target
from padfuzz.model.ops import Pad
from padfuzz.model.ops.arithmetic import Cast
from padfuzz.model.ops.base import Op, Pads
from padfuzz.model.ops.conv_transpose import ConvTranspose
from padfuzz.model.ops.moves import Reshape, Slice, Transpose
from padfuzz.model.ops.window import Window
from padfuzz.model.rewrites import Subsample
from padfuzz_backends.adapter import Unsupported
from padfuzz_backends.dialects.onnx_model import element_type, require
from padfuzz_backends.source import dtype_of

_PAD_INPUTS = 11  # the opset from which Pad's amounts are an input
_SLICE_INPUTS = 10
_TO_THE_END = 2**63 - 1
_LISTS = {"strides": 1, "dilations": 1, "output_padding": 0}  # each with its entries' default
_FLAGS = ("ceil_mode", "count_include_pad", "storage_order")
_GEOMETRY = ("pads", "auto_pad", "output_shape", *_LISTS, *_FLAGS)


class NodeWriter:
    """Leaves in `nodes` what stands for `old`, which are the target's nodes or copies of them.

    The new nodes read the same input and give the same outputs. New names are added to `taken`.
    Raises Unsupported if the opset lacks something that they need.
    """

    def __init__(
        self, target: Target, replacement: Replacement, old: Sequence[Any], taken: set[str]
    ) -> None:
        self._target = target
        self._opset = target.visits[-1].opset
        self._old = old[-1]
        self._taken = taken
        self._input: str = old[0].input[0]
        self.nodes: list[Any] = []
        # These three describe what the last step gave.
        self._y = self._input
        self._dtype = target.dtype
        self._indices = ""
        for step in replacement:
            self._write(step)
        if not replacement:
            self._y = self._add("Identity", [self._y])
        self._restore_names()

    def _write(self, step: Op | Computed) -> None:
        if isinstance(step, Computed):
            self._computed(step)
        elif isinstance(step, Subsample):
            self._subsample(step, self._constant([before for before, _ in step.trim]))
        elif isinstance(step, Pad):
            self._pad(step)
        elif isinstance(step, ConvTranspose) and self._old.op_type == "Col2Im":
            self._scatter(step)
        elif isinstance(step, Window):
            self._window(step)
        elif isinstance(step, Slice):
            self._slice(step)
        elif isinstance(step, Transpose):
            self._move("Transpose", [], perm=step.perm)
        elif isinstance(step, Reshape):
            self._y = self._add("Reshape", [self._y, self._constant(step.shape)])
        else:
            assert isinstance(step, Cast)
            self._y = self._add("Cast", [self._y], to=element_type(step.to))
            self._dtype = step.to

    def _pad(self, pad: Pad, computed: str = "") -> None:
        require("Pad", self._opset, self._dtype, ())
        if self._opset < _PAD_INPUTS:
            if computed:
                raise Unsupported(f"pads are an attribute at opset {self._opset}")
            fill = {"value": float(pad.value)} if pad.mode == "constant" else {}
            self._y = self._add("Pad", [self._y], mode=pad.mode, pads=flat(pad.pads), **fill)
            return
        inputs = [self._y, computed or self._constant(flat(pad.pads))]
        if self._target.zero_point_varies:  # then the Pad took the convolution's padding over
            inputs.append(self._add("Cast", [self._old.input[2]], to=element_type(self._dtype)))
        elif pad.mode == "constant":
            inputs.append(self._constant(pad.value, self._dtype))
        self._y = self._add("Pad", inputs, mode=pad.mode)

    def _computed(self, step: Computed) -> None:
        shape = self._add("Shape", [self._input])
        amounts = [self._looked_up(shape, axis, table) for axis, table in enumerate(step.tables)]
        befores = [before for before, _ in amounts]
        if isinstance(step.op, Pad):
            afters = [after for _, after in amounts]
            self._pad(step.op, self._add("Concat", befores + afters, axis=0))
        else:
            self._subsample(step.op, self._add("Concat", befores, axis=0))

    def _looked_up(self, shape: str, axis: int, table: Pads) -> tuple[str, str]:
        """Add nodes that give an axis's amounts before and after, by the remainder of its size."""
        before, after = map(self._constant, zip(*table))
        if len(table) == 1:
            return before, after
        size = self._add("Gather", [shape, self._constant([axis])])
        remainder = self._add("Mod", [size, self._constant([len(table)])])
        return self._add("Gather", [before, remainder]), self._add("Gather", [after, remainder])

    def _subsample(self, op: Subsample, starts: str) -> None:
        if self._opset < _SLICE_INPUTS:
            raise Unsupported(f"Slice has no steps at opset {self._opset}")
        rank = len(op.steps)
        others = ([_TO_THE_END] * rank, list(range(rank)), op.steps)
        self._move("Slice", [starts, *map(self._constant, others)])

    def _move(self, op_type: str, operands: Sequence[str], **given: Any) -> None:
        """Add a node that moves cells. A max-pool's indices move with them."""
        self._y = self._add(op_type, [self._y, *operands], **given)
        if self._indices:
            self._indices = self._add(op_type, [self._indices, *operands], **given)

    def _slice(self, op: Slice) -> None:
        axes = [axis for axis, pair in enumerate(op.trim) if any(pair)]
        starts = [op.trim[axis][0] for axis in axes]
        ends = [-op.trim[axis][1] or _TO_THE_END for axis in axes]
        if self._opset < _SLICE_INPUTS:
            self._y = self._add("Slice", [self._y], starts=starts, ends=ends, axes=axes)
        else:
            self._y = self._add("Slice", [self._y, *map(self._constant, (starts, ends, axes))])

    def _window(self, op: Window) -> None:
        """The model's own node, with its weights and its other attributes, and new geometry."""
        from onnx import helper

        geometry = attributes(op)
        if any(one.name == "kernel_shape" for one in self._old.attribute):
            geometry = {"kernel_shape": op.kernel, **geometry}
        node = copy.deepcopy(self._old)
        kept = [one for one in node.attribute if one.name not in (*geometry, *_GEOMETRY)]
        node.ClearField("attribute")
        node.attribute.extend([*itertools.starmap(helper.make_attribute, geometry.items()), *kept])
        node.input[0] = self._y
        self._y = node.output[0] = self._name(node.op_type)
        if any(node.output[1:]):
            self._indices = node.output[1] = self._name("indices")
        self._dtype = self._target.visits[-1].outputs[0].dtype or self._dtype
        self.nodes.append(node)

    def _scatter(self, op: ConvTranspose) -> None:
        weights = np.resize(op.weights, (op.groups * op.taps, 1, *op.kernel))
        inputs = [self._y, self._constant(weights, self._dtype)]
        self._y = self._add("ConvTranspose", inputs, group=op.groups, **attributes(op))

    def _constant(self, values: Any, dtype: str = "int64") -> str:
        """A Constant node, since a function can hold no initializer."""
        from onnx import numpy_helper

        tensor = numpy_helper.from_array(np.array(values, dtype_of(dtype)))
        return self._add("Constant", [], value=tensor)

    def _add(self, op_type: str, inputs: Sequence[str], **given: Any) -> str:
        """Add a node, and return the name of its output."""
        from onnx import helper

        name = self._name(op_type)
        self.nodes.append(helper.make_node(op_type, inputs, [name], name, **given))
        return name

    def _name(self, part: str) -> str:
        stem = f"{self._old.name or self._old.output[0]}/{part}"
        names = itertools.chain([stem], (f"{stem}_{n}" for n in itertools.count(1)))
        name = next(name for name in names if name not in self._taken)
        self._taken.add(name)
        return name

    def _restore_names(self) -> None:
        """Give the results their old names, and the old node's name to its counterpart."""
        old = self._old
        results = dict(zip((self._y, self._indices), old.output))
        for node in self.nodes:
            node.output[:] = [results.get(name, name) for name in node.output]
        heir = next((node for node in self.nodes if node.op_type == old.op_type), self.nodes[-1])
        heir.name = old.name
        if old.doc_string:
            heir.doc_string = old.doc_string
        if getattr(old, "metadata_props", None) and not heir.metadata_props:  # since onnx 1.16
            heir.metadata_props.extend(old.metadata_props)


def flat(pads: Pads) -> list[int]:
    return [pair[side] for side in (0, 1) for pair in pads]


def attributes(op: Window) -> dict[str, Any]:
    """A window's geometry, without what is at its default."""
    fields = op.fields()
    found: dict[str, Any] = {}
    for name, default in _LISTS.items():
        if any(entry != default for entry in fields.get(name, ())):
            found[name] = fields[name]
    if isinstance(op, ConvTranspose) and op.output_shape:
        found["output_shape"] = op.output_shape
    if op.auto_pad != "NOTSET":
        found["auto_pad"] = op.auto_pad
    if any(map(any, op.pads)):
        found["pads"] = flat(op.pads)
    return found | {name: 1 for name in _FLAGS if fields.get(name)}
