"""A case: an input and a chain of operators, with everything needed to run it again."""

import functools
import marshal
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic_core import core_schema

from padfuzz.model import casejson, format1, ops, spelling, values
from padfuzz.model.errors import BadInput, naming
from padfuzz.model.ops import Pad
from padfuzz.model.ops.base import Chain, Class, Form, Inexact, Op, Pads, Range, Shape
from padfuzz.model.ops.standalone import StandaloneOp
from padfuzz.model.values import Array, Data, Scalar
from padfuzz_backends.contract import ALL_MODES, DTYPES, LAYOUTS, NUMPY_MODES, OBSERVATIONS, OPTIONS
from padfuzz_backends.source import LAYOUT_SOURCE

Options = tuple[tuple[str, str], ...]
MAX_RANK = 32
MAX_OPS = 16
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
_STATE = ("shape", "dtype", "data", "layout", "chain", "observe", "options", "after")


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
        spelt = tuple(sorted((_text(k), _text(v)) for k, v in chosen.items()))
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
        state = (*x, data, _text(layout), chain, _text(observe), spelt, tuple(after))
        self.__dict__.update(zip(_STATE, state))
        if not all(isinstance(other, Case) and not other.after for other in self.after):
            raise BadInput("after: expected a list of cases that have no after of their own")
        if problem := self.validation_error():
            raise BadInput(problem)

    if TYPE_CHECKING:
        chain: Chain
        observe: str
        after: tuple["Case", ...]  # to run first, in the same process
        forms: tuple[Form, ...]  # of each operator's input, and then of the output
        category: Class
        names: tuple[str, ...]
        computes: bool
        malformed: bool
        extent: int  # a bound on the cells of the input, the output and anything in between
        is_single_pad: bool  # it is one Pad, with no interior padding
        padding: tuple[Pads, str, Scalar]
        identity: bytes

    def but(self, **changes: Any) -> "Case":
        """A changed copy, unchecked: the generator and the minimiser make these by the million."""
        other = object.__new__(Case)
        own, state = self.__dict__, other.__dict__
        for name in _STATE:
            state[name] = own[name]
        state.update(changes)
        return other

    def __getstate__(self) -> dict[str, Any]:
        return dict(zip(_STATE, _state(self.__dict__)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Case) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)

    def __repr__(self) -> str:
        names = list(Case.__dataclass_fields__)
        if not self.is_single_pad or self.observe != "values" or self.after:
            names = ["shape", "ops", "dtype", "data", "layout", "options", "observe", "after"]
        return f"Case({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"

    @property
    def ops(self) -> tuple[dict[str, Any], ...]:
        """The operators as in a case file, without the fields that are at their defaults."""
        return tuple(
            {"op": op.name, **{k: spelling.for_json(v) for k, v in op.given(x).items()}}
            for op, x in zip(self.chain, self.forms)
        )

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
        if "_flaw" not in self.__dict__:
            self.__dict__["_flaw"] = self._find_error()
        return str(self.__dict__["_flaw"])

    def _find_error(self) -> str:
        if problem := _shape_error(self.shape):
            return problem
        if len(self.shape) < LAYOUT_RANKS[self.layout]:
            return f"layout: {self.layout} needs rank {LAYOUT_RANKS[self.layout]} or more"
        if not self.data:
            return "data: needs at least one value"
        if not 1 <= len(self.chain) <= MAX_OPS:
            return f"ops: needs 1 to {MAX_OPS} operators"
        forms = [Form(self.shape, self.dtype)]
        for at, op in enumerate(self.chain):
            out = _output(op, forms[-1], at == len(self.chain) - 1)
            if isinstance(out, str):
                return f"{_place(at, op.name)}: {out}"
            forms.append(out)
        self.__dict__["forms"] = tuple(forms)
        if self.chain[1:] or self.observe != "values":
            for op in self.chain:
                if isinstance(op, StandaloneOp):
                    return f"ops: {op.name} runs alone, and only its values are observed"
        if self.observe != "values" and getattr(self.chain[-1], "indices", False):
            return "observe: with indices, only values are observed"
        if self.observe == "sample" and not _plain_pad(self):
            return "observe: a sample is taken only of a lone, contiguous pad with no crop"
        if self.observe == "gradient" and {x.dtype for x in self.forms} - GRADIENT_DTYPES:
            return "dtype: gradients are exact only in float32 and float64"
        try:
            if self.computes:
                value_range(self)
        except Inexact as why:
            return str(why)
        return ""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        dump = core_schema.plain_serializer_function_ser_schema(lambda case: case._json)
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
    """A lone pad in format 1 if that holds it. Unless `whole`, without fields at their defaults."""
    x = {"shape": list(case.shape), "dtype": case.dtype}
    common = {"data": spelling.for_json(case.data), "layout": case.layout}
    options, short = dict(case.options), case.is_single_pad and not case.after
    if short and (route := format1.written(case.observe, options, case.data, case.layout)):
        pad = dict(zip(("pads", "mode", "value"), spelling.for_json(case.padding)))
        data = {"format": 1, **x, **pad, **common, **route}
    else:
        seen = {"observe": case.observe, "options": options}
        earlier = {"after": [to_json(other) for other in case.after]}
        data = {"format": 2, **x, "ops": list(case.ops), **common, **seen, **earlier}
    return data if whole else casejson.without_defaults(data)


_state = operator.itemgetter(*_STATE)
_text = str.__str__  # an enum's member or NumPy's string as the plain string


def _forms(case: Case) -> tuple[Form, ...]:
    forms = [Form(case.shape, case.dtype)]
    for op in case.chain:
        forms.append(op.output(forms[-1]))
    return tuple(forms)


