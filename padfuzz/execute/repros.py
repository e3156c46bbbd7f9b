"""padfuzz's end of the process that runs repros.

Importing a library takes far longer than a repro does. So each repro runs in a copy of a process
that has done the imports with which it starts, and nothing else.
"""

import ast
import itertools
import json
import math
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from padfuzz.execute.budget import Budget
from padfuzz.execute.worker import MAIN, Limits, child_environment
from padfuzz.model.errors import OutOfTime
from padfuzz.process.child import Child
from padfuzz_backends import spares

T = TypeVar("T")
RUNAWAY = -1000  # in place of the status of a repro that was killed for its memory
_POLL = 0.05
_IDLE = 30.0  # seconds, after which the process is not worth its memory
# Only some repros of a backend import these, and they load at once.
_LIGHT = {"ctypes", "faulthandler", "hashlib", "mmap"}


class Ended(NamedTuple):
    status: int | None
    error: str = ""  # the exception that ended it
    log: str = ""
    line: int = 0  # of the script, at which the exception came
    asserted: bool = False  # it is one of the script's own assertions, and not a library's


class Repros:
    def __init__(self, python: str) -> None:
        self._python = python
        self._imports = ""  # that its process has done
        self._used = math.inf  # when it last ran a repro
        self._child: Child | None = None

    def run(self, source: str, limits: Limits, budget: Budget) -> Ended:
        """`limits.growth` is of all its memory. Raises OutOfTime if it does not end in time."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            script, raised = Path(folder, "repro.py"), Path(folder, "repro.py.error")
            script.write_text(source, encoding="utf-8")
            self._limits = limits
            self._budget = budget
            self._deadline = time.monotonic() + limits.seconds
            try:
                status, log = self._run(str(script), leading_imports(source))
            except MemoryError:
                self.close()
                return Ended(RUNAWAY)
            except BaseException:
                self.close()
                raise
            self._used = time.monotonic()
            exception = json.loads(raised.read_bytes()) if raised.exists() else {}
            return Ended(status, log=log, **exception)

    def close(self) -> None:
        if self._child:
            self._child.kill()
        self._child = None

    def close_if_idle(self) -> None:
        if time.monotonic() - self._used > _IDLE:
            self.close()

    def _run(self, script: str, imports: str) -> tuple[int | None, str]:
        warm = self._child is not None and imports == self._imports
        child = self._child if self._child and warm else self._start(imports)
        try:
            if warm or self._reply(child):
                child.send_bytes(spares.MARK)
                child.follow(self._reply(child)[1])
                child.send(script)
                status = self._reply(child)[1]
                child.kill_followed()
                return status, child.log_until(spares.MARK)
            child.send(script)
        except EOFError:  # the imports ended it, as they would the script
            pass
        status = self._until(child, lambda: child.exit_status(_POLL))
        self.close()
        return status, child.log()

    def _start(self, imports: str) -> Child:
        self.close()
        env = {**child_environment(), "GLIBC_TUNABLES": os.environ.get("GLIBC_TUNABLES", "")}
        if self._python != sys.executable:
            env.pop("PYTHONPATH", None)
        self._child = Child([self._python, MAIN], env)
        self._imports = imports
        self._child.send({"serve": "repros", "imports": imports, "path": []})
        return self._child

    def _reply(self, child: Child) -> Any:
        return self._until(child, lambda: next(iter(child.receive(_POLL)), None))[0]

    def _until(self, child: Child, poll: Callable[[], T | None]) -> T:
        while (found := poll()) is None:
            if child.memory() > self._limits.growth:
                raise MemoryError
            self._budget.check()
            if time.monotonic() > self._deadline:
                raise OutOfTime
        return found


def leading_imports(source: str) -> str:
    """A script's imports and settings of the environment, up to its first other statement."""
    try:
        body = ast.parse(source).body
    except SyntaxError:
        return ""
    lines = []
    for node in itertools.takewhile(_leads, body):
        if isinstance(node, ast.Import):
            lines += [f"import {alias.name}" for alias in node.names if alias.name not in _LIGHT]
        else:
            lines.append(ast.unparse(node))
    return "\n".join(lines)


def _leads(node: ast.stmt) -> bool:
    setting = ast.unparse(node).startswith("os.environ.update(")
    return setting or isinstance(node, ast.Import | ast.ImportFrom)
