"""A call of one of torch's operators as one of padfuzz's. It needs no torch."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from padfuzz.model import exact, spelling, values
from padfuzz.model.case import Case
from padfuzz.model.errors import BadInput
from padfuzz.model.ops.base import Class, Form
from padfuzz.store.casefile import MAX_CELLS

Fields = dict[str, Any]
_CONV = ("input", "weight", "bias", "stride", "padding")
_POOL = ("input", "kernel_size", "stride", "padding")
_WINDOW = ("kernel_size", "dilation", "padding", "stride")
# The parameters of each operator, under the names that torch.nn.functional and ATen give it.
_PARAMETERS = {
    "pad": ("input", "pad", "mode", "value"),
    "constant_pad_nd": ("input", "pad", "value"),
    "(reflection|replication)_pad[123]d|_pad_circular": ("input", "pad"),
    "conv[123]d": (*_CONV, "dilation", "groups"),
    "conv_transpose[123]d": (*_CONV, "output_padding", "groups", "dilation"),
    "_?convolution": (*_CONV, "dilation", "transposed", "output_padding", "groups"),
    "max_pool[123]d(_with_indices)?": (*_POOL, "dilation", "ceil_mode", "return_indices"),
    "avg_pool[123]d": (*_POOL, "ceil_mode", "count_include_pad", "divisor_override"),
    "im2col": ("input", *_WINDOW),
    "col2im": ("input", "output_size", *_WINDOW),
    "max_unpool[123]d": ("input", "indices", "kernel_size", "stride", "padding"),
    "grid_sampler(_[23]d)?|deform_conv2d": ("input",),
}
DECIDING = ("padding", "output_padding", "ceil_mode")  # all that `pads` reads
_MODES = {"reflection": "reflect", "replication": "edge", "_pad_circular": "wrap"}


class Call(NamedTuple):
    """An operator's name, and its arguments by name. A tensor is given as its Form."""

    name: str
    arguments: Mapping[str, Any]

    @property
    def x(self) -> Form:
        x: Form = self.arguments["input"]
        return x


def parameters(name: str) -> Sequence[str]:
    """Return the names of an operator's parameters, or nothing if it never pads."""
    return next((names for key, names in _PARAMETERS.items() if re.fullmatch(key, name)), ())


def call(name: str, args: Sequence[Any], keywords: Mapping[str, Any]) -> Call:
    names = parameters(name)
    given = {**dict(zip(names, args)), **keywords}
    aliases = {"self": "input", **({"padding": "pad"} if "pad" in names else {})}
    return Call(name, {aliases.get(key, key): value for key, value in given.items()})


def pads(made: Call) -> bool:
    given = made.arguments
    names = parameters(made.name)
    amounts = [given.get(name) for name in ("padding", "output_padding")]
    flat = [n for each in amounts for n in (each if isinstance(each, list | tuple) else [each])]
    return bool(
        "padding" not in names
        or given.get("ceil_mode")
        or any(n not in (None, 0, "valid") for n in flat)
    )


def is_pad(name: str) -> bool:
    return "pad" in parameters(name)


def fuses_with_a_pad(name: str) -> bool:
    """Whether it is a convolution or a pool, into which a runtime may fold the pad before it."""
    return re.match("_?conv|(max|avg)_pool", name) is not None


def chain(calls: Sequence[Call]) -> tuple[Form, list[Fields]]:
    """Return the input and the operators of one call, or of a pad and the window that reads it."""
    x, first = operator(calls[0])
    if len(calls) == 1:
        return x, [first]
    padded, window = operator(calls[1])
    if len(padded.shape) > len(x.shape):  # the window's input got a batch axis
        x = x._replace(shape=(1, *x.shape))
        first["pads"] = [[0, 0], *first["pads"]]
    return x, [first, window]


