"""A padding call whose arguments do not fit together. It must be refused, and never crash.

If a library gives one a meaning, as NumPy does to one pair of pads, its contract lacks that call.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from pydantic import StrictStr

from padfuzz.model import spelling
from padfuzz.model.draw import Draw, Offer, Traits
from padfuzz.model.ops.base import Choices, Class, Feature, Form, Pads, Shape, Sizes
from padfuzz.model.ops.interpretations import ANY, Rules
from padfuzz.model.ops.standalone import StandaloneOp
from padfuzz_backends.contract import MODES

_WRONG = {
    "length": "pads for the wrong number of axes",
    "odd": "an odd number of pads",
    "fill": "a fill that is no scalar",
    "gradient": "a gradient of the wrong shape",
}
_MOST_AXES = 32
_TINY = ((1,), (1, 1), (2, 1), (5, 1), (0, 1), (1, 1, 1), (3,))


@dataclass(frozen=True)
class Malformed(StandaloneOp):
    wrong: StrictStr
    pads: Pads = ()  # of the last axes; if "odd", without its last number
    mode: StrictStr = "constant"
    # The shape of the fill, or of the forward pass's input. The case's own input is then the
    # gradient, so that a kernel which reads past it meets the guard page.
    other: Sizes = ()

    name = "malformed"
    title = "a malformed call"
    malformed = True
    function_names = ("pad",)
    dtypes = ("float32", "float64")
    per_axis: ClassVar = {"pads": (0, 0), "other": 1}
    choices: ClassVar[Choices] = {"mode": MODES}
    ranks = range(1, 6)
    spellings = ("entry",)
    patterns: ClassVar = {"malformed": 2}
    # The plain values reach a kernel. The others are mostly stopped by the first check.
    traits: ClassVar[Offer] = {
        "wrong": ("gradient", "length", "odd", "fill"),
        "mode": ("edge", "reflect", "constant", "wrap", "symmetric"),
    }

    @property
    def pad_mode(self) -> str:
        return self.mode

    def settled(self, x: Form) -> Self:
        return self.but(mode=spelling.mode(self.mode))

    def validation_error(self, x: Form) -> str:
        rank = len(x.shape)
        count = len(self.pads)
        for name, known in (("wrong", tuple(_WRONG)), ("mode", MODES)):
            if getattr(self, name) not in known:
                return f"{name}: {getattr(self, name)!r:.40} is not one of {', '.join(known)}"
        if not rank:
            return "shape: its input needs at least one axis"
        if max(count, len(self.other)) > _MOST_AXES:
            return f"pads and other: each has at most {_MOST_AXES} entries"
        if min([*self.other, *itertools.chain(*self.pads)], default=0) < 0:
            return "pads and other: neither holds a negative number"
        if bool(self.other) != (self.wrong in ("fill", "gradient")):
            return "other: a wrong fill or gradient needs one, and nothing else takes one"
        if self.wrong == "length" and count == rank:
            return "pads: one pair for each axis is the right number"
        if self.wrong == "odd" and not count:
            return "pads: needs a pair to leave a number off"
        if self.wrong == "fill":
            return self._fill_error(rank)
        if self.wrong == "gradient":
            return self._gradient_error(x)
        return ""

    def _fill_error(self, rank: int) -> str:
        if self.mode != "constant" or len(self.pads) != rank:
            return "wrong: a fill needs constant mode, and a pair of pads for each axis"
        if self.other[-1:] in ((1,), (2,)):
            return "other: a last size of 1 or 2 is a fill for each side"
        return ""

    def _gradient_error(self, x: Form) -> str:
        if 0 in self.other:
            return "other: the forward pass needs an input that has cells"
        if not 1 <= len(self.pads) <= len(self.other):
            return f"pads: needs 1 to {len(self.other)} pairs"
        if self.padded == x.shape:
            return "other: the gradient has the right shape for it"
        return ""

    @property
    def padded(self) -> Shape:
        """The shape that a gradient should have."""
        more = [0] * (len(self.other) - len(self.pads)) + [sum(pair) for pair in self.pads]
        return tuple(n + extra for n, extra in zip(self.other, more))

    def category(self, x: Form, rules: Rules = ANY) -> Class:
        return Class.INVALID

    def why_invalid(self, x: Form) -> str:
        count = len(self.pads)
        shape = list(self.other)
        return {
            "length": f"The call takes no list of {2 * count} pads for rank {len(x.shape)}",
            "odd": f"Each axis takes two pads, and the call has {2 * count - 1}",
            "fill": f"The fill has shape {shape}, which is not a scalar's",
            "gradient": f"An input of shape {shape} is padded to {list(self.padded)}, and the "
            f"gradient has shape {list(x.shape)}",
        }[self.wrong]

    def extent(self, x: Form) -> int:
        reach = max(map(sum, self.pads), default=0)
        return max(math.prod([(n or 1) + reach for n in shape]) for shape in (x.shape, self.other))

    def pads_anything(self, x: Form) -> bool:
        """Its pads belong to no axis, so it has no `padding`. It is a padding call all the same."""
        return True

    @classmethod
    def draw(cls, draw: Draw, x: Form, traits: Traits) -> Self | None:
        wrong = traits["wrong"]
        rank = len(x.shape)
        # Kernels pad up to three axes, so a longer list would meet no other check.
        usual = [min(max(count, 1), 3) for count in (rank - 1, rank - 2, rank - 1, rank, 1)]
        counts = {"length": list(range(rank + 3)), "fill": [rank]}.get(wrong, usual)
        pads = tuple([(draw.below(3), draw.below(3)) for _ in range(draw.pick(counts))])
        if wrong == "fill":
            return cls(wrong, pads, "constant", draw.pick(((3,), (0,), (1, 3), (2, 4), x.shape)))
        if wrong != "gradient":
            return cls(wrong, pads, traits["mode"])
        # From the input that would suit it, since a kernel may check some sizes and not others.
        less = [0] * (rank - len(pads)) + [sum(pair) for pair in pads]
        shape = [max(n - extra, 1) for n, extra in zip(x.shape, less)]
        at = draw.pick((0, draw.below(rank), rank))  # an axis is changed, added or dropped there
        shape[at : at + draw.pick((1, 1, 0))] = [draw.pick((2, 1, 3, 5, 9))][: draw.pick((1, 1, 0))]
        return cls(wrong, pads, traits["mode"], tuple(shape))

    def with_axes(self, sources: Sequence[int | None]) -> Self:
        """Its lists do not go with the input's axes."""
        return self

    def simpler(self, x: Form) -> Iterator[tuple[Shape, Self]]:
        shapes = _TINY if self.other else ((),)
        for count, given, shape in itertools.product(range(3), _TINY, shapes):
            yield given, self.but(pads=((0, 0),) * count, other=shape)
        for pads in (self.pads, self.pads[1:], self.pads[:-1]):
            for axis in range(len(x.shape) + 1):
                given, shape = (sizes[:axis] + sizes[axis + 1 :] for sizes in (x.shape, self.other))
                yield given, self.but(pads=pads, other=shape)
                yield x.shape, self.but(pads=pads, other=shape)


