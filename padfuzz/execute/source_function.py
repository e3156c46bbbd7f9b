"""The user's function for `check MODEL --source`, in a worker of its own."""

import dataclasses
import os
import sys
from collections.abc import Mapping

from padfuzz.execute import spec
from padfuzz.execute.budget import START, Budget
from padfuzz.execute.worker import Limits, Worker
from padfuzz.model.errors import BackendUnavailable, BadInput
from padfuzz.model.outcome import Outcome
from padfuzz.model.values import Array
from padfuzz_backends.registry import SOURCE


def parse(label: str) -> spec.Spec:
    """Read FILE.py:F or MODULE:F, and any @PYTHON after it. Raises BadInput."""
    place, _, name = label.rpartition(":")
    if place.lower().endswith(".py") and not os.path.isfile(os.path.expanduser(place)):
        raise BadInput(f"--source: no such file: {place}")
    try:
        parsed = spec.parse(label) if name and place else None
    except BadInput:
        parsed = None
    if parsed is None or parsed.form or not parsed.file:
        raise BadInput(f"--source: name a function, as in model.py:forward, not {label!r:.80}")
    return dataclasses.replace(parsed, form=SOURCE)


class SourceFunction:
    """Raises BadInput if the function does not load."""

    title = "its source"

    def __init__(self, label: str, budget: Budget) -> None:
        self.label = label
        self._budget = budget
        parsed = parse(label)
        try:
            self._worker = Worker(parsed, parsed.python or sys.executable, budget)
        except (BadInput, BackendUnavailable) as error:
            why = error.why.removeprefix(f"backend {label!r}: ")
            raise BadInput(f"--source {label}: {why}") from None

    def run(self, feeds: Mapping[str, Array]) -> Outcome:
        self._budget.check()
        if not self._worker.alive:
            self._worker.start(self._budget)
        # A first call may load the weights, so it gets as long as a library does to start.
        limits = Limits(max(START, self._budget.timeout or 0))
        return self._worker.run_model(b"", feeds, "on", limits, self._budget)

    def close(self) -> None:
        self._worker.close()
