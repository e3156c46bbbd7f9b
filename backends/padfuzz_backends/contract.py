"""What a library claims to support, and the vocabulary that claims are made in."""

from __future__ import annotations

import functools
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Iterable, Mapping, Sequence

# Each tuple runs from simplest to least simple: the minimiser shrinks towards the front.
MODES = ("constant", "edge", "wrap", "symmetric", "reflect")
NUMPY_MODES = ("linear_ramp", "maximum", "minimum", "mean", "median")  # a contract must name these
ALL_MODES = (*MODES, *NUMPY_MODES)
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
PLAIN_LAYOUTS = ("contiguous", "transposed", "strided", "channels-last")  # a contract's default
LAYOUTS = (*PLAIN_LAYOUTS, "unaligned", "offset", "reversed", "broadcast", "read-only")
CLASSES = ("ordinary", "open", "invalid")
# A "sample" is some of the values, of an output that is too large to hold twice.
OBSERVATIONS = ("values", "shape", "gradient", "weight-gradient", "sample")
SWITCHES = ("empty", "nonfinite")  # the keys of `supports` that are true or false
SUPPORT_KEYS = (
    "modes",
    "dtypes",
    "ranks",
    "axes",
    "layouts",
    "classes",
    *SWITCHES,
    "ops",
    "observes",
)
_SPELLING_KEYS = ("opsets", "options")  # the keys of `supports` that narrow `Contract.options`
MAX_THREADS = 256
MAX_RANK = 32  # NumPy 1 has no arrays with more axes
_FORMS = ("pairs", "pair", "nested", "number", "single", "0-d", "int32", "int64")

# Different forms of one call. None changes the right answer, so a backend ignores those it lacks.
OPTIONS: Mapping[str, Sequence[str]] = {
    "api": ("numpy", "lax", "v2", "v1", "interpolation", "filter"),
    "axes": ("absent", "positive", "negative", "int32"),
    "call": ("function", "module"),
    "chunks": ("whole", "halves", "ragged"),
    "defaults": ("usual", "omitted", "written"),
    "engine": ("tensorflow", "jax", "torch"),
    "entry": ("public", "raw"),
    "execution": ("eager", "function", "xla"),
    "exporter": ("dynamo", "legacy"),
    "fill": ("given", "omitted", "vector"),
    "format": ("nchw", "nhwc"),
    "guard": ("after", "before"),
    "jit": ("on", "off"),
    "keyword": _FORMS,
    "onednn": ("on", "off"),
    "opset": tuple(str(opset) for opset in range(2, 40)),
    "optimiser": ("on", "off", "basic", "extended"),
    "pad_width": _FORMS,
    "pads": ("input", "constant", "node", "ints", "fed", "computed"),
    "quantised": ("operator", "qdq"),
    "shapes": ("dynamic", "static", "open"),
    "sizes": ("long", "short"),
    "span": ("least", "most"),
    "threads": tuple(str(count) for count in range(1, MAX_THREADS + 1)),
    "vmap": ("off", "on"),
}
# A library reads these only as it loads, so each value gets a worker of its own.
LOADING = ("engine", "onednn", "threads")


