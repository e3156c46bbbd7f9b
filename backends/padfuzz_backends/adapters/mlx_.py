"""MLX on its CPU device. Its windows have their channels last."""

from __future__ import annotations

from typing import Any, Callable, Mapping

from ..adapter import About, Adapter, Job, Script, Step
from ..contract import DTYPES, ML_DTYPES, MODES, Contract, limit
from ..dialects.channels_last import Arranged, weights
from ..dialects.numpy_ import pad_width, sliced
from ..source import imported, literal, with_variables

_DOCS = "https://ml-explore.github.io/mlx/build/html/python/"
_POOLS = ("max-pool", "average-pool")
_CHANNELS_OF_WEIGHTS = {"conv": 1, "conv-transpose": 0}  # the axis that MLX wants last
_WINDOWS = ("conv", "conv-transpose", *_POOLS)
_PAGES = {
    "pad": _DOCS + "_autosummary/mlx.core.pad.html",
    "conv": _DOCS + "_autosummary/mlx.core.conv_general.html",
    "conv-transpose": _DOCS + "_autosummary/mlx.core.conv_transpose2d.html",
    "max-pool": _DOCS + "nn/_autosummary/mlx.nn.MaxPool2d.html",
    "average-pool": _DOCS + "nn/_autosummary/mlx.nn.AvgPool2d.html",
}


def _array(source: str, dtype: str) -> str:
    if dtype == "float64":  # without its dtype, it would become float32
        return f"mx.array({source}, mx.float64)"
    return f"mx.array({source})"


def _pad(t: str, step: Step, job: Job) -> str:
    fill = _array(f"np.array({literal(step['value'])}, {step['dtype']!r})", step["dtype"])
    how = f"constant_values={fill}" if step["mode"] == "constant" else f"mode={step['mode']!r}"
    return f"mx.pad({t}, {pad_width(step['pads'], job.options)}, {how})"


def _sizes(numbers: Any) -> Any:
    return numbers[0] if len(numbers) == 1 else tuple(numbers)


def _with_arrays(step: Step) -> Step:
    """Return a convolution's step with source for its weights and bias as MLX takes them."""
    w = weights(step, _CHANNELS_OF_WEIGHTS[step["op"]], -1)
    return {**step, "w": _array(w, step["dtype"]), "b": _array(step["b"], step["dtype"])}


def _convolved(call: str, step: Step) -> str:
    return f"({call} + {step['b']})" if step["bias"] else call


def _conv(t: str, step: Step, job: Job) -> str:
    pads = tuple(map(list, zip(*step["pads"])))
    fields = f"{step['strides']}, {pads}, {step['dilations']}, groups={step['groups']}"
    return _convolved(f"mx.conv_general({t}, {step['w']}, {fields})", step)


def _conv_transpose(t: str, step: Step, job: Job) -> str:
    pads = [pair[0] for pair in step["pads"]]
    fields = map(_sizes, (step["strides"], pads, step["dilations"], step["output_padding"]))
    operands = ", ".join([t, step["w"], *map(str, fields)])
    return _convolved(f"mx.conv_transpose{len(pads)}d({operands})", step)


def _pool(module: str) -> Callable[[str, Step, Job], str]:
    def write(t: str, step: Step, job: Job) -> str:
        fields = (step["kernel"], step["strides"], [pair[0] for pair in step["pads"]])
        made = f"nn.{module}{len(step['kernel'])}d{tuple(map(_sizes, fields))}"
        return f"{made}({t})"

    return write


_WRITERS: dict[str, Callable[[str, Step, Job], str]] = {
    "pad": _pad,
    "conv": _conv,
    "conv-transpose": _conv_transpose,
    "max-pool": _pool("MaxPool"),
    "average-pool": _pool("AvgPool"),
    "transpose": lambda t, step, job: f"{t}.transpose({step['perm']})",
    "slice": lambda t, step, job: sliced(t, step),
    "reshape": lambda t, step, job: f"{t}.reshape({step['out']})",
    "cast": lambda t, step, job: f"{t}.astype(mx.{step['to']})",
    "relu": lambda t, step, job: f"nn.relu({t})",
    "sum": lambda t, step, job: f"{t}.sum({step['axis']}, keepdims=True)",
}


