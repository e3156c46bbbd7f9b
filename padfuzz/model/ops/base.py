"""What every operator tells the rest of padfuzz."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
import pydantic

from padfuzz.model.draw import Draw, Offer, Traits
from padfuzz.model.ops.interpretations import ANY, Interpretations, Rules
from padfuzz.model.values import Array, Scalar, exact_up_to, zero
from padfuzz_backends.contract import DTYPES


def _not_bool(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a whole number, not true or false")
    return value


Whole = Annotated[int, pydantic.BeforeValidator(_not_bool), pydantic.Field(gt=-(2**62), lt=2**63)]
Shape = tuple[int, ...]
Sizes = tuple[Whole, ...]
Pads = tuple[tuple[Whole, Whole], ...]
Chain = tuple["Op", ...]
Choices = Mapping[str, Sequence[Any]]
FLOATS = ("float32", "float64", "float16")
BYTES = ("uint8", "int8")
LARGEST_UPSTREAM = 7  # the upstream gradient repeats the numbers from 1 to this
MOST_TERMS = 12  # of a formula that a report shows
# Winograd's errors over a plain sum's. Emulated 6x6 tiles reached 73, and long sums stay below 32.
_AMPLIFIED = 256
_USUALLY = 32 / 256
# Past this many terms, as in a model's wide layers, the partial sums grow, and their roundings too.
_LONG_SUM = 576


class Place(NamedTuple):
    """Where an operator holds one number."""

    field: str
    axis: int  # counted from the end; 0 for a count of channels, which has no axis
    side: int | None = None  # 0 for before and 1 for after, in a field of pairs


_place = functools.cache(Place)  # shrinking asks for the same few places all the time


class Class(StrEnum):
    ORDINARY = "ordinary"  # has one right answer
    OPEN = "open"  # may be refused, or given any sound reading
    INVALID = "invalid"  # must be refused


class Form(NamedTuple):
    shape: Shape
    dtype: str


class Range(NamedTuple):
    """What a tensor's values can be, which decides whether arithmetic on them is exact."""

    largest: float
    step: float = 1  # they are multiples of this; 0 if of nothing
    slack: float = 0  # how far a sound result may be off
    rounded: bool = False  # some cells may have been rounded up or down, so nothing can follow


class Inexact(Exception):
    """An operator's result could not be compared exactly. The message names the field."""


class Unpredictable(Exception):
    """A mistake would lead to a result that libraries differ on."""


class WeightGradients(NamedTuple):
    weights: Array
    bias: Array | None  # None if the operator has no bias


@dataclass(slots=True)
class Reading:
    """One sound result."""

    y: Array
    back: Callable[[Array], Array | None]  # the input's gradient from y's; None if it is open
    interpretations: Interpretations = ()  # of the open questions that make a difference
    free: Array | None = None  # the cells that may hold anything
    copies: Callable[[], Array] | None = None  # works out `origin`, which few callers need
    indices: Array | None = None  # an extra output; -1 where it is open
    # As `back`, for the weights and bias of a trainable operator.
    back_to_weights: Callable[[Array], WeightGradients | None] | None = None

    @property
    def origin(self) -> Array | None:
        """The flat input index that each cell copies, if it does."""
        return self.copies() if self.copies else None


class Picture(NamedTuple):
    """One channel of an operator's input with its padding."""

    cells: Array
    blank: Array  # the cells that are the operator's own padding, and hold no input
    read: Array  # those under one window


class Feature(NamedTuple):
    """Something that can be said of a call. Files keep the id, so the words may change.

    `words` is a phrase for a truth value, a noun for a number, and a template for a name.
    """

    id: str
    words: str
    measure: Callable[..., Any]
    notable: bool = False  # it tells causes apart, so headlines and ids mention it
    opens: bool = False  # it makes a case open, so shrinking never adds it
    periodic: bool = False  # a number whose remainders may matter
    attribute: str = ""  # how a title writes it in place of `words`, as libraries name it
    onnx_attribute: str = ""  # if ONNX names it otherwise
    negated: str = ""  # its opposite, where "not" or "without" before `words` reads badly


class Mistake(NamedTuple):
    """A wrong implementation of an operator. If it predicts a backend, it is a diagnosis."""

    id: str
    name: str  # the diagnosis; several mistakes may share one
    words: str  # completes "<backend> ..."
    instead: Callable[..., Sequence["Op"] | None]  # of (op, x): what is run in its place
    after: type["Op"] | None = None  # then it takes (that op, op, x), and replaces both


