"""A job as torch source. Every backend built on torch shares this."""

from __future__ import annotations

import functools
import math
from typing import Any, Callable, Mapping

from ..adapter import Job, Step, Unsupported
from ..contract import ML_DTYPES, Binding, Contract, limit
from ..source import UPSTREAM, evaluated, literal

MODE_NAMES = {"constant": "constant", "edge": "replicate", "wrap": "circular", "reflect": "reflect"}
MODULE_NAMES = {
    "constant": "Constant",
    "reflect": "Reflection",
    "edge": "Replication",
    "wrap": "Circular",
}


class TorchProgram:
    """`body` is an expression in the tensor `t`, and `before` makes the weights that it uses.

    Both are script templates over `args`. `to` is the source that moves a tensor to the device.
    """

    def __init__(self, job: Job, to: str = "", writers: Mapping[str, Writer] | None = None) -> None:
        self.job = job
        self.to = to
        self.before: list[str] = []
        self.args: dict[str, Any] = {}
        self.parameters: dict[str, str] = {}  # source for the tensor of each of the job's
        self.modules = job.options.get("call") == "module"
        self.body = "t"
        for number, step in enumerate(job.ops, 1):
            self.suffix = str(number) if len(job.ops) > 1 else ""
            self.body = (writers or WRITERS)[step["op"]](self, step)

    def arg(self, name: str, value: Any) -> str:
        name += self.suffix
        self.args[name] = value
        return f"{{{name}}}"

    def bind(self, name: str, source: str) -> str:
        self.before.append(f"{name}{self.suffix} = {source}")
        return name + self.suffix

    def weights(self, step: Step, name: str) -> str:
        array = self.arg(name + "_array", evaluated(step, name))
        trained = ".requires_grad_()" if self.job.parameters else ""
        return self.bind(name, f"torch.from_numpy({array}){self.to}{trained}")

    def sizes(self, numbers: Any) -> Any:
        short = self.job.options.get("sizes") == "short" and len(set(numbers)) == 1
        return numbers[0] if short else tuple(numbers)

    def inlined(self) -> str:
        """The body with its values written in, for a tracer that treats variables differently."""
        return self.body.format(**{name: literal(value) for name, value in self.args.items()})


Writer = Callable[[TorchProgram, Step], str]


def results(
    job: Job,
    call: str,
    array: str = ".numpy()",
    to: str = "",
    parameters: Mapping[str, str] | None = None,
) -> str:
    """Source that sets the job's outputs from `call`. `array` turns a tensor into NumPy's."""
    if job.outputs == ("y",):
        return f"out = {call}\ny = out{array}"
    back = f"out.backward(torch.from_numpy(np.array({UPSTREAM})){to})"
    if job.observe == "gradient":
        return f"out = {call}\ny = out{array}\n{back}\ngrad = t.grad{array}"
    if parameters:
        gradients = [f"grad_{name} = {tensor}.grad{array}" for name, tensor in parameters.items()]
        return "\n".join([f"out = {call}", f"y = out.detach(){array}", back, *gradients])
    # torch counts within a plane, and ONNX within the tensor.
    shape = job.ops[-1]["shape"]
    planes = (*shape[:2], *[1] * len(shape[2:]))
    numbers = f"np.arange({shape[0] * shape[1]}, dtype=np.int64)"
    starts = f"{numbers}.reshape({planes}) * {math.prod(shape[2:])}"
    return f"out, at = {call}\ny = out{array}\nindices = at.cpu().numpy() + {starts}"


@functools.lru_cache(maxsize=16)  # consecutive cases often have the same pads
def _pad_tuple(pads: tuple[tuple[int, int], ...], constant: bool, most: bool) -> tuple[int, ...]:
    rank = len(pads)
    span = rank - next((axis for axis, pair in enumerate(pads) if pair != (0, 0)), rank - 1)
    if constant:
        span = rank if most else min(span, rank)
    else:
        span = min(rank - 1, 3) if most else max(span, rank - 2)
    return sum(pads[::-1][:span], ())


def pad_tuple(job: Job, step: Step) -> tuple[int, ...]:
    """The `pad` argument: last axis first, over as few or as many axes as torch takes."""
    return _pad_tuple(step["pads"], step["mode"] == "constant", job.options.get("span") == "most")


def fill_value(step: Step) -> Any:
    value = step["value"]
    if not isinstance(value, complex):
        return value
    if value.imag != 0 or math.copysign(1, value.imag) < 0:
        raise Unsupported("the fill value is documented as a float")
    return value.real


