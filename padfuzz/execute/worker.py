"""padfuzz's end of one worker process."""

import math
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import padfuzz_backends
from padfuzz.execute.budget import MIB, START, Budget
from padfuzz.execute.spec import Spec
from padfuzz.model.case import Case
from padfuzz.model.errors import BackendUnavailable, BadInput
from padfuzz.model.outcome import Ending, Environment, Outcome, Source, Tensor
from padfuzz.model.values import Array
from padfuzz.process.child import Child, describe_exit
from padfuzz_backends import spares, wire
from padfuzz_backends.contract import ML_DTYPES, Contract
from padfuzz_backends.poison import PATTERNS

_MAIN = str(Path(padfuzz_backends.__file__).with_name("__main__.py"))
_POLL = 0.05
_RECYCLE_BYTES = 400 * MIB  # of growth since start-up
_STILL = 3.0  # seconds without growth, after which a worker is not taken to be compiling
Frames = list[tuple[Any, bytes]]


class Limits(NamedTuple):
    """For one answer."""

    seconds: float
    growth: float = math.inf  # bytes
    growing: float = 0  # seconds, for as long as its memory grows as a compiler's does


def child_environment() -> dict[str, str]:
    # glibc's per-thread cache hands memory out without poisoning it.
    tunables = [os.environ.get("GLIBC_TUNABLES"), "glibc.malloc.tcache_count=0"]
    return {
        "OMP_NUM_THREADS": "1",  # a thread pool makes a small pad twenty times slower
        "OPENBLAS_NUM_THREADS": "1",
        "ORT_DISABLE_TELEMETRY": "1",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        **os.environ,
        "GLIBC_TUNABLES": ":".join(filter(None, tunables)),
    }


class Worker:
    """Starts the process and waits until its library is loaded."""

    def __init__(self, spec: Spec, python: str, budget: Budget) -> None:
        self._spec, self._python = spec, python
        self._child: Child | None = None
        self.forks = self.alive = False
        self.start(budget)

    def start(self, budget: Budget) -> None:
        """Replace the worker with one that has run nothing."""
        self.end()
        self.used = self._warm = self._widened = False
        self._unread: Frames = []
        self.alive = True
        if self._child is None:
            self._launch(budget)
        if self.forks:
            self.child.send_bytes(spares.MARK)
            self.child.follow(self._greeting(budget)[1])
        self._baseline, self._weighed = self.child.memory(), time.monotonic()

    @property
    def child(self) -> Child:
        assert self._child is not None
        return self._child

    def _launch(self, budget: Budget) -> None:
        try:
            self._child = Child([self._python, "-I", _MAIN], child_environment())
        except OSError as error:
            raise BackendUnavailable(f"cannot start {self._python}: {error.strerror}") from None
        # Under our own interpreter the worker sees what we see, PYTHONPATH and user site too.
        path = sys.path if sys.flags.safe_path else sys.path[1:]  # but not the script's folder
        seen = path if self._python == sys.executable else []
        self.forks = False
        self.child.send({"target": self._spec.target, "form": self._spec.form, "path": seen})
        status, *details = self._greeting(budget)
        if status != "ready":
            self.close()
            if status == "bad":
                raise BadInput(f"backend {self._spec.label!r}: {details[0]}")
            raise BackendUnavailable(details[0])
        self.environment, self.contract = Environment(**details[0]), Contract.from_wire(details[1])
        self.forks = details[2]

    def _greeting(self, budget: Budget) -> list[Any]:
        reply = self._wait(Limits(START), budget)
        if isinstance(reply, Outcome):
            self.close()
            raise BackendUnavailable(f"its worker {' '.join(reply.message.splitlines()[:2])}")
        return list(reply[0][0])

    def prepare(
        self, cases: Sequence[Case], inputs: Sequence[Array], limits: Limits, budget: Budget
    ) -> None:
        """Offer the next run's cases to the adapter all at once. This may end the worker."""
        self._send("prepare", cases, inputs, budget)
        self._wait(limits, budget)

    def run(
        self,
        cases: Sequence[Case],
        inputs: Sequence[Array],
        limits: Callable[[Case], Limits],
        took: Callable[[Case, float, int], None],
        budget: Budget,
        poison: int = PATTERNS[0],
    ) -> list[Outcome]:
        """Outcomes in order. The list ends early at a crash or a hang, which ends the worker."""
        self._send("run", cases, inputs, budget, poison)
        outcomes: list[Outcome] = []
        while len(outcomes) < len(cases):
            running, start = cases[len(outcomes)], time.monotonic()
            self.child.expecting = len(cases) - len(outcomes)
            replies = self._wait(limits(running), budget)
            if isinstance(replies, Outcome):
                return [*outcomes, replies]
            took(running, time.monotonic() - start, len(replies))
            answers = list(map(_outcome, cases[len(outcomes) :], replies))
            self.used = self.used or any(answer.ending is Ending.OK for answer in answers)
            outcomes += answers
        return outcomes

    def describe(self, case: Case, budget: Budget) -> Source:
        """The script that `run` would execute."""
        self.child.send({"op": "describe"}, wire.pack([_order(case, b"")]))
        reply = self._wait(Limits(START), budget)
        if isinstance(reply, Outcome) or reply[0][0][0] != "script":
            return Source()
        return Source(**reply[0][0][1], model=reply[0][1])

    @property
    def usual_memory(self) -> int:
        return self._baseline + _RECYCLE_BYTES

    def bloated(self) -> bool:
        """Libraries cache what they compile without bound. Weighing is slow, so it is rare."""
        if time.monotonic() - self._weighed < 1:
            return False
        self._weighed = time.monotonic()
        memory = self.child.memory()
        if self.used and not self._warm:  # a first call may set up a device, which is no leak
            self._warm, self._baseline = True, max(self._baseline, memory)
        return memory > self.usual_memory

    def end(self) -> None:
        """End the worker, but keep the process that it is a copy of."""
        if not self.forks:
            return self.close()
        if self.alive:
            self.alive = False
            self.child.kill_followed()
            try:
                while not any(map(_ended, self._unread)):
                    self._unread = self.child.receive(2)
                    if not self._unread:
                        raise EOFError
                self.child.log_until(spares.MARK)
            except (EOFError, ValueError):  # it was killed in mid-reply
                self.close()

    def close(self) -> None:
        self.alive = self.forks = False
        if self._child:
            self._child.kill()
            self._child = None

    def _send(
        self,
        op: str,
        cases: Sequence[Case],
        inputs: Sequence[Array],
        budget: Budget,
        poison: int = PATTERNS[0],
    ) -> None:
        if not self._widened and any(case.dtype in ML_DTYPES for case in cases):
            # ml_dtypes takes a second to import: too long for every start, and not a case's fault.
            self._widened = True
            self.child.send({"op": "widen"}, wire.pack([]))
            if isinstance(self._wait(Limits(START), budget), Outcome):
                self.start(budget)  # an earlier case has damaged it
                self._widened = True
        orders = [_order(case, cells.tobytes()) for case, cells in zip(cases, inputs)]
        self.child.send({"op": op, "poison": poison}, wire.pack(orders))

    def _wait(self, limits: Limits, budget: Budget) -> Frames | Outcome:
        """Some replies, or else how the worker ended."""
        start = grew = time.monotonic()
        least, most = math.inf, 0
        try:
            while not (frames := self._unread or self.child.receive(_POLL)):
                budget.check()
                if (now := time.monotonic()) - start < _POLL:
                    continue
                memory = self.child.memory()
                least = min(least, memory)
                if memory > most + MIB:
                    most, grew = memory, now
                if memory > least + limits.growth:
                    self.end()
                    why = f"allocated over {limits.growth / MIB:.0f} MiB"
                    return Outcome(Ending.CRASH, why, runaway=True, early=budget.short)
                growing = now - grew < min(_STILL, (now - start) / 2)
                if now - start > max(limits.seconds, growing * limits.growing):
                    self.end()
                    return Outcome(
                        Ending.HANG, f"gave no answer in {limits.seconds:.3g} s", early=budget.short
                    )
        except EOFError:
            child, status = self.child, self.child.exit_status(2)
            self.close()
            return _crash(status, child.log())
        except BaseException:
            self.end()
            raise
        self._unread = frames[-1:] if _ended(frames[-1]) else []
        if self._unread != frames:
            return frames[: len(frames) - len(self._unread)]
        self.alive = False
        self.child.kill_followed()
        return _crash(frames[0][0][1], self.child.log_until(spares.MARK))


