"""Drive one job: pass its events to the run folder and a listener, and end it in good order."""

import contextlib
import signal
import threading
from collections.abc import Callable, Generator, Iterator, Sequence

from ..errors import BadInput
from ..releases.environments import interpreter
from ..result import Run
from ..run import spec
from ..run.spec import Spec
from ..store.runfolder import RunFolder
from .agreement import call_witnesses
from .events import Event, Found, Notice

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
    """Installing comes first, so that it is not charged to the time allowed."""
    run = folder.run
    try:
        for backend in install:
            if backend.release:
                interpreter(backend.name, backend.release, lambda text: listener(run, Notice(text)))
        with _interruptible() as stop, contextlib.closing(job(stop)) as events:
            try:
                for event in events:
                    if isinstance(event, Found):
                        folder.save(event.finding)
                    elif run.command == "fuzz" and _started(run):
                        folder.checkpoint()
                    listener(run, event)
            except KeyboardInterrupt:
                run.state = "interrupted"
    except BaseException:
        if run.findings:
            with contextlib.suppress(Exception):
                folder.finish()
        folder.abandon()
        raise
    if run.state == "running":
        run.state = "finished"
    call_witnesses(run.findings)
    folder.finish()
    return run


def _started(run: Run) -> bool:
    return any(backend.attempted for backend in run.backends.values())


@contextlib.contextmanager
def _interruptible() -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM asks the job to wind up, and a second one does not wait."""
    stop = threading.Event()

    def on_signal(number: int, frame: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    names = ("SIGINT", "SIGTERM", "SIGBREAK")
    main = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in names if main and hasattr(signal, name)]
    before = {number: signal.signal(number, on_signal) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