def padding(step: Step) -> Any:
    """The `padding` argument of a convolution or pool."""
    named = {"SAME_UPPER": "same", "VALID": "valid"}
    if step["op"] == "conv" and step["auto_pad"] in named:
        return named[step["auto_pad"]]
    return tuple(before for before, _ in step["pads"])


def _pad(program: TorchProgram, step: Step) -> str:
    pad = pad_tuple(program.job, step)
    mode = step["mode"]
    t = program.body
    value = fill_value(step) if mode == "constant" else None
    zero = repr(value) in ("0", "0.0")
    if not program.modules:
        call = f"F.pad({t}, {program.arg('pad', pad)}, mode={program.arg('mode', MODE_NAMES[mode])}"
        if mode != "constant":
            return call + ")"
        omitted = zero and program.job.options.get("fill") == "omitted"
        return f"{call}, value={program.arg('value', None if omitted else value)})"
    axes = len(pad) // 2
    if not 1 <= axes <= 3 or len(step["shape"]) - axes not in (1, 2):
        raise Unsupported("a padding module takes (C, ...) or (N, C, ...) and up to 3 axes")
    import torch

    zero = zero and hasattr(torch.nn, f"ZeroPad{axes}d")
    module = f"{'Zero' if zero else MODULE_NAMES[mode]}Pad{axes}d"
    if not hasattr(torch.nn, module):
        raise Unsupported(f"this release has no {module}")
    fill = f", {program.arg('value', value)}" if mode == "constant" and not zero else ""
    made = f"torch.nn.{module}({program.arg('pad', program.sizes(pad))}{fill})"
    return f"{program.bind('pad_module', made)}({t})"


def _keywords(program: TorchProgram, step: Step, **more: Any) -> str:
    pads = padding(step)
    given = {"padding": pads if isinstance(pads, str) else program.sizes(pads)}
    given["stride"] = program.sizes(step["strides"])  # a pool's default is not 1
    if max(step["dilations"]) > 1:
        given["dilation"] = program.sizes(step["dilations"])
    given.update({name: value for name, value in more.items() if value is not None})
    if program.job.options.get("defaults") == "omitted":
        default_stride = step["kernel"] if step["op"] in _POOLS else (1,) * len(step["kernel"])
        plain = {
            "padding": not any(pads),
            "stride": step["strides"] == default_stride,
            "count_include_pad": step.get("count_include_pad"),
        }
        given = {name: value for name, value in given.items() if not plain.get(name)}
    return ", ".join(f"{name}={program.arg(name, value)}" for name, value in given.items())


def _listed(*arguments: str) -> str:
    return ", ".join(filter(None, arguments))


def _conv(function: str, module: str) -> Writer:
    def write(program: TorchProgram, step: Step) -> str:
        axes = len(step["kernel"])
        extra = step.get("output_padding", ())
        mode = step.get("mode")
        keywords = _keywords(
            program,
            step,
            groups=step["groups"] if step["groups"] > 1 else None,
            output_padding=program.sizes(extra) if any(extra) else None,
            padding_mode=MODE_NAMES[mode] if mode not in (None, "constant") else None,
        )
        arrays = [program.weights(step, name) for name in ("wb" if step["bias"] else "w")]
        if not program.modules and "padding_mode" not in keywords:
            program.parameters = dict(zip(program.job.parameters, arrays))
            return f"F.{function}{axes}d({_listed(program.body, *arrays, keywords)})"
        sizes = (step["shape"][1], step["out"][1], program.sizes(step["kernel"]))
        given = _listed(*map(program.arg, ("channels", "filters", "kernel"), sizes), keywords)
        made = f"torch.nn.{module}{axes}d({given}, bias={step['bias']})"
        frozen = "" if program.job.parameters else ".requires_grad_(False)"
        conv = program.bind("conv", f"{made}{program.to}{frozen}")
        tensors = (f"{conv}.weight", f"{conv}.bias")
        program.before += [f"{tensor}.data = {array}" for tensor, array in zip(tensors, arrays)]
        program.parameters = dict(zip(program.job.parameters, tensors))
        return f"{conv}({program.body})"

    return write


def _windowed(function: str, module: str, more: Callable[[Step], dict[str, Any]]) -> Writer:
    def write(program: TorchProgram, step: Step) -> str:
        axes = len(step["kernel"])
        kernel = program.arg("kernel", program.sizes(step["kernel"]))
        keywords = _listed(f"kernel_size={kernel}", _keywords(program, step, **more(step)))
        if not program.modules:
            return f"F.{function.format(axes)}({program.body}, {keywords})"
        made = program.bind("module", f"torch.nn.{module.format(axes)}({keywords})")
        return f"{made}({program.body})"

    return write


