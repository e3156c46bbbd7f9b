"""What changed in a model, node by node."""

from padfuzz.fix.replacements import Computed
from padfuzz.fix.search import Change
from padfuzz.fix.targets import Target
from padfuzz.fix.writer import attributes, flat
from padfuzz.model.ops import Pad
from padfuzz.model.ops.arithmetic import Cast
from padfuzz.model.ops.base import Op
from padfuzz.model.ops.conv_transpose import ConvTranspose
from padfuzz.model.ops.moves import Slice, Transpose
from padfuzz.model.ops.window import Window
from padfuzz.model.rewrites import Subsample
from padfuzz.report.text import either


def sentence(change: Change) -> str:
    target = change.target
    names = either([repr(visit.name) for visit in target.visits], "and")
    old = [_step(op, target) for op in target.chain]
    new = [_step(step, target) for step in change.replacement] or ["Identity"]
    if target.visits[0].op == "CenterCropPad":
        old = ["CenterCropPad"]
    opening = f"Rewrote {names} for {either(change.failing, 'and')}: {' -> '.join(old)}"
    if new != old:
        return f"{opening} is now {' -> '.join(new)}."
    if isinstance(target.chain[0], Pad):
        return f"{opening} now has constant pads for every axis, and no axes input."
    return f"{opening} now leaves out the attributes that are at their defaults."


def _step(step: Op | Computed, target: Target) -> str:
    if isinstance(step, Computed):
        if isinstance(step.op, Subsample):
            return f"Slice(starts computed from the input's shape, steps={list(step.op.steps)})"
        return f"Pad(pads computed from the input's shape, {_fill(step.op, target)})"
    if isinstance(step, Subsample):
        return f"Slice(starts={[before for before, _ in step.trim]}, steps={list(step.steps)})"
    if isinstance(step, Pad):
        return f"Pad(pads={flat(step.pads)}, {_fill(step, target)})"
    if isinstance(step, Window):
        op_type = "ConvTranspose" if isinstance(step, ConvTranspose) else target.visits[-1].op
        given = {"kernel_shape": step.kernel, **attributes(step)}
        shown = (f"{k}={list(v) if isinstance(v, tuple) else v}" for k, v in given.items())
        return f"{op_type}({', '.join(shown)})"
    if isinstance(step, Slice):
        bounds = (f"{before or ''}:{-after or ''}" for before, after in step.trim)
        return f"Slice[{', '.join(bounds)}]"
    if isinstance(step, Transpose):
        return f"Transpose(perm={list(step.perm)})"
    return f"Cast(to={step.to})" if isinstance(step, Cast) else "Reshape"


def _fill(pad: Pad, target: Target) -> str:
    if pad.mode != "constant":
        return f"mode={pad.mode}"
    return "value=x_zero_point" if target.zero_point_varies else f"value={pad.value}"
