"""Run a model whole on a backend, against ONNX Runtime with its optimiser off."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from padfuzz.execute.reference import ReferenceRuntime
from padfuzz.execute.runner import Runner
from padfuzz.gate import judging, results
from padfuzz.gate.reference import MARGIN, ReferenceRun
from padfuzz.gate.results import Results
from padfuzz.model.errors import BadInput, OutOfTime
from padfuzz.model.judge import Kind
from padfuzz.model.outcome import Ending
from padfuzz.model.values import Array
from padfuzz.report.text import count
from padfuzz.sites import onnx_steps, onnx_whole, semantics
from padfuzz.sites.onnx_source import OnnxSource
from padfuzz.sites.probe import ExpectedTensor
from padfuzz.sites.sizes import Point
from padfuzz.sites.source import Shapes
from padfuzz.sites.survey import SitePlan

# Shares of an output's largest value that rounding does not come near.
_FAR = 0.05  # in plain float32
_FAR_WITH_STEPS = 0.5  # in a model that quantises or chooses
_FEW_CELLS = 256  # a smaller output counts as this size, so that a few cells more are a small share
# The share of its largest value by which another CPU may move an output of a model with steps.
_ON_ANOTHER_CPU = 0.01
_FLIPS = 0.1  # the root mean square of a change by one in a hundredth of the integers


class WholeResult(NamedTuple):
    """What came of running a whole model on one backend, at one size."""

    text: str
    ran: bool = False  # both gave outputs
    agrees: bool = False
    kind: Kind | None = None  # of a failure that rounding cannot explain
    message: str = ""  # the library's own words
    results: Results = ()  # of a failure
    model: str = ""
    where: str = ""  # such as " at x=1,3,65,65"

    @property
    def sentence(self) -> str:
        start = "run whole" if self.ran or self.kind else "could not be compared whole"
        return f"{self.model} {start}{self.where}: {self.text.rstrip('.')}."


class WholeRuns:
    """The runs of one model on one backend. The backends share `right`, the reference's runs."""

    def __init__(
        self,
        survey: SitePlan,
        runner: Runner,
        reference: ReferenceRuntime,
        right: dict[Point, ReferenceRun],
    ) -> None:
        self._survey = survey
        self._runner = runner
        self._reference = reference
        self._right = right
        self.done: dict[Point, WholeResult] = {}

    def at(self, point: Point) -> WholeResult:
        if point not in self.done:
            try:
                whole = self._run(point)
            except (BadInput, LookupError, TypeError, ValueError) as why:
                whole = WholeResult(str(why))
            except OutOfTime:
                whole = WholeResult("the run was interrupted")
            words = self._survey.sizes.words(point)
            where = f" at {words}" if words else ""
            self.done[point] = whole._replace(model=str(self._survey.source.path), where=where)
        return self.done[point]

    def again(self, point: Point) -> Results:
        """What a second run gives, if it fails too."""
        return self._run(point).results

    def _run(self, point: Point) -> WholeResult:
        source = self._survey.source
        shapes = self._survey.sizes.shapes(point)
        if not isinstance(source, OnnxSource):
            raise BadInput("loading an exported program would unpickle it, which can run any code")
        if not self._runner.takes_models:
            raise BadInput(f"{self._runner.spec.label} takes no ONNX model")
        self._reference.budget.check()  # no whole run starts after an interrupt
        if point not in self._right:
            feeds = onnx_whole.feeds(source.model, shapes)
            self._right[point] = ReferenceRun(source, shapes, self._reference, feeds)
        model_run = _ModelRun(source, shapes, self._runner, self._reference.title)
        return model_run.run(self._right[point])


