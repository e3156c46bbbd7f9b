"""padfuzz's end of one worker process."""

import math
import os
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import padfuzz_backends
from padfuzz.execute.spec import Spec
from padfuzz.model.case import Case, extent
from padfuzz.model.errors import BackendUnavailable, BadInput
from padfuzz.model.outcome import Ending, Environment, Outcome, Tensor
from padfuzz.model.values import Array
from padfuzz.process.child import Child, describe_exit
from padfuzz_backends import wire
from padfuzz_backends.contract import ML_DTYPES, Contract
from padfuzz_backends.poison import PATTERNS

_MAIN = str(Path(padfuzz_backends.__file__).with_name("__main__.py"))
_POLL = 0.05
_START_SECONDS = 300  # libtorch compiles its driver on first use
_MIB = 2**20
_RECYCLE_BYTES = 400 * _MIB  # of growth since start-up
_RUNAWAY_BYTES = {"fast": 512 * _MIB, "medium": 2048 * _MIB, "slow": 6144 * _MIB}  # in one case
_BYTES_PER_CELL = 128


@dataclass(frozen=True)
class Source:
    """An adapter's script for one case, with the values written in."""

    imports: str = ""
    setup: str = ""
    load: str = ""
    call: str = ""
    note: str = ""
    bits: bool = False
    expose: str = ""


def child_environment() -> dict[str, str]:
    return {
        "OMP_NUM_THREADS": "1",  # a thread pool makes a small pad twenty times slower
        "OPENBLAS_NUM_THREADS": "1",
        "ORT_DISABLE_TELEMETRY": "1",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        **os.environ,
        # glibc's per-thread cache hands memory out without poisoning it.
        "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0",
    }


