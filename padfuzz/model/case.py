"""A case: an input and a chain of operators, with everything needed to run it again."""

import marshal
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic_core import core_schema

from padfuzz.model import casejson, format1, ops, spelling, values
from padfuzz.model.cached import cached
from padfuzz.model.chain import chain_from, forms_or_error, label
from padfuzz.model.errors import BadInput, naming
from padfuzz.model.observed import OBSERVED, Observed
from padfuzz.model.ops import Pad
from padfuzz.model.ops.base import Chain, Class, Form, Inexact, Op, Pads, Range, Shape
from padfuzz.model.ops.standalone import StandaloneOp
from padfuzz.model.values import Array, Data, Scalar
from padfuzz_backends.contract import ALL_MODES, DTYPES, LAYOUTS, NUMPY_MODES, OBSERVATIONS, OPTIONS
from padfuzz_backends.source import LAYOUT_SOURCE

Options = tuple[tuple[str, str], ...]
MAX_RANK = 32
GRADIENT_DTYPES = {"float32", "float64"}
# The least rank of each layout, simplest first.
LAYOUT_RANKS = {
    "contiguous": 0,
    "strided": 1,
    "transposed": 2,
    "channels-last": 3,
    "unaligned": 1,
    "offset": 1,
    "reversed": 1,
    "broadcast": 1,
    "read-only": 0,
}
_SAMPLE_PERIOD = 65521  # a prime, so that an index that wraps lands on another value


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Case:
    """Raises BadInput, naming the field, unless the arguments make a case that can be run.

    Give either `ops`, or one pad's `pads`, `mode` and `value`. Cases are equal when they are the
    same call bit for bit, so NaN equals NaN and -0.0 is not 0.0.
    """

    shape: Shape
    pads: Pads  # these three are those of the first operator that pads
    mode: str
    dtype: str
    value: Scalar
    data: Data  # a name, or values that repeat in row-major order
    layout: str
    options: Options
    if TYPE_CHECKING:  # stored too, but `dataclasses.fields` gives only the fields of a single pad
        chain: Chain
        observe: str
        after: tuple["Case", ...]  # to run first, in the same process

    def __init__(
        self,
        shape: Iterable[int],
        pads: Iterable[Sequence[int]] | None = None,
        mode: str = "constant",
        dtype: str = "float32",
        value: Scalar = 0,
        data: str | Iterable[Scalar] = "ramp",
        layout: str = "contiguous",
        *,
        options: Mapping[str, str] | Iterable[tuple[str, str]] = (),
        ops: Iterable[Mapping[str, Any]] | None = None,
        observe: str = "values",
        after: Iterable["Case"] = (),
    ) -> None:
        chosen = dict(options)
        for field, given, allowed in (
            ("mode", mode, ALL_MODES),
            ("dtype", dtype, DTYPES),
            ("layout", layout, LAYOUTS),
            ("observe", observe, OBSERVATIONS),
            *([("data", data, values.NAMED_DATA)] if isinstance(data, str) else []),
            *(("options", name, tuple(OPTIONS)) for name in chosen),
            *((f"options.{k}", v, OPTIONS[k]) for k, v in chosen.items() if k in OPTIONS),
        ):
            if given not in allowed:
                raise BadInput(f"{field}: {given!r:.40} is not one of {', '.join(allowed)}")
        x = Form(tuple(map(operator.index, shape)), _text(dtype))
        if problem := _shape_error(x.shape):
            raise BadInput(problem)
        data = _text(data) if isinstance(data, str) else _held_data(data, dtype)
        if ops is not None:
            if (pads, mode, value) != (None, "constant", 0):
                raise BadInput("ops: give either ops, or pads with their mode and value")
            chain = chain_from(ops, x)
        elif pads is None:
            raise BadInput("pads: missing; give pads or ops")
        elif mode in NUMPY_MODES:
            if value:
                raise BadInput(f"value: {mode} mode has no fill; a ramp's ends are its end_values")
            chain = chain_from([{"op": "numpy-pad", "pads": pads, "mode": _text(mode)}], x)
        else:
            pairs: Any = tuple(tuple(map(operator.index, pair)) for pair in pads)
            if any(len(pair) != 2 for pair in pairs):
                raise BadInput("pads: each axis needs exactly two numbers, before and after")
            chain = (Pad(pairs, _text(mode), spelling.held("value", value, dtype)),)
            if problem := chain[0].validation_error(x):
                raise BadInput(problem)
        self.__setstate__(
            {
                "shape": x.shape,
                "dtype": x.dtype,
                "data": data,
                "layout": _text(layout),
                "chain": chain,
                "observe": _text(observe),
                "options": tuple(sorted((_text(k), _text(v)) for k, v in chosen.items())),
                "after": tuple(after),
            }
        )
        if not all(isinstance(other, Case) and not other.after for other in self.after):
            raise BadInput("after: expected a list of cases that have no after of their own")
        if problem := self.validation_error():
            raise BadInput(problem)

    def but(self, **changes: Any) -> "Case":
        """A changed copy, unchecked: the generator and the minimiser make these by the million."""
        state = self.__getstate__()
        state.update(changes)
        other = object.__new__(Case)
        other.__setstate__(state)
        return other

    def __getstate__(self) -> dict[str, Any]:
        """All that a case stores. Its other attributes are worked out from these."""
        return {
            "shape": self.shape,
            "dtype": self.dtype,
            "data": self.data,
            "layout": self.layout,
            "chain": self.chain,
            "observe": self.observe,
            "options": self.options,
            "after": self.after,
        }

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self.__dict__.update(state)  # needed: a frozen dataclass refuses plain assignment

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Case) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)

    def __repr__(self) -> str:
        names = list(Case.__dataclass_fields__)
        if not self.is_single_pad or self.observe != "values" or self.after:
            names = ["shape", "ops", "dtype", "data", "layout", "options", "observe", "after"]
        return f"Case({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"

    @cached
    def identity(self) -> bytes:
        """Equal for equal cases. `from_identity` makes the case again."""
        calls = [(op.name, *op.fields().values()) for op in self.chain]
        earlier = [other.identity for other in self.after] if self.after else []
        tensor = (self.shape, self.dtype, self.data, self.layout)
        # Tuples take -0.0 for 0.0 and hash -1 as -2. Version 2 has one form for each value.
        return marshal.dumps((*tensor, calls, self.observe, self.options, earlier), 2)

    @cached
    def names(self) -> tuple[str, ...]:
        return tuple([op.name for op in self.chain])

    @cached
    def forms(self) -> tuple[Form, ...]:
        """The form of each operator's input, and then of the output."""
        forms = [Form(self.shape, self.dtype)]
        for op in self.chain:
            forms.append(op.output(forms[-1]))
        return tuple(forms)

    @cached
    def category(self) -> Class:
        """The worst among its operators."""
        found = [op.category(x) for op, x in zip(self.chain, self.forms)]
        return found[0] if len(found) == 1 else max(found, key=list(Class).index)

    @cached
    def computes(self) -> bool:
        return any([op.computes for op in self.chain])

    @property
    def trained(self) -> int:
        """The position of the operator whose weights have their gradient observed."""
        return [op.trainable for op in self.chain].index(True)

    @cached
    def malformed(self) -> bool:
        return self.chain[0].malformed

    @cached
    def extent(self) -> int:
        """A bound on the cells of the input, the output and anything in between."""
        return max([op.extent(x) for op, x in zip(self.chain, self.forms)])

    @cached
    def is_single_pad(self) -> bool:
        """Whether it is one Pad, with no interior padding."""
        return len(self.chain) == 1 and isinstance(pad := self.chain[0], Pad) and not pad.interior

    @cached
    def padding(self) -> tuple[Pads, str, Scalar]:
        """The pads, mode and fill of the first operator that pads."""
        for op, x in zip(self.chain, self.forms):
            if padding := op.padding(x):
                return padding
        mode = self.chain[0].pad_mode or "constant"
        return ((0, 0),) * len(self.shape), mode, values.zero(self.dtype)

    # These three are declared above as well, which makes them fields of the dataclass.

    @cached  # type: ignore[no-redef]
    def pads(self) -> Pads:
        return self.padding[0]

    @cached  # type: ignore[no-redef]
    def mode(self) -> str:
        return self.padding[1]

    @cached  # type: ignore[no-redef]
    def value(self) -> Scalar:
        return self.padding[2]

    @cached
    def as_json(self) -> dict[str, Any]:
        """Kept, since a run is saved again and again. `to_json` gives a copy that may be edited."""
        return to_json(self)

    @property
    def ops(self) -> tuple[dict[str, Any], ...]:
        """The operators as in a case file, without the fields that are at their defaults."""
        return tuple(
            {"op": op.name, **{k: spelling.for_json(v) for k, v in op.given(x).items()}}
            for op, x in zip(self.chain, self.forms)
        )

    @property
    def observed(self) -> Observed:
        return OBSERVED[self.observe]

    @property
    def alone(self) -> "Case":
        """The case without its earlier calls."""
        return self.but(after=()) if self.after else self

    @property
    def output_names(self) -> tuple[str, ...]:
        """The outputs that a backend gives, in the order in which its worker sends them."""
        return "y", *self.chain[-1].extra_outputs, *self.observed.extra_outputs

    @property
    def padded_shape(self) -> Shape:
        """The output's sizes. A negative one makes the case invalid."""
        return self.forms[-1].shape

    def input(self) -> Array:
        """A new, writable input array in the case's layout."""
        scope = {"np": np, "x": flat_input(self).reshape(self.shape).copy()}
        exec(LAYOUT_SOURCE[self.layout], scope)
        return np.asarray(scope["x"])

    def validation_error(self) -> str:
        """Why the fields do not fit together, or "" if they do."""
        return self._error

    @cached
    def _error(self) -> str:
        if problem := _shape_error(self.shape):
            return problem
        if len(self.shape) < LAYOUT_RANKS[self.layout]:
            return f"layout: {self.layout} needs rank {LAYOUT_RANKS[self.layout]} or more"
        if not self.data:
            return "data: needs at least one value"
        forms = forms_or_error(self.chain, Form(self.shape, self.dtype))
        if isinstance(forms, str):
            return forms
        self.__setstate__({"forms": forms})  # so that they are not worked out twice
        if len(self.chain) > 1 or self.observe != "values":
            for op in self.chain:
                if isinstance(op, StandaloneOp):
                    return f"ops: {op.name} runs alone, and only its values are observed"
        if self.observe != "values" and (extra := self.chain[-1].extra_outputs):
            return f"observe: with {extra[0]}, only values are observed"
        if self.observed.sampled and not _plain_pad(self):
            return "observe: a sample is taken only of a single, contiguous pad with no crop"
        if self.observed.of_weights and (problem := training_error(self.chain)):
            return problem
        if self.observed.backward and {x.dtype for x in self.forms} - GRADIENT_DTYPES:
            return "dtype: gradients are exact only in float32 and float64"
        try:
            require_exact(self)
        except Inexact as why:
            return str(why)
        return ""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        dump = core_schema.plain_serializer_function_ser_schema(lambda case: case.as_json)
        return core_schema.no_info_plain_validator_function(from_json, serialization=dump)


