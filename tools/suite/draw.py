"""Draw cases from `padfuzz.strategies` under Hypothesis."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import hypothesis

from padfuzz import strategies
from padfuzz.generate import shapes
from padfuzz.generate.patterns import SINGLE_PAD, Names, Pattern, Recipe, patterns
from padfuzz.model import support
from padfuzz.model.case import Case
from padfuzz.model.chain import MAX_OPS
from padfuzz.model.draw import Draw, Offer
from padfuzz.model.ops import OPS
from padfuzz.model.ops.base import Class
from padfuzz_backends.adapter import GUARD
from padfuzz_backends.contract import CLASSES, MODES, OPTIONS
from tools.suite import edits, libraries, traits

CHAINS = patterns(list(OPS), MAX_OPS)  # each with its share of a search
SINGLE_OPS = [names[0] for names in CHAINS if len(names) == 1]
_SOLITARY_SHARE = {("numpy-pad",): 8}  # it has eight modes, and is all that some libraries have
_LEAST_SHARE = 1.5
_LONE_PADS = 0.33  # of the random cases, since many backends have nothing else
# Further shares, for the operators that a user's own kernel may be.
_SIMPLE_SHARES = {
    "pad": 0.03,
    "conv": 0.04,
    "max-pool": 0.01,
    "average-pool": 0.01,
    "conv-transpose": 0.01,
}
_SHORT_RUN = hypothesis.settings(
    hypothesis.settings.get_profile("default"),
    max_examples=10,
    database=None,
    deadline=None,
    derandomize=False,
    phases=[hypothesis.Phase.generate],
    suppress_health_check=list(hypothesis.HealthCheck),
)
_SIMPLEST = 2  # the first examples of a run, which Hypothesis keeps small on purpose

# How often, in percent, a trait is left plain. Otherwise any of its values is as likely. These
# keep most cases within reach of narrow backends, and let most of them share a model.
_PLAIN = {
    "window's mode": 85,  # ONNX has no such field
    "layout": 80,
    "observe": 85,
    "interior": 90,
    "batch": 60,
    "dtype": 55,
}
_USUALLY_PLAIN = 40
_PLAIN_SPELLING = 97
_PLAIN_GUARD = 40  # the side on which the guard page lies costs a backend nothing
_PLAIN_IN_A_LONE_PAD = {"mode": 0, "rank": 0, "amounts": 15, "sizes": 25, "axes": 25, "dtype": 45}
_PLAIN_IN_A_SIMPLE_CALL = {
    **dict.fromkeys(("mode", "amounts", "padding", "batch", "dtype", "rank"), 0),
    **dict.fromkeys(("wrong", "widths", "numbers"), 0),
    **dict.fromkeys(("kernel", "strides", "window", "channels", "filters", "sizes"), 30),
    **dict.fromkeys(("data", "fill", "spatial axes"), 50),
}
_LONE_RANKS = (4, 4, 4, 4, 4, 3, 3, 3, 2, 2, 2, 1, 1, 5, 5, 6, 0)
# Large pads are expensive, so they are a third as common as the other sizes.
_LONE_SIZES = (*[size for size in shapes.SIZES if size != shapes.LARGE] * 3, shapes.LARGE)
# Operators on their own get their spellings from `pairs.py`. These matter to fusions.
_CHAIN_OPTIONS = {
    **libraries.ONNX.options,
    **{
        name: OPTIONS[name]
        for name in ("call", "execution", "format", "jit", "sizes", "span", "vmap")
    },
}


class Biased(Pattern):
    """A pattern with its own odds for each trait to be plain, and with some traits held."""

    def __init__(self, names: Names, odds: Callable[[str], int], **held: Sequence[Any]) -> None:
        options = {**GUARD, **_CHAIN_OPTIONS} if len(names) > 1 else GUARD
        contract = replace(libraries.EVERYTHING, options=options, winograd=True)
        super().__init__(names, contract, contract.observes)
        self._odds = odds
        self._held = held

    def any_recipe(self, draw: Draw) -> Recipe:
        case, options, *ops = self.offers
        spelling = {name: _pick(draw, values, _PLAIN_SPELLING) for name, values in options.items()}
        spelling["guard"] = _pick(draw, options["guard"], _PLAIN_GUARD)
        of_ops = [self._traits(draw, offer) for offer in ops]
        return self.recipe([self._traits(draw, case), spelling, *of_ops])

    def _traits(self, draw: Draw, offer: Offer) -> dict[str, Any]:
        chosen = {}
        for name, values in offer.items():
            key = "window's mode" if name == "mode" and "kernel" in offer else name
            chosen[name] = _pick(draw, self._held.get(key, values), self._odds(key))
        return chosen


def _pick(draw: Draw, values: Sequence[Any], plain_odds: int) -> Any:
    if len(values) == 1 or (plain_odds and draw.below(100) < plain_odds):
        return values[0]
    return draw.pick(values)


def _usual_odds(trait: str) -> int:
    return _PLAIN.get(trait, _USUALLY_PLAIN)


def _lone_odds(trait: str) -> int:
    return _PLAIN_IN_A_LONE_PAD.get(trait, _usual_odds(trait))


def examples(pattern: Pattern, count: int, seed: str) -> list[Case]:
    """`count` distinct cases, from many short runs of Hypothesis.

    Later in a run, Hypothesis mostly varies earlier examples, and the suite has no room for twins.
    """
    found: dict[Case, None] = {}
    run: list[Case] = []

    def keep(case: Case) -> None:
        run.append(case)

    test = _SHORT_RUN(hypothesis.given(strategies.of_patterns([pattern], CLASSES))(keep))
    for attempt in range(count):  # a narrow pattern may not have as many cases as were asked for
        run.clear()
        hypothesis.seed(f"{seed} {pattern.names} {attempt}")(test)()
        found.update(dict.fromkeys(run[_SIMPLEST:]))
        if len(found) >= count:
            break
    return list(found)[:count]


def at_random(count: int, seed: str) -> Iterator[Case]:
    """About `count` cases. Apart from lone pads, each chain has its share of a search."""
    lone = Biased(SINGLE_PAD, _lone_odds, rank=_LONE_RANKS, sizes=_LONE_SIZES)
    yield from examples(lone, round(count * _LONE_PADS), seed)
    for op, share in _SIMPLE_SHARES.items():
        yield from simple_calls(op, round(count * share), f"{seed} at random")
    rest = count * (1 - _LONE_PADS - sum(_SIMPLE_SHARES.values()))
    shares = {
        names: max(share, _LEAST_SHARE) for names, share in CHAINS.items() if names != SINGLE_PAD
    }
    shares |= _SOLITARY_SHARE
    for names, share in shares.items():
        own = round(rest * share / sum(shares.values()))
        yield from examples(Biased(names, _usual_odds), own, seed)


def simple_calls(op: str, count: int, seed: str) -> list[Case]:
    """Calls that the narrowest kernels take: with explicit pads, and nothing optional."""
    held: dict[str, Sequence[Any]] = {"batch": ["1", "several"]}
    if op == "pad":
        held["rank"] = [4]
        held["sizes"] = ["small", "around a vector's width", "an image"]
        held["amounts"] = ["a few", "equal", "up to the axis"]
    elif "padding" in OPS[op].traits:
        held["padding"] = ["up to half the kernel", "to keep the size", "unequal", "unequal"]
    held["dtype"] = OPS[op].dtypes[:1]
    if "padding" in held and "float16" in OPS[op].dtypes:
        held["dtype"] = ["float32", "float16"]
    pattern = Biased((op,), _simple_odds, **held)
    return [case.but(options=()) for case in examples(pattern, count, seed)]


def _simple_odds(trait: str) -> int:
    return _PLAIN_IN_A_SIMPLE_CALL.get(trait, 100)


def geometries(op: str, count: int, seed: str) -> list[Case]:
    """Of one operator, with no trait favoured, so that rare pairs turn up."""
    pattern = Biased((op,), _even_odds, layout=["contiguous"], observe=["values"])
    return examples(pattern, count, f"{seed} geometries")


def _even_odds(trait: str) -> int:
    return 60 if trait in ("interior", "window's mode") else 0


def _plain_calls(names: Names, count: int, seed: str, **held: Sequence[Any]) -> Iterator[Case]:
    plain = {"layout": ["contiguous"], "observe": ["values"], "interior": [False]}
    pattern = Biased(names, _few_odd_traits, amounts=["a few", "equal"], **plain, **held)
    drawn = (case.but(options=()) for case in examples(pattern, count, seed))
    return filter(_is_plain, drawn)


def _is_plain(case: Case) -> bool:
    """Whether it adds padding in a way that nearly every backend must accept."""
    if (case.layout, case.observe, case.options) != ("contiguous", "values", ()):
        return False
    for op in case.ops:
        if "interior" in op or ("kernel" in op and "mode" in op):
            return False
    padded = max(map(max, case.pads), default=0) > 0
    return padded and case.category is Class.ORDINARY and not support.has_empty(case)


def _few_odd_traits(trait: str) -> int:
    return 0 if trait in ("mode", "fill", "rank", "axes", "amounts") else 100


def _one_of_each(
    drawn: Iterable[Case], present: Iterable[Case], key: Callable[[Case], Hashable]
) -> Iterator[Case]:
    seen = {key(case) for case in present if _is_plain(case)}
    for case in drawn:
        if key(case) not in seen:
            seen.add(key(case))
            yield case


def special_fills(present: Sequence[Case], seed: str) -> Iterator[Case]:
    """Each special value of each dtype as a fill. No pair of traits tells these apart."""

    def fill(case: Case) -> Hashable:
        return case.names, case.dtype, repr(case.value)

    for dtype in libraries.EVERYTHING.dtypes:
        held = {"dtype": [dtype], "mode": ["constant"], "fill": ["special"], "rank": [2, 3, 4]}
        drawn = _plain_calls(SINGLE_PAD, 120, f"{seed} {dtype}", sizes=["small"], **held)
        yield from _one_of_each(drawn, present, fill)


def long_axes(present: Sequence[Case], seed: str) -> Iterator[Case]:
    """In each mode and rank, each axis past 65,535 cells, where indices and grids run out."""

    def long_axis(case: Case) -> Hashable:
        return case.names, case.mode, tuple(size >= 2**16 for size in case.shape)

    held = {"dtype": ["float32"], "sizes": [shapes.LARGE], "rank": [1, 2, 3, 4], "data": ["ramp"]}
    drawn = [
        case for case in _plain_calls(SINGLE_PAD, 2500, seed, **held) if max(case.shape) >= 2**16
    ]
    return _one_of_each(sorted(drawn, key=lambda case: case.extent), present, long_axis)


def chains_by_fill(present: Sequence[Case], seed: str) -> Iterator[Case]:
    """Each chain in each mode, and with a fill of each sign, on which a rewrite's truth depends."""

    def mode_and_sign(case: Case) -> Hashable:
        return case.names, case.mode, case.value.real > 0, case.value.real < 0

    for names in CHAINS:
        if len(names) > 1 and "pad" in names:
            for modes in (["constant"], MODES[1:]):
                drawn = _plain_calls(names, 30, seed, mode=modes)
                yield from _one_of_each(drawn, present, mode_and_sign)


