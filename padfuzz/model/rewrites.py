"""Other forms of a call: those that give its result, and those that pad nothing.

A `Rule` replaces one operator of a chain by others. It only proposes: `same_result` asks the oracle
whether the new chain gives the old one's result on an input. A finding's workaround is one rule or
one option, from `equivalents`. `check --fix` combines the same rules for the nodes of a model.

A rule gives the same kinds of operator at every size, even where a Pad then adds nothing. That
lets `--fix` write one graph for a range of sizes.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from padfuzz.model import edit, features, oracle, support, values
from padfuzz.model.case import Case, flat_input, threads
from padfuzz.model.ops import AveragePool, MaxPool, Pad, window_mistakes
from padfuzz.model.ops.arithmetic import Cast
from padfuzz.model.ops.base import BYTES, Chain, Class, Form, Op, Pads, Reading, Sizes
from padfuzz.model.ops.conv_transpose import ConvTranspose
from padfuzz.model.ops.moves import Move, Reshape, Slice, Transpose
from padfuzz.model.ops.pool import Pool
from padfuzz.model.ops.standalone import StandaloneOp
from padfuzz.model.ops.unfold import Fold
from padfuzz.model.ops.window import Window
from padfuzz.model.values import Array
from padfuzz_backends.contract import Contract

_SPELT_OUT = 256  # cells of data
_BATCH_AND_CHANNELS = ((0, 0), (0, 0))

# From an operator and its input, what stands in its place. None if the rule is not for it.
Rule = Callable[[Op, Form], Chain | None]


class Rewrite(NamedTuple):
    field: str  # an option, "layout", or "padding"
    value: str
    case: Case


@dataclass(frozen=True)
class Subsample(Move):
    """A Slice with steps. Only a model's rewrite has one, and no case does."""

    trim: Pads
    steps: Sizes

    name = "subsample"
    title = "a slice with steps"

    def output(self, x: Form) -> Form:
        axes = zip(x.shape, self.trim, self.steps)
        return Form(tuple(len(range(b, n - a, step)) for n, (b, a), step in axes), x.dtype)

    def moved(self, x: Array) -> Array:
        axes = zip(x.shape, self.trim, self.steps)
        return x[tuple(slice(b, n - a, step) for n, (b, a), step in axes)]


def _explicit(op: Op, x: Form) -> Chain | None:
    if not (isinstance(op, Window) and op.takes_image) or op.rounds_up:
        return None
    return (_written_out(op, x),)


def _floored(op: Op, x: Form) -> Chain | None:
    return (op.written_out(x),) if isinstance(op, Pool) and op.ceil_mode else None


def _written_out(op: Window, x: Form) -> Window:
    plain = op.written_out(x)
    if not isinstance(op, ConvTranspose):
        return plain
    # Pads cannot be negative, so an output that goes past the last tap needs output_padding.
    axes = zip(op.output_padding, op.spans(x))
    return plain.but(output_padding=tuple(more + max(-span.after, 0) for more, span in axes))


def _lengthened(op: Op, x: Form) -> Chain | None:
    """ceil_mode as longer end pads, which are the same at every size.

    stride - 1 more cells round the count of windows up. A pad that stays shorter than the window
    lets no window start in it.
    """
    if not (isinstance(op, Pool) and op.ceil_mode and op.auto_pad == "NOTSET"):
        return None
    axes = zip(op.pads, op.strides, op.reach)
    pads = tuple((b, max(a, min(a + stride - 1, reach - 1))) for (b, a), stride, reach in axes)
    if not (isinstance(op, AveragePool) and op.count_include_pad):
        return (op.but(pads=pads, ceil_mode=False),)
    # The divisor counts its own pads and not the new cells, so its own go into a Pad.
    added = tuple((0, longer - after) for (_, longer), (_, after) in zip(pads, op.pads))
    zeros = Pad((*_BATCH_AND_CHANNELS, *op.pads), value=values.zero(x.dtype))
    return zeros, op.but(pads=added, ceil_mode=False, count_include_pad=False)


def _apart(op: Op, x: Form) -> Chain | None:
    if not (isinstance(op, Window) and op.pads_input):
        return None
    plain = op.written_out(x)
    fill = values.hold(op.neutral_fill(x.dtype), x.dtype)
    return Pad((*_BATCH_AND_CHANNELS, *plain.pads), value=fill), plain.unpadded()


def _sliced(op: Op, x: Form) -> Chain | None:
    """A crop as a Slice: the pads of a transposed convolution, or negative ones of a Pad."""
    if isinstance(op, ConvTranspose):
        plain = _written_out(op, x)
        uncropped = plain.but(pads=((0, 0),) * len(op.kernel))
        return uncropped, Slice((*_BATCH_AND_CHANNELS, *plain.pads))
    if isinstance(op, Pad):
        pads = tuple((max(b, 0), max(a, 0)) for b, a in op.pads)
        return op.but(pads=pads), Slice(tuple((max(-b, 0), max(-a, 0)) for b, a in op.pads))
    return None


