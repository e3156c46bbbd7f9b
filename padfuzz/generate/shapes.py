"""The shapes of inputs: of any rank for a single pad, and (N, C, ...) for all else."""

from collections.abc import Sequence

from padfuzz.model.draw import Draw, Offer, Traits
from padfuzz.model.ops.base import Shape

_SMALL = (2, 1, 3, 4, 5, 2, 3, 4, 1, 6, 7)
_VECTORS = (8, 7, 9, 12, 14, 15, 16, 17, 24, 28, 31, 32, 33, 48, 63, 64, 65, 100, 127, 128, 129)
_LONG = (255, 256, 257, 258, 300, 511, 513, 1023, 1024, 1025, 2049, 4097)
# A size past 2^16 is past 2^15 too, so most are, with each remainder by 16.
_HUGE = (2**15, 2**15 + 1, 2**15 - 1, *(2**16 + d for d in range(-1, 17)), 70001)
# Channels and sides of the activations of common networks.
_ACTIVATIONS = ((3, 224), (3, 299), (32, 112), (64, 56), (128, 28), (256, 14), (512, 7), (96, 35))
_ROOM = 600  # cells beside the axis of interest, which most faults do not need
_LITTLE_ROOM = 40  # with no more cells than this left, further axes are 1 to 3 long
LARGE = "over 2^15 cells"
# The axis of interest.
_SIZES: dict[str, Sequence[int]] = {
    "small": _SMALL,
    "around a vector's width": _VECTORS,
    "8 to 135": range(8, 136),
    "around 256": range(240, 273),  # each remainder by 32
    "long": _LONG,
    "an empty axis": (0,),
}
SIZES = (*_SIZES, "an empty batch", "an image", LARGE)
STANDALONE_SIZES = ("small", "around a vector's width", "an empty axis", "an empty batch")


def any_shape(draw: Draw, traits: Traits) -> Shape:
    rank = traits["rank"]
    sort = traits["sizes"]
    pick = draw.pick
    if sort == LARGE and rank:
        return _large(draw, rank)
    own = pick(_SIZES.get(sort, _SMALL))
    shape = []
    room = _ROOM // (own // 8 + 1)
    for _ in range(rank - 1):
        shape.append(size := pick(_SMALL if room > _LITTLE_ROOM else (1, 2, 1, 3)))
        room //= size + 2
    if rank:
        shape.insert(max(rank - 1 - pick((0, 1, 0, 2, 0, 0, 3, 5)), 0), own)
    # An empty axis may grow in a mode that copies only if another axis stays empty.
    if sort == "an empty batch" or (sort == "an empty axis" and draw.one_in(4)):
        shape[:1] = [0][:rank]
    elif sort == "an image" and rank > 1:
        shape[-3:] = [pick((1, 3, 3, 4, 8, 16)), draw.between(4, 16), draw.between(4, 16)][-rank:]
        shape[:-3] = [1] * (rank - 3)
    return tuple(shape)


def _large(draw: Draw, rank: int) -> Shape:
    """One long axis, or a plane of 2^16 cells, or the activations of a network."""
    shape = [draw.pick((1, 1, 2)) if at < 2 else 1 for at in range(rank)]
    sort = draw.below(min(rank, 3))
    if sort == 0:
        shape[draw.below(rank)] = draw.pick(_HUGE)
    elif sort == 1:
        shape[-2:] = [draw.pick((256, 257, 260, 224, 300)) for _ in range(2)]
    else:
        channels, side = draw.pick(_ACTIVATIONS)
        shape = [*[1] * (rank - 3), channels, side, side]
    return tuple(shape)


# Libraries choose their algorithm by size: vector kernels and blocked layouts start at 4, 8 or 16
# channels, and have tails and second blocks.
_CHANNELS = {
    "1 to 4": (1, 2, 1, 2, 3, 4),
    "a multiple of 8": (8, 8, 16, 16, 16, 32, 32, 48, 64),
    "beside a multiple of 8": (7, 5, 9, 15, 17, 31, 33, 63, 65),
}
_SIDES = {"3 to 9": (3, 4, 3, 4, 5, 5, 6, 7, 8, 9), "1 to 3": (1, 2, 3), "wide": (1, 2, 3, 4, 5)}
_SIDES_OF_A_VOLUME = 6  # three spatial axes take only the first few, to keep the case small
_BATCHES = {"1": (1,), "several": (2, 3), "empty": (0,)}
IMAGES: Offer = {
    "spatial axes": (2, 1, 3),
    "batch": tuple(_BATCHES),
    "channels": tuple(_CHANNELS),
    "sizes": tuple(_SIDES),
}


def image(draw: Draw, traits: Traits) -> Shape:
    count = traits["spatial axes"]
    sides = _SIDES[traits["sizes"]]
    if count >= 3:
        sides = sides[:_SIDES_OF_A_VOLUME]
    sizes = [draw.pick(sides) for _ in range(count)]
    if traits["sizes"] == "wide":
        sizes[0 if draw.one_in(5) else -1] = draw.pick(_VECTORS)
    return draw.pick(_BATCHES[traits["batch"]]), draw.pick(_CHANNELS[traits["channels"]]), *sizes