def from_json(data: object) -> Case:
    given = casejson.arguments(data)
    with naming("after"):
        earlier = [from_json(other) for other in given.pop("after", ())]
    if "ops" in given:
        return Case(**given, after=earlier)
    route, window, observe = (given.pop(name) for name in ("route", "window", "observe"))
    same = given["options"].pop("padding", "") == "same"
    pad = Case(**given, observe=observe, after=earlier)
    if not pad.is_single_pad and (route, window) == ("pad", []):
        return pad
    chain, seen, more = format1.read(
        pad.forms[0], pad.data, Pad(*pad.padding), route, tuple(window), same
    )
    options = tuple(sorted({**dict(pad.options), **more}.items()))
    case = pad.but(chain=chain, observe=seen if observe == "values" else observe, options=options)
    if problem := case.validation_error():
        raise BadInput(problem)
    return case


def to_json(case: Case, whole: bool = False) -> dict[str, Any]:
    """A case as a file has it, in format 1 if that holds it. `whole` keeps default values too."""
    x = {"shape": list(case.shape), "dtype": case.dtype}
    common = {"data": spelling.for_json(case.data), "layout": case.layout}
    options = dict(case.options)
    short = case.is_single_pad and not case.after
    if short and (route := format1.written(case.observe, options, case.data, case.layout)):
        pad = dict(zip(("pads", "mode", "value"), spelling.for_json(case.padding)))
        data = {"format": 1, **x, **pad, **common, **route}
    else:
        seen = {"observe": case.observe, "options": options}
        earlier = {"after": [to_json(other) for other in case.after]}
        data = {"format": 2, **x, "ops": list(case.ops), **common, **seen, **earlier}
    return data if whole else casejson.without_defaults(data)


