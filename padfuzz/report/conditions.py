"""The conditions that a title names, each tested by the variations of the case that were run.

A variation lacks some of the attributes of the case from which it was made. If it fails in the same
way, the failure does not need those. If it does not, the failure needs at least one of them. So an
attribute is named if a variation lacks it and does not fail, and none lacks it and does. Where a
failing variation has another value for it, such as another mode, both values are named.

Some failures may be a second bug's: those that differ in many ways at once, and those that a bug of
another group accounts for. They rule out only what a small case has by chance, such as kernel 1.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from padfuzz.model import edit, features, support, values
from padfuzz.model.case import Case
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.ops.base import Op
from padfuzz.model.ops.moves import Move
from padfuzz.model.ops.window import Window
from padfuzz.model.outcome import FilledScript
from padfuzz.model.signature import CELLS, symptom
from padfuzz.report import literal, spellings
from padfuzz.report.text import either
from padfuzz_backends.contract import Contract

SourceOf = Callable[[Case], FilledScript]
START = "a pad at the start"
END = "a pad at the end"
_UNEXPECTED = (*CELLS, Kind.WRONG_SHAPE, Kind.WRONG_GRADIENT, Kind.DIVERGENT)
_MOST_VALUES = 4  # that are listed
_SMALL = 8  # an axis below this size
_LARGE = 6  # a number above this has resisted shrinking
_PAD_OF_A_KERNEL = "a pad as large as the kernel"


class Attribute(NamedTuple):
    words: str  # with {} for the value, if it has one
    value: str = ""
    plain: bool = False  # it is named only if no other value fails, as for one that most calls have
    onnx_words: str = ""  # if ONNX names it otherwise
    by_chance: bool = False  # a small case may need it where a larger one does not
    is_spelling: bool = False  # its other values have the same right result, from other code
    in_source: bool = False  # each library has its own names for its values


class Subject(NamedTuple):
    """What an attribute is about."""

    name: str
    at: int | None = None  # the position of its operator


class Tried(NamedTuple):
    """A variation that was run."""

    origin: Case | None  # the failing case from which it was made; None if it may show a second bug
    trial: Trial


@dataclass
class Condition:
    words: str
    without: Trial  # which lacks it, and does not fail in the same way
    wider: list[Trial]  # which have another value for it, and do


def fails_alike(trial: Trial, own: Trial) -> bool:
    """One mistake gives wrong values at some sizes and a wrong shape at others."""
    return (trial.kind in _UNEXPECTED and own.kind in _UNEXPECTED) or _has_symptom(trial, own)


def _has_symptom(trial: Trial, own: Trial) -> bool:
    """A library may raise one error in several places."""
    return symptom(trial)._replace(place="") == symptom(own)._replace(place="")


class Experiments:
    """What the variations of one failure have shown."""

    def __init__(self, own: Trial, tried: Sequence[Tried], contract: Contract) -> None:
        self._own = own
        self._contract = contract
        self._attributes = attributes(own.case, contract)
        failing = [one for one in tried if fails_alike(one.trial, own)]
        self._others = [one for one in tried if not fails_alike(one.trial, own)]
        self._open = dict(self._attributes)  # the attributes that the failure may need
        self._wider: dict[Subject, dict[str, Trial]] = {subject: {} for subject in self._open}
        for one in failing:
            self._note_failure(one.trial, doubtful=one.origin is None)

    def _note_failure(self, trial: Trial, doubtful: bool) -> None:
        has = attributes(trial.case, self._contract)
        changed = [
            subject for subject, ours in self._attributes.items() if has.get(subject) != ours
        ]
        for subject in _mode_alone(changed):
            ours = self._attributes[subject]
            theirs = has.get(subject)
            if theirs and not (theirs.plain or ours.plain):
                self._wider[subject].setdefault(theirs.value, trial)
            elif ours.plain or ours.by_chance or not doubtful:
                self._open.pop(subject, None)

    def at_stake(self, origin: Case, variation: Case) -> list[Subject]:
        """The attributes that the failure may need, and that the variation changes."""
        before = attributes(origin, self._contract)
        after = attributes(variation, self._contract)
        changed = []
        for subject, ours in self._open.items():
            now = after.get(subject)
            is_known_to_fail = now and (now == ours or now.value in self._wider[subject])
            if now != before.get(subject) and not is_known_to_fail:
                changed.append(subject)
        return _mode_alone(changed)

    def conditions(self, source_of: SourceOf) -> list[Condition]:
        """A variation that changes several attributes is put down to the first of them."""
        changes = [
            (self.at_stake(origin, trial.case), trial) for origin, trial in self._others if origin
        ]
        changes.sort(key=lambda change: (len(change[0]), not is_right(change[1])))
        needed: dict[Subject, Trial] = {}
        for subjects, trial in changes:
            if not is_right(trial):
                subjects = [subject for subject in subjects if self._stands_for(subject, trial)]
            if subjects and needed.keys().isdisjoint(subjects):
                needed[subjects[0]] = trial
        return [self._condition(one, needed, source_of) for one in self._open if one in needed]

    def _stands_for(self, subject: Subject, trial: Trial) -> bool:
        """Whether a variation that gives no right result still shows the attribute to be needed.

        Any rare value may give an error, and one bug may fail in other ways at other numbers.
        """
        attribute = self._open[subject]
        return attribute.is_spelling or (trial.passed and not attribute.plain)

    def _condition(
        self, subject: Subject, needed: Mapping[Subject, Trial], source_of: SourceOf
    ) -> Condition:
        attribute = self._open[subject]
        without = needed[subject]
        # The whole title must be true of each value that it lists.
        wider = {
            value: trial
            for value, trial in self._wider[subject].items()
            if _has_symptom(trial, self._own)
            and needed.keys() <= attributes(trial.case, self._contract).keys()
        }
        source = source_of(self._own.case)
        words = attribute.words
        names = [attribute.value, *wider]
        if source.model:
            words = attribute.onnx_words or words
        elif attribute.in_source:
            sources = [source, *(source_of(trial.case) for trial in wider.values())]
            unlike = source_of(without.case)
            names = [literal.own_name(one, unlike) or name for one, name in zip(sources, names)]
        elif words == _PAD_OF_A_KERNEL and literal.has_own_negative(
            source, source_of(without.case)
        ):
            words = "negative padding"  # JAX's transposed convolution takes the inner one's pads
        return Condition(words.replace("{}", _listed(names)), without, list(wider.values()))


def _mode_alone(changed: list[Subject]) -> list[Subject]:
    """Another mode runs other code, so it tests nothing that went with the old one."""
    return [subject for subject in changed if subject.name == "mode"] or changed


def is_right(trial: Trial) -> bool:
    return trial.passed and trial.compared


def _listed(names: Sequence[str]) -> str:
    names = list(dict.fromkeys(names))
    if all(name.isdigit() for name in names):
        names.sort(key=int)
        if len(names) > 2 and int(names[-1]) - int(names[0]) == len(names) - 1:
            return f"{names[0]} to {names[-1]}"
    if len(names) > _MOST_VALUES:
        names = [*names[: _MOST_VALUES - 1], "..."]
    # Commas would run into those between the conditions.
    return either(names) if len(names) <= 2 else "/".join(names)


def attributes(case: Case, contract: Contract) -> dict[Subject, Attribute]:
    """All that a title might say of a case, the most telling first."""
    found: dict[Subject, Attribute] = {}
    for at, op in enumerate(case.chain):
        found.update({Subject(name, at): one for name, one in _of_operator(case, at, op)})
    for at, op in enumerate(case.chain):
        found.update({Subject(name, at): one for name, one in _of_pads(op)})
    for name, one in (*_of_spellings(case, contract), *_of_input(case)):
        found[Subject(name)] = one
    for at, op in enumerate(case.chain):
        if isinstance(op, Window):
            found.update({Subject(name, at): one for name, one in _of_window(case, at, op)})
    if 0 < min((case.shape[axis] for axis in edit.working_axes(case)), default=0) < _SMALL:
        found[Subject("small")] = Attribute("a small input", plain=True)
    return found


Named = Iterator[tuple[str, Attribute]]


def _of_operator(case: Case, at: int, op: Op) -> Named:
    if op.pad_mode and not (isinstance(op, Window) and op.pad_mode == "constant"):
        yield "mode", Attribute("mode={}", op.pad_mode, in_source=True)
    if isinstance(op, Window) and op.auto_pad != "NOTSET":
        yield (
            "auto_pad",
            Attribute("{} padding", op.auto_pad, onnx_words="auto_pad={}", in_source=True),
        )
    has = [f for f in features.of_operator(op.name).values() if f.notable]
    has = [feature for feature in has if features.measure(case, at, feature)]
    # A window that is too large is the reason why none fits.
    for feature in sorted(has, key=lambda feature: feature.id == "no_window"):
        yield (
            feature.id,
            Attribute(feature.attribute or feature.words, onnx_words=feature.onnx_attribute),
        )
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
            yield "fill", Attribute("a constant value of {}", repr(fill))


def _of_pads(op: Op) -> Named:
    if "pads" not in op.per_axis or op.malformed:
        return
    pads = op.fields()["pads"]
    if isinstance(op, Window):
        if any(map(any, pads)):
            yield "pads", Attribute("pads")
        if any(max(pair) >= kernel for pair, kernel in zip(pads, op.kernel)):
            yield "pad of a kernel", Attribute(_PAD_OF_A_KERNEL, by_chance=True)
    elif not any(map(any, pads)):
        yield "no pads", Attribute("pads of 0", by_chance=True)
    if any(before != after for before, after in pads):
        yield "asymmetric", Attribute("asymmetric pads", by_chance=True)
    if any(before > 0 for before, _ in pads):
        yield "before", Attribute(START, by_chance=True)
    if any(after > 0 for _, after in pads):
        yield "after", Attribute(END, by_chance=True)


def _of_window(case: Case, at: int, op: Window) -> Named:
    if op.pads_input and op.takes_image and features.value(case, at, "reach_over_input"):
        yield "wide", Attribute("a window larger than the input", by_chance=True)
    if op.taps == 1:
        yield "kernel 1", Attribute("kernel size 1", plain=True)
    if max(op.strides) == 1:
        yield "stride 1", Attribute("stride 1", plain=True)


def _of_spellings(case: Case, contract: Contract) -> Named:
    given = dict(case.options)
    for name, listed in support.spellings(contract, case.names).items():
        value = given.get(name, listed[0])
        is_usual = value == listed[0]
        if name == "guard":  # padfuzz's own
            continue
        if wider := spellings.wider_phrase(name, value, case):
            yield f"any {name}", Attribute(wider, plain=is_usual, is_spelling=True)
        if name == "opset":
            yield name, Attribute("opset {}", value, is_usual, is_spelling=True)
        else:
            own = spellings.phrase(name, value, case)
            yield name, Attribute("{}", own, plain=is_usual or bool(wider), is_spelling=True)


def _of_input(case: Case) -> Named:
    is_plain = case.dtype == edit.plainest_dtype(case)
    yield "dtype", Attribute("{} data", case.dtype, plain=is_plain)
    if case.layout != "contiguous":
        yield "layout", Attribute("{} input", case.layout)
    if case.data != "ramp":
        yield "data", Attribute(_data_words(case))
    windows = [op for op in case.chain if isinstance(op, Window)]
    if windows:
        yield "rank", Attribute("a {} kernel", f"{len(windows[0].kernel)}-D")
    else:
        yield "rank", Attribute("rank {}", str(len(case.shape)))
    for number, n in edit.numbers(case).items():
        if n > _LARGE:
            yield f"size {number}", _size(case, number, n)
    if max(case.shape, default=0) > _LARGE or math.prod(case.shape) > _LARGE**2:
        yield "large", Attribute("a large input", by_chance=True)


def _data_words(case: Case) -> str:
    if isinstance(case.data, str):
        return "negative input values"
    if len(set(map(repr, case.data))) == 1:
        return f"{case.data[0]!r} in the input"
    return "certain input values"


def _size(case: Case, number: edit.Number, n: int) -> Attribute:
    if not number.is_size:
        return Attribute(f"{number.place.field} of {{}}", str(n), plain=True)
    axis = number.place.axis + len(case.shape)
    if case.computes and axis < 2 and not any(isinstance(op, Move) for op in case.chain):
        return Attribute(("a batch of {}", "{} channels")[axis], str(n))
    return Attribute("an axis of size {}", str(n), plain=True)
