"""The padding sites of a model, each as the cases that test it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from padfuzz.model import exact
from padfuzz.model.case import Case
from padfuzz.model.errors import BadInput
from padfuzz.model.ops import OPS
from padfuzz.model.ops.base import Class, Form
from padfuzz.model.result import Site
from padfuzz.store.onnxfile import Model
from padfuzz_backends.contract import OPTIONS
from padfuzz_backends.dialects import onnx_read
from padfuzz_backends.dialects.onnx_read import Fields, Unreadable, operand
from padfuzz_backends.dialects.onnx_walk import Tensor, Visit

_BEFORE, _AFTER = 2, 3  # neighbours that an optimiser may fuse with a site
_OLDEST_OPSET = 7  # that runtimes load
_STAND_IN = 16  # for a size that depends on the data
_MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


@dataclass
class Planned:
    site: Site
    cases: list[Case] = field(default_factory=list)  # none if it cannot be tested


class _Link(NamedTuple):
    """One of padfuzz's operators in a model. It may stand for several nodes."""

    visit: Visit
    fields: Fields
    x: Tensor
    y: Tensor

    @property
    def windowed(self) -> bool:
        return "kernel" in self.fields


def plan(model: Model, max_cells: int) -> list[Planned]:
    """Raises BadInput if the model has no site."""
    visits = model.visits()
    # A site whose pads differ at another size needs the real one.
    others = model.visits(1) if model.shapes(1) != model.shapes() else visits
    planned = []
    for visit, other in zip(visits, others):
        if _pads(visit):
            planned.append(Planned(Site(visit.name or visit.op, visit.op)))
            try:
                _fill(planned[-1], visit, other, model, max_cells)
            except (Unreadable, BadInput) as why:
                planned[-1].site.why = str(why)
            except _MALFORMED as error:
                planned[-1].site.why = f"not a valid {visit.op} node ({error})"
    if not planned:
        raise BadInput(f"{model.path}: it has no Pad node, and no convolution or pool that pads")
    return planned


def _pads(visit: Visit) -> bool:
    given = visit.attributes
    amounts = (given.get(name) for name in ("pads", "output_padding", "output_shape"))
    return bool(
        visit.op == "Pad"
        or any(isinstance(listed, list) and any(listed) for listed in amounts)
        or given.get("auto_pad") in (b"SAME_UPPER", b"SAME_LOWER")
        or given.get("ceil_mode")  # its last window may overhang
    )


def _fill(planned: Planned, visit: Visit, other: Visit, model: Model, max_cells: int) -> None:
    link = _link(visit)
    x, notes = _form(link), []
    if other is not visit and _geometry(link) != _geometry(_link(other)):
        names = " and ".join(map(repr, model.open))
        raise BadInput(
            f"its pads depend on the open sizes of {names}: give them, as in {model.flags()}"
        )
    if not link.x.sized:
        notes.append(f"its input's size depends on the data, so {list(x.shape)} stands in")
    spelling = _spelling(link, model)
    if spelling["opset"] != str(visit.opset):
        notes.append(f"run at opset {spelling['opset']}, not {visit.opset}")
    cases = exact.cases(x, [link.fields], spelling, max_cells)
    if cases[0].category is Class.INVALID:
        raise BadInput(f"pads: they have no result on {list(x.shape)}")
    if cases[0].shape != x.shape:
        notes.append(f"scaled down from {list(x.shape)} to {list(cases[0].shape)}")
    for chain in _chains(link):
        cases += _longest(chain, link, spelling, max_cells)
    planned.cases, planned.site.why = list(dict.fromkeys(cases)), "; ".join(notes)


def _link(visit: Visit) -> _Link:
    fields, x = onnx_read.fields(visit), operand(visit, 0)
    if x is None or not visit.outputs:
        raise Unreadable("it has no input or no output")
    return _quantised(visit, fields) or _Link(visit, fields, x, visit.outputs[0])


def _quantised(visit: Visit, fields: Fields) -> _Link | None:
    """A Conv between dequantised operands and a quantised result, which runtimes fuse."""
    makers = [tensor.maker for tensor in visit.inputs[:2] if tensor and tensor.maker]
    nodes = [*makers, *visit.outputs[0].readers]
    if [n.op for n in (visit, *nodes)] != ["Conv", *["DequantizeLinear"] * 2, "QuantizeLinear"]:
        return None
    x, zero_point = nodes[0].inputs[0], onnx_read.fields(nodes[0])["zero_point"]
    if (
        x is None
        or x.dtype not in OPS["conv-quantised"].dtypes
        or x.dtype != nodes[2].outputs[0].dtype
    ):
        return None
    whole = {**fields, "op": "conv-quantised", "zero_point": zero_point}
    return _Link(visit, whole, x, nodes[2].outputs[0])


