"""Find the other ways in which a fault shows, by changing one thing in its smallest case.

A pool that ignores its pads gives a wrong shape on one input, an IndexError with its pads on the
other side, and wrong values with `ceil_mode`. Each becomes a finding. Each such step is run here,
and a failure gives the fault the links of that failure, so that those findings form one group.

A step may also run into an unrelated fault, such as a limit on the size of a pad. So both calls
are tried with each size and attribute set to its plainest in turn. If that repairs one call and
not the other, they fail for different reasons.
"""

import itertools
from collections.abc import Iterator

from padfuzz.generate import near
from padfuzz.model import edit
from padfuzz.model.case import Case
from padfuzz.model.effort import EFFORT
from padfuzz.model.judge import FATAL, Kind, Trial
from padfuzz.model.outcome import Ending
from padfuzz.triage.investigation import Investigation
from padfuzz.triage.naming import links_of_failure
from padfuzz.triage.steps import Steps
from padfuzz_backends.contract import Contract

_MOST_CELLS = 4096  # a larger case is slow to run, and far from the smallest of other findings
_PLAIN_SIZES = range(1, 7)  # setting one of these to 1 would repair a call only by chance


def links_by_step(investigation: Investigation) -> Steps[set[str]]:
    """The links of the failures that lie one step from the investigation's case."""
    own, info = investigation.trial, investigation.backend_info
    if not _may_join(own) or investigation.costly or own.case.extent > _MOST_CELLS:
        return set()
    steps = dict.fromkeys(_steps(own.case, info.contract))
    usable = (case for case in steps if case != own.case and _is_usable(case, investigation))
    alike = (case for case in usable if case.mode == own.case.mode)  # each mode has its own code
    trials = yield from investigation.run(list(itertools.islice(alike, EFFORT[info.pace].steps)))
    found = links_of_failure(own)
    for trial in filter(_may_join, trials):
        links = links_of_failure(trial)
        if not links <= found and (yield from _repaired_alike(investigation, trial.case)):
            found |= links
    return found


def _may_join(trial: Trial) -> bool:
    """A crash or a hang is a fault of its own, even where another fault leads up to it."""
    return trial.kind not in (None, Kind.UNREADABLE, *FATAL) and not trial.inherited


def _is_usable(case: Case, investigation: Investigation) -> bool:
    return near.usable(case, investigation.backend_info.contract, investigation.trial.case)


def _steps(case: Case, contract: Contract) -> Iterator[Case]:
    """The likeliest first. The rank stays, since libraries often have code for each."""
    yield from near.other_pools(case, contract)
    for at, op in enumerate(case.chain):
        if "pads" in op.per_axis:
            mirrored = tuple(pair[::-1] for pair in op.fields()["pads"])
            yield edit.with_op(case, at, op.but(pads=mirrored))
    yield from _plainer(case).values()
    for number, now in edit.numbers(case).items():
        yield from (edit.with_numbers(case, {number: now + step}) for step in (1, -1))


def _plainer(case: Case) -> dict[str, Case]:
    """For each option, size and attribute, the case with that one at its plainest."""
    found = {name: edit.with_option(case, name, None) for name, _ in case.options}
    found["layout"] = case.but(layout="contiguous")
    found["dtype"] = edit.with_dtype(case, edit.plainest_dtype(case))
    found["values"] = edit.with_plain_values(case)
    for axis, size in enumerate(case.shape, -len(case.shape)):
        if size not in _PLAIN_SIZES:
            found[f"size.{axis}"] = edit.with_numbers(case, {edit.size_of(axis): 1})
    for at, (op, x) in enumerate(zip(case.chain, case.forms)):
        for field, choices in op.choices.items():
            found[f"{at}.{field}"] = edit.with_op(case, at, op.choosing(x, field, choices[0]))
        for field, plain in op.per_axis.items():
            entries = () if field == "output_shape" else (plain,) * len(getattr(op, field))
            found[f"{at}.{field}"] = edit.with_op(case, at, op.but(**{field: entries}))
    return found


def _repaired_alike(investigation: Investigation, other: Case) -> Steps[bool]:
    """False if some change makes one of the two cases pass, and leaves the other failing."""
    own = investigation.trial.case
    ours, theirs = _plainer(own), _plainer(other)
    for name in ours | theirs:
        pair = [ours.get(name, own), theirs.get(name, other)]
        if all(_is_usable(case, investigation) for case in pair):
            trials = yield from investigation.run(pair)
            right = any(one.passed and one.outcome.ending is Ending.OK for one in trials)
            if right and any(one.kind for one in trials):
                return False
    return True
