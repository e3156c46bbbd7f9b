"""What was asked for must have been tested: each backend, and each value that the user named."""

from collections.abc import Collection, Iterator

from padfuzz.generate.scope import Aim, Only
from padfuzz.model import pins, support
from padfuzz.model.case import Case
from padfuzz.model.judge import Trial
from padfuzz.model.ops.base import Class
from padfuzz.model.pins import Pins
from padfuzz_backends.contract import Contract

PADDING = "padding"  # stands for any case that pads something


def wanted(contract: Contract, aim: Aim) -> set[str]:
    """What this backend must be tested on. A value that it lacks is left to the others."""
    only = aim.only
    ops = [op for op in support.offered(contract)["ops"] if op in only.get("ops", (op,))]
    found = {PADDING, *_names({"axes": only.get("axes", ())})}
    for op in ops:
        own = contract.for_chain([op])
        offered = support.offered(own)
        for key in offered.keys() & {*own.declared, *only}:
            found |= _names({key: [v for v in only.get(key, offered[key]) if v in offered[key]]})
        spellings = pins.offers([op], contract, aim.pins)
        for name, values in spellings.items():
            declared = ("opsets" if name == "opset" else f"options.{name}") in own.declared
            # `--only` may leave no case for a declared spelling, as wrap does for opset 18.
            named = name in aim.pins or (declared and not (only or aim.pins))
            if named and pins.matters(name, [op]):
                found |= _of_spellings({name: values})
    return found


def names(aim: Aim) -> set[str]:
    """Each value as `--only` writes it, such as "modes=wrap"."""
    return _names(aim.only) | _of_spellings(aim.pins)


def spelling(case: Case, contract: Contract) -> set[str]:
    """How a case is written, in the words of `--only`."""
    return _of_spellings({name: [value] for name, value in pins.in_effect(case, contract).items()})


def _names(only: Only) -> set[str]:
    return {f"{key}={value}" for key, values in only.items() for value in values}


def _of_spellings(options: Pins) -> set[str]:
    return _names({"opsets" if name == "opset" else name: own for name, own in options.items()})


def tested(trial: Trial, contract: Contract) -> Collection[str]:
    """What a trial has put to the test. One that pads nothing has tested no padding."""
    case = trial.case
    if not (trial.kind or trial.compared):
        rightly_refused = trial.passed and case.category is not Class.ORDINARY
        return [f"classes={case.category}"] if rightly_refused else ()
    if not _pads(case, contract):
        return () if case.shape else ["ranks=0"]
    traits = (f"{key}={value}" for key, value in _traits(case))
    return [PADDING, *traits, *spelling(case, contract)]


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
