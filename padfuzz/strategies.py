"""Hypothesis strategies for padding, for padfuzz itself and for your own tests.

@given(cases(modes=["reflect"], classes=["ordinary"]))
def test_my_pad(case):
    actual = my_pad(case.input(), case.pads, case.mode, case.value)
    np.testing.assert_array_equal(actual, padfuzz.expected(case)[0])
"""

import functools
from collections.abc import Sequence

from hypothesis import strategies as st

from padfuzz.generate.geometry import GEOMETRIES, Geometry
from padfuzz.model import edit, oracle, values
from padfuzz.model.case import LAYOUT_RANKS, Case
from padfuzz.model.errors import BadInput
from padfuzz_backends.contract import DTYPES, LAYOUTS, MODES

__all__ = ["cases", "geometries"]


def geometries() -> st.SearchStrategy[Geometry]:
    """`(shape, pads)` pairs of rank 0 to 6: ordinary, oversize, cropped, empty, large, invalid."""
    return GEOMETRIES


def cases(
    *,
    modes: Sequence[str] = MODES,
    dtypes: Sequence[str] = DTYPES,
    layouts: Sequence[str] = LAYOUTS,
    classes: Sequence[str] = ("ordinary", "open", "invalid"),
) -> st.SearchStrategy[Case]:
    """Plain pad calls: `geometries()` crossed with modes, dtypes, data, fills and layouts."""
    for name, given, known in (
        ("modes", modes, MODES),
        ("dtypes", dtypes, DTYPES),
        ("layouts", layouts, LAYOUTS),
        ("classes", classes, tuple(oracle.Class)),
    ):
        if not given or not set(given) <= set(known):
            raise BadInput(f"{name} must be a list of some of: {', '.join(known)}")

    def build(geometry: Geometry, mode: str, layout: str, content: dict[str, object]) -> Case:
        case = Case((), ())._but(mode=mode, **content)
        if mode != "constant":
            case = case._but(value=values.zero(case.dtype))
        axes = [(n, *pair) for n, pair in zip(*geometry)]
        axes = [(2, 0, 0)] * (LAYOUT_RANKS[layout] - len(axes)) + axes
        case = edit.with_axes(case._but(layout=layout), axes)
        return case if oracle.classify(case) in classes else _recast(case, classes[0])

    parts = (st.sampled_from(modes), st.sampled_from(layouts), st.one_of(*map(_contents, dtypes)))
    return st.builds(build, GEOMETRIES, *parts)


@functools.cache
def _contents(dtype: str) -> st.SearchStrategy[dict[str, object]]:
    special = st.sampled_from(values.specials(dtype))
    data = st.sampled_from(["ramp", "negative"]) | st.lists(special, min_size=1, max_size=8).map(
        tuple
    )
    fill = st.just(values.plain_fill(dtype)) | special
    return st.fixed_dictionaries({"dtype": st.just(dtype), "data": data, "value": fill})


def _recast(case: Case, wanted: str) -> Case:
    """Bend a case into a class: filtering would throw most draws away."""
    limits = [oracle.largest_pad(case.mode, n) for n in case.shape]
    axes = [
        (n, int(min(abs(b), top)), int(min(abs(a), top)))
        for top, (n, b, a) in zip(limits, edit.axes_of(case))
    ]
    if wanted != "ordinary":
        n, before, _ = axes.pop() if axes else (1, 0, 0)
        n = max(n, 1)
        axes.append((n, before, -1 if wanted == "open" else -n - before - 1))
    return edit.with_axes(case, axes)