class BadContract(ValueError):
    """The message names the field, and what it may hold."""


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
    max_rank: int = MAX_RANK
    # Modes that pad only the last k <= 3 axes of a tensor of rank k+1 or k+2.
    batched: Sequence[str] = ()
    layouts: Sequence[str] = PLAIN_LAYOUTS
    # The first value of each option is its default.
    options: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Values of options that cost far less than the default, and so get most of the cases.
    cheap: Mapping[str, str] = field(default_factory=dict)
    dear: Sequence[str] = ()  # options whose other values cost far more, and so get few cases
    # The library picks a window's kernel by several fields at once. So windows get more cases,
    # which vary more fields.
    dense: bool = False
    binding: Sequence[Binding] = ()
    # The windows that must accept a negative pad within the axis, each with its source. A pool or
    # an unfold that is not named here is never sent one.
    crops: Mapping[str, str] = field(default_factory=dict)
    # "fast" (to a few ms a case), "medium" (to 0.2 s) or "slow". Slower ones get chosen cases.
    pace: str = "fast"
    timeout: float = 5.0
    batch: int = 0  # how many cases a search may send at once, where that is more than usual
    together: bool = False  # a search offers each batch to `Adapter.together`
    ops: Sequence[str] = ()  # the operators that a case may hold; none for single pads
    longest: int = 4  # operators in a chain
    observes: Sequence[str] = ("values",)
    takes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # an operator's dtypes
    lacks: Sequence[Limit] = ()  # calls that the library cannot express
    may_refuse: Sequence[Limit] = ()  # calls that it documents as errors
    opset: int = 0  # whose rules it follows, if it has no such option; 0 allows any
    # The readings of open cases that it documents, each with its page. It is held to them.
    readings: Mapping[str, str] = field(default_factory=dict)
    fields: Sequence[str] = ()  # the optional fields of operators that its scripts write
    pages: Mapping[str, str] = field(default_factory=dict)  # each operator's, if not `source`
    winograd: bool = False  # it may convolve inexactly
    ranks: Sequence[int] | None = None  # None for all from `min_rank` to `max_rank`
    axes: Sequence[int] | None = None  # those that may be padded; None for all
    classes: Sequence[str] = CLASSES
    empty: bool = True  # the input or the output may have no cells
    nonfinite: bool = True  # the input or the fill may be NaN or infinite
    plain_floats: bool = False  # it need not keep a zero's sign, a NaN or an infinity
    fills_out: bool = False  # its scripts are given the buffer `out`
    rewrites: bool = False  # its scripts give a model, and what that computes is judged
    converts: str = ""  # the framework whose programs its scripts turn into a model
    runtimes: Sequence[str] = ()  # that may run a rewritten or converted model; the usual one first
    learns: bool = False  # nobody has said what it supports, so a search suggests a declaration
    declared: Sequence[str] = ()  # the keys of a user's `supports`, and such as "options.pads"
    # For an operator, the fields that replace those above. Read them through `for_chain`.
    by_op: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, known in (
            ("modes", ALL_MODES),
            ("dtypes", DTYPES),
            ("layouts", LAYOUTS),
            ("classes", CLASSES),
            ("observes", OBSERVATIONS),
            ("ranks", range(MAX_RANK + 1)),
            ("axes", range(-MAX_RANK, MAX_RANK)),
        ):
            _require_some(name, getattr(self, name), known)
        _require_some("pace", [self.pace], ("fast", "medium", "slow"))
        for name in SWITCHES:
            _require_some(name, [getattr(self, name)], (True, False))
        for name, values in self.options.items():
            _require_some("options", [name], tuple(OPTIONS))
            _require_some(f"options[{name!r}]", values, OPTIONS[name])
        for binding in self.binding:
            _require_some("binding", [binding.cases], ("crop", "oversize", "all"))

    def declaring(self, supports: Any) -> Contract:
        """Return a copy with the keys of a user's `supports` replaced. Raises BadContract."""
        general = _checked("", supports, (*SUPPORT_KEYS, *_SPELLING_KEYS, "by_op"))
        operators = general.pop("by_op", {})
        contract = replace(self, **self._fields_for(general), learns=False)
        own_keys = [key for key in (*SUPPORT_KEYS, *_SPELLING_KEYS) if key != "ops"]
        by_op = {}
        for op, own in _checked("by_op: ", operators, contract.ops or ("pad",)).items():
            try:
                by_op[op] = self._fields_for({**general, **_checked("", own, own_keys)})
                by_op[op].pop("ops", None)
                replace(contract, **by_op[op])  # which checks the values
            except BadContract as why:
                raise BadContract(f"by_op[{op!r}]: {why}") from None
        return replace(contract, by_op=by_op)

    def _fields_for(self, supports: Mapping[str, Any]) -> dict[str, Any]:
        fields = {key: _listed(key, supports[key]) for key in SUPPORT_KEYS if key in supports}
        options = dict(self.options)
        if "opsets" in supports:
            options["opset"] = self._opsets(supports["opsets"])
        spellings = [name for name in self.options if name != "opset"]
        for name, given in _checked("options: ", supports.get("options", {}), spellings).items():
            values = _listed(f"options[{name!r}]", given)
            _require_some(f"options[{name!r}]", values, self.options[name])
            options[name] = tuple(value for value in self.options[name] if value in values)
        named = [f"options.{name}" for name in supports.get("options", ())]
        return {**fields, "options": options, "declared": (*supports, *named)}

    def _opsets(self, given: Any) -> tuple[str, ...]:
        """Return the opsets with the default first: the nearest to the usual one, from below."""
        if "opset" not in self.options:
            raise BadContract("opsets: only a function that is given ONNX models has opsets")
        usual, newest = int(self.options["opset"][0]), max(map(int, self.options["opset"]))
        numbers = opset_numbers(given, newest)
        return tuple(map(str, sorted(numbers, key=lambda n: (n > usual, abs(n - usual)))))

    def has_option(self, name: str, value: str) -> bool:
        """Whether a case may be written so. A backend ignores an option that it lacks."""
        listed = self.options.get(name, (value,))
        if name == "opset" and "opsets" not in self.declared:
            # A contract lists the opsets that are worth drawing, and takes those in between too.
            return int(value) <= max(map(int, listed))
        return value in listed

    def for_chain(self, names: Sequence[str]) -> Contract:
        """Return the contract for a chain of operators, with `by_op` taken into account.

        Its modes, dtypes, ranks and axes are the first operator's. The rest is what all allow.
        """
        if not self.by_op:
            return self
        key = tuple(names)
        if key not in self._chains:
            parts = [replace(self, **self.by_op.get(name, {}), by_op={}) for name in key]
            self._chains[key] = _shared(parts)
        return self._chains[key]

    @functools.cached_property
    def _chains(self) -> dict[tuple[str, ...], Contract]:
        return {}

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


