"""All that a title might say of a case. `conditions.py` decides what it does say."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from padfuzz.model import edit, features, support, values
from padfuzz.model.case import Case
from padfuzz.model.ops import Pad
from padfuzz.model.ops.base import Op
from padfuzz.model.ops.moves import Move
from padfuzz.model.ops.window import Window
from padfuzz.report import spellings
from padfuzz_backends.contract import Contract

START = "a pad at the start"
END = "a pad at the end"
ASYMMETRIC = "asymmetric pads"
_SOME_DATA = "certain input values"
_SMALL = 8  # an axis below this size
_LARGE = 6  # a number above this has resisted shrinking
PAD_OF_A_KERNEL = "a pad as large as the kernel"


class Attribute(NamedTuple):
    words: str  # with {} for the value, if it has one
    value: str = ""
    plain: bool = False  # it is named only if no other value fails, as for one that most calls have
    onnx_words: str = ""  # if ONNX names it otherwise
    by_chance: bool = False  # a small case may need it where a larger one does not
    is_spelling: bool = False  # its other values have the same right result, from other code
    in_source: bool = False  # each library has its own names for its values

    def is_same(self, other: "Attribute | None") -> bool:
        return other is not None and (self.words, self.value) == (other.words, other.value)


class Subject(NamedTuple):
    """What an attribute is about."""

    name: str
    at: int | None = None  # the position of its operator


def attributes(case: Case, contract: Contract) -> dict[Subject, Attribute]:
    """All that a title might say of a case, the most telling first."""
    found: dict[Subject, Attribute] = {}
    for at, op in enumerate(case.chain):
        found.update({Subject(name, at): one for name, one in _of_operator(case, at, op)})
    for at, op in enumerate(case.chain):
        follows_a_pad = "pad" in case.names[:at]
        found.update({Subject(name, at): one for name, one in _of_pads(op, follows_a_pad)})
    for name, one in (*_of_spellings(case, contract), *_of_input(case)):
        found[Subject(name)] = one
    for at, op in enumerate(case.chain):
        if isinstance(op, Window):
            found.update({Subject(name, at): one for name, one in _of_window(case, at, op)})
    sizes = [case.shape[axis] for axis in edit.working_axes(case)]
    if 0 < min(sizes, default=0) < _SMALL:
        found[Subject("small")] = Attribute("a small input", plain=True)
    if len(sizes) == 2 and 0 < min(sizes) < max(sizes):
        found[Subject("non-square")] = Attribute("a non-square input", by_chance=True)
    return found


Named = Iterator[tuple[str, Attribute]]


def _of_operator(case: Case, at: int, op: Op) -> Named:
    if op.pad_mode and not (isinstance(op, Window) and op.pad_mode == "constant"):
        yield "mode", Attribute("mode={}", op.pad_mode, in_source=True)
    if isinstance(op, Window) and op.auto_pad != "NOTSET":
        automatic = Attribute(
            "{} padding", op.auto_pad, onnx_words="auto_pad={}", is_spelling=True, in_source=True
        )
        yield "auto_pad", automatic
    has = [f for f in features.of_operator(op.name).values() if f.notable]
    has = [feature for feature in has if features.measure(case, at, feature)]
    # A window that is too large is the reason why none fits.
    for feature in sorted(has, key=lambda feature: feature.id == "no_window"):
        yield (
            feature.id,
            Attribute(feature.attribute or feature.words, onnx_words=feature.onnx_attribute),
        )
    if isinstance(op, Pad) and any(-min(pair) > n for n, *pair in op.axes(case.forms[at])):
        yield "long crop", Attribute("a negative pad longer than the axis", by_chance=True)
    if op.quantised_zero:
        yield "zero_point", Attribute("a nonzero zero point")
    if at in edit.fills(case):
        fill = edit.fills(case)[at]
        dtype = case.forms[at].dtype
        is_zero = repr(fill) == repr(values.zero(dtype))
        if is_zero:
            yield "zero fill", Attribute("a constant value of 0", plain=True)
        else:
            yield "nonzero fill", Attribute("a nonzero constant value")
        if not is_zero and repr(fill) != repr(values.plain_fill(dtype)):
            yield "fill", Attribute("a constant value of {}", _number(fill), plain=True)
            for sort, (words, holds) in values.SORTS.items():
                if holds(fill, dtype):
                    clause = words.partition(" that ")[2] or f"is {words}"
                    yield f"fill {sort}", Attribute(f"a constant value that {clause}")


def _number(value: values.Scalar) -> str:
    """The same text for one number in every dtype, such as -1 and -1.0."""
    text = repr(value if value.imag else value.real)
    return text if text == "-0.0" else text.removesuffix(".0")


def _of_pads(op: Op, follows_a_pad: bool) -> Named:
    if "pads" not in op.per_axis or op.malformed:
        return
    pads = op.fields()["pads"]
    if isinstance(op, Window):
        if any(map(any, pads)):
            yield "pads", Attribute("the window's own pads" if follows_a_pad else "pads")
        if any(max(pair) >= kernel for pair, kernel in zip(pads, op.kernel)):
            yield "pad of a kernel", Attribute(PAD_OF_A_KERNEL, by_chance=True)
    elif not any(map(any, pads)):
        yield "no pads", Attribute("pads of 0", by_chance=True)
    elif all(before == after for before, after in pads):  # so neither side may be to blame
        yield "pads", Attribute("nonzero pads", by_chance=True)
    if any(before != after for before, after in pads):
        yield "asymmetric", Attribute(ASYMMETRIC, by_chance=True)
    if any(before > 0 for before, _ in pads):
        yield "before", Attribute(START, by_chance=True)
    if any(after > 0 for _, after in pads):
        yield "after", Attribute(END, by_chance=True)


def _of_window(case: Case, at: int, op: Window) -> Named:
    if op.pads_input and op.takes_image and features.value(case, at, "reach_over_input"):
        yield "wide", Attribute("a window larger than the input", by_chance=True)
    batch, channels = case.forms[at].shape[:2]
    groups = op.fields().get("groups", 1)
    if op.takes_image and channels > groups:
        words = "several channels" if groups == 1 else "several channels in a group"
        yield "channels", Attribute(words, by_chance=True)
    if batch > 1:
        yield "batch", Attribute("a batch of more than one", by_chance=True)
    if op.taps == 1:
        yield "kernel 1", Attribute("kernel size 1", plain=True)
    if max(op.strides) == 1:
        yield "stride 1", Attribute("stride 1", plain=True)


def _of_spellings(case: Case, contract: Contract) -> Named:
    given = dict(case.options)
    for name, listed in support.spellings(contract, case.names).items():
        value = given.get(name, listed[0])
        is_usual = value == listed[0]
        # One is padfuzz's own. The others are how nearly everyone writes the call.
        if name == "guard" or (is_usual and name in ("keyword", "pad_width")):
            continue
        if wider := spellings.wider_phrase(name, value, case):
            yield f"any {name}", Attribute(wider, plain=is_usual, is_spelling=True)
        if name == "opset":
            for later in sorted(n for n in map(int, listed) if n > int(value)):
                yield f"below {later}", Attribute(f"an opset below {later}", is_spelling=True)
            yield name, Attribute("opset {}", value, is_usual, is_spelling=True)
        else:
            own = spellings.phrase(name, value, case)
            yield name, Attribute("{}", own, plain=is_usual or bool(wider), is_spelling=True)


def _of_input(case: Case) -> Named:
    is_plain = case.dtype == edit.plainest_dtype(case)
    yield "dtype", Attribute("{} data", case.dtype, plain=is_plain)
    if case.layout != "contiguous":
        yield "layout", Attribute("{}", f"{case.layout} input")
    if case.data != "ramp":
        yield "data", Attribute(_data_words(case), plain=True)
        if "uint" not in case.dtype and features.value(case, 0, "data_negative"):
            yield "negative data", Attribute("negative input values")
        yield "any data", Attribute(_SOME_DATA)
    windows = [op for op in case.chain if isinstance(op, Window)]
    if windows:
        yield "rank", Attribute("a {} kernel", f"{len(windows[0].kernel)}-D")
    else:
        if len(case.chain) == 1 and any(map(any, case.pads[:-2])):
            yield "early axis", Attribute("a pad on an axis before the last two", by_chance=True)
        yield "rank", Attribute("rank {}", str(len(case.shape)))
    for number, n in edit.numbers(case).items():
        if n > _LARGE:
            yield f"size {number}", _size(case, number, n)
    if max(case.shape, default=0) > _LARGE or math.prod(case.shape) > _LARGE**2:
        yield "large", Attribute("a large input", by_chance=True)


def _data_words(case: Case) -> str:
    if isinstance(case.data, str):
        return "large input values" if "uint" in case.dtype else "negative input values"
    if len(set(map(repr, case.data))) == 1:
        return f"{case.data[0]!r} in the input"
    return _SOME_DATA


def _size(case: Case, number: edit.Number, n: int) -> Attribute:
    if number.place.field == "filters":
        return Attribute("{} output channels", str(n))
    if not number.is_size:
        return Attribute(f"{number.place.field} of {{}}", str(n), plain=True)
    axis = number.place.axis + len(case.shape)
    if case.computes and axis < 2 and not any(isinstance(op, Move) for op in case.chain):
        return Attribute(("a batch of {}", "{} channels")[axis], str(n))
    return Attribute("an axis of size {}", str(n), plain=True)
