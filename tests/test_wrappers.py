"""A finding of a user's wrapper: whom it names, and what it gives to a reader elsewhere."""

import contextlib
import json
import shutil
import subprocess
import sys

import pytest

import padfuzz
from padfuzz.campaign.writeup import Writer
from padfuzz.execute import spec
from padfuzz.execute.budget import Budget
from padfuzz.execute.debugger import native_stack
from padfuzz.execute.runner import Runner
from padfuzz.execute.timing import Timing
from padfuzz.execute.verify import verify
from padfuzz.model.errors import BadInput
from padfuzz.model.result import Backend
from padfuzz.store.merge import merged
from padfuzz_backends import Contract
from tests.needs import needs
from tests.user import command, write_kernel

CHECK = ("check", "--shape=3", "--pads=1:1", "--mode=edge", "--out=run", "-b")
WRAPPER = """\
import pathlib, numpy as np
from parts import helper

def pad(x, pads, mode, value):
    offset = int(pathlib.Path(__file__).with_name("offset.txt").read_text())
    return helper.pad(x, pads, mode) + offset

pad.library, pad.version, pad.files = "tinypad", "2.1", ["offset.txt"]
"""
CRASHES = """\
#include <stdio.h>
void write_border(volatile int *row) { fputs("about to write\\n", stderr); *row = 1; }
int main(void) { puts("1.0"); fflush(stdout); getchar(); write_border(0); }
"""
needs_gdb = pytest.mark.skipif(not shutil.which("gdb"), reason="gdb is not installed")


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    (folder / "parts").mkdir(parents=True)
    (folder / "parts/helper.py").write_text("from numpy import pad\n")
    (folder / "offset.txt").write_text("1")
    (folder / "mine.py").write_text(WRAPPER)
    return folder


def checked(folder, backend):
    done = command(folder, *CHECK, backend)
    assert done.status == 1, done.err
    run = padfuzz.load_run(folder / "run")
    (finding,) = run.findings
    return finding, run.folder / "findings" / finding.id


def compile_crash(folder, *flags):
    (folder / "crash.c").write_text(CRASHES)
    subprocess.run(["cc", "-g", "crash.c", *flags], cwd=folder, check=True)


@pytest.mark.parametrize("backend", ["mine.py:pad", "mine:pad"])
def test_a_finding_names_the_library_and_its_repro_runs_elsewhere(project, tmp_path, backend):
    finding, folder = checked(project, backend)
    draft = (folder / "issue.md").read_text("utf-8")
    assert finding.repro.startswith("# tinypad 2.1: ") and finding.repro_status == "verified"
    assert "- tinypad: 2.1" in draft and WRAPPER in draft
    assert "sha256" not in draft and str(tmp_path) not in draft
    command(project, "accept", "run")
    (entry,) = project.glob("corpus/*.json")
    known = json.loads(entry.read_text())["known"]
    assert known["version"] == "2.1" and "tinypad" in known["summary"]

    (project / "offset.txt").write_text("0")
    assert subprocess.call([sys.executable, folder / "repro.py"], cwd=project) == 0
    sent = shutil.move(folder, tmp_path / "sent")
    shutil.rmtree(project)
    line = [sys.executable, "-I", sent / "repro.py"]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert "AssertionError: y is [2.0, 2.0, 3.0, 4.0, 4.0]" in done.stderr


def test_a_changed_wrapper_is_another_build_of_the_same_version(project):
    label = f"{project / 'mine.py'}:pad"
    runs = []
    for offset in ("0", "0", "00"):
        (project / "offset.txt").write_text(offset)
        with Runner(spec.parse(label)) as runner:
            backend = Backend(**vars(runner.environment))
        runs.append(padfuzz.Run(state="finished", backends={label: backend}))
    assert [one.version for one in merged(runs).backends.values()] == ["2.1", "2.1"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("pad.version = 2.1", "pad.version must be one line of text"),
        ("pad.files = 'offset.txt'", "pad.files must be a list"),
        ("pad.files = ['gone.js']", "there is no file 'gone.js'"),
    ],
)
def test_a_bad_attribute_is_named(project, line, cause):
    (project / "mine.py").write_text(WRAPPER + line)
    with pytest.raises(BadInput, match=cause):
        Runner(spec.parse(f"{project / 'mine.py'}:pad"))