def ranks_from(lowest: int) -> tuple[int, ...]:
    """Return that rank and all higher ones, as a value for `limit`."""
    return tuple(range(lowest, MAX_RANK + 1))


def opset_numbers(given: Any, newest: int = int(OPTIONS["opset"][-1])) -> list[int]:
    """Return the distinct opsets that a user has named. Raises BadContract."""
    numbers = [int(v) if str(v).isdecimal() else v for v in _listed("opsets", given)]
    _require_some("opsets", numbers, range(int(OPTIONS["opset"][0]), newest + 1))
    return list(dict.fromkeys(map(int, numbers)))


def _shared(parts: Sequence[Contract]) -> Contract:
    """Return the first, less what another rules out for a whole case."""
    first = parts[0]
    exact = next((part for part in parts if "opsets" in part.declared), first)
    options = {
        name: tuple(v for v in values if all(part.has_option(name, v) for part in parts))
        for name, values in exact.options.items()
    }
    return replace(
        first,
        options=options,
        layouts=[one for one in first.layouts if all(one in part.layouts for part in parts)],
        classes=[one for one in first.classes if all(one in part.classes for part in parts)],
        observes=[one for one in first.observes if all(one in part.observes for part in parts)],
        empty=all(part.empty for part in parts),
        nonfinite=all(part.nonfinite for part in parts),
        declared=tuple(dict.fromkeys(key for part in parts for key in part.declared)),
    )


def _checked(place: str, given: Any, keys: Sequence[str]) -> dict[str, Any]:
    """Return a copy of a user's dict, which may have only those keys."""
    if not isinstance(given, Mapping):
        raise BadContract(f"{place}expected a dict with some of the keys {', '.join(keys)}")
    _require_some(f"{place}the key", list(given), keys)
    return dict(given)


def _listed(key: str, values: Any) -> Any:
    if key in SWITCHES:
        return values
    is_collection = isinstance(values, Iterable) and not isinstance(values, str)
    listed = list(values) if is_collection else [values]
    if not listed and key != "axes":
        raise BadContract(f"{key}: needs at least one value")
    # NumPy's own names for dtypes are as good as ours.
    names = [getattr(v, "__name__", None) or getattr(v, "name", v) for v in listed]
    return tuple(names if key == "dtypes" else listed)


def _require_some(field: str, given: Iterable[Any] | None, known: Sequence[Any]) -> None:
    values = [given] if isinstance(given, str) else given
    for value in values or ():
        if value in known:
            continue
        if isinstance(known, range):
            allowed = f"{known[0]} to {known[-1]}"
        else:
            allowed = ", ".join(map(str, known))
        raise BadContract(f"{field}: {value!r:.40} is not one of {allowed}")
