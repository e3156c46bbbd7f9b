"""Make a geometry into a lone pad that a backend's contract covers."""

import functools
import random

from padfuzz.generate.choices import BLANK, Choices
from padfuzz.generate.geometry import Geometry, parted, recast
from padfuzz.model import values
from padfuzz.model.case import Case
from padfuzz.model.features import boundary
from padfuzz.model.ops import Pad
from padfuzz.model.ops.base import Form
from padfuzz.model.ops.sides import classify
from padfuzz.model.support import offered


@functools.cache
def _fills(dtype: str) -> tuple[values.Scalar, ...]:
    usual = values.held([-3, 100, 2.5, -3 + 2j], dtype)
    return (*[values.plain_fill(dtype)] * 3, *usual)


@functools.cache
def _shuffles(dtype: str) -> list[values.Data]:
    rng, specials = random.Random(dtype), values.specials(dtype)
    return [tuple(rng.sample(specials, len(specials))) for _ in range(200)]


def _uniform(geometry: Geometry, pad: int) -> Geometry:
    """One pad on every side, so that a fault in the order of pads cannot hide another."""
    shape = tuple(max(n % 20, pad + 1) for n in geometry[0][-4:])
    return shape, ((pad, pad),) * len(shape)


class Outline:
    """A geometry in one mode. What follows from those is worked out once for all its cases."""

    def __init__(self, geometry: Geometry, mode: str) -> None:
        shape, pads = geometry
        self.pad = Pad(pads, mode)
        self.out = tuple([n + before + after for n, (before, after) in zip(shape, pads)])
        self.shape, self.boundary = shape, boundary(shape, pads, mode)
        self.known = {
            "shape": shape,
            "pads": pads,
            "mode": mode,
            "names": ("pad",),
            "computes": False,
            "category": classify(shape, pads, mode),
            "boundary": self.boundary,
        }


class LonePads:
    def __init__(self, choices: Choices) -> None:
        self._choices, self._contract, self._rng = choices, choices.contract, choices.rng
        self._ranks = offered(self._contract)["ranks"]
        self._unlimited = choices.scope.any_geometry
        gaps, dtypes = self._contract.gaps, self._contract.dtypes
        self._dtypes = {
            mode: [dtype for dtype in dtypes if dtype not in gaps.get(mode, ())] or list(dtypes)
            for mode in self._contract.modes
        }

    def build(self, geometry: Geometry, mode: str, observe: str) -> Case:
        # A fast backend meets uniform pads by chance.
        if not self._choices.fast and self._rng.random() < 0.15:
            geometry = _uniform(geometry, self._rng.randint(1, 2))
        return self.filled(Outline(self.fitted(geometry, mode), mode), observe)

    def filled(self, outline: Outline, observe: str) -> Case:
        rng, choices, pad = self._rng, self._choices, outline.pad
        shape, mode, edge = outline.shape, pad.mode, outline.boundary
        dtype = self._dtype(observe, mode, edge)
        observe = observe if observe != "gradient" or dtype in _DIFFERENTIABLE else "values"
        value, roll = values.zero(dtype), rng.random()
        if observe == "gradient":
            roll = max(roll, 0.15)  # distinct data shows which reading the output took
        content: values.Data = "ramp"
        if roll < 0.15:
            content = rng.choice(_shuffles(dtype))
        elif roll < 0.27:
            content = "negative"
        if mode == "constant":
            value = rng.choice(values.specials(dtype) if rng.random() < 0.4 else _fills(dtype))
        choices.steering.tried[observe, mode, dtype, edge] += 1
        return BLANK._but(
            **outline.known,
            padding=(pad.pads, mode, value),
            forms=(Form(shape, dtype), Form(outline.out, dtype)),
            dtype=dtype,
            data=content,
            layout=choices.layout(len(shape)),
            chain=(pad.but(value=value),),
            observe=observe,
            options=choices.spelling(choices.respell),
        )

    def _dtype(self, observe: str, mode: str, edge: str) -> str:
        choices, dtypes = self._choices, self._dtypes[mode]
        if observe == "gradient":
            dtypes = [dtype for dtype in dtypes if dtype in _DIFFERENTIABLE] or dtypes
        usual = 0.3 if choices.fast else 0.5
        if self._rng.random() < usual:
            return dtypes[0]
        first, second = choices.pick(dtypes), choices.pick(dtypes)
        tried = choices.steering.tried
        return (
            first
            if tried[observe, mode, first, edge] <= tried[observe, mode, second, edge]
            else second
        )

    def fitted(self, geometry: Geometry, mode: str) -> Geometry:
        """The nearest geometry that the contract covers. It keeps the axes of most interest."""
        contract = self._contract
        if self._unlimited and mode not in contract.batched and len(geometry[0]) in self._ranks:
            return geometry
        axes = [(n or 1 - contract.empty, *pair) for n, pair in zip(*geometry)]
        batched = mode in contract.batched
        ranks = [r for r in (2, 3, 4, 5) if r in self._ranks] if batched else self._ranks
        wanted = len(axes) + (batched and 0 < len(axes) < 4 and any(axes[0][1:]))
        nearest = wanted in ranks or not ranks
        rank = wanted if nearest else min(ranks, key=lambda r: (abs(r - wanted), -r))
        axes[:0] = [(self._rng.choice((1, 1, 2, 3)), 0, 0) for _ in range(rank - len(axes))]
        while len(axes) > rank:
            axes.remove(min(axes, key=lambda axis: (any(axis[1:]), axis[0])))
        free = [
            at
            for at in range(max(1, rank - 3) * batched, rank)
            if contract.axes is None or at in contract.axes or at - rank in contract.axes
        ]
        for at in (at for at in range(rank) if at not in free and any(axes[at][1:])):
            spare = next((other for other in free[::-1] if not any(axes[other][1:])), at)
            axes[at], axes[spare] = axes[spare], axes[at]
            axes[at] = axes[at][0], 0, 0
        if classify(*parted(axes), mode) not in contract.classes:
            axes = recast(axes, mode, contract.classes[0], free[-1] if free else -1)
        return parted(axes)


_DIFFERENTIABLE = ("float32", "float64")
