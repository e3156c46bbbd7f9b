"""Pads past the sizes at which a float32 or a 32-bit index, or a 64-bit size, gives out."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

from padfuzz.generate.patterns import BLANK, SINGLE_PAD
from padfuzz.model.case import Case, Options
from padfuzz.model.draw import Draw
from padfuzz.model.ops import Pad
from padfuzz.model.ops.sides import Axes
from padfuzz.model.support import offered, outside, spellings
from padfuzz.model.values import dtype_of
from padfuzz_backends.contract import Contract

_FLOAT32_BITS = 24  # whole numbers past 2^24 are not all exact in it
_INT32_BITS = 31
_BITS = (_FLOAT32_BITS, _INT32_BITS)
_LARGE_INPUT = 2**30  # cells, past which the narrowest dtype is used to save memory


def cases(draw: Draw, contract: Contract) -> Iterator[list[Case]]:
    """Endless batches of huge pads.

    Refusing a size that overflows is free, so those come first, and then once in each spelling.
    The others take seconds each, so half of them get one spelling, by chance.
    """
    others = _other_spellings(contract)
    yield _built(_overflowing(draw), contract.modes, (), contract)
    untried = draw.shuffled(others)
    for bits, mode in itertools.cycle(itertools.product(_BITS, contract.modes)):
        if untried:
            yield _built(_overflowing(draw), contract.modes, untried.pop(), contract)
        options = draw.pick(others) if others and draw.one_in(2) else ()
        yield _built([_past(bits, draw)], [mode], options, contract)


def _other_spellings(contract: Contract) -> list[Options]:
    """Each differs from the default in one option. A huge input has no guard page."""
    listed = spellings(contract, SINGLE_PAD)
    return [((name, value),) for name in listed if name != "guard" for value in listed[name][1:]]


def _built(
    geometries: Iterable[Axes], modes: Sequence[str], options: Options, contract: Contract
) -> list[Case]:
    narrow = min(contract.dtypes, key=lambda dtype: (dtype == "bool", dtype_of(dtype).itemsize))
    ranks = offered(contract)["ranks"]
    built = []
    for axes, mode in itertools.product(geometries, modes):
        rank = min(ranks, key=lambda rank: abs(rank - len(axes)))
        axes = ([(1, 0, 0)] * rank + axes)[len(axes) :]
        shape = tuple(n for n, _, _ in axes)
        pad = Pad(tuple(axis[1:] for axis in axes), mode)
        dtype = narrow if math.prod(shape) > _LARGE_INPUT else contract.dtypes[0]
        chain = (pad.but(value=pad.plain_value(dtype)),)
        case = BLANK.but(shape=shape, dtype=dtype, chain=chain, observe="sample")
        built.append(case.but(options=options))
    return [
        c
        for c in built
        if c.extent > 2**_FLOAT32_BITS and not c.validation_error() and not outside(c, contract)
    ]


def _overflowing(draw: Draw) -> Iterator[Axes]:
    """The output has 2^64 cells or more, and a sum or product that wraps comes out small."""
    for leading_axes in (2, 1, 0):
        for count in (1, 2, 3):
            axes = [(draw.between(3, 5), 0, 0) for _ in range(count)]
            axes[0] = (axes[0][0], 2**63 - 1, 2**63 - draw.between(1, 2))
            yield [*[(1, 0, 0)] * leading_axes, *axes]
        for count in (3, 2, 4):
            bits = -(-64 // count) + draw.below(2)
            for more in (0, 1):
                n = draw.between(1, 2)
                side = 2**bits + more
                before = draw.pick((0, side // 2))
                yield [*[(1, 0, 0)] * leading_axes, *[(n, before, side - n - before)] * count]


def _past(bits: int, draw: Draw) -> Axes:
    """Just over 2^bits cells in the input: in one row, in a plane, or over many small images."""
    cells = 2**bits * draw.between(1010, 1050) // 1000
    side = math.isqrt(cells) + 1
    shape = draw.pick(((1, 1, cells), (1, 1, side, side), (cells // 4096 + 1, 4, 32, 32)))
    return [
        (n, draw.below(3), draw.between(1, 2)) if at > 1 else (n, 0, 0)
        for at, n in enumerate(shape)
    ]
