"""Start padfuzz in the background, and watch it from outside."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from padfuzz import load_case, load_run

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
LIMIT = 180
REPORTS = ("run.json", "report.html", "junit.xml", "summary.md")


def eventually(condition):
    until = time.monotonic() + LIMIT
    while not (result := condition()):
        assert time.monotonic() < until, "it never happened"
        time.sleep(0.05)
    return result


def processes_in(folder):
    """Children inherit the working directory, so this finds orphans too."""
    return [
        process
        for process in psutil.process_iter(["cwd"])
        if process.info["cwd"]
        and Path(process.info["cwd"]).is_relative_to(folder)
        and process.pid != os.getpid()
    ]


def searchers_under(pid):
    children = psutil.Process(pid).children(recursive=True)
    return [child for child in children if "campaign.places" in " ".join(_command(child))]


def _command(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []


def assert_whole(folder):
    run = load_run(folder)
    saved = list(folder.glob("findings/*"))
    assert {finding.id for finding in run.findings} <= {path.name for path in saved}
    for path in saved:
        load_case(path / "case.json")
        compile((path / "repro.py").read_text(encoding="utf-8"), "repro.py", "exec")
        assert (path / "issue.md").stat().st_size
    return run


class Fuzz:
    def __init__(self, cwd, *args, out="out"):
        self.out, self._log = cwd / out, cwd / f"{out}.log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "padfuzz", "fuzz", "--out", out, *map(str, args)],
                cwd=cwd,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def log(self):
        return self._log.read_text(encoding="utf-8", errors="replace")

    def saved(self):
        try:
            return json.loads((self.out / "run.json").read_bytes())
        except (FileNotFoundError, PermissionError):
            return {"backends": {}, "findings": []}

    def compared(self, label):
        return self.saved()["backends"].get(label, {}).get("compared", 0)

    def until(self, condition):
        def met():
            assert self.process.poll() is None, self.log
            return condition()

        return eventually(met)

    def wait(self):
        status = self.process.wait(LIMIT)
        assert "Traceback" not in self.log
        return status
