"""How much a Pad adds or takes, by sort. Most sorts go by the length of the axis."""

from collections.abc import Sequence

from padfuzz.model.draw import Draw
from padfuzz.model.ops.base import Pads, Shape
from padfuzz.model.ops.sides import largest_pad

Rule = tuple[int, int]  # a pad of times * n + plus, for an axis of n cells


def _plain(*numbers: int) -> list[Rule]:
    return [(0, number) for number in numbers]


_FEW = _plain(1, 0, 1, 2, 0, 1, 2, 3)
_UP_TO_N = [*_plain(0, 1, 4, 5, 8), (1, -1), (1, -1), (1, -2), (1, 0), (1, 0)]
_BEYOND = [
    (1, 1),
    (1, 0),
    (1, 2),
    (2, -2),
    (2, -1),
    (2, 0),
    (2, 1),
    (3, 1),
    (4, -1),
    (4, 0),
    (7, 2),
]
_CROPS = [*_plain(-1, -1, -2, -3), (-1, 1), (-1, 0)]
# For each sort: one side's rules, the other's, and whether the pads are kept ordinary.
_RULES: dict[str, tuple[Sequence[Rule], Sequence[Rule], bool]] = {
    "a few": (_plain(1, 1, 2, 3), _FEW, True),
    "equal": (_plain(1, 2), (), True),
    "none": (_plain(0), _plain(0), True),
    "up to the axis": (_UP_TO_N, _UP_TO_N, True),
    "0 to 19": (_plain(*range(20)), _plain(*range(20)), True),
    "beyond the axis": (_BEYOND, [*_FEW[:4], *_BEYOND], False),
    "hundreds": (_plain(17, 64, 128, 255, 256, 257, 400) * 4 + _plain(65537), _FEW, False),
    "a crop": (_CROPS, [*_plain(0, 0, 0), *_CROPS], False),
    "a pad beside a crop": (_CROPS, [*_plain(1, 1, 2, 3), (1, -1), (1, 0), (1, 1)], False),
    "-5 to 6": (
        _plain(*sorted(range(-5, 7), key=abs)),
        _plain(*sorted(range(-5, 7), key=abs)),
        False,
    ),
    "a crop past the axis": ([(-1, -1), (-1, -2), (-2, 0)], _plain(0, 0, -1, 1, 2, 4), False),
}
SORTS = tuple(_RULES)
CLASSES = {
    sort: ("ordinary",) if ordinary else ("ordinary", "open", "invalid")
    for sort, (_, _, ordinary) in _RULES.items()
}
AXES = ("after the first two", "the last", "one", "all")


def pads(draw: Draw, shape: Shape, mode: str, sort: str, which: str) -> Pads:
    """One axis has pads of the sort, most often the longest. The others have a few."""
    rank = len(shape)
    first = {"after the first two": min(2, rank - 1), "the last": rank - 1}.get(which, 0)
    if draw.one_in(3):
        own = draw.between(first, rank - 1)
    else:
        own = shape.index(0 if 0 in shape[first:] else max(shape[first:]), first)
    one, other, ordinary = _RULES[sort]
    drawn = [(0, 0)] * rank
    pick = draw.pick
    alike = sort in ("equal", "none")
    times, plus = pick(one)
    for axis in (own,) if which == "one" else range(first, rank):
        n = shape[axis]
        if alike:
            before = after = plus
        elif axis == own:
            before = times * n + plus
            (times, plus) = pick(other)
            after = times * n + plus
            if draw.one_in(2):
                before, after = after, before
        else:
            before, after = pick(_BESIDE if rank < 5 else _BESIDE[:6])
        if ordinary or axis != own:
            most = largest_pad(mode, n)
            before = 0 if before < 0 else before if before <= most else int(most)
            after = 0 if after < 0 else after if after <= most else int(most)
        drawn[axis] = before, after
    return tuple(drawn)


_BESIDE = (
    (0, 0),
    (1, 1),
    (0, 1),
    (1, 0),
    (0, 0),
    (1, 2),
    (2, 1),
    (2, 2),
    (0, 2),
    (3, 0),
    (1, 1),
    (2, 3),
)
