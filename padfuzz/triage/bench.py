"""All that triage needs of a backend."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from padfuzz.model.case import Case
from padfuzz.model.judge import Trial
from padfuzz_backends.contract import Contract


class Run(Protocol):
    """Runs cases, or raises OutOfTime.

    With `fresh` they start in a worker that has run nothing. Only with `patient` does each get
    its whole time and memory.
    """

    def __call__(
        self, cases: Sequence[Case], fresh: bool = ..., patient: bool = ...
    ) -> list[Trial]: ...


@dataclass(frozen=True)
class Bench:
    run: Run
    contract: Contract
    pace: str
    restarts_quickly: bool
    fragile: bool = False  # a call has been seen to damage its worker
