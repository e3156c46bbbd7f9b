"""Hypothesis strategies for padding, for padfuzz itself and for your own tests.

@given(cases(modes=["reflect"], classes=["ordinary"]))
def test_my_pad(case):
    actual = my_pad(case.input(), case.pads, case.mode, case.value)
    np.testing.assert_array_equal(actual, padfuzz.expected(case)[0])
"""

import functools
from collections.abc import Sequence
from typing import Any

from hypothesis import strategies as st

from padfuzz.generate.geometry import GEOMETRIES, Geometry, parted, recast
from padfuzz.model import values
from padfuzz.model.case import LAYOUT_RANKS, Case
from padfuzz.model.errors import BadInput
from padfuzz.model.ops import sides
from padfuzz.model.ops.base import Class
from padfuzz_backends.contract import DTYPES, LAYOUTS, MODES, PLAIN_LAYOUTS

__all__ = ["cases", "geometries"]


def geometries() -> st.SearchStrategy[Geometry]:
    """`(shape, pads)` pairs of rank 0 to 6: ordinary, oversize, cropped, empty, large, invalid."""
    return GEOMETRIES


def cases(
    *,
    modes: Sequence[str] = MODES,
    dtypes: Sequence[str] = DTYPES,
    layouts: Sequence[str] = PLAIN_LAYOUTS,
    classes: Sequence[str] = ("ordinary", "open", "invalid"),
) -> st.SearchStrategy[Case]:
    """Plain pad calls: `geometries()` crossed with modes, dtypes, data, fills and layouts."""
    for name, given, known in (
        ("modes", modes, MODES),
        ("dtypes", dtypes, DTYPES),
        ("layouts", layouts, LAYOUTS),
        ("classes", classes, tuple(Class)),
    ):
        if not given or not set(given) <= set(known):
            raise BadInput(f"{name} must be a list of some of: {', '.join(known)}")

    def build(geometry: Geometry, mode: str, layout: str, content: dict[str, Any]) -> Case:
        value = content["value"] if mode == "constant" else values.zero(content["dtype"])
        axes = [(n, *pair) for n, pair in zip(*geometry)]
        axes = [(2, 0, 0)] * (LAYOUT_RANKS[layout] - len(axes)) + axes
        if sides.classify(*parted(axes), mode) not in classes:
            axes = recast(axes, mode, classes[0])
        return Case(*parted(axes), mode, content["dtype"], value, content["data"], layout)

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