def _is(wrong: str) -> Feature:
    return Feature(wrong, _WRONG[wrong], lambda op, x: op.wrong == wrong, notable=True)


def _forward(op: Malformed, x: Form) -> Shape:
    return op.other if op.wrong == "gradient" else x.shape


def _fits_on_padded_axes(op: Malformed, x: Form) -> bool:
    """A kernel finds them after a batch and channels, or at any other rank after channels."""
    lead = 2 if len(op.other) == len(op.pads) + 2 else 1
    sizes = [n + sum(pair) for n, pair in zip(op.other[lead:], op.pads)]
    given = list(x.shape[lead:][: len(op.pads)])
    return op.wrong == "gradient" and len(sizes) == len(op.pads) and sizes == given


Malformed.features = (
    Feature("mode", "{} only", lambda op, x: op.mode, negated="not {}"),
    *map(_is, _WRONG),
    Feature("pairs", "the number of pairs of pads", lambda op, x: len(op.pads)),
    Feature(
        "spare",
        "the number of axes without pads",
        lambda op, x: len(_forward(op, x)) - len(op.pads),
    ),
    Feature("fits_padded", "the right sizes on the axes that a kernel pads", _fits_on_padded_axes),
    Feature(
        "other_rank",
        "a gradient of another rank",
        lambda op, x: len(_forward(op, x)) != len(x.shape),
    ),
    Feature(
        "too_small",
        "a gradient with too few cells",
        lambda op, x: op.wrong == "gradient" and math.prod(x.shape) < math.prod(op.padded),
    ),
)