def _ended(frame: tuple[Any, bytes]) -> bool:
    return frame[0] is not None and frame[0][0] == "ended"


def _crash(status: int | None, log: str) -> Outcome:
    log = log.split("\nExtension modules:")[0]
    # The worker's own frames in a fault handler's trace say nothing about the library.
    lines = [line for line in log.splitlines() if line and "padfuzz_backends" not in line]
    return Outcome(Ending.CRASH, "\n".join([describe_exit(status), *lines[-12:]]))


def _order(case: Case, data: bytes) -> tuple[Any, ...]:
    """The fields of a Job, and then those of an Order."""
    forms, view = case.forms, case.view
    call = (case.shape, case.dtype, *case.padding, case.layout, *view[:2])
    steps = tuple([op.step(x, y) for op, x, y in zip(case.chain, forms, forms[1:])])
    options = case.spelling + view.options if view.options != case.spelling else case.spelling
    return call, options, (steps, case.observe), data, *forms[-1]


def _outcome(case: Case, reply: tuple[Any, bytes]) -> Outcome:
    header, blob = reply
    if header is None:
        return Outcome(Ending.OK, "", Tensor(*case.forms[-1], blob))
    if header[0] == "refused":
        return Outcome(Ending.REFUSED, header[1], accident=header[2], site=header[3])
    if header[0] != "ok":
        return Outcome(Ending(header[0]), header[1])
    _, outputs, modified, tag = header
    shape, dtype, size = outputs[0]
    y = Tensor(tuple(shape), dtype, blob[:size])
    second = Tensor(tuple(outputs[1][0]), outputs[1][1], blob[size:]) if outputs[1:] else None
    return Outcome(Ending.OK, "", y, second, modified, tag=tag)