def _form(link: _Link) -> Form:
    x, fields = link.x, link.fields
    if not x.dtype:
        raise Unreadable(f"dtype: the type of its input is not known: {x.why}")
    rank = len(fields["kernel"]) + 2 if link.windowed else len(fields.get("pads", ()))
    reach = 2 * max((abs(side) for pair in fields.get("pads", ()) for side in pair), default=0)
    sizes = [None] * rank if x.shape is None else x.shape
    shape = [_STAND_IN + reach if n is None else n for n in sizes]
    if (w := onnx_read.weights(link.visit)) and w.shape:  # they know the channels best
        transposed = fields["op"] == "conv-transpose"
        shape[1] = (w.shape[0] if transposed else fields["groups"] * (w.shape[1] or 0)) or shape[1]
    return Form(tuple(shape), x.dtype)


def _geometry(link: _Link) -> object:
    x = _form(link)
    try:
        return link.fields, exact.unchecked(x, [link.fields]).pads
    except BadInput:
        return link.fields


def _spelling(link: _Link, model: Model) -> dict[str, str]:
    visit, wraps = link.visit, link.fields.get("mode") == "wrap"
    opset = str(max(visit.opset, 19 if wraps else _OLDEST_OPSET))
    if opset not in OPTIONS["opset"]:
        raise Unreadable(f"opset {opset} is newer than this padfuzz knows")
    opened = any(None in (sizes or ())[1:] for sizes in model.declared.values())
    spelling = {"opset": opset, "shapes": "open" if opened else "static"}
    if visit.op == "Pad" and visit.opset >= 11:
        pads, fill, axes = (operand(visit, at) for at in (1, 2, 3))
        spelling["pads"] = pads.form if pads else "constant"
        if link.fields["mode"] == "constant" and (not fill or fill.shape):
            spelling["fill"] = "vector" if fill else "omitted"
        if axes:
            sign = "negative" if (axes.value < 0).any() else "positive"
            spelling["axes"] = "int32" if axes.dtype == "int32" else sign
    return {**spelling, **_qdq([link])}


def _qdq(chain: Sequence[_Link]) -> dict[str, str]:
    fused = any(link.visit.op == "Conv" and link.fields["op"] != "conv" for link in chain)
    return {"quantised": "qdq"} if fused else {}


def _neighbour(visit: Visit | None) -> _Link | None:
    try:
        return _link(visit) if visit else None
    except (Unreadable, *_MALFORMED):
        return None


def _chains(site: _Link) -> Iterator[list[_Link]]:
    """A Pad may be fused with all up to the next window, and a window with a change of type."""

    def fusable(link: _Link | None) -> bool:
        return bool(link and (not site.windowed or OPS[link.fields["op"]].converts))

    def onwards(chain: list[_Link], left: int) -> Iterator[list[_Link]]:
        y, done = chain[-1].y, chain[-1].windowed and chain[-1] is not site
        readers = [r for r in y.readers if r.inputs[0] is y] if left and not done else []
        # A quantised convolution starts at the dequantising node before it.
        visits = [
            *readers,
            *(r for reader in readers for out in reader.outputs[:1] for r in out.readers),
        ]
        links = [
            link for link in map(_neighbour, visits[:16]) if link and link.x is y and fusable(link)
        ]
        for link in links:
            yield from onwards([*chain, link], left - 1)
        if not links:
            yield chain

    chain = [site]
    while len(chain) <= _BEFORE and (link := _neighbour(chain[0].x.maker)):
        if link.windowed or link.y is not chain[0].x or not fusable(link):
            break
        chain.insert(0, link)
    return onwards(chain, _AFTER)


def _longest(
    chain: list[_Link], site: _Link, spelling: dict[str, str], max_cells: int
) -> list[Case]:
    """The cases of the longest part of a chain, around the site, that can be judged exactly."""
    at = chain.index(site)
    parts = [chain[start:end] for end in range(len(chain), at, -1) for start in range(at + 1)]
    for part in (part for part in parts if part[1:]):
        try:
            fields = [link.fields for link in part]
            return exact.cases(_form(part[0]), fields, {**spelling, **_qdq(part)}, max_cells)
        except (Unreadable, *_MALFORMED):
            continue
    return []
