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

_CELLS = 100_000  # that a backend's own timeout is meant for
_LEAST = 30.0  # seconds: a first call may compile
_WHOLE = 10  # times that, for a whole model
_COPIES = 16  # of a model's bytes, that loading it may take


class Answer(NamedTuple):
    ending: Ending
    outputs: tuple[Array, ...] = ()
    message: str = ""  # the library's words: outside text


class Runtime:
    def __init__(self, runner: Runner, optimiser: str = "on") -> None:
        self.runner, self._optimiser = runner, optimiser
        self.label, self._used = runner.spec.label, False
        spellings = runner.contract.options.get("shapes", ())
        self.static = not {"dynamic", "open"} & set(spellings)  # it must be told every size

    @functools.cached_property
    def source(self) -> tuple[str, str]:
        """Its imports and its call. Both are empty if the backend takes no models."""
        if "opset" not in self.runner.contract.options:
            return "", ""
        reply = self._ask(b"", Limits(START))
        if isinstance(reply, Outcome) or reply[0][0] != "source":
            why = reply.message if isinstance(reply, Outcome) else reply[0][1]
            raise BackendUnavailable(f"{self.label} cannot be given a model: {why}")
        return reply[0][1], reply[0][2]

    @property
    def takes_models(self) -> bool:
        return bool(self.source[1])

    def run(self, model: bytes, feeds: Mapping[str, Array], whole: bool = False) -> Answer:
        """A `whole` model gets a new worker, which no earlier call can have damaged."""
        if whole:
            self.refresh()
        runner, cells = self.runner, sum(array.size for array in feeds.values())
        seconds = runner.budget.timeout or max(runner.timeout, _LEAST)
        seconds *= max(_WHOLE if whole else 1, cells / _CELLS)
        growth = runner.budget.allocation("slow" if whole else runner.contract.pace, cells)
        arrays = [(name, a.dtype.name, a.shape, a.tobytes()) for name, a in feeds.items()]
        request = wire.pack([model, *arrays]), Limits(seconds, growth + _COPIES * len(model))
        reply = self._ask(*request)
        # Another process may have caused these, so they count only if they come again.
        if isinstance(reply, Outcome) and (killed_from_outside(reply) or reply.asleep):
            reply = self._ask(*request)
        if isinstance(reply, Outcome):
            return Answer(reply.ending, message=reply.message)
        (ending, details), blob = reply
        if ending != "ok":
            return Answer(Ending(ending), message=details)
        outputs, start = [], 0
        for shape, dtype, size in details:
            array = Tensor(tuple(shape), dtype, blob[start : (start := start + size)]).array()
            if array is None:
                return Answer(Ending.ERROR, message=f"an output of dtype {dtype} cannot be read")
            outputs.append(array)
        return Answer(Ending.OK, tuple(outputs))

    def refresh(self) -> None:
        if self._used:
            self.runner._worker.end()
        self.runner.refresh()
        self._used = False

    def _ask(self, blob: bytes, limits: Limits) -> tuple[Any, bytes] | Outcome:
        budget = self.runner.budget
        budget.check()
        worker = self.runner._live_worker(budget)
        self._used = self._used or bool(blob)
        worker.child.send({"op": "model", "optimiser": self._optimiser}, blob)
        reply = worker._wait(limits, budget)
        return reply if isinstance(reply, Outcome) else reply[0]


class ReferenceRuntime:
    """A backend that is asked only for a second opinion, and so starts only when it is needed."""

    def __init__(self, name: str, title: str, budget: Budget) -> None:
        self._name, self.title = name, title
        self.budget = Budget(stop=budget.stop)  # the user's limits are for the backends under test
        self._runtime: Runtime | None = None
        self._absent = ""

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
