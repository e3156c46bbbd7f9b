"""Geometries past the sizes at which a float32 or a 32-bit index, or a 64-bit size, gives out."""

import math
import random
from collections.abc import Iterator

from padfuzz.generate.geometry import Geometry, parted


def overflowing(rng: random.Random) -> Iterator[Geometry]:
    """The output has 2^64 cells or more, and a sum or product that wraps comes out small."""
    for lead in (2, 1, 0):
        for count in (1, 2, 3):
            axes = [(rng.randint(3, 5), 0, 0) for _ in range(count)]
            axes[0] = (axes[0][0], 2**63 - 1, 2**63 - rng.randint(1, 2))
            yield parted([*[(1, 0, 0)] * lead, *axes])
        for count in (3, 2, 4):
            bits = -(-64 // count) + rng.randint(0, 1)
            for more in (0, 1):
                n, side = rng.choice((1, 2)), 2**bits + more
                before = rng.choice((0, side // 2))
                yield parted([*[(1, 0, 0)] * lead, *[(n, before, side - n - before)] * count])


def past(bits: int, rng: random.Random) -> Geometry:
    """Just over 2^bits cells in the input: in one row, in a plane, or over many small images."""
    cells = int(2**bits * rng.uniform(1.01, 1.05))
    side = math.isqrt(cells) + 1
    shape = rng.choice(((1, 1, cells), (1, 1, side, side), (cells // 4096 + 1, 4, 32, 32)))
    pads = [(rng.randint(0, 2), rng.randint(1, 2)) for _ in shape[2:]]
    return shape, ((0, 0), (0, 0), *pads)
