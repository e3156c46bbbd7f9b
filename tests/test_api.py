"""The public Python interface, used as docs/api.md shows it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import padfuzz
from padfuzz import BadInput, Case, PadfuzzError
from tests.user import write_kernel

CASE = Case([2, 5], [(0, 0), (1, 3)], "wrap")


def test_every_public_name_is_documented():
    page = (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8")
    for name in padfuzz.__all__:
        assert getattr(padfuzz, name) and f"`{name}" in page


def test_the_examples_in_the_docs_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_kernel(tmp_path, "if mode == 'wrap': y = pad(x, pads, 'edge', 0)")
    page = (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8")
    scope = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example.replace("cases=5000", "cases=300"), scope)
    scope["test_reflect"]()
    scope["test_batch"]()


def test_help_imports_none_of_the_libraries_that_a_job_needs():
    command = [sys.executable, "-X", "importtime", "-m", "padfuzz", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\w+)", done.stderr))
    assert imported & {"typer", "numpy", "pydantic", "rich", "hypothesis", "jinja2"} == {"typer"}


def test_jobs_return_what_they_saved_and_print_nothing(tmp_path, capfd):
    kernel = write_kernel(tmp_path, "if mode == 'wrap': y = pad(x, pads, 'edge', 0)")
    run = padfuzz.minimise(CASE, kernel, out=tmp_path / "run")
    (finding,) = run.findings
    assert (run.exit_status, finding.case) == (1, Case([2], [(0, 1)], "wrap"))
    assert padfuzz.load_run(run.folder) == run
    saved = run.folder / "findings" / finding.id / "case.json"
    assert padfuzz.load_case(saved) == finding.case
    assert padfuzz.replay(saved, "numpy", out=tmp_path / "again").exit_status == 0
    assert capfd.readouterr() == ("", "")


def test_check_shrinks_only_a_large_case(tmp_path):
    kernel = write_kernel(tmp_path, "if mode == 'wrap' and y.ndim: y = y[:-1]")
    large = Case([3, 300, 300], [(0, 0), (1, 1), (1, 1)], "wrap")
    small, shrunk = (padfuzz.check(c, kernel, out=tmp_path).findings[0] for c in (CASE, large))
    assert (small.case, shrunk.case.shape) == (CASE, (1,))


def test_a_passing_case_has_nothing_to_shrink(tmp_path):
    run = padfuzz.minimise(CASE, "numpy", out=tmp_path)
    assert (run.exit_status, run.findings, run.results[0].verdict) == (0, [], "passing")


@pytest.mark.parametrize(
    ("job", "status"),
    [
        (lambda: padfuzz.fuzz(["nunpy"]), 2),
        (lambda: padfuzz.fuzz(time="soon"), 2),
        (lambda: padfuzz.fuzz(cases=0), 2),
        (lambda: padfuzz.replay(["absent"]), 2),
        (lambda: padfuzz.check([]), 2),
        (lambda: padfuzz.check("case.json"), 2),
        (lambda: padfuzz.check(CASE, ["numpy@no-such-python"]), 3),
        (lambda: padfuzz.load_run("absent"), 2),
    ],
)
def test_errors_carry_the_commands_status(tmp_path, monkeypatch, job, status):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(PadfuzzError) as caught:
        job()
    assert (caught.value.status, isinstance(caught.value, BadInput)) == (status, status == 2)
