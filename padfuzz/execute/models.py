"""Run ONNX models, whole or in part, in a backend's worker."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

from padfuzz.execute import spec
from padfuzz.execute.budget import START, Budget
from padfuzz.execute.crash import killed_from_outside
from padfuzz.execute.runner import Runner
from padfuzz.execute.worker import Limits
from padfuzz.model.errors import BackendUnavailable
from padfuzz.model.outcome import Ending, Outcome, Tensor
from padfuzz.model.values import Array
from padfuzz_backends import wire
from padfuzz_backends.adapter import ModelScript

_CELLS_PER_TIMEOUT = 100_000  # a backend's timeout is meant for inputs up to this size
_LEAST_SECONDS = 30.0  # since a first call may compile
_WHOLE_MODEL_FACTOR = 10  # on the timeout, since a whole model has many more nodes than a probe
_COPIES = 16  # of a model's bytes, that a runtime may allocate while it loads the model


class Answer(NamedTuple):
    ending: Ending
    outputs: tuple[Array, ...] = ()
    message: str = ""  # the library's words: outside text


class Runtime:
    """A backend as something that runs models."""

    def __init__(self, runner: Runner, optimiser: str = "on") -> None:
        self.runner = runner
        self.label = runner.spec.label
        shapes = runner.contract.options.get("shapes", ())
        self.static = "dynamic" not in shapes and "open" not in shapes  # it must be told every size
        self._optimiser = optimiser
        self._used = False  # its worker has run a model

    @functools.cached_property
    def source(self) -> ModelScript:
        """The source that runs a model. It is empty if the backend takes no models."""
        if "opset" not in self.runner.contract.options:  # which spares a question to the worker
            return ModelScript()
        reply = self._ask(b"", Limits(START))
        if isinstance(reply, Outcome):
            raise BackendUnavailable(f"{self.label} cannot be given a model: {reply.message}")
        (status, *details), _ = reply
        if status != "source":
            raise BackendUnavailable(f"{self.label} cannot be given a model: {details[0]}")
        return ModelScript(*details)

    @property
    def takes_models(self) -> bool:
        return bool(self.source.call)

    def run(self, model: bytes, feeds: Mapping[str, Array], whole: bool = False) -> Answer:
        """Run a model. A `whole` one gets a new worker, which no earlier call can have damaged."""
        if whole:
            self.refresh()
        limits = self._limits(model, feeds, whole)
        arrays = [(name, a.dtype.name, a.shape, a.tobytes()) for name, a in feeds.items()]
        request = wire.pack([model, *arrays])
        reply = self._ask(request, limits)
        # Another process may have caused these, so they count only if they come again.
        if isinstance(reply, Outcome) and (killed_from_outside(reply) or reply.asleep):
            reply = self._ask(request, limits)
        if isinstance(reply, Outcome):
            return Answer(reply.ending, message=reply.message)
        (ending, details), blob = reply
        if ending != "ok":
            return Answer(Ending(ending), message=details)
        outputs = []
        start = 0
        for shape, dtype, size in details:
            array = Tensor(tuple(shape), dtype, blob[start : start + size]).array()
            if array is None:
                return Answer(Ending.ERROR, message=f"an output of dtype {dtype} cannot be read")
            outputs.append(array)
            start += size
        return Answer(Ending.OK, tuple(outputs))

    def _limits(self, model: bytes, feeds: Mapping[str, Array], whole: bool) -> Limits:
        runner = self.runner
        cells = sum(array.size for array in feeds.values())
        seconds = runner.budget.timeout or max(runner.timeout, _LEAST_SECONDS)
        seconds *= max(_WHOLE_MODEL_FACTOR if whole else 1, cells / _CELLS_PER_TIMEOUT)
        growth = runner.budget.allocation("slow" if whole else runner.contract.pace, cells)
        return Limits(seconds, growth + _COPIES * len(model))

    def refresh(self) -> None:
        if self._used:
            self.runner.end_worker()
        self.runner.refresh()
        self._used = False

    def _ask(self, blob: bytes, limits: Limits) -> tuple[Any, bytes] | Outcome:
        budget = self.runner.budget
        budget.check()
        worker = self.runner.live_worker(budget)
        self._used = self._used or bool(blob)
        worker.child.send({"op": "model", "optimiser": self._optimiser}, blob)
        reply = worker.wait(limits, budget)
        return reply if isinstance(reply, Outcome) else reply[0]


class ReferenceRuntime:
    """A backend that is asked only for a second opinion, and so starts only when it is needed."""

    def __init__(self, name: str, title: str, budget: Budget) -> None:
        self._name = name
        self.title = title
        self.budget = Budget(stop=budget.stop)  # the user's limits are for the backends under test
        self._runtime: Runtime | None = None
        self._absent = ""  # why it cannot start

    def run(self, model: bytes, feeds: Mapping[str, Array], whole: bool = False) -> Answer:
        if not (self._runtime or self._absent):
            try:
                self._runtime = Runtime(Runner(spec.parse(self._name), self.budget), "off")
            except BackendUnavailable as why:
                self._absent = f"{why}; install padfuzz's [onnx] extra"
        if self._runtime is None:
            return Answer(Ending.UNSUPPORTED, message=self._absent)
        return self._runtime.run(model, feeds, whole)

    def stop_with(self, budget: Budget) -> None:
        self.budget = Budget(stop=budget.stop)
        if self._runtime:
            self._runtime.runner.budget = self.budget

    def close(self) -> None:
        if self._runtime:
            self._runtime.runner.close()
        self._runtime = None


def reference(budget: Budget) -> ReferenceRuntime:
    return ReferenceRuntime("onnxruntime", "ONNX Runtime with its optimiser off", budget)
