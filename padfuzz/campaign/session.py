"""Drive one job: pass its events to the run folder and a listener, and end it in good order."""

import contextlib
import threading
from collections.abc import Callable, Generator, Sequence

from padfuzz.campaign.agreement import call_witnesses
from padfuzz.campaign.events import Event, Found, Notice
from padfuzz.campaign.signals import Interrupts
from padfuzz.execute import spec
from padfuzz.execute.spec import Spec
from padfuzz.model.errors import BadInput, PadfuzzError
from padfuzz.model.result import Problem, Run
from padfuzz.releases.environments import interpreter
from padfuzz.store.runfolder import RunFolder

Listener = Callable[[Run, Event], None]
Job = Callable[[threading.Event], Generator[Event, None, None]]


def silent(run: Run, event: Event) -> None:
    """The listener of a job that nobody watches."""


def choose(backends: Sequence[str]) -> tuple[list[Spec], bool]:
    """The backends to run, and whether the user named them."""
    named = spec.parse_all(backends)
    return named or spec.defaults(), bool(named)


def positive(name: str, number: int | None) -> None:
    if number is not None and number < 1:
        raise BadInput(f"{name} must be 1 or more, not {number}")


def drive(folder: RunFolder, job: Job, listener: Listener, install: Sequence[Spec] = ()) -> Run:
    """The first Ctrl-C or SIGTERM asks the job to wind up, and a second one does not wait.

    Neither cuts the reports short. Installing comes first, so it is not charged to the time.
    """
    run = folder.run
    with Interrupts().caught() as interrupts, contextlib.closing(folder):
        try:
            with interrupts.raising(at_signal=1):
                _install(install, lambda text: listener(run, Notice(text)))
            with contextlib.closing(job(interrupts.stop)) as events, interrupts.raising(2):
                for event in events:
                    _pass_on(event, folder, listener)
                call_witnesses(run.findings)
        except KeyboardInterrupt:
            run.state = "interrupted"
        except BaseException as error:
            _salvage(folder, error)
            raise
        if run.state == "running":
            run.state = "interrupted" if interrupts.stop.is_set() else "finished"
        folder.finish()
    return run


def _install(backends: Sequence[Spec], progress: Callable[[str], None]) -> None:
    for backend in backends:
        if backend.release:
            interpreter(backend.name, backend.release, progress)


def _pass_on(event: Event, folder: RunFolder, listener: Listener) -> None:
    try:
        if isinstance(event, Found):
            folder.save(event.finding)
        elif folder.run.command == "fuzz" and _started(folder.run):
            folder.checkpoint()
    finally:  # a finding that cannot be saved is at least shown
        listener(folder.run, event)


def _salvage(folder: RunFolder, error: BaseException) -> None:
    """Hours of work get their reports, whatever ended them."""
    run = folder.run
    if run.findings or folder.begun:
        why = str(error) if isinstance(error, PadfuzzError) else repr(error)
        run.problems.insert(0, Problem(3, f"the run ended early: {why}"))
        with contextlib.suppress(Exception):
            folder.finish()


def _started(run: Run) -> bool:
    return any(backend.attempted for backend in run.backends.values())
