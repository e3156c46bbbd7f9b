"""A case: one padding call, with everything needed to run it again."""

import marshal
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from padfuzz.model import values
from padfuzz.model.errors import BadInput
from padfuzz.model.values import Array, Data, Scalar
from padfuzz_backends.contract import DTYPES, LAYOUTS, MODES, OPTIONS, ROUTES
from padfuzz_backends.source import LAYOUT_SOURCE

Pads = tuple[tuple[int, int], ...]
MAX_RANK = 32
OPERATOR_ROUTES = ("conv", "pad-conv", "pad-maxpool", "pad-averagepool")
LAYOUT_RANKS = {"contiguous": 0, "strided": 1, "transposed": 2, "channels-last": 3}
MAX_CHANNELS = 64
MAX_TAPS = 64


@dataclass(frozen=True, eq=False, init=False)
class Case:
    """Raises BadInput, naming the field, unless the arguments make a case that can be run.

    Cases are equal when they are the same call bit for bit, so NaN equals NaN and -0.0 is not 0.0.
    """

    shape: tuple[int, ...]
    pads: Pads  # one (before, after) pair per axis
    mode: str
    dtype: str
    value: Scalar  # the fill; only constant mode reads it
    data: Data  # "ramp" (1, 2, 3, ...), "negative", or values that repeat in row-major order
    layout: str
    route: str
    window: tuple[int, ...]  # of the convolution or pool, on the routes that have one
    options: tuple[tuple[str, str], ...]

    def __init__(
        self,
        shape: Iterable[int],
        pads: Iterable[Sequence[int]],
        mode: str = "constant",
        dtype: str = "float32",
        value: Scalar = 0,
        data: str | Iterable[Scalar] = "ramp",
        layout: str = "contiguous",
        route: str = "pad",
        window: Iterable[int] = (),
        options: Mapping[str, str] | Iterable[tuple[str, str]] = (),
    ) -> None:
        spelling = dict(options)
        for field, given, allowed in (
            ("mode", mode, MODES),
            ("dtype", dtype, DTYPES),
            ("layout", layout, LAYOUTS),
            ("route", route, ROUTES),
            *([("data", data, ("ramp", "negative"))] if isinstance(data, str) else []),
            *(("options", name, tuple(OPTIONS)) for name in spelling),
            *((f"options.{k}", v, OPTIONS[k]) for k, v in spelling.items() if k in OPTIONS),
        ):
            if given not in allowed:
                raise BadInput(f"{field}: {given!r:.40} is not one of {', '.join(allowed)}")
        self.__dict__.update(
            shape=tuple(map(operator.index, shape)),
            pads=tuple(tuple(map(operator.index, pair)) for pair in pads),
            mode=_text(mode),
            dtype=_text(dtype),
            value=_held("value", value, dtype),
            data=_text(data)
            if isinstance(data, str)
            else tuple(_held("data", v, dtype) for v in data),
            layout=_text(layout),
            route=_text(route),
            window=tuple(map(operator.index, window)),
            options=tuple(sorted((_text(k), _text(v)) for k, v in spelling.items())),
            _key=None,
            _padded=None,
        )
        if flaw := self.flaw():
            raise BadInput(flaw)

    def _but(self, **changes: Any) -> "Case":
        """A changed copy, unchecked: the generator and the minimiser make these by the million."""
        other, state = object.__new__(Case), {**self.__dict__, **changes}
        state["_key"] = state["_padded"] = None
        object.__setattr__(other, "__dict__", state)
        return other

    @property
    def _identity(self) -> bytes:
        state = self.__dict__
        if not state["_key"]:
            # Tuples take -0.0 for 0.0 and hash -1 as -2. Version 2 has one form for each value.
            state["_key"] = marshal.dumps(_FIELDS(state), 2)
        key: bytes = state["_key"]
        return key

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Case) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self.__dict__["_key"] or self._identity)

    @property
    def padded_shape(self) -> tuple[int, ...]:
        """The shape after padding. A negative size in it makes the case invalid."""
        state = self.__dict__
        if not state["_padded"]:
            state["_padded"] = tuple([n + b + a for n, (b, a) in zip(self.shape, self.pads)])
        padded: tuple[int, ...] = state["_padded"]
        return padded

    def input(self) -> Array:
        """A new, writable input array in the case's layout."""
        scope = {"np": np, "x": flat_input(self).reshape(self.shape).copy()}
        exec(LAYOUT_SOURCE[self.layout], scope)
        return np.asarray(scope["x"])

    def flaw(self) -> str:
        """Why the fields do not fit together, or "" if they do."""
        rank = len(self.shape)
        if rank > MAX_RANK or (rank and min(self.shape) < 0):
            return f"shape: needs at most {MAX_RANK} sizes, none of them negative"
        if any(len(pair) != 2 for pair in self.pads):
            return "pads: each axis needs exactly two numbers, before and after"
        if len(self.pads) != rank:
            return f"pads: a shape of rank {rank} needs {rank} pairs, not {len(self.pads)}"
        if rank < LAYOUT_RANKS[self.layout]:
            return f"layout: {self.layout} needs rank {LAYOUT_RANKS[self.layout]} or more"
        if not self.data:
            return "data: needs at least one value"
        if self.route in OPERATOR_ROUTES:
            return _operator_flaw(self)
        if self.window:
            return f"window: the {self.route} route has none"
        if self.route == "gradient" and self.dtype not in ("float32", "float64"):
            return "dtype: gradients are exact only in float32 and float64"
        return ""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from padfuzz.store.casefile import case_schema

        return case_schema()


