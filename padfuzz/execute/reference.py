"""A runtime that is asked only for a second opinion on a model."""

from collections.abc import Mapping

from padfuzz.execute import spec
from padfuzz.execute.budget import Budget
from padfuzz.execute.runner import Runner
from padfuzz.model.errors import BackendUnavailable
from padfuzz.model.outcome import Ending, Outcome
from padfuzz.model.values import Array


class ReferenceRuntime:
    """It starts only when it is needed, and runs with its optimiser off. Reports use its title."""

    def __init__(self, name: str, title: str, budget: Budget) -> None:
        self._name = name
        self.title = title
        self.budget = Budget(stop=budget.stop)  # the user's limits are for the backends under test
        self._runner: Runner | None = None
        self._absent = ""  # why it cannot start

    def run(self, model: bytes, feeds: Mapping[str, Array], whole: bool = False) -> Outcome:
        if not (self._runner or self._absent):
            try:
                self._runner = Runner(spec.parse(self._name), self.budget)
            except BackendUnavailable as why:
                self._absent = f"{why}; install padfuzz's [onnx] extra"
        if self._runner is None:
            return Outcome(Ending.UNSUPPORTED, self._absent)
        return self._runner.run_model(model, feeds, whole, optimiser="off")

    def stop_with(self, budget: Budget) -> None:
        self.budget = Budget(stop=budget.stop)
        if self._runner:
            self._runner.budget = self.budget

    def close(self) -> None:
        if self._runner:
            self._runner.close()
        self._runner = None


def unoptimised_onnxruntime(budget: Budget) -> ReferenceRuntime:
    return ReferenceRuntime("onnxruntime", "ONNX Runtime with its optimiser off", budget)
