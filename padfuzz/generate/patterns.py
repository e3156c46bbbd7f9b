"""A pattern is a chain of operators' names. This turns one, with its traits, into cases."""

import cmath
import functools
import random
from collections.abc import Sequence
from typing import Any, NamedTuple

from padfuzz.generate import shapes
from padfuzz.model import edit, pins, values
from padfuzz.model.case import GRADIENT_DTYPES, LAYOUT_RANKS, Case, Options, training_error
from padfuzz.model.draw import Draw, Offer, Traits
from padfuzz.model.observed import OBSERVED
from padfuzz.model.ops import OPS, Pad
from padfuzz.model.ops.base import Chain, Form, Op, Shape
from padfuzz.model.ops.standalone import StandaloneOp
from padfuzz.model.ops.window import IN_THE_PAD, NEGATIVE, Window
from padfuzz.model.pins import NO_PINS, Pins
from padfuzz.model.support import offered, too_rough
from padfuzz_backends.contract import Contract

Names = tuple[str, ...]
BLANK = Case((), ())
SINGLE_PAD = ("pad",)
CASE, OPTIONS, FIRST_OPERATOR = range(3)  # positions in `Pattern.offers`
NEUTRAL = "the next window's own"  # a sort of fill: the only one that can be folded into it
_USUAL_RANKS = (3, 1, 2, 4, 5, 6, 0)
_SHUFFLES = 64  # orders of a dtype's special values that a search draws from


class Recipe(NamedTuple):
    """The traits of the input and the call, and of each operator."""

    case: Traits
    ops: Sequence[Traits]
    options: Options


def patterns(ops: Sequence[str], longest: int) -> dict[Names, int]:
    """The patterns that can be made of `ops`, each with its share of a search."""
    every = {tuple(text.split()): n for op in OPS.values() for text, n in op.patterns.items()}
    if set(ops) == {"pad"}:
        longest = 1  # `--only pad` means single pads
    return {k: n for k, n in every.items() if set(k) <= set(ops) and len(k) <= longest}