def _category(case: Case) -> Class:
    found = [op.category(x) for op, x in zip(case.chain, case.forms)]
    return found[0] if len(found) == 1 else max(found, key=list(Class).index)


def _padding(case: Case) -> tuple[Pads, str, Scalar]:
    for op, x in zip(case.chain, case.forms):
        if padding := op.padding(x):
            return padding
    return ((0, 0),) * len(case.shape), "constant", values.zero(case.dtype)


def _identity(case: Case) -> bytes:
    shape, dtype, data, layout, chain, observe, spelt, after = _state(case.__dict__)
    calls = [(op.name, *op.__dict__.values()) for op in chain]
    earlier = [other.identity for other in after] if after else []
    # Tuples take -0.0 for 0.0 and hash -1 as -2. Version 2 has one form for each value.
    return marshal.dumps((shape, dtype, data, layout, calls, observe, spelt, earlier), 2)


def from_identity(identity: bytes) -> Case:
    shape, dtype, data, layout, calls, observe, spelt, earlier = marshal.loads(identity)
    chain = tuple([ops.OPS[name](*fields) for name, *fields in calls])
    state = (shape, dtype, data, layout, chain, observe, spelt, tuple(map(from_identity, earlier)))
    case = object.__new__(Case)
    case.__dict__.update(zip(_STATE, state))
    return case


def unchecked(**fields: Any) -> Case:
    """A case from fields that are already as Case stores them. Ask for its `flaw` if in doubt."""
    case = object.__new__(Case)
    for name in _STATE:
        object.__setattr__(case, name, fields[name])
    return case


# Worked out on first use, and kept.
_DERIVED: dict[str, Callable[[Case], Any]] = {
    "forms": _forms,
    "category": _category,
    "padding": _padding,
    "identity": _identity,
    "_json": to_json,  # a run is saved again and again
    "is_single_pad": lambda case: case.names == ("pad",) and not vars(case.chain[0])["interior"],
    "names": lambda case: tuple([op.name for op in case.chain]),
    "computes": lambda case: any([op.computes for op in case.chain]),
    "malformed": lambda case: case.chain[0].malformed,
    "extent": lambda case: max([op.extent(x) for op, x in zip(case.chain, case.forms)]),
    "pads": lambda case: case.padding[0],
    "mode": lambda case: case.padding[1],
    "value": lambda case: case.padding[2],
}


class _Derived:
    """Like functools.cached_property, without the lock that makes that slow before Python 3.12."""

    def __init__(self, name: str) -> None:
        self._name, self._work_out = name, _DERIVED[name]

    def __get__(self, case: Case | None, owner: type) -> Any:
        if case is None:
            return self
        case.__dict__[self._name] = found = self._work_out(case)
        return found


for _name in _DERIVED:
    setattr(Case, _name, _Derived(_name))


def ramp_period(case: Case) -> int | None:
    if case.observe == "sample":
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


def value_range(case: Case, winograd: bool = False) -> Range:
    """Of the output of a case that computes. Raises Inexact if it could not be judged."""
    data = values.listed(case.data, case.dtype)
    if isinstance(data, str):
        wraps = data == "negative" and case.dtype.startswith("uint")
        ramp = min(math.prod(case.shape), values.ARITHMETIC_PERIOD)
        held = Range(values.exact_up_to(case.dtype) if wraps else max(ramp, 1))
    else:
        held = Range(*values.bounds(data))
    for at, (op, x) in enumerate(zip(case.chain, case.forms)):
        try:
            if held.rounded:
                raise Inexact("its input was rounded, which only the last operator may do")
            held = op.range(x, held, winograd)
        except Inexact as why:
            raise Inexact(f"{_place(at, op.name)}: {why}") from None
    return held


def _place(at: int, name: str) -> str:
    return f"ops[{at}] ({name})"


def _shape_error(shape: Shape) -> str:
    if len(shape) > MAX_RANK or (shape and min(shape) < 0):
        return f"shape: needs at most {MAX_RANK} sizes, none of them negative"
    return ""


@functools.lru_cache(maxsize=1024)  # an edit leaves most of a case as it was
def _output(op: Op, x: Form, last: bool) -> Form | str:
    """Or why the operator cannot take `x`."""
    return _op_error(op, x, last) or op.output(x)


def _op_error(op: Op, x: Form, last: bool) -> str:
    if x.dtype not in op.dtypes:
        return f"dtype: takes {', '.join(op.dtypes)}, not {x.dtype}"
    if (problem := op.validation_error(x)) or last:
        return problem
    if getattr(op, "indices", False):
        return "indices: only the last operator may give them"
    if not op.computes and op.category(x) is Class.INVALID:
        return "pads: they have no result for the next operator to take"
    return ""


def _held_data(data: Iterable[Scalar], dtype: str) -> tuple[Scalar, ...]:
    return tuple(spelling.held("data", value, dtype) for value in data)


def chain_from(given: Iterable[Mapping[str, Any]], x: Form) -> Chain:
    listed = list(given)
    if len(listed) > MAX_OPS:
        raise BadInput(f"ops: needs 1 to {MAX_OPS} operators")
    chain = []
    for at, fields in enumerate(listed):
        with naming(f"ops[{at}]"):
            kind = ops.kind_of(fields)
        with naming(_place(at, kind.name)):
            op = ops.parse(kind, fields).settled(x)
            if isinstance(out := _output(op, x, at == len(listed) - 1), str):
                raise BadInput(out)
        chain.append(op)
        x = out
    return tuple(chain)
