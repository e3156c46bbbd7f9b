"""check --debug: one case's script in the foreground, with the terminal and no time limit."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from padfuzz.execute import spec
from padfuzz.execute.budget import Budget
from padfuzz.execute.runner import Runner
from padfuzz.model.errors import BadInput
from padfuzz.model.finding import Entry
from padfuzz.model.support import outside
from padfuzz.process.child import describe_exit
from padfuzz.report import repro
from padfuzz_backends.source import NO_TELEMETRY


def run(entries: Sequence[Entry], backends: Sequence[str], budget: Budget) -> None:
    specs = spec.parse_all(backends)
    if len(specs) != 1 or len(entries) != 1:
        raise BadInput("--debug takes one case and one backend: -b BACKEND")
    case = entries[0].case
    with Runner(specs[0], budget) as runner:
        if outside(case, runner.contract):
            return  # the check that follows says why
        script = repro.bare(case, runner.describe)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "debug.py")
        path.write_text(script, encoding="utf-8")
        env = {**NO_TELEMETRY, **os.environ}
        sys.stdout.flush()
        status = subprocess.call([runner.python, "-u", "-X", "faulthandler", path], env=env)
    print(f"The case's script {describe_exit(status)}. Now the same call, judged:")
