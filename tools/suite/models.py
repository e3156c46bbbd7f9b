"""Turn the calls of real models into cases: in every mode, inference dtype and channel order."""

import dataclasses
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from padfuzz.model import edit, exact
from padfuzz.model.case import Case
from padfuzz.model.ops import AveragePool, Conv, MaxPool, Pad
from padfuzz.model.ops.base import Form
from padfuzz.model.ops.conv_integer import ConvQuantised
from padfuzz.model.ops.quantise import Dequantise, Quantise
from padfuzz.model.ops.window import Window
from padfuzz_backends.contract import MODES
from tools.suite import edits, scaling

CALLS_FILE = Path(__file__).with_name("calls.jsonl")
# The call as its model makes it may cost more than each of its variants.
_AS_MADE = scaling.Limits(reads=150_000, most_reads=2_000_000, weights=2_400_000)
_VARIANT = scaling.Limits(reads=25_000, most_reads=500_000, weights=80_000)
_PAD_AS_MADE = scaling.Limits(reads=200_000, most_reads=200_000, weights=0)
_PAD_VARIANT = scaling.Limits(reads=8_000, most_reads=100_000, weights=0)
_ZERO_POINTS = {"uint8": 128, "int8": -5}


class ModelCase(NamedTuple):
    case: Case
    architecture: str


def cases() -> Iterator[ModelCase]:
    for number, (call, architecture) in enumerate(_distinct_calls()):
        # Runtimes quantise to either of the two, so calls take turns.
        byte = "int8" if number % 2 else "uint8"
        variants = _of_pad(call, byte) if call.is_single_pad else _of_window(call, byte, number)
        for case in filter(None, variants):
            yield ModelCase(case, architecture)


def _distinct_calls() -> list[ModelCase]:
    """Calls that differ only in the size of their image count as one, of the first model."""
    found: dict[str, ModelCase] = {}
    for line in CALLS_FILE.read_text(encoding="utf-8").splitlines():
        fields = json.loads(line)
        call = exact.unchecked(Form(tuple(fields["shape"]), "float32"), fields["ops"])
        call = _channels_first(call)
        # A pad comes again with the window that reads it, so alone it counts once for each model.
        key = repr((call.chain, fields["architecture"] if call.is_single_pad else call.shape[1]))
        found.setdefault(key, ModelCase(call, fields["architecture"]))
    return list(found.values())


def _channels_first(call: Case) -> Case:
    """Transformers pad their images with the channels last. A matrix gets a batch axis."""
    if len(call.shape) == 2:
        return edit.with_new_axis(call, 0, 1)
    if call.is_single_pad and len(call.shape) == 4 and any(call.pads[1]) and not any(call.pads[3]):
        return edit.with_axes(call, (0, 3, 1, 2))
    return call


def _of_pad(call: Case, byte: str) -> Iterator[Case]:
    yield scaling.scaled(call, _PAD_AS_MADE)
    small = scaling.scaled(call, _PAD_VARIANT)
    channels = scaling.channel_axis(small)
    axes = list(range(len(small.shape)))
    last = [*axes[:channels], *axes[channels + 1 :], channels]
    for mode in MODES:
        case = _in_mode(small, mode)
        for dtype in ("float32", "float16", "bfloat16", byte):
            typed = edit.with_dtype(case, dtype)
            yield typed
            yield edit.with_axes(typed, last)
        if channels == 1:  # torch keeps the axes in their order, and changes only the memory
            yield case.but(layout="channels-last")


def _in_mode(case: Case, mode: str) -> Case:
    """Of a chain that starts with a pad."""
    pad = case.chain[0]
    if mode == case.mode:
        return case
    return edit.with_op(case, 0, pad.but(mode=mode, value=0.0))


def _of_window(call: Case, byte: str, number: int) -> Iterator[Case | None]:
    """The call in each dtype and order, and then once in each other mode."""
    yield _finished(scaling.scaled(call, _AS_MADE), "float32", channels_last=False)
    small = scaling.scaled(call, _VARIANT)
    dtypes = ["float32", "float16"]
    if isinstance(small.chain[-1], Conv | MaxPool | AveragePool):
        dtypes.append(byte)
    forms = list(itertools.product(dtypes, (False, True)))
    for dtype, channels_last in forms[1:]:
        yield _finished(small, dtype, channels_last)
    for turn, case in enumerate(_other_modes(small), number):
        dtype, channels_last = forms[turn % len(forms)]
        yield _finished(case, dtype, channels_last)


def _other_modes(case: Case) -> list[Case]:
    """A window's own padding becomes a pad before it, as exporters write the other modes."""
    window = case.chain[-1]
    assert isinstance(window, Window)
    if len(case.chain) > 1:
        return [_in_mode(case, mode) for mode in MODES if mode != case.mode]
    sides = window.sides(case.forms[0])
    if window.name in ("conv-transpose", "fold") or not any(map(any, sides)):
        return []  # nothing is added to its input
    unpadded = window.explicit(case.forms[0], ((0, 0),) * len(sides))
    pads = ((0, 0), (0, 0), *sides)
    return [edit.with_chain(case, (Pad(pads, mode, 0.0), unpadded)) for mode in MODES]


def _finished(case: Case, dtype: str, channels_last: bool) -> Case | None:
    """With data that make its result exact. Sums in float16 may need fewer channels for that.

    None if even that is not enough, as for a kernel of 128 taps.
    """
    # Only negative data show a pool that pads with 0.
    negative_data = isinstance(case.chain[-1], MaxPool) and not channels_last
    typed = edit.with_dtype(case.but(data="negative" if negative_data else "mixed"), dtype)
    if dtype in _ZERO_POINTS:
        typed = _quantised(typed)
    if channels_last:
        typed = typed.but(layout="channels-last", options=(("format", "nhwc"),))
    if found := edits.exact(typed):
        return found
    smaller = scaling.fewer_channels(case)
    return _finished(smaller, dtype, channels_last) if smaller else None


def _quantised(case: Case) -> Case:
    """Its data lie around the zero point, since sums of others would saturate."""
    *pads, window = case.chain
    if isinstance(window, MaxPool):
        return case
    zero = _ZERO_POINTS[case.dtype]
    if pads and case.mode == "constant":
        pads = [pads[0].but(value=zero)]
    if isinstance(window, AveragePool):
        data = tuple(zero + 9 * sign for sign in edit.SIGNS)
        ops = (Dequantise(zero_point=zero), window, Quantise(zero_point=zero, to=case.dtype))
        return case.but(chain=(*pads, *ops), data=data)
    shared = dataclasses.asdict(window)
    del shared["mode"]
    conv = ConvQuantised(
        **(shared | {"weights": edit.SIGNS[3:-1]}),
        zero_point=zero,
        output_zero_point=zero,
        weight_dtype="int8" if case.dtype == "uint8" else "",
    )
    return case.but(chain=(*pads, conv), data=tuple(zero + n for n in edit.SIGNS))