def _unfused(op: Op, x: Form) -> Chain | None:
    """One cell too many, and a Slice that takes it off: an optimiser would drop an Identity."""
    if not (isinstance(op, Pad) and op.mode == "constant" and op.pads):
        return None
    *others, (before, after) = op.pads
    last_cell = (*[(0, 0)] * len(others), (0, 1))
    return op.but(pads=(*others, (before, after + 1))), Slice(last_cell)


def _subsampled(op: Op, x: Form) -> Chain | None:
    """At a stride of 1, SAME's pads are the same at every size. The wanted windows are among those.

    This is for a pool whose divisor or indices a Pad before it would change.
    """
    if not (isinstance(op, Pool) and op.same and max(op.strides) > 1):
        return None
    dense = op.but(strides=(1,) * len(op.kernel), ceil_mode=False).explicit(x)
    skipped = ((most - before, 0) for (most, _), (before, _) in zip(dense.pads, op.sides(x)))
    return dense, Subsample((*_BATCH_AND_CHANNELS, *skipped), (1, 1, *op.strides))


def _in_floats(op: Op, x: Form) -> Chain | None:
    """float32 holds every value of these dtypes, and these operators only copy values."""
    if not (isinstance(op, Pad | MaxPool) and x.dtype in (*BYTES, "bool")):
        return None
    wide = op.but(value=float(op.value)) if isinstance(op, Pad) else op
    return Cast("float32"), wide, Cast(x.dtype)


def _transposed(op: Op, x: Form) -> Chain | None:
    """Indices that count by columns are those that count by rows in the transposed image."""
    if not (isinstance(op, MaxPool) and op.storage_order):
        return None
    turn = Transpose((0, 1, *range(len(x.shape) - 1, 1, -1)))
    backwards = {name: getattr(op, name)[::-1] for name in Window.per_axis}
    return turn, op.but(**backwards, storage_order=0), turn


def _convolved(op: Op, x: Form) -> Chain | None:
    """A fold is a transposed convolution in which each channel has a weight of 1 on its own tap."""
    if not isinstance(op, Fold):
        return None
    counts = tuple(span.size for span in op.spans(x))
    channels = op.image(x).shape[1]
    axes = zip(op.axes(x), op.reach, op.strides)
    scatter = ConvTranspose(
        **{name: getattr(op, name) for name in Window.per_axis},
        output_padding=tuple((sum(padded) - reach) % stride for padded, reach, stride in axes),
        groups=channels,
        filters=channels,
        weights=tuple(np.eye(op.taps, dtype=int).ravel().tolist()),
    )
    return Reshape((0, 0, *counts)), scatter


# These move the padding, and cost a user next to nothing.
_CHEAP: Mapping[str, Rule] = {
    "explicit": _explicit,
    "floored": _floored,
    "lengthened": _lengthened,
    "apart": _apart,
}
# These add work, so a workaround tries the options first.
_COSTLY: Mapping[str, Rule] = {
    "sliced": _sliced,
    "unfused": _unfused,
    "in-floats": _in_floats,
    "transposed": _transposed,
    "convolved": _convolved,
}
# A case has one size, at which explicit pads do all that subsampling does.
RULES: Mapping[str, Rule] = {**_CHEAP, **_COSTLY, "subsampled": _subsampled}


def applied(rule: Rule, chain: Chain, at: int, x: Form) -> Chain | None:
    """The chain with a rule applied to its operator `at`. `x` is the chain's input."""
    ops = rule(chain[at], _output(chain[:at], x))
    return None if ops is None else (*chain[:at], *ops, *chain[at + 1 :])


def folded(chain: Chain, at: int, x: Form) -> Chain | None:
    """The chain with its Pad `at` added to the pads of the next operator."""
    pad, *after = chain[at:]
    if not (isinstance(pad, Pad) and after and isinstance(after[0], Window)):
        return None
    if not after[0].pads_input:
        return None
    joined = window_mistakes.folding(keep=True)(pad, after[0], _output(chain[:at], x))
    if any(op.has_optional_crop for op in joined):  # which most libraries would refuse
        return None
    return (*chain[:at], *joined, *after[1:])


def _output(chain: Chain, x: Form) -> Form:
    return functools.reduce(lambda form, op: op.output(form), chain, x)


def does_nothing(op: Op) -> bool:
    if isinstance(op, Pad):
        return not (op.interior or any(map(any, op.pads)))
    return isinstance(op, Slice) and not any(map(any, op.trim))


