"""What a library claims to support, and the vocabulary that claims are made in."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, Mapping, Sequence

# Each tuple runs from simplest to least simple: the minimiser shrinks towards the front.
MODES = ("constant", "edge", "wrap", "symmetric", "reflect")
DTYPES = (
    "float32",
    "float64",
    "int32",
    "int64",
    "float16",
    "int16",
    "int8",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "bool",
    "complex64",
    "complex128",
    "bfloat16",
    "float8_e4m3fn",
    "float8_e5m2",
)
ML_DTYPES = ("bfloat16", "float8_e4m3fn", "float8_e5m2")
LAYOUTS = ("contiguous", "transposed", "strided", "channels-last")
OBSERVATIONS = ("values", "shape", "gradient")

# Spellings of one call. None changes the right answer, so a backend ignores those it lacks.
OPTIONS: Mapping[str, Sequence[str]] = {
    "api": ("numpy", "lax"),
    "axes": ("absent", "positive", "negative", "int32"),
    "call": ("function", "module"),
    "exporter": ("dynamo", "legacy"),
    "fill": ("given", "omitted", "vector"),
    "format": ("nchw", "nhwc"),
    "opset": tuple(str(opset) for opset in range(2, 40)),
    "optimiser": ("on", "off", "basic", "extended"),
    "padding": ("explicit", "same"),
    "pads": ("input", "constant", "node", "ints", "fed", "computed"),
    "shapes": ("dynamic", "static", "open"),
    "sizes": ("long", "short"),
    "span": ("least", "most"),
    "vmap": ("off", "on"),
}


@dataclass(frozen=True)
class Binding:
    """Open cases that the library's documentation obliges it to accept."""

    cases: str  # "crop" (within the axis), "oversize" or "all"
    modes: Sequence[str]
    source: str


@dataclass(frozen=True)
class Limit:
    """The calls of some operators in which each named feature has one of the given values."""

    ops: Sequence[str]
    when: Mapping[str, Sequence[Any]]
    source: str


@dataclass(frozen=True)
class Contract:
    """A case outside the contract is unsupported. One inside it is never excused."""

    source: str
    modes: Sequence[str] = MODES
    dtypes: Sequence[str] = DTYPES
    gaps: Mapping[str, Sequence[str]] = field(default_factory=dict)  # dtypes that a mode lacks
    min_rank: int = 0
    max_rank: int = 32
    # Modes that pad only the last k <= 3 axes of a tensor of rank k+1 or k+2.
    batched: Sequence[str] = ()
    layouts: Sequence[str] = LAYOUTS
    routes: Sequence[str] = ("pad",)  # read only where `ops` is empty
    # The first value of each option is its default.
    options: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # A spelling that costs far less than the default one, and so gets most of the cases.
    cheap: Mapping[str, str] = field(default_factory=dict)
    binding: Sequence[Binding] = ()
    # "fast" (to a few ms a case), "medium" (to 0.2 s) or "slow". Slower ones get chosen cases.
    pace: str = "fast"
    timeout: float = 5.0
    batch: int = 0  # how many cases a search may send at once, where that is more than usual
    together: bool = False  # a search offers each batch to `Adapter.together`
    ops: Sequence[str] = ()  # the operators that a case may hold
    longest: int = 4  # operators in a chain
    observes: Sequence[str] = ("values",)
    takes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # an operator's dtypes
    lacks: Sequence[Limit] = ()  # calls that the library has no way to spell
    may_refuse: Sequence[Limit] = ()  # calls that it documents as errors
    opset: int = 0  # whose rules it follows, if it has no such option; 0 allows any
    pages: Mapping[str, str] = field(default_factory=dict)  # that define operators, if not `source`
    winograd: bool = False  # it may convolve inexactly

    def to_wire(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_wire(cls, data: Mapping[str, Any]) -> Contract:
        parts = {"binding": Binding, "lacks": Limit, "may_refuse": Limit}
        rebuilt = {name: [kind(**each) for each in data[name]] for name, kind in parts.items()}
        return cls(**{**data, **rebuilt})


def limit(ops: Sequence[str], source: str, **when: Any) -> Limit:
    """A feature may be given one value, or a tuple of them."""
    return Limit(ops, {k: v if isinstance(v, tuple) else (v,) for k, v in when.items()}, source)
