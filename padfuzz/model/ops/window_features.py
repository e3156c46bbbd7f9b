"""The features of a sliding window, from which triggers are made."""

from collections.abc import Callable

from padfuzz.model.ops import sides
from padfuzz.model.ops.base import Feature, Form
from padfuzz.model.ops.pad import on_axes
from padfuzz.model.ops.window import NO_WINDOW, Window


def _any_axis(test: Callable[..., object]) -> Callable[[Window, Form], bool]:
    """Whether `test` holds of some axis's size, two pads, kernel, stride and reach."""
    return lambda op, x: any(
        [test(*axis, *rest) for axis, *rest in zip(op.axes(x), op.kernel, op.strides, op.reach)]
    )


_SHARED = [
    "padded",
    "crop",
    "crop_before",
    "crop_after",
    "before",
    "after",
    "unequal",
    "both_sides",
    "last_two_unequal",
    "mixed_signs",
    "crop_then_pad",
    "odd_total",
    "over_n",
    "before_larger",
    "after_larger",
    "last_padded",
    "padded_axes",
    "largest",
    "largest_before",
    "largest_after",
    "last_before",
    "last_after",
    "height_before",
    "height_after",
]
FEATURES = (
    Feature("auto_pad", "auto_pad {}", lambda op, x: op.auto_pad),
    Feature(
        "strided",
        "a stride above 1",
        lambda op, x: max(op.strides) > 1,
        notable=True,
        attribute="stride > 1",
        onnx_attribute="strides > 1",
    ),
    Feature(
        "dilated",
        "a dilation above 1",
        lambda op, x: max(op.dilations) > 1,
        notable=True,
        attribute="dilation > 1",
        onnx_attribute="dilations > 1",
    ),
    Feature("wide", "a kernel above 1", lambda op, x: op.taps > 1),
    *(on_axes(feature) for feature in sides.FEATURES if feature.id in _SHARED),
    Feature(
        "reads_padding",
        "a window that reads padding",
        _any_axis(lambda n, b, a, k, s, r: b > 0 or a > (n + b + a - r) % s),
    ),
    Feature("spread", "a dilated kernel above 1", _any_axis(lambda n, b, a, k, s, r: r > k)),
    Feature(
        "pad_from_kernel",
        "a pad as large as the kernel",
        _any_axis(lambda n, b, a, k, s, r: max(b, a) >= k),
    ),
    Feature(
        "pad_from_reach",
        "a pad as large as the dilated kernel",
        _any_axis(lambda n, b, a, k, s, r: max(b, a) >= r),
    ),
    Feature(
        "pad_over_half",
        "a pad above half the kernel",
        _any_axis(lambda n, b, a, k, s, r: max(b, a) > k // 2),
    ),
    Feature(
        "stride_over_reach",
        "a stride above the dilated kernel",
        _any_axis(lambda n, b, a, k, s, r: s > r),
    ),
    Feature(
        "reach_over_input",
        "a window larger than the unpadded axis",
        _any_axis(lambda n, b, a, k, s, r: r > n),
    ),
    Feature(
        "remainder",
        "a stride that leaves cells over at the end",
        _any_axis(lambda n, b, a, k, s, r: (n + b + a - r) % s),
    ),
    Feature(
        "uneven",
        "an axis that is not a multiple of its stride",
        _any_axis(lambda n, b, a, k, s, r: n % s),
    ),
    Feature("even_kernel", "a kernel of even size", _any_axis(lambda n, b, a, k, s, r: k % 2 == 0)),
    Feature(
        "undecided",
        "windows whose places the specification leaves open",
        lambda op, x: op.undecided(x),
        opens=True,
    ),
    Feature("no_window", NO_WINDOW, lambda op, x: op.no_window(x), notable=True, opens=True),
    Feature("square", "a kernel of one size on every axis", lambda op, x: len(set(op.kernel)) == 1),
    Feature("spatial", "the number of spatial axes", lambda op, x: len(op.kernel)),
    Feature("kernel", "the largest kernel size", lambda op, x: max(op.kernel)),
    Feature("stride", "the largest stride", lambda op, x: max(op.strides)),
    Feature("dilation", "the largest dilation", lambda op, x: max(op.dilations)),
    Feature("last_kernel", "the last axis's kernel size", lambda op, x: op.kernel[-1]),
    Feature("last_stride", "the last axis's stride", lambda op, x: op.strides[-1]),
    Feature("last_dilation", "the last axis's dilation", lambda op, x: op.dilations[-1]),
)
