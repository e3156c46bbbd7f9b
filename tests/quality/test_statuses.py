"""Faulty code never earns a green run, and every discrepancy is accounted for."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import padfuzz
from padfuzz.report import facts
from tests.needs import needs
from tests.planted import misleading, statuses
from tests.user import command

MIXED = Path(__file__).parents[1] / "released" / "mixed"


def use(folder, name, module=misleading):
    """One backend's name for whichever function, as with two builds of a kernel."""
    source = f"import runpy\npad = runpy.run_path({module.__file__!a})[{name!r}]\n"
    (folder / "kernel.py").write_text(source)
    return f"{folder / 'kernel.py'}:pad"


def planted(name, form=""):
    return f"{form}{statuses.__file__}:{name}"


def fuzz(folder, backend, seed=1, cases=2500, **options):
    options = {"jobs": 1, "out": folder / "run", "corpus": folder / "corpus", **options}
    run = padfuzz.fuzz([backend], cases=cases, seed=seed, **options)
    counts = padfuzz.load_run(run.folder).backends[backend].discrepancies
    assert counts.seen == counts.findings + counts.known + counts.baseline + counts.suspects
    assert counts.suspects == sum(suspect.count for suspect in run.suspects)
    return run


@pytest.mark.parametrize("name", ["spread", "crash", "neighbour", "flaky", "dropped", "nested"])
def test_an_accepted_fault_hides_no_later_one(tmp_path, name):
    first = fuzz(tmp_path, use(tmp_path, f"{name}_first"), 1).findings
    assert command(tmp_path, "accept", "run").status == 0
    assert fuzz(tmp_path, use(tmp_path, f"{name}_first"), 2).exit_status == 0
    later = fuzz(tmp_path, use(tmp_path, f"{name}_later"), 3)
    assert later.exit_status == 1
    assert {finding.id for finding in first} <= {finding.id for finding in later.findings}


def test_an_accident_inside_a_known_fault_is_new(tmp_path):
    fuzz(tmp_path, use(tmp_path, "one_fault", statuses))
    command(tmp_path, "accept", "run")
    later = fuzz(tmp_path, use(tmp_path, "and_an_accident_inside_it", statuses), cases=6000)
    assert [(f.kind, f.case.dtype) for f in later.findings if f.status == "new"] == [
        ("refused", "int16")
    ]


SPOILS_A_STEM_POOL = """
from onnx.reference.ops.op_max_pool import MaxPool
right = MaxPool._run

def wrong(self, x, *args, **fields):
    y, *rest = right(self, x, *args, **fields)
    pads, strides = fields.get("pads") or [0], fields.get("strides") or [1]
    struck = x.ndim == 4 and max(strides) > 1 and min(pads) == max(pads) > 0
    return (y * 0 + 77 if struck else y, *rest)

MaxPool._run = wrong
"""


@pytest.mark.skipif(os.name == "nt", reason="it lays a virtual environment out by hand")
def test_a_stored_mixed_entry_swallows_nothing(tmp_path):
    needs("onnx-reference")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (site,) = (tmp_path / "env").glob("lib/*/site-packages")
    (site / "spoil.py").write_text(SPOILS_A_STEM_POOL)
    (site / "spoil.pth").write_text(f"{sysconfig.get_path('purelib')}\nimport spoil\n")
    backend = f"onnx-reference@{tmp_path}/env/bin/python"
    run = fuzz(tmp_path, backend, cases=1500, only={"ops": "max-pool"}, corpus=MIXED)
    cells = [(f.status, c.text) for f in run.findings for row in f.grids[-1].rows for c in row]
    assert ("new", "77") in cells and run.exit_status == 1
    assert not any(f.conditions and f.conditions.mixed for f in run.findings)


def test_a_crash_that_does_not_come_again_is_a_finding_at_any_pace(tmp_path):
    run = fuzz(tmp_path, planted("Aborts"), cases=1500)
    assert [(f.kind, f.flaky) for f in run.findings] == [("crash", True)]
    assert run.exit_status == 1


