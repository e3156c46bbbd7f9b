"""Make a geometry into a case that a backend's contract covers."""

import functools
import math
import random
from collections.abc import Sequence

from padfuzz.generate.coverage import Steering, boundary
from padfuzz.generate.geometry import Geometry
from padfuzz.model import values
from padfuzz.model.case import LAYOUT_RANKS, OPERATOR_ROUTES, Case, same_padding
from padfuzz_backends.contract import Contract

# Per thousand cases. On a fast backend the other routes cost ten to a hundred plain pads each.
_ROUTE_SHARES = {"pad": 900, "gradient": 60, "module": 20, "shape-inference": 30, "conv": 15}
_SLOW_SHARES = {"pad": 50, "gradient": 20, "conv": 25}
_TOGETHER_SHARES = {"pad": 70, "gradient": 8, "conv": 20}  # there a gradient costs three pads
_CONV_OPTIONS = ("padding", "format")
# Vector kernels and blocked layouts start at 4, 8 or 16 channels, and have tails and second blocks.
_CHANNELS = (1, 1, 2, 2, 3, 3, 4, 5, 8, 8, 8, 16, 16, 16, 17, 32)
_TAPS = (1, 1, 1, 1, 2, 2, 2, 3, 3, 3, 3, 4, 5, 7)
_CHEAP_OPENING = 60  # cases in the cheap spelling, so that a short run reaches every class
BLANK = Case((), ())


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