def _weight_gradient(job: Job, body: str, parameters: Mapping[str, str], upstream: str) -> str:
    names = ", ".join(parameters)
    lines = [
        *(f"{name} = {value}" for name, value in parameters.items()),
        f"f = lambda {names}: {body}",
        f"y = np.array(f({names}))",
        f"[{', '.join(job.outputs[1:])}] = map(np.array, mx.vjp(f, [{names}], [{upstream}])[1])",
    ]
    if any(step["op"] == "conv-transpose" for step in job.ops):
        lines.append("grad_w = grad_w.swapaxes(0, -1)  # the filters come last in the check")
    return "\n".join(lines)


class Mlx(Adapter):
    contract = Contract(
        _PAGES["pad"],
        modes=("constant", "edge", "symmetric", "reflect"),
        dtypes=tuple(dtype for dtype in DTYPES if dtype not in ("complex128", *ML_DTYPES[1:])),
        layouts=("contiguous",),
        options={"sizes": ("long", "short")},
        ops=tuple(_WRITERS),
        observes=("values", "gradient", "weight-gradient"),
        pages=_PAGES,
        lacks=(
            limit(["pad"], _PAGES["pad"], interior=True),
            limit(_WINDOWS, _PAGES["conv"], auto_pad=("SAME_UPPER", "SAME_LOWER", "VALID")),
            limit(["conv"], _PAGES["conv"], mode=MODES[1:]),
            limit(["conv"], _DOCS + "_autosummary/mlx.core.conv3d.html", spatial=3, grouped=True),
            limit(_WINDOWS[1:], _PAGES["conv-transpose"], unequal=True),
            limit(["conv-transpose"], _PAGES["conv-transpose"], grouped=True),
            limit(["conv-transpose"], _PAGES["conv-transpose"], output_shape=True),
            limit(_POOLS, _PAGES["max-pool"], dilated=True),
            limit(_POOLS, _PAGES["max-pool"], ceil_mode=True),
            limit(["max-pool"], _PAGES["max-pool"], indices=True),
            limit(["average-pool"], _PAGES["average-pool"], count_include_pad=False),
        ),
        winograd=True,
        timeout=10,
    )
    imports = "import mlx.core as mx, mlx.nn as nn\nmx.set_default_device(mx.cpu)"

    def open(self) -> About:
        return About(imported(self.imports)["mx"].__version__, "cpu", "mlx")

    def script(self, job: Job) -> Script:
        arranged = Arranged(job)
        body = "t"
        parameters = {}  # source for the value of each of the job's
        for step in arranged.steps:
            if step["op"] in _CHANNELS_OF_WEIGHTS:
                step = _with_arrays(step)
                parameters = {name: step[name] for name in job.parameters}
                step = with_variables(step, job)
            body = _WRITERS[step["op"]](body, step, job)
        x = _array("x", job.dtype)
        upstream = _array(arranged.upstream, job.ops[-1].get("out_dtype", job.ops[-1]["dtype"]))
        if parameters:
            call = f"t = {x}\n{_weight_gradient(job, body, parameters, upstream)}"
            return Script(self.imports, call, channels_last=arranged.channels_last)
        y = f"np.array(f({x}))"
        if job.dtype == "bfloat16":  # the buffer protocol has no name for it
            y = f"np.array(f({x}).view(mx.uint16)).view(x.dtype)"
        call = f"f = lambda t: {body}\ny = {y}"
        if job.observe == "gradient":
            call += f"\ngrad = np.array(mx.vjp(f, [{x}], [{upstream}])[1][0])"
        return Script(self.imports, call, channels_last=arranged.channels_last)
