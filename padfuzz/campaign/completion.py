"""Complete the findings that a search had no time for: their examples, triggers and repros."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace

from padfuzz.campaign.investigator import Investigator
from padfuzz.campaign.opinions import consult
from padfuzz.execute import spec
from padfuzz.execute.budget import Budget
from padfuzz.execute.runner import Runner
from padfuzz.execute.spec import Spec
from padfuzz.model.errors import BackendUnavailable, BadInput
from padfuzz.model.finding import Finding, Status
from padfuzz.model.group import regroup
from padfuzz.model.result import Run
from padfuzz.report.text import count
from padfuzz.store.runfolder import RunFolder
from padfuzz_backends.registry import BUILTIN


def complete(
    run: Run,
    wanted: Sequence[Finding],
    given: Sequence[Spec],
    budget: Budget,
    say: Callable[[str], None],
) -> None:
    """Revise `run` and its folder. `given` are the backends that the user has named."""
    waiting = [finding for finding in wanted if not finding.complete]
    if not waiting:
        return
    try:
        folder = RunFolder(run, run.folder, keep=True)
    except BadInput as why:  # it is read-only, or the search is still writing to it
        say(f"{count(len(waiting), 'finding')} left incomplete: {why}")
        return
    with contextlib.closing(folder):
        revised: dict[tuple[str, str], Finding] = {}
        for label in dict.fromkeys(finding.backend for finding in waiting):
            own = [finding for finding in waiting if finding.backend == label]
            try:
                with _opened(run, label, given, budget) as runner:
                    say(f"{label}: completing {count(len(own), 'finding')}")
                    completed = _completed(run, own, runner)
            except BackendUnavailable as why:
                say(f"{label}: {count(len(own), 'finding')} left incomplete, since {why}")
                continue
            if left := len(own) - len(completed):
                say(f"{label}: {count(left, 'finding')} did not fail again in the same way")
            revised |= {(label, finding.id): finding for finding in completed}
        if revised:
            run.findings = [revised.get((one.backend, one.id), one) for one in run.findings]
            regroup(run.findings)
            consult(run)
            folder.finish()


def _opened(run: Run, label: str, given: Sequence[Spec], budget: Budget) -> Runner:
    """Open the build that the run had. It must be built in or `given`: a run file loads no code."""
    backend = run.backends[label]
    named = [one for one in given if one.label == label]
    if not named:
        named = [one for one in given if one.name == backend.name]
    if not named and label not in BUILTIN:
        raise BackendUnavailable("it has to be named with -b")
    runner = Runner(named[0] if named else spec.parse(label), budget)
    found = runner.environment
    if (found.exact_version, found.device) != (backend.exact_version, backend.device):
        runner.close()
        raise BackendUnavailable(
            f"the run had {backend.exact_version} on {backend.device}, "
            f"and this is {found.exact_version} on {found.device}"
        )
    return runner


def _completed(run: Run, waiting: Sequence[Finding], runner: Runner) -> list[Finding]:
    investigator = Investigator(runner, shrink=False, explore=False)
    operators = {name for finding in waiting for name in finding.case.names}
    for finding in run.findings:
        live = finding.status is not Status.FIXED and finding.supported
        if finding.backend == waiting[0].backend and live:
            # A trigger must leave out the failures of the other faults nearby.
            nearby = finding.complete and operators.issuperset(finding.case.names)
            if nearby or finding in waiting:
                investigator.resume(finding)
    revised = {finding.id: finding for finding in investigator.finish()}
    return [_with_history(revised[old.id], old) for old in waiting if old.id in revised]


def _with_history(new: Finding, old: Finding) -> Finding:
    """The completed finding, with the fields that only the search could fill."""
    return replace(
        new,
        backend=old.backend,
        status=old.status,
        sightings=old.sightings,
        agreement=old.agreement if new.case == old.case else {},
        before=old.before,
        was_fixed_in=old.was_fixed_in,
    )
