"""Say which nodes and which input sizes a fault strikes."""

from collections.abc import Callable, Mapping, Sequence

from padfuzz.report.text import either
from padfuzz.sites.sizes import Point
from padfuzz.sites.survey import SitePlan

_NAMED = 5
_SWEPT = range(8, 65)  # sizes in a row, for one axis


def listed(words: Sequence[str], joint: str = "and") -> str:
    if len(words) <= _NAMED:
        return either(list(words), joint)
    return either([*words[:_NAMED], f"{len(words) - _NAMED:,} more"], joint)


def nodes(names: Sequence[str], model: str) -> str:
    within = f" in {model}" if model else ""
    noun = "nodes" if len(names) > 1 else "node"
    return f"It affects the model's {noun} {listed([*map(repr, names)])}{within}"


def sizes(survey: SitePlan, tried: Mapping[Point, bool]) -> str:
    """`tried` says for each point whether the fault showed."""
    if not survey.sizes.axes:
        return ""
    struck, spared = (
        [survey.sizes.words(p) for p in tried if tried[p] is b] for b in (True, False)
    )
    if not spared:
        every = ", which is every size tried" if len(struck) > 1 else ""
        return f", at {listed(struck)}{every}"
    return f", at {listed(struck)}, and not at {listed(spared, 'or')}"


def rules(survey: SitePlan, start: Point, fails: Callable[[Point], bool]) -> list[str]:
    """Go along each axis from sizes that pass, and say which of its sizes fail."""
    length, found = min(max(2 * survey.period, _SWEPT[0]), _SWEPT[-1]), []
    axes = {axis.name: at for at, axis in enumerate(survey.sizes.axes) if axis.moves}
    for name, at in axes.items():
        points = dict.fromkeys(survey.sizes.moved(start, n, name) for n in range(length))
        tried = {point[at]: fails(point) for point in points if survey.runs(point)}
        if any(tried.values()) and not all(tried.values()):
            found.append(f"of {name} = {min(tried)} to {max(tried)}, {_rule(tried)}")
    return found


def _rule(tried: Mapping[int, bool]) -> str:
    for period in range(2, len(tried) // 2 + 1):
        struck = sorted({n % period for n in tried if tried[n]})
        if all((n % period in struck) == failed for n, failed in tried.items()):
            if period == 2:
                return f"the {'odd' if struck[0] else 'even'} ones"
            return f"those that leave {_runs(struck, 'or')} when divided by {period}"
    return _runs([n for n in tried if tried[n]], "and")


def _runs(numbers: Sequence[int], joint: str) -> str:
    starts = [n for n in numbers if n - 1 not in numbers]
    ends = [n for n in numbers if n + 1 not in numbers]
    return either([str(a) if a == b else f"{a} to {b}" for a, b in zip(starts, ends)], joint)
