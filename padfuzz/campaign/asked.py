"""What was asked for must have been tested: each backend, and each value that the user named."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from padfuzz.model import support
from padfuzz.model.case import Case
from padfuzz.model.judge import Trial
from padfuzz.model.ops.base import Class
from padfuzz_backends.contract import Contract

PADDING = "padding"  # stands for any case that pads something
Only = Mapping[str, Sequence[Any]]


def wanted(contract: Contract, only: Only) -> set[str]:
    """What this backend must be tested on. A value that it lacks is left to the others."""
    offered = support.offered(contract)
    named = {key: only.get(key, offered[key]) for key in (*contract.declared, *only)}
    kept = ((key, v) for key, values in named.items() for v in values if v in offered[key])
    return {
        PADDING,
        *(f"{key}={value}" for key, value in kept),
        *names({"axes": only.get("axes", ())}),
    }


def names(only: Only) -> set[str]:
    """Each value as `--only` writes it, such as "modes=wrap"."""
    return {f"{key}={value}" for key, values in only.items() for value in values}


def tested(trial: Trial, contract: Contract) -> Collection[str]:
    """What a trial has put to the test. One that pads nothing has tested no padding."""
    case = trial.case
    if not (trial.kind or trial.compared):
        rightly_refused = trial.passed and case.category is not Class.ORDINARY
        return [f"classes={case.category}"] if rightly_refused else ()
    if not _pads(case, contract):
        return () if case.shape else ["ranks=0"]
    return [PADDING, *(f"{key}={value}" for key, value in _traits(case))]


def only_refusals(tested: Collection[str]) -> bool:
    """Whether the user asked for calls that have no output to compare, and they were made."""
    return "ops=malformed" in tested


def _traits(case: Case) -> Iterator[support.Trait]:
    for key, value in support.traits(case):
        yield key, value
        if key == "axes":  # an axis has two names
            yield key, value + len(case.pads)


def _pads(case: Case, contract: Contract) -> bool:
    """A user's operator with no parameter for pads can be tested only without them."""
    if any("padded" in limit.when for limit in contract.lacks):
        return True
    return any(op.pads_anything(x) for op, x in zip(case.chain, case.forms))
