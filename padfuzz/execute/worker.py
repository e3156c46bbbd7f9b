"""padfuzz's end of one worker process."""

import math
import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import padfuzz_backends
from padfuzz.execute.budget import LAST_CALL, START, Budget
from padfuzz.execute.crash import crash
from padfuzz.execute.encoding import Frame, decode, decode_model, encode, encode_model, is_last
from padfuzz.execute.spec import Spec
from padfuzz.model.case import Case, Options
from padfuzz.model.effort import MIB
from padfuzz.model.errors import BackendUnavailable, BadInput, OutOfTime
from padfuzz.model.ops import OPS
from padfuzz.model.ops.interpretations import BY_ID
from padfuzz.model.outcome import Ending, Environment, FilledScript, Outcome
from padfuzz.model.values import Array, dtype_of
from padfuzz.process.child import Child
from padfuzz.process.stopwatch import Stopwatch
from padfuzz_backends import spares, wire
from padfuzz_backends.adapter import ModelScript
from padfuzz_backends.contract import ML_DTYPES, Contract
from padfuzz_backends.poison import PATTERNS
from padfuzz_backends.source import NO_TELEMETRY, thread_settings

MAIN = str(Path(padfuzz_backends.__file__).with_name("__main__.py"))
_POLL = 0.05  # seconds
_RECYCLE_BYTES = 100 * MIB  # of growth since the first call
_CRASHES_FOR_A_SPARE = 2  # or hangs
_STILL = 3.0  # seconds without growth, after which a worker is not taken to be compiling
_EXIT_SECONDS = 2.0  # to wait for a process that is ending
_WEIGH_SECONDS = 1.0  # between two readings of a worker's memory, which are slow
Frames = list[Frame]


class Limits(NamedTuple):
    """What a worker may use for one answer."""

    seconds: float
    growth: float = math.inf  # bytes
    growing: float = 0  # seconds, for as long as its memory grows as a compiler's does


class Memory(NamedTuple):
    """How a worker fills memory for a run."""

    poison: int = PATTERNS[0]
    margins: tuple[int, int] | None = None  # guard values around the input, in place of a page


class TimeUp(OutOfTime):
    """The time ran out in the middle of a run."""

    def __init__(self, outcomes: list[Outcome], seconds: float) -> None:
        self.outcomes = outcomes  # so far
        self.seconds = seconds  # that the next call had run for


def child_environment(threads: int = 1) -> dict[str, str]:
    # glibc's per-thread cache hands memory out without poisoning it.
    tunables = [os.environ.get("GLIBC_TUNABLES"), "glibc.malloc.tcache_count=0"]
    return {
        **thread_settings(1),  # a thread pool makes a small pad twenty times slower
        **NO_TELEMETRY,
        "NVIDIA_TF32_OVERRIDE": "0",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        **os.environ,
        **(thread_settings(threads) if threads > 1 else {}),
        "GLIBC_TUNABLES": ":".join(filter(None, tunables)),
        "PYTHONBREAKPOINT": "0",
        "RUST_BACKTRACE": "0",  # printing one takes seconds, and reports leave it out
    }