class Pattern:
    """`offers` has the traits of the case, then the options, and then those of each operator."""

    def __init__(
        self, names: Names, whole: Contract, observes: Sequence[str], pinned: Pins = NO_PINS
    ) -> None:
        self.names = names
        self.is_single_pad = names == SINGLE_PAD
        self._contract = contract = whole.for_chain(names)
        self._kinds = [OPS[name] for name in names]
        self._standalone = first if issubclass(first := self._kinds[0], StandaloneOp) else None
        observes = [one for one in observes if self._can_observe(one)]
        backward = all(OBSERVED[one].backward for one in observes)
        own: dict[str, Sequence[Any]] = {
            "dtype": [d for d in _dtypes(names, contract) if d in GRADIENT_DTYPES or not backward],
            "layout": contract.layouts,
            "observe": observes,
        }
        if self.is_single_pad:
            own |= {"rank": _ranks(contract), "sizes": shapes.SIZES}
            own["data"] = ("ramp", "negative", "special values")
        elif self._standalone:
            ranks = [rank for rank in _ranks(contract) if rank in self._standalone.ranks]
            own |= {"rank": ranks, "sizes": shapes.STANDALONE_SIZES, "data": ("mixed", "ramp")}
        else:  # all-negative data tells a pool that pads with 0 from one that does not
            own |= {**shapes.IMAGES, "data": ("mixed", "negative", "ramp")}
        each = [dict(kind.traits_in(names)) for kind in self._kinds]
        for kind, offer in zip(self._kinds, each):
            if "mode" in offer:
                modes = (*kind.own_modes, *whole.for_chain([kind.name]).modes)
                offer["mode"] = [mode for mode in offer["mode"] if mode in modes]
            if kind.name in contract.crops and NEGATIVE not in offer["padding"]:
                offer["padding"] = (*offer["padding"], NEGATIVE)
        self.offers: list[Offer] = [own, pins.offers(names, whole, pinned), *each]

    @property
    def only_pads(self) -> bool:
        """Whether it is a single pad, in one of the usual modes or one of NumPy's."""
        return len(self._kinds) == 1 and self._kinds[0].only_pads

    @property
    def modes(self) -> Sequence[str]:
        """The modes of its first operator."""
        return self.offers[FIRST_OPERATOR].get("mode", ())

    def recipe(self, chosen: Sequence[Traits]) -> Recipe:
        """From a value for each trait of `offers`."""
        case, options, *ops = chosen
        defaults = self._contract.options
        changed = [(name, value) for name, value in options.items() if value != defaults[name][0]]
        return Recipe(case, ops, tuple(sorted(changed)))

    def plain_recipe(self, mode: str) -> Recipe:
        """The recipe with every trait plain, but for the first operator's mode."""
        traits = [{name: own[0] for name, own in offer.items()} for offer in self.offers]
        traits[FIRST_OPERATOR]["mode"] = mode
        return self.recipe(traits)

    def any_recipe(self, draw: Draw) -> Recipe:
        """A random recipe, in which each trait is left plain half of the time."""
        return self.recipe(
            [
                {name: draw.pick(own) if draw.one_in(2) else own[0] for name, own in offer.items()}
                for offer in self.offers
            ]
        )

    def case(self, draw: Draw, recipe: Recipe) -> Case | None:
        """A case with those traits, or None if they conflict. It may be outside the contract."""
        traits = recipe.case
        dtype = traits["dtype"]
        data = traits["data"]
        shape = shapes.any_shape(draw, traits) if "rank" in traits else shapes.image(draw, traits)
        if len(shape) < LAYOUT_RANKS[traits["layout"]]:
            return None
        if not (drawn := self._chain(draw, Form(shape, dtype), recipe.ops)):
            return None
        shape, chain = drawn
        if data == "special values":
            data = draw.pick(_shuffles(dtype, self._contract.nonfinite))
        case = BLANK.but(
            shape=shape,
            dtype=dtype,
            data=data,
            layout=traits["layout"],
            chain=chain,
            observe=traits["observe"],
            options=recipe.options,
        )
        return case if self.is_single_pad and case.observe == "values" else self._exact(case)

    def _can_observe(self, observe: str) -> bool:
        if OBSERVED[observe].of_weights:
            return not training_error(self._kinds)
        return observe == "values" or not self._standalone

    def _chain(self, draw: Draw, x: Form, ops: Sequence[Traits]) -> tuple[Shape, Chain] | None:
        if self.is_single_pad:
            pad = Pad.draw(draw, x, ops[0])
            return (x.shape, (self._on_allowed_axes(pad),)) if pad else None
        if self._standalone:
            alone = self._standalone.draw(draw, x, ops[0])
            return (x.shape, (alone,)) if alone and not alone.validation_error(x) else None
        first = x
        chain = list[Op]()
        for kind, traits in zip(self._kinds, ops):
            sound = len(x.shape) >= 3 and x.shape[0] >= 0 and min(x.shape[1:]) >= 1
            if not (sound and x.dtype in kind.dtypes and (op := kind.draw(draw, x, traits))):
                return None
            if chain and ops[len(chain) - 1].get("fill") == NEUTRAL:
                chain[-1] = _filled_for(op, chain[-1], x.dtype)
            in_the_pad = traits.get("padding") == IN_THE_PAD
            if in_the_pad and isinstance(op, Window) and isinstance(chain[-1], Pad):
                chain[-1] = _below(chain[-1], op.kernel)
                if not (padded := _through(chain, first)):
                    return None
                op = op.resized(x, padded)
                x = padded
            if any(more := op.shortfall(x, traits)) and len(x.shape) == len(first.shape):
                first = Form(tuple(map(sum, zip(first.shape, more))), first.dtype)
                if not (grown := _through(chain, first)):
                    return None
                op = op.resized(x, grown)
                x = grown
            if not chain:
                x = first = Form(op.input_for(x.shape), x.dtype)
            if op.validation_error(x):
                return None
            chain.append(op)
            x = op.output(x)
        return first.shape, tuple(chain)

    def _on_allowed_axes(self, pad: Pad) -> Pad:
        """The pad on only the allowed axes. If none is left padded, a pair moves to the last."""
        allowed = self._contract.axes
        rank = len(pad.pads)
        if allowed is None:
            return pad
        free = [at for at in range(rank) if at in allowed or at - rank in allowed]
        pads = [pair if at in free else (0, 0) for at, pair in enumerate(pad.pads)]
        if free and not any(map(any, pads)):
            pads[free[-1]] = max(pad.pads, key=any)
        return pad.but(pads=tuple(pads))

    def _exact(self, case: Case) -> Case | None:
        """The case, with smaller data and weights if its sums would be too large to judge."""
        if self._is_exact(case):
            return case
        if not case.computes:
            return None
        return next(filter(self._is_exact, edit.smaller_values(case)), None)

    def _is_exact(self, case: Case) -> bool:
        return not case.validation_error() and not (self._contract.winograd and too_rough(case))


def _filled_for(window: Op, pad: Op, dtype: str) -> Op:
    if not isinstance(window, Window) or pad.pad_mode != "constant":
        return pad
    return pad.but(value=values.hold(window.neutral_fill(dtype), dtype))


def _below(pad: Pad, kernel: Shape) -> Pad:
    """As an exporter writes a window's padding: on its own axes, and less than the kernel."""
    sizes = zip(pad.pads, (1, 1, *kernel))
    return pad.but(pads=tuple([(min(b, k - 1), min(a, k - 1)) for (b, a), k in sizes]))


def _through(chain: Sequence[Op], x: Form) -> Form | None:
    """The form of the chain's output, or None if an operator cannot take its input."""
    for op in chain:
        if op.validation_error(x):
            return None
        x = op.output(x)
    return x


def _dtypes(names: Names, contract: Contract) -> list[str]:
    """The input's dtypes: those that every operator takes, up to the first that converts."""
    dtypes = list(contract.dtypes)
    for name in names:
        takes = contract.takes.get(name, OPS[name].dtypes)
        dtypes = [dtype for dtype in dtypes if dtype in takes and dtype in OPS[name].dtypes]
        if OPS[name].converts:
            break
    return dtypes


def _ranks(contract: Contract) -> list[int]:
    ranks = offered(contract)["ranks"]
    usual = [rank for rank in _USUAL_RANKS if rank in ranks]
    return [
        *usual,
        *(rank for rank in ranks if rank > max(_USUAL_RANKS) and (contract.ranks or not usual)),
    ]


@functools.cache
def _shuffles(dtype: str, nonfinite: bool) -> list[values.Data]:
    rng = random.Random(dtype)
    specials = [value for value in values.specials(dtype) if nonfinite or cmath.isfinite(value)]
    return [tuple(rng.sample(specials, len(specials))) for _ in range(_SHUFFLES)]
