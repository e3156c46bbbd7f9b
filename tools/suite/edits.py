"""Give a case another dtype, layout, observation or spelling, and keep its result exact."""

from collections.abc import Mapping

from padfuzz.model import edit, support
from padfuzz.model.case import Case


def exact(case: Case) -> Case | None:
    """With smaller values if its sums need them. None if it is no valid case even so.

    Where it can be, it is small enough for the backends that convolve by Winograd's method.
    """
    fallback = None
    for one in (case, *edit.smaller_values(case)) if case.computes else (case,):
        if one.validation_error():
            continue
        if not support.too_rough(one):
            return one
        fallback = fallback or one
    return fallback


def with_settings(case: Case, settings: Mapping[str, str]) -> Case | None:
    """`settings` has a dtype, a layout and an observation. All else in it is an option."""
    options = dict(settings)
    dtype, layout, observe = (options.pop(name) for name in ("dtype", "layout", "observe"))
    if dtype != case.dtype:
        case = edit.with_dtype(case, dtype)
    spelling = tuple(sorted(options.items()))
    return exact(case.but(layout=layout, observe=observe, options=spelling))
