"""What a rewritten model gives, by the oracle. No runtime is asked, so none can be to blame."""

from dataclasses import replace

from padfuzz.model import oracle, support
from padfuzz.model.case import Case, flat_input
from padfuzz.model.chain import chain_from
from padfuzz.model.errors import BadInput
from padfuzz.model.judge import compare, tensors
from padfuzz.model.ops.base import Class
from padfuzz.model.outcome import Ending, Outcome
from padfuzz_backends.contract import Contract


def rewritten(case: Case, outcome: Outcome) -> Case:
    """The case that a rewriter returned. Raises BadInput if its operators do not fit together."""
    return case.but(chain=chain_from(outcome.chain or (), case.forms[0]))


def evaluated(case: Case, outcome: Outcome, contract: Contract) -> Outcome:
    """Of the model's usual readings, one that is right for the case, if there is one."""
    try:
        other = rewritten(case, outcome)
        problem = support.beyond_limits(other, contract.lacks)
        if not problem and support.has_undeclared_crop(other, contract):
            problem = "a pool with a negative pad"
        if not problem and other.category is Class.INVALID:
            problem = "a Pad with no result"
    except BadInput as error:
        problem = str(error)
    if problem:
        return replace(outcome, ending=Ending.REFUSED, message=f"Invalid model: {problem}")
    if other.chain != case.chain and (why := other.validation_error()):
        return Outcome(Ending.UNREADABLE, f"the rewritten model cannot be judged exactly: {why}")
    rules = support.rules(case, contract)._replace(usual=True)
    candidates = []
    for reading in oracle.readings(other, flat_input(case), rules):
        candidates.append(outcome.with_outputs(tensors(other, reading, rules)))
        if not compare(case, candidates[-1], rules)[0]:
            return candidates[-1]
    return candidates[0] if candidates else Outcome(Ending.UNREADABLE, "it has no sound reading")