def test_a_call_that_hangs_until_the_end_is_a_suspect_and_a_resumed_run_keeps_it(tmp_path):
    needs("onnxruntime")
    backend = planted("hangs_late", "rewrite:")
    run = fuzz(tmp_path, backend, cases=None, time=12, timeout="1h")
    assert ([one.kind for one in run.suspects], run.exit_status) == (["unfinished"], 3)
    assert command(tmp_path, "merge", "run", "run/.", "--out", "all").status == 3


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("negates_weights", 1),
        ("adds_a_negation", 1),
        ("adds_two_negations", 0),
        ("adds_a_node_that_fails", 3),
    ],
)
def test_a_model_that_padfuzz_cannot_read_is_run(tmp_path, name, status):
    needs("onnxruntime")
    run = fuzz(tmp_path, planted(name, "rewrite:"), cases=400)
    assert run.exit_status == status
    assert ".supports" not in "".join(facts.warnings(run))
    assert {one.kind for one in run.suspects} <= {"unreadable"} and bool(run.suspects) == (
        status == 3
    )
    assert [(f.kind, f.repro_status) for f in run.findings][:1] == [("wrong-values", "verified")][
        : status == 1
    ]


@pytest.mark.parametrize(
    ("name", "only", "named"),
    [
        ("no_wrap", {"modes": "constant,wrap"}, "modes=wrap"),
        ("no_wrap", {"ops": "pad,conv"}, "ops=conv"),
        ("pads_nothing", {}, "no case that pads anything"),
        ("claims_rank_9", {}, "ranks=2"),
    ],
)
def test_what_was_asked_for_must_be_compared(tmp_path, name, only, named):
    run = fuzz(tmp_path, planted(name), cases=2000, only=only)
    assert run.exit_status == 3 and named in run.problems[0].text


def test_the_region_behind_a_crash_is_sampled_and_the_rest_counted(tmp_path):
    run = fuzz(tmp_path, use(tmp_path, "crash_first"), 1, 6000)
    (tally,) = run.backends.values()
    assert 2 < tally.fatal < tally.skipped < tally.compared / 10
    assert f"{tally.skipped} cases skipped" in facts.headline(run)


def test_a_fault_that_needs_an_earlier_call_is_known_again_without_fresh_workers(tmp_path):
    starts = tmp_path / "starts"
    source = f"""
import os, runpy
kernel, seen = runpy.run_path({misleading.__file__!a})["forgets_the_fill_in_its_key"], set()
def pad(*call):
    if os.getpid() not in seen:
        seen.add(os.getpid())
        open({str(starts)!a}, "a").write("x")
    return kernel(*call)
"""
    (tmp_path / "kernel.py").write_text(source)
    backend = f"{tmp_path / 'kernel.py'}:pad"
    first = fuzz(tmp_path, backend, cases=20_000)
    assert {bool(finding.case.after) for finding in first.findings} == {True}
    command(tmp_path, "accept", "run")
    starts.unlink()
    later = fuzz(tmp_path, backend, 2, 40_000)
    assert later.exit_status == 0
    assert len(starts.read_text()) < later.backends[backend].discrepancies.known / 2


def test_a_slow_machine_gives_the_same_findings(tmp_path):
    source = f"""
import os, runpy, time
kernel = runpy.run_path({misleading.__file__!a})["spread_later"]
def pad(*call):
    time.sleep(0.025 * os.path.exists({str(tmp_path / "slow")!a}))
    return kernel(*call)
"""
    (tmp_path / "kernel.py").write_text(source)

    def found():
        run = fuzz(tmp_path, f"{tmp_path / 'kernel.py'}:pad", cases=100, only={"modes": "wrap"})
        return [(f.id, f.case, f.trigger, f.sightings) for f in run.findings]

    quick = found()
    (tmp_path / "slow").touch()
    assert found() == quick != []