@pytest.mark.parametrize("name", ["../repro.py", "/a.py", "..\\a.py", "C:a.py", ""])
def test_a_run_cannot_name_a_file_outside_its_findings(tmp_path, name):
    run = {"backends": {"b": {"files": {name: "00"}}}, "findings": []}
    (tmp_path / "run.json").write_text(json.dumps(run))
    with pytest.raises(BadInput, match="has a damaged file"):
        padfuzz.load_run(tmp_path)


def test_a_wrapper_may_change_folder_as_it_is_imported(tmp_path):
    needs("onnx-reference")
    text = f"import os\nos.chdir({str(tmp_path / 'sub')!r})\nrewrite = lambda model: model\n"
    (tmp_path / "sub").mkdir()
    (tmp_path / "mine.py").write_text(text)
    with contextlib.chdir(tmp_path), Runner(spec.parse("rewrite:mine.py:rewrite")) as runner:
        assert runner.trial(padfuzz.Case([3], [(1, 1)])).passed


def test_a_slow_wrapper_needs_no_setting():
    timing = Timing(Contract("a test"))
    case = padfuzz.Case([3], [(1, 1)])
    for warm in (False, True, True, True, True):
        for budget in (Budget(), Budget(short=True)) if timing.answers > 1 else (Budget(),):
            assert timing.limits(case, budget, warm).seconds > 8
        timing.note(case, 8, 1, warm)
    assert timing.pace == "slow"


@pytest.mark.parametrize("capture", [False, True])
def test_what_a_child_process_printed_is_in_the_finding(tmp_path, capture):
    child = "[sys.executable, '-Sc', 'import sys; print(6 * 7); sys.exit(str(7 * 8))']"
    mistake = f"import subprocess; subprocess.run({child}, check=True, capture_output={capture})"
    with Runner(spec.parse(write_kernel(tmp_path, mistake))) as runner:
        log = runner.transcript(padfuzz.Case([3], [(1, 1)]), Budget())
    assert {"42", "56"} <= set(log.splitlines())


@needs_gdb
def test_a_crash_gets_a_native_stack(tmp_path, monkeypatch):
    monkeypatch.delenv("PADFUZZ_GDB")
    compile_crash(tmp_path, "-shared", "-fPIC", "-o", "crash.so")
    mistake = f"import ctypes; ctypes.CDLL({str(tmp_path / 'crash.so')!r}).write_border(None)"
    with Runner(spec.parse(write_kernel(tmp_path, mistake))) as runner:
        trial = runner.trial(padfuzz.Case([3], [(1, 1)]))
        repro = Writer(runner).repro(trial)
        verification = verify(runner, repro, trial, Budget())
        stack = native_stack(runner, repro, verification, Budget())
        assert native_stack(runner, repro, verification, Budget().lasting(0)) == ""
    assert stack.startswith("#0  write_border (...) at crash.c:2")
    assert "PyEval" not in stack and "/" not in stack


@needs_gdb
@pytest.mark.slow
def test_a_program_that_dies_gives_a_crash_with_its_output_and_its_stack(tmp_path, monkeypatch):
    needs("onnx-reference")
    monkeypatch.delenv("PADFUZZ_GDB")
    compile_crash(tmp_path, "-o", "runtime")
    command(tmp_path, "init", "command")
    wrapper = tmp_path / "fuzz_command.py"
    wrapper.write_text(wrapper.read_text().replace('sys.executable, "-c", STAND_IN', '"./runtime"'))
    finding, folder = checked(tmp_path, "onnx:fuzz_command.py:run")
    assert finding.stack in (folder / "issue.md").read_text("utf-8")
    assert (finding.kind, finding.repro_status) == ("crash", "verified")
    assert finding.log.startswith("killed by SIGSEGV\nabout to write")
    assert finding.stack == "#0  write_border (...) at crash.c:2\n#1  main () at crash.c:3"
