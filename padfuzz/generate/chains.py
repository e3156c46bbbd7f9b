"""Chains of operators, in the patterns that each operator offers."""

import random
from collections.abc import Sequence

from padfuzz.generate.choices import BLANK, Choices
from padfuzz.model import edit, features
from padfuzz.model.case import Case, work
from padfuzz.model.ops import OPS
from padfuzz.model.ops.base import Chain, Class, Form, Op, Shape
from padfuzz.model.ops.pad import Pad
from padfuzz.model.ops.window import Window
from padfuzz.model.support import outside

# Libraries choose their algorithm by size: vector kernels and blocked layouts start at 4, 8 or 16
# channels, and have tails and second blocks.
_BLOCKS, _TAILS = (8, 8, 8, 16, 16, 16, 16, 32, 32, 48, 64), (5, 7, 9, 15, 17, 31, 33, 63, 65)
_CHANNELS = (*(1, 1, 1, 2, 2, 3, 3, 4) * 3, *_BLOCKS, *_TAILS)
_SIZES = (1, 2, 3, 3, 4, 4, 5, 5, 6, 7, 8, 9)
_WIDTHS = (7, 8, 9, 12, 14, 15, 16, 17, 28, 31, 32, 33, 63, 64, 65, 129)
MOST_WORK = 600_000  # multiplications, so that the oracle takes about a millisecond
_TRIES = 40
_HANDED_OVER = 0.4  # the share of windows after a Pad that leave all padding to it
_STEPS = (-2, -1, 0, 1, 1, 2, 3, 4, 5)
# All-negative data tells a pool that pads with 0 from one that does not.
_DATA = ("mixed", "mixed", "mixed", "negative", "negative", "ramp")


def draw_shape(rng: random.Random) -> Shape:
    sizes = rng.choices(_SIZES, k=rng.choice((1, 1, 2, 2, 2, 2, 3)))
    if len(sizes) < 3 and rng.random() < 0.25:
        sizes[-1 if rng.random() < 0.8 else 0] = rng.choice(_WIDTHS)
    batch = 0 if rng.random() < 0.02 else rng.choice((1, 1, 1, 2, 3))
    return batch, rng.choice(_CHANNELS), *sizes


def draw_chain(rng: random.Random, names: Sequence[str], x: Form) -> Chain | None:
    chain: list[Op] = []
    first = x
    for name in names:
        sound = len(x.shape) >= 3 and x.shape[0] >= 0 and min(x.shape[1:]) >= 1
        if not sound or x.dtype not in OPS[name].dtypes:
            return None
        op = OPS[name].draw(rng, x).settled(x)
        if len(chain) == 1 and rng.random() < _HANDED_OVER and (pair := _handed_over(chain[0], op)):
            chain, op = [pair[0]], pair[1]
            x = pair[0].output(first)
        x = x if chain else x._replace(shape=op.input_for(x.shape))
        if op.flaw(x):
            return None
        chain.append(op)
        x = op.output(x)
    return tuple(chain)


def _handed_over(pad: Op, window: Op) -> tuple[Op, Op] | None:
    """As exporters write it: the Pad holds the window's padding, so it is below the kernel."""
    if not (isinstance(pad, Pad) and isinstance(window, Window)):
        return None
    spatial = [
        (min(before, k - 1), min(after, k - 1))
        for (before, after), k in zip(pad.pads[2:], window.kernel)
    ]
    unpadded = window.but(pads=((0, 0),) * len(spatial), auto_pad="NOTSET")
    return pad.but(pads=((0, 0), (0, 0), *spatial)), unpadded


class Chains:
    def __init__(self, choices: Choices) -> None:
        self._choices, contract, ops = choices, choices.contract, choices.scope.ops
        self.patterns = {
            tuple(names): share
            for op in OPS.values()
            for pattern, share in op.patterns.items()
            if set(names := pattern.split()) <= set(ops) and len(names) <= contract.longest
        }
        if set(ops) == {"pad"}:  # which stands for lone pads
            self.patterns = {}

    def draw(self, observe: str) -> Case | None:
        """None if no case of the pattern that came up fits the contract."""
        choices = self._choices
        rng = choices.rng
        (names,) = rng.choices(list(self.patterns), list(self.patterns.values()))
        dtypes = self._dtypes(names)
        for _ in range(_TRIES if dtypes else 0):
            dtype = dtypes[0] if rng.random() < 0.7 else choices.pick(dtypes)
            x = Form(draw_shape(rng), dtype)
            if not (chain := draw_chain(rng, names, x)):
                continue
            data = choices.pick(_DATA)
            case = BLANK._but(
                dtype=dtype, data=data, layout=choices.layout(len(x.shape)), observe=observe
            )
            case = edit.with_chain(case._but(options=choices.spelling(0.5, 0.4)), chain, x.shape)
            case = case._but(observe="values") if observe != "values" and case.flaw() else case
            if self._wanted(case):
                return case
        return None

    def resized(self, case: Case, count: int) -> list[Case]:
        """The case and others like it, whose sizes leave other remainders by its strides.

        Where sizes can be left open the others share a model, which must not keep one's pads.
        """
        choices, first = self._choices, case
        if "open" in choices.contract.options.get("shapes", ()):
            case = edit.with_option(case, "shapes", "open")
        batch, channels, *sizes = case.shape
        family = []
        for _ in range(count):
            shape = choices.pick((1, batch)), channels, *[n + choices.pick(_STEPS) for n in sizes]
            family.append(case._but(shape=shape, data=choices.pick(_DATA)))
        return list(dict.fromkeys([first, *filter(self._wanted, family)]))

    def _wanted(self, case: Case) -> bool:
        if case.flaw() or outside(case, self._choices.contract) or work(case) > MOST_WORK:
            return False
        share = 0.1 if "no_window" in features.openings(case) else 0.5
        return case.category is Class.ORDINARY or self._choices.rng.random() < share

    def _dtypes(self, names: Sequence[str]) -> list[str]:
        """Of the input: those that every operator takes, up to the first that converts."""
        contract, dtypes = self._choices.contract, list(self._choices.contract.dtypes)
        for name in names:
            takes = contract.takes.get(name, OPS[name].dtypes)
            dtypes = [dtype for dtype in dtypes if dtype in takes and dtype in OPS[name].dtypes]
            if OPS[name].converts:
                break
        plain = [dtype for dtype in dtypes if dtype in _PLAIN]
        return plain or dtypes


_PLAIN = ("float32", "float64", "float16", "int32", "int64", "int8", "uint8")
