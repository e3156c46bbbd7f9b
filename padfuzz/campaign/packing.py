"""Which cases share one program, on a backend that can run several together.

One refusal or crash makes the whole program fail, so a case that may well do that runs alone.
"""

from collections.abc import Sequence

from padfuzz.model.case import Case
from padfuzz.model.comparison import PASSED, Observation
from padfuzz.model.ops.base import Class
from padfuzz.model.support import obligation
from padfuzz.triage.fault import Fault
from padfuzz_backends.contract import Contract


def packs_in_search(case: Case, contract: Contract, faults: Sequence[Fault]) -> bool:
    """A search goes by the contract, and by the faults that it knows."""
    if _is_cached(case, contract) or not obligation(case, contract):
        return False
    return not any(fault.fails_a_batch(case) for fault in faults)


def packs_in_suite(case: Case, contract: Contract, recorded: Observation | None) -> bool:
    """The suite goes by the case's recorded result, and by the contract where it has none."""
    if not contract.together or case.category is Class.INVALID:
        return False
    if _is_cached(case, contract) and not case.options:
        return False
    if recorded:
        return recorded.kind == PASSED
    return bool(obligation(case, contract))


def _is_cached(case: Case, contract: Contract) -> bool:
    """Whether the backend keeps a program for this case, so that packing would gain nothing."""
    plain = case.observe == "values" and all(name == "guard" for name, _ in case.options)
    return case.is_single_pad and plain and contract.pace == "fast"