@dataclass(frozen=True)
class Op:
    """An operator with its attributes. Methods take `x`, the form of its input."""

    __pydantic_config__ = pydantic.ConfigDict(extra="forbid")

    name: ClassVar[str]
    title: ClassVar[str]  # as in "In a convolution, ..."
    # Regular expressions for the name of a library's function for it, the likeliest first. A
    # title uses the first call in the repro that matches, or else `name`.
    function_names: ClassVar[Sequence[str]] = ()
    dtypes: ClassVar[Sequence[str]] = DTYPES  # of its input
    computes: ClassVar[bool] = False  # it does arithmetic, and does not just move bits
    trainable: ClassVar[bool] = False  # its readings and `gradient_range` cover its weights
    malformed: ClassVar[bool] = False  # each of its calls is there to be refused
    only_pads: ClassVar[bool] = False  # then its share of a search goes by its modes
    converts: ClassVar[bool] = False  # its output has another dtype
    own_modes: ClassVar[Sequence[str]] = ()  # that it has whatever modes a contract names
    lead: ClassVar[int] = 0  # leading axes for which the `per_axis` fields have no entry
    per_axis: ClassVar[Mapping[str, Any]] = {}  # fields, each with its entry for a plain axis
    counts: ClassVar[Mapping[str, int]] = {}  # fields that go with the channels, likewise
    choices: ClassVar[Choices] = {}  # other fields' values, simplest first
    # Fields that a contract must name before they leave their defaults, since adapters that were
    # written without them would ignore them.
    optional: ClassVar[Sequence[str]] = ()
    patterns: ClassVar[Mapping[str, int]] = {}  # chains worth drawing, with their shares
    traits: ClassVar[Offer] = {}  # that a drawn one may have
    revealing_data: ClassVar[Sequence[str]] = ()  # that its faults need, if not just any
    features: ClassVar[Sequence[Feature]] = ()
    mistakes: ClassVar[Sequence[Mistake]] = ()

    # Its attributes.

    def fields(self) -> Mapping[str, Any]:
        """Each field's value by its name, in the order in which the class declares them."""
        return vars(self)  # needed: dataclasses.fields is too slow for each case

    @property
    def rare(self) -> bool:
        """Whether its attributes are deprecated or hardly ever used, so that a bug matters less."""
        return False

    @property
    def has_optional_crop(self) -> bool:
        """Whether it has a negative pad that only a backend which names it in `crops` is sent."""
        return False

    @property
    def family(self) -> str:
        """Operators that libraries run with the same code share this. Stored links use it."""
        return self.name

    @property
    def pad_mode(self) -> str:
        """How it pads, if it has a field for that."""
        return ""

    @property
    def quantised_zero(self) -> int | None:
        """The integer that stands for zero, if it takes or gives quantised values."""
        return None

    @property
    def extra_outputs(self) -> tuple[str, ...]:
        """The names of what it gives beside `y`."""
        return ()

    # Validity and shape.

    @classmethod
    def exact_fields(cls, fields: Mapping[str, Any], dtype: str) -> Mapping[str, Any]:
        """A model's fields for it, changed as needed for a result that can be judged exactly."""
        return fields

    def settled(self, x: Form) -> Self:
        """A copy with the omitted fields filled in. May raise BadInput."""
        return self

    def validation_error(self, x: Form) -> str:
        """ "field: why" if it cannot take `x`. This must be quick however large the numbers."""
        return ""

    def output(self, x: Form) -> Form:
        return x

    def category(self, x: Form, rules: Rules = ANY) -> Class:
        return Class.OPEN if self.questions(x, rules) else Class.ORDINARY

    def why_invalid(self, x: Form) -> str:
        """Why an invalid call has no result."""
        negative = min(self.output(x).shape, default=0) < 0
        return (
            "The output size would be negative"
            if negative
            else "An empty axis has no elements to pad from"
        )

    def questions(self, x: Form, rules: Rules = ANY) -> list[str]:
        """What its specification leaves open about this call."""
        return []

    def range(self, x: Form, values: Range, winograd: bool) -> Range:
        """The range of its output's values. Raises Inexact."""
        return values

    def gradient_range(self, x: Form, values: Range, terms: int, winograd: bool) -> Range:
        """The range of a trainable operator's gradients, each a sum of `terms`. Raises Inexact."""
        raise NotImplementedError

    def largest_weight(self, dtype: str) -> int:
        """The most by which it multiplies an input cell."""
        return 1

    def extent(self, x: Form) -> int:
        """A bound on the cells of its input, its output and anything in between."""
        return max([math.prod([n or 1 for n in form.shape]) for form in (x, self.output(x))])

    def work(self, x: Form) -> int:
        return self.extent(x)

    def padding(self, x: Form) -> tuple[Pads, str, Scalar] | None:
        """Its pads for every axis, its mode and its fill, if it pads."""
        return None

    def pads_anything(self, x: Form) -> bool:
        padding = self.padding(x)
        return padding is not None and any(map(any, padding[0]))

    # The oracle.

    def readings(self, x: Array, rules: Rules = ANY) -> Iterator[Reading]:
        raise NotImplementedError

    # Drawing and shrinking.

    @classmethod
    def draw(cls, draw: Draw, x: Form, traits: Traits) -> Self | None:
        """A random operator with those traits, or None if `x` has none. It may be invalid."""
        return cls()

    @classmethod
    def traits_in(cls, names: Sequence[str]) -> Offer:
        """What is plain may depend on the chain."""
        return cls.traits

    def shortfall(self, x: Form, traits: Traits) -> Sequence[int]:
        """The cells that each axis lacks for a drawn operator to be what its traits say."""
        return ()

    def taking_effect(self, x: Form) -> Self | None:
        """If an attribute is set and changes nothing, a copy in which it does."""
        return None

    def input_for(self, shape: Shape) -> Shape:
        """The nearest shape that it can take, where its attributes dictate one."""
        return shape

    def simpler(self, x: Form) -> Iterator[tuple[Shape, Self]]:
        """Neighbours, each with its input's shape, that lowering one number would not reach."""
        return iter(())

    def smallest(self, x: Form) -> Iterator[tuple[Shape, Self]]:
        """Many small neighbours, for when runs are cheap."""
        return iter(())

    def but(self, **changes: Any) -> Self:
        other = object.__new__(type(self))
        object.__setattr__(other, "__dict__", {**self.fields(), **changes})
        return other

    def choosing(self, x: Form, field: str, value: Any) -> Self:
        return self.but(**{field: value})

    def unquantised(self, options: Sequence[tuple[str, str]]) -> "Op | None":
        """The operator on floats that stands for it, where these options write it as one."""
        return None

    def unpadded(self) -> Self:
        """A copy without any padding of its own."""
        return self

    def with_weights(self, weights: tuple[int, ...]) -> Self:
        """A copy with these weights repeated, if it has weights."""
        return self

    def retyped(self, old: str, new: str) -> Self:
        """A copy that suits an input of another dtype."""
        return self

    def resized(self, old: Form, new: Form) -> Self:
        """A copy for an input of other sizes, with the fields that depend on them adjusted."""
        return self

    def numbers(self) -> dict[Place, int]:
        """Each number that an edit may change."""
        found = {_place(field, 0): getattr(self, field) for field in self.counts}
        for field in self.per_axis:
            entries = getattr(self, field)
            for axis, entry in enumerate(entries, -len(entries)):
                if isinstance(entry, tuple):
                    found[_place(field, axis, 0)], found[_place(field, axis, 1)] = entry
                else:
                    found[_place(field, axis)] = entry
        return found

    def with_number(self, place: tuple[str, int, int | None], number: int) -> Self:
        field, axis, side = place
        if field in self.counts:
            return self.but(**{field: number})
        entries = list(getattr(self, field))
        if side is None:
            entries[axis] = number
        else:
            before, after = entries[axis]
            entries[axis] = (before, number) if side else (number, after)
        return self.but(**{field: tuple(entries)})

    def with_axes(self, sources: Sequence[int | None]) -> Self:
        """A copy for an input with the old one's axes at `sources`; None is a new axis."""
        changes = {}
        for field, plain in self.per_axis.items():
            if (entries := getattr(self, field)) or field == "pads":  # a scalar has none yet
                old = dict(enumerate(entries, self.lead))
                changes[field] = tuple([old.get(-1 if at is None else at, plain) for at in sources])
                changes[field] = changes[field][self.lead :]
        return self.but(**changes)

    def moved_axes(self, sources: Sequence[int | None]) -> Sequence[int | None]:
        """What `with_axes` makes of its output's axes."""
        return sources

    # For adapters, files and people.

    def picture(self, x: Array, cell: Shape) -> "Picture | None":
        """Where one cell of its output comes from."""
        return None

    def size_formulas(self, x: Form, axis: int) -> Iterator[str]:
        """The lines of a report that work out the size of one axis of its output."""
        return iter(())

    def formula(self, x: Array, cell: Shape) -> str | None:
        """How one cell of its output is worked out, or "" to show nothing.

        With None a report derives the formula from its reading, as a copy or as a weighted sum.
        That does not suit an operator that has a gradient and is neither.
        """
        return None

    def step(self, x: Form, out: Form) -> dict[str, Any]:
        step = {
            "op": self.name,
            "shape": x.shape,
            "dtype": x.dtype,
            "out": out.shape,
            **self.fields(),
        }
        return {**step, "out_dtype": out.dtype} if self.converts else step

    def given(self, x: Form) -> dict[str, Any]:
        """The fields that are not at their defaults."""
        given = {}
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            plain = [field.default, zero(x.dtype)]
            if field.name in self.per_axis and field.default == ():
                plain = [(self.per_axis[field.name],) * len(value)]
            if repr(value) not in map(repr, plain[: 1 + (field.name == "value")]):
                given[field.name] = value
        return given


