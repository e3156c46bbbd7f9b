"""Say in words which nodes and which input sizes a bug affects."""

from collections.abc import Callable, Mapping, Sequence

from padfuzz.report.text import either
from padfuzz.sites.sizes import Point
from padfuzz.sites.survey import SitePlan

_MOST_NAMED = 5  # in a list; the rest are counted
# Consecutive sizes that are tried along one axis. Within these bounds it is two periods of the
# model's strides, so that a pattern shows twice.
_FEWEST_SIZES = 8
_MOST_SIZES = 64


def listed(words: Sequence[str], joint: str = "and") -> str:
    if len(words) <= _MOST_NAMED:
        return either(list(words), joint)
    return either([*words[:_MOST_NAMED], f"{len(words) - _MOST_NAMED:,} more"], joint)


def nodes(names: Sequence[str], model: str) -> str:
    """The start of a sentence, which `sizes` continues."""
    within = f" in {model}" if model else ""
    noun = "nodes" if len(names) > 1 else "node"
    return f"It affects the model's {noun} {listed([repr(name) for name in names])}{within}"


def sizes(survey: SitePlan, tried: Mapping[Point, bool]) -> str:
    """The sizes that fail and pass. `tried` says for each point whether it failed."""
    if not survey.sizes.axes:
        return ""
    failing = [survey.sizes.words(point) for point, failed in tried.items() if failed]
    passing = [survey.sizes.words(point) for point, failed in tried.items() if not failed]
    if passing:
        return f", at {listed(failing)}, and not at {listed(passing, 'or')}"
    every = ", which is every size tried" if len(failing) > 1 else ""
    return f", at {listed(failing)}{every}"


def size_rules(survey: SitePlan, start: Point, fails: Callable[[Point], bool]) -> list[str]:
    """Go along each axis from sizes that pass, and say which of its sizes fail."""
    length = min(max(2 * survey.period, _FEWEST_SIZES), _MOST_SIZES)
    axes = {axis.name: at for at, axis in enumerate(survey.sizes.axes) if axis.moves}
    found = []
    for name, at in axes.items():
        points = dict.fromkeys(survey.sizes.moved(start, n, name) for n in range(length))
        tried = {point[at]: fails(point) for point in points if survey.runs(point)}
        if any(tried.values()) and not all(tried.values()):
            found.append(f"of {name} = {min(tried)} to {max(tried)}, {_rule(tried)}")
    return found


def _rule(tried: Mapping[int, bool]) -> str:
    """The failing sizes, by their remainders if those tell them from the passing ones."""
    failing = [size for size, failed in tried.items() if failed]
    for period in range(2, len(tried) // 2 + 1):
        remainders = sorted({size % period for size in failing})
        if all((size % period in remainders) == failed for size, failed in tried.items()):
            if period == 2:
                return f"the {'odd' if remainders[0] else 'even'} ones"
            return f"those that leave {_ranges(remainders, 'or')} when divided by {period}"
    return _ranges(failing, "and")


def _ranges(numbers: Sequence[int], joint: str) -> str:
    """As in "1 to 3 and 7"."""
    starts = [n for n in numbers if n - 1 not in numbers]
    ends = [n for n in numbers if n + 1 not in numbers]
    return either([str(a) if a == b else f"{a} to {b}" for a, b in zip(starts, ends)], joint)
