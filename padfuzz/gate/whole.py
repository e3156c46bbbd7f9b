"""Run a model whole on a backend, against ONNX Runtime with its optimiser off."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from padfuzz.execute.models import Answer, Runtime, Witness
from padfuzz.gate import judging
from padfuzz.model.errors import BadInput
from padfuzz.model.judge import Kind
from padfuzz.model.outcome import Ending
from padfuzz.model.values import Array
from padfuzz.report.text import count
from padfuzz.sites import meanings, onnx_whole
from padfuzz.sites.onnx_source import OnnxSource
from padfuzz.sites.sizes import Point
from padfuzz.sites.survey import Survey

# Shares of an output's largest value that rounding does not come near: in plain float32, and in a
# model that quantises or chooses.
_FAR, _FAR_WITH_STEPS = 0.05, 0.5
_MARGIN = 4  # times what moving the inputs by a hundredth does
_FEW = 256  # cells


class Whole(NamedTuple):
    where: str  # such as " at x=1,3,65,65"
    text: str  # what came of it
    ran: bool = False  # both gave outputs
    agrees: bool = False
    kind: Kind | None = None  # of a failure that rounding cannot explain
    message: str = ""  # the library's own words
    model: str = ""

    @property
    def sentence(self) -> str:
        start = "run whole" if self.ran or self.kind else "could not be compared whole"
        return f"{self.model} {start}{self.where}: {self.text.rstrip('.')}."


class Wholes:
    """Of one model on one backend. The backends share `right`, the reference's answers."""

    def __init__(
        self, survey: Survey, runtime: Runtime, reference: Witness, right: dict[Point, Answer]
    ) -> None:
        self._survey, self._runtime, self._reference, self._right = (
            survey,
            runtime,
            reference,
            right,
        )
        self.done: dict[Point, Whole] = {}

    def at(self, point: Point) -> Whole:
        if point not in self.done:
            words = self._survey.sizes.words(point)
            where = f" at {words}" * bool(words)
            try:
                whole = self._run(self._runtime, point, where)
            except (BadInput, LookupError, TypeError, ValueError) as why:
                whole = Whole(where, str(why))
            self.done[point] = whole._replace(model=str(self._survey.source.path))
        return self.done[point]

    def _run(self, runtime: Runtime, point: Point, where: str) -> Whole:
        source, shapes = self._survey.source, self._survey.sizes.shapes(point)
        label, title = runtime.label, self._reference.title
        if not isinstance(source, OnnxSource):
            raise BadInput("loading an exported program would unpickle it, which can run any code")
        if not runtime.takes_models:
            raise BadInput(f"{label} takes no ONNX model")
        feeds, model = onnx_whole.feeds(source.model, shapes), onnx_whole.runnable(source.model)
        original = model.SerializeToString()
        if point not in self._right:
            self._right[point] = self._reference.run(original, feeds, whole=True)
        if (right := self._right[point]).ending is not Ending.OK:
            raise BadInput(f"on made-up inputs, {title} {judging.unanswered(right).detail}")
        static = onnx_whole.runnable(source.model, shapes) if runtime.static else None
        answer = runtime.run(static.SerializeToString() if static else original, feeds, whole=True)
        if answer.ending is not Ending.OK:
            failure = judging.unanswered(answer)
            return Whole(
                where, f"{label} {failure.detail}", kind=failure.kind, message=answer.message
            )
        names = [repr(output.name) for output in model.graph.output]
        outputs, smooth = answer.outputs, source.is_smooth(shapes)
        if shape := _other_shape(names, outputs, right.outputs):
            text = f"{label} gives {shape[0]}, and {title} {shape[1]}"
            fixed = len(outputs) != len(names) or not source.sized_by_data(shapes)
            wrong = fixed or self._beyond_rounding(outputs, point, original, feeds, False)
            return Whole(where, text, True, kind=Kind.WRONG_SHAPE if wrong else None)
        worst = max(map(_gap, names, outputs, right.outputs), default=_Gap(0, 0, 0, ""))
        if worst.share <= 1:
            near = f"to within {worst.error:.2g}" if worst.error else "exactly"
            return Whole(where, f"{label} agrees {near} with {title}", True, True)
        far = f"by up to {worst.error:.3g} in {worst.name}, whose values reach {worst.most:.3g}"
        wrong = self._beyond_rounding(outputs, point, original, feeds, smooth)
        kind = Kind.WRONG_VALUES if wrong else None
        return Whole(where, f"{label} differs from {title} {far}", True, kind=kind)

    def _beyond_rounding(
        self,
        outputs: Sequence[Array],
        point: Point,
        model: bytes,
        feeds: Mapping[str, Array],
        smooth: bool,
    ) -> bool:
        """Some models amplify rounding, so the reference is run again to see how much."""
        right = self._right[point].outputs
        distance = _distance(outputs, right)
        if distance <= (_FAR if smooth else _FAR_WITH_STEPS):
            return False
        if not (nudged := onnx_whole.nudged(feeds)):
            return smooth
        again = self._reference.run(model, nudged, whole=True)
        return again.ending is Ending.OK and distance > _MARGIN * _distance(again.outputs, right)


def _distance(outputs: Sequence[Array], right: Sequence[Array]) -> float:
    """The largest error in a size or in a float, as a share. One label or box more is none."""
    shares = [0.0]
    for y, wanted in zip(outputs, right):
        if y.size != wanted.size:
            shares.append(abs(y.size - wanted.size) / max(min(y.size, wanted.size), _FEW))
        elif wanted.dtype.kind == "f" and (gap := _gap("", y, wanted)).error:
            shares.append(gap.error / gap.most if gap.most else np.inf)
    return max(shares)


def _other_shape(
    names: Sequence[str], outputs: Sequence[Array], right: Sequence[Array]
) -> tuple[str, str] | None:
    if len(outputs) != len(right):
        return count(len(outputs), "output"), str(len(right))
    for name, y, wanted in zip(names, outputs, right):
        # Some libraries hold a scalar as one cell.
        if y.shape != wanted.shape and (wanted.ndim or y.size != 1):
            return f"{name} the shape {list(y.shape)}", str(list(wanted.shape))
    return None


class _Gap(NamedTuple):
    share: float  # of what rounding allows
    error: float
    most: float  # of the right values
    name: str


def _gap(name: str, y: Array, right: Array) -> _Gap:
    actual, cells = y.astype(float).reshape(right.shape), right.astype(float)
    same = (actual == cells) | (np.isnan(actual) & np.isnan(cells))
    with np.errstate(invalid="ignore"):
        errors = np.where(np.isnan(actual - cells), np.inf, abs(actual - cells))
    error, slack = float(errors.max(initial=0, where=~same)), judging.as_reading([right])[0].slack
    return _Gap(error / slack if slack else 2 * bool(error), error, meanings.largest(cells), name)
