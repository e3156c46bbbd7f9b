"""All that triage needs of a backend. Its steps yield what they want run, and run nothing."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from padfuzz.model import pins
from padfuzz.model.case import Case
from padfuzz.model.judge import Trial
from padfuzz.model.pins import Pins
from padfuzz_backends.contract import Contract

T = TypeVar("T")


class Request(NamedTuple):
    cases: Sequence[Case]
    fresh: bool = False  # they start in a worker that has run nothing
    short_timeout: bool = False  # a hang is expected, so none gets its whole time and memory
    recorded: bool = False  # they are a record's own failures, which a baseline has no say in
    thorough: bool = False  # a finding depends on them, so the baseline is given many runs


Steps = Generator[Request, list[Trial], T]


def once(case: Case, fresh: bool = False, short_timeout: bool = False) -> Steps[Trial]:
    return (yield Request([case], fresh, short_timeout))[0]


@dataclass
class BackendInfo:
    contract: Contract
    pace: str
    forks: bool  # a fresh worker is cheap
    has_baseline: bool = False
    pins: Pins = field(default_factory=dict)

    def leaves_pins(self, origin: Case, case: Case) -> bool:
        return pins.left(origin, case, self.contract, self.pins)
