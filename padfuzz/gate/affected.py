"""Describe a node that a bug affects, and the input sizes at which it does."""

import re
from collections.abc import Callable, Mapping, Sequence

from padfuzz.gate.failures import SiteFailure
from padfuzz.model.affected import Affected
from padfuzz.report import words
from padfuzz.report.text import either
from padfuzz.sites.sizes import Axis, Point
from padfuzz.sites.survey import SitePlan

# Consecutive sizes that are tried along one axis. Within these bounds it is two periods of the
# model's strides, so that a pattern shows twice.
_FEWEST_SIZES = 8
_MOST_SIZES = 64


def node(
    survey: SitePlan, label: str, failures: Sequence[SiteFailure], passing: Sequence[Point]
) -> Affected:
    """`failures` are of one site and one finding. The first of them is described."""
    first = failures[0]
    sizes = survey.sizes
    found = Affected(
        model=first.site.model,
        node=first.site.node,
        call=survey.source.text(first.position, sizes.shapes(first.sized.point)),
        result=_result(label, first),
    )
    if first.sized.grown:  # no input that padfuzz tried led to this size
        found.failing = [f"data that gives its input a shape such as {list(first.shape)}"]
    elif sizes.axes:
        points = {failure.sized.point for failure in failures if not failure.sized.grown}
        found.failing = [sizes.words(point) for point in sorted(points)]
        found.passing = [sizes.words(point) for point in sorted(passing)]
    return found


def _result(label: str, failure: SiteFailure) -> str:
    """It names what ran, which may have neighbours, and may have been scaled down."""
    judgement = failure.judgement
    does = words.what_it_does(judgement.trial) if judgement.trial else judgement.detail
    return f"In {' then '.join(failure.ops)} on {list(failure.shape)}, {label} {does.rstrip('.')}."


def size_pattern(survey: SitePlan, start: Point, fails: Callable[[Point], bool]) -> str:
    """Go along each axis from sizes that pass, and say which of its sizes fail, or return ""."""
    length = min(max(2 * survey.period, _FEWEST_SIZES), _MOST_SIZES)
    axes = {axis.name: at for at, axis in enumerate(survey.sizes.axes) if axis.moves}
    found = []
    for name, at in axes.items():
        points = dict.fromkeys(survey.sizes.moved(start, n, name) for n in range(length))
        tried = {point[at]: fails(point) for point in points if survey.runs(point)}
        if any(tried.values()) and not all(tried.values()):
            rule = _rule(_axis_name(survey.sizes.axes[at]), tried)
            found.append(f"{rule} (tried {min(tried)} to {max(tried)})")
    if not found:
        return ""
    return f"Changing one size of {survey.sizes.words(start)}, it fails where {either(found)}."


def _axis_name(axis: Axis) -> str:
    """torch.export calls an open size s16 or the like, which its user has never seen."""
    return f"{axis.input}[{axis.at}]" if re.fullmatch(r"s\d+", axis.name) else axis.name


def _rule(name: str, tried: Mapping[int, bool]) -> str:
    """The failing sizes, by their remainders if those tell them from the passing ones."""
    failing = [size for size, failed in tried.items() if failed]
    for period in range(2, len(tried) // 2 + 1):
        remainders = sorted({size % period for size in failing})
        if all((size % period in remainders) == failed for size, failed in tried.items()):
            if period == 2:
                return f"{name} is {'odd' if remainders[0] else 'even'}"
            return f"{name} % {period} is {_ranges(remainders)}"
    return f"{name} is {_ranges(failing)}"


def _ranges(numbers: Sequence[int]) -> str:
    """As in "1 to 3 or 7"."""
    starts = [n for n in numbers if n - 1 not in numbers]
    ends = [n for n in numbers if n + 1 not in numbers]
    return either([str(a) if a == b else f"{a} to {b}" for a, b in zip(starts, ends)])
