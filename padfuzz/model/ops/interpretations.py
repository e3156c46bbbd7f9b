"""What specifications leave open, its interpretations, and which of them a backend may take."""

from collections.abc import Iterable
from typing import NamedTuple


class Interpretation(NamedTuple):
    """One answer to an open question. Contracts name it by its id."""

    id: str
    question: str
    words: str  # completes "<backend> ..."
    opsets: range = range(100)  # that allow it; 0 stands for a library that has none
    unusual: bool = False  # torch and ONNX Runtime take another, and others have moved to it


Interpretations = tuple[Interpretation, ...]
BY_ID: dict[str, Interpretation] = {}


def _question(question: str, *answers: tuple[str, str] | Interpretation) -> Interpretations:
    interpretations = [
        a if isinstance(a, Interpretation) else Interpretation(a[0], "", a[1]) for a in answers
    ]
    BY_ID.update(
        {
            interpretation.id: interpretation._replace(question=question)
            for interpretation in interpretations
        }
    )
    return tuple(BY_ID[interpretation.id] for interpretation in interpretations)


PADS_FIRST, CROPS_FIRST = _question(
    "a pad beside a crop", ("pads-first", "pads first"), ("crops-first", "crops first")
)
_KEEPS = "keeps a last window that starts in the pad"
DROPS_LAST, DROPS_ALL, KEEPS_LAST, LP_KEEPS_LAST = _question(
    "a last window that starts in the pad",
    ("drops-last-window", "drops a last window that starts in the pad"),
    ("drops-empty-windows", "drops all windows that start in the pad"),
    Interpretation("keeps-last-window", "", _KEEPS, range(22), unusual=True),
    Interpretation(
        "lp-keeps-last-window", "", _KEEPS, unusual=True
    ),  # LpPool's text was never changed
)
SKIPS_OVERHANG, COUNTS_OVERHANG = _question(
    "the divisor of a window that overhangs the pad",
    ("skips-overhang", "leaves the overhang out of the divisor"),
    Interpretation("counts-overhang", "", "counts the overhang in the divisor", unusual=True),
)
_SHARES = "shares a negative pad between the sides"
CLAMPS, *HALVES = _question(
    "a negative total pad",
    ("clamps-pad", "takes a negative pad at the end"),
    ("halves-pad-down", _SHARES),
    ("halves-pad-inwards", _SHARES),
    ("halves-pad-up", _SHARES),
)
NEW_SIDE, OLD_SIDE = _question(
    "the odd cell before opset 11",
    ("odd-cell-as-now", "takes the odd cell off the side that opset 11 names"),
    Interpretation("odd-cell-as-then", "", "takes the odd cell off the other side", range(1, 11)),
)
FIXED_SIZE, ADDS_OUTPUT_PADDING = _question(
    "SAME with output_padding",
    ("same-size-fixed", "keeps SAME's size"),
    ("adds-output-padding", "adds output_padding"),
)
GROWS, DOES_NOT_GROW = _question(
    "SAME beyond the last tap", ("grows", "grows to SAME's size"), ("stays", "does not grow")
)
BY_PLANE, BY_TENSOR = _question(
    "column-major indices",
    ("columns-by-plane", "counts by columns within each plane"),
    ("columns-by-tensor", "counts by columns over the whole tensor"),
)


class Rules(NamedTuple):
    """What is known of a backend that changes the comparison."""

    opset: int = 0
    winograd: bool = False
    held: frozenset[Interpretation] = (
        frozenset()
    )  # each rules out the other answers to its question
    usual: bool = False  # no unusual interpretation is allowed
    control: str = ""  # the other call that holds it, as in "with its optimiser off"

    def allow(self, interpretations: Interpretations) -> bool:
        return all(map(self._allow, interpretations))

    def diverges(self, taken: Interpretations) -> bool:
        """Whether a result that took these is sound but unusual, and so a finding."""
        return any(one.unusual and one not in self.held for one in taken)

    def _allow(self, interpretation: Interpretation) -> bool:
        if interpretation in self.held:
            return True
        ruled_out = any(other.question == interpretation.question for other in self.held)
        return self.opset in interpretation.opsets and not (
            ruled_out or (interpretation.unusual and self.usual)
        )


ANY = Rules()


def words(interpretations: Iterable[Interpretation]) -> str:
    return " and ".join(dict.fromkeys(interpretation.words for interpretation in interpretations))
