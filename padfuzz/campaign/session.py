"""Drive one job: pass its events to the run folder and a listener, and end it in good order."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import asdict, dataclass, replace

from padfuzz.campaign.messages import Event, Found, Notice
from padfuzz.campaign.opinions import consult
from padfuzz.execute import spec
from padfuzz.execute.absence import why_absent
from padfuzz.execute.budget import Budget, Stop
from padfuzz.execute.spec import Spec
from padfuzz.model.errors import BackendUnavailable, BadInput, PadfuzzError
from padfuzz.model.finding import Entry
from padfuzz.model.outcome import Environment
from padfuzz.model.result import Backend, Problem, Run
from padfuzz.releases.environments import interpreter
from padfuzz.report.text import count
from padfuzz.store.runfolder import RunFolder
from padfuzz_backends.adapter import CHANGED

Listener = Callable[[Run, Event], None]
Job = Callable[[Budget], Generator[Event, None, None]]
_ECHO = 0.5  # seconds; `timeout`, make and uv pass on a signal that padfuzz also gets itself


@dataclass(frozen=True)
class Plan:
    specs: Sequence[Spec]
    named: bool  # the user asked for these backends, so each of them must run
    entries: Sequence[Entry]


def silent(run: Run, event: Event) -> None:
    """The listener of a job that nobody watches."""


def choose(backends: Sequence[str]) -> tuple[list[Spec], bool]:
    """The backends to run, and whether the user named them."""
    named = spec.parse_all(backends)
    return named or spec.defaults(), bool(named)


def present(run: Run, specs: Sequence[Spec], named: bool) -> list[Spec]:
    """The specs, less any default backend that is plainly absent. A named one is always tried."""
    kept = []
    for one in specs:
        if not named and (why := why_absent(one)):
            unavailable(run, one, why, named)
        else:
            kept.append(one)
    return kept or list(specs)  # which then say why, as a run with no backend must


def positive(name: str, number: int | None) -> None:
    if number is not None and number < 1:
        raise BadInput(f"{name} must be 1 or more, not {number}")


def drive(
    folder: RunFolder, job: Job, budget: Budget, listener: Listener, install: Sequence[Spec] = ()
) -> Run:
    """The first Ctrl-C or SIGTERM asks the job to wind up, and a second one does not wait.

    Neither cuts the reports short. Installing comes first, so it is not charged to the time.
    """
    run = folder.run
    with Interrupts().caught() as interrupts, contextlib.closing(folder):
        try:
            with interrupts.raising(at_signal=1):
                _install(install, lambda text: listener(run, Notice(text)))
            with (
                contextlib.closing(job(replace(budget, stop=interrupts.stop))) as events,
                interrupts.raising(2),
            ):
                for event in events:
                    _pass_on(event, folder, listener)
                consult(run)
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
            folder.save(event.finding, event.news)
        elif folder.run.command == "fuzz" and _started(folder.run):
            folder.checkpoint()
    finally:  # a finding that cannot be saved is at least shown
        listener(folder.run, event)


def _salvage(folder: RunFolder, error: BaseException) -> None:
    """Write the reports of a run that an error has ended."""
    run = folder.run
    if run.findings or folder.begun:
        why = str(error) if isinstance(error, PadfuzzError) else repr(error)
        run.problems.insert(0, Problem(3, f"the run ended early: {why}"))
        with contextlib.suppress(Exception):
            folder.finish()


def _started(run: Run) -> bool:
    return any(backend.attempted for backend in run.backends.values())


def own_errors(run: Run) -> list[Problem]:
    """The problems for cases on which padfuzz failed, and for rewrites that it cannot judge."""
    unjudged = [
        Problem(3, f"{label}: no model that it changed could be judged")
        for label, b in run.backends.items()
        if b.unjudged and not b.tags[CHANGED]
    ]
    return unjudged + [
        Problem(
            3,
            f"{label}: padfuzz or its adapter failed on {count(b.errors, 'case')}: "
            f"{b.first_error.strip().splitlines()[-1]}",
        )
        for label, b in run.backends.items()
        if b.errors
    ]


def set_environment(backend: Backend, environment: Environment) -> None:
    for name, value in asdict(environment).items():
        setattr(backend, name, value)


def why_not(spec: Spec, reason: str) -> str:
    return f"{reason}; {spec.hint}" if spec.hint else reason


def unavailable(run: Run, spec: Spec, reason: str, named: bool) -> None:
    """A backend that the user named must run. One of the default set may be absent."""
    if named:
        raise BackendUnavailable(f"{spec.label} is unavailable: {why_not(spec, reason)}")
    run.unavailable[spec.label] = why_not(spec, reason)


def salt(spec: Spec, specs: Sequence[Spec]) -> str:
    """What keeps ids apart between backends of one name, such as under two interpreters."""
    first = next(
        other for other in specs if (other.name, other.release) == (spec.name, spec.release)
    )
    return "" if first is spec else spec.label


class Interrupts:
    """A signal sets `stop`. It raises KeyboardInterrupt only where `raising` allows, and once."""

    def __init__(self) -> None:
        self.stop = Stop()
        self.forced = False
        self._count = 0
        self._last = -_ECHO
        self._limit: int | None = None

    @contextlib.contextmanager
    def caught(self) -> Iterator["Interrupts"]:
        numbers = []
        if threading.current_thread() is threading.main_thread():
            names = ("SIGINT", "SIGTERM", "SIGBREAK")
            numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
        before = {number: signal.signal(number, self._on_signal) for number in numbers}
        try:
            yield self
        finally:
            for number, handler in before.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    @contextlib.contextmanager
    def raising(self, at_signal: int) -> Iterator[None]:
        self._limit = at_signal
        try:
            yield
        finally:
            self._limit = None

    def _on_signal(self, number: int, frame: object) -> None:
        if time.monotonic() - self._last < _ECHO:
            return
        self._count += 1
        self._last = time.monotonic()
        self.stop.set()
        if self._limit is not None and self._count >= self._limit and not self.forced:
            self.forced = True
            raise KeyboardInterrupt