class Worker:
    """Starts the process and waits until its library is loaded. `check` raises to abort a wait."""

    def __init__(self, spec: Spec, python: str, check: Callable[[], None]) -> None:
        self._check = check
        self.alive = True
        self.used = self._warm = self._widened = False
        try:
            self._child = Child([python, "-I", _MAIN], child_environment())
        except OSError as error:
            raise BackendUnavailable(f"cannot start {python}: {error.strerror}") from None
        # Under our own interpreter the worker sees what we see, PYTHONPATH and user site too.
        own = python == sys.executable
        path = sys.path if sys.flags.safe_path else sys.path[1:]  # but not the script's folder
        self._child.send({"target": spec.target, "path": path if own else []})
        reply = self._wait(_START_SECONDS)
        if isinstance(reply, Outcome):
            raise BackendUnavailable(f"its worker {' '.join(reply.message.splitlines()[:2])}")
        status, *details = reply[0][0]
        if status != "ready":
            self.close()
            if status == "bad":
                raise BadInput(f"backend {spec.label!r}: {details[0]}")
            raise BackendUnavailable(details[0])
        self.environment, self.contract = Environment(**details[0]), Contract.from_wire(details[1])
        self._baseline = self._child.memory()
        self._weighed = time.monotonic()

    def prepare(self, cases: Sequence[Case], inputs: Sequence[Array], seconds: float) -> None:
        """Offer the next run's cases to the adapter all at once. This may end the worker."""
        self._send("prepare", cases, inputs)
        self._wait(seconds, max(map(self._allowance, cases)))

    def run(
        self,
        cases: Sequence[Case],
        inputs: Sequence[Array],
        patience: Callable[[Case], float],
        took: Callable[[Case, float], None],
        poison: int = PATTERNS[0],
    ) -> list[Outcome]:
        """Outcomes in order. The list ends early at a crash or a hang, which ends the worker."""
        self._send("run", cases, inputs, poison)
        outcomes: list[Outcome] = []
        while len(outcomes) < len(cases):
            running, start = cases[len(outcomes)], time.monotonic()
            self._child.expecting = len(cases) - len(outcomes)
            replies = self._wait(patience(running), self._allowance(running))
            if isinstance(replies, Outcome):
                return [*outcomes, replies]
            took(running, time.monotonic() - start)
            self.used = True
            outcomes += map(_outcome, cases[len(outcomes) :], replies)
        return outcomes

    def describe(self, case: Case) -> tuple[Source, bytes]:
        """The script that `run` would execute, and its ONNX model if it has one."""
        self._child.send({"op": "describe"}, wire.pack([_order(case, b"")]))
        reply = self._wait(_START_SECONDS)
        if isinstance(reply, Outcome) or reply[0][0][0] != "script":
            return Source(), b""
        return Source(**reply[0][0][1]), reply[0][1]

    def memory_limit(self, case: Case) -> int:
        """What a fresh process may hold in all while it runs `case`."""
        return self._baseline + _RECYCLE_BYTES + self._allowance(case)

    def _allowance(self, case: Case) -> int:
        return _RUNAWAY_BYTES[self.contract.pace] + _BYTES_PER_CELL * extent(case)

    def bloated(self) -> bool:
        """Libraries cache what they compile without bound. Weighing is slow, so it is rare."""
        if time.monotonic() - self._weighed < 1:
            return False
        self._weighed = time.monotonic()
        memory = self._child.memory()
        if self.used and not self._warm:  # a first call may set up a device, which is no leak
            self._warm, self._baseline = True, max(self._baseline, memory)
        return memory > self._baseline + _RECYCLE_BYTES

    def close(self) -> None:
        self.alive = False
        self._child.kill()

    def _send(
        self, op: str, cases: Sequence[Case], inputs: Sequence[Array], poison: int = PATTERNS[0]
    ) -> None:
        if not self._widened and any(case.dtype in ML_DTYPES for case in cases):
            # ml_dtypes takes a second to import: too long for every start, and not a case's fault.
            self._widened = True
            self._child.send({"op": "widen"}, wire.pack([]))
            if isinstance(ended := self._wait(_START_SECONDS), Outcome):
                raise BackendUnavailable(f"its worker failed to load ml_dtypes: {ended.message}")
        orders = [_order(case, cells.tobytes()) for case, cells in zip(cases, inputs)]
        self._child.send({"op": op, "poison": poison}, wire.pack(orders))

    def _wait(self, seconds: float, growth: float = math.inf) -> list[tuple[Any, bytes]] | Outcome:
        """Some replies, or else how the worker ended."""
        start, limit = time.monotonic(), math.inf
        try:
            while not (frames := self._child.receive(_POLL)):
                self._check()
                if time.monotonic() - start < _POLL:
                    continue
                memory = self._child.memory()
                limit = min(limit, memory + growth)
                if memory > limit:
                    self.close()
                    why = f"allocated over {growth / _MIB:.0f} MiB"
                    return Outcome(Ending.CRASH, why, runaway=True)
                if time.monotonic() - start > seconds:
                    self.close()
                    return Outcome(Ending.HANG, f"gave no answer in {seconds:.3g} s")
            return frames
        except EOFError:
            return self._crashed()
        except BaseException:
            self.close()
            raise

    def _crashed(self) -> Outcome:
        how = describe_exit(self._child.exit_status(2))
        self.close()
        log = self._child.log().split("\nExtension modules:")[0]
        # The worker's own frames in a fault handler's trace say nothing about the library.
        lines = [line for line in log.splitlines() if line and "padfuzz_backends" not in line]
        return Outcome(Ending.CRASH, "\n".join([how, *lines[-12:]]))


def _order(case: Case, data: bytes) -> tuple[Any, ...]:
    call = (case.shape, case.dtype, case.pads, case.mode, case.value)
    return (*call, case.layout, case.route, case.window), case.options, data, case.padded_shape


def _outcome(case: Case, reply: tuple[Any, bytes]) -> Outcome:
    header, blob = reply
    if header is None:
        return Outcome(Ending.OK, "", Tensor(case.padded_shape, case.dtype, blob))
    if header[0] != "ok":
        return Outcome(Ending(header[0]), header[1], slip=len(header) > 2 and header[2])
    _, outputs, modified, tag = header
    shape, dtype, size = outputs[0]
    y = Tensor(tuple(shape), dtype, blob[:size])
    grad = Tensor(tuple(outputs[1][0]), outputs[1][1], blob[size:]) if len(outputs) > 1 else None
    return Outcome(Ending.OK, "", y, grad, modified, tag=tag)