_text = str.__str__  # an enum's member or NumPy's string as the plain string


def from_identity(identity: bytes) -> Case:
    shape, dtype, data, layout, calls, observe, options, earlier = marshal.loads(identity)
    return unchecked(
        shape=shape,
        dtype=dtype,
        data=data,
        layout=layout,
        chain=tuple([ops.OPS[name](*fields) for name, *fields in calls]),
        observe=observe,
        options=options,
        after=tuple(map(from_identity, earlier)),
    )


def unchecked(after: tuple[Case, ...] = (), **fields: Any) -> Case:
    """A case from fields that are already as Case stores them. It may have a validation error."""
    case = object.__new__(Case)
    case.__setstate__({**fields, "after": after})
    return case


def ramp_period(case: Case) -> int | None:
    if case.observed.sampled:
        return values.ramp_period(case.dtype) or _SAMPLE_PERIOD
    return values.ARITHMETIC_PERIOD if case.computes else None


def flat_input(case: Case) -> Array:
    cells = values.cells(math.prod(case.shape), case.dtype, case.data, ramp_period(case))
    if case.layout == "broadcast":  # the first axis that is longer than 1 repeats its first entry
        return np.tile(cells[: len(cells) // (n := next((n for n in case.shape if n > 1), 1))], n)
    return cells


def threads(case: Case) -> int:
    return int(dict(case.options).get("threads", 1)) if case.options else 1


def _plain_pad(case: Case) -> bool:
    plain = case.is_single_pad and not case.after and case.layout == "contiguous"
    return plain and min(map(min, case.pads), default=0) >= 0


def work(case: Case) -> int:
    """The multiplications or cell reads that the oracle needs."""
    return sum([op.work(x) for op, x in zip(case.chain, case.forms)])


def require_exact(case: Case, winograd: bool = False) -> None:
    """Raises Inexact if an output of the case could not be judged."""
    if case.computes:
        value_range(case, winograd)
    if case.observed.of_weights:
        weight_gradient_range(case, winograd)


def value_range(case: Case, winograd: bool = False) -> Range:
    """Of the output of a case that computes. Raises Inexact if it could not be judged."""
    return _range_after(case, case.chain, winograd)


def weight_gradient_range(case: Case, winograd: bool = False) -> Range:
    """Of the gradients of the weights and bias. Raises Inexact if they could not be judged."""
    at = case.trained
    held = _range_after(case, case.chain[:at], winograd)
    sizes = [max(n, 0) for n in case.forms[-1].shape]
    if at == len(case.chain) - 1:
        del sizes[1]  # a filter reaches only its own channel, unless a later operator copies that
    try:
        return case.chain[at].gradient_range(case.forms[at], held, math.prod(sizes), winograd)
    except Inexact as why:
        raise Inexact(f"{label(at, case.names[at])}: {why}") from None


def _range_after(case: Case, first_ops: Chain, winograd: bool) -> Range:
    data = values.listed(case.data, case.dtype)
    if isinstance(data, str):
        wraps = data == "negative" and case.dtype.startswith("uint")
        ramp = min(math.prod(case.shape), values.ARITHMETIC_PERIOD)
        held = Range(values.exact_up_to(case.dtype) if wraps else max(ramp, 1))
    else:
        held = Range(*values.bounds(data))
    for at, (op, x) in enumerate(zip(first_ops, case.forms)):
        try:
            if held.rounded:
                raise Inexact("its input was rounded, which only the last operator may do")
            held = op.range(x, held, winograd)
        except Inexact as why:
            raise Inexact(f"{label(at, op.name)}: {why}") from None
    return held


def training_error(chain: Sequence[Op | type[Op]]) -> str:
    """Why these operators cannot have the gradient of weights observed, or "" if they can."""
    trainable = [at for at, op in enumerate(chain) if op.trainable]
    if len(trainable) != 1:
        names = " or ".join(name for name, kind in ops.OPS.items() if kind.trainable)
        return f"observe: weight-gradient needs exactly one {names}"
    # Arithmetic after it would change the upstream gradient, which has to stay small and whole.
    if later := [op.name for op in chain[trainable[0] + 1 :] if op.computes]:
        return f"observe: with weight-gradient, {later[0]} may not follow the convolution"
    return ""


def _shape_error(shape: Shape) -> str:
    if len(shape) > MAX_RANK or (shape and min(shape) < 0):
        return f"shape: needs at most {MAX_RANK} sizes, none of them negative"
    return ""


def _held_data(data: Iterable[Scalar], dtype: str) -> tuple[Scalar, ...]:
    return tuple(spelling.held("data", value, dtype) for value in data)
