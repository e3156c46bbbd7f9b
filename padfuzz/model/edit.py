"""Edits that keep a case's fields consistent. The generator, minimiser and probes share them."""

from collections.abc import Iterable

from padfuzz.model import oracle, values
from padfuzz.model.case import LAYOUT_RANKS, OPERATOR_ROUTES, Case

Axis = tuple[int, int, int]  # size, before, after


def axes_of(case: Case) -> list[Axis]:
    return [(n, before, after) for n, (before, after) in zip(case.shape, case.pads)]


def with_axes(case: Case, axes: Iterable[Axis]) -> Case:
    axes = list(axes)
    shape, pads = tuple([axis[0] for axis in axes]), tuple([axis[1:] for axis in axes])
    layout = case.layout if len(axes) >= LAYOUT_RANKS[case.layout] else "contiguous"
    window = case.window
    if window and ("padding", "same") in case.options:
        window = tuple(before + after + 1 for before, after in pads[2:])
    elif window:
        spatial = max(len(axes) - 2, 0)
        window = ((1,) * spatial + window)[len(window) :]
    return case._but(shape=shape, pads=pads, layout=layout, window=window)


def with_axis(case: Case, index: int, axis: Axis) -> Case:
    axes = axes_of(case)
    axes[index] = axis
    return with_axes(case, axes)


def without_axis(case: Case, index: int) -> Case:
    smaller = with_axes(case, (axis for at, axis in enumerate(axes_of(case)) if at != index))
    if case.window and index >= 2:
        return smaller._but(window=case.window[: index - 2] + case.window[index - 1 :])
    return smaller


def without_pads(case: Case) -> Case:
    """The operator alone, on what the pad would have given it."""
    alone = with_option(case, "padding", None)._but(mode="constant")
    return with_axes(alone, [(n, 0, 0) for n in case.padded_shape])


def plain_value(case: Case) -> values.Scalar:
    fills = case.mode == "constant" and not case.window
    return values.plain_fill(case.dtype) if fills else values.zero(case.dtype)


def with_plain_values(case: Case) -> Case:
    return case._but(data="ramp", value=plain_value(case))


def with_mode(case: Case, mode: str) -> Case:
    other = case._but(mode=mode)
    return other._but(value=plain_value(other)) if mode != case.mode else case


def with_dtype(case: Case, dtype: str) -> Case:
    """Values that the new dtype cannot hold give way to plain ones."""
    other = case._but(dtype=dtype)
    kept = () if has_plain_value(case) else values.held([case.value], dtype)
    data = case.data if isinstance(case.data, str) else values.held(list(case.data), dtype)
    return other._but(value=kept[0] if kept else plain_value(other), data=data or "ramp")


def with_route(case: Case, route: str) -> Case:
    """Only ever leaves the operator routes, since entering one needs a window."""
    if route in OPERATOR_ROUTES:
        return case._but(route=route)
    other = case._but(route=route, window=())
    return with_option(other, "padding", None) if case.window else other


def with_option(case: Case, name: str, value: str | None) -> Case:
    options = [pair for pair in case.options if pair[0] != name]
    return case._but(options=tuple(sorted(options + ([(name, value)] if value else []))))


def has_plain_value(case: Case) -> bool:
    return repr(case.value) == repr(plain_value(case))


def grown_to_fit(case: Case) -> Case:
    """Lengthen the axes whose pads are oversize, until they are not."""
    extra = case.mode == "reflect"
    return with_axes(
        case,
        (
            (max(b, a) + extra if n and max(b, a) > oracle.largest_pad(case.mode, n) else n, b, a)
            for n, b, a in axes_of(case)
        ),
    )