class Worker:
    """Starts the process and waits until its library is loaded."""

    def __init__(self, spec: Spec, python: str, budget: Budget, loading: Options = ()) -> None:
        self._spec = spec
        self._python = python
        self._loading = dict(loading)
        self._child: Child | None = None
        self._spare: Child | None = None
        self._crashes = 0
        self.forks = self.alive = False
        self.start(budget)

    def start(self, budget: Budget) -> None:
        """Replace the worker with one that has run nothing."""
        self.end()
        self.used = False  # it has given an output
        self._warm = False  # its memory has been read since then
        self._widened = False  # it has imported ml_dtypes
        self._prepared = False  # it holds the cases of the next run
        self._unread: Frames = []
        self.alive = True
        if self._child is None:
            self._launch(budget)
        if self.forks:
            self.child.send_bytes(spares.MARK)
            self.child.follow(self._greeting(budget)[1])
        self._baseline = self.child.memory()
        self._weighed = time.monotonic()

    @property
    def child(self) -> Child:
        assert self._child is not None
        return self._child

    def _spawn(self) -> Child:
        threads = int(self._loading.get("threads", 1))
        try:
            child = Child([self._python, "-I", "-u", MAIN], child_environment(threads))
        except OSError as error:
            raise BackendUnavailable(f"cannot start {self._python}: {error.strerror}") from None
        # Under our own interpreter the worker sees what we see, PYTHONPATH and user site too.
        path = sys.path if sys.flags.safe_path else sys.path[1:]  # but not the script's folder
        seen = path if self._python == sys.executable else []
        spec = self._spec
        backend = {"target": spec.target, "form": spec.form, "loading": self._loading}
        child.send({"serve": "worker", **backend, "path": seen})
        return child

    def _launch(self, budget: Budget) -> None:
        self._child, self._spare = self._spare or self._spawn(), None
        self.forks = False
        status, *details = self._greeting(budget)
        if status != "ready":
            self.close()
            if status == "bad":
                why, listing = details
                raise BadInput(f"backend {self._spec.label!r}: {why}", listing)
            raise BackendUnavailable(details[0])
        self.environment, self.contract = Environment(**details[0]), Contract.from_wire(details[1])
        for field, known in (("ops", OPS), ("readings", BY_ID)):
            if strangers := [name for name in getattr(self.contract, field) if name not in known]:
                self.close()
                why = f"{field}: {strangers[0]!r:.40} is not one of {', '.join(known)}"
                raise BadInput(f"backend {self._spec.label!r}: its contract: {why}")
        self.forks = details[2]
        # Where restarts are common and slow, the next worker loads its library ahead of time.
        if self._crashes >= _CRASHES_FOR_A_SPARE and not self.forks:
            self._spare = self._spawn()

    def _greeting(self, budget: Budget) -> list[Any]:
        reply = self.wait(Limits(START), budget)
        if isinstance(reply, Outcome):
            self.close()
            raise BackendUnavailable(f"its worker {' '.join(reply.message.splitlines()[:2])}")
        return list(reply[0][0])

    def prepare(
        self,
        cases: Sequence[Case],
        inputs: Sequence[Array],
        packed: int,
        limits: Limits,
        budget: Budget,
    ) -> Outcome | None:
        """Send the next run's cases, and offer the adapter the first `packed` of them.

        Returns how the worker ended, if it did.
        """
        orders = self._orders(cases, inputs, budget)
        self.child.send({"op": "prepare", "packed": packed, "poison": PATTERNS[0]}, orders)
        reply = self.wait(limits, budget)
        self._prepared = not isinstance(reply, Outcome)
        return reply if isinstance(reply, Outcome) else None

    def run(
        self,
        cases: Sequence[Case],
        inputs: Sequence[Array],
        limits: Callable[[Case], Limits],
        took: Callable[[Case, float, int], None],
        budget: Budget,
        memory: Memory,
        **extras: Any,
    ) -> list[Outcome]:
        """Outcomes in order. The list ends early at a crash or a hang, which ends the worker."""
        orders = b"" if self._prepared else self._orders(cases, inputs, budget)
        self._prepared = False
        self.child.send({"op": "run", **extras, **memory._asdict()}, orders)
        outcomes: list[Outcome] = []
        patient = budget.until(max(budget.overtime, LAST_CALL))
        while len(outcomes) < len(cases):
            running = cases[len(outcomes)]
            start = time.monotonic()
            self.child.expecting = len(cases) - len(outcomes)
            if outcomes and budget.left() <= 0:
                self.end()
                raise TimeUp(outcomes, 0)
            try:  # a call that has begun gets a little longer, to show whether it hangs
                replies = self.wait(limits(running), patient, running)
            except OutOfTime:
                raise TimeUp(outcomes, time.monotonic() - start) from None
            if isinstance(replies, Outcome):
                self._crashes += 1
                return [*outcomes, replies]
            took(running, time.monotonic() - start, len(replies))
            answers = list(map(decode, cases[len(outcomes) :], replies))
            self.used = self.used or any(answer.ending is Ending.OK for answer in answers)
            outcomes += answers
        return outcomes

    def describe(self, case: Case, budget: Budget, runtime: str) -> FilledScript:
        """The script that `run` would execute."""
        self.child.send({"op": "describe", "runtime": runtime}, wire.pack([encode(case, b"")]))
        reply = self.wait(Limits(START), budget)
        if isinstance(reply, Outcome) or reply[0][0][0] != "script":
            return FilledScript()
        return FilledScript(**reply[0][0][1], model=reply[0][1])

    def run_model(
        self,
        model: bytes,
        feeds: Mapping[str, Array],
        optimiser: str,
        limits: Limits,
        budget: Budget,
    ) -> Outcome:
        self.child.send({"op": "model", "optimiser": optimiser}, encode_model(model, feeds))
        replies = self.wait(limits, budget)
        return replies if isinstance(replies, Outcome) else decode_model(replies[0])

    def model_script(self, budget: Budget) -> ModelScript:
        """The script that `run_model` would execute. Raises BackendUnavailable."""
        self.child.send({"op": "model", "optimiser": "on"})
        replies = self.wait(Limits(START), budget)
        if isinstance(replies, Outcome):
            why = replies.message
        else:
            (status, *details), _ = replies[0]
            if status == "source":
                return ModelScript(*details)
            why = details[0]
        raise BackendUnavailable(f"{self._spec.label} cannot be given a model: {why}")

    def own_files(self, budget: Budget) -> set[str]:
        """The user's own modules and libraries that it has loaded."""
        self.child.send({"op": "files"})
        reply = self.wait(Limits(START), budget)
        return set() if isinstance(reply, Outcome) else set(reply[0][0][1])

    @property
    def usual_memory(self) -> int:
        return self._baseline + _RECYCLE_BYTES

    def bloated(self) -> bool:
        """Whether it has grown too large. Libraries cache what they compile without bound."""
        if time.monotonic() - self._weighed < _WEIGH_SECONDS:
            return False
        self._weighed = time.monotonic()
        memory = self.child.memory()
        if self.used and not self._warm:  # a first call may set up a device, which is no leak
            self._warm = True
            self._baseline = max(self._baseline, memory)
        return memory > self.usual_memory

    def end(self) -> None:
        """End the worker, but keep the process that it is a copy of."""
        if not self.forks:
            return self._kill()
        if self.alive:
            self.alive = False
            self.child.kill_followed()
            try:
                while not any(map(is_last, self._unread)):
                    self._unread = self.child.receive(_EXIT_SECONDS)
                    if not self._unread:
                        raise EOFError
                self.child.log_until(spares.MARK)
            except (EOFError, ValueError):  # it was killed in mid-reply
                self._kill()

    def printed(self) -> str:
        """What a live worker has printed, up to the end of a run with `trace`."""
        return self.child.log_until(wire.PRINTED)

    def close(self) -> None:
        self._kill()
        if self._spare:
            self._spare.kill()
            self._spare = None

    def _kill(self) -> None:
        self.alive = self.forks = False
        if self._child:
            self._child.kill()
            self._child = None

    def _orders(self, cases: Sequence[Case], inputs: Sequence[Array], budget: Budget) -> bytes:
        """Encode the cases, once the worker has loaded what their dtypes need."""
        if not self._widened and any(case.dtype in ML_DTYPES for case in cases):
            # ml_dtypes takes a second to import: too long for every start, and not a case's fault.
            self._widened = True
            self.child.send({"op": "widen"})
            if isinstance(self.wait(Limits(START), budget), Outcome):
                self.start(budget)  # an earlier case has damaged it
                self._widened = True
        return wire.pack([encode(case, cells.tobytes()) for case, cells in zip(cases, inputs)])

    def wait(self, limits: Limits, budget: Budget, case: Case | None = None) -> Frames | Outcome:
        """Some replies, or else how the worker ended."""
        start = grew = time.monotonic()
        least, most = math.inf, 0  # bytes of memory
        stopwatch = Stopwatch()
        try:
            while not (frames := self._unread or self.child.receive(_POLL)):
                budget.check()
                if (now := time.monotonic()) - start < _POLL:
                    continue
                memory = self.child.memory()
                least = min(least, memory)
                if memory > most + MIB:
                    most = memory
                    grew = now
                if memory > least + limits.growth:
                    self.end()
                    why = f"allocated over {limits.growth / MIB:.0f} MiB"
                    return Outcome(Ending.CRASH, why, runaway=True, early=budget.short)
                growing = now - grew < min(_STILL, (now - start) / 2)
                allowed = max(limits.seconds, limits.growing) if growing else limits.seconds
                if stopwatch.read(self.child.tree()) > allowed:
                    self.end()
                    why = f"gave no answer in {limits.seconds:.3g} s"
                    asleep = not stopwatch.mostly_working
                    return Outcome(Ending.HANG, why, early=budget.short, asleep=asleep)
        except EOFError:
            child = self.child
            status = child.exit_status(_EXIT_SECONDS)
            self._kill()
            return crash(status, child.log(), self._buffers(case))
        except BaseException:
            self.end()
            raise
        self._unread = frames[-1:] if is_last(frames[-1]) else []
        if self._unread != frames:
            return frames[: len(frames) - len(self._unread)]
        self.alive = False
        self.child.kill_followed()
        return crash(frames[0][0][1], self.child.log_until(spares.MARK), self._buffers(case))

    def _buffers(self, case: Case | None) -> dict[str, int]:
        """The size in bytes of each buffer that the kernel was given."""
        if case is None:
            return {}
        forms = {"input": case.forms[0]}
        if self.contract.fills_out:
            forms["out"] = case.forms[-1]
        return {name: math.prod(x.shape) * dtype_of(x.dtype).itemsize for name, x in forms.items()}