class _ModelRun:
    """One backend's run of a model at one size. `title` names the reference."""

    def __init__(self, source: OnnxSource, shapes: Shapes, runner: Runner, title: str) -> None:
        self._source = source
        self._shapes = shapes
        self._runner = runner
        self._title = title
        self._label = runner.spec.label
        self._names = [repr(output.name) for output in source.model.proto.graph.output]

    def run(self, right: ReferenceRun) -> WholeResult:
        static_shapes = self._shapes if self._runner.needs_static_shapes else None
        model = onnx_whole.runnable(self._source.model, static_shapes)
        outcome = self._runner.run_model(model.SerializeToString(), right.feeds, whole=True)
        if outcome.ending is not Ending.OK:
            failure = judging.without_outputs(outcome)
            text = f"{self._label} {failure.detail}"
            return WholeResult(
                text, kind=failure.kind, message=outcome.message, results=failure.results
            )
        outputs = outcome.arrays()
        if difference := _other_shape(self._names, outputs, right.outputs):
            return self._of_shapes(outputs, right, difference)
        agreement = self._agreement(outputs, right.outputs)
        if agreement and all(_is_finite(y).all() for y in right.outputs):
            return agreement
        if not right.overflow:
            return agreement or self._of_values(outputs, right)
        if right.on_small_inputs:
            whole = self.run(right.on_small_inputs)
            why = f"its {right.overflow} node gives NaN or infinity on the usual ones"
            return whole._replace(text=f"on small inputs, since {why}, {whole.text}")
        return self._where_finite(outputs, right)

    def _agreement(self, outputs: Sequence[Array], right: Sequence[Array]) -> WholeResult | None:
        gaps = list(map(_gap, outputs, right))
        if any(gap.error > gap.slack for gap in gaps):
            return None
        error = max((gap.error for gap in gaps), default=0)
        near = f"to within {error:.2g}" if error else "exactly"
        return WholeResult(f"{self._label} agrees {near} with {self._title}", ran=True, agrees=True)

    def _of_shapes(
        self, outputs: Sequence[Array], right: ReferenceRun, difference: "_OtherShape"
    ) -> WholeResult:
        text = f"{self._label} gives {difference.given}, and {self._title} {difference.right}"
        fixed = len(outputs) != len(self._names) or not self._source.sized_by_data(self._shapes)
        wrong = fixed or (_beyond_rounding(outputs, right, _FAR_WITH_STEPS) and not right.overflow)
        return self._differs(text, Kind.WRONG_SHAPE if wrong else None, outputs, right)

    def _of_values(self, outputs: Sequence[Array], right: ReferenceRun) -> WholeResult:
        if self._floats_are_wrong(outputs, right):
            return self._difference(outputs, right, _floats(right), Kind.WRONG_VALUES)
        for at, y in enumerate(outputs):
            if right.outputs[at].dtype.kind in "iub" and right.integers_are_wrong(at, y):
                return self._difference(outputs, right, [at], Kind.WRONG_VALUES)
        return self._difference(outputs, right, range(len(outputs)), None)

    def _where_finite(self, outputs: Sequence[Array], right: ReferenceRun) -> WholeResult:
        """Compare only the floats that are finite on both sides.

        After an overflow, the order of a sum decides between NaN and infinity, and any integer.
        """
        why = f"on made-up inputs, its {right.overflow} node gives NaN or infinity on {self._title}"
        kept = list(right.outputs)
        compared = 0
        for at in _floats(right):
            y = outputs[at].reshape(kept[at].shape)
            finite = _is_finite(y) & _is_finite(kept[at])
            kept[at] = np.where(finite, y, kept[at])
            compared += int(finite.sum())
        if not compared:
            return WholeResult(why)
        kind = Kind.WRONG_VALUES if self._floats_are_wrong(kept, right) else None
        whole = self._agreement(kept, right.outputs)
        whole = whole or self._difference(kept, right, _floats(right), kind)
        text = f"{whole.text}. Only {count(compared, 'finite element')} could be compared: {why}"
        return whole._replace(text=text)

    def _floats_are_wrong(self, outputs: Sequence[Array], right: ReferenceRun) -> bool:
        smooth = onnx_steps.is_smooth(self._source.visits(self._shapes))
        if not onnx_whole.can_be_nudged(right.feeds):
            return smooth and _distance(outputs, right.outputs) > _FAR
        return _beyond_rounding(outputs, right, _FAR if smooth else _FAR_WITH_STEPS)

    def _difference(
        self, outputs: Sequence[Array], right: ReferenceRun, among: Sequence[int], kind: Kind | None
    ) -> WholeResult:
        """Describes the worst of the outputs whose indices are in `among`."""
        gaps = {at: _gap(outputs[at], right.outputs[at]) for at in among}
        at = max(gaps, key=lambda at: gaps[at].share)
        gap = gaps[at]
        name = self._names[at]
        wanted = right.outputs[at]
        far = f"by up to {gap.error:.3g} in {name}, whose values reach {gap.most:.3g}"
        if wanted.dtype.kind in "iub":
            number = int((outputs[at].reshape(wanted.shape) != wanted).sum())
            far = f"in {number:,} of {count(wanted.size, 'element')}, {far}"
        text = f"{self._label} differs from {self._title} {far}"
        return self._differs(text, kind, outputs, right)

    def _differs(
        self, text: str, kind: Kind | None, outputs: Sequence[Array], right: ReferenceRun
    ) -> WholeResult:
        if kind is None:
            return WholeResult(text, ran=True)
        smooth = onnx_steps.is_smooth(self._source.visits(self._shapes))
        slack = judging.rounding_slack if smooth else _slack_with_steps
        expected = [ExpectedTensor(y, slack(y)) for y in right.outputs]
        return WholeResult(
            text, ran=True, kind=kind, results=results.of_outputs(kind, outputs, expected)
        )


