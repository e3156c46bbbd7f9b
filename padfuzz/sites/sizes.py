"""The open sizes of a model's inputs, and what `--input` says of them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from padfuzz.model import spelling
from padfuzz.model.errors import BadInput
from padfuzz.sites.source import Declared, Shapes

STAND_IN = 64
_RANGE = re.compile(r"(\d+)\s*(?:\.\.|:)\s*(\d+)")
Bounds = tuple[int, int]
Given = Mapping[str, Sequence[Bounds]]
Point = tuple[int, ...]  # a size for each open axis


def from_flags(flags: Sequence[str]) -> Given:
    given: dict[str, list[Bounds]] = {}
    for flag in flags:
        name, _, sizes = flag.rpartition("=")
        if not name or name.strip() in given:
            raise BadInput(f"--input: give each input once, as NAME=1,3,224,224, not {flag!r:.60}")
        given[name.strip()] = bounds(name.strip(), sizes)
    return given


def bounds(name: str, sizes: str | Sequence[int | Bounds]) -> list[Bounds]:
    """Read text such as `1,3,64..160,64:160`, or sizes and (least, most) pairs."""
    if isinstance(sizes, str):
        ends = [_RANGE.sub(end, sizes) for end in (r"\1", r"\2")]
        if ":" in ends[0] or "." in ends[0].removeprefix("torch."):
            raise BadInput(f"--input: {name}: write a range as 64..160, not {sizes!r:.60}")
        pairs = list(zip(*(spelling.integers("--input", end) for end in ends)))
    else:
        pairs = [tuple(size) if isinstance(size, Sequence) else (size, size) for size in sizes]
    for pair in pairs:
        if len(pair) != 2 or not all(isinstance(n, int) for n in pair):
            raise BadInput(f"--input: {name}: {pair!r:.40} is not a size or a (least, most) pair")
        if pair[0] < 0:
            raise BadInput(f"--input: {name}: no size may be negative")
        if pair[0] > pair[1]:
            raise BadInput(f"--input: {name}: the range {pair[0]}..{pair[1]} runs backwards")
    return pairs


@dataclass(frozen=True)
class Axis:
    input: str
    at: int
    name: str
    batch: bool
    bounds: Bounds | None = None  # None if the user has not said

    @property
    def moves(self) -> bool:
        """Whether its size is varied, to reach each remainder by a stride."""
        return not self.batch and (self.bounds is None or self.bounds[0] < self.bounds[1])

    def holds(self, size: int) -> bool:
        return self.bounds is None or self.bounds[0] <= size <= self.bounds[1]


class Sizes:
    """The open axes of a model's inputs. Raises BadInput if an input cannot have a given shape."""

    def __init__(self, declared: Declared, given: Given, examples: Mapping[str, int]) -> None:
        self._examples = examples
        self._declared = {
            name: ("",) * len(given[name]) if sizes is None else sizes
            for name, sizes in declared.items()
            if sizes is not None or name in given
        }
        axes = []
        for name, sizes in self._declared.items():
            if name in given:
                _check(name, sizes, given[name])
            for at, size in enumerate(sizes):
                if isinstance(size, str):
                    said = given[name][at] if name in given else None
                    batch = not at and len(sizes) > 1
                    axes.append(Axis(name, at, size or f"{name}[{at}]", batch, said))
        # Axes of one name have one size, so what is said of one holds for the others.
        named = {axis.name: axis.bounds for axis in axes if axis.bounds}
        batches = {axis.name for axis in axes if axis.batch}
        self.axes = [
            replace(one, batch=one.name in batches, bounds=one.bounds or named.get(one.name))
            for one in axes
        ]
        self.given = bool(named)  # the user has said what some open size may be

    def start(self, level: int = 0) -> Point:
        """Return sizes to start from. Each level is larger or rounder, for models that need it."""

        def size(axis: Axis) -> int:
            if axis.bounds is None:
                usual = self._examples.get(axis.name, 1 if axis.batch else STAND_IN)
                return usual if axis.batch else usual << level
            rounded = -(-axis.bounds[0] >> level) << level
            return rounded if axis.moves and axis.holds(rounded) else axis.bounds[0]

        return tuple(map(size, self.axes))

    def moved(self, point: Point, offset: int, name: str = "") -> Point:
        """Add `offset` on the axes of that name, or else on all that can move so far."""
        sizes = []
        for axis, n in zip(self.axes, point):
            can_move = axis.moves and name in ("", axis.name) and axis.holds(n + offset)
            sizes.append(n + offset if can_move else n)
        return tuple(sizes)

    def far(self, point: Point) -> Point:
        """The other end of each range, and twice each stand-in."""
        return tuple(axis.bounds[1] if axis.bounds else 2 * n for axis, n in zip(self.axes, point))

    def lowest(self, point: Point) -> Point:
        """The low end of each range. Stand-ins stay as they are."""
        return tuple(axis.bounds[0] if axis.bounds else n for axis, n in zip(self.axes, point))

    def highest(self, point: Point) -> Point:
        return tuple(axis.bounds[1] if axis.bounds else n for axis, n in zip(self.axes, point))

    def grown(self, point: Point, offset: int) -> Point:
        """Add `offset` on each axis that moves, but stop at the end of its range."""
        sizes = []
        for axis, n in zip(self.axes, point):
            most = axis.bounds[1] if axis.bounds else n + offset
            sizes.append(min(n + offset, most) if axis.moves else n)
        return tuple(sizes)

    def room(self, point: Point) -> int:
        """The offset that takes every axis that moves to its far end."""
        ends = zip(self.axes, point, self.far(point))
        return max((end - n for axis, n, end in ends if axis.moves), default=0)

    def wider(self, point: Point) -> Point:
        """One more on the last moving axis of each input, since two inputs may have to match."""
        last = {axis.input: axis.name for axis in self.axes if axis.moves}
        for name in dict.fromkeys(last.values()):
            point = self.moved(point, 1, name)
        return point

    def pin(self, at: int, size: int) -> None:
        self.axes[at] = replace(self.axes[at], bounds=(size, size))

    def shapes(self, point: Point) -> Shapes:
        sizes = iter(point)
        return tuple(
            (name, tuple(next(sizes) if isinstance(n, str) else n for n in shape))
            for name, shape in self._declared.items()
        )

    def words(self, point: Point) -> str:
        """The open inputs, as `--input` takes them."""
        return " ".join(self._assignments(point))

    def flags(self, point: Point) -> str:
        return " ".join(f"--input {one}" for one in self._assignments(point))

    def _assignments(self, point: Point) -> list[str]:
        opened = {axis.input for axis in self.axes}
        return [f"{k}={','.join(map(str, v))}" for k, v in self.shapes(point) if k in opened]


def _check(name: str, sizes: Sequence[int | str], given: Sequence[Bounds]) -> None:
    fixed = [(n, pair) for n, pair in zip(sizes, given) if isinstance(n, int)]
    if len(sizes) != len(given) or any(pair != (n, n) for n, pair in fixed):
        own = ", ".join("?" if isinstance(n, str) else str(n) for n in sizes)
        said = ", ".join(str(low) if low == high else f"{low}..{high}" for low, high in given)
        raise BadInput(f"--input: {name} has the shape [{own}], not [{said}]")