def result(chain: Chain, x: Array) -> Reading | None:
    """A chain's usual reading, or None if it has none. A max-pool need not be the last operator."""
    found = Reading(x, lambda upstream: None)
    for op in chain:
        form = Form(found.y.shape, values.name_of(found.y.dtype))
        # Cast is exempt since it only lists the dtypes that a search draws.
        if not isinstance(op, Cast) and op.validation_error(form):
            return None
        if op.category(form) is Class.INVALID:
            return None
        with np.errstate(invalid="ignore"):
            step = next(op.readings(found.y))
        free = step.free
        if found.free is not None:  # a cell that may hold anything can reach any other
            free = np.ones(step.y.shape, bool)
        indices = step.indices
        if found.indices is not None:
            indices = op.moved(found.indices) if isinstance(op, Move) else found.indices
        found = Reading(step.y, found.back, free=free, indices=indices)
    return found


def same_result(right: Reading, other: Reading | None) -> bool:
    """Whether another chain's result has all that `right` lays down, which must be something."""
    if other is None or (other.y.shape, other.y.dtype) != (right.y.shape, right.y.dtype):
        return False
    fixed = np.ones(right.y.shape, bool) if right.free is None else ~right.free
    if fixed.size and not fixed.any():
        return False
    if other.free is not None and other.free[fixed].any():
        return False
    if right.indices is not None and not np.array_equal(right.indices, np.asarray(other.indices)):
        return False
    return np.array_equal(right.y[fixed], other.y[fixed])


def equivalents(case: Case, contract: Contract) -> Iterator[Rewrite]:
    """Other calls that should give the same result, with the cheapest for a user first."""
    if case.category is Class.INVALID:
        return
    places = range(len(case.chain))
    folds = (("folded", folded(case.chain, at, case.forms[0])) for at in places)
    yield from _equal(case, [*folds, *_by_rules(case, _CHEAP)])
    if case.layout != "contiguous":
        yield Rewrite("layout", "contiguous", case.but(layout="contiguous"))
    if threads(case) > 1:
        yield Rewrite("threads", "1", edit.with_option(case, "threads", None))
    yield from _respelt(case, contract)
    yield from _equal(case, _by_rules(case, _COSTLY))


def _by_rules(case: Case, rules: Mapping[str, Rule]) -> Iterator[tuple[str, Chain | None]]:
    for at in range(len(case.chain)):
        for name, rule in rules.items():
            yield name, applied(rule, case.chain, at, case.forms[0])


def _equal(case: Case, chains: Iterable[tuple[str, Chain | None]]) -> Iterator[Rewrite]:
    """Those of the named chains that make a new case with the same result."""
    if case.observed.sampled:  # it is too large for the oracle to work out whole
        return
    x = flat_input(case).reshape(case.shape)
    right = functools.cache(lambda: result(case.chain, x))
    seen = {case.chain}
    for name, chain in chains:
        kept = tuple(op for op in chain or () if op in case.chain or not does_nothing(op))
        if not kept or kept in seen:
            continue
        seen.add(kept)
        other = edit.with_chain(case, kept)
        if other.validation_error():
            continue
        if (wanted := right()) and same_result(wanted, result(other.chain, x)):
            yield Rewrite("padding", name, other)


def _respelt(case: Case, contract: Contract) -> Iterator[Rewrite]:
    options = support.spellings(contract, case.names)
    given = {name: listed for name, listed in options.items() if name != "guard"}
    now = {name: listed[0] for name, listed in given.items()} | dict(case.options)
    spellings = [
        *((name, listed[0]) for name, listed in given.items()),
        ("shapes", "static"),
        *(("optimiser", level) for level in given.get("optimiser", ())[::-1]),
        *(("opset", opset) for opset in sorted(given.get("opset", ()), key=int)[:-3:-1]),
        *((name, value) for name, listed in given.items() for value in listed[1:3]),
    ]
    for name, value in dict.fromkeys(spellings):
        if value in given.get(name, ()) and value != now[name]:
            yield Rewrite(name, value, edit.with_option(case, name, value))


def unpadded(case: Case) -> Iterator[Case]:
    """Without its Pads and its windows' padding: on its own input, and on the padded one."""
    chain = tuple(op.unpadded() for op in case.chain if not isinstance(op, Pad | StandaloneOp))
    if not chain or case.category is Class.INVALID:
        return
    others = [edit.with_chain(case, chain)]
    at = next(at for at, op in enumerate(case.chain) if not isinstance(op, Pad))
    first = case.chain[at]
    x = case.forms[at]
    pads = case.chain[:at]
    if isinstance(first, Window) and first.pads_input:
        pads = (*pads, Pad(first.padding(x)[0]))
    padded = case.but(chain=pads)
    if pads and not padded.validation_error() and padded.category is not Class.INVALID:
        cells = next(oracle.readings(padded)).y
        data = tuple(cells.ravel().tolist()) if 0 < cells.size <= _SPELT_OUT else case.data
        others.append(edit.with_chain(case.but(data=data), chain, cells.shape))
    for other in others:
        if not other.validation_error() and features.openings(other) <= features.openings(case):
            yield other
