"""Run a model whole, once for each runtime and size, and keep what came of it."""

import functools
from collections.abc import Callable

from padfuzz.execute.reference import ReferenceRuntime
from padfuzz.execute.runner import Runner
from padfuzz.execute.source_function import SourceFunction
from padfuzz.gate.comparing import Comparison, WholeResult
from padfuzz.gate.reference import ReferenceRun
from padfuzz.gate.results import Results
from padfuzz.model.errors import BadInput, OutOfTime
from padfuzz.model.outcome import Outcome
from padfuzz.sites import onnx_whole
from padfuzz.sites.onnx_source import OnnxSource
from padfuzz.sites.sizes import Point
from padfuzz.sites.survey import SitePlan


class References:
    """One model's right outputs, which all backends share. They are `function`'s, if given."""

    def __init__(
        self,
        survey: SitePlan,
        runtime: ReferenceRuntime,
        tolerance: float | None,
        function: SourceFunction | None = None,
    ) -> None:
        self.survey = survey
        self.runtime = runtime
        self.tolerance = tolerance
        self.function = function
        self.done: dict[Point, ReferenceRun] = {}

    def at(self, point: Point) -> ReferenceRun:
        """Raises BadInput if there are no inputs to run it on."""
        if point not in self.done:
            model = self.survey.source
            if not isinstance(model, OnnxSource):
                raise BadInput(
                    "loading an exported program would unpickle it, which can run any code"
                )
            shapes = self.survey.sizes.shapes(point)
            feeds = onnx_whole.feeds(model.model, shapes)
            self.done[point] = ReferenceRun(model, shapes, feeds, self.runtime, self.function)
        return self.done[point]


class WholeRuns:
    """The runs of one model on one runtime, each held against the right outputs."""

    def __init__(
        self, references: References, label: str, run: Callable[[ReferenceRun], Outcome] | None
    ) -> None:
        self._references = references
        self._label = label
        self._run = run  # None if it takes no model
        self.done: dict[Point, WholeResult] = {}

    @classmethod
    def of_backend(cls, references: References, runner: Runner) -> "WholeRuns":
        run = functools.partial(_on_backend, runner) if runner.takes_models else None
        return cls(references, runner.spec.label, run)

    @classmethod
    def of_reference(cls, references: References) -> "WholeRuns":
        """Against a source, these show whether the export is right."""
        return cls(references, references.runtime.title, lambda right: right.on_reference)

    def at(self, point: Point) -> WholeResult:
        if point not in self.done:
            try:
                whole = self._compare(point)
            except (BadInput, LookupError, TypeError, ValueError) as why:
                whole = WholeResult(str(why))
            except OutOfTime:
                whole = WholeResult("the run was interrupted")
            survey = self._references.survey
            words = survey.sizes.words(point)
            where = f" at {words}" if words else ""
            self.done[point] = whole._replace(model=str(survey.source.path), where=where)
        return self.done[point]

    def again(self, point: Point) -> Results:
        """What a second run gives, if it fails too."""
        return self._compare(point).results

    def _compare(self, point: Point) -> WholeResult:
        references = self._references
        references.runtime.budget.check()  # no whole run starts after an interrupt
        if self._run is None and isinstance(references.survey.source, OnnxSource):
            raise BadInput(f"{self._label} takes no ONNX model")
        right = references.at(point)
        assert self._run is not None
        return Comparison(self._label, self._run, references.tolerance).against(right)


def _on_backend(runner: Runner, right: ReferenceRun) -> Outcome:
    static_shapes = right.shapes if runner.needs_static_shapes else None
    model = onnx_whole.runnable(right.model.model, static_shapes)
    return runner.run_model(model.SerializeToString(), right.feeds, whole=True)