class Dresser:
    def __init__(self, contract: Contract, steering: Steering, rng: random.Random) -> None:
        self.contract, self._steering, self._rng = contract, steering, rng
        self._fast = contract.pace == "fast"
        shares = _ROUTE_SHARES if self._fast else _SLOW_SHARES
        shares = _TOGETHER_SHARES if contract.together else shares
        self._routes = [route for route in contract.routes for _ in range(shares.get(route, 5))]
        self._dtypes = {
            mode: [dtype for dtype in contract.dtypes if dtype not in contract.gaps.get(mode, ())]
            for mode in contract.modes
        }
        # Each new combination of options defeats a library's caches, so more options get less.
        self._respell = 0.25 / max(len(contract.options), 1) if self._fast else 0.5
        self._begun, self._thrifty = 0, False

    def route(self) -> str:
        """Begin a case. Its rivals share a route and a price, or novelty would favour the dear."""
        if self.contract.cheap:
            self._begun += 1
            share = 0.965 if self.contract.together else 0.75
            self._thrifty = self._begun <= _CHEAP_OPENING or self._rng.random() < share
        return self._pick(self._routes)

    def dress(self, geometry: Geometry, mode: str, route: str) -> Case | None:
        # A fast backend meets uniform pads by chance.
        if not self._fast and route not in OPERATOR_ROUTES and self._rng.random() < 0.15:
            geometry = _uniform(geometry, self._rng.randint(1, 2))
        fitted = geometry if route in OPERATOR_ROUTES else self.fitted(geometry, mode)
        return self.dress_fitted(fitted, mode, route, boundary(*fitted, mode))

    def dress_fitted(self, geometry: Geometry, mode: str, route: str, edge: str) -> Case | None:
        """`edge` is the geometry's boundary class."""
        if route in OPERATOR_ROUTES:
            case = self._with_operator(geometry, mode, route)
            return None if case.flaw() else case
        rng, (shape, pads) = self._rng, geometry
        dtype = self._dtype(route, mode, edge)
        value, layout = values.zero(dtype), "contiguous"
        roll = rng.random()
        if route == "gradient":
            roll = max(roll, 0.15)  # distinct data shows which reading the output took
        content: values.Data = "ramp"
        if roll < 0.15:
            content = rng.choice(_shuffles(dtype))
        elif roll < 0.27:
            content = "negative"
        if mode == "constant":
            value = rng.choice(values.specials(dtype) if rng.random() < 0.4 else _fills(dtype))
        if rng.random() < 0.3:
            layout = self._pick(self.contract.layouts)
            layout = layout if len(shape) >= LAYOUT_RANKS[layout] else "contiguous"
        return BLANK._but(
            shape=shape, pads=pads, mode=mode, dtype=dtype, value=value, data=content,
            layout=layout, route=route, options=self._options(route, self._respell),
        )  # fmt: skip

    def priced(self, case: Case) -> Case:
        """A case from elsewhere, in the cheap spelling if the last one begun was."""
        cheap = self.contract.cheap if self._thrifty else {}
        return case._but(options=tuple(sorted({**dict(case.options), **cheap}.items())))

    def _pick(self, choices: Sequence[str]) -> str:
        """What has always been declined still gets the odd try."""
        for _ in range(12):
            choice = choices[int(self._rng.random() * len(choices))]
            if choice not in self._steering.futile:
                break
        return choice

    def _dtype(self, route: str, mode: str, edge: str) -> str:
        dtypes = self._dtypes[mode]
        if route == "gradient":
            dtypes = [dtype for dtype in dtypes if dtype in ("float32", "float64")]
        usual = 0.3 if self._fast else 0.5
        if self._rng.random() < usual and dtypes[0] not in self._steering.futile:
            return dtypes[0]
        first, second = self._pick(dtypes), self._pick(dtypes)
        tried = self._steering.tried
        return (
            first if tried[route, mode, first, edge] <= tried[route, mode, second, edge] else second
        )

    def fitted(self, geometry: Geometry, mode: str) -> Geometry:
        shape, pads = geometry
        low, high = self.contract.min_rank, self.contract.max_rank
        batched = mode in self.contract.batched
        if batched:
            low, high = max(low, 2), min(high, 5)
            if pads and len(shape) < 4 and pads[0] != (0, 0):
                low = len(shape) + 1
        if not low <= len(shape) <= high:
            lead = tuple(self._rng.choice((1, 1, 2)) for _ in range(low - len(shape)))
            shape, pads = (lead + shape)[-high:], (((0, 0),) * len(lead) + pads)[-high:]
        if batched:
            batch = max(1, len(shape) - 3)
            pads = ((0, 0),) * batch + pads[batch:]
        return shape, pads

    def _options(self, route: str, share: float) -> tuple[tuple[str, str], ...]:
        rng, chosen = self._rng, {}
        if rng.random() < share:
            for name, choices in self.contract.options.items():
                choice = rng.choice(choices)
                if choice != choices[0] and (route == "conv" or name not in _CONV_OPTIONS):
                    chosen[name] = choice
        if self._thrifty:
            chosen.update(self.contract.cheap)
        return tuple(sorted(chosen.items())) if chosen else ()

    def _with_operator(self, geometry: Geometry, mode: str, route: str) -> Case:
        rng = self._rng
        axes = [(n, *pair) for n, pair in zip(*geometry)][-rng.choice((1, 2, 2, 2, 3)) :]
        axes = [(n % 20 or 3, int(math.fmod(b, 7)), int(math.fmod(a, 7))) for n, b, a in axes]
        if rng.random() < 0.4:  # an operator's own padding is a few cells, of either sign
            low = -3 if route == "conv" or rng.random() < 0.2 else 0
            axes = [(n + 3, rng.randint(low, 3), rng.randint(low, 3)) for n, _, _ in axes]
        if route == "conv" and rng.random() < (0.7 if self.contract.batched else 0.15):
            axes = [(n, abs(b or a), abs(b or a)) for n, b, a in axes]
        # Optimisers fold only a pad of zeros, so that gets most of the cases.
        zeros = rng.random() < (0.3 if route == "conv" and self.contract.batched else 0.7)
        mode = "constant" if zeros and "constant" in self.contract.modes else mode
        fill = (
            rng.choice((0.0, 0.0, 0.0, 7.0, -3.0))
            if mode == "constant" and route != "conv"
            else 0.0
        )
        taps = (1, 2, 2, 4) if route == "pad-averagepool" else _TAPS
        window = tuple(
            min(rng.choice(taps), n + b + a + route.endswith("pool")) for n, b, a in axes
        )
        options = self._options(route, 0.4)
        pads = ((0, 0), (0, 0), *(axis[1:] for axis in axes))
        if ("padding", "same") in options:
            pads = same_padding(window)
        elif route != "conv" and rng.random() < 0.1:  # which no optimiser may fold
            pads = ((rng.randint(0, 1), 1), (0, int(route != "pad-conv")), *pads[2:])
        lead = (rng.choice((1, 1, 2)), rng.choice(_CHANNELS))
        return BLANK._but(
            shape=(*lead, *(axis[0] for axis in axes)), pads=pads, mode=mode, value=fill,
            data=rng.choice(("ramp", "negative")), route=route, window=window, options=options,
        )  # fmt: skip