def operator(made: Call) -> tuple[Form, Fields]:
    """Return a call's input and its operator's fields. Raises BadInput if no case can hold it.

    A window's input gets a batch axis if it lacks one.
    """
    name = made.name
    given = made.arguments
    x = made.x
    if is_pad(name):
        return x, _pad(made)
    if len(parameters(name)) < 2 or "unpool" in name:
        raise BadInput(f"padfuzz has no operator like {name}")
    if given.get("divisor_override"):
        raise BadInput("padfuzz's average-pool has no divisor_override")
    w = given.get("weight")
    if w:
        axes = len(w.shape) - 2
    elif counted := re.search(r"([123])d", name):
        axes = int(counted[1])
    else:
        axes = 2

    def each(key: str, default: Any = 1) -> list[int]:
        value = given.get(key, default)
        listed = list(value) if isinstance(value, list | tuple) else [value]
        listed = listed if listed and listed != [None] else default
        return [int(n) for n in listed] * (axes if len(listed) == 1 else 1)

    kernel = list(w.shape[2:]) if w else each("kernel_size")
    fields: Fields = {"kernel": kernel, "dilations": each("dilation", [1])}
    fields["strides"] = each("stride", kernel if "pool" in name else [1])
    if isinstance(given.get("padding"), str):
        fields["auto_pad"] = "SAME_UPPER" if given["padding"] == "same" else "VALID"
    else:
        fields["pads"] = [[n, n] for n in each("padding", [0])]
    if w:
        groups = int(given.get("groups", 1))
        fields |= {
            "op": "conv",
            "groups": groups,
            "filters": w.shape[0],
            "bias": bool(given.get("bias")),
        }
        if "transpose" in name or given.get("transposed"):
            fields |= {"op": "conv-transpose", "filters": w.shape[1] * groups}
            fields["output_padding"] = each("output_padding", [0])
    elif "pool" in name:
        fields["ceil_mode"] = bool(given.get("ceil_mode"))
        if "avg" in name:
            fields |= {
                "op": "average-pool",
                "count_include_pad": bool(given.get("count_include_pad", True)),
            }
        else:
            fields |= {"op": "max-pool", "indices": bool(given.get("return_indices"))}
    elif name == "im2col":
        fields["op"] = "unfold"
    else:
        fields |= {"op": "fold", "output_shape": each("output_size")}
    batched = len(x.shape) == (3 if name == "col2im" else axes + 2)
    return x if batched else x._replace(shape=(1, *x.shape)), fields


def _pad(made: Call) -> Fields:
    given = made.arguments
    x = made.x
    flat = [int(n) for n in given["pad"]]
    pairs = [list(pair) for pair in zip(flat[::2], flat[1::2])][::-1]
    named = (mode for start, mode in _MODES.items() if made.name.startswith(start))
    mode = next(named, None) or spelling.mode(given.get("mode", "constant"))
    fill = (given.get("value") or 0) if mode == "constant" else 0
    # torch casts a fill to the tensor's dtype, and so drops a fraction.
    if "int" in x.dtype:
        fill = int(fill)
    elif x.dtype == "bool":
        fill = bool(fill)
    padded = [[0, 0]] * (len(x.shape) - len(pairs)) + pairs
    return {"op": "pad", "pads": padded, "mode": mode, "value": values.hold(fill, x.dtype)}


def cases(
    x: Form, ops: Sequence[Fields], options: Mapping[str, str], max_cells: int = MAX_CELLS
) -> list[Case]:
    """Return the cases of a chain, scaled down if they are large. Raises BadInput."""
    found = exact.cases(x, ops, options, max_cells)
    if found[0].category is Class.INVALID:
        raise BadInput(f"pads: they have no result on {list(x.shape)}")
    return found


def span(made: Call) -> dict[str, str]:
    """Return a call's option `span`. How many axes a pad names decides which kernel runs."""
    flat = made.arguments.get("pad", ())
    rank = len(made.x.shape)
    constant = _pad(made)["mode"] == "constant" if flat else True
    most = rank if constant else min(rank - 1, 3)
    return {"span": "most"} if len(flat) == 2 * most > 2 and not any(flat[-2:]) else {}