_FIELDS = operator.itemgetter(*Case.__annotations__)
_text = str.__str__  # an enum's member or NumPy's string as the plain string


def flat_input(case: Case) -> Array:
    period = values.ARITHMETIC_PERIOD if case.window else None
    return values.cells(math.prod(case.shape), case.dtype, case.data, period)


def extent(case: Case) -> int:
    """A bound on the cells of the input, the output and anything a kernel builds in between."""
    return math.prod([(n or 1) + abs(b) + abs(a) for n, (b, a) in zip(case.shape, case.pads)])


def operator_alone(case: Case) -> bool:
    """A convolution or pool with nothing to pad, so that a fault can only be its own."""
    return bool(case.window) and not any(map(any, case.pads))


def same_padding(window: Sequence[int]) -> Pads:
    """The pads that a convolution's "same" stands for."""
    return ((0, 0), (0, 0), *(((taps - 1) // 2, taps // 2) for taps in window))


def _held(field: str, value: Scalar, dtype: str) -> Scalar:
    try:
        return values.hold(value.item() if isinstance(value, np.generic) else value, dtype)
    except BadInput as error:
        raise BadInput(f"{field}: {error}") from None


def _operator_flaw(case: Case) -> str:
    """The limits within which convolving and pooling are exact, and so comparable bit for bit."""
    route, spatial = case.route, case.padded_shape[2:]
    if not 3 <= len(case.shape) <= 5 or 0 in case.shape or case.shape[1] > MAX_CHANNELS:
        return f"shape: {route} takes a non-empty (N, C, ...) of rank 3 to 5, C <= {MAX_CHANNELS}"
    if min(case.padded_shape) < 1:
        return f"pads: {route} needs a non-empty padded tensor"
    if case.pads[1] != (0, 0) and route in ("conv", "pad-conv"):
        return f"pads: {route} cannot pad the channel axis"
    if case.dtype != "float32" or not isinstance(case.data, str):
        return f"dtype: {route} takes float32 with ramp or negative data"
    if not (abs(case.value) <= values.ARITHMETIC_PERIOD and case.value.real % 1 == 0):
        return f"value: {route} takes a whole fill up to {values.ARITHMETIC_PERIOD}"
    if len(case.window) != len(spatial) or not 1 <= math.prod(case.window) <= MAX_TAPS:
        return f"window: needs one size per spatial axis, and {MAX_TAPS} cells at most"
    overhang = route.endswith("pool")
    if any(not 1 <= taps <= size + overhang for taps, size in zip(case.window, spatial)):
        return "window: larger than the padded tensor"
    if route == "pad-averagepool" and math.prod(case.window).bit_count() != 1:
        return "window: an average is exact only over a power of two of cells"
    if route == "conv" and (case.pads[0] != (0, 0) or repr(case.value) != "0.0"):
        return "pads: a convolution pads only its spatial axes, and fills with 0"
    same = route == "conv" and ("padding", "same") in case.options
    if same and case.pads != same_padding(case.window):
        return f'pads: "same" with this window is {same_padding(case.window)}'
    return ""