def summed(x: Form, values: Range, largest: float, field: str) -> Range:
    """The range of a sum that reaches `largest`, if that is exact in any order."""
    if not values.step or not math.isfinite(values.largest):
        raise Inexact("data: its input must hold whole numbers, and no averages")
    if largest / values.step > exact_up_to(x.dtype):
        raise Inexact(
            f'{field}: sums of up to {largest:,.0f} are not exact in {x.dtype}; try "data": "mixed"'
        )
    return Range(largest, values.step, values.slack * largest / max(values.largest, values.step))


def transformed(total: Range, dtype: str, terms: int, product: float) -> Range:
    """The range of a sum by Winograd or FFT, whose roundings add up like a random walk."""
    slack = total.slack + noise(dtype, terms, product) * max(math.sqrt(terms / _LONG_SUM), 1)
    if slack * _USUALLY > total.step / 2:
        raise Inexact(f"data: after Winograd's rounding, one wrong cell would not show in {dtype}")
    return total._replace(slack=min(slack, 0.45 * total.step))


def noise(dtype: str, terms: int, product: float) -> float:
    """`product` is the largest of the terms."""
    return _AMPLIFIED * 2 / exact_up_to(dtype) * math.sqrt(terms) * product


def adjoint(origin: Array, upstream: Array, shape: Shape) -> Array:
    """Each input cell collects the upstream gradient of all its copies."""
    origin = origin.ravel()
    copied = origin >= 0
    return np.bincount(origin[copied], upstream.ravel()[copied], math.prod(shape)).reshape(shape)


