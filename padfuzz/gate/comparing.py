"""Hold what one runtime gave for a whole model against the right outputs, and put it in words."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from padfuzz.gate import judging, results, rounding
from padfuzz.gate.reference import ReferenceRun
from padfuzz.gate.results import Results
from padfuzz.gate.rounding import Gap
from padfuzz.model.judge import Kind
from padfuzz.model.outcome import Ending, Outcome
from padfuzz.model.result import WholeVerdict
from padfuzz.model.values import Array
from padfuzz.report.text import count
from padfuzz.sites import semantics
from padfuzz.sites.probe import ExpectedTensor

# The share of its largest value by which another CPU may move an output of a model with steps.
_ON_ANOTHER_CPU = 0.01
_FLIPS = 0.1  # the root mean square of a change by one in a hundredth of the integers
_WORST_FIRST = (
    WholeVerdict.FAILS,
    WholeVerdict.UNDECIDED,
    WholeVerdict.NOT_RUN,
    WholeVerdict.AGREES,
)


class WholeResult(NamedTuple):
    """What came of running a whole model on one runtime, at one size."""

    text: str
    verdict: WholeVerdict = WholeVerdict.NOT_RUN
    ran: bool = False  # both gave outputs
    agrees: bool = False  # to the precision of the dtype, with no help from noise or a tolerance
    kind: Kind | None = None  # of a failure
    difference: float | None = None  # as in a WholeRun
    message: str = ""  # the library's own words
    results: Results = ()  # of a failure
    model: str = ""
    where: str = ""  # such as " at x=1,3,65,65"

    @property
    def sentence(self) -> str:
        start = "run whole" if self.ran or self.kind else "could not be compared whole"
        return f"{self.model} {start}{self.where}: {self.text.rstrip('.')}."


class Comparison(NamedTuple):
    label: str  # of the runtime
    run: Callable[[ReferenceRun], Outcome]  # the model on it, with that run's inputs
    tolerance: float | None

    def against(self, right: ReferenceRun) -> WholeResult:
        if right.outcome.ending is not Ending.OK:
            why = judging.without_outputs(right.outcome).detail
            return WholeResult(f"on made-up inputs, {right.title} {why}")
        outcome = self.run(right)
        if outcome.ending is not Ending.OK:
            return self._without_outputs(outcome)
        outputs = outcome.arrays()
        if len(outputs) != len(right.outputs):
            given = count(len(outputs), "output")
            text = f"{self.label} gives {given}, and {right.title} {len(right.outputs)}"
            return _failure(text, Kind.WRONG_SHAPE, outputs, right)
        reshaped = [at for at, y in enumerate(outputs) if _has_other_shape(y, right.outputs[at])]
        for at in reshaped:
            if outputs[at].size == right.outputs[at].size or not _sized_by_data(right):
                text = self._shapes(outputs, right, at)
                return _failure(text, Kind.WRONG_SHAPE, outputs, right)
        if reshaped:
            return self._of_differences(outputs, right)
        agreement = self._agreement(outputs, right)
        if agreement and all(_is_finite(y).all() for y in right.outputs):
            return agreement
        if not right.overflow:
            return agreement or self._of_differences(outputs, right)
        if right.on_small_inputs:
            whole = self.against(right.on_small_inputs)
            why = f"its {right.overflow} node gives NaN or infinity on the usual ones"
            return whole._replace(text=f"on small inputs, since {why}, {whole.text}")
        return self._where_finite(outputs, right)

    def _without_outputs(self, outcome: Outcome) -> WholeResult:
        failure = judging.without_outputs(outcome)
        return WholeResult(
            f"{self.label} {failure.detail}",
            WholeVerdict.FAILS if failure.kind else WholeVerdict.NOT_RUN,
            kind=failure.kind,
            message=outcome.message,
            results=failure.results,
        )

    def _agreement(self, outputs: Sequence[Array], right: ReferenceRun) -> WholeResult | None:
        gaps = list(map(Gap.of, outputs, right.outputs))
        if not all(gap.is_slight(self.tolerance) for gap in gaps):
            return None
        error = max((gap.error for gap in gaps), default=0)
        near = f"to within {error:.2g}" if error else "exactly"
        share = max((gap.error / gap.span for gap in gaps if gap.error), default=0)
        text = f"{self.label} agrees {near} with {right.title}"
        return WholeResult(text, WholeVerdict.AGREES, ran=True, agrees=True, difference=share)

    def _where_finite(self, outputs: Sequence[Array], right: ReferenceRun) -> WholeResult:
        """Compare only the floats that are finite on both sides.

        After an overflow, the order of a sum decides between NaN and infinity, and any integer.
        """
        why = f"on made-up inputs, its {right.overflow} node gives NaN or infinity"
        kept = list(right.outputs)
        compared = 0
        for at, wanted in enumerate(right.outputs):
            if wanted.dtype.kind == "f":
                y = outputs[at].reshape(wanted.shape)
                finite = _is_finite(y) & _is_finite(wanted)
                kept[at] = np.where(finite, y, wanted)
                compared += int(finite.sum())
        if not compared:
            return WholeResult(why)
        whole = self._agreement(kept, right) or self._of_differences(kept, right)
        text = f"{whole.text}. Only {count(compared, 'finite element')} could be compared: {why}"
        return whole._replace(text=text)

    def _of_differences(self, outputs: Sequence[Array], right: ReferenceRun) -> WholeResult:
        """Describe the output that differs most, of those that have the worst verdict."""
        verdicts = [rounding.verdict(y, right, at, self.tolerance) for at, y in enumerate(outputs)]
        verdict = min(verdicts, key=_WORST_FIRST.index)
        shares = {
            at: rounding.difference(y, right, at)
            for at, y in enumerate(outputs)
            if verdicts[at] is verdict
        }
        at = max(shares, key=shares.__getitem__)
        share = shares[at] if math.isfinite(shares[at]) else None
        if outputs[at].size == right.outputs[at].size:
            kind, text = Kind.WRONG_VALUES, self._values(outputs, right, at)
        else:
            kind, text = Kind.WRONG_SHAPE, self._shapes(outputs, right, at)
        if verdict is WholeVerdict.FAILS:
            return _failure(text, kind, outputs, right)._replace(difference=share)
        return WholeResult(text, verdict, ran=True, difference=share)

    def _shapes(self, outputs: Sequence[Array], right: ReferenceRun, at: int) -> str:
        given = f"{_name(right, at)} the shape {list(outputs[at].shape)}"
        return f"{self.label} gives {given}, and {right.title} {list(right.outputs[at].shape)}"

    def _values(self, outputs: Sequence[Array], right: ReferenceRun, at: int) -> str:
        wanted = right.outputs[at]
        gap = Gap.of(outputs[at], wanted)
        far = f"by up to {gap.error:.3g} in {_name(right, at)}, whose values reach {gap.most:.3g}"
        if wanted.dtype.kind in "iub":
            far = f"in {gap.differing:,} of {count(wanted.size, 'element')}, {far}"
        return f"{self.label} differs from {right.title} {far}"


def _failure(text: str, kind: Kind, outputs: Sequence[Array], right: ReferenceRun) -> WholeResult:
    slack = judging.rounding_slack if right.is_smooth else _slack_with_steps
    expected = [ExpectedTensor(y, slack(y)) for y in right.outputs]
    stored = results.of_outputs(kind, outputs, expected)
    return WholeResult(text, WholeVerdict.FAILS, ran=True, kind=kind, results=stored)


def _slack_with_steps(y: Array) -> float:
    slack = _ON_ANOTHER_CPU * semantics.largest(y)
    return slack if y.dtype.kind == "f" else max(slack, _FLIPS)


def _has_other_shape(y: Array, right: Array) -> bool:
    one_cell = y.size == right.size == 1 and 0 in (y.ndim, right.ndim)  # as some hold a scalar
    return y.shape != right.shape and not one_cell


def _sized_by_data(right: ReferenceRun) -> bool:
    return not right.is_smooth and right.model.sized_by_data(right.shapes)


def _name(right: ReferenceRun, at: int) -> str:
    return repr(right.model.model.proto.graph.output[at].name)


def _is_finite(y: Array) -> Array:
    return np.asarray(np.isfinite(y.astype(float)))