def few_channels(present: Sequence[Case], seed: str) -> Iterator[Case]:
    """Each style of padding on 1 to 8 channels, which leave each remainder of a vector.

    A trait lumps these counts together, though kernels have a tail for each.
    """

    def key(case: Case) -> Hashable:
        styles = [trait for trait in traits.of_geometry(case) if trait.name == "padding"]
        return case.names, len(case.shape), case.shape[1], *styles

    for op in ("conv", "max-pool", "average-pool", "conv-transpose"):
        simple = [case for case in present if case.names == (op,) and _is_bare(case)]
        seen = set(map(key, simple))
        held: dict[str, Sequence[Any]] = {"batch": ["1"], "dtype": ["float32"], "sizes": ["3 to 9"]}
        held["spatial axes"] = [1, 2] if op == "conv" else [2]
        drawn = examples(Biased((op,), _simple_odds, **held), 60, f"{seed} few channels")
        for channels in range(1, 9):
            for call in drawn[channels * 7 :] + drawn[: channels * 7]:  # each starts elsewhere
                shape = (1, channels, *call.shape[2:])
                case = edits.exact(call.but(shape=shape, options=()))
                if case and _is_bare(case) and key(case) not in seen:
                    seen.add(key(case))
                    yield case


def _is_bare(case: Case) -> bool:
    """A window in float32 that has some output, and no setting or group."""
    settings = (case.dtype, case.layout, case.observe, case.options)
    if settings != ("float32", "contiguous", "values", ()) or support.has_empty(case):
        return False
    return not case.ops[0].keys() & {"groups", "mode"}