def _size(axis: int) -> Callable[[Op, Form], int]:
    return lambda op, x: x.shape[axis] if -len(x.shape) <= axis < len(x.shape) else 0


# What can be said of any operator's input and output.
TENSOR_FEATURES = (
    Feature("dtype", "{} only", lambda op, x: x.dtype, negated="not {}"),
    Feature("class", "an {} call", lambda op, x: str(op.category(x))),
    Feature("empty", "an empty axis", lambda op, x: 0 in x.shape, notable=True),
    Feature("empty_first", "an empty first axis", lambda op, x: x.shape[:1] == (0,)),
    Feature("empty_later", "an empty axis other than the first", lambda op, x: 0 in x.shape[1:]),
    Feature("empty_output", "an empty output", lambda op, x: 0 in op.output(x).shape),
    Feature("rank", "the rank", lambda op, x: len(x.shape)),
    Feature("width", "the last axis", _size(-1), periodic=True),
    Feature("channels", "the second axis (channels)", _size(1), periodic=True),
    Feature("batch", "the first axis", _size(0), periodic=True),
    Feature("height", "the last axis but one", _size(-2), periodic=True),
    Feature("longest", "the longest axis", lambda op, x: max(x.shape, default=0)),
    Feature("cells", "the number of input cells", lambda op, x: math.prod(x.shape), periodic=True),
    Feature(
        "out_width",
        "the output's last axis",
        lambda op, x: sum(op.output(x).shape[-1:]),
        periodic=True,
    ),
    Feature(
        "out_cells",
        "the number of output cells",
        lambda op, x: abs(math.prod(op.output(x).shape)),
        periodic=True,
    ),
    Feature(
        "out_longest",
        "the output's longest axis",
        lambda op, x: max(op.output(x).shape, default=0),
    ),
    Feature("unit_output", "an output axis of length 1", lambda op, x: 1 in op.output(x).shape),
    Feature(
        "oblong",
        "the last two axes of unequal length",
        lambda op, x: len(x.shape) > 1 and x.shape[-1] != x.shape[-2],
    ),
)