def _slice(program: TorchProgram, step: Step) -> str:
    parts = (f"{b}:{n - a}" if b or a else ":" for n, (b, a) in zip(step["shape"], step["trim"]))
    return f"{program.body}[{', '.join(parts)}]"


WRITERS: dict[str, Writer] = {
    "pad": _pad,
    "conv": _conv("conv", "Conv"),
    "conv-transpose": _conv("conv_transpose", "ConvTranspose"),
    "max-pool": _windowed(
        "max_pool{}d",
        "MaxPool{}d",
        lambda s: {"ceil_mode": s["ceil_mode"] or None, "return_indices": s["indices"] or None},
    ),
    "average-pool": _windowed(
        "avg_pool{}d",
        "AvgPool{}d",
        lambda s: {
            "ceil_mode": s["ceil_mode"] or None,
            "count_include_pad": s["count_include_pad"],
        },
    ),
    "unfold": _windowed("unfold", "Unfold", lambda s: {}),
    "fold": _windowed("fold", "Fold", lambda s: {"output_size": s["output_shape"]}),
    "transpose": lambda program, step: f"{program.body}.permute({step['perm']})",
    "slice": _slice,
    "reshape": lambda program, step: f"{program.body}.reshape({step['out']})",
    "cast": lambda program, step: f"{program.body}.to(torch.{step['to']})",
    "relu": lambda program, step: f"{program.body}.relu()",
    "sum": lambda program, step: f"{program.body}.sum({step['axis']}, keepdim=True)",
}

_DOCS = "https://docs.pytorch.org/docs/stable/generated/torch.nn."
# The reflection and replication kernels are not dispatched for these.
_NO_KERNEL = ("bool", "uint16", "uint32", "uint64", *ML_DTYPES[1:])
_POOLS = ("max-pool", "average-pool")
_WINDOWS = ("conv", "conv-transpose", *_POOLS, "unfold", "fold")
_PAGES = {
    "pad": "functional.pad",
    "conv": "Conv2d",
    "conv-transpose": "ConvTranspose2d",
    "max-pool": "MaxPool2d",
    "average-pool": "AvgPool2d",
    "unfold": "Unfold",
    "fold": "Fold",
}
_SAME = ("SAME_UPPER", "SAME_LOWER")
_FLOATS = ("float32", "float64")
CONTRACT = Contract(
    source=_DOCS + "functional.pad.html",
    modes=tuple(MODE_NAMES),
    gaps={"reflect": _NO_KERNEL, "edge": _NO_KERNEL},
    batched=("reflect", "edge", "wrap"),
    options={
        "span": ("least", "most"),
        "call": ("function", "module"),
        "sizes": ("long", "short"),
        "fill": ("given", "omitted"),
        "defaults": ("usual", "omitted"),
    },
    binding=(
        Binding("crop", ("wrap",), _DOCS + "CircularPad1d.html"),
        # Not on the page, but torch fixed a refused constant crop as a bug.
        Binding("crop", ("constant",), "https://github.com/pytorch/pytorch/issues/71078"),
    ),
    timeout=10,
    ops=tuple(WRITERS),
    pages={op: f"{_DOCS}{name}.html" for op, name in _PAGES.items()},
    observes=("values", "gradient", "weight-gradient"),
    takes={**dict.fromkeys(_WINDOWS, (*_FLOATS, "float16")), "average-pool": _FLOATS},
    lacks=(
        limit(["pad"], _DOCS + "functional.pad.html", interior=True),
        limit(_WINDOWS, _DOCS + "Conv2d.html", unequal=True, auto_pad="NOTSET"),
        limit(["conv"], _DOCS + "Conv2d.html", crop=True),
        limit(["conv"], _DOCS + "Conv2d.html", auto_pad="SAME_LOWER"),
        limit(["conv"], _DOCS + "Conv2d.html", auto_pad="SAME_UPPER", strided=True),
        limit(_WINDOWS[1:], _DOCS + "MaxPool2d.html", auto_pad=(*_SAME, "VALID")),
        limit(["conv-transpose"], _DOCS + "ConvTranspose2d.html", output_shape=True),
        limit(_POOLS, _DOCS + "MaxPool1d.html", pad_over_half=True),
        limit(["average-pool"], _DOCS + "AvgPool2d.html", dilated=True),
        limit(["unfold", "fold"], _DOCS + "Unfold.html", spatial=(1, 3)),
    ),
    may_refuse=(
        # Its output's sizes must be positive. A batch of none is a call that people make.
        limit(["pad"], _DOCS + "ReplicationPad1d.html", mode="edge", empty_beyond_batch=True),
        limit(["pad"], _DOCS + "ReplicationPad1d.html", mode="edge", empty=True, span="most"),
    ),
    opset=22,
)
