"""A rewriter or a converter is blamed only for what neither a runtime nor its framework did."""

import re
from collections.abc import Callable, Iterable, Iterator

from padfuzz.model.judge import Trial
from padfuzz.model.ops.base import Class
from padfuzz.model.outcome import Ending, Outcome
from padfuzz_backends.adapter import CHANGED
from padfuzz_backends.contract import Contract

# Runs the case on a runtime, from padfuzz's "original" model or from the "rewritten" one.
Evaluate = Callable[[str, str], Trial]
# How ONNX Runtime and onnx's reference evaluator say that they lack an operator.
_NO_KERNEL = re.compile("not a registered function/op|NOT_IMPLEMENTED|NotImplemented")


def of_rewriter(trial: Trial, contract: Contract, evaluate: Evaluate) -> Trial:
    """For a model that the oracle cannot read, so that only a runtime can judge it.

    It stays a suspect if a runtime runs the original and fails on the rewritten model, which may
    be broken. If no runtime can judge it at all, nothing speaks against the rewriter.
    """
    tried = []
    for runtime in _trusted(contract, evaluate):
        tried.append(evaluate(runtime, "rewritten"))
        if tried[-1].passed and tried[-1].outcome.y:
            break
    if verdict := _verdict(each for each in tried if each.outcome.y):
        verdict.outcome.tag = CHANGED
        return verdict
    if all(_lacks_an_operator(each.outcome) for each in tried):
        return Trial(trial.case, trial.outcome)
    return trial


def _lacks_an_operator(outcome: Outcome) -> bool:
    return outcome.ending is Ending.UNSUPPORTED or bool(_NO_KERNEL.search(outcome.message))


def of_converter(trial: Trial, contract: Contract, evaluate: Evaluate) -> Trial:
    """For a failure on the usual runtime. The case is unsupported if another may be to blame."""
    if not evaluate(contract.converts, "original").passed:
        return _unsupported(trial, f"{contract.converts} itself gives no right result")
    tried = (
        trial if runtime == contract.runtimes[0] else evaluate(runtime, "rewritten")
        for runtime in _trusted(contract, evaluate)
    )
    verdict = _verdict(tried)
    if verdict and verdict.passed:
        return verdict
    if not trial.outcome.y and not evaluate("", "rewritten").outcome.y:
        return trial  # it failed before any runtime had the model
    if verdict:
        verdict.outcome.runtime = verdict.outcome.runtime or contract.runtimes[0]
        return verdict
    return _unsupported(trial, "the runtimes fail on this case, whoever writes its model")


def _trusted(contract: Contract, evaluate: Evaluate) -> Iterator[str]:
    """The runtimes that do not fail on padfuzz's own model of the case, if it can write one."""
    for runtime in contract.runtimes:
        own = evaluate(runtime, "original")
        refused = own.outcome.ending is Ending.REFUSED and own.case.category is not Class.INVALID
        if not (own.kind or refused):
            yield runtime


def _verdict(trials: Iterable[Trial]) -> Trial | None:
    """The first trial with a right output, or else the first that failed."""
    wrong = None
    for trial in trials:
        if trial.passed and trial.outcome.y:
            return trial
        wrong = wrong or (trial if trial.kind else None)
    return wrong


def _unsupported(trial: Trial, why: str) -> Trial:
    return Trial(trial.case, Outcome(Ending.UNSUPPORTED, why))