def _slack_with_steps(y: Array) -> float:
    slack = _ON_ANOTHER_CPU * semantics.largest(y)
    return slack if y.dtype.kind == "f" else max(slack, _FLIPS)


def _floats(right: ReferenceRun) -> list[int]:
    return [at for at, y in enumerate(right.outputs) if y.dtype.kind == "f"]


def _is_finite(y: Array) -> Array:
    return np.asarray(np.isfinite(y.astype(float)))


def _beyond_rounding(outputs: Sequence[Array], right: ReferenceRun, far: float) -> bool:
    """Whether the error is over `far`, and over what this model makes of a nudge to its inputs."""
    distance = _distance(outputs, right.outputs)
    if distance <= far or not onnx_whole.can_be_nudged(right.feeds) or right.nudged is None:
        return False
    return distance > MARGIN * _distance(right.nudged, right.outputs)


def _distance(outputs: Sequence[Array], right: Sequence[Array]) -> float:
    """The largest error in an output's size or in a float, as a share of the right one."""
    shares = [0.0]
    for y, wanted in zip(outputs, right):
        if y.size != wanted.size:
            shares.append(abs(y.size - wanted.size) / max(min(y.size, wanted.size), _FEW_CELLS))
        elif wanted.dtype.kind == "f":
            shares.append(_gap(y, wanted).share)
    return max(shares)


class _OtherShape(NamedTuple):
    given: str
    right: str


def _other_shape(
    names: Sequence[str], outputs: Sequence[Array], right: Sequence[Array]
) -> _OtherShape | None:
    if len(outputs) != len(right):
        return _OtherShape(count(len(outputs), "output"), str(len(right)))
    for name, y, wanted in zip(names, outputs, right):
        # Some libraries hold a scalar as one cell.
        if y.shape != wanted.shape and (wanted.ndim or y.size != 1):
            return _OtherShape(f"{name} the shape {list(y.shape)}", str(list(wanted.shape)))
    return None


class _Discrepancy(NamedTuple):
    error: float  # the largest
    slack: float  # the error up to which two runtimes agree
    most: float  # of the right values

    @property
    def share(self) -> float:
        if not self.error:
            return 0
        return self.error / self.most if self.most else np.inf


def _gap(y: Array, right: Array) -> _Discrepancy:
    actual = y.astype(float).reshape(right.shape)
    cells = right.astype(float)
    same = (actual == cells) | (np.isnan(actual) & np.isnan(cells))
    with np.errstate(invalid="ignore"):
        errors = np.where(np.isnan(actual - cells), np.inf, abs(actual - cells))
    error = float(errors.max(initial=0, where=~same))
    return _Discrepancy(error, judging.rounding_slack(right), semantics.largest(cells))
